// Package testcase owns the `tests` of a config as they are written. Package
// scenario runs them.
package testcase

import (
	"encoding/hex"
	"slices"
	"strings"
	"time"

	"sluice/internal/expression"
	"sluice/internal/message"
	"sluice/internal/mqtt"
	"sluice/internal/setting"
	"sluice/internal/trigger/keyed"
	"sluice/internal/value"
)

// Config is one item of `tests`.
type Config struct {
	setting.Place
	Name  string   `yaml:"name" required:"true" doc:"What the test shows."`
	Start string   `yaml:"start" doc:"The virtual time at which the test starts, as in 2030-01-01T00:00:00Z."`
	Only  []string `yaml:"only" doc:"Run only these triggers, also if they are not enabled. Default: all enabled triggers."`
	Steps []Step   `yaml:"steps" required:"true" doc:"What happens and what is expected, in order."`

	start time.Time
}

// Step is one item of `steps`. It has exactly one key.
type Step struct {
	setting.Place
	Publish    *Publish                   `yaml:"publish" doc:"A message arrives."`
	Advance    time.Duration              `yaml:"advance" doc:"This much time passes."`
	Pin        setting.Map[*setting.Node] `yaml:"pin" doc:"From now on, each named step of a chain gives this value."`
	Set        setting.Map[*setting.Node] `yaml:"set" doc:"Each named point gets this value."`
	State      *State                     `yaml:"state" doc:"A trigger's state stages get these variables."`
	Rows       setting.Map[*setting.Node] `yaml:"rows" doc:"From now on, each named table has these rows: a list, or a mapping from keys to rows."`
	Reply      *Reply                     `yaml:"reply" doc:"A service answers its oldest call that has had no reply."`
	Expect     *Expect                    `yaml:"expect" doc:"A service was called, a topic published, or a dead letter made."`
	ExpectNone []string                   `yaml:"expect_none" doc:"Each named service or topic has had nothing more than what was expected so far."`
}

// Publish is a message that arrives.
type Publish struct {
	setting.Place
	Topic           string              `yaml:"topic" required:"true" doc:"The message's topic, or the name of an event."`
	Payload         *setting.Node       `yaml:"payload" doc:"Text is sent as it is; a mapping or a list is sent as JSON."`
	Hex             string              `yaml:"hex" doc:"A binary payload, as hex digits."`
	Connection      string              `yaml:"connection" doc:"The connection on which it arrives. Default: all."`
	QoS             int                 `yaml:"qos" default:"1" min:"0" max:"2" doc:"Its quality of service."`
	Retained        bool                `yaml:"retained" doc:"It arrives as a retained message."`
	Properties      setting.Map[string] `yaml:"properties" doc:"Its MQTT 5 user properties."`
	ContentType     string              `yaml:"content_type" doc:"Its MQTT 5 content type."`
	ResponseTopic   string              `yaml:"response_topic" doc:"Its MQTT 5 response topic."`
	CorrelationData string              `yaml:"correlation_data" doc:"Its MQTT 5 correlation data."`

	message message.Message
}

// State is variables that a trigger is given.
type State struct {
	setting.Place
	Trigger string                     `yaml:"trigger" required:"true" doc:"The trigger that has the state stage."`
	Key     *setting.Node              `yaml:"key" doc:"The value of the stage's by. Without it, every key that is new starts with these variables."`
	Set     setting.Map[*setting.Node] `yaml:"set" required:"true" doc:"The variables, each with its value."`
}

// Values gives the key, which may be null, and an object of the variables.
func (s *State) Values() (key, variables value.Value) {
	if s.Key != nil {
		key = expression.Literal(s.Key)
	}
	fields := make([]value.Field, len(s.Set))
	for i, variable := range s.Set {
		fields[i] = value.Field{Name: variable.Name, Value: expression.Literal(variable.Value)}
	}
	return key, value.Object(fields)
}

// Reply is a service's response.
type Reply struct {
	setting.Place
	Service string        `yaml:"service" required:"true" doc:"The service that answers."`
	Payload *setting.Node `yaml:"payload" doc:"Text is sent as it is; a mapping or a list is sent as JSON."`
}

// Response is the payload as it is sent.
func (r *Reply) Response() []byte { return payloadOf(r.Payload) }

func payloadOf(n *setting.Node) []byte {
	switch {
	case n == nil || n.Kind == setting.Null:
		return nil
	case n.Kind == setting.Scalar:
		return []byte(n.Text)
	}
	return expression.Literal(n).AppendJSON(nil)
}

// Expect is something that must have happened.
type Expect struct {
	setting.Place
	Service string              `yaml:"service" doc:"The service whose next call is meant."`
	Topic   string              `yaml:"topic" doc:"The name of the topic that was published."`
	Dead    string              `yaml:"dead" doc:"The trigger whose next dead letter is meant."`
	Value   *setting.Node       `yaml:"value" doc:"The value of the call, or the payload read as JSON."`
	Payload *setting.Node       `yaml:"payload" doc:"What is sent: exact text, or a mapping or list that is compared with it as JSON."`
	Filled  setting.Map[string] `yaml:"filled" doc:"What the service's templates give, by key, such as url or topic."`
	Error   string              `yaml:"error" doc:"A part of the dead letter's error."`
}

