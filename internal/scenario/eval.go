package scenario

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"time"

	"sluice/internal/config"
	"sluice/internal/expression"
	"sluice/internal/format"
	"sluice/internal/message"
	"sluice/internal/mqtt"
	"sluice/internal/phrase"
	"sluice/internal/plant"
	"sluice/internal/plant/point"
	"sluice/internal/setting"
	"sluice/internal/trigger"
	"sluice/internal/value"
)

const evalSteps = 1000

// Input is the one message of an evaluation.
type Input struct {
	// Topic may be empty, for one that the trigger listens to.
	Topic   string
	Payload []byte
	// Props holds MQTT 5 properties in wire form.
	Props []byte
	// QoS is nil for the highest.
	QoS      *byte
	Retained bool
	Given
	// These are for EvalExpression, and are written as in a config. Decode's default is json.
	Decode, Charset, Compression string
	// Warn, if set, gets what `check` would warn of in EvalExpression's source.
	Warn func(message string)

	Now time.Time
}

// Evaluation is what a trigger made of one message.
type Evaluation struct {
	Trigger string `json:"trigger"`
	Topic   string `json:"topic"`
	Trace
	Calls int `json:"calls"`
	// Dead has the error of each dead letter, a service's rejection included.
	Dead  []string `json:"dead,omitempty"`
	Notes []string `json:"notes,omitempty"`
	// Test is the case as an entry of `tests`.
	Test string `json:"test"`
}

// Eval passes one message through the named trigger, and then lets time pass
// until the trigger has nothing more to do.
func Eval(cfg *config.Config, name string, in Input) (*Evaluation, error) {
	c, ok := cfg.Triggers.Get(name)
	if !ok {
		return nil, unknown("trigger", name, cfg.Triggers.Names())
	}
	s := newSuite(cfg, func(other string, _ *trigger.Config) bool { return other == name })
	e, err := evaluate(s, name, &c, in, false)
	difference := c.Traits().WhenTrying
	if err != nil || difference == "" {
		return e, err
	}
	// The entry for `tests` must expect what a test sees.
	test := e.Test
	if e, err = evaluate(s, name, &c, in, true); err == nil {
		e.Test, e.Notes = test, append(e.Notes, difference)
	}
	return e, err
}

func (in *Input) message(c *trigger.Config) message.Message {
	m := c.Input().Sample(in.Now)
	m.Topic, m.Props, m.QoS, m.Retained = cmp.Or(in.Topic, m.Topic), in.Props, 2, in.Retained
	if in.QoS != nil {
		m.QoS = *in.QoS
	}
	if len(in.Payload) > 0 || m.Payload == nil {
		m.Payload = in.Payload
	}
	return m
}

func evaluate(s *suite, name string, c *trigger.Config, in Input, trying bool) (*Evaluation, error) {
	m := in.message(c)
	if err := mqtt.ValidTopic(m.Topic); err != nil {
		return nil, err
	}
	start := ownTime(c, m, in.Now)
	w := newWorld(s, start, evalSteps)
	w.trying = trying
	t, err := w.giveAll(name, in.Given)
	if err != nil {
		return nil, err
	}
	e := &Evaluation{Trigger: name, Topic: m.Topic}
	if start.Sub(in.Now).Abs() > time.Minute {
		e.Notes = append(e.Notes, fmt.Sprintf("the clock is set to the message's own time, %s, as if it had come on time",
			start.UTC().Format(time.RFC3339)))
	}
	if !c.Input().Takes("", &m) {
		e.Notes = append(e.Notes, fmt.Sprintf("the trigger does not listen to %s, so it would never get this message", m.Topic))
	}
	t.handle(m, w.capturePoints(t.index))
	if err := t.runOut(); err != nil {
		return nil, err
	}
	natural := len(w.trace.Lines) // the lines that a test would see too
	if open := t.logic.OpenBuffers(1, w.stamp()); len(open) > 0 && open[0].SecondsLeft == nil {
		e.Notes = append(e.Notes, fmt.Sprintf("the buffer would wait for %d messages; it is closed here to show the rest", open[0].Size))
		t.logic.CloseBuffers("size", t)
		if err := t.runOut(); err != nil {
			return nil, err
		}
	}
	if _, due := t.logic.Due(w.stamp()); due {
		e.Notes = append(e.Notes, "the trigger would go on like this; the rest is not shown")
	}
	e.Trace, e.Calls = w.trace, t.calls
	for _, letter := range w.letters[name] {
		e.Dead = append(e.Dead, letter.cause)
	}
	e.Test = s.entry(name, c, &m, in.Given, start, e.Lines[:natural])
	return e, nil
}

