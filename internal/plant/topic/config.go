// Package topic owns published topics: their config, the lifetime that tells
// readers when retained values are stale, and the order in which publications
// leave on each connection. It does no I/O and is handed its time.
package topic

import (
	"math"
	"strings"
	"time"

	"sluice/internal/expression"
	"sluice/internal/format"
	"sluice/internal/mqtt"
	"sluice/internal/schedule"
	"sluice/internal/setting"
)

// Config is one topic.
type Config struct {
	setting.Place
	Connection      string        `yaml:"connection" doc:"The connection to publish on. It may be left out when there is only one."`
	Topic           string        `yaml:"topic" required:"true" doc:"The MQTT topic."`
	QoS             int           `yaml:"qos" default:"1" min:"0" max:"2" doc:"The quality of service."`
	Retain          bool          `yaml:"retain" doc:"Whether the broker keeps the last message for new subscribers. It needs an expiry, or a lifetime on the connection."`
	Expiry          time.Duration `yaml:"expiry" min:"1s" doc:"How long the broker keeps a message (MQTT 5)."`
	Payload         *setting.Node `yaml:"payload" doc:"An expression, a chain or a mapping. Text and bytes go out as they are, anything else as JSON."`
	Text            string        `yaml:"text" doc:"A template, in place of payload. With neither, the message is empty."`
	format.Encoding `yaml:",inline"`
	Schedule        schedule.Config `yaml:",inline"`
	MinInterval     time.Duration   `yaml:"min_interval" doc:"The least time between two publications. The latest value still goes out."`
	OnConnect       *bool           `yaml:"on_connect" doc:"Whether to publish whenever the connection comes up. That is the default for a topic that anything schedules."`

	payload   *expression.Program
	text      *expression.Template
	props     mqtt.Properties
	scheduled bool
	onConnect bool
}

// Connection is what the checks of topics must know about a connection.
type Connection struct {
	Name string
	// Lifetime is nil if the connection has none.
	Lifetime *Lifetime
	// Old means that it is set to MQTT 3.1 or 3.1.1.
	Old bool
	// Local is the embedded broker. Its readers lose their connection when
	// Sluice stops, so it needs no lifetime.
	Local bool
}

// Check validates and compiles all topics, and the connections' lifetimes.
// inPipeline says whether a pipeline publishes a topic.
func Check(k *setting.Checker, topics setting.Map[Config], connections []Connection, inPipeline func(name string) bool) {
	byName := make(map[string]*Connection, len(connections))
	for i := range connections {
		byName[connections[i].Name] = &connections[i]
	}
	var fleeting []*setting.Entry[Config]
	for i := range topics {
		name, c := topics[i].Name, &topics[i].Value
		c.check(k, name, inPipeline(name))
		if on := byName[c.Connection]; on != nil {
			c.checkOn(k, name, on)
		}
		if !c.Retain && len(c.Schedule.On) > 0 && !c.Schedule.Timed() && !c.Has("retain") {
			fleeting = append(fleeting, &topics[i])
		}
	}
	warnNotRetained(k, fleeting)
	for _, on := range connections {
		if on.Lifetime != nil {
			on.Lifetime.check(k, on.Name, topics)
		}
	}
}

// warnNotRetained warns once, since a generated config may have thousands.
func warnNotRetained(k *setting.Checker, topics []*setting.Entry[Config]) {
	const advice = "a new subscriber gets nothing until the next event; add retain: true, or retain: false if that is meant"
	switch len(topics) {
	case 0:
	case 1:
		k.Warnf(topics[0].Pos, "topic %s is published on events and is not retained, so %s", topics[0].Name, advice)
	default:
		k.Warnf(topics[0].Pos, "topic %s and %d more are published on events and are not retained, so %s",
			topics[0].Name, len(topics)-1, advice)
	}
}

func (c *Config) check(k *setting.Checker, name string, inPipeline bool) {
	k.Connection(&c.Connection, c.At("connection"))
	checkPath(k, c.Topic, c.At("topic"))
	c.Schedule.Check(k, c.Place)
	c.payload = expression.Compile(c.Payload, expression.Options{}, k)
	c.CheckEncoding(k)
	switch {
	case c.Encode.Given() && !c.Has("payload"):
		k.Errorf(c.At("encode"), "encode applies to the value of payload; add payload, or remove encode")
	case c.Has("text") && c.Has("payload"):
		k.Errorf(c.At("text"), "payload and text both say what to publish; keep one")
	case c.Has("text"):
		c.text = expression.CompileTemplate(c.Text, c.At("text"), expression.Text, expression.Options{}, k)
	case c.Retain && !c.Has("payload"):
		k.Warnf(c.At("retain"), "topic %s is empty, and an empty retained message only deletes the one that the broker has; add payload or text", name)
	}
	c.props = nil
	if c.Expiry > 0 {
		c.props = c.props.AddUint(mqtt.MessageExpiry, uint32(min(math.Ceil(c.Expiry.Seconds()), math.MaxUint32)))
	}
	c.onConnect = !c.Schedule.Empty() || inPipeline
	c.scheduled = c.onConnect
	if c.OnConnect != nil {
		c.onConnect, c.scheduled = *c.OnConnect, c.scheduled || *c.OnConnect
	}
	if !c.scheduled {
		k.Warnf(c.Pos(), "topic %s: %s", name, unscheduled)
	}
}

const unscheduled = "nothing schedules it, so it is never published; add every, cron, on or on_connect, or run it in a pipeline"

func (c *Config) checkOn(k *setting.Checker, name string, on *Connection) {
	switch {
	case c.Expiry > 0 && on.Old:
		k.Errorf(c.At("expiry"), "expiry needs MQTT 5, which connection %s does not use; set its version to 5, or remove expiry", on.Name)
	case c.Retain && c.Expiry == 0 && !on.Local && !on.Lifetime.marksStale():
		k.Errorf(c.At("retain"), "topic %s is retained, and its readers cannot tell when it is stale; give connection %s a lifetime "+
			"(state_topic, clear, will, or none to accept that), or give the topic an expiry", name, on.Name)
	}
}

func checkPath(k *setting.Checker, path string, pos setting.Pos) {
	switch err := mqtt.ValidTopic(path); {
	case path == "": // reported as a missing key
	case err != nil:
		k.Errorf(pos, "cannot publish to %q: %v", path, err)
	case strings.Contains(path, "{{"):
		k.Errorf(pos, "this topic is fixed, not a template; write it out, or use a trigger with an mqtt service")
	}
}
