package config

import (
	"regexp"
	"slices"

	"sluice/internal/input/event"
	"sluice/internal/setting"
	"sluice/internal/trigger"
)

func (c *Config) checkCommands(k *setting.Checker) {
	for _, e := range c.Services {
		if e.Value.Traits().Device != "" && c.Broker == nil {
			k.Warnf(e.Value.At(e.Value.KindName()),
				"the commands of service %s would all expire, since boards connect to the embedded broker; add a broker section", e.Name)
		}
	}
}

func isDeviceEvent(text string) bool {
	name, _ := event.Parse(text) // the trigger's own check reports one that is wrong
	return name.Element.Kind == event.Devices
}

func onDevicesOnly(t *trigger.Config) bool {
	events := t.Input().Traits().Events
	return len(events) > 0 && !slices.ContainsFunc(events, func(text string) bool { return !isDeviceEvent(text) })
}

// checkLocalDevices refuses a trigger that would miss its devices whenever the
// cluster ran it on another node than theirs.
func (c *Config) checkLocalDevices(k *setting.Checker, t *trigger.Config) {
	if c.Broker == nil || !c.Clustered(t) {
		return
	}
	if at := slices.IndexFunc(t.Input().Traits().Events, isDeviceEvent); at >= 0 {
		k.Errorf(t.AtItem("on", at), "in a cluster a device's events stay on its node, and the others move; give the devices' events a trigger of their own")
	}
	for _, name := range t.Services() {
		if s, _ := c.Services.Get(name); s.Traits().Device != "" && t.RunOn == "" {
			k.Errorf(t.AtService(name), "service %s commands a device, which only one node has; add run_on: NODE to this trigger", name)
		}
	}
}

// checkPlantDevices warns of points and topics that read devices in a cluster.
func (c *Config) checkPlantDevices(k *setting.Checker) {
	pattern := regexp.MustCompile(`\bdevices(\??\.\w+\??\.\w|\[)`)
	for _, section := range []string{"points", "topics", "pipelines"} {
		if mentions(c.Place.Node().Get(section), pattern) {
			k.Warnf(c.At(section), "in a cluster %s move between nodes, and see only the devices of the node that runs them; use a trigger on the device's events, with a point or mqtt service", section)
		}
	}
}

// NamesDevice reports whether a command service, an expression, an event or a
// topic names this device.
func (c *Config) NamesDevice(name string) bool {
	for _, e := range c.Services {
		if e.Value.Traits().Device == name {
			return true
		}
	}
	return mentions(c.Place.Node(), regexp.MustCompile(`\b(devices\??\.|devices\[["']|(publish|actuator)/[^/]+/)`+regexp.QuoteMeta(name)+`\b`))
}

func mentions(n *setting.Node, pattern *regexp.Regexp) bool {
	return n != nil && (pattern.MatchString(n.Text) ||
		slices.ContainsFunc(n.Items, func(item *setting.Node) bool { return mentions(item, pattern) }) ||
		slices.ContainsFunc(n.Fields, func(f setting.Field) bool { return mentions(f.Value, pattern) }))
}
