package mqtt

import (
	"iter"
	"math/bits"

	"sluice/internal/wire"
)

// IDSet holds the ids of the QoS 2 messages that a session has taken and that
// the sender has not yet released. The zero value is empty; it grows to 8 KiB.
type IDSet struct {
	words []uint64
	size  int
}

// Len is the number of ids.
func (s *IDSet) Len() int { return s.size }

// Has reports whether id is in the set.
func (s *IDSet) Has(id uint16) bool {
	return int(id/64) < len(s.words) && s.words[id/64]&(1<<(id%64)) != 0
}

// Add reports whether id is new. If it is not, the message is a resend, to be
// acknowledged and not taken again (MQTT-4.3.3-10).
func (s *IDSet) Add(id uint16) bool {
	if s.Has(id) {
		return false
	}
	if missing := int(id/64) + 1 - len(s.words); missing > 0 {
		s.words = append(s.words, make([]uint64, missing)...)
	}
	s.words[id/64] |= 1 << (id % 64)
	s.size++
	return true
}

// Remove reports whether id was in the set.
func (s *IDSet) Remove(id uint16) bool {
	if !s.Has(id) {
		return false
	}
	s.words[id/64] &^= 1 << (id % 64)
	s.size--
	if s.size == 0 {
		s.words = s.words[:0]
	}
	return true
}

// Clear empties the set.
func (s *IDSet) Clear() { *s = IDSet{} }

// All gives the ids in rising order.
func (s *IDSet) All() iter.Seq[uint16] {
	return func(yield func(uint16) bool) {
		for i, word := range s.words {
			for ; word != 0; word &= word - 1 {
				if !yield(uint16(i*64 + bits.TrailingZeros64(word))) {
					return
				}
			}
		}
	}
}

// Append adds the stored form to dst: each run of ids as its length and its
// distance from the last, and then a 0. Senders count up, so it is a few bytes.
func (s *IDSet) Append(dst []byte) []byte {
	var written, from, to uint64
	flush := func() {
		if to > from {
			dst, written = wire.AppendUint(wire.AppendUint(dst, to-from), from-written), to
		}
	}
	for id := range s.All() {
		if uint64(id) != to {
			flush()
			from = uint64(id)
		}
		to = uint64(id) + 1
	}
	flush()
	return append(dst, 0)
}

// Read sets s from the stored form that is next in r.
func (s *IDSet) Read(r *wire.Reader) {
	s.Clear()
	for id, length := uint64(0), r.Uint(); length > 0; length = r.Uint() {
		for id += r.Uint(); length > 0 && id <= MaxID; id, length = id+1, length-1 {
			s.Add(uint16(id))
		}
	}
}