// runOut lets time pass until the trigger has nothing more to do, or has had a few
// deadlines, since a repeat goes on without end.
func (t *running) runOut() error {
	const deadlines = 8
	for range deadlines {
		wait, due := t.logic.Due(t.world.stamp())
		if !due {
			break
		}
		if err := t.world.advance(wait); err != nil {
			return err
		}
	}
	return nil
}

// Failed reports whether the message became a dead letter.
func (e *Evaluation) Failed() bool { return len(e.Dead) > 0 }

// WriteText renders e for a terminal.
func (e *Evaluation) WriteText(w io.Writer) {
	fmt.Fprintf(w, "%s gets a message on %s\n", e.Trigger, phrase.Printable(e.Topic))
	e.write(w, "  ")
	for _, note := range e.Notes {
		fmt.Fprintf(w, "note: %s\n", phrase.Printable(note))
	}
}

// EvalExpression gives the value of one expression for the message.
func EvalExpression(source string, in Input) (value.Value, error) {
	k := setting.NewChecker(".")
	p := expression.CompileText(source, setting.Pos{}, expression.Options{Vars: expression.MessageVars}, k)
	if problems, ok := errors.AsType[setting.Problems](k.Err()); ok {
		var all []error
		for _, problem := range problems {
			all = append(all, errors.New(problem.Message))
		}
		return value.Null(), errors.Join(all...)
	}
	for _, warning := range k.Warnings() {
		if in.Warn != nil {
			in.Warn(warning.Message)
		}
	}
	if len(in.Pins) > 0 {
		return value.Null(), errors.New("an expression has no steps to pin; name a trigger with a chain")
	}
	if len(in.State)+len(in.Points)+len(in.Rows) > 0 {
		return value.Null(), errors.New("an expression alone has no state, points or tables; name a trigger")
	}
	decoding, err := format.ParseDecoding(in.Decode, in.Charset, in.Compression)
	if err != nil {
		return value.Null(), err
	}
	now := in.Now.UnixNano()
	scope := expression.Scope{Message: &message.Message{Topic: in.Topic, Payload: in.Payload}, Now: now, Time: now, Decoding: decoding}
	if p.Uses("value") {
		if scope.Value, err = decoding.NewDecoder(false).DecodeMessage(scope.Message, now, false); err != nil {
			return value.Null(), fmt.Errorf("decode: %w", err)
		}
	}
	return p.Eval(&scope)
}

// giveAll prepares the one trigger of an evaluation.
func (w *world) giveAll(name string, g Given) (*running, error) {
	i := w.byName[name]
	if w.prepare(i).view != nil || len(g.Points) > 0 {
		// Only its points are used, so it is never advanced and publishes nothing.
		points := plant.Simulate(&w.config.Plant, time.Unix(0, w.now), func(string, message.Publication) {})
		points.UseModules(&w.devices)
		var values []point.Assignment
		for _, f := range fieldsOf(g.Points) {
			values = append(values, point.Assignment{Name: f.Name, Value: f.Value})
		}
		if err := points.Set(values); err != nil {
			return nil, err
		}
		w.points = points.Reader()
	}
	for _, f := range fieldsOf(g.Pins) {
		if err := w.pin(f.Name, f.Value); err != nil {
			return nil, err
		}
	}
	for _, f := range fieldsOf(g.Rows) {
		if err := w.giveRows(f.Name, f.Value); err != nil {
			return nil, err
		}
	}
	t := w.trigger(i)
	return t, t.giveState(value.Null(), value.Object(fieldsOf(g.State)))
}

func unknown(kind, name string, names []string) error {
	return fmt.Errorf("no %s is named %q; %s", kind, name, setting.Suggest(name, names, "there are none"))
}
