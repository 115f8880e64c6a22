package connection

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"sluice/internal/message"
	"sluice/internal/mqtt"
	"sluice/internal/sleep"
)

// outbound is the publishing half of a session. The session's mutex guards it.
type outbound struct {
	s *session
	// window also lends ids to SUBSCRIBE and UNSUBSCRIBE.
	window mqtt.Window[flight]
	publishState
	isolation
	unreported unreportedCalls
	unknownIDs unknownIDs

	// link is nil while the session is down, and then there are no orders.
	link *link
	// orders holds every Publish that is under way, oldest first.
	orders []*order
	wake   chan struct{}
	// resends and releases are the ids whose PUBLISH or PUBREL is due.
	resends, releases []uint16
	// afterSend holds the outcomes that count once the next commit and write are done.
	afterSend []outcome
	// inFlight counts the publications that this link has to answer, and inFlight2
	// those of them at QoS 2.
	inFlight, inFlight2 int
	limits              limits
	// published means that this link has carried a publication.
	published bool
	// notice says how the broker has been seen to fall short of exactly-once.
	notice string
}

// flight is a publication that awaits an answer.
type flight struct {
	// order is nil if nobody waits for it.
	order *order
	index int
	// kept is set at QoS 2, where a flight outlasts its link and the process.
	kept *kept
	// unreportedCall is set while a call at QoS 1 waits to be handed over again.
	unreportedCall *message.CallID
	// sent means that it counts toward the limits of the present link.
	sent   bool
	waited time.Duration
}

// lasts reports whether the flight goes on after its link.
func (f *flight) lasts() bool { return f.kept != nil || f.unreportedCall != nil }

// order is one call of Publish.
type order struct {
	// pubs is nil once Publish has returned.
	pubs []message.Publication
	// The publications before next were sent, and open of them are not yet finished.
	next, open int
	// None from limit on is sent, and err says why the one at limit failed.
	limit    int
	err      error
	finished []bool
	refused  []message.Refusal
	ended    chan struct{}
}

type outcome struct {
	order *order
	index int
	err   error
}

// once reports whether a publication is to take effect exactly once.
func once(p *message.Publication) bool { return p.QoS == 2 && p.Call.N != 0 }

// finish records the outcome of a publication that was sent. The rejection of
// a call that has a cursor ends the order, so that its dead letter is committed
// before the publish state lets go of the reason.
func (r *order) finish(i int, err error) {
	if r == nil || r.pubs == nil {
		return
	}
	switch {
	case err == nil:
		r.finished[i] = true
	case message.Sort(err).Severity == message.IsRejection && !once(&r.pubs[i]):
		r.finished[i], r.refused = true, append(r.refused, message.Refusal{Index: i, Err: err})
	case i < r.limit:
		r.limit, r.err = i, err
	}
	r.open--
	if r.open == 0 && r.next >= r.limit {
		sleep.Wake(r.ended)
	}
}

// report says how far the order got. cause is why it got no further.
func (r *order) report(cause error) message.Report {
	report := message.Report{Done: slices.Index(r.finished, false), Err: cause}
	switch report.Done {
	case -1:
		report.Done, report.Err = len(r.finished), nil
	case r.limit:
		report.Err = r.err
	}
	report.Refused = slices.DeleteFunc(r.refused, func(f message.Refusal) bool { return f.Index >= report.Done })
	slices.SortFunc(report.Refused, func(a, b message.Refusal) int { return cmp.Compare(a.Index, b.Index) })
	return report
}

