package cli

import (
	"net/url"

	"github.com/spf13/cobra"

	"sluice/internal/trigger/runner"
)

func (a *app) stateCommand() *cobra.Command {
	var key string
	var limit int
	cmd := &cobra.Command{
		Use:               "state TRIGGER",
		Short:             "List the variables that a trigger's state stages keep",
		Example:           "  sluice state parts --key press1",
		Args:              asInUse,
		ValidArgsFunction: a.completes(triggerNames),
	}
	cmd.Flags().StringVar(&key, "key", "", "list only this `KEY`")
	cmd.Flags().IntVar(&limit, "limit", 0, "list at most `N`")
	return listing(a, cmd, func(cmd *cobra.Command, c *client, args []string) ([]runner.Variables, error) {
		return list[runner.Variables](cmd.Context(), c, "/triggers/"+url.PathEscape(args[0])+"/state", url.Values{"key": {key}}, limit)
	}, []string{"STAGE", "KEY", "VARIABLES"}, func(v runner.Variables) []string {
		return []string{v.Stage, v.Key.String(), v.Variables.String()}
	})
}
