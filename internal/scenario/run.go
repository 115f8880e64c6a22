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
)

const failureSteps = 40

// Run runs each of the config's tests in a world of its own.
func Run(cfg *config.Config) Report {
	report := make(Report, len(cfg.Tests))
	for i := range cfg.Tests {
		report[i] = runTest(cfg, &cfg.Tests[i])
	}
	return report
}

func runTest(cfg *config.Config, test *testcase.Config) Result {
	result := Result{Name: test.Name, File: test.Pos().File}
	w := newWorld(cfg, startOf(cfg, test), failureSteps)
	w.plant = plant.Simulate(&cfg.Plant, time.Unix(0, w.now), func(topic string, p message.Publication) {
		w.work++
		w.publications[topic] = append(w.publications[topic], bytes.Clone(p.Payload))
		if t, named := cfg.Plant.Topics.Get(topic); named {
			w.loopBack(t.Connection, &p)
		}
	})
	w.plant.UseModules(&w.devices)
	for i := range cfg.Triggers {
		if t := &cfg.Triggers[i]; t.Value.Enabled {
			added := w.addTrigger(t.Name, &t.Value)
			if timer, ok := t.Value.Input().(input.Timer); ok {
				added.timer, added.due, w.timed = timer, timer.Next(time.Unix(0, w.now)), append(w.timed, added)
			}
			if len(t.Value.On) > 0 {
				w.plant.Listen(t.Value.On, func(m *message.Message) { w.chores = append(w.chores, func() { added.handle(*m) }) })
			}
		}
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
	for _, t := range w.triggers {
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

func startOf(cfg *config.Config, test *testcase.Config) time.Time {
	if start := test.StartTime(); !start.IsZero() {
		return start
	}
	start := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	first := slices.IndexFunc(test.Steps, func(s testcase.Step) bool { return s.Publish != nil })
	if first < 0 {
		return start
	}
	p := test.Steps[first].Publish
	for i := range cfg.Triggers {
		if t := &cfg.Triggers[i].Value; t.Enabled && t.Input().Takes(p.Connection, new(p.Message())) {
			start = ownTime(t, p.Message(), start)
		}
	}
	return start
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
