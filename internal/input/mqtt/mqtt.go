// Package mqtt owns the input of a trigger that has `topic`. Its messages come
// from a connection or from the embedded broker.
package mqtt

import (
	"slices"
	"strings"
	"time"

	"sluice/internal/input"
	"sluice/internal/message"
	"sluice/internal/mqtt"
	"sluice/internal/setting"
)

// Name is the kind's name in a Route.
const Name = "mqtt"

// Subscription holds the keys of this input, which stand in the trigger itself.
type Subscription struct {
	Connection string   `yaml:"connection" names:"connections" doc:"The connection to subscribe on. It may be left out when there is only one."`
	Topic      []string `yaml:"topic" doc:"The topic filter, or a list of them; +, # and $share/GROUP/ are allowed."`
	QoS        int      `yaml:"qos" default:"1" min:"0" max:"2" doc:"The quality of service to subscribe with."`
	Retained   string   `yaml:"retained" default:"new" choice:"new,always,ignore" doc:"When retained messages arrive: when the subscription is new, at each connect, or never."`
	ClientID   string   `yaml:"client_id" doc:"The client id of the trigger's session, in place of the derived one."`
}

// Check implements input.Kind.
func (s *Subscription) Check(k *setting.Checker, place setting.Place, enabled bool) {
	if enabled || s.Connection != "" || len(k.Names("connection")) == 1 {
		k.Connection(&s.Connection, place.At("connection"))
	}
	for i, filter := range s.Topic {
		if err := mqtt.ValidFilter(filter); err != nil {
			k.Errorf(place.AtItem("topic", i), "%v", err)
		} else if slices.Contains(s.Topic[:i], filter) {
			k.Errorf(place.AtItem("topic", i), "the filter %s is listed twice; remove one", filter)
		}
	}
}

// Traits implements input.Kind.
func (s *Subscription) Traits() input.Traits {
	t := input.Traits{Format: "bytes", Session: true, Shared: len(s.Topic) > 0}
	for _, filter := range s.Topic {
		group, _ := mqtt.SplitShare(filter)
		t.Shared = t.Shared && group != ""
	}
	if len(s.Topic) == 0 {
		t.Lack = "listens to nothing; give it a topic"
	}
	return t
}

// Route implements input.Kind.
func (s *Subscription) Route() input.Route {
	return input.Route{
		Input: Name, Connection: s.Connection, Filters: s.Topic, QoS: byte(s.QoS), Retained: s.Retained, ClientID: s.ClientID,
	}
}

// Takes implements input.Kind.
func (s *Subscription) Takes(connection string, m *message.Message) bool {
	if connection != "" && connection != s.Connection || m.Retained && s.Retained == "ignore" {
		return false
	}
	return slices.ContainsFunc(s.Topic, func(filter string) bool {
		_, filter = mqtt.SplitShare(filter)
		return mqtt.Match(filter, m.Topic)
	})
}

// Sample implements input.Kind.
func (s *Subscription) Sample(time.Time) message.Message {
	if len(s.Topic) == 0 {
		return message.Message{Topic: "x"}
	}
	_, filter := mqtt.SplitShare(s.Topic[0])
	return message.Message{Topic: strings.NewReplacer("+", "x", "#", "x").Replace(filter)}
}
