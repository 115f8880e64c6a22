// Package watch owns the `watch` stage. It keeps the state of each key, and passes on
// only a change that has held, a repeat, a silence, and the end of one.
package watch

import (
	"fmt"
	"time"

	"sluice/internal/expression"
	"sluice/internal/trigger/keyed"
	"sluice/internal/trigger/stage"
	"sluice/internal/value"
)

// watched is what is known of one key. Values are in stored form.
//
// A key's time is the Steady time. If the watch is timed, it is the time of the key's
// latest message, and runs on from there with the Listening clock.
type watched struct {
	key []byte
	// state was last passed on; next is waiting to have held. Either may be empty.
	state, next []byte
	// saved has the variables of the key's last message, while a timer may need them.
	saved []byte
	size  int32
	// behind means that the latest message was old when it came, so more may follow at once.
	behind  bool
	repeats int

	// began is the key's time at which next began, and reported that at which state
	// had held or was last repeated. After an edit, reported may be 0 until the next message.
	began, reported int64
	// These are the Unix times at which next, state and the state before it began.
	nextSince, since, previousSince int64
	// latest is the time of the latest message, and latestHeard its Listening time.
	latest, latestHeard int64
	setBack             stage.SetBack
	lead                lead

	// due is at the key's next deadline. heard is at the Listening time of the last message
	// that mattered. While the key is silent, quiet runs in place of heard.
	due, heard, quiet keyed.Timer
}

type entry = keyed.Entry[watched]

// Stage holds the watched keys.
type Stage struct {
	config *Config
	env    *stage.Env
	frame  *stage.Frame

	table                     keyed.Table[watched]
	deadlines, heard, silence keyed.Queue[watched]
	bytes                     int
	limited                   uint64
	// storedTimed says whether the stored state is that of a timed watch.
	storedTimed bool
	// storedFor and storedRepeat are the lengths under which the state was stored.
	storedFor, storedRepeat time.Duration

	key []byte // scratch
}

// Counts implements stage.Stateful.
func (s *Stage) Counts() stage.Counts {
	c := stage.Counts{Keys: s.table.Len(), Forgotten: s.limited}
	if s.limited > 0 {
		c.Notice = fmt.Sprintf("%s reached its limit of %v and forgot the keys longest unheard; use a `by` with fewer values",
			s.env.Name, s.env.Limits)
	}
	return c
}

// observation is what one message says of its key.
type observation struct {
	// state is null if the message gives none. Then it may still say that the
	// condition of `raise` or of `clear` does not hold.
	state                 value.Value
	notRaised, notCleared bool
}

func (o *observation) empty() bool { return o.state.IsNull() && !o.notRaised && !o.notCleared }

// denies reports whether o ends a stretch of the state that is in stored form.
func (o *observation) denies(stored []byte) bool {
	if len(stored) == 0 {
		return false
	}
	state := keyed.Value(stored)
	if !o.state.IsNull() {
		return !value.Equal(o.state, state)
	}
	return o.notRaised && state.Bool() || o.notCleared && !state.Bool()
}

func (s *Stage) evaluate(f *stage.Frame) (key value.Value, o observation, err error) {
	c := s.config
	key, o.state = f.Key, f.Value
	if c.by != nil {
		if key, err = keyed.Key(c.by, &f.Scope); err != nil {
			return key, o, err
		}
	}
	switch {
	case c.of != nil:
		if o.state, err = c.of.Eval(&f.Scope); err != nil {
			err = fmt.Errorf("of: %w", err)
		}
	case c.raise != nil:
		o, err = c.conditions(f)
	}
	return key, o, err
}

func (c *Config) conditions(f *stage.Frame) (observation, error) {
	raised, err := c.raise.Truth(&f.Scope)
	if err != nil {
		return observation{}, fmt.Errorf("raise: %w", err)
	}
	if raised.Bool() || c.clear == nil {
		return observation{state: raised}, nil
	}
	cleared, err := c.clear.Truth(&f.Scope)
	if err != nil {
		return observation{}, fmt.Errorf("clear: %w", err)
	}
	if cleared.Bool() {
		return observation{state: value.Bool(false)}, nil
	}
	return observation{notRaised: !raised.IsNull(), notCleared: !cleared.IsNull()}, nil
}

