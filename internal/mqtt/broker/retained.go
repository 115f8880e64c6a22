package broker

import (
	"iter"
	"strings"
	"sync/atomic"
	"time"

	"github.com/tidwall/btree"

	"sluice/internal/clock"
	"sluice/internal/message"
	"sluice/internal/mqtt"
)

// maxLevels is the most levels in a filter or a retained topic.
const maxLevels = 64

func tooDeep(topic string) bool { return strings.Count(topic, "/") >= maxLevels }

// retainedMessage is the message that a topic retains.
type retainedMessage struct {
	message.Message
	expires int64
	// blob is the stored form, which Message points into.
	blob
	// replayed is replays.started as of the last publication on the topic.
	// The replays up to that number owe nothing for this topic.
	replayed uint64
}

func readRetained(data []byte) (*retainedMessage, error) {
	r := &retainedMessage{blob: blob{data: data}}
	var err error
	r.expires, err = readTimed(data, &r.Message)
	return r, err
}

// retained holds every retained message in memory; the store has a copy.
type retained struct {
	// tree is sorted by topic, so that a scan can stop and go on later.
	tree btree.Map[string, *retainedMessage]
	size atomic.Int64
	// expiring has the messages that expire, and swept is when they were last checked.
	expiring map[*retainedMessage]struct{}
	swept    time.Time
	clock    *clock.History
}

// set makes topic retain m, or nothing if m is nil.
func (r *retained) set(topic string, m *retainedMessage) {
	if old, ok := r.tree.Get(topic); ok {
		r.size.Add(-int64(len(old.data)))
		delete(r.expiring, old)
		// The key points into the old message, and would keep that in memory.
		r.tree.Delete(topic)
	}
	if m == nil {
		return
	}
	r.tree.Set(topic, m)
	r.size.Add(int64(len(m.data)))
	if m.expires != 0 {
		r.expiring[m] = struct{}{}
	}
}

// scan visits the topics that may match filter, in order, starting at from. The
// message is nil where the topic does not match after all, or has expired.
func (r *retained) scan(filter, from string) iter.Seq2[string, *retainedMessage] {
	return func(yield func(string, *retainedMessage) bool) {
		cursor := r.tree.Iter()
		for more := cursor.Seek(from); more; {
			topic, m := cursor.Key(), cursor.Value()
			matches := mqtt.Match(filter, topic)
			if !matches || expired(r.clock, &m.Message, m.expires) {
				m = nil
			}
			if !yield(topic, m) {
				return
			}
			if matches {
				more = cursor.Next()
			} else {
				next := nextCandidate(filter, topic)
				more = next != "" && cursor.Seek(next)
			}
		}
	}
}

// nextCandidate is for a topic that filter does not match. It gives a later text
// such that no topic in between matches, or "" if no later topic does.
func nextCandidate(filter, topic string) string {
	// prefix is the levels of topic that match so far, each with its slash.
	prefix := ""
	for want := range strings.SplitSeq(filter, "/") {
		level, _, deeper := strings.Cut(topic[len(prefix):], "/")
		if want == "#" || !deeper && (want == "+" || want == level) {
			return topic + "\x00"
		}
		if want == "+" || want == level {
			prefix = topic[:len(prefix)+len(level)+1]
			continue
		}
		for _, candidate := range [...]string{prefix + want, prefix + want + "/"} {
			if topic < candidate {
				return candidate
			}
		}
		break
	}
	if prefix == "" {
		return ""
	}
	// Nothing more under prefix matches. "0" is the character after the slash.
	return prefix[:len(prefix)-1] + "0"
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
			b.warn("a message was not retained", "topic", b.shown(p.Topic), "error", err)
			return nil
		}
		if err != nil {
			return err
		}
		m.replayed = b.replays.started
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
	b.rounds.open.retained[topic] = m
	b.rounds.open.size += partOverhead
	if m != nil {
		b.rounds.open.size += len(m.data)
	}
	b.rounds.commitLater()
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
		for old := range r.expiring {
			if expired(r.clock, &old.Message, old.expires) {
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
