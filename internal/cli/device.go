package cli

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"sluice/internal/device"
)

func devicePath(name string) string { return "/devices/" + url.PathEscape(name) }

func (a *app) deviceCommand() *cobra.Command {
	var asJSON bool
	var spec device.Spec
	add := &cobra.Command{
		Use:     "add NAME --user USER --kind sensor|actuator",
		Short:   "Add a device, and print its key",
		Example: "  sluice device add fan --user ana --kind actuator",
		Args:    asInUse,
		RunE: a.calls(func(cmd *cobra.Command, c *client, args []string) error {
			spec.Name = args[0]
			return printAccess(cmd, c, "/devices", spec, asJSON)
		}),
	}
	add.Flags().StringVar(&spec.User, "user", "", "the `USER` who owns it")
	add.Flags().StringVar(&spec.Kind, "kind", "", "its `KIND`: sensor or actuator")
	add.Flags().StringVar(&spec.Spelling, "spelling", device.Short, "the `WORD` in its commands: m for m1=1, or module for module1=1")
	_, _ = add.MarkFlagRequired("user"), add.MarkFlagRequired("kind") // these fail only for a flag that is not there
	rotate := &cobra.Command{
		Use:   "rotate-key NAME",
		Short: "Give a device a new key; the old one is cut off at once",
		Args:  asInUse,
		RunE: a.calls(func(cmd *cobra.Command, c *client, args []string) error {
			return printAccess(cmd, c, devicePath(args[0])+"/rotate-key", nil, asJSON)
		}),
	}
	remove := &cobra.Command{
		Use:   "remove NAME",
		Short: "Remove a device with its history; its key is cut off at once",
		Args:  asInUse,
		RunE: a.calls(func(cmd *cobra.Command, c *client, args []string) error {
			err := c.call(cmd.Context(), http.MethodDelete, devicePath(args[0]), nil, nil)
			if err == nil {
				_, err = fmt.Fprintf(cmd.OutOrStdout(), "device %s is removed\n", args[0])
			}
			return err
		}),
	}
	destructive(remove).PreRunE = a.calls(func(cmd *cobra.Command, c *client, args []string) error {
		return confirmRemoval(cmd, c, args[0])
	})
	return group("device", "Manage sensors and actuators",
		jsonFlag(add, &asJSON), a.deviceList(), a.deviceHistory(), jsonFlag(rotate, &asJSON), remove)
}

// printAccess asks for a key, and shows what a board needs.
func printAccess(cmd *cobra.Command, c *client, path string, request any, asJSON bool) error {
	var access device.Access
	if err := c.call(cmd.Context(), http.MethodPost, path, request, &access); err != nil {
		return err
	}
	if asJSON {
		return printJSON(cmd.OutOrStdout(), access)
	}
	rows := [][]string{{"key", access.Key + " (shown only now)"}, {"user name", access.User + " (with an empty password)"}}
	if access.Kind == device.Actuator {
		rows = append(rows, []string{"subscribe to", access.Topic})
	}
	return printTable(cmd.OutOrStdout(), append(rows,
		[]string{"publish to", cmp.Or(access.ReportTopic, access.Topic)},
		[]string{"broker", cmp.Or(strings.Join(access.Addresses, " "), "none; add a broker section to the config")}))
}

func (a *app) deviceList() *cobra.Command {
	cmd := &cobra.Command{Use: "list", Short: "List the devices with their latest readings", Args: asInUse}
	user := cmd.Flags().String("user", "", "only those of this `USER`")
	return listing(a, cmd, func(cmd *cobra.Command, c *client, _ []string) ([]device.Status, error) {
		return list[device.Status](cmd.Context(), c, "/devices", url.Values{"user": {*user}}, 0)
	}, []string{"DEVICE", "USER", "KIND", "STATE", "SEEN", "MODULES", "WHY"}, func(d device.Status) []string {
		state := "offline"
		if d.Online {
			state = "online"
		}
		var modules []string
		for _, m := range d.Modules {
			modules = append(modules, m.Name+"="+m.Value.String())
		}
		return []string{d.Name, d.User, d.Kind, state, timeOrNever(d.Seen), strings.Join(modules, " "), d.Error}
	})
}

func (a *app) deviceHistory() *cobra.Command {
	cmd := &cobra.Command{
		Use: "history NAME [MODULE]", Short: "List a module's readings, newest first; the default module is m1", Args: asInUse,
	}
	limit := cmd.Flags().Int("limit", 100, "at most `N` readings; 0 for all")
	return listing(a, cmd, func(cmd *cobra.Command, c *client, args []string) ([]device.Record, error) {
		return list[device.Record](cmd.Context(), c, devicePath(args[0])+"/readings", url.Values{"module": args[1:]}, *limit)
	}, []string{"TIME", "VALUE"}, func(r device.Record) []string { return []string{timeOrNever(r.Time), r.Text} })
}

// confirmRemoval asks before the devices go, if any of their commands is still under way.
func confirmRemoval(cmd *cobra.Command, c *client, devices ...string) error {
	var lost losses
	for _, name := range devices {
		commands, err := list[device.Command](cmd.Context(), c, devicePath(name)+"/commands", url.Values{}, 0)
		if err != nil {
			return err
		}
		waiting := slices.DeleteFunc(commands, func(c device.Command) bool { return c.Settled(device.Delivered) })
		lost.count(uint64(len(waiting)), "waiting command", "for "+name)
	}
	return confirm(cmd, lost...)
}
