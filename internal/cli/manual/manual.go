// Package manual describes the commands, for the reference and the man page. The release
// program and tests use it; it is no part of the binary.
package manual

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/cpuguy83/go-md2man/v2/md2man"
	"github.com/spf13/cobra"
)

const conventions = "`-c FILE` names the config; the default is `sluice.yaml`. Commands that work with a running Sluice find its\n" +
	"address and token in that config's data directory. Results go to stdout, and logs and errors to stderr.\n" +
	"The exit code is 0 for success, 1 for failure and 2 for wrong usage.\n"

// ManPage gives sluice(1).
func ManPage(root *cobra.Command) []byte {
	const page = "%% SLUICE 1\n\n# NAME\n\nsluice - %s\n\n# DESCRIPTION\n\n%s\n\n%s"
	return md2man.Render(fmt.Appendf(nil, page, root.Short, root.Long, Markdown(root)))
}

// Markdown describes every command.
func Markdown(root *cobra.Command) string {
	var b strings.Builder
	b.WriteString(conventions)
	status, _, _ := root.Find([]string{"status"})
	flags := status.PersistentFlags() // which all commands for a running Sluice share
	fmt.Fprintf(&b, "\nThese flags reach a Sluice on another machine:\n\n```\n%s```\n", flags.FlagUsages())
	describe(&b, root)
	b.WriteString("\n## sluice completion bash|zsh|fish|powershell\n\nPrint the completion script for a shell.\n")
	return b.String()
}

func describe(b *strings.Builder, parent *cobra.Command) {
	for _, c := range parent.Commands() {
		switch {
		case !c.IsAvailableCommand() || c.Name() == "completion":
		case c.HasSubCommands():
			describe(b, c)
		default:
			fmt.Fprintf(b, "\n## %s %s\n\n%s\n", parent.CommandPath(), c.Use, cmp.Or(c.Long, c.Short+"."))
			for _, block := range []string{c.LocalNonPersistentFlags().FlagUsages(), c.Example} {
				if block != "" {
					fmt.Fprintf(b, "\n```\n%s\n```\n", strings.TrimRight(block, "\n"))
				}
			}
		}
	}
}
