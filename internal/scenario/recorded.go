package scenario

import (
	"errors"
	"maps"

	"sluice/internal/config"
	"sluice/internal/trigger"
	"sluice/internal/trigger/recompute"
	"sluice/internal/value"
)

// Rewind gives the trigger as it was before a recorded message, made with options that adjust has changed.
type Rewind func(adjust func(*trigger.LogicOptions)) (*recompute.Moment, error)

// EvalRecorded is Eval with the state, points and time that a recorded message met. No time passes afterwards.
func EvalRecorded(cfg *config.Config, name string, in Input, rewind Rewind) (*Evaluation, error) {
	if len(in.State)+len(in.Points)+len(in.Rows) > 0 {
		return nil, errors.New("a recorded message has its own state, points and tables; give either those or its id")
	}
	// t is set, and the pins with it, once the earlier messages have passed.
	var t *running
	pins := map[string]value.Value{}
	moment, err := rewind(func(o *trigger.LogicOptions) {
		o.Pins, o.Trace = pins, func(s trigger.Step) {
			if t != nil {
				t.record(s)
			}
		}
	})
	if err != nil {
		return nil, err
	}
	in.Now = moment.Time
	alone, err := Eval(cfg, name, in)
	if err != nil {
		return nil, err
	}
	w := newWorld(newSuite(cfg, func(other string, _ *trigger.Config) bool { return other == name }), in.Now, evalSteps)
	t = w.trigger(w.byName[name])
	maps.Copy(pins, in.Pins)
	m := in.message(t.config)
	moment.Logic.Handle(&m, t)

	e := &Evaluation{Trigger: name, Topic: m.Topic, Trace: w.trace, Calls: t.calls, Notes: moment.Notes, Test: alone.Test}
	for _, letter := range w.letters[name] {
		e.Dead = append(e.Dead, letter.cause)
	}
	if e.Calls != alone.Calls || len(e.Dead) != len(alone.Dead) {
		e.Notes = append(e.Notes, "the test has this message alone, without the earlier messages and the points, so it expects another outcome")
	}
	return e, nil
}