// publish waits for the outcome of pubs. Once the session is stopping it takes
// only the last, which is the will.
func (o *outbound) publish(ctx context.Context, pubs []message.Publication, last bool) message.Report {
	if len(pubs) == 0 {
		return message.Report{}
	}
	r := &order{pubs: pubs, limit: len(pubs), finished: make([]bool, len(pubs)), ended: make(chan struct{}, 1)}
	s := o.s
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case o.link == nil:
		return message.Report{Err: s.problem}
	case s.stopping && !last:
		return message.Report{Err: errStopping}
	case last:
		for _, other := range o.orders {
			if other.next < other.limit {
				other.limit, other.err = other.next, errStopping
			}
		}
	case pubs[0].Call.N != 0:
		o.moveOn(pubs[0].Call)
	}
	o.orders = append(o.orders, r)
	sleep.Wake(o.wake)

	s.mu.Unlock()
	select {
	case <-r.ended:
	case <-ctx.Done():
	}
	s.mu.Lock()

	cause := s.problem
	if ctx.Err() != nil {
		cause = &explained{
			"the broker has not acknowledged the message yet; check the network and the broker's load, or raise timeout", ctx.Err(),
		}
	}
	if errors.Is(ctx.Err(), context.DeadlineExceeded) && slices.Contains(o.orders, r) {
		for i := range r.next { // At QoS 0, being in a write that is under way is all there is to wait for.
			r.finished[i] = r.finished[i] || pubs[i].QoS == 0
		}
	}
	o.keepUnreported(r)
	r.pubs, o.orders = nil, slices.DeleteFunc(o.orders, func(other *order) bool { return other == r })
	return r.report(cause)
}

// waiting reports whether someone waits for the broker's answers.
func (o *outbound) waiting() bool { return len(o.orders) > 0 }

// nudge wakes the sender if the answers that were just read may let it go on.
func (o *outbound) nudge() {
	if o.dirty || len(o.resends)+len(o.releases) > 0 || slices.ContainsFunc(o.orders, func(r *order) bool { return r.next < r.limit }) {
		sleep.Wake(o.wake)
	}
}

// answer takes a PUBACK, PUBREC or PUBCOMP.
func (o *outbound) answer(ack *mqtt.Ack) error {
	if ack.Type == mqtt.PUBCOMP && o.unknownIDFreed(ack.ID) {
		return nil
	}
	f := o.window.Get(ack.ID)
	switch {
	case f == nil, f.Awaits == mqtt.PUBCOMP && ack.Type == mqtt.PUBREC:
		return nil // A broker may answer both a packet and its resend.
	case f.Awaits == mqtt.PUBREC && ack.Type == mqtt.PUBACK: // RabbitMQ takes QoS 2 as QoS 1.
		o.lowersQoS2()
	case f.Awaits != ack.Type:
		return mqtt.Breach("%v where %v was due", ack.Type, f.Awaits)
	}
	o.answered(ack.ID, &f.Value)
	switch {
	case ack.Type == mqtt.PUBREC && ack.Reason == mqtt.IDInUse && f.Value.kept.again: // mochi's word for a resend.
		o.release(ack.ID, f)
	case ack.Reason.Failed() && ack.Type != mqtt.PUBCOMP: // A PUBCOMP fails only for a PUBREL that was sent twice.
		o.endFlight(ack.ID, f, f.Value.refuse(newRefusal(ack.Reason, ack.Props)))
	case ack.Type == mqtt.PUBREC:
		o.release(ack.ID, f)
	default:
		o.endFlight(ack.ID, f, nil)
	}
	return nil
}

// lowersQoS2 records that the broker does not publish exactly once.
func (o *outbound) lowersQoS2() {
	o.notice = noticeOnlyQoS1
	o.s.warnOnce(noticeOnlyQoS1)
}

// refuse sorts the broker's refusal of a flight. A quota is how brokers throttle,
// so a call gets a few more tries, unless the publish state's cursor has passed it.
func (f *flight) refuse(r *refusal) error {
	p := f.publication()
	if p == nil {
		return r
	}
	err := fmt.Errorf("the broker refused the message to %.200q: %w; %s", p.Topic, r, brokerRemedy(r.reason))
	if r.reason == mqtt.QuotaExceeded && f.kept == nil && p.Call.N != 0 {
		return message.Fault(err)
	}
	return message.Rejection(err)
}

// publication is nil if the flight's Publish has returned, and nothing was kept.
func (f *flight) publication() *message.Publication {
	switch {
	case f.kept != nil:
		return &f.kept.Publication
	case f.order != nil && f.order.pubs != nil:
		return &f.order.pubs[f.index]
	}
	return nil
}

// release moves a QoS 2 flight on to its PUBREL, which leaves after a commit.
func (o *outbound) release(id uint16, f *mqtt.Flight[flight]) {
	f.Awaits, f.Value.kept.parked, o.dirty = mqtt.PUBCOMP, false, true
	o.releases = append(o.releases, id)
	o.count(&f.Value, true)
}

