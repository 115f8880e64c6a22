package broker

import (
	"math"
	"time"

	"sluice/internal/message"
	"sluice/internal/mqtt"
)

// forever is the session expiry that means never.
const forever = math.MaxUint32

// owner is whoever takes a session's messages: a client, or a caller of Listen.
type owner interface {
	// wake says that there may be something to take. It is called with the lock.
	wake()
}

// session is what the broker keeps for one client id.
type session struct {
	// key names the session in the store. It is never used again.
	key int64
	// id is empty for a session that no other connection can claim.
	id string
	// user is empty for an anonymous client's.
	user string
	// label is what logs and status call it.
	label string
	// expiry is in seconds from left, which is zero while there is an owner.
	expiry uint32
	left   time.Time
	owner  owner
	will   *message.Publication
	// lastingWill is an MQTT-SN client's will, which outlasts its connection
	// (MQTT-SN 1.2, section 6.3).
	lastingWill *message.Publication
	// timer runs to the will's delay, or to the expiry.
	timer *time.Timer
	ended bool

	subscriptions map[string]*subscription
	replays       []*replay
	// taken has the ids of the client's QoS 2 messages that it has not released.
	taken  mqtt.IDSet
	window window
	queue
	overflow
	aim
	// lends is set while a clean session is connected, and lent is the size of its loans.
	lends bool
	loans []loan
	lent  int

	// recorded means that the store has a row for the session, and spilled that
	// it has had some for its queue.
	recorded, spilled bool
	// edited means that more than the progress differs from the row.
	edited bool
	// savedOldest and savedDone are as the last commit left them.
	savedOldest, savedDone uint64
}

func (s *session) persistent() bool { return s.expiry > 0 }

// kept reports whether the session needs a row. One that is not persistent does
// for its will, which is published after a crash.
func (s *session) kept() bool { return s.recorded || s.persistent() || s.will != nil && s.id != "" }

func (b *Broker) newSession(id, user, label string) *session {
	b.lastKey++
	s := &session{key: b.lastKey, id: id, user: user, label: label}
	if id != "" {
		b.sessions[id] = s
	}
	return s
}

// attach gives the session an owner.
func (b *Broker) attach(s *session, o owner) {
	s.stopTimer()
	s.owner, s.left, s.edited, s.stale = o, time.Time{}, true, b.open.id-1
	s.progressed = time.Now()
}

// detach is for when the owner has gone.
func (b *Broker) detach(s *session) {
	s.owner, s.left, s.edited = nil, time.Now(), true
	if s.lends && b.hasHeirs(s) {
		b.end(s)
		return
	}
	b.rewind(s)
	if b.age(s); !s.ended {
		b.save(s)
	}
}

// age does what is due for a session with no owner, and sets its timer for what
// is due next.
func (b *Broker) age(s *session) {
	away, life := time.Since(s.left), seconds(s.expiry)
	if limit := b.config().Limits.SessionExpiry; limit > 0 {
		life = min(life, limit)
	}
	if s.expiry != forever || life < seconds(forever) {
		if away >= life {
			b.end(s)
			return
		}
	} else {
		life = math.MaxInt64
	}
	next := life
	if s.will != nil {
		if delay := seconds(mqtt.Properties(s.will.Props).UintOr(mqtt.WillDelay, 0)); away >= delay {
			b.publishWill(s)
			b.save(s)
		} else {
			next = min(next, delay)
		}
	}
	if s.stopTimer(); next == math.MaxInt64 || b.stopping {
		return
	}
	s.timer = time.AfterFunc(next-away, func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		if s.owner == nil && !s.ended && !b.stopping {
			b.age(s)
		}
	})
}

func seconds(n uint32) time.Duration { return time.Duration(n) * time.Second }

func (s *session) stopTimer() {
	if s.timer != nil {
		s.timer.Stop()
		s.timer = nil
	}
}

// end discards a session that has no owner, with what only it was to get.
func (b *Broker) end(s *session) {
	s.stopTimer()
	s.ended = true
	heirs := b.hasHeirs(s)
	for _, sub := range s.subscriptions {
		b.filters.remove(sub)
		b.endReplay(sub)
	}
	delete(b.sessions, s.id)
	delete(b.unsaved, s)
	b.publishWill(s)
	if heirs {
		b.bequeath(s)
	} else if s.recorded || s.spilled {
		b.open.ended = append(b.open.ended, s.key)
		b.hurry()
	}
}

// publishWill does not wait for room: there is nobody left to slow down.
func (b *Broker) publishWill(s *session) {
	will := s.will
	if will == nil {
		return
	}
	s.will, s.edited = nil, true
	p := publication{from: s, forced: true}
	p.Message = messageOf(will)
	p.Props = mqtt.Properties(nil).AddExcept(will.Props, mqtt.WillDelay)
	if err := b.route(&pass{durable: true}, &p); err != nil {
		b.warn("a will was not published", "client", s.label, "error", err)
	}
}
