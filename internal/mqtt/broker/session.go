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

// sessions starts and ends the sessions.
type sessions struct {
	broker *Broker
	// byID leaves out those with no client id.
	byID    map[string]*session
	lastKey int64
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
	// unreleased has the ids of the client's QoS 2 messages that it has not released.
	unreleased mqtt.IDSet
	window     window
	queue
	overflow
	targetIndex
	// keepsCopies is set while a clean session is connected, and copiesSize is the size of sharedCopies.
	keepsCopies  bool
	sharedCopies []sharedCopy
	copiesSize   int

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

func (ss *sessions) add(id, user, label string) *session {
	ss.lastKey++
	s := &session{key: ss.lastKey, id: id, user: user, label: label}
	if id != "" {
		ss.byID[id] = s
	}
	return s
}

// attach gives the session an owner.
func (ss *sessions) attach(s *session, o owner) {
	s.stopTimer()
	s.owner, s.left, s.edited, s.stale = o, time.Time{}, true, ss.broker.rounds.open.id-1
	s.progressed = time.Now()
}

// detach is for when the owner has gone.
func (ss *sessions) detach(s *session) {
	b := ss.broker
	s.owner, s.left, s.edited = nil, time.Now(), true
	if s.keepsCopies && ss.sharesGroup(s) {
		ss.end(s)
		return
	}
	b.memory.rewind(s)
	ss.expire(s)
	if !s.ended {
		b.rounds.save(s)
	}
}

// expire does what is due for a session with no owner, and sets its timer for what
// is due next.
func (ss *sessions) expire(s *session) {
	b := ss.broker
	away, life := time.Since(s.left), seconds(s.expiry)
	if limit := b.config().Limits.SessionExpiry; limit > 0 {
		life = min(life, limit)
	}
	if s.expiry != forever || life < seconds(forever) {
		if away >= life {
			ss.end(s)
			return
		}
	} else {
		life = math.MaxInt64
	}
	next := life
	if s.will != nil {
		if delay := seconds(mqtt.Properties(s.will.Props).UintOr(mqtt.WillDelay, 0)); away >= delay {
			ss.publishWill(s)
			b.rounds.save(s)
		} else {
			next = min(next, delay)
		}
	}
	s.stopTimer()
	if next == math.MaxInt64 || b.stopping {
		return
	}
	s.timer = time.AfterFunc(next-away, func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		if s.owner == nil && !s.ended && !b.stopping {
			ss.expire(s)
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
func (ss *sessions) end(s *session) {
	b := ss.broker
	s.stopTimer()
	s.ended = true
	shared := ss.sharesGroup(s)
	for _, sub := range s.subscriptions {
		b.router.filters.remove(sub)
		b.replays.end(sub)
	}
	delete(ss.byID, s.id)
	delete(b.rounds.unsaved, s)
	ss.publishWill(s)
	if shared {
		ss.startHandover(s)
	} else if s.recorded || s.spilled {
		b.rounds.open.ended = append(b.rounds.open.ended, s.key)
		b.rounds.commitNow()
	}
}

// publishWill ignores the limits on space: there is nobody left to slow down.
func (ss *sessions) publishWill(s *session) {
	b := ss.broker
	will := s.will
	if will == nil {
		return
	}
	s.will, s.edited = nil, true
	p := publication{from: s, forced: true}
	p.Message = messageOf(will)
	p.Props = mqtt.Properties(nil).AddExcept(will.Props, mqtt.WillDelay)
	if err := b.router.route(&pass{durable: true}, &p); err != nil {
		b.warn("a will was not published", "client", s.label, "error", err)
	}
}
