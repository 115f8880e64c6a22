package connection

import (
	"context"
	"errors"
	"sync"

	"sluice/internal/message"
	"sluice/internal/storage/journal"
)

// Solo is a clean session that lasts for one link, for a protocol such as Sparkplug,
// whose will and first messages belong to that link.
type Solo struct {
	// Suffix is added to the connection's client id.
	Suffix string
	// Skip is how many of the connection's URLs to pass over before the first try.
	Skip int
	// Will is published however the session ends. WillPayload gives its payload, and is
	// called before each CONNECT.
	Will        message.Publication
	WillPayload func(context.Context) ([]byte, error)
	// Filters are subscribed at QoS 1. Receive must not wait, or keep the message.
	Filters []string
	Receive func(*message.Message)
	// Use runs once the subscriptions are confirmed. The session ends when it returns,
	// and its context ends with the link.
	Use func(ctx context.Context, publish PublishFunc) error
}

// PublishFunc sends publications in order.
type PublishFunc func(ctx context.Context, pubs []message.Publication) message.Report

// RunSolo connects once, and needs no Run. It says why the session ended, and which of
// the connection's URLs it had.
func (c *Connection) RunSolo(ctx context.Context, solo *Solo) (url int, err error) {
	if !c.enabled() {
		return 0, errDisabled
	}
	c.mu.Lock()
	c.hadSolo = true
	c.mu.Unlock()
	m := &member{sub: journal.Subscription{Filters: solo.Filters, QoS: 1, Retained: "new"}, to: &listener{got: solo.Receive}}
	s := c.newSession(c.options.ClientID+solo.Suffix, true)
	s.members, s.last = []*member{m}, solo.Skip%len(c.config.addresses)
	s.will, s.willPayload = new(solo.Will), solo.WillPayload
	l, err := s.dial(ctx)
	if err != nil {
		return s.last, err
	}
	l.keepsWill = true

	// The link outlasts Use, so that nothing is published after the will.
	serving, stopServing := context.WithCancel(context.WithoutCancel(ctx))
	using, stopUsing := context.WithCancel(ctx)
	var lost error
	var wg sync.WaitGroup
	wg.Go(func() {
		defer stopUsing()
		_, lost = s.serve(serving, l, false)
	})
	err = s.await(using, m.subscribed)
	if err == nil {
		err = solo.Use(using, func(ctx context.Context, pubs []message.Publication) message.Report {
			return s.out.publish(ctx, pubs, false)
		})
	}
	linkEnded := l.alive.Err() != nil
	stopServing()
	wg.Wait()
	if linkEnded {
		err = lost
	}
	return s.last, err
}

// idleNotice says why the connection has none of its lasting sessions.
func (c *Connection) idleNotice() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.hadSolo {
		return "no running trigger, service or topic here uses it; an edge node has a session and a status of its own"
	}
	return "not connected, since no running trigger, service or topic here uses it"
}

// subscribed reports whether the broker has confirmed all of the member's filters.
func (m *member) subscribed() (bool, error) {
	if refusal := m.refusals(); refusal != "" {
		return false, errors.New(refusal)
	}
	for _, r := range m.routes {
		if !r.live {
			return false, nil
		}
	}
	return len(m.routes) > 0, nil
}
