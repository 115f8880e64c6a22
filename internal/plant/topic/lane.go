package topic

import (
	"fmt"
	"sync/atomic"
	"time"

	"sluice/internal/message"
	"sluice/internal/schedule"
)

const (
	// A lane is full at this many publications or bytes of payload. Its topics
	// then keep only their latest value, as they do while it is down.
	maxQueued = 1 << 16
	maxBytes  = 16 << 20
	// retryAfter is the pause after a failure that leaves the connection up.
	retryAfter = time.Second
)

// Peer is what a connection knows of its broker.
type Peer struct {
	Address  string
	Port     int
	ClientID string
	// Old means that it speaks MQTT 3.1 or 3.1.1.
	Old bool
	// Error is why the connection is down.
	Error string
}

// lane is the queue that orders the publications of one connection. One batch is under way at a
// time, while the next fills.
type lane struct {
	name        string
	table       *Table
	topics      []*Topic
	will, birth *message.Publication
	peer        atomic.Pointer[Peer]

	up          bool
	downBecause string
	// session counts the connects, to tell the answers of an earlier one.
	session uint64
	// birthDue means that this session's birth message has not been published yet, and
	// topicsAcked that the broker has answered the topics that must come before it.
	birthDue, topicsAcked bool

	next     *Batch
	underWay *Batch
	// held has the topics whose latest value is still to be published.
	held  []*Topic
	retry *schedule.Timer
	// obsolete has the retained messages to delete: those of topics that have left the
	// config, or whose payload cannot be made.
	obsolete map[string]bool
	retained Retained
	// The size of the last batch, which is the initial capacity of the next.
	lastCount, lastBytes int
}

// Batch is publications for one connection, to be sent in order.
type Batch struct {
	Connection   string
	Publications []message.Publication
	// Started is the steady time at which it was taken.
	Started time.Duration

	lane     *lane
	session  uint64
	broker   string
	topics   []*Topic // of each publication; nil for a birth or a deletion
	payloads []byte
	birth    bool
}

func (b *Batch) add(t *Topic, p message.Publication) {
	b.topics, b.Publications = append(b.topics, t), append(b.Publications, p)
}

// Topic is the name of the topic behind a publication, or empty if it has none.
func (b *Batch) Topic(i int) string {
	if b.topics[i] == nil {
		return ""
	}
	return b.topics[i].name
}

func (l *lane) filling() *Batch {
	if l.next == nil {
		l.next = &Batch{
			Connection: l.name, lane: l, payloads: make([]byte, 0, l.lastBytes),
			Publications: make([]message.Publication, 0, l.lastCount), topics: make([]*Topic, 0, l.lastCount),
		}
	}
	return l.next
}

// filled reports whether the next batch has reached one part in n of the limits.
func (l *lane) filled(n int) bool {
	return l.next != nil && (len(l.next.topics) >= maxQueued/n || len(l.next.payloads) >= maxBytes/n)
}

func (l *lane) open() bool { return l.up && !l.filled(1) && !l.retry.IsSet() }

func (l *lane) hold(t *Topic) {
	if !t.held && !t.gone {
		t.held, l.held = true, append(l.held, t)
	}
}

// release queues the latest value of each held topic.
func (l *lane) release() {
	for len(l.held) > 0 && l.open() {
		t := l.held[0]
		l.held = l.held[1:]
		if t.held && !t.gone {
			_ = t.queue() // the topic's state has the failure
		}
	}
}

// drop gives up publications, whose topics are then held, to publish their latest value later.
func (l *lane) drop(b *Batch, from int) {
	if b == nil {
		return
	}
	for i, t := range b.topics[from:] {
		if t != nil && t.held {
			t.merged++
		} else if t != nil {
			l.hold(t)
		} else if !b.birth {
			l.obsolete[b.Publications[from+i].Topic] = true
		}
	}
}

func (l *lane) connect(up bool) {
	l.up, l.birthDue, l.topicsAcked = up, up, false
	l.session++
	l.retry.Stop()
	l.drop(l.next, 0)
	l.next = nil
	if up {
		l.findObsolete()
	}
	for _, t := range l.topics {
		t.reconnect()
	}
}

// take gives the next batch, if there is one and it may go now.
func (l *lane) take() *Batch {
	if l.underWay != nil || !l.up || l.retry.IsSet() {
		return nil
	}
	l.release()
	for i := 0; i < len(l.topics) && len(l.obsolete) > 0; i++ {
		if t := l.topics[i]; t.config.Retain && !t.payloadFailed {
			delete(l.obsolete, t.config.Topic)
		}
	}
	for path := range l.obsolete {
		l.filling().add(nil, message.Publication{Topic: path, QoS: 1, Retain: true})
	}
	clear(l.obsolete)
	b, empty := l.next, l.next == nil || len(l.next.topics) == 0
	switch {
	case l.birthDue && l.birth != nil && (l.topicsAcked || empty):
		// It waits for the answers, not just for its turn: a broker may pass on
		// a QoS 2 message only when its exchange ends (MQTT 5, 4.3.3).
		b = &Batch{Connection: l.name, lane: l, birth: true}
		b.add(nil, *l.birth)
	case empty:
		return nil
	default:
		l.next, l.lastCount, l.lastBytes = nil, len(b.topics), len(b.payloads)
	}
	l.underWay, b.session, b.broker, b.Started = b, l.session, l.retained.Broker, l.table.timers.Now().Steady
	return b
}

// finish takes the broker's answers, and gives the first failure.
func (l *lane) finish(b *Batch, report message.Report) (first error) {
	l.underWay = nil
	fail := func(i int, err error) {
		if first == nil {
			first = fmt.Errorf("connection %s, topic %s: %w", l.name, b.Publications[i].Topic, err)
		}
		if t := b.topics[i]; t != nil && !t.gone {
			t.fail(err.Error())
		}
	}
	refused := report.Refused
	for i, t := range b.topics[:report.Done] {
		if len(refused) > 0 && refused[0].Index == i {
			fail(i, refused[0].Err)
			if t != nil && b.session != l.session {
				t.hangUps++
			} else if t != nil {
				t.hangUpWindowEnd = l.table.timers.Now().Steady + hangUpWindow
			}
			refused = refused[1:]
			continue
		}
		if b.Publications[i].Retain && !b.birth && b.broker == l.retained.Broker {
			l.recordRetained(&b.Publications[i])
		}
		if t != nil && !t.gone {
			t.succeed(&b.Publications[i])
		}
	}
	done := report.Done
	if report.Err != nil && done < len(b.topics) {
		fail(done, report.Err)
		severity := message.Sort(report.Err).Severity
		if t := b.topics[done]; t != nil && severity == message.IsFault {
			t.hangUps++
		}
		if t := b.topics[done]; severity == message.IsRejection || t != nil && t.hangUps >= maxHangUps {
			done++
		} else if l.up && b.session == l.session {
			l.retry.Set(l.table.timers.Now().Steady + retryAfter)
		}
	}
	l.drop(b, done)
	if b.session == l.session && done == len(b.topics) {
		l.topicsAcked = l.topicsAcked || len(l.held) == 0
		l.birthDue = l.birthDue && !b.birth
	}
	return first
}
