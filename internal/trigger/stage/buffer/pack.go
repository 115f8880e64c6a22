package buffer

import (
	"encoding/binary"
	"unsafe"

	"sluice/internal/trigger/keyed"
	"sluice/internal/value"
	"sluice/internal/wire"
)

// A track and its open buffers point to each other, so they are packed and unpacked together.

func (s *Stage) initTables() {
	s.table.Init(s.env.Limits, keyed.Packing[buffer]{Pack: s.pack, Unpack: s.unpack})
	s.table.Order(&s.ages, func(b *buffer) *keyed.Timer { return &b.age })
	s.table.Order(&s.windows, func(b *buffer) *keyed.Timer { return &b.closing })
	s.keys.Init(s.env.Limits, keyed.Packing[track]{Pack: s.packTrack, Unpack: s.unpackTrack})
	s.keys.Order(&s.lulls, func(t *track) *keyed.Timer { return &t.lull })
	s.keys.Order(&s.idle, func(t *track) *keyed.Timer { return &t.idle })
}

func (s *Stage) compact() {
	switch {
	case s.shape.format1 || s.Dirty():
	case s.shape.tracked():
		// Closed windows do not count, since they are plain bytes either way.
		s.keys.Compact(s.table.Footprint() + s.contentBytes())
	default:
		s.table.Compact(s.contentBytes())
	}
}

// contentBytes is about the memory that the open buffers would point to if none were packed.
func (s *Stage) contentBytes() int {
	var each uintptr
	for _, r := range s.shape.fields {
		if len(s.shape.fields) > 1 {
			each += unsafe.Sizeof(field{})
		}
		if r.wanted&keeping != 0 {
			each += unsafe.Sizeof(kept{})
		}
		if r.wanted&sequential != 0 {
			each += unsafe.Sizeof(series{})
		}
	}
	return s.bytes + s.table.Len()*int(each)
}

func (s *Stage) pack(dst []byte, e *entry) []byte {
	b := &e.State
	if b.size > keyed.LargestPacked {
		return nil
	}
	dst = keyed.AppendKeyValue(wire.AppendUint(dst, uint64(b.size)), b.key, s.keyOf(e))
	if !s.shape.windowed {
		dst = wire.AppendInt(dst, b.opened)
	}
	return b.appendContent(b.appendWindow(dst, s.shape), s.shape, true)
}

func (s *Stage) unpack(packed []byte, e *entry, live bool) {
	b, r, key := &e.State, wire.NewReader(packed), s.keyOf(e)
	b.size, b.stored = int(r.Uint()), true
	stored := keyed.ReadKeyValue(&r, key)
	var window span
	if start := e.Key[len(key):]; len(start) == windowBytes {
		window.opened = int64(binary.BigEndian.Uint64([]byte(start)))
	} else if !s.shape.windowed {
		window.opened = r.Int()
	}
	b.open(s.shape, stored, window)
	b.readWindow(&r, s.shape)
	b.readContent(&r, s.shape)
	if live && s.shape.tracked() {
		s.keys.Get(value.String(key).Bytes()) // unpacking the track attaches e
	}
}

func (s *Stage) packTrack(dst []byte, t *trackEntry) []byte {
	k := &t.State
	size := k.size
	for _, e := range k.open {
		size += e.State.size
	}
	if size > keyed.LargestPacked {
		return nil
	}
	for _, n := range [...]int64{int64(k.size), k.latest, k.heard, k.waiting, k.floor, k.edited} {
		dst = wire.AppendInt(dst, n)
	}
	dst = wire.AppendUint(wire.AppendBytes(dst, k.base), uint64(len(k.closed)))
	at := k.latest
	for _, w := range k.closed {
		dst = wire.AppendBytes(wire.AppendInt(wire.AppendInt(dst, w.opened-at), w.closed-w.opened), w.data)
		at = w.closed
	}
	for _, e := range k.open {
		dst = wire.AppendInt(dst, e.State.opened-at)
		s.table.Pack(e)
	}
	return dst
}

func (s *Stage) unpackTrack(packed []byte, t *trackEntry, live bool) {
	k, r := &t.State, wire.NewReader(packed)
	k.size, k.latest, k.heard, k.waiting, k.floor, k.edited = int(r.Int()), r.Int(), r.Int(), r.Int(), r.Int(), r.Int()
	k.base, k.floorStored, k.closed = r.Bytes(), true, make([]closedWindow, r.Count())
	at := k.latest
	for i := range k.closed {
		opened := at + r.Int()
		at = opened + r.Int()
		k.closed[i] = closedWindow{span{opened, at}, r.Bytes()}
	}
	for live && r.Len() > 0 {
		// The stage's scratch key may be in use.
		var space [64]byte
		key := binary.BigEndian.AppendUint64(append(space[:0], t.Key...), uint64(at+r.Int()))
		if e := s.table.Get(key); e != nil {
			s.attach(e, t)
		}
	}
}
