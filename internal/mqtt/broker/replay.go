package broker

import (
	"slices"
	"sync"

	"sluice/internal/mqtt"
)

// A replay sends a new subscription the retained messages that it matches. It is a
// position among the retained topics, and queues one step at a time as the subscriber
// reads, so a subscriber that does not read costs neither memory nor disk.

const (
	// replayStep is about the bytes that a replay queues in one hold of the lock.
	replayStep = 32 << 10
	// scanCost is what a topic that does not match counts toward replayStep.
	scanCost = 64
)

// replays has the broker's unfinished ones.
type replays struct {
	broker  *Broker
	active  map[*replay]struct{}
	started uint64
	// turn lets one writer at a time advance a replay.
	turn sync.Mutex
}

type replay struct {
	*subscription
	// number counts the broker's replays, and from is the first topic that is left.
	number uint64
	from   string
}

func isShared(filter string) bool {
	group, _ := mqtt.SplitShare(filter)
	return group != ""
}

// start does nothing for a shared subscription (MQTT 5, 4.8.2).
func (rp *replays) start(sub *subscription, from string) {
	if isShared(sub.Filter) {
		return
	}
	rp.started++
	r := &replay{subscription: sub, number: rp.started, from: from}
	sub.session.replays = append(sub.session.replays, r)
	rp.active[r] = struct{}{}
}

func (rp *replays) end(sub *subscription) {
	s := sub.session
	if i := slices.IndexFunc(s.replays, func(r *replay) bool { return r.subscription == sub }); i >= 0 {
		delete(rp.active, s.replays[i])
		s.replays = slices.Delete(s.replays, i, i+1)
	}
}

// replayDue reports whether s is owed retained messages, and has little else queued.
func (s *session) replayDue() bool {
	if len(s.replays) == 0 || s.behind() {
		return false
	}
	queued := int64(s.memory)
	for _, p := range [...]*part{s.open, s.quick} {
		if p != nil {
			queued += p.size
		}
	}
	return queued < replayStep
}

// advance queues one step of the retained messages that s is owed.
func (rp *replays) advance(pass *pass, s *session) {
	b := rp.broker
	if s.persistent() {
		// The new position is committed together with the messages before it.
		b.rounds.save(s)
	}
	for size := 0; len(s.replays) > 0; rp.end(s.replays[0].subscription) {
		r := s.replays[0]
		for topic, m := range b.retained.scan(r.Filter, r.from) {
			if size >= replayStep {
				r.from = topic
				return
			}
			size += scanCost
			if m != nil && m.replayed < r.number {
				size += len(m.data)
				rp.send(pass, r, m)
			}
		}
	}
}

// sendAhead is called before a message on topic is routed. The replays that have
// not reached the topic send its retained message now, so it never follows a newer one.
func (rp *replays) sendAhead(pass *pass, topic string) {
	m, ok := rp.broker.retained.tree.Get(topic)
	if !ok || m.replayed == rp.started {
		return
	}
	for r := range rp.active {
		if m.replayed < r.number && topic >= r.from && mqtt.Match(r.Filter, topic) {
			rp.send(pass, r, m)
		}
	}
	m.replayed = rp.started
}

func (rp *replays) send(pass *pass, r *replay, m *retainedMessage) {
	b := rp.broker
	if b.config().hides(m.Topic) {
		return
	}
	t := target{session: r.session, qos: min(r.QoS, m.QoS), retain: true}
	if r.id != 0 {
		t.ids = t.ids.AddUint(mqtt.SubscriptionID, r.id)
	}
	if len(m.data) < replayStep || pass.durable || b.mustStore(&t) {
		b.router.enqueue(pass, &m.Message, m.expires, []target{t})
		return
	}
	// All subscribers share the one copy of a large message.
	b.router.flush()
	p := &part{session: r.session, blob: &m.blob}
	p.add(0, len(m.data), &t)
	b.memory.push(r.session, p)
	r.session.owner.wake()
}

// replay takes a step for the client's writer, and releases the lock to wait its
// turn. One writer has the turn at a time, so that publishers never queue for the
// lock behind many.
func (c *client) replay() {
	b := c.broker
	b.mu.Unlock()
	b.replays.turn.Lock()
	defer b.replays.turn.Unlock()
	b.mu.Lock()
	if r := b.rounds.open; r.full() {
		b.rounds.commitNow()
		b.mu.Unlock()
		<-r.done
		b.mu.Lock()
	}
	if s := c.session; s != nil && s.replayDue() {
		b.replays.advance(&pass{}, s)
		b.router.flush()
	}
}
