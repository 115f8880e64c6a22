package config

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"sluice/internal/input/event"
	"sluice/internal/mqtt"
	"sluice/internal/plant/point"
	"sluice/internal/plant/topic"
	"sluice/internal/service"
	"sluice/internal/setting"
	"sluice/internal/trigger"
)

// The checks here concern more than one element.

func (c *Config) checkPlant(k *setting.Checker) {
	var connections []topic.Connection
	if c.Broker != nil {
		connections = append(connections, topic.Connection{Name: Local, Local: true})
	}
	for _, e := range c.Connections {
		connections = append(connections, topic.Connection{
			Name: e.Name, Lifetime: e.Value.Lifetime, Old: strings.HasPrefix(e.Value.Version, "3"),
		})
	}
	c.Plant.Check(k, connections)
	if c.Cluster != nil {
		c.Plant.CheckCluster(k)
	}
	for i := range c.Services {
		s := &c.Services[i].Value
		if setter, ok := s.Kind().(pointSetter); ok {
			setter.CheckTargets(k, c.Plant.Points, &s.Delivery.MaxAge)
		}
	}
}

// pointSetter is a kind of service whose config depends on that of the points.
type pointSetter interface {
	CheckTargets(k *setting.Checker, points setting.Map[point.Config], maxAge *time.Duration)
}

// SameBroker reports whether two connections lead to one broker.
func (c *Config) SameBroker(a, b string) bool {
	first, okA := c.Connections.Get(a)
	second, okB := c.Connections.Get(b)
	return a == b || okA && okB && first.SameBroker(&second.Config)
}

// checkSessions refuses a QoS that a connection cannot keep, and two sessions
// with one client id, which would keep pushing each other off the broker.
func (c *Config) checkSessions(k *setting.Checker) {
	type session struct{ connection, owner string }
	sessions := map[string][]session{}
	claim := func(connection, id, owner string, pos setting.Pos) {
		if i := slices.IndexFunc(sessions[id], func(s session) bool { return c.SameBroker(s.connection, connection) }); i >= 0 {
			k.Errorf(pos, "%s and %s would both use the client id %s on one broker; give one another client_id", sessions[id][i].owner, owner, id)
		}
		sessions[id] = append(sessions[id], session{connection, owner})
	}
	for _, e := range c.Connections {
		if e.Value.ClientID != "" && e.Value.Enabled {
			claim(e.Name, e.Value.ClientID, "connection "+e.Name, e.Value.At("client_id"))
		}
	}
	for i := range c.Triggers {
		name, t := c.Triggers[i].Name, &c.Triggers[i].Value
		connection, outside := c.Connections.Get(t.Connection)
		if outside {
			connection.CheckQoS(k, t.QoS, t.At("qos"))
			connection.CheckFilters(k, t.Topic, t.At("topic"))
		}
		own := outside && !connection.SingleSession
		switch {
		case !own && t.ClientID != "" && t.Connection != "":
			k.Errorf(t.At("client_id"), "on connection %s a trigger has no session of its own; remove client_id", t.Connection)
		case own && t.Enabled && connection.Enabled && cmp.Or(t.ClientID, connection.ClientID) != "":
			claim(t.Connection, cmp.Or(t.ClientID, connection.ClientID+"_"+name), "trigger "+name, t.At("client_id"))
		}
	}
	for _, e := range c.Services {
		if s := e.Value.Traits().Publishes; s != nil {
			if connection, ok := c.Connections.Get(s.Connection); ok {
				connection.CheckQoS(k, s.QoS, s.Place.At("qos"))
				if key := s.Needs5; key != "" && strings.HasPrefix(connection.Version, "3") {
					k.Errorf(s.Place.At(key), "%s needs MQTT 5, and connection %s has version %s; remove one of the two",
						key, s.Connection, connection.Version)
				}
			}
		}
	}
	for i := range c.Plant.Topics {
		t := &c.Plant.Topics[i].Value
		if connection, ok := c.Connections.Get(t.Connection); ok {
			connection.CheckQoS(k, t.QoS, t.At("qos"))
		}
	}
}

