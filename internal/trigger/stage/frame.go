package stage

import (
	"time"

	"sluice/internal/expression"
	"sluice/internal/message"
	"sluice/internal/value"
)

// Frame is a message on its way through the stages, with its variables.
type Frame struct {
	expression.Scope
	// Arrival is when the message arrived, or the result was made, in Unix nanoseconds.
	Arrival int64
	// Caused is the time from which a command's age counts.
	Caused int64
	// Source says which held messages a result comes from.
	Source message.Source
	// Reshaped means that Value is no longer just the payload, decoded.
	Reshaped bool

	// at is the stage that has the frame, and nil during decoding.
	at *Env
	// origin is where a replay would start, and items says which item of each list
	// since then the frame is.
	origin origin
	items  []int
	// detached is set for an item of a large message: see Split.
	detached *detachment
	// replay is set while a dead letter is replayed.
	replay *replay
	// kept is the message of a frame that a stage has rebuilt from stored form.
	kept message.Message
}

// origin is the last point on a frame's way that cannot be worked out again from its
// message. It has the variables that later stages may overwrite.
type origin struct {
	// after is the mark of the stage that made the frame. It is empty for a frame that starts
	// with decoding.
	after         string
	value, parent value.Value
	index         int
	time          int64
	// result means that the frame is the result of a buffer or a watch.
	result bool
	// noPayload means that the message's payload was too large to keep.
	noPayload bool
}

// Begin makes f a message that has just arrived.
func (f *Frame) Begin(m *message.Message, arrival, now int64) {
	if f.origin.after != "" {
		f.origin, f.Result, f.Parent, f.Index = origin{}, expression.Result{}, value.Null(), 0
	}
	f.Message, f.Arrival, f.Time, f.Now, f.Caused = m, arrival, arrival, now, arrival-int64(m.Queued)
	if m.Caused != 0 {
		f.Caused = min(f.Caused, m.Caused)
	}
	f.Reshaped, f.at, f.replay, f.Source = false, nil, nil, message.Source{}
	f.State, f.items = f.State[:0], f.items[:0]
}

// SetTime gives f its message's own time. That cannot make an event younger than its cause.
func (f *Frame) SetTime(t int64) {
	f.Time, f.Caused = t, min(t, f.Arrival)
	if f.Message.Caused != 0 && !f.origin.result {
		f.Caused = min(f.Caused, f.Message.Caused)
	}
}

// release drops the frame's references, so that a large message can be freed.
func (f *Frame) release() {
	clear(f.State[:cap(f.State)])
	f.Message, f.Value, f.Parent, f.kept = nil, value.Null(), value.Null(), message.Message{}
	f.origin, f.Result = origin{}, expression.Result{}
	f.Index = 0
	f.Release()
}

// Reached names the last stage that the frame came to.
func (f *Frame) Reached() string {
	if f.at == nil {
		return "decode"
	}
	return f.at.Name
}

// Replaying reports whether f is a dead letter that is being replayed.
func (f *Frame) Replaying() bool { return f.replay != nil }

// Redelivering reports whether f is being replayed for a service that missed its call.
func (f *Frame) Redelivering() bool { return f.replay != nil && f.replay.delivered }

// SetState sets a variable of `state`.
func (f *Frame) SetState(name string, v value.Value) {
	for i := range f.State {
		if f.State[i].Name == name {
			f.State[i].Value = v
			return
		}
	}
	f.State = append(f.State, value.Field{Name: name, Value: v})
}

const year = int64(365 * 24 * time.Hour)

// FellBack reports whether a time is so far before its key's latest that the
// sender's clock must have been reset. A latest of 0 is not known.
func FellBack(time, latest int64) bool { return latest != 0 && time < latest-year }

// Order is the time by which f is ordered among the messages of a key whose latest
// so far is given. It is the message's own time, unless the sender's clock is
// evidently wrong or not set.
func (f *Frame) Order(latest int64) int64 {
	if f.Time > f.Arrival || f.Time == 0 || FellBack(f.Time, latest) {
		return f.Arrival
	}
	return f.Time
}

// Stamp writes a time for an error message.
func Stamp(unixNano int64) string { return time.Unix(0, unixNano).UTC().Format(time.RFC3339Nano) }
