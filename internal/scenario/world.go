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
	"sluice/internal/input"
	"sluice/internal/input/event"
	"sluice/internal/message"
	"sluice/internal/plant"
	"sluice/internal/service"
	"sluice/internal/trigger"
	"sluice/internal/value"
)

// maxWork bounds the calls, publications, events and timers of one world.
const maxWork = 1_000_000

var errTooMuch = errors.New("there were more than a million calls, publications, events and timers; look for a loop of events, or advance less")

// world is a config at work on virtual time.
type world struct {
	config *config.Config
	// now is Unix nanoseconds, on all three clocks.
	now                    int64
	triggers, awake, timed []*running
	plant                  *plant.Simulation
	devices                device.Simulation
	// trying means that one message is being tried.
	trying bool
	pins   map[string]value.Value
	// chores is what calls and events have caused. It waits until the trigger or
	// the plant that caused it has returned, as it would in a journal.
	chores []func()
	work   int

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
	// traced is the time at which the trace began, and room what it may hold.
	traced int64
	room   int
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
	// timer is set in a test if the input makes its own messages, the next at due.
	timer input.Timer
	due   time.Time
}

func newWorld(cfg *config.Config, start time.Time, room int) *world {
	return &world{
		config: cfg, now: start.UnixNano(), traced: start.UnixNano(), room: room, pins: map[string]value.Value{},
		calls: map[string][]*delivery{}, publications: map[string][][]byte{}, letters: map[string][]letter{},
		unanswered: map[string][]*delivery{},
	}
}

func (w *world) stamp() message.Stamp {
	return message.Stamp{Wall: w.now, Steady: w.now, Listening: w.now}
}

func (w *world) addTrigger(name string, c *trigger.Config) *running {
	t := &running{world: w, name: name, config: c}
	w.triggers = append(w.triggers, t)
	return t
}

// wake makes the trigger's stages. That waits for its first message, since a test
// of a large config reaches few of its triggers.
func (t *running) wake() {
	w, c := t.world, t.config
	o := trigger.LogicOptions{Stream: t.name, Services: w.config.Callees(c), Pins: w.pins, Trying: w.trying, Trace: t.record}
	if w.plant != nil {
		o.Points = w.plant.Reader()
	}
	t.logic = trigger.NewLogic(c, o)
	t.logic.Advance(w.stamp(), t)
	w.awake = append(w.awake, t)
}

// publish hands m to the triggers, and reports whether any took it.
func (w *world) publish(connection string, m message.Message) (taken bool) {
	if w.plant != nil && w.config.Broker != nil && (connection == "" || connection == config.Local) {
		taken = w.devices.Publish(m.Topic, m.Payload, w.now, w.plant.Emit)
	}
	return w.offer(connection, m) || taken
}

// offer hands m to the triggers whose input takes it, and reports whether there was one.
func (w *world) offer(connection string, m message.Message) (taken bool) {
	for _, t := range w.triggers {
		if t.timer == nil && t.config.Input().Takes(connection, &m) {
			t.handle(m)
			taken = true
		}
	}
	return taken
}

func (t *running) handle(m message.Message) {
	m.QoS = min(m.QoS, t.config.Input().Route().QoS)
	if limit := int(t.world.config.Limits.Message); len(m.Payload) > limit {
		m.Size, m.Payload = len(m.Payload), m.Payload[:limit]
	}
	if t.logic == nil {
		t.wake()
	}
	t.logic.Handle(&m, t)
}

// Call gives the call to each of the services.
func (t *running) Call(c *message.Call, services []string) {
	w := t.world
	w.work++
	t.calls++
	for _, name := range services {
		service, _ := w.config.Services.Get(name)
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
			w.chores = append(w.chores, func() {
				if err := w.plant.Set(d.Points); err != nil {
					t.reject(name, &d.call, err)
				}
			})
		}
	}
}

func (t *running) reject(service string, c *message.Call, err error) {
	t.record(trigger.Step{Stage: "service", Name: service, Error: err.Error()})
	t.keepLetter(fmt.Errorf("service %s: %w", service, err))
	t.announceDeath(c.Message.Topic, event.Death{Service: service, Error: err.Error()})
}

// Dead takes a message at which the trigger itself failed.
func (t *running) Dead(c *message.Call, err error) {
	t.keepLetter(err)
	t.announceDeath(c.Message.Topic, event.Death{Error: err.Error()})
}

func (t *running) keepLetter(err error) {
	t.world.work++
	t.world.letters[t.name] = append(t.world.letters[t.name], letter{err.Error(), t.world.step})
}

// settle does the chores, and those that they cause.
func (w *world) settle() error {
	for ; w.work <= maxWork; w.work++ {
		if len(w.chores) == 0 {
			return nil
		}
		chore := w.chores[0]
		w.chores = w.chores[1:]
		chore()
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
		for _, t := range w.timed {
			if due := t.due; !due.IsZero() && due.UnixNano() <= w.now {
				t.due = t.timer.Next(due)
				w.chores = append(w.chores, func() { t.handle(t.config.Input().Sample(due)) })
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
	for _, t := range w.timed {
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

// ownTime is the `time` that a trigger with windows finds in m. A clock that
// starts there keeps a payload from another day from being late.
func ownTime(c *trigger.Config, m message.Message, otherwise time.Time) time.Time {
	if !c.Traits().Windows {
		return otherwise
	}
	var times []time.Time
	probe := trigger.NewLogic(c, trigger.LogicOptions{Trace: func(s trigger.Step) {
		if s.Stage == "time" && s.Name == "" && s.Value != nil {
			times = append(times, s.Value.Time())
		}
	}})
	probe.Advance(message.Stamp{Wall: otherwise.UnixNano()}, ignored{})
	if probe.Handle(&m, ignored{}); len(times) == 0 {
		return otherwise
	}
	return slices.MinFunc(times, time.Time.Compare)
}

// ignored is a trigger.Output that keeps nothing.
type ignored struct{}

func (ignored) Call(*message.Call, []string) {}
func (ignored) Dead(*message.Call, error)    {}
