package stage

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"sluice/internal/expression"
	"sluice/internal/message"
	"sluice/internal/value"
)

var errNull = errors.New("the whole result is null, so there is nothing to send; give it a default with ??, or filter such messages with where")

// Caller makes the calls for some services.
type Caller struct {
	chain    *Chain
	services []string
	// refusingNull and ignoringNull divide the services.
	refusingNull, ignoringNull []string
	// placeholders are those of all the services, sorted by their source.
	placeholders []*expression.Program
	// readsValue means that the result of a map is needed as a value, not just as JSON.
	readsValue bool
	acts       bool
}

// NewCaller prepares calls to services.
func (c *Chain) NewCaller(services []string) *Caller {
	r := &Caller{chain: c, services: services}
	for _, name := range services {
		s := c.Services[name]
		r.placeholders = append(r.placeholders, s.Placeholders...)
		r.acts = r.acts || s.Acts
		if s.IgnoresNull {
			r.ignoringNull = append(r.ignoringNull, name)
		} else {
			r.refusingNull = append(r.refusingNull, name)
		}
	}
	slices.SortFunc(r.placeholders, func(a, b *expression.Program) int { return strings.Compare(a.Source(), b.Source()) })
	r.placeholders = slices.CompactFunc(r.placeholders, func(a, b *expression.Program) bool { return a.Source() == b.Source() })
	r.readsValue = slices.ContainsFunc(r.placeholders, func(p *expression.Program) bool { return p.Uses("value") })
	return r
}

// finalCall is the end of every chain.
type finalCall struct{ env *Env }

func (s finalCall) Handle(f *Frame) { s.env.final.call(f, nil, "") }

// Map replaces f's value with the result of mapping, and passes f on. Where only the
// call is left to make, the result is written as JSON without being built.
func (e *Env) Map(f *Frame, mapping *expression.Program) {
	if e.next.next == nil && (f.replay == nil || !f.replay.skips(e.next)) {
		e.next.Entered++
		e.final.call(f, mapping, "")
		return
	}
	mapped, err := mapping.Eval(&f.Scope)
	if err == nil && mapped.IsNull() && !e.nullIgnored {
		err = errNull
	}
	if err != nil {
		e.Fail(f, err)
		return
	}
	e.Show(f, mapped, "")
	f.Value, f.Reshaped = mapped, true
	e.Pass(f)
}

// Call calls the services with f's value, or with the result of mapping if that is not
// nil. It leaves f as it was.
func (r *Caller) Call(f *Frame, mapping *expression.Program) { r.call(f, mapping, f.at.Mark) }

// Fail makes a dead letter whose replay makes just this call, from the stage that has f.
func (r *Caller) Fail(f *Frame, err error) { r.chain.dead(f, true, f.at.Mark, err) }

// call takes the mark of the stage that calls, which is empty at the end of the chain.
func (r *Caller) call(f *Frame, mapping *expression.Program, from string) {
	chain := r.chain
	if p := f.replay; p != nil && p.service != "" {
		if p.target == nil && !slices.Contains(r.services, p.service) {
			return
		}
		r = chain.NewCaller([]string{p.service})
	}
	if len(r.services) == 0 && chain.sends {
		return
	}
	c, services, before := chain.prepare(f), r.services, f.Value
	c.ID.N = chain.calls + 1
	if !chain.SameID {
		f.ID = c.ID
	}
	if err := r.setValue(f, c, mapping); err != nil {
		chain.dead(f, true, from, err)
		return
	}
	null := mapping != nil && r.refusingNull != nil && c.Value.Form == message.JSON && string(c.Value.Data) == "null"
	if null {
		services = r.ignoringNull
	}
	if !null || len(services) > 0 {
		c.Unchanged = mapping == nil && !f.Reshaped
		if r.acts && f.replay == nil {
			c.Age = time.Duration(max(c.Time-f.Caused, 0))
		}
		r.fill(f, c)
		if chain.Seen != nil {
			c.Resume = chain.keep(chain.Seen.AppendRead(f.appendResume(chain.scratch, &resume{call: true, stage: from})))
		} else if from != "" || f.origin.after != "" || len(f.items)+len(f.State) > 0 {
			c.Resume = chain.keep(f.appendResume(chain.scratch, &resume{call: true, stage: from}))
		}
		chain.calls++
		chain.Out.Call(c, services)
		if chain.Seen != nil {
			chain.Seen.Called(c, services)
		}
	}
	f.Value = before
	if null {
		chain.dead(f, true, from, errNull)
	}
}

