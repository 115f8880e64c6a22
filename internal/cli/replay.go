package cli

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"github.com/spf13/cobra"

	"sluice/internal/api"
	"sluice/internal/phrase"
	"sluice/internal/sleep"
	"sluice/internal/trigger/runner"
)

func (a *app) replayCommand() *cobra.Command {
	var r api.ReplayRequest
	var dryRun, cancel, follow, asJSON bool
	cmd := &cobra.Command{
		Use:   "replay TRIGGER",
		Short: "Run recorded messages through the running config again, to one service",
		Long: "Run recorded messages through the running config again, with their original times, and send the results to one service.\n" +
			"The live trigger is left alone. The replay goes on if this command or Sluice ends; Ctrl-C cancels it.\n" + periodHelp,
		Args: cobra.MatchAll(asInUse, func(*cobra.Command, []string) error {
			if (r.To != "") == (cancel || follow) {
				return errors.New("give --to SERVICE to start a replay, or --follow or --cancel for one that has been started")
			}
			if dryRun && r.To == "" {
				return errors.New("--dry-run goes with --to SERVICE")
			}
			return nil
		}),
		RunE: a.calls(func(cmd *cobra.Command, c *client, args []string) error {
			path := "/history/replays/" + url.PathEscape(args[0])
			if dryRun {
				return c.tryReplay(cmd, path, r, asJSON)
			}
			var state runner.Recomputation
			var err error
			switch {
			case cancel:
				err = c.call(cmd.Context(), http.MethodDelete, path, nil, &state)
			case follow:
				err = c.call(cmd.Context(), http.MethodGet, path, nil, &state)
			default:
				catchStop(cmd)
				err = c.call(cmd.Context(), http.MethodPost, path, r, &state)
			}
			if err == nil {
				err = c.followReplay(cmd, path, &state)
			}
			if err != nil {
				return err
			}
			return reportReplay(cmd, &state, asJSON, cancel)
		}),
	}
	periodFlags(cmd, &r.Period)
	flags := cmd.Flags()
	flags.StringVar(&r.To, "to", "", "the `SERVICE` that gets the results")
	flags.BoolVar(&dryRun, "dry-run", false, "count the results and show the first, but call nothing")
	flags.BoolVar(&follow, "follow", false, "show the progress of the trigger's latest replay")
	flags.BoolVar(&cancel, "cancel", false, "cancel the trigger's replay")
	return jsonFlag(cmd, &asJSON)
}

func (c *client) tryReplay(cmd *cobra.Command, path string, r api.ReplayRequest, asJSON bool) error {
	var d api.Diff
	if err := c.call(cmd.Context(), http.MethodPost, path+"/try", r, &d); err != nil {
		return err
	}
	if asJSON {
		return printJSON(cmd.OutOrStdout(), d)
	}
	fmt.Fprintf(cmd.OutOrStdout(), "%s would give %s for %s, and fail on %d\n",
		phrase.Count(d.Messages, "message"), phrase.Count(d.Added, "call"), r.To, d.Dead)
	printExamples(cmd.OutOrStdout(), &d)
	return nil
}

// followReplay prints a line of progress each second, until the replay ends. It cancels
// the replay if the command is interrupted.
func (c *client) followReplay(cmd *cobra.Command, path string, state *runner.Recomputation) error {
	for shown := time.Now(); state.State == runner.Running; {
		*state = runner.Recomputation{}
		err := context.Canceled
		if sleep.For(cmd.Context(), 50*time.Millisecond) {
			err = c.call(cmd.Context(), http.MethodGet, path, nil, state)
		}
		if cmd.Context().Err() != nil {
			return c.call(context.WithoutCancel(cmd.Context()), http.MethodDelete, path, nil, state)
		}
		if err != nil {
			return fmt.Errorf("%w; the replay goes on when Sluice does, and --follow shows it", err)
		}
		if time.Since(shown) >= time.Second {
			shown = time.Now()
			cmd.PrintErrf("%d of %d messages, %d of %d calls delivered %s\n",
				state.Evaluated, state.Messages, state.Delivered, state.Calls, phrase.Printable(state.Error))
		}
	}
	return nil
}

func reportReplay(cmd *cobra.Command, state *runner.Recomputation, asJSON, cancelling bool) error {
	if state.State == "" {
		return errors.New("the trigger has had no replay; start one with --to SERVICE")
	}
	if asJSON {
		if err := printJSON(cmd.OutOrStdout(), state); err != nil {
			return err
		}
	} else {
		fmt.Fprintf(cmd.OutOrStdout(), "%s: %s gave %s, of which %s got %d\n",
			state.State, phrase.Count(state.Evaluated, "message"), phrase.Count(state.Calls, "call"), state.Service, state.Delivered)
		for _, note := range state.Notes {
			fmt.Fprintln(cmd.OutOrStdout(), "note:", note)
		}
		if state.Failed > 0 {
			fmt.Fprintf(cmd.OutOrStdout(), "note: the trigger failed on %s; --dry-run shows why\n", phrase.Count(state.Failed, "message"))
		}
	}
	switch {
	case cancelling:
	case state.State == runner.Failed:
		return errors.New(state.Error)
	case state.State == runner.Cancelled:
		return errors.New("the replay was cancelled; what it had delivered stays")
	case state.Dead > 0:
		return fmt.Errorf("%s refused %s; `sluice dead list` says why", state.Service, phrase.Count(state.Dead, "call"))
	}
	return nil
}
