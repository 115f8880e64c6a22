package buffer

import (
	"hash/fnv"
	"math"
	"slices"

	"sluice/internal/wire"
)

// finish gives the result of a tracked window, and keeps the window for amendments.
// Unless the reason is the clock, the window is cut short.
func (s *Stage) finish(e *entry, reason string) {
	b, t := &e.State, e.State.track
	whole := reason == "clock"
	s.release(e)
	s.table.Remove(e)
	place, replaces := t.State.closedAt(b.opened)
	found, readings := s.sequence(b, t.State.readingsBefore(place), whole)
	result := s.reduce(b, found)

	var digest uint64
	if found != nil {
		hash := fnv.New64a()
		s.scratch = result.Append(s.scratch[:0])
		_, _ = hash.Write(s.scratch) // cannot fail
		digest = hash.Sum64()
	}
	news, carries := b.count > b.given || whole || found != nil, true
	if replaces {
		readingsWere, digestWas, _ := t.State.closed[place].parts()
		news, carries = b.count > b.given || digest != digestWas, string(readings) != string(readingsWere)
	}
	if news && s.partialReason == leftOut && found != nil && len(t.State.readingsBefore(place)) == 0 {
		// The reading before the key's first window is not in the history.
		s.discarded += uint64(b.count - b.given)
	} else if news {
		if whole && t.State.partial(b.opened, place, readings) {
			reason = "edit"
		}
		s.give(b, result, s.reasonFor(b, reason), b.closed)
	}
	if t.State.floor == 0 || b.opened >= t.State.floor {
		s.keep(t, place, replaces, b, readings, digest)
	}
	if found != nil {
		s.follow(t, b, found, carries, whole)
	}
	if whole {
		s.trim(t)
	}
	s.idle.Set(t, &t.State.idle, s.env.Now.Listening)
	s.keys.Touch(t)
}

// reasonFor gives the reason of a tracked window's result. One that repeats what an earlier result
// covered is amended, whatever closed the window, or its messages would be added up twice.
func (s *Stage) reasonFor(b *buffer, reason string) string {
	switch {
	case b.again && s.shape.wanted.has(all):
		return "late"
	case b.again:
		return "amended"
	case reason == "clock" && s.partialReason != "edit" && s.partialUntil != 0 && b.opened < s.partialUntil:
		return s.partialReason
	}
	return reason
}

// readingsBefore gives each sequential field's last reading before the closed window at place.
func (t *track) readingsBefore(place int) []byte {
	if place == 0 {
		return t.base
	}
	readings, _, _ := t.closed[place-1].parts()
	return readings
}

// sequence goes through the sequential fields, if there are any. It takes the readings
// before the window, and gives those with which it ends.
func (s *Stage) sequence(b *buffer, before []byte, whole bool) (found []findings, after []byte) {
	if s.shape.wanted&sequential == 0 {
		return nil, nil
	}
	until := b.closed
	if !whole {
		until = min(until, s.env.Now.Wall)
	}
	found = make([]findings, len(b.fields))
	r := wire.NewReader(before)
	for i := range b.fields {
		if b.fields[i].series == nil {
			continue
		}
		start := readReading(&r)
		start.at -= b.opened
		found[i] = s.sequencer.find(b.fields[i].series, &s.shape.fields[i], start, until-b.opened)
		end := found[i].last
		if !end.value.IsNull() {
			end.at += b.opened
		}
		after = end.value.Append(wire.AppendInt(after, end.at))
	}
	return found, after
}

