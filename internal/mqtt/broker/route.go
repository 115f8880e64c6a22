package broker

import (
	"bytes"
	"fmt"
	"time"

	"sluice/internal/message"
	"sluice/internal/mqtt"
	"sluice/internal/setting"
	"sluice/internal/storage/log"
)

// router gives each message to the sessions and triggers that subscribe to it.
type router struct {
	broker  *Broker
	filters filters
	// quick and targets are scratch buffers. quick has the messages of the present
	// pass that need no commit.
	quick   batch
	targets []target
	// passes and routed count passes and messages.
	passes, routed uint64
}

// publication is a message on its way in.
type publication struct {
	mqtt.Publish
	// from is the publisher's session, if it has one.
	from *session
	// hidden keeps it from every client, and unseen from triggers too.
	hidden, unseen bool
	// forced means that it cannot wait, and goes in past every limit on space.
	forced bool
	// refusal, if set, is the answer that it gets in place of being routed.
	refusal *mqtt.Error
	effect  *Effect
	// stored is its payload in the store, if that was written beforehand.
	stored log.Blob
}

// mustWait is why a publisher has to wait. Nothing of its message was taken.
type mustWait struct{ error }

func (e mustWait) Unwrap() error { return e.error }

// pass is one publisher's run of messages, routed in one hold of the lock.
//
// While nothing durable wants them they go straight to the sessions. From the
// first that must be stored, they all join the open round, so that none of them
// overtakes another.
type pass struct {
	durable bool
	// acks counts the PUBACKs that wait for a commit.
	acks int
	// The disk and each journal are asked for free space once in a pass.
	diskAsked bool
	diskFull  error
}

// targetIndex is a subscriber's place among the targets of the message being routed,
// so that it gets one copy however many of its filters match.
type targetIndex struct {
	// message is the count of routed messages when index was set.
	message uint64
	index   int
}

// target is one copy of the message being routed.
type target struct {
	session *session
	trigger *trigger
	qos     byte
	retain  bool
	ids     mqtt.Properties
	// share is the filter, if it is a shared subscription.
	share string
}

// route hands p to all who subscribe to it, or to none. The error is a mustWait or
// an *mqtt.Error. The caller ends the pass with flush.
func (rt *router) route(pass *pass, p *publication) error {
	b := rt.broker
	targets := rt.match(p)
	if p.Size > 0 {
		if err := rt.checkOversized(p, targets); err != nil {
			return err
		}
	}
	if !p.forced {
		if err := rt.checkLimits(pass, p, targets); err != nil {
			return err
		}
	}
	var expires int64
	if len(p.Props) > 0 {
		if life := lifetime(&p.Message); life > 0 {
			expires = time.Now().Add(life).UnixMilli()
		}
	}
	if len(b.replays.active) > 0 && !p.hidden {
		b.replays.sendAhead(pass, p.Topic)
	}
	if p.Retained {
		if err := b.retain(pass, p, expires); err != nil {
			return err
		}
	}
	if p.effect != nil {
		pass.durable = true
		b.rounds.open.effects = append(b.rounds.open.effects, p.effect)
		b.rounds.open.size += len(p.Payload) + partOverhead
	}
	b.counts.Received++
	if p.stored.ID != 0 {
		targets = b.journalStored(pass, p, targets)
	}
	rt.enqueue(pass, &p.Message, expires, targets)
	return nil
}

// match lists who gets p. The list lasts until the next call.
func (rt *router) match(p *publication) []target {
	rt.routed++
	rt.targets = rt.targets[:0]
	if p.unseen {
		return nil
	}
	hidden := p.hidden || rt.broker.config().hides(p.Topic)
	rt.filters.tree.Match(p.Topic, func(groups []*group) {
		for _, g := range groups {
			if g.name != "" {
				if sub := rt.choose(g, hidden); sub != nil {
					rt.addTarget(sub, p, true)
				}
				continue
			}
			for _, sub := range g.members {
				if sub.session == nil || !hidden && (!sub.NoLocal || sub.session != p.from) {
					rt.addTarget(sub, p, false)
				}
			}
		}
	})
	return rt.targets
}

// choose takes the members of a shared subscription in turn, and passes over
// those who are slow or away while there are others.
func (rt *router) choose(g *group, hidden bool) *subscription {
	b := rt.broker
	var best *subscription
	bestRank := 0
	for i := range g.members {
		sub := g.members[(g.turn+i)%len(g.members)]
		rank := 4
		switch s := sub.session; {
		case s == nil:
		case hidden:
			rank = 0
		case b.queueFull(s):
			rank = 1
		case s.owner == nil:
			rank = 2
		case !b.memory.fits(s):
			rank = 3
		}
		if rank > bestRank {
			best, bestRank = sub, rank
		}
		if rank == 4 {
			break
		}
	}
	if best != nil {
		g.turn = best.index + 1
	}
	return best
}

