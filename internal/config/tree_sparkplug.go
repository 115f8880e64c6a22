package config

import (
	"strings"

	"sluice/internal/setting"
)

// checkSparkplug checks the edge nodes, and that each can have a session of its own.
func (c *Config) checkSparkplug(k *setting.Checker) {
	for i, e := range c.Sparkplug {
		n := &c.Sparkplug[i].Value
		n.Check(k, c.Plant.Points)
		connection, outside := c.Connections.Get(n.Connection)
		switch {
		case outside && connection.SingleSession:
			k.Errorf(n.At("connection"), "an edge node needs a clean session with its own will, which single_session rules out; "+
				"give it a connection without that")
		case !outside && c.Cluster != nil && n.Connection == Local:
			k.Errorf(n.At("connection"), "in a cluster an edge node moves with the points, and each machine has its own "+
				"embedded broker; give it a connection to an outside broker")
		}
		for _, other := range c.Sparkplug[:i] {
			o := &other.Value
			if strings.EqualFold(o.Group, n.Group) && strings.EqualFold(o.Node, n.Node) && c.SameBroker(o.Connection, n.Connection) {
				k.Errorf(n.At("node"), "%s and %s would both be the edge node %s/%s; give one another node", other.Name, e.Name, n.Group, n.Node)
			}
		}
	}
}
