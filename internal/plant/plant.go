package plant

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"sluice/internal/expression"
	"sluice/internal/input/event"
	"sluice/internal/message"
	"sluice/internal/plant/pipeline"
	"sluice/internal/plant/point"
	"sluice/internal/plant/topic"
	"sluice/internal/schedule"
	"sluice/internal/storage/log"
)

// Publisher is a connection, or the embedded broker.
type Publisher interface {
	// Publish sends in order, and reports an outage while it is down.
	Publish(ctx context.Context, batch []message.Publication) message.Report
}

// Options is what a plant needs from the engine.
type Options struct {
	// Backend keeps the points' last values.
	Backend log.Backend
	// ID names this Sluice for good. The topics' UUIDs follow from it.
	ID string
	// DataDir is where the clients of servers may keep files.
	DataDir string
	// OnChange, if it is set, is called within the step in which a point changes. It must not wait.
	OnChange func(name string, now *expression.Reading)
	// Modules may be nil.
	Modules Modules
	Logger  *slog.Logger
}

// Plant runs points, topics and pipelines. It is safe for concurrent use. Locks are taken
// in this order: setTurn or Node.mu, then Plant.mu, then readings.mu. The ledger's and
// the saver's are never taken under Plant.mu.
type Plant struct {
	started time.Time
	saver   *point.Saver
	backend log.Backend
	ledger  ledger
	logger  *slog.Logger
	// Each of these wakes a goroutine of Run: rearm when an earlier timer is set, polled
	// when servers have given values to save, fenced when another node has taken over.
	rearm, polled, fenced chan struct{}

	// retainedChanged holds a signal that the retained topics may have changed, and
	// retainedSaved is their version on disk.
	retainedChanged chan struct{}
	retainedSaved   uint64

	// setTurn lets one setAll go at a time. It guards unfinishedSet, which waits for the
	// commit of an earlier setAll that gave up.
	setTurn       chan struct{}
	unfinishedSet func(context.Context) error

	mu   sync.Mutex
	core *core
	run  *run // nil unless the plant is running
	// alarm is the steady time for which Run has set its timer.
	alarm      time.Duration
	publishers map[string]Publisher
	feeds      map[string]*feed
	// pending collects the commits of the step that is being made, if its cause
	// waits for them.
	pending  *pendingCommit
	readings readings
	// answered is closed, and replaced, whenever a broker has answered a batch.
	answered chan struct{}
	// changed is nil unless another node is waiting, and is closed at the next change.
	changed chan struct{}
}

// Open builds the plant from a checked config, with the points' last values.
func Open(ctx context.Context, config *Config, o Options) (*Plant, error) {
	p := &Plant{
		started: time.Now(), logger: o.Logger, publishers: map[string]Publisher{}, answered: make(chan struct{}),
		rearm: make(chan struct{}, 1), polled: make(chan struct{}, 1), fenced: make(chan struct{}, 1),
		backend: o.Backend, retainedChanged: make(chan struct{}, 1),
		ledger: ledger{backend: o.Backend}, setTurn: make(chan struct{}, 1), readings: readings{lent: map[*feed]struct{}{}},
	}
	p.core = newCore(p.now(), o.ID, o.Modules)
	p.core.points.Environment.DataDir, p.core.points.Environment.Logger = o.DataDir, o.Logger
	p.core.points.OnChange = o.OnChange
	values, err := o.Backend.Log(ctx, "points/values")
	if err != nil {
		return nil, fmt.Errorf("opening the points' last values: %w", err)
	}
	var saved map[string]expression.Reading
	if p.saver, saved, err = point.OpenSaver(ctx, values, p.core.points); err != nil {
		return nil, err
	}
	p.core.load(config, saved)
	if err := p.restoreRetained(ctx); err != nil {
		return nil, err
	}
	return p, nil
}

func (p *Plant) now() schedule.Time {
	now := time.Now()
	return schedule.Time{Wall: now.UnixNano(), Steady: now.Sub(p.started)}
}

// step makes a change at the present time, and starts the I/O that follows.
func (p *Plant) step(change func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	version := p.core.version()
	p.core.advance(p.now())
	change()
	p.core.settle()
	p.dispatch()
	if p.changed != nil && p.core.version() != version {
		close(p.changed)
		p.changed = nil
	}
}

// Reload takes a new checked config. Only what differs restarts, and every
// point keeps its value.
func (p *Plant) Reload(config *Config) {
	p.step(func() { p.core.load(config, nil) })
}

// Connect says that a connection has come up or gone down, and fires its events.
// It never waits for a broker. That a publisher has gone down is ignored unless
// it is the one that came up last.
func (p *Plant) Connect(connection string, through Publisher, up bool, peer topic.Peer) {
	p.step(func() {
		switch {
		case up:
			p.publishers[connection] = through
		case p.publishers[connection] == through:
			delete(p.publishers, connection)
		default:
			return
		}
		p.core.connect(connection, up, peer)
	})
}

// Describe updates a connection's address and error, without changing whether it is up.
func (p *Plant) Describe(connection string, peer topic.Peer) {
	p.step(func() { p.core.topics.Describe(connection, peer) })
}

// Emit fires an event of an element that is not the plant's own.
func (p *Plant) Emit(name event.Name, body event.Body) {
	p.step(func() { p.core.bus.Signal(name).Fire(body) })
}

// Reader is for expressions.
func (p *Plant) Reader() *Reader { return &p.core.Reader }

// BetweenSteps calls read while no point changes.
func (p *Plant) BetweenSteps(read func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	read()
}

// Get describes one point. Its error wraps point.ErrUnknown.
func (p *Plant) Get(name string) (point.Status, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.core.points.Get(name)
}

// Status is the plant's part of `sluice status`.
type Status struct {
	Servers   map[string]point.ServerStatus `json:"servers"`
	Topics    map[string]topic.Status       `json:"topics"`
	Points    map[string]point.Status       `json:"points"`
	Pipelines map[string]pipeline.Status    `json:"pipelines"`
	// EventsDropped counts, by trigger, the events that a full journal has cost.
	EventsDropped map[string]uint64 `json:"events_dropped,omitempty"`
}

// Status describes every element.
func (p *Plant) Status() Status {
	p.mu.Lock()
	defer p.mu.Unlock()
	s := Status{
		Topics: p.core.topics.Status(), Points: p.core.points.Status(), Pipelines: p.core.pipelines.Status(),
		EventsDropped: map[string]uint64{},
	}
	s.Servers = p.core.points.ServerStatus(p.core.config.Servers)
	for trigger, f := range p.feeds {
		if n := f.events.Dropped(); n > 0 {
			s.EventsDropped[trigger] = n
		}
	}
	return s
}
