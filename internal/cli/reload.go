package cli

import (
	"fmt"
	"net/http"

	"github.com/spf13/cobra"

	"sluice/internal/api"
)

func (a *app) reloadCommand() *cobra.Command {
	var force bool
	cmd := &cobra.Command{
		Use:   "reload",
		Short: "Have Sluice read its config again, test it, and say whether it took it",
		Args:  asInUse,
		RunE: a.calls(func(cmd *cobra.Command, c *client, _ []string) error {
			var result api.Reloaded
			if err := c.call(cmd.Context(), http.MethodPost, fmt.Sprint("/reload?force=", force), nil, &result); err != nil {
				return err
			}
			for _, warning := range result.Warnings {
				cmd.PrintErrln(warning)
			}
			_, err := fmt.Fprintln(cmd.OutOrStdout(), "the config is reloaded")
			return err
		}),
	}
	cmd.Flags().BoolVar(&force, "force", false, "skip the config's tests")
	return cmd
}
