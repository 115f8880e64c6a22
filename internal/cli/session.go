package cli

import (
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"sluice/internal/mqtt/broker"
	"sluice/internal/phrase"
	"sluice/internal/setting"
)

func (a *app) sessionCommand() *cobra.Command {
	all := listing(a, &cobra.Command{Use: "list", Short: "List the sessions, with what waits for each", Args: asInUse},
		func(cmd *cobra.Command, c *client, _ []string) ([]broker.Session, error) {
			return list[broker.Session](cmd.Context(), c, "/broker/sessions", url.Values{}, 0)
		},
		[]string{"ID", "CLIENT", "USER", "STATE", "QUEUED", "FILTERS"}, func(s broker.Session) []string {
			state, queued := "connected", setting.Size(s.Queued).String()
			if !s.Connected {
				state = "left " + timeOrNever(s.Left)
			}
			if s.Keyless {
				state = "no key, from " + s.Address
			}
			if s.Full {
				queued += " (full)"
			}
			if s.Dropped > 0 {
				queued += fmt.Sprintf(", %d dropped", s.Dropped)
			}
			return []string{strconv.FormatInt(s.ID, 10), s.Client, s.User, state, queued, strings.Join(s.Filters, " ")}
		})
	end := &cobra.Command{
		Use:   "end ID",
		Short: "End a session, and discard its queue",
		Args: cobra.MatchAll(asInUse, func(_ *cobra.Command, args []string) error {
			if _, err := strconv.ParseInt(args[0], 10, 64); err != nil {
				return fmt.Errorf("%q is not a session's id; that is the number which `sluice session list` shows", args[0])
			}
			return nil
		}),
		RunE: a.calls(func(cmd *cobra.Command, c *client, args []string) error {
			var s broker.Session
			err := c.call(cmd.Context(), http.MethodDelete, "/broker/sessions/"+args[0], nil, &s)
			if err == nil {
				_, err = fmt.Fprintf(cmd.OutOrStdout(), "the session of %s is ended, with a queue of %v\n",
					phrase.Printable(s.Client), setting.Size(s.Queued))
			}
			return err
		}),
	}
	destructive(end).PreRunE = a.calls(func(cmd *cobra.Command, c *client, args []string) error {
		sessions, err := list[broker.Session](cmd.Context(), c, "/broker/sessions", url.Values{}, 0)
		if err != nil {
			return err
		}
		id, _ := strconv.ParseInt(args[0], 10, 64) // Args has checked it.
		for _, s := range sessions {
			if s.ID == id && s.Queued > 0 {
				return confirm(cmd, fmt.Sprintf("%v of messages that wait for %s", setting.Size(s.Queued), phrase.Printable(s.Client)))
			}
		}
		return nil
	})
	return group("session", "See and end the sessions of the embedded broker's clients", all, end)
}
