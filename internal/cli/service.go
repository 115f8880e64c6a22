package cli

import (
	"fmt"
	"net/http"
	"net/url"

	"github.com/spf13/cobra"

	"sluice/internal/config"
	"sluice/internal/engine"
	"sluice/internal/phrase"
)

func (a *app) serviceCommand() *cobra.Command {
	var trigger string
	skip := &cobra.Command{
		Use:               "skip NAME",
		Short:             "Make the call at the head of a service's queue a dead letter",
		Args:              asInUse,
		ValidArgsFunction: a.completes(func(cfg *config.Config) []string { return cfg.Services.Names() }),
		RunE: a.calls(func(cmd *cobra.Command, c *client, args []string) error {
			var s engine.Skipped
			path := "/services/" + url.PathEscape(args[0]) + "/skip?" + url.Values{"trigger": {trigger}}.Encode()
			err := c.call(cmd.Context(), http.MethodPost, path, nil, &s)
			if err == nil {
				_, err = fmt.Fprintf(cmd.OutOrStdout(), "call %s of trigger %s, on %s, is a dead letter\n",
					s.ID, s.Trigger, phrase.Printable(s.Topic))
			}
			return err
		}),
	}
	skip.Flags().StringVar(&trigger, "trigger", "", "skip in the queue of this `NAME`, not the one that has failed longest")
	return group("service", "Unblock a service", skip)
}
