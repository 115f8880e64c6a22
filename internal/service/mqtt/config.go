package mqtt

import (
	"context"
	"slices"
	"strings"
	"time"

	"sluice/internal/expression"
	"sluice/internal/message"
	"sluice/internal/mqtt"
	"sluice/internal/service"
	"sluice/internal/setting"
)

// Config is the `mqtt` key of a service.
type Config struct {
	setting.Place
	service.Body
	Connection string        `yaml:"connection" names:"connections" doc:"The connection to publish through; it may be left out when there is only one."`
	Topic      string        `yaml:"topic" doc:"The topic, a template. By default, the message's own."`
	QoS        int           `yaml:"qos" default:"1" min:"0" max:"2" doc:"0 waits for no answer, 1 is at least once, and 2 exactly once."`
	Retain     bool          `yaml:"retain" default:"false" doc:"Have the broker keep the last message for new subscribers."`
	Expiry     time.Duration `yaml:"expiry" min:"1s" max:"36500d" doc:"How long the broker may hold the message (MQTT 5)."`
	Properties Properties    `yaml:"properties" doc:"MQTT 5 properties to set. A message that no stage reshaped keeps its others."`

	topic      *expression.Template
	properties []property
}

// Properties are templates.
type Properties struct {
	setting.Place
	ContentType     string              `yaml:"content_type" doc:"The payload's media type, a template."`
	ResponseTopic   string              `yaml:"response_topic" doc:"Where an answer should go, a template."`
	CorrelationData string              `yaml:"correlation_data" doc:"What an answer should carry back, a template."`
	User            setting.Map[string] `yaml:"user" doc:"User properties. The values are templates."`
}

// property is one of Properties, compiled. Only a user property has a name.
type property struct {
	id        mqtt.Property
	key, name string
	template  *expression.Template
}

// Check validates c and compiles its templates.
func (c *Config) Check(k *setting.Checker) {
	k.Connection(&c.Connection, c.At("connection"))
	if c.Has("topic") {
		c.topic = service.Template(c.Topic, c.At("topic"), expression.Topic, k)
	}
	p := &c.Properties
	c.properties = nil
	add := func(id mqtt.Property, key, text string, context expression.Context) {
		if p.Has(key) {
			c.properties = append(c.properties, property{id: id, key: key, template: service.Template(text, p.At(key), context, k)})
		}
	}
	add(mqtt.ContentType, "content_type", p.ContentType, expression.Text)
	add(mqtt.ResponseTopic, "response_topic", p.ResponseTopic, expression.Topic)
	add(mqtt.CorrelationData, "correlation_data", p.CorrelationData, expression.Text)
	for _, user := range p.User {
		if err := mqtt.ValidText(user.Name); err != nil {
			k.Errorf(user.Pos, "the property's name %v; use plain text", err)
		}
		template := service.Template(user.Value, user.Pos, expression.Text, k)
		c.properties = append(c.properties, property{mqtt.UserProperty, "user." + user.Name, user.Name, template})
	}
}

// needs5 names a key that only MQTT 5 can carry, or is empty.
func (c *Config) needs5() string {
	switch {
	case c.Expiry > 0:
		return "expiry"
	case len(c.properties) > 0:
		return "properties"
	}
	return ""
}

// Templates lists the topic and the properties.
func (c *Config) Templates() (templates service.Templates) {
	if c.topic != nil {
		templates = append(templates, setting.Entry[*expression.Template]{Name: "topic", Value: c.topic})
	}
	for _, p := range c.properties {
		templates = append(templates, setting.Entry[*expression.Template]{Name: "properties." + p.key, Value: p.template})
	}
	return templates
}

// Placeholders lists the expressions in the templates.
func (c *Config) Placeholders() []*expression.Program { return c.PlaceholdersWith(c.Templates()) }

// Traits says that calls are pipelined.
func (c *Config) Traits() service.Traits {
	publishes := &service.Publishing{Place: &c.Place, Connection: c.Connection, QoS: c.QoS, Needs5: c.needs5()}
	publishes.Reaches = func(filter string, own []string) (can, always bool) {
		_, plain := mqtt.SplitShare(filter)
		return c.Reaches(filter, own), c.topic == nil || mqtt.Match(plain, c.topic.Sample("?"))
	}
	return service.Traits{Ordered: true, ExactlyOnce: c.QoS == 2, Publishes: publishes}
}

// Prepare implements service.Kind.
func (c *Config) Prepare(call *message.Call) (service.Prepared, error) {
	p := c.publication(call)
	prepared, err := c.Describe(c.Templates(), call, new(draft).fill(&p, c, call, 0))
	prepared.Publication = &p
	return prepared, err
}

// Open implements service.Kind.
func (c *Config) Open(_ context.Context, env service.Environment) (service.Service, error) {
	s := New(c, env.ID, env.Publisher)
	s.clock = env.Clock
	return s, nil
}

// Reaches reports whether what the service publishes can match filter. own holds
// the filters of the trigger that calls it, which bound the message's own topic.
func (c *Config) Reaches(filter string, own []string) bool {
	_, filter = mqtt.SplitShare(filter)
	if !c.Has("topic") {
		return slices.ContainsFunc(own, func(from string) bool {
			_, from = mqtt.SplitShare(from)
			return mqtt.Overlap(filter, from)
		})
	}
	if c.topic == nil {
		return false
	}
	levels, wanted := c.levels(), strings.Split(filter, "/")
	for i, level := range levels {
		first, _, filled := strings.Cut(level, placeholder)
		if !filled {
			continue
		}
		last := level[strings.LastIndex(level, placeholder)+len(placeholder):]
		if i < len(wanted) && !mqtt.HasWildcard(wanted[i]) && !slices.Contains(wanted[:i], "#") &&
			(!strings.HasPrefix(wanted[i], first) || !strings.HasSuffix(wanted[i], last)) {
			return false
		}
		levels[i] = "+"
	}
	return mqtt.Overlap(filter, strings.Join(levels, "/"))
}

// placeholder stands for an expression in a topic, which cannot hold that character.
const placeholder = "\x00"

// levels splits the topic's template. From a raw() on, it may have any levels.
func (c *Config) levels() []string {
	text, constant := c.topic.Constant()
	if !constant {
		text = c.topic.Sample(placeholder)
	}
	if slices.ContainsFunc(c.topic.Placeholders(), func(p *expression.Program) bool { return strings.Contains(p.Source(), "raw(") }) {
		text = text[:strings.LastIndex(c.topic.Prefix(), "/")+1] + "+/#"
	}
	return strings.Split(text, "/")
}