// addTarget adds a target, or merges sub into its subscriber's. A shared
// subscription gives a session a copy of its own (MQTT 5, 4.8.2).
func (rt *router) addTarget(sub *subscription, p *publication, shared bool) {
	a := &targetIndex{}
	if sub.trigger != nil {
		a = &sub.trigger.targetIndex
	} else if !shared {
		a = &sub.session.targetIndex
	}
	if a.message != rt.routed {
		a.message, a.index = rt.routed, len(rt.targets)
		rt.targets = append(rt.targets, target{session: sub.session, trigger: sub.trigger})
	}
	t := &rt.targets[a.index]
	t.qos = max(t.qos, min(sub.QoS, p.QoS))
	if shared && t.qos > 0 {
		t.share = sub.Filter
	}
	t.retain = t.retain || sub.RetainAsPublished && p.Retained
	if sub.id != 0 {
		t.ids = t.ids.AddUint(mqtt.SubscriptionID, sub.id)
	}
}

// checkOversized lets a message above limits.message through only if that loses
// nothing silently: triggers keep it as a dead letter, but clients cannot.
func (rt *router) checkOversized(p *publication, targets []target) error {
	onlyTriggers := len(targets) > 0 && !p.Retained
	for i := range targets {
		onlyTriggers = onlyTriggers && targets[i].trigger != nil
	}
	if onlyTriggers {
		return nil
	}
	return rt.broker.tooLarge(p.Size)
}

func (b *Broker) tooLarge(size int) *mqtt.Error {
	return refusal(mqtt.PacketTooLarge, "a message of %d bytes is above the limit of %v; send less, or raise limits.message",
		size, setting.Size(b.maxMessage))
}

func refusal(reason mqtt.Reason, format string, args ...any) *mqtt.Error {
	return &mqtt.Error{Reason: reason, Text: fmt.Sprintf(format, args...)}
}

func (rt *router) checkLimits(pass *pass, p *publication, targets []target) error {
	b := rt.broker
	if p.effect != nil && p.effect.Device != "" && b.events != nil {
		if err := b.events.Full(p.effect.Device); err != nil {
			return mustWait{err}
		}
	}
	needsDisk := p.effect != nil || p.Retained && len(p.Payload) > 0
	for i := range targets {
		switch t := &targets[i]; {
		case t.trigger != nil:
			if err := t.trigger.full(rt.passes); err != nil {
				return mustWait{fmt.Errorf("trigger %s takes no messages: %w", t.trigger.Label(), err)}
			}
		case t.qos == 0:
		case b.holdsPublishers(t.session):
			return mustWait{fmt.Errorf("%v are waiting for client %s; let it take them, discard them with `sluice session end %d`, or raise broker.limits.queue",
				setting.Size(t.session.waiting()), t.session.label, t.session.key)}
		default:
			needsDisk = needsDisk || b.mustStore(t)
		}
	}
	if needsDisk {
		if err := b.diskFull(pass); err != nil {
			return mustWait{err}
		}
	}
	return nil
}

func (b *Broker) diskFull(pass *pass) error {
	if !pass.diskAsked {
		pass.diskAsked, pass.diskFull = true, b.full()
	}
	return pass.diskFull
}

func (b *Broker) mustStore(t *target) bool {
	return t.qos > 0 && t.session.persistent() || !b.memory.fits(t.session)
}

// enqueue gives m to its targets. The caller has checked the limits for QoS 1 and 2.
func (rt *router) enqueue(pass *pass, m *message.Message, expires int64, targets []target) {
	b := rt.broker
	sessions := targets[:0]
	for i := range targets {
		t := &targets[i]
		if t.trigger != nil {
			pass.durable = true
			b.journal(t.trigger, m, t.qos, false)
			continue
		}
		if b.mustStore(t) {
			if t.qos == 0 && t.session.owner == nil {
				continue
			}
			if t.qos == 0 && (b.queueFull(t.session) || b.diskFull(pass) != nil) {
				b.counts.Dropped++
				t.session.dropped++
				continue
			}
			pass.durable = true
		}
		sessions = append(sessions, *t)
	}
	if pass.durable {
		b.rounds.commitInTime()
	}
	if len(sessions) == 0 {
		return
	}
	batch := &rt.quick
	if pass.durable {
		batch = &b.rounds.open.batch
	}
	offset := len(batch.data)
	batch.data = appendTimed(batch.data, m, expires)
	size := len(batch.data) - offset
	for i := range sessions {
		t := &sessions[i]
		slot := &t.session.quick
		if pass.durable {
			slot = &t.session.open
		}
		if *slot == nil {
			if pass.durable && t.session.stored == 0 {
				t.session.progressed = time.Now()
			}
			*slot = &part{session: t.session}
			batch.parts = append(batch.parts, *slot)
		}
		p := *slot
		p.add(offset, size, t)
		p.stored = p.stored || t.qos > 0 && t.session.persistent()
	}
}

// batch is a blob and its parts, while they are being filled.
type batch struct {
	data  []byte
	parts []*part
}

// flush ends a pass. It must come before the lock is released.
func (rt *router) flush() {
	rt.passes++
	if len(rt.quick.parts) == 0 {
		return
	}
	shared := &blob{data: bytes.Clone(rt.quick.data)}
	for _, p := range rt.quick.parts {
		s := p.session
		s.quick, p.blob = nil, shared
		if s.owner != nil {
			rt.broker.memory.push(s, p)
			s.owner.wake()
		}
	}
	clear(rt.quick.parts)
	rt.quick = batch{data: emptied(rt.quick.data, roundSize), parts: rt.quick.parts[:0]}
}

// emptied gives buf for use again, unless it has grown past keep bytes.
func emptied(buf []byte, keep int) []byte {
	if cap(buf) > keep {
		return nil
	}
	return buf[:0]
}
