package watch

import (
	"bytes"
	"time"

	"sluice/internal/trigger/keyed"
	"sluice/internal/trigger/stage"
	"sluice/internal/wire"
)

// Dirty implements stage.Stateful.
func (s *Stage) Dirty() bool { return s.table.Dirty() }

// Append implements stage.Stateful.
func (s *Stage) Append(dst []byte, whole bool) []byte {
	if whole {
		dst = append(dst, keyed.Bit(s.config.timed))
		dst = wire.AppendInt(wire.AppendInt(dst, int64(s.config.For)), int64(s.config.Repeat))
	}
	now := s.env.Now
	defer s.table.Compact(s.bytes)
	return s.table.Append(dst, whole, func(dst []byte, e *entry, _ bool) []byte {
		w := &e.State
		dst = w.due.Append(appendValues(dst, e), now.Steady)
		dst = w.quiet.Append(w.heard.Append(dst, now.Listening), now.Listening)
		return w.appendTimes(dst, s.config.timed, now)
	})
}

func appendValues(dst []byte, e *entry) []byte {
	w := &e.State
	dst = keyed.AppendKeyValue(dst, w.key, e.Key)
	return wire.AppendBytes(wire.AppendBytes(wire.AppendBytes(dst, w.state), w.next), w.saved)
}

// readValues leaves them pointing into r's record.
func readValues(r *wire.Reader, e *entry) {
	w := &e.State
	w.key, w.state, w.next, w.saved = keyed.ReadKeyValue(r, e.Key), r.Bytes(), r.Bytes(), r.Bytes()
}

// appendTimes stores each time relative to one that is near it, which is shorter.
func (w *watched) appendTimes(dst []byte, timed bool, now stage.Clock) []byte {
	times := [...]int64{w.since, w.nextSince - w.since, w.previousSince, w.began - w.nextSince, w.reported - w.began, int64(w.repeats)}
	for _, n := range times {
		dst = wire.AppendInt(dst, n)
	}
	if !timed {
		return dst
	}
	dst = append(wire.AppendInt(wire.AppendInt(dst, w.latest-now.Wall), w.latestHeard-now.Listening), keyed.Bit(w.behind))
	return w.lead.append(w.setBack.Append(dst))
}

func (w *watched) readTimes(r *wire.Reader, timed bool, now stage.Clock) {
	w.since = r.Int()
	w.nextSince, w.previousSince = w.since+r.Int(), r.Int()
	w.began = w.nextSince + r.Int()
	w.reported, w.repeats = w.began+r.Int(), int(r.Int())
	if timed {
		w.latest, w.latestHeard, w.behind = now.Wall+r.Int(), now.Listening+r.Int(), r.Byte() != 0
		w.setBack.Read(r)
		w.lead.read(r)
	}
}

func pack(dst []byte, e *entry) []byte {
	w := &e.State
	if w.size > keyed.LargestPacked {
		return nil
	}
	timed := w.latest != 0 || w.latestHeard != 0
	dst = append(wire.AppendUint(appendValues(dst, e), uint64(w.size)), keyed.Bit(timed))
	return w.appendTimes(dst, timed, stage.Clock{})
}

func unpack(packed []byte, e *entry, _ bool) {
	r := wire.NewReader(packed)
	readValues(&r, e)
	e.State.size = int32(r.Uint())
	e.State.readTimes(&r, r.Byte() != 0, stage.Clock{})
}

// Read implements stage.Stateful.
func (s *Stage) Read(r *wire.Reader, whole bool) {
	if whole {
		s.storedTimed, s.storedFor, s.storedRepeat = r.Byte() != 0, time.Duration(r.Int()), time.Duration(r.Int())
	}
	s.read(r, func(w *watched) { w.readTimes(r, s.storedTimed, s.env.Now) })
}

// Read1 is Read for a store of format 1, whose watches were never timed. Their timer
// was at the start of the next state.
func (s *Stage) Read1(r *wire.Reader) {
	now := s.env.Now
	s.read(r, func(w *watched) {
		w.began, w.nextSince, w.reported = w.due.At, now.Wall+w.due.At-now.Steady, now.Steady
	})
}

func (s *Stage) read(r *wire.Reader, times func(*watched)) {
	now := s.env.Now
	s.table.Read(r, s.release, func(e *entry) {
		w := &e.State
		readValues(r, e)
		for _, part := range [...]*[]byte{&w.key, &w.state, &w.next, &w.saved} {
			*part = bytes.Clone(*part)
		}
		s.deadlines.Read(r, e, &w.due, now.Steady)
		s.heard.Read(r, e, &w.heard, now.Listening)
		s.silence.Read(r, e, &w.quiet, now.Listening)
		times(w)
		s.measure(e)
	})
	s.table.Compact(s.bytes)
}

// Resume implements stage.Resumer. It sets the timers by the present config, which may
// have other lengths, and may have gained or lost the messages' own time.
func (s *Stage) Resume() {
	now := s.env.Now
	s.table.Update(func(e *entry) {
		w := &e.State
		switch {
		case s.config.timed && !s.storedTimed:
			// The key's time starts again with its next message, unless a timer needs it.
			w.began, w.reported, w.latest = w.began+now.Wall-now.Steady, 0, 0
			if len(w.next) > 0 {
				w.latest, w.latestHeard = w.began, now.Listening-(now.Wall-w.began)
			}
		case !s.config.timed && s.storedTimed:
			keyTime := w.latest + now.Listening - w.latestHeard
			w.began, w.reported = w.began+now.Steady-keyTime, w.reported+now.Steady-keyTime
		}
		if !w.due.Running() && s.repeatAt(w) != stage.Never {
			// Repeats were not configured, so no message was saved. They start with the next one.
			w.reported = 0
			return
		}
		s.skipPastRepeats(w)
		s.schedule(e)
	})
}

// skipPastRepeats keeps an edit of `for` or `repeat` from making up for the repeats that
// the new lengths would have given. What is overdue is reported once, and repeats count from then.
func (s *Stage) skipPastRepeats(w *watched) {
	c, now := s.config, s.keyTime(w, s.env.Now)
	if c.Repeat == 0 || c.For == s.storedFor && c.Repeat == s.storedRepeat {
		return
	}
	if s.repeatAt(w) < now {
		w.reported = now - int64(c.Repeat)
	}
	if s.heldAt(w) <= now-int64(c.Repeat) {
		w.began = now - int64(c.For)
	}
}
