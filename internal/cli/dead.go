package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"sluice/internal/api"
	"sluice/internal/phrase"
	"sluice/internal/trigger/runner"
)

func (a *app) deadCommand() *cobra.Command {
	return group("dead", "Inspect, replay and purge dead letters", a.deadList(), a.deadShow(), a.deadReplay(), a.deadPurge())
}

func selectionFlags(cmd *cobra.Command, s *api.Selection) {
	flags := cmd.Flags()
	flags.StringVar(&s.Trigger, "trigger", "", "only those of the trigger with this `NAME`")
	flags.StringVar(&s.Service, "service", "", "only those that the service with this `NAME` missed")
	flags.StringVar(&s.Text, "match", "", "only those with this `TEXT` in their error or topic")
	flags.BoolVar(&s.All, "all", false, "every dead letter")
}

// takesID takes an ID among the arguments into s.
func takesID(s *api.Selection) cobra.PositionalArgs {
	return cobra.MatchAll(asInUse, func(_ *cobra.Command, args []string) (err error) {
		if len(args) > 0 {
			if s.ID, err = strconv.ParseUint(args[0], 10, 63); err != nil || s.ID == 0 {
				return fmt.Errorf("%q is not the id of a dead letter; `sluice dead list` shows them", args[0])
			}
			if *s != (api.Selection{ID: s.ID}) {
				return errors.New("an ID names one dead letter; leave out --trigger, --service, --match and --all, or the ID")
			}
		}
		return nil
	})
}

// selects is takesID, and insists on some choice.
func selects(s *api.Selection) cobra.PositionalArgs {
	return cobra.MatchAll(takesID(s), func(*cobra.Command, []string) error {
		if *s == (api.Selection{}) {
			return errors.New("no dead letters are named; give an ID, --trigger NAME or --all")
		}
		return nil
	})
}

// letters goes page by page, since there may be millions.
func (c *client) letters(ctx context.Context, s *api.Selection, limit int, take func([]api.Letter) error) error {
	if s.ID == 0 {
		return eachPage(ctx, c, "/dead", url.Values{"trigger": {s.Trigger}, "service": {s.Service}, "text": {s.Text}}, limit, take)
	}
	l, err := c.letter(ctx, s.ID)
	if err != nil {
		return err
	}
	return take([]api.Letter{l.Letter})
}

func (c *client) letter(ctx context.Context, id uint64) (l api.WholeLetter, err error) {
	err = c.call(ctx, http.MethodGet, fmt.Sprint("/dead/", id), nil, &l)
	return l, err
}

func (a *app) deadList() *cobra.Command {
	var s api.Selection
	var asJSON bool
	var limit int
	cmd := &cobra.Command{
		Use:   "list [ID]",
		Short: "List dead letters, oldest first",
		Args:  takesID(&s),
		RunE: a.calls(func(cmd *cobra.Command, c *client, _ []string) error {
			if asJSON {
				array := jsonArray[api.Letter]{out: cmd.OutOrStdout()}
				if err := c.letters(cmd.Context(), &s, limit, array.add); err != nil {
					return err
				}
				return array.end()
			}
			header := [][]string{{"ID", "TIME", "TRIGGER", "SERVICE", "TOPIC", "ERROR"}}
			err := c.letters(cmd.Context(), &s, limit, func(page []api.Letter) error {
				var rows [][]string
				for _, l := range page {
					rows, header = append(rows, header...), nil
					rows = append(rows, []string{fmt.Sprint(l.ID), l.Time.Format(time.RFC3339), l.Trigger, l.Service, l.Topic, l.Error})
				}
				return printTable(cmd.OutOrStdout(), rows)
			})
			if err == nil && header != nil {
				cmd.PrintErrln("no dead letters")
			}
			return err
		}),
	}
	selectionFlags(cmd, &s)
	cmd.Flags().IntVar(&limit, "limit", 0, "list at most `N`")
	return jsonFlag(cmd, &asJSON)
}

