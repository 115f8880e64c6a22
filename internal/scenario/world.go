// Package scenario owns `sluice test` and `sluice eval`. It runs the triggers,
// points and topics of a config on virtual time, and keeps what the services and
// brokers would have been given.
package scenario

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"sluice/internal/config"
	"sluice/internal/device"
	"sluice/internal/expression"
	"sluice/internal/input"
	"sluice/internal/input/event"
	"sluice/internal/message"
	"sluice/internal/plant"
	"sluice/internal/service"
	"sluice/internal/trigger"
	"sluice/internal/trigger/table"
	"sluice/internal/trigger/view"
	"sluice/internal/value"
)

// maxWork bounds the calls, publications, events and timers of one world.
const maxWork = 1_000_000

var errTooMuch = errors.New("there were more than a million calls, publications, events and timers; look for a loop of events, or advance less")

// world is a config at work on virtual time.
type world struct {
	*suite
	// now is Unix nanoseconds, on all three clocks.
	now int64
	// awake has the triggers that the test has reached, in the config's order.
	awake   []*running
	timers  []*timer
	points  expression.Points
	plant   *plant.Simulation
	devices device.Simulation
	// trying means that one message is being tried.
	trying bool
	pins   map[string]value.Value
	rows   map[string]*table.Rows
	// followUps is what calls and events have caused. It waits until the trigger or
	// the plant that caused it has returned, as it would in a journal.
	followUps []func()
	work      int

	// What has happened and was not yet expected, by the name of the service,
	// topic or trigger.
	calls        map[string][]*delivery
	publications map[string][][]byte
	letters      map[string][]letter
	// unanswered has each service's calls that no reply step has answered.
	unanswered map[string][]*delivery
	lastLetter uint64
	// step is the index of the step in hand, and steps how many the test has.
	step, steps int

	trace Trace
	// traced is the time at which the trace began, and maxLines the most that it may hold.
	traced   int64
	maxLines int
}

// delivery is a call as a service would take it.
type delivery struct {
	service.Prepared
	call  message.Call
	value value.Value
}

// prepare copies c, whose memory the trigger reuses, and has the service prepare it.
func prepare(kind service.Kind, c *message.Call) (*delivery, error) {
	d := new(delivery)
	err := d.call.Unmarshal(c.Marshal())
	if err == nil {
		d.value, err = value.FromDatum(d.call.Value)
	}
	if err == nil {
		d.Prepared, err = kind.Prepare(&d.call)
	}
	return d, err
}

// letter is a dead letter, and the step in which it was made.
type letter struct {
	cause string
	step  int
}

// running is a trigger in a world, and its trigger.Output.
type running struct {
	world  *world
	name   string
	config *trigger.Config
	logic  *trigger.Logic
	calls  int
	index  int
	view   *view.Plan
	// initialState has the variables with which a new key starts.
	initialState map[string]value.Value
}

// timer is the input of a trigger that makes its own messages, the next at due.
type timer struct {
	input.Timer
	trigger int
	due     time.Time
}

func newWorld(s *suite, start time.Time, maxLines int) *world {
	return &world{
		suite: s, rows: map[string]*table.Rows{}, now: start.UnixNano(), traced: start.UnixNano(), maxLines: maxLines,
		pins:  map[string]value.Value{},
		calls: map[string][]*delivery{}, publications: map[string][][]byte{}, letters: map[string][]letter{},
		unanswered: map[string][]*delivery{},
	}
}

func (w *world) stamp() message.Stamp {
	return message.Stamp{Wall: w.now, Steady: w.now, Listening: w.now}
}

// trigger gives the trigger with an index in the config, and makes its stages at the first call.
func (w *world) trigger(i int) *running {
	at, awake := slices.BinarySearchFunc(w.awake, i, func(t *running, i int) int { return t.index - i })
	if awake {
		return w.awake[at]
	}
	entry, prepared := &w.config.Triggers[i], w.prepare(i)
	t := &running{world: w, index: i, name: entry.Name, config: &entry.Value, view: prepared.view, initialState: map[string]value.Value{}}
	o := prepared.options
	o.Stream, o.Pins, o.Trying, o.Trace, o.Tables, o.InitialState = t.name, w.pins, w.trying, t.record, w, t.initialState
	t.logic = trigger.NewLogic(t.config, o)
	t.logic.Advance(w.stamp(), t)
	w.awake = slices.Insert(w.awake, at, t)
	return t
}

// capturePoints gives what the trigger's journal would record of the points now.
func (w *world) capturePoints(i int) []byte { return w.prepare(i).view.Capture(w.points) }

// publish hands m to the triggers, and reports whether any took it.
func (w *world) publish(connection string, m message.Message) (taken bool) {
	if w.plant != nil && w.config.Broker != nil && (connection == "" || connection == config.Local) {
		taken = w.devices.Publish(m.Topic, m.Payload, w.now, w.plant.Emit)
	}
	return w.offer(connection, m) || taken
}

