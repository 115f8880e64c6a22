package stage

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"sluice/internal/expression"
	"sluice/internal/message"
	"sluice/internal/value"
	"sluice/internal/wire"
)

// resume is the part of Call.Resume that says which stages a replay runs. The rest of
// Call.Resume is the variables that cannot be worked out from the message again.
//
// A replay starts at the frame's origin. If the message failed at a stage, it runs all
// stages but those that are done. If a call failed, it runs only the stages that
// reshape, up to the stage that made the call.
type resume struct {
	call bool
	// stage is the mark of the one that made the call, and is empty for the trigger's `service`. done has marks too.
	stage string
	done  []string
	// items says which item to take from each list.
	items []int
}

// replay is a resume that is under way.
type replay struct {
	resume
	// target is the stage whose call is to be made, and service, if it is set, the only
	// one to get it.
	target  *Env
	service string
	// delivered means that the call had been made, and failed at its service.
	delivered bool
}

func (r *replay) skips(e *Env) bool {
	if r.target == nil {
		return slices.Contains(r.done, e.Mark)
	}
	return e.index > r.target.index || e != r.target && !e.Traits.Reshapes
}

// Call.Resume is empty for a whole message and the trigger's `service`, or starts with
// these bits, which are stored. Without resumeCurrent it is of format 1.
const (
	resumeCall = 1 << iota
	resumeStages
	resumeItems
	resumeOrigin
	resumeResult
	resumeNoPayload
	resumeState
	resumeCurrent
)

func (f *Frame) appendResume(dst []byte, way *resume) []byte {
	at, bits := len(dst), byte(resumeCurrent)
	dst = append(dst, 0)
	if way.call {
		bits |= resumeCall
	}
	if way.stage != "" || len(way.done) > 0 {
		bits |= resumeStages
		dst = wire.AppendUint(wire.AppendString(dst, way.stage), uint64(len(way.done)))
		for _, name := range way.done {
			dst = wire.AppendString(dst, name)
		}
	}
	from, items := &f.origin, f.items
	if d := f.detached; d != nil {
		from, items = &d.origin, items[d.depth:]
	} else if f.replay != nil && len(items) < len(f.replay.items) {
		items = f.replay.items
	}
	if len(items) > 0 {
		bits |= resumeItems
		dst = wire.AppendUint(dst, uint64(len(items)))
		for _, item := range items {
			dst = wire.AppendUint(dst, uint64(item))
		}
	}
	if from.after != "" {
		bits |= resumeOrigin
		dst = from.parent.Append(from.value.Append(wire.AppendString(dst, from.after)))
		dst = wire.AppendInt(wire.AppendUint(dst, uint64(from.index)), from.time)
	}
	if from.result {
		bits, dst = bits|resumeResult, appendResult(dst, &f.Result)
	}
	if from.noPayload {
		bits |= resumeNoPayload
	}
	if len(f.State) > 0 {
		bits, dst = bits|resumeState, value.Object(f.State).Append(dst)
	}
	dst[at] = bits
	return dst
}

// readResume sets f's origin and variables from what appendResume wrote.
func (f *Frame) readResume(r *fields) (way resume) {
	bits := r.Byte()
	if bits&resumeCurrent == 0 {
		return f.readResume1(bits, r)
	}
	way.call = bits&resumeCall != 0
	if bits&resumeStages != 0 {
		way.stage = r.String()
		for range r.Count() {
			way.done = append(way.done, r.String())
		}
	}
	if bits&resumeItems != 0 {
		for range r.Count() {
			way.items = append(way.items, int(min(r.Uint(), MaxItems)))
		}
	}
	if bits&resumeOrigin != 0 {
		f.startAt(origin{
			after: r.String(), value: r.Value(), parent: r.Value(), index: int(r.Uint()), time: r.Int(),
			result: bits&resumeResult != 0, noPayload: bits&resumeNoPayload != 0,
		})
	}
	if bits&resumeResult != 0 {
		f.Result = r.Result()
	}
	if bits&resumeState != 0 {
		f.State = append(f.State, r.Value().Fields()...)
	}
	return way
}

func (f *Frame) startAt(o origin) {
	f.origin, f.Value, f.Parent, f.Index, f.Time, f.Reshaped = o, o.value, o.parent, o.index, o.time, true
}

