package scenario

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"sluice/internal/config"
	"sluice/internal/expression"
	"sluice/internal/format"
	"sluice/internal/message"
	"sluice/internal/mqtt"
	"sluice/internal/phrase"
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
	Pins  map[string]value.Value
	// These are for EvalExpression, and are written as in a config. Decode's default is json.
	Decode, Charset, Compression string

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

// ParsePins reads pins written as STEP=VALUE. A value is JSON, or else text.
func ParsePins(written []string) (map[string]value.Value, error) {
	pins := map[string]value.Value{}
	for _, pin := range written {
		step, text, ok := strings.Cut(pin, "=")
		if !ok {
			return nil, fmt.Errorf("the pin %q has no value; write STEP=VALUE", pin)
		}
		v, err := value.ParseJSON([]byte(text))
		if err != nil || text == "" {
			v = value.String(text)
		}
		pins[strings.TrimSpace(step)] = v
	}
	return pins, nil
}

// Eval passes one message through the named trigger, and then lets time pass
// until the trigger has nothing more to do.
func Eval(cfg *config.Config, name string, in Input) (*Evaluation, error) {
	c, ok := cfg.Triggers.Get(name)
	if !ok {
		return nil, unknown("trigger", name, cfg.Triggers.Names())
	}
	e, err := evaluate(cfg, name, &c, in, false)
	difference := c.Traits().WhenTrying
	if err != nil || difference == "" {
		return e, err
	}
	// The entry for `tests` must expect what a test sees.
	test := e.Test
	if e, err = evaluate(cfg, name, &c, in, true); err == nil {
		e.Test, e.Notes = test, append(e.Notes, difference)
	}
	return e, err
}

func evaluate(cfg *config.Config, name string, c *trigger.Config, in Input, trying bool) (*Evaluation, error) {
	m := c.Input().Sample(in.Now)
	m.Topic, m.Props, m.QoS = cmp.Or(in.Topic, m.Topic), in.Props, 2
	if len(in.Payload) > 0 || m.Payload == nil {
		m.Payload = in.Payload
	}
	if err := mqtt.ValidTopic(m.Topic); err != nil {
		return nil, err
	}
	w := newWorld(cfg, ownTime(c, m, in.Now), evalSteps)
	w.trying = trying
	t := w.addTrigger(name, c)
	for _, step := range slices.Sorted(maps.Keys(in.Pins)) {
		if err := w.pin(step, in.Pins[step]); err != nil {
			return nil, err
		}
	}
	e := &Evaluation{Trigger: name, Topic: m.Topic}
	if !c.Input().Takes("", &m) {
		e.Notes = append(e.Notes, fmt.Sprintf("the trigger does not listen to %s, so it would never get this message", m.Topic))
	}
	start := time.Unix(0, w.now)
	t.handle(m)
	if err := t.runOut(); err != nil {
		return nil, err
	}
	natural := len(w.trace.Lines) // the lines that a test would see too
	if open := t.logic.OpenBuffers(1, w.stamp()); len(open) > 0 && open[0].SecondsLeft == nil {
		e.Notes = append(e.Notes, fmt.Sprintf("the buffer would wait for %d messages; it is closed here to show the rest", open[0].Size))
		t.logic.CloseBuffers(t)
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
	e.Test = entry(name, c.Services(), &m, in.Pins, start, e.Lines[:natural])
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
		return value.Null(), errors.New(problems[0].Message)
	}
	if len(in.Pins) > 0 {
		return value.Null(), errors.New("an expression has no steps to pin; name a trigger with a chain")
	}
	decoding, err := format.ParseDecoding(in.Decode, in.Charset, in.Compression)
	if err != nil {
		return value.Null(), err
	}
	now := in.Now.UnixNano()
	scope := expression.Scope{Message: &message.Message{Topic: in.Topic, Payload: in.Payload}, Now: now, Time: now}
	if p.Uses("value") {
		if scope.Value, err = decoding.NewDecoder(false).DecodeMessage(scope.Message, now, false); err != nil {
			return value.Null(), fmt.Errorf("decode: %w", err)
		}
	}
	return p.Eval(&scope)
}

// pin fixes a step of a chain in one of the world's triggers or their services.
func (w *world) pin(step string, v value.Value) error {
	var steps []string
	for _, t := range w.triggers {
		for _, p := range w.config.Programs(t.config) {
			steps = append(steps, p.Steps()...)
		}
	}
	if !slices.Contains(steps, step) {
		return unknown("step of a chain", step, slices.Compact(slices.Sorted(slices.Values(steps))))
	}
	w.pins[step] = v
	return nil
}

func unknown(kind, name string, names []string) error {
	return fmt.Errorf("no %s is named %q; %s", kind, name, setting.Suggest(name, names, "there are none"))
}
