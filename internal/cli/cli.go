// Package cli owns the command line: a file for each command. Commands that
// concern a running Sluice are clients of its API.
package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"sluice/internal/config"
	"sluice/internal/setting"
)

const (
	exitFailure = 1
	exitUsage   = 2
)

// The groups of commands in the help.
const (
	groupStart   = "start"
	groupConfig  = "config"
	groupRunning = "running"
)

// app holds the flags that commands share.
type app struct {
	config string
	remote remote
}

// failure is an error of a command that was used rightly.
type failure struct{ error }

func (f failure) Unwrap() error { return f.error }

// Main runs the command in args and returns the exit code.
func Main(args []string) int {
	root := NewRoot()
	root.SetArgs(keepNegative(root, args))
	cmd, err := root.ExecuteC()
	if err == nil {
		return 0
	}
	if problems, ok := errors.AsType[setting.Problems](err); ok && problems[0].Pos.File != "" {
		fmt.Fprintln(os.Stderr, err)
	} else {
		fmt.Fprintln(os.Stderr, "sluice:", err)
	}
	if _, failed := errors.AsType[failure](err); failed {
		return exitFailure
	}
	fmt.Fprintf(os.Stderr, "Usage: %s\nRun `%s --help` for more.\n", cmd.UseLine(), cmd.CommandPath())
	return exitUsage
}

// catchStop has Ctrl-C and SIGTERM end the command's context, for one that must
// tidy up. Before that, and after the first, they end the process at once.
func catchStop(cmd *cobra.Command) {
	ctx, release := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, release)
	cmd.SetContext(ctx)
}

// NewRoot gives the tree of all commands.
func NewRoot() *cobra.Command {
	a := &app{}
	root := &cobra.Command{
		Use:   "sluice",
		Short: "Durable MQTT triggers from one YAML file",
		Long: "Sluice takes MQTT messages, filters, buffers and reshapes them, and calls services with the result.\n" +
			"A message that it has acknowledged is never lost. To see it work, run `sluice demo`.",
		Version:       buildVersion(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.PersistentFlags().StringVarP(&a.config, "config", "c", "sluice.yaml", "the config `FILE`")
	add := func(id, title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: id, Title: title})
		for _, c := range commands {
			c.GroupID = id
			root.AddCommand(c)
		}
	}
	add(groupStart, "Start:", demoCommand(), a.initCommand(), a.runCommand())
	add(groupConfig, "Work on a config:", a.checkCommand(), a.testCommand(), a.evalCommand(), a.browseCommand(), schemaCommand())
	running := []*cobra.Command{
		a.statusCommand(), a.consoleCommand(), a.reloadCommand(), a.pubCommand(), a.subCommand(),
		a.triggerCommand(), a.stateCommand(), a.serviceCommand(), a.deadCommand(), a.historyCommand(), a.diffCommand(),
		a.replayCommand(), a.pointCommand(), a.backupCommand(),
		a.userCommand(), a.deviceCommand(), a.commandCommand(), a.sessionCommand(),
	}
	for _, c := range running {
		a.remote.addFlags(c.PersistentFlags())
	}
	add(groupRunning, "Work with a running Sluice:", running...)
	root.AddCommand(versionCommand())
	a.completeAll(root)
	root.InitDefaultCompletionCmd()
	// As cobra makes it, it answers an unknown shell with its help, and succeeds.
	completion, _, _ := root.Find([]string{"completion"})
	completion.Args, completion.RunE = nil, needsCommand
	return root
}

// does marks the errors of a command's work as failures. Any other error that
// comes out of cobra is wrong usage.
func does(work func(cmd *cobra.Command, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		if err := work(cmd, args); err != nil {
			return failure{err}
		}
		return nil
	}
}

func (a *app) load() (*config.Config, error) { return config.Load(a.config, config.Options{}) }
