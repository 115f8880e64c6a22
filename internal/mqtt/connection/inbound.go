package connection

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"sluice/internal/memory"
	"sluice/internal/mqtt"
	"sluice/internal/sleep"
)

const (
	// batchLimit is the size at which the reader waits for the committer.
	batchLimit = 1 << 20
	// messageOverhead makes empty messages count toward it.
	messageOverhead = 8
	// stallCheck is how often a waiting reader asks whether it blocks publishing.
	stallCheck = 200 * time.Millisecond
)

// inbound is the receiving half of a link. Its reader fills the members' batches
// while its committer writes the previous ones, and then sends their replies.
// The session's mutex guards it, and is taken once for each read, not each packet.
type inbound struct {
	s    *session
	link *link

	// replies holds the packets that may leave once what is filling has committed.
	replies []byte
	// acks counts those that answer a message or its release.
	acks      int
	unflushed unflushed
	// size is the bytes of the filling batches.
	size int
	// reading is the memory of the packet that the reader has, and reserved that of the
	// filling batches.
	reading  memory.Reservation
	reserved reservations
	// committing is set from taking the batches until their replies have left.
	committing bool
	// work wakes the committer, and drained the reader once the batches are taken.
	work, drained chan struct{}
	stalled       atomic.Bool
	// silence is set by the watchdog when it gives the link up.
	silence time.Duration
	// skipping is set while messages are read past, neither stored nor acknowledged.
	skipping bool
	// announced means that "connected" has been logged for this link.
	announced bool
	// only is the member that takes every live message, if it is that simple.
	only *member

	// refused holds the subscriptions that the broker refused on this link, asking
	// the ones that it has yet to confirm, and dropping the ones yet to end.
	refused  map[string]bool
	asking   map[uint16]request
	dropping map[uint16]string
	// lull is when a PINGRESP found nothing going on, if nothing has come since.
	lull     time.Time
	staleIDs staleIDs
	// shareUsed starts probeSharing, and noSharing is its result.
	shareUsed chan struct{}
	noSharing bool

	// The fields below are scratch buffers, reused between packets and commits.
	publish mqtt.Publish
	ids     []uint32
	props   mqtt.Properties
	sending []byte
	due     []*member
}

func newInbound(s *session, l *link) *inbound {
	return &inbound{
		s: s, link: l, work: make(chan struct{}, 1), drained: make(chan struct{}, 1),
		shareUsed: make(chan struct{}, 1), unflushed: newUnflushed(s, l),
		refused: map[string]bool{}, asking: map[uint16]request{}, dropping: map[uint16]string{},
	}
}

// read runs until the link fails.
func (in *inbound) read() error {
	frames := &in.link.frames
	frames.Large = in.readLarge
	for {
		f, err := frames.Next()
		in.s.mu.Lock()
		for err == nil {
			if err = in.handle(f); err != nil || frames.Drained() {
				break
			}
			f, err = frames.Next()
		}
		in.reserved.take(&in.reading)
		large := len(in.reserved) > 0
		in.publish = mqtt.Publish{} // It would keep a large packet in memory.
		pending := in.size + len(in.replies)
		in.s.out.nudge()
		in.s.mu.Unlock()
		if err != nil {
			return err
		}
		if pending > 0 || large {
			sleep.Wake(in.work)
		}
		if pending >= batchLimit {
			in.awaitCommit()
		}
	}
}

// awaitCommit is the back-pressure. In a shared session the answers to our own
// publications queue behind the messages, and a backlog that waits for those
// would never drain. There the reader skips messages, and has the broker send
// those messages again later.
func (in *inbound) awaitCommit() {
	in.stalled.Store(true)
	defer in.stalled.Store(false)
	for {
		select {
		case <-in.drained:
		case <-time.After(stallCheck):
		case <-in.link.alive.Done():
			return
		}
		in.s.mu.Lock()
		if in.s.full() {
			in.reserved.release()
		}
		in.skipping = in.skipping || in.s.out.waiting() && in.s.full()
		free := len(in.replies) < batchLimit && (in.skipping || in.size+len(in.replies) < batchLimit)
		in.s.mu.Unlock()
		if free {
			return
		}
	}
}

