package config

import (
	"crypto/sha256"
	"encoding/hex"
	"strings"

	"sluice/internal/setting"
	"sluice/internal/trigger"
)

// Clustered reports whether a trigger's data is kept in the cluster, and not on
// each node for itself.
func (c *Config) Clustered(t *trigger.Config) bool {
	return c.Cluster != nil && (c.Broker == nil || t.Connection != Local && !onDevicesOnly(t))
}

func (c *Config) checkCluster(k *setting.Checker) {
	if c.Cluster == nil {
		return
	}
	c.Cluster.Check(k)
	for _, e := range c.Connections {
		if e.Value.SingleSession {
			k.Errorf(e.Value.At("single_session"), "in a cluster each trigger's session moves on its own; remove single_session")
		}
	}
	c.checkPlantDevices(k)
	eventNode := ""
	for i := range c.Triggers {
		t := &c.Triggers[i].Value
		if traits := t.Input().Traits(); t.Partitions > 1 && (!c.Clustered(t) || traits.Shared || !traits.Session) {
			k.Errorf(t.At("partitions"), "only a trigger with one session at an outside broker can have partitions; remove them")
		}
		c.checkLocalDevices(k, t)
		if name := c.Triggers[i].Name; c.hasNodesID(name, t) {
			k.Errorf(t.Pos(), "trigger %s would share its client id with a session of node %s, which would take its messages; rename one, or give the trigger a client_id", name, c.Node)
		}
		if len(t.Input().Traits().Events) > 0 && t.RunOn != "" && c.Clustered(t) {
			if eventNode != "" && eventNode != t.RunOn {
				k.Errorf(t.At("run_on"), "events happen on one node, and another trigger wants them on %s; name the same node", eventNode)
			}
			eventNode = t.RunOn
		}
		for _, name := range t.Services() {
			s, _ := c.Services.Get(name)
			if s.Traits().Local && c.Clustered(t) && t.RunOn == "" {
				k.Errorf(t.AtService(name), "service %s writes to a local file, which would be scattered over the nodes; add run_on: NODE to this trigger", name)
			}
		}
	}
}

// hasNodesID reports whether a trigger's client id is one that ends in the node's
// name: the one that publishes, or that of a shared subscription.
func (c *Config) hasNodesID(name string, t *trigger.Config) bool {
	if _, outside := c.Connections.Get(t.Connection); !outside || t.ClientID != "" {
		return false
	}
	stem, ends := strings.CutSuffix(name, "_"+c.Node)
	other, _ := c.Triggers.Get(stem)
	return name == c.Node || ends && other.Subscription.Traits().Shared && other.ClientID == "" && other.Connection == t.Connection
}

// SharedFingerprint digests all that the nodes of a cluster should agree on.
func (c *Config) SharedFingerprint() string {
	digest := sha256.New()
	for _, section := range []string{"connections", "triggers", "services", "servers", "points", "topics", "pipelines", "sparkplug"} {
		digest.Write([]byte(c.Place.Node().Get(section).Fingerprint()))
	}
	return hex.EncodeToString(digest.Sum(nil)[:8])
}
