package cli

import (
	"fmt"
	"net/http"

	"github.com/spf13/cobra"

	"sluice/internal/api"
)

func (a *app) reloadCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "reload",
		Short: "Have Sluice read its config again, and say whether it took it",
		Args:  asInUse,
		RunE: a.calls(func(cmd *cobra.Command, c *client, _ []string) error {
			var result api.Reloaded
			if err := c.call(cmd.Context(), http.MethodPost, "/reload", nil, &result); err != nil {
				return err
			}
			for _, warning := range result.Warnings {
				cmd.PrintErrln(warning)
			}
			_, err := fmt.Fprintln(cmd.OutOrStdout(), "the config is reloaded")
			return err
		}),
	}
}
