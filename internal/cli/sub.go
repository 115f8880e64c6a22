package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"sluice/internal/api"
	"sluice/internal/mqtt"
	"sluice/internal/phrase"
)

func (a *app) subCommand() *cobra.Command {
	var f brokerFlags
	var asJSON bool
	var want int
	var timeout time.Duration
	cmd := &cobra.Command{
		Use:   "sub FILTER",
		Short: "Print the messages that match a filter",
		Long: "Print the topic and payload of each message that matches a filter, until Ctrl-C.\n" +
			"With --json each line is an object. Only the connection `local` needs a running Sluice.",
		Example: "  sluice sub 'plant/#'",
		Args:    cobra.MatchAll(asInUse, f.checks(mqtt.ValidFilter)),
		RunE: does(func(cmd *cobra.Command, args []string) error {
			from, err := a.endpoint(cmd.Context(), f.connection)
			if err != nil {
				return err
			}
			catchStop(cmd)
			ctx, cancel := context.WithCancel(cmd.Context())
			defer cancel()
			if timeout > 0 {
				defer time.AfterFunc(timeout, cancel).Stop()
			}
			var got int
			var unwritten error
			err = from.listen(ctx, args[0], f.qos, func(m api.Message) {
				if ctx.Err() != nil {
					return
				}
				unwritten = printMessage(cmd.OutOrStdout(), m, asJSON)
				got++
				if got == want || unwritten != nil {
					cancel()
				}
			})
			if err == nil && got < want {
				err = fmt.Errorf("only %d of %s came", got, phrase.Count(want, "message"))
			}
			return errors.Join(err, unwritten)
		}),
	}
	f.add(cmd)
	cmd.Flags().IntVarP(&want, "count", "n", 0, "end after `N` messages, and fail if fewer came")
	cmd.Flags().DurationVar(&timeout, "timeout", 0, "end after this `TIME`, such as 10s")
	return jsonFlag(cmd, &asJSON)
}

func printMessage(w io.Writer, m api.Message, asJSON bool) error {
	if asJSON {
		return json.NewEncoder(w).Encode(m)
	}
	if m.Base64 {
		m.Payload = "base64:" + m.Payload
	}
	_, err := fmt.Fprintln(w, phrase.Printable(m.Topic), phrase.Printable(m.Payload))
	return err
}
