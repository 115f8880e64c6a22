package trigger

import (
	"slices"

	"sluice/internal/expression"
	"sluice/internal/format"
	"sluice/internal/mqtt"
	"sluice/internal/setting"
	"sluice/internal/trigger/stage/buffer"
	"sluice/internal/trigger/stage/dedupe"
	"sluice/internal/trigger/stage/watch"
)

// Config is one element of `triggers`.
type Config struct {
	setting.Place
	Connection string   `yaml:"connection" doc:"The connection to subscribe on. It may be left out when there is only one."`
	Topic      []string `yaml:"topic" doc:"The topic filter, or a list of them; +, # and $share/GROUP/ are allowed."`
	On         []string `yaml:"on" doc:"Events that run the trigger, in place of a topic."`
	QoS        int      `yaml:"qos" default:"1" min:"0" max:"2" doc:"The quality of service to subscribe with."`
	Retained   string   `yaml:"retained" default:"new" choice:"new,always,ignore" doc:"When retained messages arrive: when the subscription is new, at each connect, or never."`

	format.Decoding `yaml:",inline"`

	Decimal string         `yaml:"decimal" default:"." doc:"The decimal mark of numbers in text: a point or a comma."`
	Each    *setting.Node  `yaml:"each" doc:"An expression that gives a list; each item goes on as a message."`
	Time    *setting.Node  `yaml:"time" doc:"An expression for the message's own time. Default: its arrival."`
	Where   *setting.Node  `yaml:"where" doc:"An expression or a chain; only messages for which it is true go on."`
	Dedupe  *dedupe.Config `yaml:"dedupe" doc:"Filter repeats."`
	Buffer  *buffer.Config `yaml:"buffer" doc:"Collect messages, and pass on one result for them."`
	Watch   *watch.Config  `yaml:"watch" doc:"Pass on only changes of state, and silences."`
	Map     *setting.Node  `yaml:"map" doc:"What the services get: an expression, a chain, or a mapping of them."`
	Service []string       `yaml:"service" doc:"The service to call, or a list; each is fed, and fails, independently."`

	Was        string  `yaml:"was" doc:"The name that the trigger had before. It keeps the session, backlog, state and dead letters of that name."`
	Enabled    bool    `yaml:"enabled" default:"true" doc:"A trigger that is not enabled does not run, and may be incomplete."`
	RunOn      string  `yaml:"run_on" doc:"Run only on the node with this name."`
	ClientID   string  `yaml:"client_id" doc:"The client id of the trigger's session, in place of the derived one."`
	Partitions int     `yaml:"partitions" default:"1" min:"1" max:"256" doc:"In a cluster, spread evaluation and calls over this many partitions, by topic."`
	Backlog    Backlog `yaml:"backlog" doc:"How much may wait on disk, and what happens then."`

	each, time, where, mapping *expression.Program
}

// Backlog is a trigger's `backlog`.
type Backlog struct {
	Disk     setting.Size `yaml:"disk" doc:"The most disk that the trigger may use. Default: a share of limits.disk."`
	WhenFull string       `yaml:"when_full" default:"wait" choice:"wait,drop_oldest" doc:"Whether a full backlog stops taking messages or drops its oldest."`
}

// Check compiles the stages and refuses what cannot work. The names in On are
// left to the caller.
func (c *Config) Check(k *setting.Checker) {
	if lack := c.Lack(); lack != "" && c.Enabled {
		k.Errorf(c.Pos(), "this trigger %s, or set enabled: false", lack)
	}
	c.checkSource(k)
	for i, name := range c.Service {
		if k.Refer("service", name, c.AtItem("service", i)) && slices.Contains(c.Service[:i], name) {
			k.Errorf(c.AtItem("service", i), "the service %s is named twice; remove one", name)
		}
	}
	if c.Decimal != "." && c.Decimal != "," {
		k.Errorf(c.At("decimal"), `decimal must be "." or ","`)
	}
	c.checkStages(k)
	if c.Partitions > 1 {
		c.checkPartitions(k)
	}
}