func (c *Config) checkFiles(k *setting.Checker) {
	writers := map[string]string{}
	for _, e := range c.Services {
		path := e.Value.Traits().OwnFile
		if path == "" {
			continue
		}
		if other, taken := writers[path]; taken {
			k.Errorf(e.Value.At(e.Value.KindName()),
				"services %s and %s write the same file, which has one writer; let the triggers share one service", other, e.Name)
		}
		writers[path] = e.Name
	}
}

// hop is a service that publishes where the trigger at index to listens.
type hop struct {
	service, filter string
	to              int
	// certain means that it does so whatever the message holds.
	certain bool
}

// checkLoops names each way by which a trigger's calls come back to it as
// messages. The broker's No Local option cannot prevent that, since publishing
// and subscribing use different client ids.
func (c *Config) checkLoops(k *setting.Checker) {
	// state is 1 for a trigger on the path, and 2 for one that is cleared.
	state := make([]int, len(c.Triggers))
	var path []hop
	var visit func(h hop)
	visit = func(h hop) {
		path = append(path, h)
		switch state[h.to] {
		case 0:
			state[h.to] = 1
			for _, next := range c.hops(&c.Triggers[h.to].Value) {
				visit(next)
			}
			state[h.to] = 2
		case 1:
			c.reportLoop(k, path[slices.IndexFunc(path, func(p hop) bool { return p.to == h.to })+1:])
		}
		path = path[:len(path)-1]
	}
	for i := range c.Triggers {
		visit(hop{to: i})
	}
}

func (c *Config) hops(from *trigger.Config) (hops []hop) {
	for _, name := range from.Services() {
		s, _ := c.Services.Get(name)
		traits := s.Traits()
		if from.Enabled {
			hops = append(hops, c.eventHops(name, traits)...)
		}
		if traits.Publishes == nil || !from.Enabled {
			continue
		}
		same := map[string]bool{}
		for _, connection := range append(c.Connections.Names(), Local) {
			same[connection] = c.SameBroker(connection, traits.Publishes.Connection)
		}
		for i := range c.Triggers {
			to := &c.Triggers[i].Value
			for _, filter := range to.Topic {
				if !to.Enabled || !same[to.Connection] || mqtt.ValidFilter(filter) != nil {
					continue
				}
				if can, always := traits.Publishes.Reaches(filter, from.Topic); can {
					hops = append(hops, hop{name, filter, i, always})
				}
			}
		}
	}
	return hops
}

// eventHops lead to the triggers that listen to a service's replies, or to the points
// that it sets. The latter are never certain, since a value that stays the same fires nothing.
func (c *Config) eventHops(name string, traits service.Traits) (hops []hop) {
	for i := range c.Triggers {
		to := &c.Triggers[i].Value
		for _, text := range to.Input().Traits().Events {
			heard, _ := event.Parse(text)
			replied := traits.Replies && heard.Covers(event.Element{Kind: event.Services, Name: name}.Event(event.Replied))
			sets := heard.Element.Kind == event.Points && slices.ContainsFunc(traits.Points, func(point string) bool {
				return heard.Element.Name == point || heard.Element.Name == event.Any
			})
			if to.Enabled && (replied || sets) {
				hops = append(hops, hop{name, text, i, replied})
			}
		}
	}
	return hops
}

// reportLoop gives a warning if the data may end the loop, and else an error.
func (c *Config) reportLoop(k *setting.Checker, loop []hop) {
	first := &c.Triggers[loop[len(loop)-1].to]
	way, report := "trigger "+first.Name, k.Errorf
	for _, h := range loop {
		t := &c.Triggers[h.to]
		way += " → service " + h.service + " → trigger " + t.Name + " on " + h.filter
		if !h.certain || t.Value.Traits().Filters {
			report = k.Warnf
		}
	}
	report(first.Value.At("service"), "messages can go round in a loop: %s; send them elsewhere, or narrow what the trigger takes", way)
}
