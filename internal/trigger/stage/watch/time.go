package watch

import (
	"fmt"

	"sluice/internal/trigger/keyed"
	"sluice/internal/trigger/stage"
)

// maxRepeats bounds the repeats that are made up for when a key's time jumps. The
// earlier ones are only counted.
const maxRepeats = 1000

// advance moves a key's time to that of f, and reports what has held until then. It
// gives the key's time. The error is for a message that comes too late to be handled
// as it would have been in time; unless it is also out of order, it is still applied.
func (s *Stage) advance(e *entry, f *stage.Frame, o *observation) (at int64, inOrder bool, err error) {
	c, w := s.config, &e.State
	if !c.timed {
		return s.env.Now.Steady, true, nil
	}
	if o.empty() && f.Time == f.Arrival {
		// With neither a state nor a time of its own, it must not make the key's readings late.
		return w.latest, true, nil
	}
	at = w.timeOf(f, s.env.Now.Listening)
	if w.latest != 0 && at < w.latest && w.setBack.Proves(f, w.latest) {
		// The clock was set back, and reads at now.
		w.shift(at - (w.latest + s.env.Now.Listening - w.latestHeard))
	}
	if w.latest != 0 && at < w.latest {
		if !s.harmless(w, o, at) {
			err = fmt.Errorf("the message's time is %s, but its key has been watched up to %s; put a reorder stage before the watch",
				stage.Stamp(at), stage.Stamp(w.latest))
		}
		return at, false, err
	}
	w.setBack = stage.SetBack{}
	// The two times differ after an edit of `for` or `repeat`.
	settled := min(w.reported-int64(w.repeats)*int64(c.Repeat), w.since+int64(c.For))
	if w.reported != 0 && at < settled && len(w.next) == 0 && o.denies(w.state) && !c.reduced {
		err = fmt.Errorf("the state was reported to have held until %s, and this delayed message of %s says that it did not; "+
			"the watch goes on from this message; to wait for delayed messages, put a reorder stage before the watch", stage.Stamp(settled), stage.Stamp(at))
	}
	for s.deadline(w) <= at {
		s.meet(w, at)
	}
	if at == w.latest && w.confirmedBy(o) {
		// The sender's clock stands still. The key's time runs on, or no state would ever have held.
		return at, true, err
	}
	w.latest, w.latestHeard, w.behind = at, s.env.Now.Listening, f.Arrival-at > stage.Lull+c.delay
	return at, true, err
}

// shift moves all of the key's times.
func (w *watched) shift(step int64) {
	for _, t := range [...]*int64{&w.began, &w.reported, &w.nextSince, &w.since, &w.previousSince, &w.latest} {
		if *t != 0 {
			*t += step
		}
	}
}

// confirmedBy reports whether o neither begins a state nor ends one that is waiting to have held.
func (w *watched) confirmedBy(o *observation) bool {
	if len(w.next) > 0 {
		return !o.denies(w.next)
	}
	return o.state.IsNull() || len(w.state) > 0 && !o.denies(w.state)
}

// harmless reports whether a message that is out of order would have changed nothing.
func (s *Stage) harmless(w *watched, o *observation, at int64) bool {
	switch {
	case o.empty():
		return true
	case len(w.next) > 0 && at >= w.began:
		return !o.denies(w.next)
	case len(w.state) == 0 || at < w.since:
		return false
	}
	return !o.denies(w.state) || o.state.IsNull() && at >= w.since+int64(s.config.For)
}

// keyTime is what the key's time has run on to at now.
func (s *Stage) keyTime(w *watched, now stage.Clock) int64 {
	if s.config.timed {
		return w.latest + now.Listening - w.latestHeard
	}
	return now.Steady
}

// deadline is the key's time at which its next state has held or its state is repeated.
func (s *Stage) deadline(w *watched) int64 { return min(s.heldAt(w), s.repeatAt(w)) }

func (s *Stage) heldAt(w *watched) int64 {
	if len(w.next) == 0 {
		return stage.Never
	}
	return w.began + int64(s.config.For)
}

func (s *Stage) repeatAt(w *watched) int64 {
	if s.config.Repeat == 0 || w.reported == 0 || !keyed.Value(w.state).Bool() {
		return stage.Never
	}
	return w.reported + int64(s.config.Repeat)
}

// meet reports what is due at the key's deadline. Its time has reached now.
func (s *Stage) meet(w *watched, now int64) {
	caused := s.env.Now.Wall
	if s.config.timed {
		caused = s.deadline(w)
	}
	if s.heldAt(w) <= s.repeatAt(w) {
		s.settle(w, false, caused)
		return
	}
	repeat := int64(s.config.Repeat)
	steps := max((min(now, s.heldAt(w))-w.reported)/repeat-maxRepeats, 0) + 1
	w.reported, w.repeats = w.reported+steps*repeat, w.repeats+int(steps)
	s.pass(w, w.state, "repeat", caused)
}

// schedule sets a key's timer to its deadline.
func (s *Stage) schedule(e *entry) {
	w := &e.State
	at := s.deadline(w)
	if at == stage.Never {
		s.deadlines.Stop(&w.due)
		return
	}
	if s.config.timed {
		at = w.latestHeard + at - w.latest
		if w.behind {
			at = max(at, w.latestHeard+stage.Lull)
		}
	}
	if !w.due.Running() {
		s.deadlines.Set(e, &w.due, at)
	} else if w.due.At != at {
		s.deadlines.Move(e, &w.due, at)
	}
}

// Wait implements stage.Timed.
func (s *Stage) Wait(now stage.Clock) int64 { return min(s.untilDue(now), s.untilSilent(now)) }

func (s *Stage) untilDue(now stage.Clock) int64 {
	switch e := s.deadlines.First(); {
	case e == nil:
		return stage.Never
	case s.config.timed:
		return now.Until(e.State.due.At) + s.config.delay
	default:
		return e.State.due.At - now.Steady
	}
}

func (s *Stage) untilSilent(now stage.Clock) int64 {
	if s.config.Silent == 0 {
		return stage.Never
	}
	if e := s.heard.First(); e != nil {
		return e.State.heard.At + int64(s.config.Silent) - now.Listening
	}
	return stage.Never
}

// Fire implements stage.Timed.
func (s *Stage) Fire(now stage.Clock) {
	if s.untilDue(now) <= s.untilSilent(now) {
		e := s.deadlines.First()
		s.meet(&e.State, s.keyTime(&e.State, now))
		s.changed(e)
		return
	}
	e := s.heard.First()
	w := &e.State
	s.heard.Stop(&w.heard)
	s.silence.Set(e, &w.quiet, w.heard.At)
	s.pass(w, w.state, "silent", s.env.Now.Wall)
	s.changed(e)
}
