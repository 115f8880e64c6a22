package plant

import (
	"sluice/internal/expression"
	"sluice/internal/input/event"
	"sluice/internal/message"
	"sluice/internal/plant/pipeline"
	"sluice/internal/plant/point"
	"sluice/internal/plant/topic"
	"sluice/internal/schedule"
	"sluice/internal/value"
)

// Modules answers for devices.NAME.MODULE in expressions, from any goroutine.
type Modules interface {
	Module(device, module string) expression.Reading
}

// Reader is how expressions see the plant: a Scope's Points and Topics. It takes
// no lock, and outlasts reloads.
type Reader struct {
	points  *point.Table
	topics  *topic.Table
	modules Modules
}

// Point answers for points.NAME.
func (r *Reader) Point(name string) expression.Reading { return r.points.Point(name) }

// Topic answers for topics.NAME.
func (r *Reader) Topic(name string) value.Value { return r.topics.Topic(name) }

// Module answers for devices.NAME.MODULE.
func (r *Reader) Module(device, module string) expression.Reading {
	if r.modules == nil {
		return expression.Reading{Quality: point.Bad, Error: "there is no such device"}
	}
	return r.modules.Module(device, module)
}

// listener is a trigger that has `on` in place of a topic.
type listener struct {
	events []string
	inbox  event.Inbox
}

// core is the plant without I/O. Work comes in steps: something from outside
// changes points or fires events, and settle then does all that follows.
type core struct {
	Reader
	config    *Config
	timers    *schedule.Queue
	pipelines *pipeline.Table
	bus       *event.Bus
	listeners []listener
	// whenSettled is what waits for the end of the present step.
	whenSettled []func()
}

func newCore(now schedule.Time, id string, modules Modules) *core {
	c := &core{timers: schedule.NewQueue(now), Reader: Reader{modules: modules}}
	scope := expression.Scope{Points: &c.Reader, Topics: &c.Reader}
	c.points = point.NewTable(c.timers, scope)
	c.topics = topic.NewTable(c.timers, scope, id)
	c.pipelines = pipeline.NewTable(c.timers, c.points, c.topics)
	return c
}

func (c *core) load(config *Config, saved map[string]expression.Reading) {
	c.config = config
	c.points.Load(config.Points, saved)
	c.topics.Load(config.Topics, config.connections)
	c.pipelines.Load(config.Pipelines)
	c.link()
	c.settle()
}

// link makes a new bus, after a change to the elements or the listeners.
func (c *core) link() {
	c.bus = new(event.Bus)
	for _, l := range c.listeners {
		for _, text := range l.events {
			// `check` has refused what does not parse.
			if name, err := event.Parse(text); err == nil {
				c.bus.Deliver(name, l.inbox)
			}
		}
	}
	c.points.Listen(c.bus)
	c.topics.Listen(c.bus)
	c.pipelines.Listen(c.bus)
	c.points.Link(c.bus)
	c.topics.Link(c.bus)
	c.pipelines.Link(c.bus)
}

// settle ends because `check` refuses cycles. Topics come last, so that one is
// published once in a step, with all that the step has changed.
func (c *core) settle() {
	for busy := true; busy; {
		c.points.Compute()
		busy = c.pipelines.Proceed() || c.topics.Flush()
	}
	for _, do := range c.whenSettled {
		do()
	}
	c.whenSettled = nil
}

// set is one step that sets points. All events that follow from it, those of computed points
// too, inherit its cause.
func (c *core) set(dst []*point.Reading, values []point.Assignment, origin point.Origin) (_ []*point.Reading, err error) {
	var cause message.Cause
	if len(values) > 0 {
		cause = values[0].Cause
	}
	c.because(cause, func() { dst, err = c.points.Set(dst, values, origin) })
	return dst, err
}

// because makes a change and settles it, with events that inherit cause.
func (c *core) because(cause message.Cause, change func()) {
	c.bus.Cause = cause
	change()
	c.settle()
	c.bus.Cause = message.Cause{}
}

// version rises with each change that the other nodes of a cluster mirror.
func (c *core) version() uint64 { return c.points.Version() + c.topics.Version() }

func (c *core) advance(now schedule.Time) {
	c.timers.Advance(now)
	c.settle()
}

// batches starts the publications that may go now.
func (c *core) batches() []*topic.Batch {
	batches := c.topics.Batches()
	c.settle() // a payload that cannot be made changes its topic's state
	return batches
}

func (c *core) connect(connection string, up bool, peer topic.Peer) {
	c.topics.Connect(connection, up, peer)
	element, what := event.Element{Kind: event.Connections, Name: connection}, event.Disconnected
	if up {
		what, peer.Error = event.Connected, "" // it may still say why the last try failed
	}
	c.bus.Signal(element.Event(what)).Fire(&event.State{State: up, Error: peer.Error})
}
