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

// sharedCopy is a QoS 1 message of a shared subscription that is in flight to a clean
// session. A persistent one's are in the store.
type sharedCopy struct {
	number  uint64
	share   string
	message message.Message
	expires int64
}

func (l *sharedCopy) size() int {
	return len(l.message.Topic) + len(l.message.Payload) + len(l.message.Props) + partOverhead
}

// keepCopy keeps the delivery that was just numbered.
func (s *session) keepCopy(d *delivery) {
	l := sharedCopy{number: s.window.next - 1, share: string(d.share), message: d.Message, expires: d.expires}
	l.message.Topic, l.message.Payload, l.message.Props = strings.Clone(d.Topic), bytes.Clone(d.Payload), bytes.Clone(d.Props)
	s.sharedCopies, s.copiesSize = append(s.sharedCopies, l), s.copiesSize+l.size()
}

// dropAcknowledgedCopies frees the copies that the window has passed.
func (s *session) dropAcknowledgedCopies() {
	for len(s.sharedCopies) > 0 && s.sharedCopies[0].number < s.window.oldest {
		s.copiesSize -= s.sharedCopies[0].size()
		s.sharedCopies[0], s.sharedCopies = sharedCopy{}, s.sharedCopies[1:]
	}
}

// sharesGroup reports whether s shares a subscription with anybody.
func (ss *sessions) sharesGroup(s *session) bool {
	b := ss.broker
	for filter := range s.subscriptions {
		if groups, at, name, _ := b.router.filters.find(filter); name != "" && len(groups[at].members) > 1 {
			return b.running()
		}
	}
	return false
}

// startHandover starts to hand over the queue of a session that has just ended. Its
// own row goes now, and those of its queue when that is done.
func (ss *sessions) startHandover(s *session) {
	b := ss.broker
	s.dropAcknowledgedCopies()
	w := &s.window
	sharedCopies := slices.DeleteFunc(s.sharedCopies, func(l sharedCopy) bool { return w.awaiting[l.number-w.oldest] == finished })
	if w.next > w.oldest {
		clear(w.awaiting[:w.next-w.oldest])
	}
	w.slide()
	s.owner, s.expiry, s.keepsCopies, s.sharedCopies, s.copiesSize, w.inFlight = make(listening, 1), 0, false, nil, 0, 0
	last := b.rounds.commitNow()
	last.handedOver = append(last.handedOver, s.key)
	b.tasks.Go(func() {
		// No later round has anything for s.
		<-last.done
		b.mu.Lock()
		defer b.mu.Unlock()
		if err := ss.handOver(s, sharedCopies); err != nil {
			b.warn("not all of an ended session's shared messages were handed over", "client", s.label, "error", err)
		}
		s.owner = nil
		b.memory.rewind(s)
		b.rounds.commitNow().ended = append(b.rounds.open.ended, s.key)
	})
}

// handOver releases the lock between rounds.
func (ss *sessions) handOver(s *session, sharedCopies []sharedCopy) error {
	b := ss.broker
	ctx := context.Background()
	for len(sharedCopies) > 0 || len(s.parts) > 0 || s.mustLoad() {
		if b.stopping {
			return errStopped
		}
		var pass pass
		for i := range sharedCopies {
			b.redeliver(&pass, &sharedCopies[i])
		}
		sharedCopies = nil
		for d, size := new(delivery), 0; size < roundSize && b.take(s, math.MaxInt, d); {
			l := sharedCopy{share: string(d.share), message: d.Message, expires: d.expires}
			size += l.size()
			if d.QoS == 0 {
				continue
			}
			if !s.window.advance(d.ID, mqtt.FirstAnswer(d.QoS), finished) {
				s.window.advance(d.ID, mqtt.PUBCOMP, finished)
			}
			if l.share != "" && (d.QoS == 1 || !d.Duplicate) {
				b.redeliver(&pass, &l)
			}
		}
		err := b.finish(ctx, &pass)
		b.mu.Lock()
		if err == nil && s.mustLoad() {
			err = b.load(ctx, s)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// redeliver gives a message to a member of its group, even if its queue is full: the
// message was acknowledged long ago.
func (b *Broker) redeliver(pass *pass, l *sharedCopy) {
	groups, at, _, _ := b.router.filters.find(l.share)
	if at < 0 {
		return
	}
	p := publication{}
	p.Message = l.message
	p.Duplicate = false
	b.router.routed++
	b.router.targets = b.router.targets[:0]
	b.router.addTarget(b.router.choose(groups[at], false), &p, true)
	b.router.enqueue(pass, &p.Message, l.expires, b.router.targets)
}
