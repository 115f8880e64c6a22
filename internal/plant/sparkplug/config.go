// Package sparkplug is the Sparkplug B 3.0 edge node: it publishes points as metrics,
// and takes commands for the writable ones. Comments cite the specification's
// statements by their tck-id.
package sparkplug

import (
	"fmt"
	"path"
	"strings"

	"sluice/internal/format/sparkplug/payload"
	"sluice/internal/mqtt"
	"sluice/internal/plant/point"
	"sluice/internal/setting"
)

// Config is one element of `sparkplug`.
type Config struct {
	setting.Place
	Connection  string   `yaml:"connection" doc:"The connection to the broker. It may be left out if there is only one."`
	Group       string   `yaml:"group" required:"true" doc:"The group id."`
	Node        string   `yaml:"node" required:"true" doc:"The edge node id. No other edge node in the group may have it."`
	Points      []string `yaml:"points" required:"true" doc:"The points to publish as metrics. In a name, * stands for any text."`
	PrimaryHost string   `yaml:"primary_host" doc:"The id of a host application. The node is online only while that host is."`

	points []namedPoint
}

type namedPoint struct {
	name string
	*point.Config
}

// Check validates the node, and finds its points among all.
func (c *Config) Check(k *setting.Checker, all setting.Map[point.Config]) {
	k.Connection(&c.Connection, c.At("connection"))
	c.checkID(k, "group", c.Group)
	c.checkID(k, "node", c.Node)
	c.checkID(k, "primary_host", c.PrimaryHost)
	if c.Group == string(payload.STATE) {
		k.Errorf(c.At("group"), "STATE starts the topics of host applications; choose another group")
	}
	chosen := make([]bool, len(all))
	for _, pattern := range c.Points {
		c.choose(k, pattern, all, chosen)
	}
	if len(c.Points) == 0 && c.Has("points") {
		k.Errorf(c.At("points"), `points is empty; list some, or write ["*"] for all`)
	}
	byLowerCase := map[string]string{}
	for i := range all {
		if !chosen[i] {
			continue
		}
		name, lower := all[i].Name, strings.ToLower(all[i].Name)
		if name == payload.BdSeq {
			k.Errorf(c.At("points"), "Sparkplug has a metric bdSeq of its own; rename that point")
		} else if other := byLowerCase[lower]; other != "" { // case-sensitivity-metric-names
			k.Warnf(c.At("points"), "many hosts take the metrics %s and %s for one; rename one of the points", other, name)
		}
		byLowerCase[lower] = name
		c.points = append(c.points, namedPoint{name, &all[i].Value})
	}
}

// checkID refuses what cannot be one level of a topic (topic-structure-namespace-valid-group-id).
func (c *Config) checkID(k *setting.Checker, key, id string) {
	const longest = 1000
	if c.Has(key) && (id == "" || len(id) > longest || strings.ContainsAny(id, "/+#") || mqtt.ValidTopic("a/"+id) != nil) {
		k.Errorf(c.At(key), "%s is one level of a topic; give 1 to %d bytes of text with no /, + or #", key, longest)
	}
}

// choose marks the points that a name or a pattern stands for.
func (c *Config) choose(k *setting.Checker, pattern string, all setting.Map[point.Config], chosen []bool) {
	if !strings.Contains(pattern, "*") && !k.Refer("point", pattern, c.At("points")) {
		return
	}
	found := false
	for i := range all {
		// A malformed pattern matches nothing, and is reported as that.
		if matches, _ := path.Match(pattern, all[i].Name); matches {
			chosen[i], found = true, true
		}
	}
	if !found {
		k.Errorf(c.At("points"), "no point matches %q; add one under points:, or remove the pattern", pattern)
	}
}

// BirthFingerprint changes when the node's settings do, or what its birth says of its points.
func (c *Config) BirthFingerprint() string {
	var b strings.Builder
	fmt.Fprintf(&b, "%q", []string{c.Connection, c.Group, c.Node, c.PrimaryHost})
	for _, p := range c.points {
		fmt.Fprintf(&b, "%s %s %q", p.name, p.Type, properties(p.Config))
	}
	return b.String()
}

func (c *Config) topic(kind payload.Kind) string {
	return payload.Topic{Kind: kind, Group: c.Group, Node: c.Node}.String()
}
