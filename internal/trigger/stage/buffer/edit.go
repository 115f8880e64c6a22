package buffer

import (
	"slices"

	"sluice/internal/trigger/stage"
	"sluice/internal/wire"
)

// Retired implements stage.Retirer.
func (c *Config) Retired(env *stage.Env) stage.Retired {
	s := &Stage{config: c, env: env, frame: env.NewFrame()}
	s.initTables()
	s.setShape(&shape{})
	return s
}

// End implements stage.Retired. Each buffer is reduced as its own config asked, or
// dropped if `on_edit` says so.
func (s *Stage) End(successor stage.Stage) {
	discard := s.shape.discard
	if next, ok := successor.(*Stage); ok {
		discard = next.shape.discard
		if next.shape.tracked() {
			next.succeed(s)
		}
	}
	for e := s.ages.First(); e != nil; e = s.ages.First() {
		if discard {
			s.end(e, "edit", 0, true)
		} else {
			s.cutShort(e, "edit")
		}
	}
}

// succeed takes over from the stage of an earlier config, whose windows are gone. A late message
// for one of those must not give a result that would replace the whole one.
func (s *Stage) succeed(old *Stage) {
	s.partialReason = "edit"
	s.forgottenUntil = max(s.forgottenUntil, old.forgottenUntil)
	if old.shape.windowed && !old.shape.tracked() { // It kept no record of which keys had results.
		s.forgottenUntil = s.cuts.around(old.storedAt).opened
	}
	s.partialUntil = max(old.partialUntil, s.forgottenUntil)
	for was := range old.keys.All() {
		k := s.inherit(was.Key, max(was.State.latest, was.State.edited))
		if until := was.State.closedUntil(s.env.Now.Wall); until != 0 {
			k.floor = s.cuts.around(until).opened
			s.partialUntil = max(s.partialUntil, k.floor)
		}
	}
	if !old.shape.windowed {
		return
	}
	// A window far in the future is from a wrong clock, and must not mark all those before it.
	next := s.cuts.around(s.env.Now.Wall).closed
	for e := range old.table.All() {
		s.inherit(old.keyOf(e), min(e.State.opened, next))
	}
}

// inherit gives the track of a key that had messages up to a time before the edit.
func (s *Stage) inherit(key string, until int64) *track {
	s.key = append(s.key[:0], key...)
	t := s.keys.Get(s.key)
	if t == nil {
		t = s.newTrack()
	}
	t.State.edited, t.State.floorStored = max(t.State.edited, until), false
	s.keys.Touch(t)
	return &t.State
}

// closedUntil is the end of the key's last window that has had a result and is over by now, or else its floor.
func (t *track) closedUntil(now int64) int64 {
	for _, w := range slices.Backward(t.closed) {
		if w.closed <= now {
			return w.closed
		}
	}
	return t.floor
}

// partial reports whether an edit may have dropped some of what the result of a window depends on:
// its messages, or a field's last reading before it. place is its place among the closed windows,
// and after has the readings with which it ends.
func (t *track) partial(opened int64, place int, after []byte) bool {
	if t.edited == 0 {
		return false
	}
	before := t.readingsBefore(place)
	if opened <= t.edited || len(before) == 0 && len(after) > 0 {
		return true
	}
	for starts, ends := wire.NewReader(before), wire.NewReader(after); starts.Len() > 0; {
		start, end := readReading(&starts), readReading(&ends)
		if !end.value.IsNull() && (start.value.IsNull() || start.at < t.edited) {
			return true
		}
	}
	return false
}

// amendable reports whether the window that starts at opened has had no partial result.
func (t *track) amendable(opened int64) bool {
	place, found := t.closedAt(opened)
	if !found || t.edited == 0 {
		return true
	}
	after, _, _ := t.closed[place].parts()
	return !t.partial(opened, place, after)
}

// Resume implements stage.Resumer. It applies the settings that may be edited without
// ending the buffers.
func (s *Stage) Resume() {
	if s.shape.format1 {
		s.upgrade()
	}
	s.setShape(&s.config.shape)
}

// leftOut is the partialReason of a replay, which gives no result for such a window.
const leftOut = "left out"

// JoinAt implements stage.Joiner.
func (s *Stage) JoinAt(now int64) { s.partialUntil, s.partialReason = now, leftOut }
