package cli

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"sluice/internal/api"
	"sluice/internal/device"
	"sluice/internal/value"
)

func (a *app) commandCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "list DEVICE", Short: "List a device's commands with their states, newest first", Args: asInUse}
	limit := cmd.Flags().Int("limit", 100, "at most `N` commands; 0 for all")
	all := listing(a, cmd, func(cmd *cobra.Command, c *client, args []string) ([]device.Command, error) {
		return list[device.Command](cmd.Context(), c, devicePath(args[0])+"/commands", url.Values{}, *limit)
	}, []string{"ID", "COMMAND", "STATE", "SINCE", "FROM"}, func(c device.Command) []string {
		return []string{strconv.FormatInt(c.ID, 10), c.Module + "=" + c.Value, c.State, timeOrNever(c.Updated), c.Source}
	})
	return group("command", "Send commands to actuators, and see what became of them", a.commandSend(), all)
}

func (a *app) commandSend() *cobra.Command {
	var (
		asJSON bool
		order  api.Order
		wait   time.Duration
		until  string
	)
	cmd := &cobra.Command{
		Use:   "send DEVICE MODULE=VALUE",
		Short: "Send a command, and print its state",
		Long: "Send a command, and print its state.\n\nWith --wait it waits for the board to report the value back, and fails if by then the command has not been sent.\n" +
			"With --until it waits for that state, and fails without it.",
		Example: "  sluice command send fan m1=1 --wait 5s",
		Args: cobra.MatchAll(asInUse, func(_ *cobra.Command, args []string) error {
			module, text, paired := strings.Cut(args[1], "=")
			order.Module, order.Value = module, value.String(strings.TrimSpace(text))
			switch {
			case !paired:
				return errors.New("a command is a module and a value, as in m1=1")
			case until != "" && (wait <= 0 || !slices.Contains(awaitedStates(), until)):
				return errors.New("--until is sent, delivered or confirmed, and needs --wait")
			}
			return nil
		}),
	}
	cmd.RunE = a.calls(func(cmd *cobra.Command, c *client, args []string) error {
		var sent device.Command
		err := c.call(cmd.Context(), http.MethodPost, devicePath(args[0])+"/commands", order, &sent)
		if err == nil && wait > 0 {
			err = awaitCommand(cmd.Context(), c, &sent, until, wait)
		}
		switch {
		case err != nil:
		case asJSON:
			err = printJSON(cmd.OutOrStdout(), sent)
		default:
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "command %d, %s=%s to %s, is %s\n", sent.ID, sent.Module, sent.Value, sent.Device, sent.State)
		}
		if err == nil && wait > 0 && !sent.Reached(until) {
			err = shortfall(sent)
		}
		return err
	})
	cmd.Flags().DurationVar(&wait, "wait", 0, "wait up to this `TIME`, such as 5s, for the board")
	cmd.Flags().StringVar(&until, "until", "", "the `STATE` that --wait needs: sent, delivered or confirmed")
	cmd.Flags().StringVar(&order.TTL, "ttl", "", "the `TIME` that it may wait for an offline board (default 1m)")
	return jsonFlag(cmd, &asJSON)
}

func awaitedStates() []string { return []string{device.Sent, device.Delivered, device.Confirmed} }

// awaitCommand brings a command up to date, in requests that end before they time out.
func awaitCommand(ctx context.Context, c *client, command *device.Command, until string, wait time.Duration) error {
	if until == "" {
		until = device.Confirmed
	}
	path := fmt.Sprintf("%s/commands/%d?until=%s", devicePath(command.Device), command.ID, until)
	for deadline := time.Now().Add(wait); wait > 0 && !command.Settled(until); wait = time.Until(deadline) {
		if err := c.call(ctx, http.MethodGet, fmt.Sprintf("%s&wait=%dms", path, min(wait, readTimeout/2).Milliseconds()+1),
			nil, command); err != nil {
			return err
		}
	}
	return nil
}

func shortfall(c device.Command) error {
	switch c.State {
	case device.Queued:
		return fmt.Errorf("no board has taken the command; it waits until %s, and `sluice device list` shows who is online",
			c.Expires.Format(time.RFC3339))
	case device.Expired:
		return errors.New("no board took or acknowledged the command within its ttl; `sluice device list` shows who is online")
	case device.Superseded:
		return fmt.Errorf("a later command for %s took its place", c.Module)
	case device.Sent:
		return errors.New("the board has not answered; it acknowledges only if it subscribes at QoS 1, and confirms by publishing the value")
	}
	return errors.New("the board has not confirmed the command; it does so by publishing the value")
}
