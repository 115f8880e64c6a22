package connection

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"sluice/internal/message"
	"sluice/internal/mqtt"
	"sluice/internal/storage/journal"
)

// Listen calls got with each message that matches filter, retained ones too,
// until ctx ends. It uses a clean session under a new client id, and needs no
// Run. It fails if it cannot subscribe at first, and reconnects after that.
func (c *Connection) Listen(ctx context.Context, filter string, qos byte, got func(*message.Message)) error {
	return c.Watch(ctx, filter, qos, got, nil)
}

// Watch is Listen, and also tells link why the broker is not heard, or "" once it is again.
// link must not block.
func (c *Connection) Watch(ctx context.Context, filter string, qos byte, got func(*message.Message), link func(why string)) error {
	if err := mqtt.ValidFilter(filter); err != nil {
		return fmt.Errorf("cannot subscribe to %q: %w", filter, err)
	}
	if !c.enabled() {
		return errDisabled
	}
	m := &member{sub: journal.Subscription{Filters: []string{filter}, QoS: qos, Retained: "new"}, to: &listener{got: got, link: link}}
	s := c.newSession(NewClientID(), true)
	s.members = []*member{m}
	s.start(ctx)
	defer s.stop(nil)
	err := s.await(ctx, func() (bool, error) {
		if refusal := m.refusals(); refusal != "" {
			return false, errors.New(refusal)
		}
		return len(m.routes) > 0 && m.routes[0].live, s.failure()
	})
	if err != nil && ctx.Err() == nil {
		return err
	}
	<-ctx.Done()
	return nil
}

// listener stands where a journal would. Its session uses it from one goroutine
// at a time.
type listener struct {
	got func(*message.Message)
	// link may be nil.
	link    func(why string)
	session []byte
}

func (l *listener) Append(_ context.Context, b *message.Batch) error {
	l.session = bytes.Clone(b.Session)
	sealed, err := message.Open(b.Seal(message.Stamp{}))
	for m := new(message.Message); sealed.Next(m); {
		l.got(m)
	}
	return err
}

func (l *listener) Session() []byte { return l.session }
func (l *listener) SessionBusy()    {}
func (l *listener) Full() error     { return nil }

func (l *listener) SetSource(s journal.Source) {
	if l.link != nil {
		l.link(s.Error)
	}
}
