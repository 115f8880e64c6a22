package stage

import (
	"fmt"

	"sluice/internal/expression"
	"sluice/internal/message"
	"sluice/internal/value"
	"sluice/internal/wire"
)

// The saved variables of a message start with these bits, which are stored.
const (
	savedTopicIsKey = 1 << iota
	savedIndex
	savedParent
	savedCount
	savedValue
	savedState
	savedResult
	savedNoPayload
)

// Save adds to dst the variables of f that a later result for key will need. It leaves
// out the large ones unless a later stage reads them, since they are stored again
// whenever the key gets a message.
func (e *Env) Save(dst []byte, f *Frame, key value.Value) []byte {
	m, later := *f.Message, &e.next.reads
	var bits byte
	if key.Kind() == value.KindString && key.Str() == m.Topic {
		bits, m.Topic = savedTopicIsKey, ""
	}
	if !later.payload && len(m.Payload) > 0 || f.detached != nil {
		bits, m.Payload = bits|savedNoPayload, nil
	}
	at := len(dst)
	dst = wire.AppendInt(m.Append(append(dst, 0)), f.Time)
	if f.Index > 0 {
		bits, dst = bits|savedIndex, wire.AppendUint(dst, uint64(f.Index))
	}
	if len(later.parent) > 0 {
		bits, dst = bits|savedParent, f.keptParent().Append(dst)
	}
	if later.message {
		bits, dst = bits|savedValue, f.Value.Append(dst)
	}
	if later.state {
		bits, dst = bits|savedState, value.Object(f.State).Append(dst)
	}
	if f.origin.result {
		earlier := f.Result
		earlier.Key, earlier.Last, earlier.Reason = value.Null(), value.Null(), ""
		bits, dst = bits|savedResult, appendResult(dst, &earlier)
	}
	dst[at] = bits
	return dst
}

// RetainedOrReplayed reports whether the message in what Save wrote is either.
func RetainedOrReplayed(saved []byte) bool {
	return len(saved) > 1 && message.RetainedOrReplayed(saved[1:])
}

// MarkReplayed marks the message in what Save wrote as replayed.
func MarkReplayed(saved []byte) {
	if len(saved) > 1 {
		message.MarkReplayed(saved[1:])
	}
}

// Load makes f a result for key, with the variables that Save kept. The stage then sets
// its own variables, and calls Emit. A damaged variable is null, which loses less than
// failing would.
func (e *Env) Load(f *Frame, saved []byte, key value.Value) {
	r := fields{Reader: wire.NewReader(saved)}
	bits := r.Byte()
	f.kept.Read(&r.Reader)
	if bits&savedTopicIsKey != 0 {
		f.kept.Topic = key.Str()
	}
	f.Begin(&f.kept, e.Now.Wall, e.Now.Wall)
	f.at, f.Time = e, r.Int()
	if bits&savedIndex != 0 {
		f.Index = int(r.Uint())
	}
	if bits&savedCount != 0 { // format 1
		f.Count, f.Opened = int(r.Uint()), r.Int()
	}
	if bits&savedParent != 0 {
		f.Parent = r.Value()
	}
	var last value.Value
	if bits&savedValue != 0 {
		last = r.Value()
	}
	if bits&savedState != 0 {
		f.State = append(f.State, r.Value().Fields()...)
	}
	if bits&savedResult != 0 {
		f.Result = r.Result()
	}
	f.Key, f.Last = key, last
}

// Emit passes on v as a result, in a frame that Load has filled. describe gives the
// stage's own variables for a trace.
func (e *Env) Emit(f *Frame, v value.Value, describe func(*expression.Result) string) {
	e.startResult(f, v)
	if e.Trace != nil {
		e.show(f, v, fmt.Sprintf("reason %s, key %v, %s", f.Reason, f.Key, describe(&f.Result)))
	}
	e.passKept(f)
}

// EmitWhole is Emit, but makes a dead letter if an edit has begun to read a variable that
// is not in saved, from which f was loaded.
func (e *Env) EmitWhole(f *Frame, saved []byte, v value.Value, describe func(*expression.Result) string) {
	var absent byte
	if len(saved) > 0 {
		absent = saved[0] ^ (savedParent | savedValue | savedState)
	}
	err := e.next.readsAbsent(absent)
	if err == nil {
		e.Emit(f, v, describe)
		return
	}
	e.startResult(f, v)
	f.SetState(otherFields, value.Int(int64(absent)))
	e.Fail(f, err)
}

// stillAbsent is the check of EmitWhole for the replay of its dead letter, from e on. The
// letter has the bits of the absent variables as a variable of `state`, which this takes out.
func (e *Env) stillAbsent(f *Frame) error {
	last := len(f.State) - 1
	if last < 0 || f.State[last].Name != otherFields {
		return nil
	}
	absent := f.State[last].Value.Int()
	f.State = f.State[:last]
	return e.readsAbsent(byte(absent))
}

func (e *Env) startResult(f *Frame, v value.Value) {
	f.startAt(origin{after: e.Mark, value: v, parent: f.Parent, index: f.Index, time: f.Time, result: true})
}

// passKept is Pass for a frame that was stored, and may lack what an edit has begun to read.
func (e *Env) passKept(f *Frame) {
	if e.next.lacks(f) {
		e.Fail(f, errGap)
		return
	}
	e.Pass(f)
}

// Hold adds all of f to dst, for Continue.
func (e *Env) Hold(dst []byte, f *Frame) []byte {
	m, flags := *f.Message, byte(0)
	if f.detached != nil {
		m.Payload = nil
	}
	if f.Reshaped {
		flags = 1
	}
	dst = f.appendResume(wire.AppendInt(m.Append(append(dst, flags)), f.Arrival), &resume{})
	dst = wire.AppendInt(wire.AppendInt(wire.AppendUint(dst, uint64(f.Index)), f.Time-f.Arrival), f.Caused-f.Arrival)
	dst = f.keptParent().Append(f.Value.Append(dst))
	if e.Seen != nil {
		dst = e.Seen.AppendArrival(dst)
	}
	return dst
}

// Continue passes on, in f, the message that Hold kept.
func (e *Env) Continue(f *Frame, held []byte, group uint32) {
	r := fields{Reader: wire.NewReader(held)}
	flags := r.Byte()
	f.kept.Read(&r.Reader)
	f.Begin(&f.kept, r.Int(), e.Now.Wall)
	f.items = append(f.items, f.readResume(&r).items...)
	f.Index, f.Time, f.Caused = int(r.Uint()), f.Arrival+r.Int(), f.Arrival+r.Int()
	f.at, f.Reshaped, f.Value, f.Parent = e, flags == 1, r.Value(), r.Value()
	if e.Seen != nil {
		defer e.Seen.Recall(r.Rest(), "")()
	}
	f.Source = message.Source{Group: group, Count: 1}
	e.Show(f, f.Value, "")
	e.passKept(f)
}
