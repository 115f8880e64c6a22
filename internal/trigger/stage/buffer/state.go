package buffer

import (
	"bytes"
	"slices"
	"strings"

	"sluice/internal/trigger/keyed"
	"sluice/internal/trigger/stage"
	"sluice/internal/wire"
)

// Dirty implements stage.Stateful.
func (s *Stage) Dirty() bool { return s.table.Dirty() || s.keys.Dirty() }

// Append implements stage.Stateful. Times are stored relative to the clock, which is shorter.
func (s *Stage) Append(dst []byte, whole bool) []byte {
	now := s.env.Now
	if whole {
		dst = wire.AppendString(wire.AppendInt(s.shape.append(dst), s.partialUntil), s.partialReason)
	}
	if s.shape.tracked() {
		dst = s.keys.Append(wire.AppendInt(dst, s.forgottenUntil), whole, func(dst []byte, t *trackEntry, whole bool) []byte {
			return t.State.append(dst, whole, now)
		})
	}
	defer s.compact()
	return s.table.Append(dst, whole, func(dst []byte, e *entry, whole bool) []byte {
		b := &e.State
		fresh := whole || !b.stored
		dst, b.stored = append(dst, keyed.Bit(fresh)), true
		if fresh {
			dst = wire.AppendInt(keyed.AppendKeyValue(dst, b.key, s.keyOf(e)), b.opened-now.Wall)
			dst = b.appendWindow(b.closing.Append(b.age.Append(dst, now.Steady), now.Wall), s.shape)
		}
		return b.appendContent(dst, s.shape, fresh)
	})
}

// windowBytes is the length of the window's start, with which the key of a window's entry ends.
const windowBytes = 8

// keyOf is the key of e without its window.
func (s *Stage) keyOf(e *entry) string {
	if s.shape.windowed {
		return e.Key[:max(len(e.Key)-windowBytes, 0)]
	}
	return e.Key
}

func (b *buffer) appendWindow(dst []byte, s *shape) []byte {
	if !s.windowed {
		return dst
	}
	return append(wire.AppendUint(wire.AppendInt(dst, b.closed-b.opened), uint64(b.given)), keyed.Bit(b.again))
}

func (b *buffer) readWindow(r *wire.Reader, s *shape) {
	if s.windowed {
		b.closed, b.given, b.again = b.opened+r.Int(), int(r.Uint()), r.Byte() != 0
	}
}

func (b *buffer) appendContent(dst []byte, s *shape, fresh bool) []byte {
	dst = wire.AppendBytes(wire.AppendUint(dst, uint64(b.count)), b.saved)
	if s.timed {
		dst = wire.AppendInt(dst, b.latest)
	}
	for i := range b.fields {
		dst = b.fields[i].append(dst, s, &s.fields[i], fresh)
	}
	return dst
}

func (b *buffer) readContent(r *wire.Reader, s *shape) {
	b.count, b.saved = int(r.Uint()), append(keyed.Reuse(b.saved), r.Bytes()...)
	if s.timed {
		b.latest = r.Int()
	}
	for i := range b.fields {
		b.fields[i].read(r, s, &s.fields[i])
	}
}

// Read implements stage.Stateful.
func (s *Stage) Read(r *wire.Reader, whole bool) {
	now := s.env.Now
	s.storedAt = now.Wall
	if whole {
		s.setShape(readShape(r))
		s.partialUntil, s.partialReason = r.Int(), strings.Clone(r.String())
	}
	if s.shape.tracked() {
		s.forgottenUntil = r.Int()
		s.keys.Read(r, s.releaseTrack, func(t *trackEntry) { s.readTrack(r, t) })
	}
	s.table.Read(r, s.release, func(e *entry) {
		b := &e.State
		if fresh := r.Byte() != 0; fresh || !b.stored {
			s.release(e)
			*b = buffer{stored: true}
			b.open(s.shape, bytes.Clone(keyed.ReadKeyValue(r, s.keyOf(e))), span{opened: now.Wall + r.Int()})
			s.ages.Read(r, e, &b.age, now.Steady)
			s.windows.Read(r, e, &b.closing, now.Wall)
			b.readWindow(r, s.shape)
			s.held -= b.given
			s.rejoin(e)
		}
		s.held -= b.count
		b.readContent(r, s.shape)
		s.held += b.count
		s.measure(e)
	})
	s.compact()
}

// rejoin attaches a buffer that was read to the track of its key.
func (s *Stage) rejoin(e *entry) {
	if !s.shape.tracked() || len(e.Key) < windowBytes {
		return
	}
	s.key = append(s.key[:0], s.keyOf(e)...)
	t := s.keys.Get(s.key)
	if t == nil {
		t = s.newTrack()
	}
	if _, taken := t.State.openAt(e.State.opened); !taken {
		s.attach(e, t)
	}
}

// append writes the closed windows that have changed, or all. One with no data is gone.
func (t *track) append(dst []byte, whole bool, now stage.Clock) []byte {
	dst = wire.AppendInt(wire.AppendInt(dst, t.latest-now.Wall), t.heard-now.Listening)
	dst = t.idle.Append(t.lull.Append(wire.AppendInt(dst, t.waiting-t.heard), now.Listening), now.Listening)
	if whole {
		t.unstored = t.unstored[:0]
		for _, w := range t.closed {
			t.unstored = append(t.unstored, w.opened)
		}
	}
	if len(t.unstored) == 0 && t.floorStored && !whole {
		return append(dst, 0)
	}
	slices.Sort(t.unstored)
	t.unstored = slices.Compact(t.unstored)
	dst = wire.AppendUint(wire.AppendBytes(wire.AppendInt(wire.AppendInt(append(dst, 1), t.edited), t.floor), t.base), uint64(len(t.unstored)))
	for _, opened := range t.unstored {
		w := closedWindow{span: span{opened, opened}}
		if place, found := t.closedAt(opened); found {
			w = t.closed[place]
		}
		dst = wire.AppendBytes(wire.AppendInt(wire.AppendInt(dst, opened-now.Wall), w.closed-opened), w.data)
	}
	t.unstored, t.floorStored = nil, true
	return dst
}

func (s *Stage) readTrack(r *wire.Reader, t *trackEntry) {
	k, now := &t.State, s.env.Now
	if k.size == 0 {
		s.measureTrack(t, len(t.Key))
	}
	k.latest, k.heard = now.Wall+r.Int(), now.Listening+r.Int()
	k.waiting = k.heard + r.Int()
	s.lulls.Read(r, t, &k.lull, now.Listening)
	s.idle.Read(r, t, &k.idle, now.Listening)
	if r.Byte() == 0 {
		return
	}
	k.edited, k.floor, k.base, k.floorStored = r.Int(), r.Int(), bytes.Clone(r.Bytes()), true
	for range r.Count() {
		opened := now.Wall + r.Int()
		w := closedWindow{span{opened, opened + r.Int()}, bytes.Clone(r.Bytes())}
		switch place, found := k.closedAt(opened); {
		case len(w.data) > 0:
			s.putClosed(t, place, found, w)
		case found:
			s.dropClosed(t, place)
		}
	}
	for len(k.closed) > 0 && k.floor != 0 && k.closed[0].opened < k.floor {
		s.dropClosed(t, 0)
	}
}
