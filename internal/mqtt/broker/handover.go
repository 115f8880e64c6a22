package broker

import (
	"bytes"
	"context"
	"math"
	"slices"
	"strings"

	"sluice/internal/message"
	"sluice/internal/mqtt"
)

// When a session ends, what it got through a shared subscription and has not
// acknowledged goes to the other members. A QoS 2 message that it was sent does
// not (MQTT-4.8.2-5).

// loan is a QoS 1 message of a shared subscription that is in flight to a clean
// session. A persistent one's are in the store.
type loan struct {
	number  uint64
	share   string
	message message.Message
	expires int64
}

func (l *loan) size() int {
	return len(l.message.Topic) + len(l.message.Payload) + len(l.message.Props) + partOverhead
}

// lend keeps the delivery that was just numbered.
func (s *session) lend(d *delivery) {
	l := loan{number: s.window.next - 1, share: string(d.share), message: d.Message, expires: d.expires}
	l.message.Topic, l.message.Payload, l.message.Props = strings.Clone(d.Topic), bytes.Clone(d.Payload), bytes.Clone(d.Props)
	s.loans, s.lent = append(s.loans, l), s.lent+l.size()
}

// forgetLoans lets go of those that the window has passed.
func (s *session) forgetLoans() {
	for len(s.loans) > 0 && s.loans[0].number < s.window.oldest {
		s.lent -= s.loans[0].size()
		s.loans[0], s.loans = loan{}, s.loans[1:]
	}
}

// hasHeirs reports whether s shares a subscription with anybody.
func (b *Broker) hasHeirs(s *session) bool {
	for filter := range s.subscriptions {
		if groups, at, name, _ := b.filters.find(filter); name != "" && len(groups[at].members) > 1 {
			return b.running()
		}
	}
	return false
}

// bequeath starts to hand over the queue of a session that has just ended. Its
// own row goes now, and those of its queue when that is done.
func (b *Broker) bequeath(s *session) {
	s.forgetLoans()
	w := &s.window
	loans := slices.DeleteFunc(s.loans, func(l loan) bool { return w.stages[l.number-w.oldest] == finished })
	if w.next > w.oldest {
		clear(w.stages[:w.next-w.oldest])
	}
	w.slide()
	s.owner, s.expiry, s.lends, s.loans, s.lent, w.flying = make(listening, 1), 0, false, nil, 0, 0
	last := b.hurry()
	last.dissolved = append(last.dissolved, s.key)
	b.tasks.Go(func() {
		// No later round has anything for s.
		<-last.done
		b.mu.Lock()
		defer b.mu.Unlock()
		if err := b.handOver(s, loans); err != nil {
			b.warn("not all of an ended session's shared messages were handed over", "client", s.label, "error", err)
		}
		s.owner = nil
		b.rewind(s)
		b.hurry().ended = append(b.open.ended, s.key)
	})
}

// handOver lets go of the lock between rounds.
func (b *Broker) handOver(s *session, loans []loan) error {
	ctx := context.Background()
	for len(loans) > 0 || len(s.parts) > 0 || s.mustLoad() {
		if b.stopping {
			return errStopped
		}
		var pass pass
		for i := range loans {
			b.inherit(&pass, &loans[i])
		}
		loans = nil
		for d, size := new(delivery), 0; size < roundSize && b.take(s, math.MaxInt, d); {
			l := loan{share: string(d.share), message: d.Message, expires: d.expires}
			if size += l.size(); d.QoS == 0 {
				continue
			}
			if !s.window.advance(d.ID, mqtt.FirstAnswer(d.QoS), finished) {
				s.window.advance(d.ID, mqtt.PUBCOMP, finished)
			}
			if l.share != "" && (d.QoS == 1 || !d.Duplicate) {
				b.inherit(&pass, &l)
			}
		}
		err := b.finish(ctx, &pass)
		if b.mu.Lock(); err == nil && s.mustLoad() {
			err = b.load(ctx, s)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// inherit gives a message to a member of its group, whatever room that has: it
// was acknowledged long ago.
func (b *Broker) inherit(pass *pass, l *loan) {
	groups, at, _, _ := b.filters.find(l.share)
	if at < 0 {
		return
	}
	p := publication{}
	p.Message = l.message
	p.Duplicate = false
	b.routed++
	b.targets = b.targets[:0]
	b.aimAt(b.choose(groups[at], false), &p, true)
	b.enqueue(pass, &p.Message, l.expires, b.targets)
}
