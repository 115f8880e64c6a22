//go:build linux

package simulation

import (
	"fmt"
	"maps"
	"net"
	"slices"
	"sync"

	"sluice/internal/message"
	"sluice/internal/mqtt"
)

// The client ids with which the peer uses the embedded broker.
const (
	publisher  = "publisher"
	subscriber = "subscriber"
)

// accept is the model broker. Each life signs in under its own name, so that one
// that has crashed, and is still winding down, is heard no more.
func (w *world) accept(serving *sync.WaitGroup) {
	for {
		link, err := w.listener.Accept()
		if err != nil {
			return
		}
		serving.Go(func() {
			defer hangUp(link)
			frames := &mqtt.Reader{Source: link}
			var c mqtt.Connect
			if frame, err := frames.Next(); err != nil || c.Decode(frame) != nil {
				return
			}
			w.mu.Lock()
			l := w.life
			w.mu.Unlock()
			var s *session
			if c.Username == l.name && l.do(func() { s = l.admit(link, &c) }) {
				l.serve(s, link, frames, c.Version)
			}
		})
	}
}

func (l *life) admit(link net.Conn, c *mqtt.Connect) *session {
	present := l.sessions[c.ClientID] != nil && !c.Clean
	if !present {
		l.sessions[c.ClientID] = newSession()
	}
	s := l.sessions[c.ClientID]
	l.attach(s, link, c.Version, (&mqtt.Connack{SessionPresent: present}).Append(nil, c.Version))
	s.resume()
	l.feed() // a resumed session that has nothing to answer sends no packet until its next ping
	return s
}

func (l *life) attach(s *session, link net.Conn, version mqtt.Version, greeting []byte) {
	s.link, s.version, s.unsent = link, version, greeting
	l.links = append(l.links, link)
}

// join connects one of the peer's clients to the embedded broker.
func (l *life) join(id, address string) {
	link, err := net.Dial("tcp", address)
	if err != nil {
		l.t.Errorf("%s cannot connect: %v", id, err)
		return
	}
	c := mqtt.Connect{Version: l.plan.version, ClientID: id, Props: mqtt.Properties(nil).AddUint(mqtt.SessionExpiry, 86400)}
	_, _ = link.Write(c.Append(nil))
	l.running.Go(func() {
		defer hangUp(link)
		frames := &mqtt.Reader{Source: link, Version: c.Version}
		var answer mqtt.Connack
		if frame, err := frames.Next(); err != nil || answer.Decode(frame, c.Version) != nil {
			return
		}
		var s *session
		if l.do(func() { s = l.joined(id, link, &answer) }) {
			l.serve(s, link, frames, c.Version)
		}
	})
}

func (l *life) joined(id string, link net.Conn, answer *mqtt.Connack) *session {
	if l.sessions[id] == nil {
		l.sessions[id] = newSession()
	} else if !answer.SessionPresent {
		l.t.Errorf("%s: the embedded broker has lost the session of %s", l.name, id)
	}
	s := l.sessions[id]
	l.attach(s, link, l.plan.version, nil)
	if s.resume(); id == subscriber && !l.listening {
		request := mqtt.Subscribe{ID: 1, Subscriptions: []mqtt.Subscription{{Filter: "out", QoS: 2}}}
		s.unsent = request.Append(s.unsent, s.version)
	}
	l.feed()
	return s
}

// hangUp leaves no socket in TIME_WAIT, of which a long run would have too many.
func hangUp(link net.Conn) {
	_ = link.(*net.TCPConn).SetLinger(0)
	_ = link.Close()
}

// serve takes Sluice's packets until the link ends. Each is a boundary.
func (l *life) serve(s *session, link net.Conn, frames *mqtt.Reader, version mqtt.Version) {
	frames.Version = version
	for {
		frame, err := frames.Next()
		if err != nil {
			return
		}
		if frame.Type == mqtt.PINGREQ { // As a step, it would make a life that is stuck seem at work.
			l.do(func() {
				s.unsent = mqtt.AppendPing(s.unsent, mqtt.PINGRESP)
				l.feed()
			})
			continue
		}
		at := acknowledgement
		if frame.Type == mqtt.PUBLISH || frame.Type == mqtt.PUBREL {
			at = publication
		}
		alive := l.step(at, func() {
			if s.link != link {
				return
			}
			if err := l.handle(s, frame); err != nil {
				l.t.Errorf("%s: Sluice broke the protocol: %v", l.name, err)
			}
			if frames.Drained() {
				l.feed()
			}
		})
		if !alive {
			return
		}
	}
}

func (l *life) handle(s *session, frame mqtt.Frame) error {
	switch frame.Type {
	case mqtt.PUBLISH:
		return s.receive(frame, l.published)
	case mqtt.PUBACK, mqtt.PUBREC, mqtt.PUBREL, mqtt.PUBCOMP:
		return s.advance(frame)
	case mqtt.SUBSCRIBE:
		var request mqtt.Subscribe
		err := request.Decode(frame, s.version)
		answer := mqtt.Suback{Type: mqtt.SUBACK, ID: request.ID}
		for _, sub := range request.Subscriptions {
			s.filters[sub.Filter] = subscription{sub.QoS, request.Props.UintOr(mqtt.SubscriptionID, 0)}
			answer.Reasons = append(answer.Reasons, mqtt.Reason(sub.QoS))
		}
		s.unsent = answer.Append(s.unsent, s.version)
		return err
	case mqtt.SUBACK:
		l.listening = true
	case mqtt.DISCONNECT:
	default:
		return mqtt.Breach("an unexpected %v", frame.Type)
	}
	return nil
}

// feed publishes a few more messages unless many are waiting, and sends all that is due.
func (l *life) feed() {
	if l.subscribed() && l.waiting() < window {
		for range min(l.allowance, 1+l.dice.IntN(5)) {
			l.allowance--
			l.messages++
			l.publish(l.messages)
		}
	}
	for _, id := range slices.Sorted(maps.Keys(l.sessions)) {
		l.sessions[id].flush()
	}
}

// subscribed reports whether all have been promised the messages from now on.
func (w *world) subscribed() bool {
	if w.plan.localOut && !w.listening {
		return false
	}
	if w.plan.localIn {
		return w.sessions[publisher] != nil
	}
	filters := 0
	for _, s := range w.sessions {
		filters += len(s.filters)
	}
	if w.plan.singleSession {
		return filters == 1
	}
	return filters == len(w.plan.triggers)
}

// waiting counts the messages that Sluice has yet to acknowledge in full.
func (w *world) waiting() (most int) {
	for _, s := range w.sessions {
		most = max(most, len(s.queue))
	}
	return most
}

func (w *world) publish(n int) {
	m := message.Message{Topic: fmt.Sprint("in/", n%topics), Payload: w.payload(n), QoS: w.plan.qos}
	if w.plan.localIn {
		w.sessions[publisher].enqueue(m)
	}
	for _, s := range w.sessions {
		for filter, sub := range s.filters {
			if mqtt.Match(filter, m.Topic) {
				copied := m
				if copied.QoS = min(m.QoS, sub.qos); sub.id != 0 {
					copied.Props = mqtt.Properties(nil).AddUint(mqtt.SubscriptionID, sub.id)
				}
				s.enqueue(copied)
			}
		}
	}
}
