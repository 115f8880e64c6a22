package buffer

import (
	"time"

	"sluice/internal/trigger/keyed"
	"sluice/internal/trigger/stage"
)

// Wait implements stage.Timed.
func (s *Stage) Wait(now stage.Clock) int64 {
	return min(s.byWindow(s.windows.First(), now), s.byAge(s.impatient(), now), s.byLull(s.lulls.First(), now))
}

// impatient is the oldest buffer, if age closes buffers.
func (s *Stage) impatient() *entry {
	if s.patience == 0 {
		return nil
	}
	return s.ages.First()
}

// Fire implements stage.Timed.
func (s *Stage) Fire(now stage.Clock) {
	window, oldest := s.windows.First(), s.impatient()
	switch wait := s.Wait(now); {
	case wait == s.byWindow(window, now) && window.State.track != nil:
		s.over(window)
	case wait == s.byWindow(window, now):
		s.end(window, "clock", window.State.closed, false)
	case wait != s.byAge(oldest, now):
		s.lulled(s.lulls.First())
	case s.patience == int64(s.config.Wait) && !oldest.State.again:
		s.end(oldest, "wait", s.env.Now.Wall, false)
	case oldest.State.track != nil:
		s.finish(oldest, "clock")
	default:
		s.end(oldest, "clock", s.env.Now.Wall, false)
	}
}

func (s *Stage) byWindow(e *entry, now stage.Clock) int64 {
	if e == nil || !e.State.closing.Running() {
		return stage.Never
	}
	return e.State.closing.At - now.Wall
}

func (s *Stage) byAge(e *entry, now stage.Clock) int64 {
	if e == nil || s.patience == 0 {
		return stage.Never
	}
	return e.State.age.At + s.patience - now.Steady
}

func (s *Stage) byLull(t *trackEntry, now stage.Clock) int64 {
	if t == nil || !t.State.lull.Running() {
		return stage.Never
	}
	return now.Until(t.State.lull.At) + s.config.delay
}

// List implements stage.Lister.
func (s *Stage) List(limit int, now stage.Clock) []stage.OpenBuffer {
	var list []stage.OpenBuffer
	for _, e := range s.ages.Earliest(limit) {
		b := &e.State
		open := stage.OpenBuffer{
			Stage: s.env.Name, Key: keyed.Value(b.key).Clone(), Count: b.count, Size: s.config.Size, Bytes: b.size,
			Opened: time.Unix(0, b.opened).UTC(),
		}
		wait := min(s.byWindow(e, now), s.byAge(e, now))
		if b.track != nil && !b.closing.Running() {
			wait = min(wait, s.byLull(b.track, now))
		}
		if wait != stage.Never {
			open.SecondsLeft = new(time.Duration(max(wait, 0)).Seconds())
		}
		list = append(list, open)
	}
	return list
}
