package point

import (
	"log/slog"
	"sync/atomic"

	"sluice/internal/expression"
	"sluice/internal/input/event"
	"sluice/internal/plant/source"
	"sluice/internal/schedule"
	"sluice/internal/setting"
)

// Table holds all points. Point may be called from any goroutine at any time;
// the other methods belong to one at a time.
type Table struct {
	points atomic.Pointer[map[string]*Point]
	order  []*Point
	timers *schedule.Queue
	scope  expression.Scope
	change change
	// firing is the point whose events are being fired, or nil.
	firing *Point
	// version is that of the newest reading.
	version uint64

	// OnChange, if it is set, is called with each `changed` event. It must not wait.
	OnChange func(name string, now *expression.Reading)

	// dirty has the points to compute, by their depth.
	dirty      [][]*Point
	dirtyCount int

	// Environment is what clients are opened with. Fill it in before the first I/O.
	Environment source.Environment
	servers     map[string]*server
	// pollsDue has the servers with a poll that is due, and subscribing says that a
	// subscription may be.
	pollsDue    []*server
	subscribing bool
	retired     []source.Client
}

// NewTable makes an empty table. Computed points read their inputs through
// scope, which must answer for this table's points.
func NewTable(timers *schedule.Queue, scope expression.Scope) *Table {
	t := &Table{timers: timers, scope: scope, servers: map[string]*server{}}
	t.Environment = source.Environment{Points: scope.Points, Topics: scope.Topics, Logger: slog.New(slog.DiscardHandler)}
	t.points.Store(&map[string]*Point{})
	return t
}

// Point gives the present reading.
func (t *Table) Point(name string) expression.Reading {
	if p := t.find(name); p != nil {
		return p.reading.Load().Reading
	}
	return expression.Reading{Quality: Bad, Error: ErrUnknown.Error()}
}

func (t *Table) find(name string) *Point { return (*t.points.Load())[name] }

// Load makes the table hold these checked points, and Link must follow. Those
// whose config is the same go on undisturbed, and all keep their values. A new
// one starts from its value in saved, if it has one.
func (t *Table) Load(configs setting.Map[Config], saved map[string]expression.Reading) {
	points, order := make(map[string]*Point, len(configs)), make([]*Point, len(configs))
	for i := range configs {
		name, c := configs[i].Name, &configs[i].Value
		p := t.find(name)
		if p == nil {
			p = t.newPoint(name, c, saved)
		}
		if p.config == nil || p.config.Fingerprint() != c.Fingerprint() || p.config.binding.Key != c.binding.Key {
			p.stop()
			p.start(c)
		}
		p.dependents, p.depth, p.readBack = nil, -1, c.readBack
		points[name], order[i] = p, p
	}
	for _, p := range t.order {
		if points[p.name] == nil {
			p.stop()
		}
	}
	t.points.Store(&points)
	t.order = order
	t.regroup()
	t.orderComputed()
}

func (t *Table) newPoint(name string, c *Config, saved map[string]expression.Reading) *Point {
	p := &Point{name: name, table: t}
	if last, ok := saved[name]; ok && c.Compute == nil {
		last.Quality, last.Error = Stale, "no update since Sluice started"
		p.reported, p.saved = last.Value, p.store(last)
	} else {
		p.store(expression.Reading{Quality: Bad, Error: noValue})
	}
	return p
}

func (p *Point) start(c *Config) {
	p.config = c
	if r := p.reading.Load().Reading; r.Unit != c.Unit {
		r.Unit = c.Unit
		p.store(r)
	}
	if p.reading.Load().Quality == Good {
		p.watchAge()
	}
	if c.Polled() {
		p.server = p.table.serverOf(c)
	}
	if c.subscribed {
		p.server.resubscribe = true
	} else if c.Polled() {
		// The first value should not wait for a period that may be hours long.
		p.requestRead()
	}
	if c.Schedule.Timed() {
		p.timers = p.table.timers.Start(&c.Schedule, p.Wake)
	}
	p.dirty = c.compute != nil
}

func (p *Point) stop() {
	p.timers.Stop()
	p.staleTimer.Stop()
	if p.server != nil {
		p.server.users--
		p.server.resubscribe = p.server.resubscribe || p.config.subscribed
	}
	p.config, p.timers, p.server, p.request = nil, nil, nil, nil
}

// Listen puts the points' own listeners on a new bus.
func (t *Table) Listen(bus *event.Bus) {
	for _, p := range t.order {
		p.config.Schedule.Listen(bus, p)
		if p.config.compute == nil {
			continue
		}
		for _, m := range p.config.compute.Modules() {
			device := event.Element{Kind: event.Devices, Name: m.Device}
			bus.Listen(device.Event(m.Name+"."+event.Changed), p)
		}
	}
}

// Link finds the points' events on a bus that has all its listeners.
func (t *Table) Link(bus *event.Bus) {
	for _, p := range t.order {
		p.link(bus)
	}
}

// Get describes one point.
func (t *Table) Get(name string) (Status, error) {
	if p := t.find(name); p != nil {
		return p.status(), nil
	}
	return Status{}, unknown(name)
}

// Status describes all points.
func (t *Table) Status() map[string]Status {
	all := make(map[string]Status, len(t.order))
	for _, p := range t.order {
		all[p.name] = p.status()
	}
	return all
}

// Readings gives the present readings of the points whose config matches.
func (t *Table) Readings(matches func(*Config) bool) []*Reading {
	var all []*Reading
	for _, p := range t.order {
		if matches(p.config) {
			all = append(all, p.reading.Load())
		}
	}
	return all
}

// Wake asks for the point to be computed or polled.
func (p *Point) Wake() {
	switch t := p.table; {
	case p.server != nil:
		if p.request != nil {
			p.overruns++
		}
		p.requestRead()
	case !p.dirty:
		p.dirty = true
		t.dirty[p.depth] = append(t.dirty[p.depth], p)
		t.dirtyCount++
	}
}
