package point

import (
	"cmp"
	"fmt"
	"math"
	"strings"
	"sync/atomic"
	"time"

	"sluice/internal/expression"
	"sluice/internal/health"
	"sluice/internal/input/event"
	"sluice/internal/schedule"
	"sluice/internal/value"
)

// The qualities of a value.
const (
	Good  = "good"
	Stale = "stale"
	Bad   = "bad"
)

// noValue is the error that a point starts with.
const noValue = "it has had no value yet"

// Reading is a point at one moment. It never changes, so expressions read it
// without a lock.
type Reading struct {
	expression.Reading
	point *Point
	// version rises with each reading in the table.
	version uint64
}

// Point is one data point. It outlives edits of its config.
type Point struct {
	reading atomic.Pointer[Reading]
	name    string
	table   *Table
	config  *Config // nil once the point has left the config

	// readBack means that a trigger both sets and reads the point.
	readBack bool
	// reported is the value at the last `changed`, which the deadband is around.
	reported value.Value
	signals  *signals
	changed  *event.Signal

	updated    time.Duration // on the steady clock
	staleTimer *schedule.Timer
	timers     schedule.Timers

	// dependents are computed from this point, and depth is the longest chain
	// of points that this one is computed from.
	dependents []*Point
	depth      int
	dirty      bool
	// polled has the polled points that its value comes from, which may be itself.
	polled []*Point

	server   *server
	request  *request // the read that is due and has not begun
	overruns uint64
	// written is nil until the first write.
	written atomic.Pointer[written]

	// These belong to the Saver: the reading on disk, the newest version that
	// is known to have that value, and the reading that is being saved.
	saved     *Reading
	confirmed uint64
	latest    *Reading
}

// signals are those of AttributeEvents, which few points have listeners for.
type signals [attributeEvents]*event.Signal

func (p *Point) link(bus *event.Bus) {
	element := event.Element{Kind: event.Points, Name: p.name}
	var s signals
	for i, name := range AttributeEvents() {
		s[i] = bus.Signal(element.Event(name))
	}
	p.changed, p.signals = bus.Signal(element.Event(event.Changed)), nil
	if s != (signals{}) {
		p.signals = &s
	}
}

// refresh takes a new value, which must not point into memory that is reused.
func (p *Point) refresh(v value.Value, quality, why string) *Reading {
	return p.refreshAt(0, "", v, quality, why)
}

// refreshAt is refresh for a value that a trigger may have set, or that has a
// time from its server. A serverTime of 0 means now.
func (p *Point) refreshAt(serverTime int64, setter string, v value.Value, quality, why string) *Reading {
	now := p.table.timers.Now()
	next := p.reading.Load().Reading
	if setter == "" || !p.readBack {
		next.Setter, next.Displaced = "", nil
	} else if setter != next.Setter {
		displaced := next
		displaced.Setter, displaced.Displaced = "", nil
		next.Setter, next.Displaced = strings.Clone(setter), &displaced
	}
	if p.readBack {
		next.Updates++
	}
	next.Value, next.Quality, next.Error, next.UpdateTime = v, quality, why, cmp.Or(serverTime, now.Wall)
	p.updated = now.Steady
	p.watchAge()
	return p.update(next, true)
}

// degrade keeps the last value, and says why it is no longer to be trusted.
func (p *Point) degrade(quality, why string) {
	if next := p.reading.Load().Reading; next.Quality != quality || next.Error != why {
		next.Quality, next.Error = quality, why
		p.update(next, false)
	}
}

func (p *Point) update(next expression.Reading, refreshed bool) *Reading {
	t, last := p.table, p.reading.Load()
	differs := !value.Equal(next.Value, p.reported)
	update := Update{Was: &last.Reading, Now: &next, Differs: differs, Refreshed: refreshed}
	update.Negligible = differs && p.config.WithinDeadband(next.Value, p.reported)
	changed := update.Changed()
	// A server may date a value before the last change, as it does one that it repeats after an outage.
	if changed && refreshed && next.UpdateTime > last.ChangeTime {
		next.ChangeTime = next.UpdateTime
	} else if changed {
		next.ChangeTime = t.timers.Now().Wall
	}
	now := p.store(next)
	for _, d := range p.dependents {
		d.Wake()
	}
	t.change = change{now: now, previous: p.reported, labels: p.config.labels}
	t.firing = p
	if changed {
		p.reported = next.Value
		p.changed.Fire(&t.change)
		if t.OnChange != nil {
			t.OnChange(p.name, &now.Reading)
		}
	}
	if p.signals != nil {
		for i, fires := range update.Fires() {
			if fires {
				p.signals[i].Fire(&t.change)
			}
		}
	}
	t.firing = nil
	return now
}

