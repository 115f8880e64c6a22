package cli

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"sluice/internal/api"
	"sluice/internal/phrase"
	"sluice/internal/value"
)

func (a *app) diffCommand() *cobra.Command {
	var r api.DiffRequest
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "diff [FILE]",
		Short: "Show what an edit of the config would change, on recorded messages",
		Long:  "Run recorded messages through the running config and through the one on disk, or FILE, and compare the results.\nNothing is called. " + periodHelp,
		Args:  asInUse,
		RunE: a.calls(func(cmd *cobra.Command, c *client, args []string) (err error) {
			if len(args) > 0 {
				if r.File, err = filepath.Abs(args[0]); err != nil {
					return err
				}
			}
			var diffs []api.Diff
			if err := c.call(cmd.Context(), http.MethodPost, "/history/diff", r, &diffs); err != nil {
				return err
			}
			if asJSON {
				return printJSON(cmd.OutOrStdout(), diffs)
			}
			return printDiffs(cmd.OutOrStdout(), diffs)
		}),
	}
	periodFlags(cmd, &r.Period)
	cmd.Flags().StringVar(&r.Trigger, "trigger", "", "only the trigger with this `NAME`")
	return jsonFlag(cmd, &asJSON)
}

func printDiffs(w io.Writer, diffs []api.Diff) error {
	rows := [][]string{{"TRIGGER", "MESSAGES", "SAME", "CHANGED", "ADDED", "REMOVED", "DEAD"}}
	var messages, differences uint64
	for _, d := range diffs {
		rows = append(rows, strings.Fields(fmt.Sprintln(d.Trigger, d.Messages, d.Same, d.Changed, d.Added, d.Removed, d.Dead)))
		messages += d.Messages
		differences += d.Changed + d.Added + d.Removed + d.Dead
	}
	err := printTable(w, rows)
	for i := range diffs {
		printExamples(w, &diffs[i])
	}
	switch {
	case differences > 0:
	case messages == 0:
		fmt.Fprintln(w, "\nthere are no recorded messages to compare on")
	default:
		fmt.Fprintln(w, "\nno change")
	}
	return err
}

func printExamples(w io.Writer, d *api.Diff) {
	for _, e := range d.Examples {
		fmt.Fprintf(w, "\n%s: %s, by %s on %s at %s\n",
			d.Trigger, e.Kind, cmp.Or(e.Message, "a timer"), phrase.Printable(e.Topic), e.Time.Format(arrivalLayout))
		for sign, r := range []*api.Result{e.Before, e.After} {
			if r == nil {
				continue
			}
			line := strings.Join(r.Services, ", ") + " " + valueText(r.Value)
			for _, filled := range r.Filled {
				line += " " + valueText(filled)
			}
			fmt.Fprintf(w, "  %c %s\n", "-+"[sign], phrase.Printable(line))
		}
		if e.Error != "" {
			fmt.Fprintf(w, "  %s\n", phrase.Printable(e.Error))
		}
	}
	for _, note := range d.Notes {
		fmt.Fprintf(w, "note: %s: %s\n", d.Trigger, note)
	}
}

func valueText(v *value.Value) string {
	if v == nil {
		return "null"
	}
	return v.String()
}
