package event

import (
	"slices"

	"sluice/internal/message"
	"sluice/internal/value"
)

// Body is what an event has to tell. It is asked only if a trigger listens.
type Body interface {
	// AppendFields adds `,"name":value` for each field to a JSON object.
	AppendFields(dst []byte) []byte
}

// State is the body of an event that says whether an element works.
type State struct {
	State bool
	Error string
}

// AppendFields implements Body.
func (s *State) AppendFields(dst []byte) []byte {
	return AppendField(AppendField(dst, "state", value.Bool(s.State)), "error", Optional(s.Error))
}

// AppendField adds one field of a Body.
func AppendField(dst []byte, name string, v value.Value) []byte {
	return v.AppendJSON(append(append(append(dst, `,"`...), name...), `":`...))
}

// Optional is text as a value, or null if it is empty.
func Optional(text string) value.Value {
	if text == "" {
		return value.Null()
	}
	return value.String(text)
}

// Listener is an element that an event sets to work. Wake only marks it as due: the
// work is done once all the events of a step have fired, and so only once.
type Listener interface {
	Wake()
}

// Inbox takes events as messages, which are valid only during the call.
type Inbox interface {
	Add(m *message.Message)
}

// Bus knows who listens to which event. It does no I/O, and belongs to whoever
// holds the lock of the elements on it. The zero value has no listeners.
type Bus struct {
	// Cause is inherited by the events that fire while it is set.
	Cause   message.Cause
	signals map[Name]*Signal
	// joined has the events whose signals have the listeners of their * too.
	joined  map[Name]bool
	message message.Message
}

// Signal is one event that somebody listens to. An element keeps the signals of
// its own events, so that firing one costs no look-up.
type Signal struct {
	bus       *Bus
	name      Name
	topic     string
	listeners []Listener
	inboxes   []Inbox
}

// Listen wakes l whenever the event fires.
func (b *Bus) Listen(name Name, l Listener) {
	s := b.open(name)
	s.listeners = append(s.listeners, l)
}

// Deliver gives the event to an inbox whenever it fires, once however often it
// is asked for.
func (b *Bus) Deliver(name Name, to Inbox) {
	if s := b.open(name); !slices.Contains(s.inboxes, to) {
		s.inboxes = append(s.inboxes, to)
	}
}

func (b *Bus) open(name Name) *Signal {
	if b.signals == nil {
		b.signals, b.joined = map[Name]*Signal{}, map[Name]bool{}
	}
	if b.signals[name] == nil {
		b.signals[name] = &Signal{bus: b, name: name, topic: name.String()}
	}
	return b.signals[name]
}

// Signal finds the event, or is nil if nobody listens to it so far.
func (b *Bus) Signal(name Name) *Signal {
	every := b.signals[Element{name.Element.Kind, Any}.Event(name.What)]
	if every != nil && !b.joined[name] {
		b.joined[name] = true
		for _, l := range every.listeners {
			b.Listen(name, l)
		}
		for _, to := range every.inboxes {
			b.Deliver(name, to)
		}
	}
	return b.signals[name]
}

// Fire tells the listeners. On a nil signal it does nothing.
func (s *Signal) Fire(body Body) {
	if s == nil {
		return
	}
	for _, l := range s.listeners {
		l.Wake()
	}
	if len(s.inboxes) == 0 {
		return
	}
	m := &s.bus.message
	*m = message.Message{Topic: s.topic, Payload: s.name.appendPayload(m.Payload[:0], body), QoS: 1}
	m.Inherit(s.bus.Cause)
	for _, to := range s.inboxes {
		to.Add(m)
	}
}

// Message is the event as a trigger gets it.
func (n Name) Message(body Body) message.Message {
	return message.Message{Topic: n.String(), Payload: n.appendPayload(nil, body), QoS: 1}
}

func (n Name) appendPayload(dst []byte, body Body) []byte {
	dst = value.String(n.Element.Name).AppendJSON(append(dst, `{"name":`...))
	return append(body.AppendFields(dst), '}')
}
