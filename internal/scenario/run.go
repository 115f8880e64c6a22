package scenario

import (
	"bytes"
	"fmt"
	"slices"
	"time"

	"sluice/internal/config"
	"sluice/internal/config/testcase"
	"sluice/internal/expression"
	"sluice/internal/input"
	"sluice/internal/message"
	"sluice/internal/phrase"
	"sluice/internal/plant"
	"sluice/internal/plant/point"
	"sluice/internal/trigger"
)

const failureSteps = 40

// Run runs each of the config's tests in a world of its own.
func Run(cfg *config.Config) Report {
	report := make(Report, len(cfg.Tests))
	s := newSuite(cfg, func(_ string, t *trigger.Config) bool { return t.Enabled })
	for i := range cfg.Tests {
		test, own := &cfg.Tests[i], s
		if len(test.Only) > 0 {
			own = newSuite(cfg, func(name string, _ *trigger.Config) bool { return slices.Contains(test.Only, name) })
			own.files = s.files
		}
		report[i] = own.runTest(test)
	}
	return report
}

// runTest starts the clock where the test says, or at defaultStart. A test with no `start`
// that fails there may have a pasted payload, which it takes to arrive at its own time. It
// is then run from that time, and its result says so.
func (s *suite) runTest(test *testcase.Config) Result {
	if start := test.StartTime(); !start.IsZero() {
		return s.runFrom(start, test)
	}
	result := s.runFrom(defaultStart(), test)
	if result.Passed {
		return result
	}
	own := s.firstMessageTime(test)
	if own.Equal(defaultStart()) {
		return result
	}
	onTime := s.runFrom(own, test)
	if !onTime.Passed && onTime.Failure.Step < result.Failure.Step {
		return result
	}
	onTime.Notes = append(onTime.Notes, fmt.Sprintf("%s: the clock was started at the first message's own time, since the test fails at step %d "+
		"from the default start; if the messages are meant to be on time, write start: %s", test.Pos(), result.Failure.Step, own.UTC().Format(time.RFC3339Nano)))
	return onTime
}

func (s *suite) runFrom(start time.Time, test *testcase.Config) Result {
	cfg, result := s.config, Result{Name: test.Name, File: test.Pos().File}
	w := newWorld(s, start, failureSteps)
	w.plant = plant.Simulate(&cfg.Plant, time.Unix(0, w.now), func(topic string, p message.Publication) {
		w.work++
		w.publications[topic] = append(w.publications[topic], bytes.Clone(p.Payload))
		if t, named := cfg.Plant.Topics.Get(topic); named {
			w.loopBack(t.Connection, &p)
		}
	})
	w.plant.UseModules(&w.devices)
	w.points = w.plant.Reader()
	for _, i := range s.onTimers {
		next := cfg.Triggers[i].Value.Input().(input.Timer)
		w.timers = append(w.timers, &timer{Timer: next, trigger: i, due: next.Next(start)})
	}
	for _, i := range s.onEvents {
		w.plant.Listen(cfg.Triggers[i].Value.On, func(m *message.Message) {
			points := w.capturePoints(i)
			w.followUps = append(w.followUps, func() { w.trigger(i).handle(*m, points) })
		})
	}
	w.plant.Connect()
	w.steps = len(test.Steps)
	traces := make([]Trace, len(test.Steps))
	for i := range test.Steps {
		step := &test.Steps[i]
		w.step = i
		if err := w.do(step, &result); err != nil {
			result.Failure = &Failure{Step: i + 1, At: step.Pos().String(), Message: err.Error(), Trace: w.trace}
			break
		}
		traces[i] = w.trace
	}
	for _, t := range w.awake {
		letters := w.letters[t.name]
		if len(letters) == 0 {
			continue
		}
		first := letters[0]
		unexpected := fmt.Sprintf("%s made %s that no step expected", t.name, phrase.Count(len(letters), "dead letter"))
		if result.Failure != nil {
			result.Notes = append(result.Notes, unexpected+": "+first.cause)
			continue
		}
		result.Failure = &Failure{
			Step: first.step + 1, At: test.Steps[first.step].Pos().String(), Trace: traces[first.step],
			Message: fmt.Sprintf("%s; mend the cause, or add `- expect: {dead: %s}`\n  %s", unexpected, t.name, phrase.Printable(first.cause)),
		}
	}
	result.Passed = result.Failure == nil
	return result
}

// do takes one step, when all that came before it has settled.
func (w *world) do(step *testcase.Step, result *Result) error {
	if err := w.advance(0); err != nil {
		return err
	}
	if step.Publish != nil || step.Reply != nil || len(step.Set) > 0 {
		w.trace, w.traced = Trace{}, w.now
	}
	if p := step.Publish; p != nil && !w.publish(p.Connection, p.Message()) {
		result.Notes = append(result.Notes, fmt.Sprintf("%s: no enabled trigger takes this message on %s", p.Pos(), p.Topic))
	}
	if step.Reply != nil {
		if err := w.reply(step.Reply); err != nil {
			return err
		}
	}
	for _, pin := range step.Pin {
		if err := w.pin(pin.Name, expression.Literal(pin.Value)); err != nil {
			return err
		}
	}
	if err := w.give(step); err != nil {
		return err
	}
	var values []point.Assignment
	for _, set := range step.Set {
		values = append(values, point.Assignment{Name: set.Name, Value: expression.Literal(set.Value)})
	}
	if err := w.plant.Set(values); err != nil {
		return err
	}
	for _, name := range step.ExpectNone {
		if err := w.expectNone(name); err != nil {
			return err
		}
	}
	if step.Expect != nil {
		return w.expect(step.Expect)
	}
	if err := w.settle(); err != nil {
		return err
	}
	return w.advance(step.Advance)
}

// give takes a `state` or a `rows` step.
func (w *world) give(step *testcase.Step) error {
	for _, rows := range step.Rows {
		if err := w.giveRows(rows.Name, expression.Literal(rows.Value)); err != nil {
			return err
		}
	}
	if step.State == nil {
		return nil
	}
	i, enabled := w.byName[step.State.Trigger]
	if !enabled {
		return fmt.Errorf("trigger %s is not enabled, so it has no state", step.State.Trigger)
	}
	return w.trigger(i).giveState(step.State.Values())
}
