package watch

import (
	"bytes"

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
	}
	now := s.env.Now
	return s.table.Append(dst, whole, func(dst []byte, e *entry) []byte {
		w := &e.State
		for _, part := range [...][]byte{w.key, w.state, w.next, w.saved} {
			dst = wire.AppendBytes(dst, part)
		}
		dst = w.quiet.Append(w.heard.Append(w.due.Append(dst, now.Steady), now.Listening), now.Listening)
		// Each time is stored relative to one that is near it, which is shorter.
		for _, n := range [...]int64{w.since, w.nextSince - w.since, w.previousSince, w.began - w.nextSince, w.reported - w.began, int64(w.repeats)} {
			dst = wire.AppendInt(dst, n)
		}
		if s.config.timed {
			dst = append(wire.AppendInt(wire.AppendInt(dst, w.latest-now.Wall), w.latestHeard-now.Listening), keyed.Bit(w.behind))
			dst = w.lead.append(w.setBack.Append(dst))
		}
		return dst
	})
}

// Read implements stage.Stateful.
func (s *Stage) Read(r *wire.Reader, whole bool) {
	if whole {
		s.storedTimed = r.Byte() != 0
	}
	s.read(r, func(w *watched) {
		w.since = r.Int()
		w.nextSince, w.previousSince = w.since+r.Int(), r.Int()
		w.began = w.nextSince + r.Int()
		w.reported, w.repeats = w.began+r.Int(), int(r.Int())
		if s.storedTimed {
			w.latest, w.latestHeard, w.behind = s.env.Now.Wall+r.Int(), s.env.Now.Listening+r.Int(), r.Byte() != 0
			w.setBack.Read(r)
			w.lead.read(r)
		}
	})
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
		for _, part := range [...]*[]byte{&w.key, &w.state, &w.next, &w.saved} {
			*part = bytes.Clone(r.Bytes())
		}
		s.deadlines.Read(r, e, &w.due, now.Steady)
		s.heard.Read(r, e, &w.heard, now.Listening)
		s.silence.Read(r, e, &w.quiet, now.Listening)
		times(w)
		s.measure(e)
	})
}

// Resume implements stage.Resumer. It sets the timers by the present config, which may
// have other lengths, and may have gained or lost the messages' own time.
func (s *Stage) Resume() {
	now := s.env.Now
	for e := range s.table.All() {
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
			continue
		}
		s.schedule(e)
	}
}