// count marks a flight as sent or not, and updates inFlight and inFlight2.
func (o *outbound) count(f *flight, sent bool) {
	if f.sent == sent {
		return
	}
	step := -1
	f.sent = sent
	if sent {
		step = 1
	}
	o.inFlight += step
	if f.kept != nil {
		o.inFlight2 += step
	}
}

// endFlight ends a flight, with its rejection if it has one.
func (o *outbound) endFlight(id uint16, f *mqtt.Flight[flight], err error) {
	o.count(&f.Value, false)
	v := f.Value
	o.window.Remove(id)
	if v.kept != nil {
		o.removeFlight(v.kept, err)
	}
	if v.unreportedCall != nil && err == nil {
		o.unreported[*v.unreportedCall] = 0
	} else if v.unreportedCall != nil {
		delete(o.unreported, *v.unreportedCall)
	}
	if v.kept != nil && err != nil {
		o.afterSend = append(o.afterSend, outcome{v.order, v.index, err})
	} else {
		v.order.finish(v.index, err)
	}
}

// moveOn lets go of what is kept for the calls of a stream before next: they
// will not be handed over again. One that was parked has become a dead letter,
// and a PUBREL frees its id in case the broker holds it.
func (o *outbound) moveOn(next message.CallID) {
	passed := func(id message.CallID) bool {
		return id.Stream == next.Stream && (id.Run != next.Run || id.N < next.N)
	}
	o.forgetUnreported(passed)
	for call := range o.refusals {
		if passed(call) {
			delete(o.refusals, call)
		}
	}
	for call, id := range o.calls {
		if f := o.window.Get(id); f.Value.kept.parked && passed(call) {
			f.Value.kept.abandoned = true
			o.release(id, f)
		}
	}
}

// attach lines up the QoS 2 flights to be sent again (MQTT-4.4.0-1). A broker
// that may never have had one gets its PUBLISH, even if that makes a duplicate.
func (o *outbound) attach(l *link) {
	s := o.s
	o.link, o.limits = l, limitsOf(l, s.config.MaxInFlight)
	continued := l.connack.SessionPresent && o.clientID == s.clientID && o.broker == l.address.hostPort()
	if !continued { // MQTT-3.2.2-5
		o.forgetUnreported(o.unsent)
		o.unknownIDs = unknownIDs{possible: l.connack.SessionPresent}
	}
	// A commit goes before any resend: if another node has the log by now, that is
	// how this one learns of it.
	o.dirty = o.dirty || o.window.Len() > 0
	if l.flagless && o.window.Len() > 0 {
		o.notice = noticeUnreported
	} else if !continued && o.window.Len() > 0 {
		s.counts.SessionsLost++
		s.logger.Warn("the broker has lost the session, so QoS 2 messages that were under way are sent again and may arrive twice",
			"messages", o.window.Len())
	}
	o.clientID, o.broker = s.clientID, l.address.hostPort()
	for id, f := range o.window.All() {
		if f.Value.kept == nil {
			continue
		}
		f.Value.kept.again = l.resumed()
		switch {
		case continued && f.Awaits == mqtt.PUBCOMP:
			o.release(id, f)
		case f.Value.kept.abandoned:
			o.endFlight(id, f, nil)
		case f.Value.kept.parked:
		default:
			f.Awaits, o.resends = mqtt.PUBREC, append(o.resends, id)
		}
	}
	sleep.Wake(o.wake)
}

// detach ends every order, and every flight but those of calls and those at QoS 2.
// Whoever handed them over is told that they are not finished, and does so again.
// It returns the fault of a publication that is to blame for the link's end.
func (o *outbound) detach(why, problem error) (fault error) {
	fault = o.blame(why, problem)
	if provoked(why) {
		o.releaseUnanswered()
	}
	for _, r := range o.orders {
		o.keepUnreported(r)
		sleep.Wake(r.ended)
	}
	for id, f := range o.window.All() {
		if f.Value.lasts() {
			f.Value = flight{kept: f.Value.kept, unreportedCall: f.Value.unreportedCall}
		} else {
			o.window.Remove(id)
		}
	}
	o.link, o.orders, o.resends, o.releases, o.afterSend = nil, nil, nil, nil, nil
	o.inFlight, o.inFlight2, o.published = 0, 0, false
	o.unknownIDs.wanted, o.unknownIDs.asked = false, mqtt.IDSet{}
	return fault
}