// setValue sets the call's value, and f.Value if anything will read it.
func (r *Caller) setValue(f *Frame, c *message.Call, mapping *expression.Program) (err error) {
	chain := r.chain
	if mapping != nil && !r.readsValue && chain.Trace == nil {
		data, form, err := mapping.AppendDatum(chain.scratch, &f.Scope)
		c.Value = message.Datum{Form: form, Data: chain.keep(data)}
		if err != nil {
			return err
		}
		return checkUTF8(f, c.Value, mapping)
	}
	v := f.Value
	if mapping != nil {
		if v, err = mapping.Eval(&f.Scope); err != nil {
			return err
		}
	}
	c.Value = chain.datum(v)
	if err := checkUTF8(f, c.Value, mapping); err != nil {
		return err
	}
	if mapping != nil {
		f.Value = v
		chain.Show(f, v, "")
	}
	return nil
}

// fill evaluates the services' placeholders. One that fails is left to its own service.
func (r *Caller) fill(f *Frame, c *message.Call) {
	chain, at := r.chain, f.at
	f.at = chain.envs[len(chain.envs)-1]
	for _, p := range r.placeholders {
		data, form, err := p.AppendDatum(chain.scratch, &f.Scope)
		if err != nil {
			data, form = append(chain.scratch, err.Error()...), message.Failed
		}
		c.Placeholders = append(c.Placeholders, message.Placeholder{
			Source: p.Source(), Datum: message.Datum{Form: form, Data: chain.keep(data)},
		})
	}
	if at.next != nil && at.next.next != nil {
		f.at = at
	}
}

// Fail makes a dead letter of f, which failed at the stage that has it.
func (c *Chain) Fail(f *Frame, err error) { c.dead(f, false, "", err) }

// dead makes a dead letter. With call, its replay makes only the call of the marked stage.
func (c *Chain) dead(f *Frame, call bool, from string, err error) {
	if c.Trace != nil {
		c.Trace(Step{Stage: f.Reached(), Error: err.Error()})
	}
	if d := f.detached; d != nil && d.wholeLetters > 0 {
		d.wholeLetters--
		f.detached = d.outer
		defer func() { f.detached = d }()
	}
	way := resume{call: call, stage: from}
	if f.replay != nil && f.replay.call {
		way = resume{call: true, stage: f.replay.stage}
	} else if !call {
		way.done = c.passed(f)
	}
	letter := c.prepare(f)
	letter.Time = f.Arrival
	letter.Resume = c.keep(f.appendResume(c.scratch, &way))
	letter.Unchanged = f.origin.after == "" && f.detached == nil
	if letter.Unchanged {
		letter.Value = message.Datum{Form: message.Bytes, Data: f.Message.Payload}
	} else {
		letter.Value = c.datum(f.Value)
	}
	c.Out.Dead(letter, fmt.Errorf("%s: %w", f.Reached(), err))
}

// passed gives the marks of the stages that f must not go through again.
func (c *Chain) passed(f *Frame) (marks []string) {
	for _, e := range c.Stages() {
		if e.Traits.Once && (f.at != nil && e.index < f.at.index || f.replay != nil && slices.Contains(f.replay.done, e.Mark)) {
			marks = append(marks, e.Mark)
		}
	}
	return marks
}

// prepare starts the next call or dead letter, in the scratch buffer of the last.
func (c *Chain) prepare(f *Frame) *message.Call {
	c.scratch = c.scratch[:0]
	c.Source, c.Closed = f.Source, f.Closed
	call := &c.call
	call.ID = message.CallID{Stream: c.Stream, Run: c.Run}
	call.Time, call.Key, call.Message, call.Placeholders, call.Resume = f.Arrival, f.Message.Topic, *f.Message, call.Placeholders[:0], nil
	call.Age = 0
	if f.replay != nil {
		call.Time = c.Now.Wall // or max_age would give the call up again at once
	}
	if f.detached != nil {
		call.Message.Payload = nil
	}
	if f.origin.result {
		call.Key = keyText(f.Key)
	}
	return call
}

// keep takes the scratch buffer with one more part of a call appended, and gives that part.
func (c *Chain) keep(grown []byte) []byte {
	part := grown[len(c.scratch):]
	c.scratch = grown
	return part
}

func (c *Chain) datum(v value.Value) message.Datum {
	data, form := v.AppendDatum(c.scratch)
	return message.Datum{Form: form, Data: c.keep(data)}
}

func keyText(key value.Value) string {
	switch key.Kind() {
	case value.KindNull:
		return ""
	case value.KindString:
		return key.Str()
	}
	return key.String()
}