// Check refuses a test that cannot run, or cannot fail.
func (c *Config) Check(k *setting.Checker) {
	if c.Has("start") {
		var err error
		if c.start, err = value.ToTime(value.String(c.Start)); err != nil || c.start.Year() < 1900 || c.start.Year() > 2199 {
			k.Errorf(c.At("start"), "start must be a time between the years 1900 and 2199, as in 2030-01-01T00:00:00Z")
		}
	}
	for i, name := range c.Only {
		k.Refer("trigger", name, c.AtItem("only", i))
	}
	expects := false
	for i := range c.Steps {
		s := &c.Steps[i]
		s.check(k)
		expects = expects || s.Expect != nil || len(s.ExpectNone) > 0
	}
	if !expects && c.Has("steps") {
		k.Warnf(c.Pos(), "this test expects nothing, so it cannot fail; add an expect or expect_none step")
	}
}

// StartTime is the checked `start`, or the zero time.
func (c *Config) StartTime() time.Time { return c.start }

func (s *Step) check(k *setting.Checker) {
	if node := s.Node(); node == nil || len(node.Fields) != 1 {
		k.Errorf(s.Pos(), "a step is one of publish, advance, pin, set, state, rows, reply, expect and expect_none; start each with a dash of its own")
	}
	keyed.CheckLength(k, s.Place, "advance", s.Advance, 0)
	if s.Publish != nil {
		s.Publish.check(k)
	}
	if s.Reply != nil {
		k.Refer("service", s.Reply.Service, s.Reply.At("service"))
		k.CheckText(s.Reply.Payload)
	}
	if s.Expect != nil {
		s.Expect.check(k)
	}
	if s.State != nil && s.State.Has("trigger") {
		k.Refer("trigger", s.State.Trigger, s.State.At("trigger"))
	}
	for _, table := range s.Rows {
		k.Refer("table", table.Name, table.Pos)
	}
	for _, point := range s.Set {
		k.Refer("point", point.Name, point.Pos)
	}
	if s.Has("expect_none") && len(s.ExpectNone) == 0 {
		k.Errorf(s.At("expect_none"), "expect_none names nothing; name a service or a topic")
	}
	for i, name := range s.ExpectNone {
		if !slices.Contains(k.Names("topic"), name) {
			k.Refer("service", name, s.AtItem("expect_none", i))
		}
	}
}

func (p *Publish) check(k *setting.Checker) {
	if err := mqtt.ValidTopic(p.Topic); err != nil && p.Has("topic") {
		k.Errorf(p.At("topic"), "%v", err)
	}
	if p.Has("connection") {
		k.Refer("connection", p.Connection, p.At("connection"))
	}
	k.CheckText(p.Payload)
	p.message = message.Message{Topic: p.Topic, QoS: byte(p.QoS), Retained: p.Retained, Props: p.props()}
	switch {
	case p.Has("hex") && p.Payload != nil:
		k.Errorf(p.At("hex"), "a message has one payload; remove hex or payload")
	case p.Has("hex"):
		var err error
		if p.message.Payload, err = hex.DecodeString(strings.TrimPrefix(strings.Join(strings.Fields(p.Hex), ""), "0x")); err != nil {
			k.Errorf(p.At("hex"), "this is not hex; write two digits for each byte, as in \"01 FF\"")
		}
	default:
		p.message.Payload = payloadOf(p.Payload)
	}
}

func (p *Publish) props() []byte {
	var props mqtt.Properties
	if p.Has("content_type") {
		props = props.AddText(mqtt.ContentType, p.ContentType)
	}
	if p.Has("response_topic") {
		props = props.AddText(mqtt.ResponseTopic, p.ResponseTopic)
	}
	if p.Has("correlation_data") {
		props = props.AddText(mqtt.CorrelationData, p.CorrelationData)
	}
	for _, user := range p.Properties {
		props = props.AddUser(user.Name, user.Value)
	}
	return props
}

// Message is the checked message.
func (p *Publish) Message() message.Message { return p.message }

func (e *Expect) check(k *setting.Checker) {
	named := 0
	for _, target := range []struct {
		key, kind, name string
		takes           []string
	}{
		{"service", "service", e.Service, []string{"value", "payload", "filled"}},
		{"topic", "topic", e.Topic, []string{"value", "payload"}},
		{"dead", "trigger", e.Dead, []string{"error"}},
	} {
		if !e.Has(target.key) {
			continue
		}
		named++
		k.Refer(target.kind, target.name, e.At(target.key))
		for _, key := range []string{"value", "payload", "filled", "error"} {
			if e.Has(key) && !slices.Contains(target.takes, key) {
				k.Errorf(e.At(key), "%s does not go with %s, which takes %s", key, target.key, strings.Join(target.takes, ", "))
			}
		}
	}
	if named != 1 {
		k.Errorf(e.Pos(), "expect needs exactly one of service, topic and dead; a service's own topic goes under filled")
	}
}
