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

// Listener is an element that an event sets to work. Wake only takes note: the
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
	signals map[Name]*Signal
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
		s.topic, s.inboxes = name.String(), append(s.inboxes, to)
	}
}

func (b *Bus) open(name Name) *Signal {
	if b.signals == nil {
		b.signals = map[Name]*Signal{}
	}
	if b.signals[name] == nil {
		b.signals[name] = &Signal{bus: b, name: name}
	}
	return b.signals[name]
}

// Signal finds the event, or is nil if nobody listens to it so far.
func (b *Bus) Signal(name Name) *Signal { return b.signals[name] }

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
	payload := value.String(s.name.Element.Name).AppendJSON(append(m.Payload[:0], `{"name":`...))
	*m = message.Message{Topic: s.topic, Payload: append(body.AppendFields(payload), '}'), QoS: 1}
	for _, to := range s.inboxes {
		to.Add(m)
	}
}
