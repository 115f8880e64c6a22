package cli

import (
	"fmt"
	"log/slog"
	"regexp"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"sluice/internal/config"
	"sluice/internal/plant/source"
	"sluice/internal/setting"
)

func (a *app) browseCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "browse SERVER",
		Short:             "Print a server's variables as points to paste",
		Args:              asInUse,
		ValidArgsFunction: a.completes(func(cfg *config.Config) []string { return cfg.Plant.Servers.Names() }),
		RunE: does(func(cmd *cobra.Command, args []string) error {
			cfg, err := a.load()
			if err != nil {
				return err
			}
			catchStop(cmd) // A controller has few sessions, so Ctrl-C must give this one back.
			return browse(cmd, cfg, args[0])
		}),
	}
}

func browse(cmd *cobra.Command, cfg *config.Config, name string) error {
	server, ok := cfg.Plant.Servers.Get(name)
	if !ok {
		return fmt.Errorf("there is no server named %q; %s", name, setting.Suggest(name, cfg.Plant.Servers.Names(), "add it under servers:"))
	}
	env := &source.Environment{DataDir: cfg.DataDir, Logger: slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), nil))}
	defer env.Close()
	kind := server.Kind()
	client := kind.Value.Open(env)
	defer client.Close()
	browser, ok := client.(source.Browser)
	if !ok {
		return fmt.Errorf("server %s cannot be browsed, because %s has no list of variables; see the equipment's manual", name, kind.Name)
	}
	names, heading := pointNamer{}, "points:\n"
	err := browser.Browse(cmd.Context(), func(v source.Variable) error {
		line := fmt.Sprintf("%s  %s: {%s: {server: %s", heading, names.unique(v.Name), kind.Name, name)
		heading = ""
		for _, key := range v.Address {
			line += ", " + key.Name + ": " + quoteForConfig(key.Value)
		}
		line += "}"
		if v.Unit != "" {
			line += ", unit: " + quoteForConfig(v.Unit)
		}
		line += "}"
		if v.Comment != "" {
			quoted := strconv.Quote(v.Comment)
			line += "  # " + quoted[1:len(quoted)-1]
		}
		_, err := fmt.Fprintln(cmd.OutOrStdout(), line)
		return err
	})
	if err == nil && len(names) == 0 {
		return fmt.Errorf("server %s shows no variables; check that it publishes some, and that this user may see them", name)
	}
	return err
}

// quoteForConfig keeps a server's text from being read as YAML or as a ${VARIABLE}.
func quoteForConfig(text string) string {
	return strconv.Quote(strings.ReplaceAll(text, "${", "$${"))
}

var notInName = regexp.MustCompile(`[^A-Za-z0-9]+`)

// pointNamer has the names that are taken.
type pointNamer map[string]bool

func (taken pointNamer) unique(text string) string {
	base := strings.Trim(notInName.ReplaceAllString(text, "_"), "_")
	if base == "" || base[0] <= '9' {
		base = "p" + base
	}
	name := base
	for n := 2; taken[name]; n++ {
		name = base + "_" + strconv.Itoa(n)
	}
	taken[name] = true
	return name
}
