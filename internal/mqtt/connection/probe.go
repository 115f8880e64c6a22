package connection

import (
	"context"
	"slices"
	"time"

	"sluice/internal/message"
	"sluice/internal/mqtt"
)

// Before MQTT 5 a broker cannot announce what it lacks. This file finds out by
// trying, and words what `status` says where exactly-once does not hold.

const (
	twice = ", so a message may arrive twice"

	noticeUnreported = "the broker does not say whether it has kept the session, so a lost one is not counted, " +
		"and after a broken link a QoS 2 message may arrive twice"
	noticeNotResumed = "the broker did not resume its QoS 2 exchanges with the session" + twice + "; use dedupe if that matters"
	noticeLowerGrant = "the broker grants only QoS 1" + twice + "; use dedupe if that matters"
	noticeNoGrant    = "the broker grants only QoS 0, so messages may be lost while Sluice is away"
	noticeOnlyQoS1   = "the broker takes QoS 2 publications at a lower QoS, so after a broken link one may arrive twice"
	noticeUnshared   = "nothing has come for %q yet; before MQTT 5, some brokers grant a $share filter and never send anything for it"
	refusalUnshared  = "the broker has no shared subscriptions, and takes %q for an ordinary topic; remove $share/GROUP/ from the filter"
)

// sessionFlag is what is known of the Session Present flag in a broker's CONNACK.
type sessionFlag byte

const (
	flagUntested sessionFlag = iota
	flagReliable
	// flagNeverSet is ActiveMQ, which keeps sessions and always says that it has none.
	flagNeverSet
	// flagLossPending means that a loss was reported on a link that was then closed for
	// the test, so the next link must count it.
	flagLossPending
)

// dialAndTestFlag dials. If an MQTT 3.1.1 broker that has never reported a session
// says that it has lost one, it dials once more: the session that the first link
// made is certainly there, so a broker that denies it again never reports any.
func (s *session) dialAndTestFlag(ctx context.Context) (*link, error) {
	l, err := s.dial(ctx)
	if err != nil {
		return nil, err
	}
	if s.flag == flagUntested && l.version == mqtt.V311 && !l.connack.SessionPresent && s.expectedAt(l.address) {
		s.subscribeForTest(l)
		l.discardAndDisconnect()
		s.flag = flagLossPending
		l, err = s.dial(ctx)
		if err != nil {
			return nil, err
		}
		if !l.connack.SessionPresent {
			s.flag = flagNeverSet
		}
	}
	switch {
	case s.flag == flagLossPending:
		s.flag, l.connack.SessionPresent = flagReliable, false
	case l.connack.SessionPresent:
		s.flag = flagReliable
	case s.flag == flagNeverSet && l.version == mqtt.V311:
		l.flagless = true
	}
	return l, nil
}

// flagTestFilter matches nothing that anyone publishes.
const flagTestFilter = "sluice-session-test"

// subscribeForTest gives a trigger's session a subscription, since aedes reports
// none that is without one. The next link ends it.
func (s *session) subscribeForTest(l *link) {
	s.mu.Lock()
	subscribes := len(s.members) > 0
	if subscribes {
		s.leaving = include(s.leaving, flagTestFilter)
	}
	s.mu.Unlock()
	if !subscribes {
		return
	}
	l.write((&mqtt.Subscribe{ID: 1, Subscriptions: []mqtt.Subscription{{Filter: flagTestFilter, QoS: 1}}}).Append(nil, l.version))
	defer time.AfterFunc(goodbyeGrace, func() { l.end(errSilent) }).Stop()
	for {
		f, err := l.frames.Next()
		if err != nil || f.Type == mqtt.SUBACK {
			return
		}
	}
}

// expectedAt reports whether the store has a record of this session at a broker.
func (s *session) expectedAt(a address) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	here := func(clientID, broker string) bool { return clientID == s.clientID && broker == a.hostPort() }
	return !s.clean && (s.out.window.Len() > 0 && here(s.out.clientID, s.out.broker) ||
		slices.ContainsFunc(s.members, func(m *member) bool { return !m.clean && here(m.clientID, m.broker) }))
}

// shareProbeWait is how long lacksSharing waits for its own message.
const shareProbeWait = 5 * time.Second

// lacksSharing reports whether a broker takes a $share filter for an ordinary
// topic. In a clean session it subscribes to such a filter of its own making, and
// publishes to that very text: only a broker without sharing sends it back. No
// other subscriber gets it, since a wildcard matches no topic that begins with $.
func lacksSharing(ctx context.Context, c *Config, a address) bool {
	ctx, cancel := context.WithTimeout(ctx, shareProbeWait)
	defer cancel()
	d := dialer{config: c, clientID: NewClientID(), clean: true, payloadLimit: 1}
	l, err := d.dialAddress(ctx, a)
	if err != nil {
		return false
	}
	context.AfterFunc(ctx, func() { l.end(ctx.Err()) })
	topic := "$share/" + d.clientID + "/" + d.clientID
	l.write((&mqtt.Subscribe{ID: 1, Subscriptions: []mqtt.Subscription{{Filter: topic}}}).Append(nil, l.version))
	for {
		f, err := l.frames.Next()
		switch {
		case err != nil:
			return false
		case f.Type == mqtt.SUBACK:
			l.write((&mqtt.Publish{Message: message.Message{Topic: topic, Payload: []byte("?")}}).Append(nil, l.version))
		case f.Type == mqtt.PUBLISH:
			l.write(new(mqtt.Disconnect).Append(nil, l.version))
			return true
		}
	}
}

// probeSharing runs lacksSharing once the link has a $share filter.
func (in *inbound) probeSharing() {
	select {
	case <-in.link.alive.Done():
		return
	case <-in.shareUsed:
	}
	if !lacksSharing(in.link.alive, in.s.config, in.link.address) {
		return
	}
	in.s.mu.Lock()
	defer in.s.mu.Unlock()
	in.noSharing = true
	in.s.report()
}