// offer hands m to the triggers whose input takes it, and reports whether there was one.
func (w *world) offer(connection string, m message.Message) (taken bool) {
	for _, i := range w.candidates(m.Topic) {
		if w.config.Triggers[i].Value.Input().Takes(connection, &m) {
			w.trigger(i).handle(m, w.capturePoints(i))
			taken = true
		}
	}
	return taken
}

// handle takes a message with the points of its arrival.
func (t *running) handle(m message.Message, points []byte) {
	m.QoS = min(m.QoS, t.config.Input().Route().QoS)
	if limit := int(t.world.config.Limits.Message); len(m.Payload) > limit {
		m.Size, m.Payload = len(m.Payload), m.Payload[:limit]
	}
	t.logic.ObservePoints(points)
	t.logic.Handle(&m, t)
}

// Call gives the call to each of the services.
func (t *running) Call(c *message.Call, services []string) {
	w := t.world
	w.work++
	t.calls++
	for _, name := range services {
		service := w.services[name]
		d, err := prepare(service.Kind(), c)
		if err != nil {
			t.reject(name, &d.call, err)
			continue
		}
		t.add(Line{Step: trigger.Step{Stage: "service", Name: name, Value: &d.value}, Filled: d.Filled})
		kept := d
		if len(w.calls[name]) > w.steps {
			kept = nil // no step is left to look at it, so it is only counted
		}
		w.calls[name] = append(w.calls[name], kept)
		if len(w.unanswered[name]) < w.steps {
			w.unanswered[name] = append(w.unanswered[name], d)
		}
		if d.Publication != nil && w.plant != nil {
			w.loopBack(service.Traits().Publishes.Connection, d.Publication)
		}
		if len(d.Points) > 0 && w.plant != nil {
			w.followUps = append(w.followUps, func() {
				if err := w.plant.SetByService(d.Points); err != nil {
					t.reject(name, &d.call, err)
				}
			})
		}
	}
}

func (t *running) reject(service string, c *message.Call, err error) {
	t.record(trigger.Step{Stage: "service", Name: service, Error: err.Error()})
	t.keepLetter(fmt.Errorf("service %s: %w", service, err))
	t.announceDeadLetter(c.Message.Topic, event.DeadLetter{Service: service, Error: err.Error()})
}

// Dead takes a message at which the trigger itself failed.
func (t *running) Dead(c *message.Call, err error) {
	t.keepLetter(err)
	t.announceDeadLetter(c.Message.Topic, event.DeadLetter{Error: err.Error()})
}

func (t *running) keepLetter(err error) {
	t.world.work++
	t.world.letters[t.name] = append(t.world.letters[t.name], letter{err.Error(), t.world.step})
}

// settle runs the follow-ups, and those that they cause. Timers then see the points as they are.
func (w *world) settle() error {
	for ; w.work <= maxWork; w.work++ {
		if len(w.followUps) == 0 {
			for _, t := range w.awake {
				t.logic.ObservePoints(t.view.Capture(w.points))
			}
			return nil
		}
		followUp := w.followUps[0]
		w.followUps = w.followUps[1:]
		followUp()
	}
	return errTooMuch
}

// advance lets time pass, from one thing that is due to the next.
func (w *world) advance(d time.Duration) error {
	if w.now > math.MaxInt64/8*7-int64(d) {
		return errors.New("this takes the clock past the year 2225; advance less")
	}
	for end := w.now + int64(d); ; w.work++ {
		w.now = max(w.now, w.next(end))
		for _, t := range w.awake {
			t.logic.Advance(w.stamp(), t)
		}
		if w.plant != nil {
			w.plant.Advance(time.Unix(0, w.now))
		}
		for _, t := range w.timers {
			if due := t.due; !due.IsZero() && due.UnixNano() <= w.now {
				t.due = t.Next(due)
				w.followUps = append(w.followUps, func() {
					r := w.trigger(t.trigger)
					r.handle(r.config.Input().Sample(due), w.capturePoints(t.trigger))
				})
			}
		}
		if err := w.settle(); err != nil || w.now == end {
			return err
		}
	}
}

// next is the first time at which anything is due, or else end.
func (w *world) next(end int64) int64 {
	for _, t := range w.awake {
		if wait, ok := t.logic.Due(w.stamp()); ok && int64(wait) < end-w.now {
			end = w.now + int64(wait)
		}
	}
	for _, t := range w.timers {
		if !t.due.IsZero() && t.due.Before(time.Unix(0, end)) {
			end = t.due.UnixNano()
		}
	}
	if w.plant != nil {
		if at, ok := w.plant.Next(); ok && at.Before(time.Unix(0, end)) {
			end = at.UnixNano()
		}
	}
	return end
}
