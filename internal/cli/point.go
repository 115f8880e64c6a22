package cli

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/spf13/cobra"

	"sluice/internal/api"
	"sluice/internal/config"
	"sluice/internal/value"
)

func (a *app) pointCommand() *cobra.Command {
	var asJSON bool
	names := a.completes(func(cfg *config.Config) []string { return cfg.Plant.Points.Names() })
	header := []string{"POINT", "VALUE", "UNIT", "QUALITY", "UPDATED", "WHY"}
	all := listing(a, &cobra.Command{Use: "list", Short: "List the points with their values", Args: asInUse},
		func(cmd *cobra.Command, c *client, _ []string) ([]api.Point, error) {
			return list[api.Point](cmd.Context(), c, "/points", url.Values{}, 0)
		}, header, pointRow)
	get := &cobra.Command{
		Use:               "get NAME",
		Short:             "Show a point's value and quality",
		Args:              asInUse,
		ValidArgsFunction: names,
		RunE: a.calls(func(cmd *cobra.Command, c *client, args []string) error {
			var p api.Point
			if err := c.call(cmd.Context(), http.MethodGet, "/points/"+url.PathEscape(args[0]), nil, &p); err != nil {
				return err
			}
			if asJSON {
				return printJSON(cmd.OutOrStdout(), p)
			}
			return printTable(cmd.OutOrStdout(), [][]string{header, pointRow(p)})
		}),
	}
	set := &cobra.Command{
		Use:               "set NAME VALUE",
		Short:             "Set a point; the value is JSON, or else text",
		Example:           "  sluice point set boiler_temp 71.5",
		Args:              asInUse,
		ValidArgsFunction: names,
		RunE: a.calls(func(cmd *cobra.Command, c *client, args []string) error {
			v, err := value.ParseJSON([]byte(args[1]))
			if number, _ := value.ParseNumber(strings.Replace(args[1], ",", ".", 1), false); err != nil && number.IsNumber() {
				return fmt.Errorf(`%s could be a number or text; write a number plainly, as in 0.5, or text as '"%[1]s"'`, args[1])
			}
			if err != nil || args[1] == "" {
				v = value.String(args[1])
			}
			return c.call(cmd.Context(), http.MethodPut, "/points/"+url.PathEscape(args[0]), api.Setting{Value: v}, nil)
		}),
	}
	return group("point", "Read and set data points", all, jsonFlag(get, &asJSON), set)
}

func pointRow(p api.Point) []string {
	return []string{p.Name, p.Value.String(), p.Unit, p.Quality, timeOrNever(p.UpdateTime), p.Error}
}
