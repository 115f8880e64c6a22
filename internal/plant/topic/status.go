package topic

import (
	"time"

	"sluice/internal/health"
	"sluice/internal/input/event"
	"sluice/internal/value"
)

// Attributes are what a topic shows in `sluice status`, and to expressions.
type Attributes struct {
	Key           string `json:"key"`
	Name          string `json:"name"`
	UUID          string `json:"uuid"`
	Type          string `json:"type"`
	Category      string `json:"category"`
	BrokerAddress string `json:"broker_address"`
	PortNumber    int    `json:"port_number"`
	ClientID      string `json:"client_id"`
	Topic         string `json:"topic"`
	QoS           int    `json:"qos"`
	Retained      bool   `json:"retained"`
	health.Health
}

// Status is a topic's attributes and counts.
type Status struct {
	Attributes
	Connection string `json:"connection"`
	// Published counts the publications that the broker has taken.
	Published uint64 `json:"published"`
	// Merged counts those that a later value stood in for, because of
	// min_interval or a connection that was down or could not keep up.
	Merged        uint64    `json:"merged"`
	LastPublished time.Time `json:"last_published,omitzero"`
}

func (t *Topic) attributes() Attributes {
	peer, why := t.lane.peer.Load(), *t.problem.Load()
	return Attributes{
		Key: event.Element{Kind: event.Topics, Name: t.name}.String(), Name: t.name, UUID: t.uuid,
		Type: "MQTT Topic", Category: "transaction",
		BrokerAddress: peer.Address, PortNumber: peer.Port, ClientID: peer.ClientID,
		Topic: t.config.Topic, QoS: t.config.QoS, Retained: t.config.Retain, Health: health.Of(why),
	}
}

// Status describes all topics.
func (t *Table) Status() map[string]Status {
	all := make(map[string]Status, len(t.order))
	for _, topic := range t.order {
		s := Status{Attributes: topic.attributes(), Connection: topic.lane.name, Published: topic.count, Merged: topic.merged}
		if topic.count > 0 {
			s.LastPublished = time.Unix(0, topic.last).UTC()
		}
		all[topic.name] = s
	}
	return all
}

// Topic is topics.NAME in an expression: an object of the attributes, or null.
func (t *Table) Topic(name string) value.Value {
	topic := (*t.topics.Load())[name]
	if topic == nil {
		return value.Null()
	}
	return topic.attributes().Value()
}

// Version rises whenever the attributes of a topic change.
func (t *Table) Version() uint64 { return t.version }

// Value gives the attributes as an expression sees them.
func (a Attributes) Value() value.Value {
	return value.Object([]value.Field{
		{Name: "key", Value: value.String(a.Key)},
		{Name: "name", Value: value.String(a.Name)},
		{Name: "uuid", Value: value.String(a.UUID)},
		{Name: "type", Value: value.String(a.Type)},
		{Name: "category", Value: value.String(a.Category)},
		{Name: "broker_address", Value: value.String(a.BrokerAddress)},
		{Name: "port_number", Value: value.Int(int64(a.PortNumber))},
		{Name: "client_id", Value: value.String(a.ClientID)},
		{Name: "topic", Value: value.String(a.Topic)},
		{Name: "qos", Value: value.Int(int64(a.QoS))},
		{Name: "retained", Value: value.Bool(a.Retained)},
		{Name: "state", Value: value.Bool(a.State)},
		{Name: "error", Value: event.Optional(a.Error)},
	})
}
