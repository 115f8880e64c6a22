package buffer

import (
	"bytes"

	"sluice/internal/message"
	"sluice/internal/trigger/keyed"
	"sluice/internal/wire"
)

// Dirty reports whether anything changed since Append.
func (s *Stage) Dirty() bool { return s.table.Dirty() }

// Append adds the changes since the last Append to dst, or else all the open
// buffers. Times are stored relative to now.
func (s *Stage) Append(dst []byte, whole bool, now message.Stamp) []byte {
	return s.table.Append(dst, whole, func(dst []byte, e *entry) []byte {
		b := &e.State
		fresh := whole || !b.stored
		if dst, b.stored = append(dst, keyed.Bit(fresh)), true; fresh {
			dst = wire.AppendInt(wire.AppendBytes(dst, b.key), b.opened-now.Wall)
			dst = b.closing.Append(b.age.Append(dst, now.Steady), now.Wall)
		}
		dst = wire.AppendBytes(wire.AppendUint(dst, uint64(b.count)), b.note)
		for i := range b.fields {
			dst = b.fields[i].append(dst, &s.shape, fresh)
		}
		return dst
	})
}

// Read applies what Append wrote at now.
func (s *Stage) Read(r *wire.Reader, now message.Stamp) {
	s.table.Read(r, s.release, func(e *entry) {
		b := &e.State
		if fresh := r.Byte() != 0; fresh || !b.stored {
			s.release(e)
			*b = buffer{stored: true}
			b.open(&s.shape, bytes.Clone(r.Bytes()), now.Wall+r.Int())
			s.ages.Read(r, e, &b.age, now.Steady)
			s.windows.Read(r, e, &b.closing, now.Wall)
		}
		held := int(r.Uint())
		s.counts.Held, b.count = s.counts.Held+held-b.count, held
		b.note = append(keyed.Reuse(b.note), r.Bytes()...)
		for i := range b.fields {
			b.fields[i].read(r, &s.shape)
		}
		s.measure(e)
	})
}