// Lack says what an incomplete trigger needs before it can run, or is empty.
func (c *Config) Lack() string {
	switch {
	case len(c.Topic) == 0 && len(c.On) == 0:
		return "listens to nothing; give it a topic"
	case len(c.Service) == 0:
		return "calls nothing; give it a service"
	case len(c.On) == 0 && c.Connection == "" && !c.Enabled:
		return "has no connection; name one"
	}
	return ""
}

func (c *Config) checkSource(k *setting.Checker) {
	if len(c.On) > 0 {
		for _, key := range []string{"topic", "connection", "qos", "retained", "client_id"} {
			if c.Has(key) {
				k.Errorf(c.At(key), "a trigger with `on` runs on events and subscribes to nothing; remove %s, or on", key)
			}
		}
		c.CheckStateless(k, "json")
		return
	}
	c.CheckDecoding(k, "bytes")
	if c.Enabled || c.Connection != "" || len(k.Names("connection")) == 1 {
		k.Connection(&c.Connection, c.At("connection"))
	}
	for i, filter := range c.Topic {
		if err := mqtt.ValidFilter(filter); err != nil {
			k.Errorf(c.AtItem("topic", i), "%v", err)
		} else if slices.Contains(c.Topic[:i], filter) {
			k.Errorf(c.AtItem("topic", i), "the filter %s is listed twice; remove one", filter)
		}
	}
}

// checkStages compiles each stage with the variables that exist by then.
func (c *Config) checkStages(k *setting.Checker) {
	o := expression.Options{Vars: expression.MessageVars, Value: c.Gives()}
	compile := func(node *setting.Node, want expression.Want) *expression.Program {
		return expression.Compile(node, expression.Options{Vars: o.Vars, Value: o.Value, Want: want}, k)
	}
	// A stage that gives a value of its own leaves its kind unknown.
	reshape := func(adds expression.Vars) { o = expression.Options{Vars: o.Vars | adds} }
	if c.each = compile(c.Each, expression.List); c.Each != nil {
		reshape(expression.EachVars)
	}
	c.time, c.where = compile(c.Time, expression.Anything), compile(c.Where, expression.Condition)
	if c.Dedupe != nil {
		c.Dedupe.Check(k, o)
	}
	if c.Buffer != nil {
		c.Buffer.Check(k, o, c.Time != nil)
		reshape(expression.BufferVars)
	}
	if c.Watch != nil {
		c.Watch.Check(k, o)
		reshape(expression.WatchVars)
	}
	o.Vars |= expression.CallVars
	c.mapping = compile(c.Map, expression.Anything)
}

func (c *Config) checkPartitions(k *setting.Checker) {
	need := func(stage string, by *expression.Program) {
		isTopic := func(p *expression.Program) bool { return p != nil && p.Source() == "topic" }
		if isTopic(by) || by != nil && slices.ContainsFunc(by.Fields(), func(f expression.Field) bool { return isTopic(f.Program) }) {
			return
		}
		k.Errorf(c.At(stage), "partitions spread messages by topic, so %s needs `by: topic`, or a mapping that has it, as in {topic: topic, id: value.id}", stage)
	}
	if c.Dedupe != nil {
		need("dedupe", c.Dedupe.Key())
	}
	if c.Buffer != nil {
		need("buffer", c.Buffer.Key())
	}
	if c.Watch != nil && (c.Buffer == nil || c.Watch.Key() != nil && c.Watch.Key().Source() != "key") {
		need("watch", c.Watch.Key())
	}
}

// Programs lists the compiled expressions of all the stages.
func (c *Config) Programs() []*expression.Program {
	programs := []*expression.Program{c.each, c.time, c.where, c.mapping}
	if c.Dedupe != nil {
		programs = append(programs, c.Dedupe.Key())
	}
	if c.Buffer != nil {
		programs = append(programs, c.Buffer.Programs()...)
	}
	if c.Watch != nil {
		programs = append(programs, c.Watch.Programs()...)
	}
	return slices.DeleteFunc(programs, func(p *expression.Program) bool { return p == nil })
}