func (a *app) deadShow() *cobra.Command {
	var s api.Selection
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "show [ID]",
		Short: "Show dead letters with their messages",
		Args:  selects(&s),
		RunE: a.calls(func(cmd *cobra.Command, c *client, _ []string) error {
			var listed []api.Letter
			err := c.letters(cmd.Context(), &s, 0, func(page []api.Letter) error {
				listed = append(listed, page...)
				return nil
			})
			if err != nil {
				return err
			}
			letters, rows := make([]api.WholeLetter, len(listed)), [][]string{}
			for i := range listed {
				letters[i], err = c.letter(cmd.Context(), listed[i].ID)
				if err != nil {
					return err
				}
				if i > 0 {
					rows = append(rows, nil)
				}
				rows = append(rows, letterRows(&letters[i])...)
			}
			switch {
			case asJSON && s.ID != 0:
				return printJSON(cmd.OutOrStdout(), letters[0])
			case asJSON:
				return printJSON(cmd.OutOrStdout(), letters)
			case len(letters) == 0:
				cmd.PrintErrln("no dead letters")
			}
			return printTable(cmd.OutOrStdout(), rows)
		}),
	}
	selectionFlags(cmd, &s)
	return jsonFlag(cmd, &asJSON)
}

func letterRows(l *api.WholeLetter) [][]string {
	rows := [][]string{{"id", fmt.Sprint(l.ID)}, {"time", l.Time.Format(time.RFC3339Nano)}, {"trigger", l.Trigger}}
	if l.Service != "" {
		rows = append(rows, []string{"service", l.Service})
	}
	rows = append(append(rows, []string{"error", l.Error}), contentRows(&l.Message)...)
	if l.History != "" {
		rows = append(rows, []string{"history", l.History})
	}
	if l.Value != nil {
		rows = append(rows, []string{"value", l.Value.String()})
	}
	return rows
}

func contentRows(m *api.Message) [][]string {
	payload := "payload"
	if m.Base64 {
		payload += " (base64)"
	}
	rows := [][]string{{"topic", m.Topic}, {payload, m.Payload}}
	if m.Size > 0 {
		rows = append(rows, []string{"size", fmt.Sprint(m.Size, " bytes, of which only the first are kept")})
	}
	for _, key := range slices.Sorted(maps.Keys(m.Props)) {
		rows = append(rows, []string{"property", key + "=" + m.Props[key]})
	}
	return rows
}

func (a *app) deadReplay() *cobra.Command {
	var r api.Replay
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "replay [ID]",
		Short: "Pass dead letters through the running config, to the service that missed them",
		Args:  selects(&r.Selection),
		RunE: a.calls(func(cmd *cobra.Command, c *client, _ []string) error {
			var result runner.Replayed
			err := c.call(cmd.Context(), http.MethodPost, "/dead/replay", r, &result)
			switch {
			case err != nil:
				return err
			case asJSON:
				err = printJSON(cmd.OutOrStdout(), result)
			default:
				_, err = fmt.Fprintln(cmd.OutOrStdout(), "replayed", phrase.Count(result.Replayed, "dead letter"))
			}
			if result.Failed > 0 {
				return fmt.Errorf("%s failed again; `sluice dead list` says why", phrase.Count(result.Failed, "dead letter"))
			}
			return err
		}),
	}
	selectionFlags(cmd, &r.Selection)
	cmd.Flags().StringVar(&r.To, "to", "", "call this `SERVICE` in place of the one that missed them")
	cmd.Flags().StringVar(&r.ToTrigger, "to-trigger", "", "pass them through this `TRIGGER` in place of their own")
	return jsonFlag(cmd, &asJSON)
}

func (a *app) deadPurge() *cobra.Command {
	var s api.Selection
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "purge [ID]",
		Short: "Remove dead letters for good",
		Args:  selects(&s),
		RunE: a.calls(func(cmd *cobra.Command, c *client, _ []string) error {
			if err := confirmPurge(cmd, c, &s); err != nil {
				return err
			}
			var result api.Purged
			if err := c.call(cmd.Context(), http.MethodPost, "/dead/purge", s, &result); err != nil {
				return err
			}
			if asJSON {
				return printJSON(cmd.OutOrStdout(), result)
			}
			_, err := fmt.Fprintln(cmd.OutOrStdout(), "purged", phrase.Count(result.Purged, "dead letter"))
			return err
		}),
	}
	selectionFlags(cmd, &s)
	return destructive(jsonFlag(cmd, &asJSON))
}

// confirmPurge asks unless the user has picked one letter by its id.
func confirmPurge(cmd *cobra.Command, c *client, s *api.Selection) error {
	if yes, err := cmd.Flags().GetBool(yesFlag); yes || err != nil || s.ID != 0 {
		return err
	}
	var count uint64
	err := c.letters(cmd.Context(), s, 0, func(page []api.Letter) error {
		count += uint64(len(page))
		return nil
	})
	if err != nil {
		return err
	}
	var lost losses
	lost.count(count, "dead letter", "")
	return confirm(cmd, lost...)
}
