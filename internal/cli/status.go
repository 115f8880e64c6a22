package cli

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"sluice/internal/engine"
	"sluice/internal/phrase"
	"sluice/internal/plant/pipeline"
	"sluice/internal/plant/point"
	"sluice/internal/plant/sparkplug"
	"sluice/internal/plant/topic"
	"sluice/internal/setting"
	"sluice/internal/trigger/table"
)

func (a *app) statusCommand() *cobra.Command {
	var asJSON, check bool
	cmd := jsonFlag(&cobra.Command{
		Use:   "status",
		Short: "Show every element, its state and why",
		Args:  asInUse,
		RunE: a.calls(func(cmd *cobra.Command, c *client, _ []string) error {
			var whole json.RawMessage
			if err := c.call(cmd.Context(), http.MethodGet, "/status", nil, &whole); err != nil {
				return err
			}
			var status engine.Status
			err := json.Unmarshal(whole, &status)
			switch {
			case err != nil:
			case asJSON:
				err = printJSON(cmd.OutOrStdout(), whole)
			default:
				err = printStatus(cmd.OutOrStdout(), &status)
			}
			if err != nil || !check || len(status.Problems) == 0 {
				return err
			}
			lines := []string{phrase.Count(len(status.Problems), "problem") + ":"}
			for _, p := range status.Problems {
				lines = append(lines, phrase.Printable(p.String()))
			}
			return errors.New(strings.Join(lines, "\n  "))
		}),
	}, &asJSON)
	cmd.Flags().BoolVar(&check, "check", false, "list what is wrong on stderr, and exit with 1 if anything is")
	return cmd
}

func printStatus(w io.Writer, s *engine.Status) error {
	fmt.Fprintf(w, "node %s runs config %s, and uses %s of %s on disk, beside %s of history\n",
		s.Node, s.Config.Hash, setting.Size(s.Store.Used), setting.Size(s.Store.Limit), setting.Size(s.Store.History))
	if !s.Store.State {
		fmt.Fprintf(w, "\n%s\n", s.Store.Error)
	}
	if !s.Config.State {
		fmt.Fprintf(w, "\nThe last reload was refused, and the config before it still runs:\n%s\n", s.Config.Error)
	}
	return cmp.Or(
		printNodes(w, s.Cluster),
		section(w, "CONNECTION STATE URL WHY", s.Connections, func(c engine.ConnectionStatus) []any {
			if c.Notice != "" && c.Sessions == 0 {
				return []any{"idle", c.URL, c.Notice}
			}
			if c.Broker != nil && len(c.Broker.Listen) > 0 {
				// The embedded broker goes on serving its other clients.
				return []any{state(c.State, "failing"), c.URL, cmp.Or(c.Error, c.Notice)}
			}
			return []any{state(c.State, "down"), c.URL, cmp.Or(c.Error, c.Notice)}
		}),
		section(w, "TABLE STATE ROWS WHY", s.Tables, func(t table.Status) []any { return []any{state(t.State, "failing"), t.Rows, t.Error} }),
		section(w, "TRIGGER STATE RECEIVED BACKLOG FILTERED BUFFERED CALLS DEAD WHY", s.Triggers, func(t engine.TriggerStatus) []any {
			word := string(t.Mode)
			if t.Mode == engine.Enabled {
				word = state(t.State, "waiting")
			}
			return []any{word, t.Received, t.Backlog, t.Filtered, t.Buffered, t.Calls, t.Dead, triggerNotes(&t)}
		}),
		section(w, "SERVICE STATE KIND DELIVERED PENDING DEAD WHY", s.Services, func(v engine.ServiceStatus) []any {
			return []any{state(v.State, "failing"), v.Kind, v.Delivered, v.Pending, v.Dead, cmp.Or(v.Error, v.Notice)}
		}),
		section(w, "SERVER STATE KIND POINTS WHY", s.Servers, func(v point.ServerStatus) []any {
			return []any{state(v.State, "down"), v.Kind, v.Points, v.Error}
		}),
		section(w, "POINT QUALITY VALUE UNIT WHY", s.Points, func(p point.Status) []any {
			return []any{p.Quality, p.Value.String(), p.Unit, p.Error}
		}),
		section(w, "TOPIC STATE ON PUBLISHED WHY", s.Topics, func(t topic.Status) []any {
			return []any{state(t.State, "failing"), t.Topic, t.Published, t.Error}
		}),
		section(w, "SPARKPLUG STATE METRICS CHANGES COMMANDS WHY", s.Sparkplug, func(n sparkplug.Status) []any {
			return []any{state(n.State, "offline"), n.Metrics, n.Changes, n.Commands, cmp.Or(n.Error, n.Notice)}
		}),
		section(w, "PIPELINE STATE RUNS OVERRUNS WHY", s.Pipelines, func(p pipeline.Status) []any {
			return []any{state(p.State, "failing"), p.Runs, p.Overruns, p.Error}
		}),
	)
}

// section prints a table of elements by name, if there are any.
func section[E any](w io.Writer, heads string, elements map[string]E, cells func(E) []any) error {
	if len(elements) == 0 {
		return nil
	}
	rows := [][]string{{}, strings.Fields(heads)}
	for _, name := range slices.Sorted(maps.Keys(elements)) {
		row := []string{name}
		for _, cell := range cells(elements[name]) {
			row = append(row, fmt.Sprint(cell))
		}
		rows = append(rows, row)
	}
	return printTable(w, rows)
}

func state(works bool, otherwise string) string {
	if works {
		return "ok"
	}
	return otherwise
}

func triggerNotes(t *engine.TriggerStatus) string {
	notes := []string{t.Error, t.Notice}
	if t.SessionsLost > 0 {
		notes = append(notes, fmt.Sprintf("sessions that the broker lost: %d", t.SessionsLost))
	}
	if t.Discarded > 0 {
		notes = append(notes, fmt.Sprintf("discarded: %d", t.Discarded))
	}
	if t.Forgotten > 0 {
		notes = append(notes, fmt.Sprintf("keys forgotten at the limit: %d", t.Forgotten))
	}
	for _, field := range t.Missing {
		notes = append(notes, fmt.Sprintf("%s was missing %s", field.Name, phrase.Count(field.Count, "time")))
	}
	return strings.Join(slices.DeleteFunc(notes, func(note string) bool { return note == "" }), "; ")
}