// store makes r the present reading, without firing events.
func (p *Point) store(r expression.Reading) *Reading {
	p.table.version++
	now := &Reading{Reading: r, point: p, version: p.table.version}
	p.reading.Store(now)
	return now
}

// WithinDeadband reports whether v is too near the value last reported to count as a change.
func (c *Config) WithinDeadband(v, reported value.Value) bool {
	band := c.Deadband
	if band == 0 || !v.IsNumber() || !reported.IsNumber() {
		return false
	}
	// Subtract keeps large integers exact. The margin keeps 0.4 - 0.3, which is
	// a little more than 0.1 in binary, within a deadband of 0.1.
	const margin = 1 + 1e-9
	distance, err := value.Subtract(v, reported)
	return err == nil && math.Abs(distance.Float()) <= band*margin
}

// watchAge sets the timer for stale_after. An update does not move a timer that is
// already set, which would cost time; checkAge sets it again if the point was updated.
func (p *Point) watchAge() {
	if p.config.StaleAfter == 0 || p.staleTimer.IsSet() {
		return
	}
	if p.staleTimer == nil {
		p.staleTimer = p.table.timers.Timer(p.checkAge)
	}
	p.staleTimer.Set(p.updated + p.config.StaleAfter)
}

func (p *Point) checkAge() {
	switch {
	case p.reading.Load().Quality != Good:
	case p.table.timers.Now().Steady-p.updated < p.config.StaleAfter:
		p.watchAge()
	default:
		p.degrade(Stale, p.config.WhyStale())
	}
}

// WhyStale is the error of a point whose stale_after has passed.
func (c *Config) WhyStale() string { return fmt.Sprintf("no update for %v", c.StaleAfter) }

// change is the body of a point's events.
type change struct {
	now      *Reading
	previous value.Value
	labels   value.Value
}

// Change is the body of an event of a point that is kept elsewhere.
func Change(now expression.Reading, previous value.Value) event.Body {
	return &change{now: &Reading{Reading: now}, previous: previous}
}

func (c *change) AppendFields(dst []byte) []byte {
	dst = event.AppendField(dst, "value", c.now.Value)
	dst = event.AppendField(dst, "previous", c.previous)
	dst = event.AppendField(dst, "quality", value.String(c.now.Quality))
	dst = (&event.State{State: c.now.Quality == Good, Error: c.now.Error}).AppendFields(dst)
	dst = event.AppendField(dst, "unit", event.Optional(c.now.Unit))
	if !c.labels.IsNull() {
		dst = event.AppendField(dst, "labels", c.labels)
	}
	dst = event.AppendField(dst, "update_time", moment(c.now.UpdateTime))
	return event.AppendField(dst, "change_time", moment(c.now.ChangeTime))
}

func moment(unixNano int64) value.Value {
	if unixNano == 0 {
		return value.Null()
	}
	return value.UnixNano(unixNano)
}

// Status is what `sluice status` and `sluice point get` show of a point.
type Status struct {
	// State means that the quality is good.
	health.Health
	Value      value.Value `json:"value"`
	Quality    string      `json:"quality"`
	Unit       string      `json:"unit"`
	UpdateTime time.Time   `json:"update_time,omitzero"`
	ChangeTime time.Time   `json:"change_time,omitzero"`
	// Settable means that the point has no source or is Writable, which means that a
	// set goes to its server.
	Settable bool        `json:"settable"`
	Writable bool        `json:"writable,omitempty"`
	Type     string      `json:"type,omitempty"`
	Labels   value.Value `json:"labels,omitzero"`
	// Overruns counts the polls that fell due while another still waited.
	Overruns uint64 `json:"overruns"`
}

// Fault leaves out a point that only waits for its first value.
func (s Status) Fault() health.Health {
	if strings.HasSuffix(s.Error, noValue) {
		return health.Of("")
	}
	return s.Health
}

func (p *Point) status() Status {
	r := p.reading.Load()
	s := Status{
		Health: health.Health{State: r.Quality == Good, Error: r.Error},
		Value:  r.Value, Quality: r.Quality, Unit: r.Unit,
		Settable: p.config.Settable() || p.config.Writable, Writable: p.config.Writable,
		Type: p.config.Type, Labels: p.config.labels, Overruns: p.overruns,
	}
	if r.UpdateTime != 0 {
		s.UpdateTime = time.Unix(0, r.UpdateTime).UTC()
	}
	if r.ChangeTime != 0 {
		s.ChangeTime = time.Unix(0, r.ChangeTime).UTC()
	}
	return s
}
