package pipeline

import (
	"fmt"

	"sluice/internal/health"
	"sluice/internal/input/event"
	"sluice/internal/schedule"
	"sluice/internal/setting"
)

// Points is what pipelines need of the table of points.
type Points interface {
	// Read calls then, now or in a later step, when the point has been read.
	Read(name string, then func(error))
	// Together reports whether two points are read from the same server.
	Together(a, b string) bool
	// Compute brings computed points up to date.
	Compute()
}

// Topics is what pipelines need of the table of topics.
type Topics interface {
	// Publish makes the payload and queues it.
	Publish(name string) error
}

// Table holds all pipelines. It belongs to one goroutine at a time.
type Table struct {
	timers *schedule.Queue
	points Points
	topics Topics
	order  []*pipeline
	ready  []*pipeline
}

// Status is what `sluice status` shows of a pipeline.
type Status struct {
	// State means that every task of the last run worked.
	health.Health
	// Runs counts those that have ended.
	Runs uint64 `json:"runs"`
	// Overruns counts the times that it fell due while it was still running.
	Overruns uint64 `json:"overruns"`
}

type pipeline struct {
	name         string
	table        *Table
	config       *Config
	timers       schedule.Timers
	stateChanged *event.Signal
	status       Status
	gone         bool

	running bool
	// again means that an event came during the run, whose tasks may have been
	// too early to see its cause.
	again   bool
	next    int // the task to start; 0 until the run has begun
	reading int // the reads that it waits for
	failure string
}

// NewTable makes an empty table.
func NewTable(timers *schedule.Queue, points Points, topics Topics) *Table {
	return &Table{timers: timers, points: points, topics: topics}
}

// Load makes the table hold these checked pipelines, and Link must follow. Those
// whose config is the same go on undisturbed.
func (t *Table) Load(configs setting.Map[Config]) {
	old := make(map[string]*pipeline, len(t.order))
	for _, p := range t.order {
		old[p.name] = p
	}
	t.order = make([]*pipeline, len(configs))
	for i := range configs {
		name, c := configs[i].Name, &configs[i].Value
		p := old[name]
		if p != nil && p.config.Fingerprint() == c.Fingerprint() {
			delete(old, name)
		} else {
			p = &pipeline{name: name, table: t, config: c, status: Status{Health: health.Of("")}}
			p.timers = t.timers.Start(&c.Schedule, p.start)
			if c.Schedule.Empty() {
				p.status = Status{Health: health.Of(unscheduled)}
			}
		}
		t.order[i] = p
	}
	for _, p := range old {
		p.timers.Stop()
		p.gone = true
	}
}

// Listen puts the pipelines' own listeners on a new bus.
func (t *Table) Listen(bus *event.Bus) {
	for _, p := range t.order {
		p.config.Schedule.Listen(bus, p)
	}
}

// Link finds the pipelines' events on a bus that has all its listeners.
func (t *Table) Link(bus *event.Bus) {
	for _, p := range t.order {
		p.stateChanged = bus.Signal(event.Element{Kind: event.Pipelines, Name: p.name}.Event(event.StateChanged))
	}
}

// Status describes all pipelines.
func (t *Table) Status() map[string]Status {
	all := make(map[string]Status, len(t.order))
	for _, p := range t.order {
		all[p.name] = p.status
	}
	return all
}

// Proceed runs tasks until every pipeline has ended or waits for a server, and
// reports whether any had something to do.
func (t *Table) Proceed() bool {
	for i := 0; i < len(t.ready); i++ {
		if p := t.ready[i]; !p.gone {
			p.proceed()
		}
	}
	some := len(t.ready) > 0
	t.ready = t.ready[:0]
	return some
}

// Wake starts a run, or asks for one more after the present one.
func (p *pipeline) Wake() {
	p.again = p.again || p.next > 0
	p.start()
}

func (p *pipeline) start() {
	switch {
	case !p.running:
		p.running, p.table.ready = true, append(p.table.ready, p)
	case p.next > 0:
		p.status.Overruns++
	}
}

func (p *pipeline) proceed() {
	t, tasks := p.table, p.config.tasks
	for p.next < len(tasks) && tasks[p.next].Kind == event.Topics {
		task := tasks[p.next]
		t.points.Compute()
		p.next++
		p.recordFailure(task, t.topics.Publish(task.Name))
	}
	if p.next == len(tasks) {
		p.end()
		return
	}
	// Reads in a row from one server are one poll, so neighbours share a request.
	first := p.next
	for p.next++; p.next < len(tasks) && tasks[p.next].Kind == event.Points && t.points.Together(tasks[first].Name, tasks[p.next].Name); {
		p.next++
	}
	p.reading = p.next - first
	for _, task := range tasks[first:p.next] {
		t.points.Read(task.Name, func(err error) {
			p.recordFailure(task, err)
			p.reading--
			if p.reading == 0 {
				t.ready = append(t.ready, p)
			}
		})
	}
}

// recordFailure keeps a run's first failure. The run goes on, so a payload shows the bad quality.
func (p *pipeline) recordFailure(task event.Element, err error) {
	if err != nil && p.failure == "" {
		p.failure = fmt.Sprintf("%s: %v", task, err)
	}
}

func (p *pipeline) end() {
	was, again := p.status.State, p.again
	p.status.Health = health.Of(p.failure)
	p.status.Runs++
	p.running, p.again, p.next, p.failure = false, false, 0, ""
	if was != p.status.State {
		p.stateChanged.Fire(&event.State{State: p.status.State, Error: p.status.Error})
	}
	if again {
		p.start()
	}
}