// keep puts b among the key's closed windows. Of one that forwards all, it is enough
// to know that it has closed.
func (s *Stage) keep(t *trackEntry, place int, replaces bool, b *buffer, readings []byte, digest uint64) {
	data := wire.AppendUint(wire.AppendBytes(s.scratch[:0], readings), digest)
	if !s.shape.wanted.has(all) {
		for i := range b.fields {
			if series := b.fields[i].series; series != nil && series.runs > keptNewest+keptGaps+1 {
				s.sequencer.compact(series, &s.shape.fields[i], s.recent(b))
			}
		}
		data = b.appendContent(wire.AppendBytes(data, b.key), s.shape, true)
	}
	s.scratch = data
	s.putClosed(t, place, replaces, closedWindow{b.span, slices.Clone(data)})
	t.State.unstored = append(t.State.unstored, b.opened)
}

// closedOverhead is the memory of a closedWindow beside its data.
const closedOverhead = 40

func (s *Stage) putClosed(t *trackEntry, place int, replaces bool, w closedWindow) {
	k := &t.State
	if replaces {
		s.measureTrack(t, len(w.data)-len(k.closed[place].data))
		k.closed[place] = w
	} else {
		s.measureTrack(t, len(w.data)+closedOverhead)
		k.closed = slices.Insert(k.closed, place, w)
	}
}

// follow opens the window after b, if b's readings bear on it: a closed window whose
// result may change because b ends with other readings, or, if b is whole, a window with
// no message into which a value lasts. That one then closes by the usual rules.
func (s *Stage) follow(t *trackEntry, b *buffer, found []findings, carries, whole bool) {
	k := &t.State
	lasts := false
	for i := range found {
		end := found[i].last
		lasts = lasts || s.shape.fields[i].wanted&lasting != 0 && !end.value.IsNull() && b.opened+end.at+s.shape.hold > b.closed
	}
	place, closed := k.closedAt(b.closed)
	var next span
	switch {
	case !closed && lasts && whole:
		next = s.cuts.around(b.closed)
	case carries && place < len(k.closed):
		next = k.closed[place].span
	default:
		return
	}
	if _, open := k.openAt(next.opened); open {
		return
	}
	e := s.reopen(t, next)
	if e == nil {
		e = s.open(b.key, next, t)
	}
	if e.State.count == 0 {
		e.State.saved = append(e.State.saved[:0], b.saved...)
	}
	s.changed(e)
}

// trim removes the closed windows that can no longer be amended.
func (s *Stage) trim(t *trackEntry) {
	k := &t.State
	reach, kept := int64(s.config.Amend), 0
	if !s.config.Has("amend") {
		kept = amendedWindows
		if s.shape.wanted&lasting != 0 {
			reach = s.shape.hold
		}
	}
	if !s.shape.timed {
		reach, kept = 0, 1
	}
	firstOpen := int64(math.MaxInt64)
	if len(k.open) > 0 {
		firstOpen = k.open[0].State.opened
	}
	// Only the windows up to the key's latest message count.
	sent, _ := k.closedAt(k.latest + 1)
	if !s.shape.timed {
		sent = len(k.closed)
	}
	for excess := 2; sent > 0 && k.closed[0].opened < firstOpen; sent-- {
		if w := &k.closed[0]; sent <= kept || s.shape.timed && w.closed > k.latest-reach {
			if excess == 0 || sent == 1 || s.trackBytes <= s.env.Limits.Bytes {
				break
			}
			excess--
			s.shed = true
		}
		readings, _, _ := k.closed[0].parts()
		k.floor, k.base = k.closed[0].closed, slices.Clone(readings)
		s.dropClosed(t, 0)
	}
	// Windows in the future are from a wrong clock, and must not push out the true ones.
	if future, _ := k.closedAt(s.env.Now.Wall); len(k.closed)-future > amendedWindows {
		k.unstored = append(k.unstored, k.closed[future].opened)
		s.dropClosed(t, future)
	}
}

func (s *Stage) dropClosed(t *trackEntry, place int) {
	k := &t.State
	s.measureTrack(t, -len(k.closed[place].data)-closedOverhead)
	if place == 0 {
		k.closed[0], k.closed = closedWindow{}, k.closed[1:]
	} else {
		k.closed = slices.Delete(k.closed, place, place+1)
	}
}