func appendResult(dst []byte, v *expression.Result) []byte {
	dst = wire.AppendString(v.Previous.Append(v.Last.Append(v.Key.Append(dst))), v.Reason)
	for _, n := range [...]int64{int64(v.Count), v.Opened, v.Closed, v.Since, v.PreviousSince, int64(v.Repeats)} {
		dst = wire.AppendInt(dst, n)
	}
	return dst
}

// fields reads values as well as the other fields of a record, and keeps the first error.
type fields struct {
	wire.Reader
	err error
}

func (r *fields) Value() (v value.Value) {
	if r.err == nil {
		v, r.err = value.Read(&r.Reader)
	}
	return v
}

func (r *fields) Result() expression.Result {
	return expression.Result{
		Key: r.Value(), Last: r.Value(), Previous: r.Value(), Reason: r.String(),
		Count: int(r.Int()), Opened: r.Int(), Closed: r.Int(), Since: r.Int(), PreviousSince: r.Int(), Repeats: int(r.Int()),
	}
}

// Replay passes a dead letter through the chain, in the frame f. service, if it is set,
// is the only one to get its calls. decode
// starts a frame that has only its message.
func (c *Chain) Replay(f *Frame, letter *message.Call, service string, decode func()) {
	letter.Message.Replayed = true
	f.Begin(&letter.Message, letter.Time, c.Now.Wall)
	f.Caused = letter.Time
	way := &replay{service: service, delivered: letter.ID.N > 0}
	var err error
	if len(letter.Resume) > 0 {
		r := fields{Reader: wire.NewReader(letter.Resume)}
		way.resume = f.readResume(&r)
		err = errors.Join(r.err, r.Err())
		if c.Seen != nil && err == nil {
			defer c.Seen.Recall(r.Rest(), service)()
		}
	}
	way.call, way.done = way.call || letter.ID.N > 0, c.presentMarks(way.done)
	start := c.envs[0]
	if f.origin.after != "" {
		start = c.after(f.origin.after)
	}
	if way.call && err == nil {
		way.target, err = c.target(way.stage, service)
	}
	if way.target != nil && way.target.index < start.index {
		start = way.target
	}
	if err == nil && start.lacks(f) {
		err = errGap
	}
	if err == nil {
		err = start.stillAbsent(f)
	}
	f.replay = way
	switch {
	case errors.Is(err, errGap) && letter.ID.N > 0 && service != "":
		// It cannot be mapped again, so the service gets what it missed.
		again := *letter
		c.calls++
		again.ID, again.Time = message.CallID{Stream: c.Stream, Run: c.Run, N: c.calls}, c.Now.Wall
		c.Out.Call(&again, []string{service})
	case err != nil:
		again := *letter
		again.ID.N = 0
		if way.call && !errors.Is(err, wire.ErrDamaged) {
			again.Resume = f.appendResume(nil, &way.resume)
		}
		c.Out.Dead(&again, err)
	case f.origin.after == "":
		decode()
	default:
		start.enter(f)
	}
	f.replay = nil
}

// presentMarks gives the marks that stages have now, less those that an edit has removed.
func (c *Chain) presentMarks(earlier []string) (marks []string) {
	for _, mark := range earlier {
		if e := c.find(mark); e != nil {
			marks = append(marks, e.Mark)
		}
	}
	return marks
}

// target finds the stage that is to make a call again. An edit may have moved the
// call to another stage.
func (c *Chain) target(mark, service string) (*Env, error) {
	e := c.envs[len(c.envs)-1]
	if mark != "" {
		e = c.find(mark)
	}
	if e != nil && len(e.Traits.Services) > 0 && (service == "" || slices.Contains(e.Traits.Services, service)) {
		return e, nil
	}
	var callers []*Env
	for _, other := range c.envs {
		if len(other.Traits.Services) > 0 && (service == "" || slices.Contains(other.Traits.Services, service)) {
			callers = append(callers, other)
		}
	}
	switch {
	case len(callers) == 1:
		return callers[0], nil
	case service != "" && e != nil:
		return e, nil
	}
	return nil, fmt.Errorf("the call was made by the trigger's %s, which it no longer has; put that back, and replay the letter",
		cmp.Or(MarkedName(mark), "service"))
}