func (in *inbound) handle(f mqtt.Frame) error {
	if f.Type == mqtt.PINGRESP {
		in.pong()
		return nil
	}
	in.lull = time.Time{}
	switch f.Type {
	case mqtt.PUBLISH:
		return in.receive(f)
	case mqtt.PUBACK, mqtt.PUBREC, mqtt.PUBREL, mqtt.PUBCOMP:
		var ack mqtt.Ack
		if err := ack.Decode(f, in.link.version); err != nil {
			return err
		}
		if ack.Type != mqtt.PUBREL {
			return in.s.out.answer(&ack)
		}
		for _, m := range in.s.members {
			m.touched = m.taken.remove(ack.ID) || m.touched
		}
		if in.staleIDs.released(ack.ID) {
			in.doubtStaleIDs()
		}
		in.replies, in.acks = mqtt.AppendAck(in.replies, mqtt.PUBCOMP, ack.ID), in.acks+1
		return nil
	case mqtt.SUBACK, mqtt.UNSUBACK:
		return in.confirm(f)
	case mqtt.DISCONNECT:
		var d mqtt.Disconnect
		if err := d.Decode(f, in.link.version); err != nil {
			return err
		}
		return newRefusal(d.Reason, d.Props)
	}
	return mqtt.Breach("the broker sent %v", f.Type)
}

func (in *inbound) receive(f mqtt.Frame) error {
	p := &in.publish
	if err := p.Decode(f, in.link.version); err != nil {
		// Mosquitto passes on what a publisher got wrong, such as a wildcard in a
		// response topic. Hanging up would bring the same message again, for good.
		if in.link.version < mqtt.V5 || p.Decode(mqtt.WithoutBadProperties(f), mqtt.V5) != nil {
			return err
		}
		in.s.warnOnce("a message has a property that MQTT forbids, and is taken without it; mend its publisher", "error", err)
	}
	p.Resumed = in.link.resumed()
	if p.QoS == 2 {
		in.staleIDs.published(p)
	}
	switch {
	case p.Topic == "": // MQTT-3.1.2-27
		return mqtt.Breach("a topic alias, which Sluice did not offer to take")
	case in.skipping:
		if p.QoS == 0 || in.s.clean {
			in.s.counts.PassedOver++
		}
		return nil
	case in.only != nil && !p.Retained:
		in.give(in.only, wanted)
	default:
		in.route()
	}
	if p.QoS > 0 {
		in.replies, in.acks = mqtt.AppendAck(in.replies, mqtt.FirstAnswer(p.QoS), p.ID), in.acks+1
	}
	return nil
}

// give acts on a member's claim to the present message, and returns the claim.
// The member takes the message unless it is the resend of one that its journal has.
func (in *inbound) give(m *member, c claim) claim {
	if c != wanted {
		return c
	}
	p := &in.publish
	if !m.heard {
		m.heard = true
		in.s.report()
	}
	if p.QoS == 2 {
		resend, reused := m.taken.add(p)
		if resend {
			return c
		}
		if reused && m.notice == "" {
			m.notice = noticeNotResumed
			in.s.report()
		}
	}
	m.filling.Add(&p.Message)
	m.touched = true
	in.size += messageOverhead + len(p.Topic) + len(p.Props) + len(p.Payload)
	return c
}

// route finds the members that the present message is for: by its subscription
// ids, else by their filters, else by the filters that they had before an edit.
func (in *inbound) route() {
	p, members, best := &in.publish, in.s.members, foreign
	in.ids = in.ids[:0]
	for id := range mqtt.Properties(p.Props).SubscriptionIDs() {
		in.ids = append(in.ids, id)
	}
	if len(in.ids) > 0 {
		in.props = reuse(in.props)
		in.props = in.props.AddExcept(p.Props, mqtt.SubscriptionID)
		p.Props = in.props
		for _, m := range members {
			best = max(best, in.give(m, m.claimByID(p, in.ids)))
		}
		if best == surplus {
			return
		}
	}
	if best == foreign {
		for _, m := range members {
			best = max(best, in.give(m, m.claimByTopic(m.routes, p)))
		}
	}
	if best == foreign {
		for _, m := range members {
			best = max(best, in.give(m, in.claimUnmatched(m)))
		}
	}
	switch best {
	case old:
		in.s.counts.RetainedSkipped++
	case foreign, surplus:
		in.s.counts.Unmatched++
		if best == foreign {
			in.s.warnOnce("the broker sends messages that no trigger asks for, from a subscription that an earlier config left " +
				"in the session; they are counted as unmatched, and one start with clean_session: true ends them")
		}
	case wanted:
	}
}

