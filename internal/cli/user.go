package cli

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"sluice/internal/api"
	"sluice/internal/device"
	"sluice/internal/phrase"
)

func (a *app) userCommand() *cobra.Command {
	add := a.passwordCommand("add NAME", "Add a user, and print a new password", func(name, password string) (string, string, any) {
		return http.MethodPost, "/users", api.Account{Name: name, Password: password}
	})
	password := a.passwordCommand("password NAME", "Give a user a new password, and end their sign-ins",
		func(name, password string) (string, string, any) {
			return http.MethodPut, "/users/" + url.PathEscape(name) + "/password", api.PasswordChange{Password: password}
		})
	all := listing(a, &cobra.Command{Use: "list", Short: "List the users", Args: asInUse},
		func(cmd *cobra.Command, c *client, _ []string) ([]device.User, error) {
			return list[device.User](cmd.Context(), c, "/users", url.Values{}, 0)
		},
		[]string{"USER", "DEVICES"}, func(u device.User) []string { return []string{u.Name, strconv.Itoa(u.Devices)} })
	remove := &cobra.Command{
		Use:   "remove NAME",
		Short: "Remove a user, with their devices and the history of those",
		Args:  asInUse,
		RunE: a.calls(func(cmd *cobra.Command, c *client, args []string) error {
			var removed api.RemovedUser
			err := c.call(cmd.Context(), http.MethodDelete, "/users/"+url.PathEscape(args[0]), nil, &removed)
			if err == nil {
				_, err = fmt.Fprintf(cmd.OutOrStdout(), "user %s is removed, with %s\n", args[0], phrase.Count(removed.Devices, "device"))
			}
			return err
		}),
	}
	destructive(remove).PreRunE = a.calls(func(cmd *cobra.Command, c *client, args []string) error {
		devices, err := list[device.Status](cmd.Context(), c, "/devices", url.Values{"user": {args[0]}}, 0)
		if err != nil {
			return err
		}
		names := make([]string, len(devices))
		for i, d := range devices {
			names[i] = d.Name
		}
		return confirmRemoval(cmd, c, names...)
	})
	return group("user", "Manage the users who own devices", add, all, password, remove)
}

// passwordCommand makes one that sets a password, and prints it if Sluice made it.
func (a *app) passwordCommand(use, short string, request func(name, password string) (method, path string, body any)) *cobra.Command {
	var asJSON, fromStdin bool
	cmd := &cobra.Command{Use: use, Short: short, Args: asInUse}
	cmd.RunE = a.calls(func(cmd *cobra.Command, c *client, args []string) (err error) {
		var account api.Account
		var password string
		if fromStdin {
			if password, err = readPassword(cmd.InOrStdin()); err != nil {
				return err
			}
		}
		method, path, body := request(args[0], password)
		switch err = c.call(cmd.Context(), method, path, body, &account); {
		case err != nil:
		case asJSON:
			err = printJSON(cmd.OutOrStdout(), account)
		case !fromStdin:
			_, err = fmt.Fprintln(cmd.OutOrStdout(), account.Password)
		}
		return err
	})
	cmd.Flags().BoolVar(&fromStdin, "password-stdin", false, "take the password from standard input")
	return jsonFlag(cmd, &asJSON)
}

func readPassword(r io.Reader) (string, error) {
	const beyondAny = 1 << 10
	typed, err := io.ReadAll(io.LimitReader(r, beyondAny))
	password := strings.TrimRight(strings.TrimPrefix(string(typed), "\ufeff"), "\r\n")
	if err == nil && (password == "" || strings.ContainsAny(password, "\r\n")) {
		err = errors.New("standard input must be one line, the password; leave out --password-stdin to have one made")
	}
	return password, err
}
