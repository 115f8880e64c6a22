package event

import (
	"strings"
	"time"

	"sluice/internal/input"
	"sluice/internal/message"
	"sluice/internal/setting"
)

// Input is the kind's name in a Route.
const Input = "event"

// Events is the input of a trigger that has `on`.
type Events struct {
	On []string `yaml:"on" names:"events" doc:"Events that run the trigger, in place of a topic."`
}

// Check implements input.Kind. The names are checked with the whole config, which
// knows the elements that they refer to.
func (*Events) Check(*setting.Checker, setting.Place, bool) {}

// Traits implements input.Kind.
func (e *Events) Traits() input.Traits { return input.Traits{Format: "json", Events: e.On} }

// Route implements input.Kind.
func (e *Events) Route() input.Route {
	return input.Route{Input: Input, Filters: e.On, QoS: 1, Events: true}
}

// Takes implements input.Kind.
func (e *Events) Takes(connection string, m *message.Message) bool {
	return connection == "" && Hears(e.On, m.Topic)
}

// Sample implements input.Kind.
func (e *Events) Sample(time.Time) message.Message {
	return message.Message{Topic: strings.Replace(e.On[0], Any, "x", 1)}
}
