package topic

import (
	"cmp"
	"sync/atomic"

	"github.com/google/uuid"

	"sluice/internal/expression"
	"sluice/internal/input/event"
	"sluice/internal/message"
	"sluice/internal/schedule"
	"sluice/internal/setting"
)

// Table holds all topics. Topic may be called from any goroutine at any
// time; the other methods belong to one at a time.
type Table struct {
	topics atomic.Pointer[map[string]*Topic]
	order  []*Topic
	lanes  []*lane
	timers *schedule.Queue
	scope  expression.Scope
	// space makes the topics' UUIDs differ from those of another Sluice.
	space uuid.UUID
	woken []*Topic
	sent  sent
	// version rises when a topic's attributes change.
	version, retainedVersion uint64
}

// NewTable makes an empty table. Its topics' UUIDs follow from id and their names.
func NewTable(timers *schedule.Queue, scope expression.Scope, id string) *Table {
	t := &Table{timers: timers, scope: scope, space: uuid.NewSHA1(uuid.NameSpaceURL, []byte("sluice:"+id))}
	t.topics.Store(&map[string]*Topic{})
	return t
}

// Load makes the table hold these checked topics, and Link must follow. Those
// whose config is the same go on undisturbed.
func (t *Table) Load(configs setting.Map[Config], connections []Connection) {
	lanes := t.loadLanes(connections)
	old, topics, order := *t.topics.Load(), make(map[string]*Topic, len(configs)), make([]*Topic, len(configs))
	for i := range configs {
		name, c := configs[i].Name, &configs[i].Value
		topic := old[name]
		if topic == nil || topic.lane != lanes[c.Connection] || topic.config.scheduled != c.scheduled ||
			topic.config.Fingerprint() != c.Fingerprint() {
			topic = t.start(name, c, lanes[c.Connection])
		}
		topic.lane.topics = append(topic.lane.topics, topic)
		topics[name], order[i] = topic, topic
	}
	for _, topic := range t.order {
		if topics[topic.name] == topic {
			continue
		}
		// Left at the broker, its value would pass for fresh for ever.
		topic.stop()
		if topic.config.Retain && topic.count > 0 {
			topic.lane.obsolete[topic.config.Topic] = true
		}
	}
	for _, topic := range order {
		if topic.config.Retain {
			delete(topic.lane.obsolete, topic.config.Topic)
		}
	}
	t.topics.Store(&topics)
	t.order = order
	t.version++
}

func (t *Table) loadLanes(connections []Connection) map[string]*lane {
	lanes, kept := make(map[string]*lane, len(connections)), make([]*lane, len(connections))
	for i, c := range connections {
		l := t.lane(c.Name)
		if l == nil {
			l = &lane{name: c.Name, table: t, obsolete: map[string]bool{}, retry: t.timers.Timer(func() {})}
			l.describe(Peer{})
		}
		l.topics, l.birth, l.will = nil, nil, c.Lifetime.WillMessage()
		if c.Lifetime != nil {
			l.birth = c.Lifetime.birth
		}
		if l.will != nil {
			delete(l.obsolete, l.will.Topic)
		}
		lanes[c.Name], kept[i] = l, l
	}
	t.lanes = kept
	return lanes
}

func (t *Table) start(name string, c *Config, l *lane) *Topic {
	topic := &Topic{name: name, table: t, config: c, lane: l, uuid: uuid.NewSHA1(t.space, []byte(name)).String()}
	if c.Schedule.Timed() {
		topic.timers = t.timers.Start(&c.Schedule, topic.Wake)
	}
	topic.updateState()
	if c.onConnect {
		l.hold(topic)
	}
	return topic
}

func (t *Table) lane(connection string) *lane {
	for _, l := range t.lanes {
		if l.name == connection {
			return l
		}
	}
	return nil
}

// Listen puts the topics' own listeners on a new bus.
func (t *Table) Listen(bus *event.Bus) {
	for _, topic := range t.order {
		topic.config.Schedule.Listen(bus, topic)
	}
}

// Link finds the topics' events on a bus that has all its listeners.
func (t *Table) Link(bus *event.Bus) {
	for _, topic := range t.order {
		element := event.Element{Kind: event.Topics, Name: topic.name}
		topic.published = bus.Signal(element.Event(event.Published))
		topic.stateChanged = bus.Signal(element.Event(event.StateChanged))
	}
}

// Connect says that a connection has come up or gone down.
func (t *Table) Connect(connection string, up bool, peer Peer) {
	if l := t.lane(connection); l != nil {
		l.describe(peer)
		l.connect(up)
	}
}

// Describe updates a connection's address and error, without changing whether it is up.
func (t *Table) Describe(connection string, peer Peer) {
	if l := t.lane(connection); l != nil && *l.peer.Load() != peer {
		l.describe(peer)
		for _, topic := range l.topics {
			topic.updateState()
		}
	}
}

func (l *lane) describe(peer Peer) {
	if was := l.peer.Swap(&peer); was != nil && (was.Address != peer.Address || was.Port != peer.Port) {
		clear(l.obsolete) // this broker's retained messages are not ours to delete
	}
	l.table.version++
	l.downBecause = "connection " + l.name + ": " + cmp.Or(peer.Error, "not connected yet")
}

// Publish is a pipeline's task. It fails only if the payload cannot be made.
func (t *Table) Publish(name string) error { return (*t.topics.Load())[name].publish() }

// Flush publishes the topics that were woken, and reports whether there were any.
func (t *Table) Flush() bool {
	for i := 0; i < len(t.woken); i++ {
		if topic := t.woken[i]; topic.woken && !topic.gone {
			_ = topic.publish() // the topic's state has the failure
		}
	}
	some := len(t.woken) > 0
	t.woken = t.woken[:0]
	return some
}

// EndPauses is for a stop: what waits for min_interval goes out at once.
func (t *Table) EndPauses() {
	for _, topic := range t.order {
		if topic.pause.IsSet() && topic.hangUps < maxHangUps {
			topic.lane.hold(topic)
		}
	}
}

// Batches starts those that may go now. Each must be given back to Finish.
func (t *Table) Batches() []*Batch {
	var batches []*Batch
	for _, l := range t.lanes {
		if b := l.take(); b != nil {
			batches = append(batches, b)
		}
	}
	return batches
}

// Finish takes the broker's answers to a batch, and gives the first failure.
func (t *Table) Finish(b *Batch, report message.Report) error { return b.lane.finish(b, report) }

// Congested gives the newest batch under way behind which many publications wait, or
// nil. Whoever sets points can wait for its answer, so that none has to be merged.
func (t *Table) Congested() (newest *Batch) {
	for _, l := range t.lanes {
		if b := l.underWay; b != nil && l.filled(8) && (newest == nil || b.Started > newest.Started) {
			newest = b
		}
	}
	return newest
}
