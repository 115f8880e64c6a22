package cli

import (
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"

	"github.com/spf13/cobra"

	"sluice/internal/engine"
)

func (a *app) triggerCommand() *cobra.Command {
	action := func(name, done, short string) *cobra.Command {
		return &cobra.Command{
			Use:               name + " NAME",
			Short:             short,
			Args:              asInUse,
			ValidArgsFunction: a.completes(triggerNames),
			RunE: a.calls(func(cmd *cobra.Command, c *client, args []string) error {
				err := c.call(cmd.Context(), http.MethodPost, "/triggers/"+url.PathEscape(args[0])+"/"+name, nil, nil)
				if err == nil {
					_, err = fmt.Fprintf(cmd.OutOrStdout(), done+"\n", args[0])
				}
				return err
			}),
		}
	}
	forget := destructive(action("forget", "what trigger %s left behind is forgotten",
		"End the session and data of a trigger that has left the config, or the sessions that one has moved from"))
	forget.PreRunE = a.calls(confirmForget)
	return group("trigger", "Switch a trigger; the result is kept across restarts",
		action("enable", "trigger %s is enabled", "Connect a disabled trigger"),
		action("disable", "trigger %s is disabled", "Disconnect a trigger; the broker keeps its session"),
		action("suspend", "trigger %s is suspended", "Keep journaling a trigger's messages, and call nothing"),
		action("resume", "trigger %s is resumed", "Let a suspended trigger work off its backlog"),
		forget,
	)
}

func confirmForget(cmd *cobra.Command, c *client, args []string) error {
	var status engine.Status
	if err := c.call(cmd.Context(), http.MethodGet, "/status", nil, &status); err != nil {
		return err
	}
	t := status.Triggers[args[0]]
	var lost losses
	if t.Mode == engine.Orphaned {
		lost.count(t.Backlog, "message", "in the backlog")
		lost.count(t.Buffered, "message", "in open buffers")
		for _, name := range slices.Sorted(maps.Keys(t.Services)) {
			lost.count(t.Services[name].Pending, "waiting call", "for "+name)
		}
		lost.count(t.Dead, "dead letter", "")
	}
	lost.count(uint64(t.SessionsLeft), "session", "with whatever the broker has queued there")
	return confirm(cmd, lost...)
}
