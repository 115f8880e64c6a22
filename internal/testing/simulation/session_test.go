//go:build linux

package simulation

import (
	"net"
	"slices"

	"sluice/internal/message"
	"sluice/internal/mqtt"
)

// window is how many messages the peer has in flight on a session.
const window = 8

// session is the peer's side of a persistent MQTT session, be the peer the broker
// or a client. It never crashes. It shares only the codec with Sluice, and follows
// sections 4.3 and 4.4 of the specification. The world's lock guards it.
type session struct {
	link    net.Conn
	version mqtt.Version
	// unsent is written to the link at the end of each step.
	unsent []byte
	// filters are the subscriptions, with their MQTT 5 ids.
	filters map[string]subscription
	// queue holds what is to be sent, after what is in flight.
	queue []*flight
	// taken has the ids of QoS 2 messages that were received and not yet released.
	taken map[uint16]bool
}

type subscription struct {
	qos byte
	id  uint32
}

type flight struct {
	mqtt.Publish
	// awaits is 0 until it has been sent.
	awaits mqtt.Type
}

func newSession() *session {
	return &session{filters: map[string]subscription{}, taken: map[uint16]bool{}}
}

// resume sends again what was in flight.
func (s *session) resume() {
	for _, f := range s.queue {
		if f.awaits == mqtt.PUBCOMP {
			s.unsent = mqtt.AppendAck(s.unsent, mqtt.PUBREL, f.ID)
		} else if f.awaits != 0 {
			f.Duplicate = true
			s.unsent = f.Append(s.unsent, s.version)
		}
	}
}

func (s *session) enqueue(m message.Message) {
	s.queue = append(s.queue, &flight{Publish: mqtt.Publish{Message: m}})
}

// flush fills the window and writes. It takes the lowest free id, so that any id
// that Sluice remembers for too long swallows a message.
func (s *session) flush() {
	if s.link == nil {
		return
	}
	for _, f := range s.queue[:min(window, len(s.queue))] {
		if f.awaits != 0 {
			continue
		}
		id := uint16(1)
		for s.find(id) >= 0 {
			id++
		}
		f.ID, f.awaits = id, mqtt.FirstAnswer(f.QoS)
		s.unsent = f.Append(s.unsent, s.version)
	}
	if len(s.unsent) > 0 {
		_, _ = s.link.Write(s.unsent) // A link that fails is resumed like one that crashed.
		s.unsent = s.unsent[:0]
	}
}

func (s *session) find(id uint16) int {
	return slices.IndexFunc(s.queue, func(f *flight) bool { return f.ID == id })
}

// receive answers a PUBLISH. accept is asked only about one that is no resend.
func (s *session) receive(frame mqtt.Frame, accept func(*message.Message) bool) error {
	var p mqtt.Publish
	if err := p.Decode(frame, s.version); err != nil {
		return err
	}
	if p.QoS != 2 {
		return mqtt.Breach("a message at QoS %d, where all were to have 2", p.QoS)
	}
	answer := mqtt.Ack{Type: mqtt.PUBREC, ID: p.ID}
	if s.taken[p.ID] = s.taken[p.ID] || accept(&p.Message); !s.taken[p.ID] {
		answer.Reason = mqtt.NotAuthorized
	}
	s.unsent = answer.Append(s.unsent, s.version)
	return nil
}

// advance takes a PUBACK, PUBREC, PUBREL or PUBCOMP.
func (s *session) advance(frame mqtt.Frame) error {
	var ack mqtt.Ack
	if err := ack.Decode(frame, s.version); err != nil {
		return err
	}
	switch at := s.find(ack.ID); {
	case ack.Type == mqtt.PUBREL:
		delete(s.taken, ack.ID)
		s.unsent = mqtt.AppendAck(s.unsent, mqtt.PUBCOMP, ack.ID)
	case at < 0 || s.queue[at].awaits != ack.Type || ack.Reason.Failed() && ack.Type != mqtt.PUBCOMP:
		return mqtt.Breach("%v with reason %v for id %d, which was not due", ack.Type, ack.Reason, ack.ID)
	case ack.Type == mqtt.PUBREC:
		s.queue[at].awaits = mqtt.PUBCOMP
		s.unsent = mqtt.AppendAck(s.unsent, mqtt.PUBREL, ack.ID)
	default:
		s.queue = slices.Delete(s.queue, at, at+1)
	}
	return nil
}
