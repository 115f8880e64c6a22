// Package watch owns a trigger's `watch` stage: it keeps the state of each key,
// and passes on only a change that has held, a silence, and the end of one. It
// does no I/O and is handed its time.
package watch

import (
	"bytes"
	"fmt"

	"sluice/internal/expression"
	"sluice/internal/message"
	"sluice/internal/trigger/keyed"
	"sluice/internal/value"
	"sluice/internal/wire"
)

// Result is what a watch passes on. It is valid only during the call that gives it.
type Result struct {
	Key, Value, Previous value.Value
	// Reason is first, change, silent or back.
	Reason string
	// Note is that of the key's last message.
	Note []byte
}

// watched is what is known of one key. Values are in stored form.
type watched struct {
	key []byte
	// state was last passed on; next is waiting to have held. Either may be empty.
	state, next []byte
	note        []byte
	size        int
	// hold is at the Steady time at which next began. heard is at the Listening
	// time of the last message that mattered. While the key is silent, quiet runs
	// in place of heard.
	hold, heard, quiet keyed.Timer
}

type entry = keyed.Entry[watched]

// Stage holds the keys that one trigger watches.
type Stage struct {
	config *Config
	limits keyed.Limits
	note   keyed.Note
	give   func(*Result)

	table                 keyed.Table[watched]
	holds, heard, silence keyed.Queue[watched]
	bytes                 int
	limited               uint64

	key    []byte
	result Result
}

// New makes the stage of a checked config. It calls give with each result.
func New(c *Config, limits keyed.Limits, note keyed.Note, give func(*Result)) *Stage {
	return &Stage{config: c, limits: limits, note: note, give: give}
}

// Limited counts the keys that a limit made the stage forget.
func (s *Stage) Limited() uint64 { return s.limited }

// Observe takes the message in scope, and reports whether it was passed on at
// once or began a hold. After an error nothing has changed.
func (s *Stage) Observe(scope *expression.Scope, now message.Stamp) (news bool, err error) {
	key, state, err := s.evaluate(scope)
	if err != nil {
		return false, err
	}
	s.key = key.AppendKey(s.key[:0])
	e := s.table.Get(s.key)
	if e == nil {
		if state.IsNull() && s.config.Silent == 0 {
			return false, nil
		}
		e = s.table.Add(string(s.key))
		e.State.key = key.Append(nil)
	}
	w := &e.State
	differs := !state.IsNull() && !value.Equal(state, keyed.Value(w.state))
	if !differs && !w.hold.Running() && s.config.Silent == 0 {
		return false, nil
	}
	back := w.quiet.Running()
	s.silence.Stop(&w.quiet)
	s.heard.Set(e, &w.heard, now.Listening)
	w.note = s.note(keyed.Reuse(w.note), key)

	began := differs && !value.Equal(state, keyed.Value(w.next))
	if began {
		w.next = state.Append(keyed.Reuse(w.next))
		s.holds.Set(e, &w.hold, now.Steady)
	} else if !differs && !state.IsNull() {
		w.next = keyed.Reuse(w.next)
		s.holds.Stop(&w.hold)
	}
	switch {
	case began && s.config.For == 0:
		s.settle(e, back)
	case back:
		s.pass(w, w.state, "back")
	}
	s.changed(e)
	for s.table.Len() > s.limits.Keys || s.bytes > s.limits.Bytes {
		s.forget()
	}
	return began || back, nil
}

func (s *Stage) evaluate(scope *expression.Scope) (key, state value.Value, err error) {
	key, state = scope.Key, scope.Value
	if s.config.by != nil {
		if key, err = s.config.by.Eval(scope); err != nil {
			return key, state, fmt.Errorf("by: %w", err)
		}
	}
	if s.config.of != nil {
		if state, err = s.config.of.Eval(scope); err != nil {
			return key, state, fmt.Errorf("of: %w", err)
		}
	}
	return key, state, nil
}

