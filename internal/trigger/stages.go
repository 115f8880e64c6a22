package trigger

import (
	"errors"
	"fmt"
	"time"

	"sluice/internal/message"
	"sluice/internal/trigger/stage/buffer"
	"sluice/internal/trigger/stage/watch"
	"sluice/internal/value"
)

// Handle takes a message that arrived at the time of the last Advance.
func (l *Logic) Handle(m *message.Message, out Output) {
	l.out = out
	f := &l.arrived
	f.begin(m, l.now.Wall, l.now.Wall)
	l.decode(f, wholeMessage, false)
}

// Replay passes a dead letter through the present config, from where it failed.
// One that failed in map or at a service leaves the stateful stages alone.
func (l *Logic) Replay(c *message.Call, out Output) {
	l.out = out
	f := &l.arrived
	f.begin(&c.Message, c.Time, l.now.Wall)
	item, err := f.readResume(c.Resume)
	if c.ID.N > 0 {
		f.from = fromMap
	}
	if err == nil && l.lacks(f) {
		err = errGap
	}
	switch {
	case errors.Is(err, errGap) && c.ID.N > 0:
		// It cannot be mapped again, so the service gets what it missed.
		again := *c
		l.calls++
		again.ID, again.Time = message.CallID{Stream: l.options.Stream, Run: l.options.Run, N: l.calls}, l.now.Wall
		out.Call(&again)
	case err != nil:
		letter := *c
		letter.ID.N = 0
		out.Dead(&letter, err)
	case f.result && f.from == fromWatch:
		l.observe(f)
	case f.result:
		l.emit(f)
	case f.detached:
		l.pass(f)
	default:
		l.decode(f, item, true)
	}
}

// lacks reports whether the stages would read what was not kept with f.
func (l *Logic) lacks(f *frame) bool {
	switch {
	case f.detached:
		return l.ofItems.payload || l.ofItems.meetGap(f.Parent)
	case f.result && l.config.Buffer == nil && l.config.Watch == nil:
		return l.ofItems.meetGap(f.Parent)
	}
	return f.result && l.remembered.meetGap(f.Parent)
}

// decode starts a message on its way, or just one item of it.
func (l *Logic) decode(f *frame, item int, replay bool) {
	f.stage, f.item, f.Index = "decode", item != wholeMessage, max(item, 0)
	m := f.Message
	if m.Size > 0 {
		l.fail(f, fromStart, fmt.Errorf("the payload has %d bytes, more than limits.message allows, so only its first %d are kept; raise the limit, or send less", m.Size, len(m.Payload)))
		return
	}
	var err error
	if f.Value, err = l.decoder.DecodeMessage(m, f.arrival, replay); err != nil {
		l.fail(f, fromStart, err)
		return
	}
	l.trace(f, f.Value, "")
	if l.config.each == nil {
		f.item = false
		l.pass(f)
	} else {
		l.split(f, item)
	}
}

// pass takes a decoded message or an item through the stages up to the buffer.
func (l *Logic) pass(f *frame) {
	if l.config.time != nil {
		if err := l.setTime(f); err != nil {
			l.fail(f, fromStart, err)
			return
		}
	}
	switch {
	case f.from == fromMap:
		l.emit(f)
	case !l.admit(f):
	case l.buffer != nil:
		f.stage, l.inHand = "buffer", f
		held := l.buffer.Counts().Held
		if err := l.buffer.Add(&f.Scope, l.now); err != nil {
			l.fail(f, fromBuffer, err)
		} else if l.buffer.Counts().Held > held {
			l.remark(f, "collected")
		}
	default:
		l.observe(f)
	}
}

func (l *Logic) setTime(f *frame) error {
	f.stage = "time"
	v, err := l.config.time.Eval(&f.Scope)
	if err != nil {
		return err
	}
	if !v.IsNull() {
		t, err := value.ToTime(v)
		if err != nil {
			return err
		}
		// Nanoseconds in 64 bits reach from 1678 to 2262; windows need some room.
		if year := t.UTC().Year(); year < 1900 || year > 2199 {
			return fmt.Errorf("%s is not between the years 1900 and 2199; check the device's clock and the unit of its time", t.UTC().Format(time.RFC3339))
		}
		f.Time = t.UnixNano()
	}
	l.trace(f, value.UnixNano(f.Time), "")
	return nil
}

// admit reports whether `where` and `dedupe` let the message through.
func (l *Logic) admit(f *frame) bool {
	if l.config.where != nil {
		f.stage = "where"
		pass, err := l.config.where.Test(&f.Scope)
		if !l.verdict(f, pass, err, "filtered") {
			return false
		}
	}
	// A letter that failed later was remembered, and would be its own repeat.
	if l.dedupe != nil && f.from == fromStart {
		f.stage = "dedupe"
		repeat, err := l.dedupe.Repeat(&f.Scope, l.now)
		return l.verdict(f, !repeat, err, "filtered as a repeat")
	}
	return true
}

func (l *Logic) verdict(f *frame, pass bool, err error, otherwise string) bool {
	switch {
	case err != nil:
		l.fail(f, fromStart, err)
		return false
	case pass:
		l.trace(f, value.Bool(true), "")
	default:
		l.filtered++
		l.trace(f, value.Bool(false), otherwise)
	}
	return pass
}

