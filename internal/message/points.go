package message

import (
	"bytes"

	"sluice/internal/wire"
)

// recordedPoints is a list of captures of the points that a trigger reads, each after the
// number of the first message that sees it. The first also serves the messages before that.
type recordedPoints struct{ data, last []byte }

// SetPoints records the points as the messages that are added next see them. The caller
// must not change the bytes.
func (b *Batch) SetPoints(points []byte) { b.SetPointsFrom(b.count, points) }

// SetPointsFrom is SetPoints for the messages from that number on. The number must rise from call to call.
func (b *Batch) SetPointsFrom(message int, points []byte) {
	if b.HasPoints() && bytes.Equal(points, b.points.last) {
		return
	}
	b.points = recordedPoints{wire.AppendBytes(wire.AppendUint(b.points.data, uint64(message)), points), points}
}

// HasPoints reports whether SetPoints was called since the last Seal.
func (b *Batch) HasPoints() bool { return b.points.data != nil }

// LastPoints is what SetPoints was last given.
func (b *Batch) LastPoints() []byte { return b.points.last }

type pointsCursor struct{ present, rest []byte }

// Points gives the points that the record's message number i sees, or nil if it has
// none. From one call to the next, i must not fall.
func (s *Sealed) Points(i uint64) []byte {
	for c := &s.points; len(c.rest) > 0; {
		r := wire.NewReader(c.rest)
		from, points := r.Uint(), r.Bytes()
		if r.Err() != nil || from > i && c.present != nil {
			break
		}
		c.present, c.rest = points, r.Rest()
	}
	return s.points.present
}
