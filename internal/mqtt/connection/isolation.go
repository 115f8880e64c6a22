package connection

import (
	"errors"
	"fmt"
	"hash/maphash"
	"time"

	"sluice/internal/message"
	"sluice/internal/mqtt"
	"sluice/internal/sleep"
)

const (
	// isolateAfter is how many hang-ups make a publication travel alone.
	isolateAfter = 2
	// hangUpsLimit and hangUpsLife bound the counts that are kept.
	hangUpsLimit = 1 << 16
	hangUpsLife  = time.Hour
)

// isolation finds the publication that makes a broker hang up, which is how many
// refuse one that is too large or not allowed. A hang-up is counted against all
// that were in flight. A publication with two is sent alone, once a ping has shown
// that the link is sound, and only a hang-up then is its fault.
type isolation struct {
	seed       maphash.Seed
	hangUps    map[uint64]int
	lastHangUp time.Time
	// alone is the packet id of the isolated publication in flight, or 0.
	alone uint16
	// proven means that the broker has answered a ping since anything was sent
	// that it need not answer.
	proven bool
	// probeDue asks for that ping, and probing means that it is under way.
	probeDue, probing bool
}

func (s *isolation) key(p *message.Publication) uint64 {
	return maphash.String(s.seed, p.Topic)*31 ^ maphash.Bytes(s.seed, p.Payload) + p.Call.N
}

func (s *isolation) mustIsolate(p *message.Publication) bool {
	return len(s.hangUps) > 0 && s.hangUps[s.key(p)] >= isolateAfter
}

// mayGo holds back a publication that must be isolated until it would be alone, and
// all others while it is in flight.
func (o *outbound) mayGo(p *message.Publication) bool {
	if o.alone != 0 || !o.mustIsolate(p) {
		return o.alone == 0
	}
	o.probeDue = !o.proven
	return o.proven && o.inFlight == 0
}

// isolate records a publication that is sent now.
func (s *isolation) isolate(id uint16, p *message.Publication) {
	if s.mustIsolate(p) {
		s.alone = id
	}
}

func (s *isolation) probe(packets []byte) []byte {
	if !s.probeDue || s.probing {
		return packets
	}
	s.probeDue, s.probing = false, true
	return mqtt.AppendPing(packets, mqtt.PINGREQ)
}

func (s *isolation) pong() { s.proven, s.probeDue, s.probing = s.proven || s.probing, false, false }

// answered resets the count of a publication that the broker has answered.
func (s *isolation) answered(id uint16, f *flight) {
	if id == s.alone {
		s.alone = 0
	}
	if len(s.hangUps) > 0 {
		if p := f.publication(); p != nil {
			delete(s.hangUps, s.key(p))
		}
	}
}

func (s *isolation) expireHangUps() {
	if time.Since(s.lastHangUp) > hangUpsLife || len(s.hangUps) > hangUpsLimit {
		s.hangUps = nil
	}
}

// provoked reports whether a link may have ended over something that we sent.
// That includes a quota, which may be on the size of one message.
func provoked(why error) bool {
	r, ok := errors.AsType[*refusal](why)
	if !ok {
		return hungUp(why) || is[*unanswered](why)
	}
	switch r.reason {
	case mqtt.ServerBusy, mqtt.ServerShuttingDown, mqtt.KeepAliveTimeout, mqtt.SessionTakenOver, mqtt.RateTooHigh,
		mqtt.AdministrativeAction, mqtt.UseAnotherServer, mqtt.ServerMoved, mqtt.ConnectionRateExceeded, mqtt.MaximumConnectTime:
		return false
	}
	return true
}

// blame is called at a link's end, and returns the fault of the one to blame.
func (o *outbound) blame(why, problem error) error {
	alone := o.window.Get(o.alone)
	defer func() { o.alone, o.proven, o.probeDue, o.probing = 0, false, false, false }()
	if !provoked(why) {
		return nil
	}
	o.expireHangUps()
	if alone != nil && alone.Value.publication() != nil {
		return o.failIsolated(alone, why, problem)
	}
	inFlight := map[uint64]bool{}
	for _, f := range o.window.All() {
		if p := f.Value.publication(); p != nil && f.Value.sent && f.Awaits != mqtt.PUBCOMP {
			inFlight[o.key(p)] = true
		}
	}
	if o.hangUps == nil {
		o.hangUps = map[uint64]int{}
	}
	for key := range inFlight {
		o.hangUps[key]++
		o.lastHangUp = time.Now()
	}
	return nil
}

func (o *outbound) failIsolated(f *mqtt.Flight[flight], why, problem error) error {
	p := f.Value.publication()
	if hungUp(why) {
		problem = errors.New("it may be too large for the broker, or its topic or QoS not allowed; see the broker's log")
	}
	fault := message.Fault(fmt.Errorf("the broker hangs up on the message of %d bytes to %.200q: %w", len(p.Payload), p.Topic, problem))
	// The other publications were counted only for being in flight beside this one.
	for _, r := range o.orders {
		for i := range r.pubs {
			delete(o.hangUps, o.key(&r.pubs[i]))
		}
	}
	if o.hangUps == nil {
		o.hangUps = map[uint64]int{}
	}
	o.hangUps[o.key(p)], o.lastHangUp = isolateAfter, time.Now()
	if kept := f.Value.kept; kept != nil && once(p) {
		o.park(p.Call)
	} else if kept != nil {
		f.Awaits, kept.abandoned, o.dirty = mqtt.PUBCOMP, true, true
	}
	f.Value.order.finish(f.Value.index, fault)
	return fault
}

// park holds back a call's flight and those that follow it in its stream, which
// would overtake it, until they are handed over again.
func (o *outbound) park(from message.CallID) {
	for call, id := range o.calls {
		if f := o.window.Get(id); call.Stream == from.Stream && call.Run == from.Run && call.N >= from.N && f.Awaits == mqtt.PUBREC {
			f.Value.kept.parked = true
		}
	}
}

// releaseParked gives up the parked flights, when their ids are needed again.
// They were not handed over again in all that time, but if they ever are, that
// must not pass for a delivery.
func (o *outbound) releaseParked() {
	for call, id := range o.calls {
		if f := o.window.Get(id); f.Value.kept.parked {
			f.Value.kept.abandoned = true
			o.release(id, f)
			delete(o.calls, call)
			o.refusals[call] = fmt.Sprintf("the broker hangs up on the message to %.200q; see the broker's log", f.Value.kept.Topic)
			sleep.Wake(o.wake)
		}
	}
}
