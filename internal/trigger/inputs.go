package trigger

import (
	"sluice/internal/input"
	"sluice/internal/input/event"
	"sluice/internal/input/mqtt"
	"sluice/internal/input/schedule"
	"sluice/internal/input/webhook"
	"sluice/internal/setting"
)

// InputKinds is the table of the inputs that have one key each.
type InputKinds struct {
	Webhook  *webhook.Config  `yaml:"webhook" doc:"Take HTTP POST requests, in place of a topic."`
	Schedule *schedule.Config `yaml:"schedule" doc:"Run at set times, in place of a topic."`
}

// Inputs holds the keys of every kind of input. A trigger has one kind.
type Inputs struct {
	mqtt.Subscription `yaml:",inline"`
	event.Events      `yaml:",inline"`
	InputKinds        `yaml:",inline"`

	kind input.Kind
}

// Input is the kind that a checked trigger has.
func (c *Inputs) Input() input.Kind { return c.kind }

// checkInput picks the trigger's kind of input, and refuses the keys of any other.
func (c *Config) checkInput(k *setting.Checker) {
	given := setting.Kinds[input.Kind](&c.InputKinds)
	if len(c.On) > 0 {
		given = append(given, setting.Entry[input.Kind]{Name: "on", Value: &c.Events})
	}
	if len(given) == 0 {
		c.kind = &c.Subscription
	} else {
		c.kind = given[0].Value
		for _, key := range setting.KindNames[Inputs]() {
			if chosen := given[0].Name; key != chosen && c.Has(key) {
				k.Errorf(c.At(key), "a trigger with `%s` has no other input and subscribes to nothing; remove %s, or %s", chosen, key, chosen)
			}
		}
	}
	c.kind.Check(k, c.Place, c.Enabled)
	if traits := c.kind.Traits(); traits.Session {
		c.CheckSubscribed(k, traits.Format, c.Topic, c.At("topic"))
		c.checkUndivided(k, traits)
	} else {
		c.CheckStateless(k, traits.Format)
	}
}

// checkUndivided refuses to spread messages that are decoded by the ones before them.
func (c *Config) checkUndivided(k *setting.Checker, traits input.Traits) {
	const why = "%s is decoded by earlier messages on other topics, which %s would send elsewhere; " +
		"remove %s, and spread the load over triggers with narrower topics"
	switch {
	case !c.Decode.Traits().Stateful:
	case c.Partitions > 1:
		k.Errorf(c.At("partitions"), why, c.Decode.Name(), "partitions", "them")
	case traits.Shared:
		k.Errorf(c.At("topic"), why, c.Decode.Name(), "$share", "it")
	}
}