func (l *Logic) afterBuffer(r *buffer.Result) {
	f := &l.closed
	f.readNote(r.Note, r.Key, l.now.Wall)
	f.stage, f.Value, f.Reason, f.Count, f.Opened = "buffer", r.Value, r.Reason, r.Count, r.Opened
	l.traceResult(f)
	if l.lacks(f) { // after an edit
		l.fail(f, fromWatch, errGap)
		return
	}
	cause := l.inHand
	l.observe(f)
	l.inHand = cause
}

// observe shows a message or a buffer's result to the watch, if there is one.
func (l *Logic) observe(f *frame) {
	if l.watch == nil {
		l.emit(f)
		return
	}
	f.stage, l.inHand = "watch", f
	l.changed.stage = ""
	news, err := l.watch.Observe(&f.Scope, l.now)
	switch {
	case err != nil:
		l.fail(f, fromWatch, err)
	case !news:
		l.filtered++
		l.remark(f, "no change")
	case l.changed.stage == "":
		l.remark(f, "a new state, which must hold")
	}
}

func (l *Logic) afterWatch(r *watch.Result) {
	f := &l.changed
	f.readNote(r.Note, r.Key, l.now.Wall)
	f.stage, f.Value, f.Reason, f.Previous = "watch", r.Value, r.Reason, r.Previous
	l.traceResult(f)
	if l.lacks(f) { // after an edit
		l.fail(f, fromMap, errGap)
		return
	}
	l.emit(f)
}

// emit maps f, fills in the holes of the services, and makes the call.
func (l *Logic) emit(f *frame) {
	c := l.prepare(f)
	c.ID.N = l.calls + 1
	f.ID, f.stage = c.ID, "map"
	before := f.Value
	if f.item || f.result {
		c.Resume = l.keep(f.appendResume(l.scratch, fromMap))
	}
	if err := l.mapValue(f, c); err != nil {
		l.fail(f, fromMap, err)
		return
	}
	c.Unchanged = l.config.mapping == nil && !f.item && !f.result && !l.config.Converts()
	f.stage = "service"
	for _, p := range l.options.Holes {
		data, form, err := p.AppendDatum(l.scratch, &f.Scope)
		if err != nil {
			data, form = append(l.scratch, err.Error()...), message.Failed
		}
		c.Placeholders = append(c.Placeholders, message.Placeholder{Source: p.Source(), Datum: message.Datum{Form: form, Data: l.keep(data)}})
	}
	f.Value = before
	l.calls++
	l.out.Call(c)
}

// mapValue sets the call's value, and f.Value if anything will read it.
func (l *Logic) mapValue(f *frame, c *message.Call) error {
	var data []byte
	mapping := l.config.mapping
	if mapping != nil && !l.holesReadValue && l.options.Trace == nil {
		var err error
		if data, c.Value.Form, err = mapping.AppendDatum(l.scratch, &f.Scope); err != nil {
			return err
		}
		c.Value.Data = l.keep(data)
		return nil
	}
	if mapping != nil {
		mapped, err := mapping.Eval(&f.Scope)
		if err != nil {
			return err
		}
		f.Value = mapped
		l.trace(f, mapped, "")
	}
	data, c.Value.Form = f.Value.AppendDatum(l.scratch)
	c.Value.Data = l.keep(data)
	return nil
}

// fail makes a dead letter of f, whose replay starts at from or later.
func (l *Logic) fail(f *frame, from resumePoint, err error) {
	if l.options.Trace != nil {
		l.options.Trace(Step{Stage: f.stage, Error: err.Error()})
	}
	if f.wholeLetters > 0 {
		f.wholeLetters, f.detached = f.wholeLetters-1, false
		defer func() { f.detached = true }()
	}
	c := l.prepare(f)
	if !f.result {
		c.Time = f.arrival
	}
	c.Resume = l.keep(f.appendResume(l.scratch, max(from, f.from)))
	if c.Unchanged = !f.result && !f.detached; c.Unchanged {
		c.Value = message.Datum{Form: message.Bytes, Data: f.Message.Payload}
	} else {
		data, form := f.Value.AppendDatum(l.scratch)
		c.Value = message.Datum{Form: form, Data: l.keep(data)}
	}
	l.out.Dead(c, fmt.Errorf("%s: %w", f.stage, err))
}

// prepare starts the next call or dead letter, and takes back the room of the last.
func (l *Logic) prepare(f *frame) *message.Call {
	const usual = 1 << 20
	if l.scratch = l.scratch[:0]; cap(l.scratch) > usual {
		l.scratch = nil
	}
	c := &l.call
	c.ID = message.CallID{Stream: l.options.Stream, Run: l.options.Run}
	c.Time, c.Key, c.Message, c.Placeholders, c.Resume = l.now.Wall, f.Message.Topic, *f.Message, c.Placeholders[:0], nil
	if f.detached {
		c.Message.Payload = nil
	}
	if f.result {
		c.Key = keyText(f.Key)
	}
	return c
}

// keep takes l.scratch with one more part of a call appended, and gives that part.
func (l *Logic) keep(grown []byte) []byte {
	part := grown[len(l.scratch):]
	l.scratch = grown
	return part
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