// settle makes the next state the state, and passes it on.
func (s *Stage) settle(e *entry, back bool) {
	w := &e.State
	reason := "change"
	if back {
		reason = "back"
	} else if len(w.state) == 0 {
		reason = "first"
	}
	s.holds.Stop(&w.hold)
	s.pass(w, w.next, reason)
	w.state, w.next = w.next, keyed.Reuse(w.state)
}

func (s *Stage) pass(w *watched, state []byte, reason string) {
	s.result = Result{Key: keyed.Value(w.key), Value: keyed.Value(state), Previous: keyed.Value(w.state), Reason: reason, Note: w.note}
	s.give(&s.result)
}

func (s *Stage) changed(e *entry) {
	if w := &e.State; s.config.Silent == 0 && !w.hold.Running() {
		w.note = keyed.Reuse(w.note) // no timer will ask for it
	}
	s.measure(e)
	s.table.Touch(e)
}

func (s *Stage) measure(e *entry) {
	w := &e.State
	size := len(e.Key) + len(w.key) + len(w.state) + len(w.next) + len(w.note)
	s.bytes, w.size = s.bytes+size-w.size, size
}

// forget makes room: a silent key goes first, and else the one longest unheard.
// A change that was still holding is passed on, so that no alarm is lost.
func (s *Stage) forget() {
	e := s.silence.First()
	if e == nil {
		e = s.heard.First()
	}
	if e.State.hold.Running() {
		s.settle(e, false)
	}
	s.release(e)
	s.table.Remove(e)
	s.limited++
}

func (s *Stage) release(e *entry) {
	s.holds.Stop(&e.State.hold)
	s.heard.Stop(&e.State.heard)
	s.silence.Stop(&e.State.quiet)
	s.bytes -= e.State.size
}

// Wait is the time from now until a state has held or a key falls silent, which
// is negative if that is overdue, or keyed.Never.
func (s *Stage) Wait(now message.Stamp) int64 { return min(s.untilHeld(now), s.untilSilent(now)) }

func (s *Stage) untilHeld(now message.Stamp) int64 {
	if e := s.holds.First(); e != nil {
		return e.State.hold.At + int64(s.config.For) - now.Steady
	}
	return keyed.Never
}

func (s *Stage) untilSilent(now message.Stamp) int64 {
	if e := s.heard.First(); e != nil && s.config.Silent > 0 {
		return e.State.heard.At + int64(s.config.Silent) - now.Listening
	}
	return keyed.Never
}

// Fire passes on what Wait(now) spoke of.
func (s *Stage) Fire(now message.Stamp) {
	if s.untilHeld(now) <= s.untilSilent(now) {
		e := s.holds.First()
		s.settle(e, false)
		s.changed(e)
		return
	}
	e := s.heard.First()
	w := &e.State
	s.heard.Stop(&w.heard)
	s.silence.Set(e, &w.quiet, w.heard.At)
	s.pass(w, w.state, "silent")
	s.changed(e)
}

// Dirty reports whether anything changed since Append.
func (s *Stage) Dirty() bool { return s.table.Dirty() }

// Append adds the changes since the last Append to dst, or else all the keys.
// Times are stored relative to now.
func (s *Stage) Append(dst []byte, whole bool, now message.Stamp) []byte {
	return s.table.Append(dst, whole, func(dst []byte, e *entry) []byte {
		w := &e.State
		for _, part := range [...][]byte{w.key, w.state, w.next, w.note} {
			dst = wire.AppendBytes(dst, part)
		}
		return w.quiet.Append(w.heard.Append(w.hold.Append(dst, now.Steady), now.Listening), now.Listening)
	})
}

// Read applies what Append wrote at now.
func (s *Stage) Read(r *wire.Reader, now message.Stamp) {
	s.table.Read(r, s.release, func(e *entry) {
		w := &e.State
		for _, part := range [...]*[]byte{&w.key, &w.state, &w.next, &w.note} {
			*part = bytes.Clone(r.Bytes())
		}
		s.holds.Read(r, e, &w.hold, now.Steady)
		s.heard.Read(r, e, &w.heard, now.Listening)
		s.silence.Read(r, e, &w.quiet, now.Listening)
		s.measure(e)
	})
}
