package buffer

import "sluice/internal/trigger/stage"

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
			next.partialUntil, next.partialReason = s.collectedUntil(), "edit"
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
