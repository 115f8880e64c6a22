package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"sluice/internal/api"
	"sluice/internal/phrase"
)

const periodHelp = "T is a time, a date, or an age such as 2h. Without a zone it is in UTC."

func periodFlags(cmd *cobra.Command, p *api.Period) {
	cmd.Flags().StringVar(&p.From, "from", "", "only messages that arrived at `T` or later")
	cmd.Flags().StringVar(&p.Until, "until", "", "only messages that arrived before `T`")
}

func firstOrNone(args []string) string { return strings.Join(args[:min(len(args), 1)], "") }

func (a *app) historyCommand() *cobra.Command {
	var period api.Period
	var topic, text string
	var newest, asJSON bool
	var limit int
	cmd := &cobra.Command{
		Use:   "history [TRIGGER]",
		Short: "List recorded messages, and what became of them",
		Long:  "List recorded messages in the order of their arrival, and what became of them.\n" + periodHelp,
		Args:  asInUse,
		RunE: a.calls(func(cmd *cobra.Command, c *client, args []string) error {
			query := url.Values{
				"trigger": {firstOrNone(args)}, "topic": {topic}, "text": {text}, "from": {period.From},
				"until": {period.Until}, "newest": {strconv.FormatBool(newest)},
			}
			if !asJSON {
				return c.printHistory(cmd, query, limit)
			}
			array := jsonArray[api.Recorded]{out: cmd.OutOrStdout()}
			if err := c.history(cmd, query, limit, array.add); err != nil {
				return err
			}
			return array.end()
		}),
	}
	periodFlags(cmd, &period)
	flags := cmd.Flags()
	flags.StringVar(&topic, "topic", "", "only those whose topic matches this `FILTER`")
	flags.StringVar(&text, "text", "", "only those with `S` in their topic or payload, in any letter case")
	flags.BoolVar(&newest, "newest", false, "list the newest first")
	flags.IntVar(&limit, "limit", 0, "list at most `N`")
	cmd.AddCommand(a.historyShow(), a.historyPurge())
	return jsonFlag(cmd, &asJSON)
}

// history goes page by page. It ends at the messages that had arrived when it began.
func (c *client) history(cmd *cobra.Command, query url.Values, limit int, take func([]api.Recorded) error) error {
	query.Set("until", cmp.Or(query.Get("until"), c.now(cmd.Context())))
	query.Set("limit", strconv.Itoa(min(cmp.Or(limit, 1000), 1000)))
	for listed := 0; ; {
		var page api.HistoryPage
		if err := c.call(cmd.Context(), http.MethodGet, "/history?"+query.Encode(), nil, &page); err != nil {
			return err
		}
		if page.Damaged > 0 {
			cmd.PrintErrf("%s of the history cannot be read, and those messages are missing\n", phrase.Count(page.Damaged, "damaged record"))
		}
		if limit > 0 && listed+len(page.Items) >= limit {
			return take(page.Items[:limit-listed])
		}
		if err := take(page.Items); err != nil || page.Next == "" {
			return err
		}
		listed += len(page.Items)
		query.Set("after", page.Next)
	}
}

// now is the arrival of the newest message and a moment more, by Sluice's clock, or is empty.
func (c *client) now(ctx context.Context) string {
	var page api.HistoryPage
	if c.call(ctx, http.MethodGet, "/history?newest=true&limit=1", nil, &page) != nil || len(page.Items) == 0 {
		return ""
	}
	return page.Items[0].Time.Add(time.Second).Format(time.RFC3339Nano)
}

const arrivalLayout = "2006-01-02T15:04:05.000Z07:00"

func (c *client) printHistory(cmd *cobra.Command, query url.Values, limit int) error {
	header := [][]string{{"ID", "TIME", "TRIGGER", "OUTCOME", "TOPIC", "PAYLOAD"}}
	err := c.history(cmd, query, limit, func(page []api.Recorded) error {
		var rows [][]string
		for i := range page {
			rows, header = append(rows, header...), nil
			rows = append(rows, recordedRow(&page[i]))
		}
		return printTable(cmd.OutOrStdout(), rows)
	})
	if err == nil && header != nil {
		cmd.PrintErrln("no messages")
	}
	return err
}