// Handle implements stage.Stage.
func (s *Stage) Handle(f *stage.Frame) {
	key, o, err := s.evaluate(f)
	if err != nil {
		s.env.Fail(f, err)
		return
	}
	s.key = key.AppendKey(s.key[:0])
	e := s.table.Get(s.key)
	if e == nil {
		if s.config.Silent == 0 && (o.empty() || o.state.IsNull() && !s.config.timed) {
			s.env.Filter(f, "no change")
			return
		}
		e = s.table.Add(string(s.key))
		e.State.key = key.Append(nil)
		s.heard.Set(e, &e.State.heard, s.env.Now.Listening)
	}
	at, inOrder, err := s.advance(e, f, &o)
	if !inOrder {
		o = observation{}
	}
	news := s.observe(e, f, key, &o, at, inOrder)
	switch {
	case err != nil:
		s.env.Fail(f, err)
	case !news:
		s.env.Filter(f, "no change")
	}
	for s.table.Len() > s.env.Limits.Keys || s.bytes > s.env.Limits.Bytes {
		s.forget()
	}
}

// observe applies o at the key's time, and reports whether that was passed on or began a hold.
func (s *Stage) observe(e *entry, f *stage.Frame, key value.Value, o *observation, at int64, inOrder bool) (news bool) {
	c, w := s.config, &e.State
	differs := !o.state.IsNull() && (len(w.state) == 0 || o.denies(w.state))
	unknown := w.reported == 0 && c.Repeat > 0 && inOrder
	if unknown {
		w.reported = at
	}
	if !differs && !unknown && s.deadline(w) == stage.Never && c.Silent == 0 {
		if c.timed {
			s.changed(e)
		}
		return false
	}
	back := w.quiet.Running()
	s.silence.Stop(&w.quiet)
	s.heard.Set(e, &w.heard, s.env.Now.Listening)
	if inOrder || len(w.saved) == 0 {
		w.saved = s.env.Save(keyed.Reuse(w.saved), f, key)
	}
	if o.denies(w.next) {
		w.next = keyed.Reuse(w.next)
	}
	began := differs && len(w.next) == 0
	if began {
		w.next, w.began, w.nextSince = o.state.Append(w.next), at, f.Arrival
		if c.timed {
			w.nextSince = at
		}
		s.deadlines.Stop(&w.due)
	}
	switch {
	case began && c.For == 0:
		s.settle(w, back, f.Caused)
	case back:
		s.pass(w, w.state, "back", f.Caused)
	case began:
		s.env.Remark(f, "a new state, which must hold")
	}
	s.changed(e)
	return began || back
}

// settle makes the next state the state, and passes it on.
func (s *Stage) settle(w *watched, back bool, caused int64) {
	reason := "change"
	if back {
		reason = "back"
	} else if len(w.state) == 0 {
		reason = "first"
	}
	w.previousSince, w.since, w.reported, w.repeats = w.since, w.nextSince, w.began+int64(s.config.For), 0
	s.pass(w, w.next, reason, caused)
	w.state, w.next = w.next, keyed.Reuse(w.state)
}

func (s *Stage) pass(w *watched, state []byte, reason string, caused int64) {
	f := s.frame
	s.env.Load(f, w.saved, keyed.Value(w.key))
	f.Reason, f.Previous, f.Caused = reason, keyed.Value(w.state), min(caused, f.Arrival)
	f.Since, f.PreviousSince, f.Repeats = w.since, w.previousSince, w.repeats
	s.env.EmitWhole(f, w.saved, keyed.Value(state), func(r *expression.Result) string { return fmt.Sprint("previous ", r.Previous) })
}

func (s *Stage) changed(e *entry) {
	s.schedule(e)
	if w := &e.State; s.config.Silent == 0 && !w.due.Running() {
		w.saved = keyed.Reuse(w.saved) // no timer will ask for it
	}
	s.measure(e)
	s.table.Touch(e)
}

func (s *Stage) measure(e *entry) {
	w := &e.State
	size := len(e.Key) + len(w.key) + len(w.state) + len(w.next) + len(w.saved)
	s.bytes, w.size = s.bytes+size-int(w.size), int32(size)
}

// forget makes space: a silent key goes first, and else the one longest unheard.
// A change that was still holding is passed on, so that no alarm is lost.
func (s *Stage) forget() {
	e := s.silence.First()
	if e == nil {
		e = s.heard.First()
	}
	if len(e.State.next) > 0 {
		s.settle(&e.State, false, s.env.Now.Wall)
	}
	s.release(e)
	s.table.Remove(e)
	s.limited++
}

func (s *Stage) release(e *entry) {
	s.deadlines.Stop(&e.State.due)
	s.heard.Stop(&e.State.heard)
	s.silence.Stop(&e.State.quiet)
	s.bytes -= int(e.State.size)
}
