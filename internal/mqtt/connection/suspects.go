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
	// suspicion is how many hang-ups make a publication travel alone.
	suspicion = 2
	// strikesLimit and strikesLife bound what is remembered of them.
	strikesLimit = 1 << 16
	strikesLife  = time.Hour
)

// suspects finds the publication that makes a broker hang up, which is how many
// refuse one that is too large or not allowed. All that were in flight at a
// hang-up get a strike. One with two is sent alone, once a ping has shown that
// the link is sound, and only a hang-up then is its fault.
type suspects struct {
	seed    maphash.Seed
	strikes map[uint64]int
	struck  time.Time
	// alone is the id of the suspect in flight, or 0.
	alone uint16
	// proven means that the broker has answered a ping since anything was sent
	// that it need not answer.
	proven bool
	// probeDue asks for that ping, and probing means that it is under way.
	probeDue, probing bool
}

func (s *suspects) key(p *message.Publication) uint64 {
	return maphash.String(s.seed, p.Topic)*31 ^ maphash.Bytes(s.seed, p.Payload) + p.Call.N
}

func (s *suspects) suspect(p *message.Publication) bool {
	return len(s.strikes) > 0 && s.strikes[s.key(p)] >= suspicion
}

// mayGo holds back a suspect until it would be alone, and all else while it is.
func (o *outbound) mayGo(p *message.Publication) bool {
	if o.alone != 0 || !o.suspect(p) {
		return o.alone == 0
	}
	o.probeDue = !o.proven
	return o.proven && o.inFlight == 0
}

// isolate notes a publication that is sent now.
func (s *suspects) isolate(id uint16, p *message.Publication) {
	if s.suspect(p) {
		s.alone = id
	}
}

func (s *suspects) probe(packets []byte) []byte {
	if !s.probeDue || s.probing {
		return packets
	}
	s.probeDue, s.probing = false, true
	return mqtt.AppendPing(packets, mqtt.PINGREQ)
}

func (s *suspects) pong() { s.proven, s.probeDue, s.probing = s.proven || s.probing, false, false }

// acquit clears a publication that the broker has answered.
func (s *suspects) acquit(id uint16, f *flight) {
	if id == s.alone {
		s.alone = 0
	}
	if len(s.strikes) > 0 {
		if p := f.publication(); p != nil {
			delete(s.strikes, s.key(p))
		}
	}
}

func (s *suspects) forgive() {
	if time.Since(s.struck) > strikesLife || len(s.strikes) > strikesLimit {
		s.strikes = nil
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

// accuse is called at a link's end, and returns the fault of the one to blame.
func (o *outbound) accuse(why, problem error) error {
	alone := o.window.Get(o.alone)
	defer func() { o.alone, o.proven, o.probeDue, o.probing = 0, false, false, false }()
	if !provoked(why) {
		return nil
	}
	o.forgive()
	if alone != nil && alone.Value.publication() != nil {
		return o.convict(alone, why, problem)
	}
	struck := map[uint64]bool{}
	for _, f := range o.window.All() {
		if p := f.Value.publication(); p != nil && f.Value.sent && f.Awaits != mqtt.PUBCOMP {
			struck[o.key(p)] = true
		}
	}
	if o.strikes == nil {
		o.strikes = map[uint64]int{}
	}
	for key := range struck {
		o.strikes[key]++
		o.struck = time.Now()
	}
	return nil
}

func (o *outbound) convict(f *mqtt.Flight[flight], why, problem error) error {
	p := f.Value.publication()
	if hungUp(why) {
		problem = errors.New("it may be too large for the broker, or its topic or QoS not allowed; see the broker's log")
	}
	fault := message.Fault(fmt.Errorf("the broker hangs up on the message of %d bytes to %.200q: %w", len(p.Payload), p.Topic, problem))
	// Its neighbours were only in flight beside it.
	for _, r := range o.orders {
		for i := range r.pubs {
			delete(o.strikes, o.key(&r.pubs[i]))
		}
	}
	if o.strikes == nil {
		o.strikes = map[uint64]int{}
	}
	o.strikes[o.key(p)], o.struck = suspicion, time.Now()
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