func recordedRow(r *api.Recorded) []string {
	const longest = 120
	payload := []rune(r.Payload[:min(len(r.Payload), 4*longest+4)])
	if len(payload) > longest {
		payload = append(payload[:longest], '…')
	}
	if r.Base64 {
		payload = append([]rune("base64:"), payload...)
	}
	return []string{r.ID, r.Time.Format(arrivalLayout), r.Trigger, r.Outcome, r.Topic, string(payload)}
}

func (a *app) historyShow() *cobra.Command {
	var asJSON, asTest bool
	cmd := &cobra.Command{
		Use:   "show ID",
		Short: "Show a recorded message with its calls, or a call with its messages",
		Args:  asInUse,
		RunE: a.calls(func(cmd *cobra.Command, c *client, args []string) error {
			var way api.Way
			switch err := c.call(cmd.Context(), http.MethodGet, "/history/message?id="+url.QueryEscape(args[0]), nil, &way); {
			case err != nil:
				return err
			case asJSON:
				return printJSON(cmd.OutOrStdout(), way)
			case asTest && way.Test == "":
				return errors.New("only a message of a trigger in the config can be a test; give the id of such a message")
			case asTest:
				_, err = fmt.Fprint(cmd.OutOrStdout(), way.Test)
				return err
			case way.ID == args[0]:
				return printTable(cmd.OutOrStdout(), append(messageRows(&way.Recorded), callRows(way.Calls)...))
			}
			rows := [][]string{{"ID", "TIME", "TRIGGER", "OUTCOME", "TOPIC", "PAYLOAD"}}
			for i := range way.Messages {
				rows = append(rows, recordedRow(&way.Messages[i]))
			}
			return errors.Join(printTable(cmd.OutOrStdout(), append(callRows(way.Calls), nil)), printTable(cmd.OutOrStdout(), rows))
		}),
	}
	cmd.Flags().BoolVar(&asTest, "test", false, "print the message as an entry for `tests`")
	return jsonFlag(cmd, &asJSON)
}

func messageRows(r *api.Recorded) [][]string {
	rows := append([][]string{{"id", r.ID}, {"time", r.Time.Format(time.RFC3339Nano)}, {"trigger", r.Trigger}}, contentRows(&r.Message)...)
	outcome := r.Outcome
	if r.Stage != "" {
		outcome += " by " + r.Stage
	}
	rows = append(rows, []string{"outcome", outcome})
	if r.Error != "" {
		rows = append(rows, []string{"error", r.Error})
	}
	return rows
}

func callRows(calls []api.RecordedCall) (rows [][]string) {
	for _, c := range calls {
		call := c.ID
		if c.Members > 0 {
			call += fmt.Sprintf(", the result of %s", phrase.Count(c.Members, "message"))
		}
		if c.Amends {
			call += ", which replaces the earlier one"
		}
		rows = append(rows, []string{"call", call}, []string{"  value", valueText(c.Value)})
		for _, d := range c.Deliveries {
			rows = append(rows, []string{"  " + d.Service, strings.TrimSuffix(d.State+": "+d.Error, ": ")})
		}
	}
	return rows
}

func (a *app) historyPurge() *cobra.Command {
	var purge api.HistoryPurge
	cmd := &cobra.Command{
		Use:   "purge [TRIGGER]",
		Short: "Remove recorded messages for good",
		Long:  "Remove a trigger's recorded messages, or those of a time range, for good. Waiting work is not touched.\n" + periodHelp,
		Args:  asInUse,
		RunE: a.calls(func(cmd *cobra.Command, c *client, args []string) error {
			purge.Trigger = firstOrNone(args)
			if purge == (api.HistoryPurge{}) {
				return errors.New("no messages are named; give a TRIGGER, --from, --until or --all")
			}
			if err := c.call(cmd.Context(), http.MethodPost, "/history/purge", purge, nil); err != nil {
				return err
			}
			_, err := fmt.Fprintln(cmd.OutOrStdout(), "purged")
			return err
		}),
	}
	periodFlags(cmd, &purge.Period)
	cmd.Flags().BoolVar(&purge.All, "all", false, "the whole history of every trigger")
	cmd.Flags().BoolP(yesFlag, "y", false, "accepted as for the other purges; this one destroys no waiting work, and does not ask")
	return cmd
}
