package broker

import (
	"strings"
	"sync/atomic"
	"time"

	"sluice/internal/message"
	"sluice/internal/mqtt"
)

// maxLevels bounds the memory that one filter or retained topic takes in a tree.
const maxLevels = 64

func tooDeep(topic string) bool { return strings.Count(topic, "/") >= maxLevels }

// retainedMessage is the message that a topic retains.
type retainedMessage struct {
	message.Message
	expires int64
	// data is the stored form, which Message points into.
	data []byte
}

func readRetained(data []byte) (*retainedMessage, error) {
	r := &retainedMessage{data: data}
	var err error
	r.expires, err = readTimed(data, &r.Message)
	return r, err
}

// retained holds every retained message in memory; the store has a copy.
type retained struct {
	tree mqtt.Tree[*retainedMessage]
	size atomic.Int64
	// mortal has those that expire, and swept is when they were last looked over.
	mortal map[*retainedMessage]struct{}
	swept  time.Time
}

// set makes topic retain m, or nothing if m is nil.
func (r *retained) set(topic string, m *retainedMessage) {
	if old, ok := r.tree.Get(topic); ok {
		r.size.Add(-int64(len(old.data)))
		delete(r.mortal, old)
	}
	if m == nil {
		r.tree.Delete(topic)
		return
	}
	r.tree.Set(topic, m)
	r.size.Add(int64(len(m.data)))
	if m.expires != 0 {
		r.mortal[m] = struct{}{}
	}
}

// get gives what topic retains, unless that has expired.
func (r *retained) get(topic string) *retainedMessage {
	if m, ok := r.tree.Get(topic); ok && !expired(m.expires) {
		return m
	}
	return nil
}

// topics lists those that match filter. A shared subscription gets no retained
// messages (MQTT 5, 4.8.2).
func (r *retained) topics(filter string) []string {
	var topics []string
	if group, _ := mqtt.SplitShare(filter); group == "" {
		r.tree.Select(filter, func(m *retainedMessage) { topics = append(topics, m.Topic) })
	}
	return topics
}

// retain makes p its topic's retained message.
func (b *Broker) retain(pass *pass, p *publication, expires int64) error {
	old, had := b.retained.tree.Get(p.Topic)
	switch {
	case len(p.Payload) > 0:
		m, err := readRetained(appendTimed(nil, &p.Message, expires))
		if err == nil {
			err = b.checkRetainable(m)
		}
		if err != nil && (p.forced || p.QoS == 0 && p.from != nil) {
			// Its publisher cannot be told, and its subscribers still want it.
			b.counts.Refused++
			b.warn("a message was not retained", "topic", shown(p.Topic), "error", err)
			return nil
		}
		if err != nil {
			return err
		}
		b.setRetained(m.Topic, m)
	case had:
		b.setRetained(old.Topic, nil)
	}
	// Clearing a topic that is already clear in memory may still await a commit.
	pass.durable = pass.durable || p.QoS > 0
	return nil
}

func (b *Broker) setRetained(topic string, m *retainedMessage) {
	b.retained.set(topic, m)
	b.open.retained[topic] = m
	if b.open.size += partOverhead; m != nil {
		b.open.size += len(m.data)
	}
	b.soon()
}

func (b *Broker) checkRetainable(m *retainedMessage) error {
	if tooDeep(m.Topic) {
		return refusal(mqtt.BadTopic, "a retained topic may have at most %d levels", maxLevels)
	}
	r, limits := &b.retained, &b.config().Limits
	fits := func() bool {
		if old, had := r.tree.Get(m.Topic); had {
			more := int64(len(m.data) - len(old.data))
			return more <= 0 || r.size.Load()+more <= int64(limits.RetainedSize)
		}
		return r.tree.Len() < limits.Retained && r.size.Load()+int64(len(m.data)) <= int64(limits.RetainedSize)
	}
	if !fits() && time.Since(r.swept) > time.Second {
		r.swept = time.Now()
		for old := range r.mortal {
			if expired(old.expires) {
				b.setRetained(old.Topic, nil)
			}
		}
	}
	if fits() {
		return nil
	}
	return refusal(mqtt.QuotaExceeded, "the broker retains at most %d messages and %v; clear some, or raise broker.limits.retained or retained_size",
		limits.Retained, limits.RetainedSize)
}

// sendRetained queues the retained messages of topics for a new subscription,
// until it has queued a round's worth, and gives the topics that are left. Each
// is read only now, so none follows a newer message on its topic.
func (b *Broker) sendRetained(pass *pass, sub *subscription, topics []string) []string {
	var ids mqtt.Properties
	if sub.id != 0 {
		ids = ids.AddUint(mqtt.SubscriptionID, sub.id)
	}
	for size := 0; len(topics) > 0 && size < roundSize; topics = topics[1:] {
		m := b.retained.get(topics[0])
		switch {
		case m == nil || b.config().hides(m.Topic):
		case b.queueFull(sub.session):
			b.counts.Dropped++
		default:
			size += len(m.data)
			b.targets = append(b.targets[:0], target{session: sub.session, qos: min(sub.QoS, m.QoS), retain: true, ids: ids})
			b.hand(pass, &m.Message, m.expires, b.targets)
		}
	}
	return topics
}
