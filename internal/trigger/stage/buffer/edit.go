package buffer

import (
	"math"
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

// noFloor is the floor of a key that had no closed window at an edit. It refuses no
// message, but shows that the key's readings from before the edit are gone.
const noFloor = math.MinInt64

// succeed takes over from the stage of an earlier config. The content of that stage's closed
// windows is gone, so a late message for one must not give a result that would replace it.
func (s *Stage) succeed(old *Stage) {
	s.partialUntil, s.partialReason = old.collectedUntil(), "edit"
	s.forgottenUntil = max(s.forgottenUntil, old.forgottenUntil)
	for was := range old.keys.All() {
		floor := int64(noFloor)
		if until := was.State.closedUntil(s.env.Now.Wall); until != 0 && until != noFloor {
			floor = s.cuts.around(until).opened
		}
		s.key = append(s.key[:0], was.Key...)
		t := s.keys.Get(s.key)
		if t == nil {
			t = s.newTrack()
		}
		t.State.floor, t.State.floorStored = floor, false
		s.keys.Touch(t)
	}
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

// edited reports whether a window that starts at opened may have had messages before an edit.
func (s *Stage) edited(opened int64) bool {
	return s.partialReason == "edit" && opened < s.partialUntil
}

// lostReading reports whether an edit may have dropped the last reading before the key's closed
// window at place: none has come since the edit, or only one that is older than the edit.
func (s *Stage) lostReading(k *track, place int) bool {
	if s.partialReason != "edit" {
		return false
	}
	before := k.readingsBefore(place)
	for r := wire.NewReader(before); r.Len() > 0; {
		if last := readReading(&r); !last.value.IsNull() && last.at < s.partialUntil {
			return true
		}
	}
	return len(before) == 0 && k.floor != 0
}

// collectedUntil is the end of the last window with messages, but no later than now.
func (s *Stage) collectedUntil() int64 {
	until := s.partialUntil
	for e := range s.table.All() {
		until = max(until, e.State.closed)
	}
	for t := range s.keys.All() {
		if closed := t.State.closed; len(closed) > 0 {
			until = max(until, closed[len(closed)-1].closed)
		}
	}
	return min(until, s.env.Now.Wall)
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
