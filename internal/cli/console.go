package cli

import (
	"fmt"
	"net/http"

	"github.com/spf13/cobra"

	"sluice/internal/api"
)

func (a *app) consoleCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "console",
		Short: "Print a link that signs you in to the console",
		Long: fmt.Sprintf("Print a link that signs you in to the console as the admin. It works once, within %.0f minutes.",
			api.LinkLife.Minutes()),
		Args: asInUse,
		RunE: a.calls(func(cmd *cobra.Command, c *client, _ []string) error {
			var link api.Link
			err := c.call(cmd.Context(), http.MethodPost, "/links", nil, &link)
			if err == nil {
				_, err = fmt.Fprintln(cmd.OutOrStdout(), c.url+link.Path)
			}
			return err
		}),
	}
}