// claimUnmatched gives a trigger all that comes on a session of its own.
func (in *inbound) claimUnmatched(m *member) (c claim) {
	if !in.s.several {
		return m.claimOn(&route{}, &in.publish)
	}
	for _, routes := range m.former {
		c = max(c, m.claimByTopic(routes, &in.publish))
	}
	return c
}

// commitAll commits whatever is waiting until finish closes, and then once more.
// After an error the members' session records are ahead of their journals for good, so
// nothing further may be committed on this link.
func (in *inbound) commitAll(ctx context.Context, finish <-chan struct{}) (err error) {
	timer := time.NewTimer(0)
	defer timer.Stop()
	timer.Stop()
	for err == nil {
		var wait time.Duration
		select {
		case <-in.work:
			wait, err = in.store(ctx)
		case <-timer.C:
		case <-finish:
			return in.commit(ctx)
		}
		timer.Stop()
		if wait > 0 {
			timer.Reset(wait)
		} else if err == nil {
			err = in.flush(ctx)
		}
	}
	return err
}

// commit makes the batches durable, and only then sends their replies.
func (in *inbound) commit(ctx context.Context) error {
	if _, err := in.store(ctx); err != nil {
		return err
	}
	return in.flush(ctx)
}

// store puts the batches in the journals, and says how long flush may be put off.
func (in *inbound) store(ctx context.Context) (wait time.Duration, _ error) {
	s, u := in.s, &in.unflushed
	s.mu.Lock()
	in.due = in.due[:0]
	for _, m := range s.members {
		if in.size > 0 && m.filling.Len() == 0 {
			m.to.SessionBusy()
		}
		if !m.touched {
			continue
		}
		m.filling, m.sealed, m.touched = m.sealed, m.filling, false
		m.sealed.Session = m.append(m.sealed.Session[:0])
		if m.sealed.Len() > 0 || m.fresh || !bytes.Equal(m.sealed.Session, m.to.Session()) {
			in.due, m.fresh = append(in.due, m), false
		}
	}
	in.sending, in.replies = in.replies, reuse(in.sending)
	acks := in.acks
	// Only messages and their answers wait for commit_every.
	mayWait := in.size+acks > 0 && len(in.sending) == acks*ackSize && !in.skipping
	reserved := in.reserved
	defer reserved.release()
	if len(reserved) > 0 && s.full() {
		reserved.release()
	}
	in.size, in.acks, in.committing, in.reserved = 0, 0, true, nil
	s.mu.Unlock()
	sleep.Wake(in.drained)
	u.sender.Received(acks, time.Now())

	// Earlier batches must not wait for space with this one.
	if len(u.journals) > 0 && slices.ContainsFunc(in.due, func(m *member) bool { return m.to.Full() != nil }) {
		if err := in.reply(ctx); err != nil {
			return 0, err
		}
	}
	if err := appendAll(ctx, in.due); err != nil {
		return 0, err
	}
	for _, m := range in.due {
		mayWait = u.add(m) && mayWait
	}
	u.replies, u.acks = append(u.replies, in.sending...), u.acks+acks
	if !mayWait {
		return 0, nil
	}
	return u.wait(time.Now()), nil
}

// appendAll writes the journals side by side, so that they share one sync. A
// crash between two is safe, because each keeps its own QoS 2 ids.
func appendAll(ctx context.Context, members []*member) error {
	if len(members) == 1 {
		return members[0].store(ctx)
	}
	var wg sync.WaitGroup
	errs := make([]error, len(members))
	for i, m := range members {
		wg.Go(func() { errs[i] = m.store(ctx) })
	}
	wg.Wait()
	return errors.Join(errs...)
}

// pong handles a PINGRESP. Two with nothing between them, and nothing left to
// acknowledge, show that the broker's queue for the session is empty.
func (in *inbound) pong() {
	in.s.out.pong()
	switch {
	case in.committing || in.skipping || in.size+len(in.replies)+len(in.asking) > 0:
		in.lull = time.Time{}
	case in.lull.IsZero():
		in.lull = time.Now()
	case time.Since(in.lull) > in.link.keepAlive/2:
		in.lull = time.Time{}
		in.doubtStaleIDs()
		if slices.ContainsFunc(in.s.members, in.unsettled) {
			in.settle()
		}
	}
}
