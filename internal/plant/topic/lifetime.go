package topic

import (
	"strings"

	"sluice/internal/expression"
	"sluice/internal/message"
	"sluice/internal/setting"
)

// Lifetime is how a connection tells readers whether its retained topics are
// fresh: the word none, or a mapping. state_topic and clear are shorthands for
// a will and a birth.
type Lifetime struct {
	setting.Place
	StateTopic string  `yaml:"state_topic" doc:"A topic that retains online while the retained topics are fresh, and offline otherwise."`
	Online     string  `yaml:"online" default:"online" doc:"What state_topic holds while Sluice is connected."`
	Offline    string  `yaml:"offline" default:"offline" doc:"What state_topic holds while it is not."`
	QoS        int     `yaml:"qos" default:"1" min:"0" max:"2" doc:"The quality of service of state_topic or clear."`
	Clear      string  `yaml:"clear" doc:"The name of the connection's one retained topic, which is deleted when the connection ends."`
	Will       *Notice `yaml:"will" doc:"What the broker publishes when the connection breaks, and Sluice when it stops."`
	Birth      *Notice `yaml:"birth" doc:"What Sluice publishes after each connect, once its topics are fresh."`

	none        bool
	will, birth *message.Publication
}

// Notice is a will or a birth.
type Notice struct {
	setting.Place
	Topic   string        `yaml:"topic" required:"true" doc:"The MQTT topic."`
	Payload *setting.Node `yaml:"payload" doc:"Fixed text, or a mapping or list that goes out as JSON. The default is empty."`
	QoS     int           `yaml:"qos" default:"1" min:"0" max:"2" doc:"The quality of service."`
	Retain  bool          `yaml:"retain" default:"true" doc:"Whether the broker keeps it for new subscribers."`
}

// Decode takes the word none as well as a mapping.
func (l *Lifetime) Decode(n *setting.Node, k *setting.Checker) {
	if n.Kind != setting.Scalar {
		setting.Decode(n, l, k)
		return
	}
	*l = (Lifetime{Place: setting.PlaceOf(n), none: true})
	if !strings.EqualFold(n.Text, "none") {
		k.Errorf(n.Pos, "%q is not a lifetime; write none, {state_topic: TOPIC}, {clear: TOPIC_NAME} or {will: …, birth: …}", n.Written())
	}
}

// WillMessage is for the connection's CONNECT and its clean stop. It is nil if
// there is none, as is allowed of l.
func (l *Lifetime) WillMessage() *message.Publication {
	if l == nil {
		return nil
	}
	return l.will
}

// marksStale reports whether the config says how readers learn that Sluice is gone.
func (l *Lifetime) marksStale() bool { return l != nil && (l.Birth == nil || l.Will != nil) }

func (l *Lifetime) check(k *setting.Checker, connection string, topics setting.Map[Config]) {
	state, clears, notices := l.StateTopic != "", l.Clear != "", l.Will != nil || l.Birth != nil
	switch {
	case l.none:
		return
	case state && !clears && !notices:
		l.checkState(k)
	case clears && !state && !notices:
		l.checkClear(k, connection, topics)
	case notices && !state && !clears:
		l.will, l.birth = l.Will.check(k), l.Birth.check(k)
		if l.Has("qos") {
			k.Errorf(l.At("qos"), "qos belongs inside will and birth; move it there")
		}
	default:
		k.Errorf(l.Pos(), "a lifetime is one of state_topic, clear, or will with birth; give exactly one, or write lifetime: none")
	}
	if !state && (l.Has("online") || l.Has("offline")) {
		k.Errorf(l.Pos(), "online and offline are the payloads of state_topic; add that, or remove them")
	}
	for i := range topics {
		if c := &topics[i].Value; state && c.Connection == connection && c.Topic == l.StateTopic {
			k.Errorf(c.At("topic"), "%s is the state_topic of connection %s; publish to another topic", c.Topic, connection)
		}
	}
}

func (l *Lifetime) checkState(k *setting.Checker) {
	checkPath(k, l.StateTopic, l.At("state_topic"))
	if l.Online == l.Offline {
		k.Errorf(l.At("offline"), "online and offline are the same, so readers cannot tell them apart; change one")
	}
	l.will, l.birth = l.retained(l.StateTopic, l.Offline), l.retained(l.StateTopic, l.Online)
}

func (l *Lifetime) checkClear(k *setting.Checker, connection string, topics setting.Map[Config]) {
	if !k.Refer("topic", l.Clear, l.At("clear")) {
		return
	}
	for i := range topics {
		switch name, c := topics[i].Name, &topics[i].Value; {
		case name == l.Clear && (c.Connection != connection || !c.Retain):
			k.Errorf(l.At("clear"), "topic %s is not a retained topic of connection %s; name one that is", name, connection)
		case name == l.Clear:
			l.will = l.retained(c.Topic, "")
		case c.Connection == connection && c.Retain && c.Expiry == 0:
			k.Errorf(c.At("retain"), "a will can clear only one topic, and that of connection %s clears %s, not %s; use state_topic, or give this topic an expiry",
				connection, l.Clear, name)
		}
	}
}

func (l *Lifetime) retained(topic, payload string) *message.Publication {
	return &message.Publication{Topic: topic, Payload: []byte(payload), QoS: byte(l.QoS), Retain: true}
}

func (n *Notice) check(k *setting.Checker) *message.Publication {
	if n == nil {
		return nil
	}
	checkPath(k, n.Topic, n.At("topic"))
	k.CheckText(n.Payload)
	k.PlainText(n.Payload, "payload")
	p := &message.Publication{Topic: n.Topic, QoS: byte(n.QoS), Retain: n.Retain}
	switch {
	case n.Payload == nil || n.Payload.Kind == setting.Null:
	case n.Payload.Kind == setting.Scalar:
		p.Payload = []byte(n.Payload.Text)
	default:
		p.Payload = expression.Literal(n.Payload).AppendJSON(nil)
	}
	// MQTT 5, 3.1.3.4: a will's payload has a two-byte length.
	if len(p.Payload) >= 1<<16 {
		k.Errorf(n.At("payload"), "the payload is %d bytes; keep it below 64 KiB", len(p.Payload))
	}
	return p
}
