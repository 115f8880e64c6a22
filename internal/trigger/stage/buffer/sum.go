package buffer

import (
	"math"
	"math/bits"

	"sluice/internal/value"
	"sluice/internal/wire"
)

// sum adds up numbers. Integers are kept apart, in 128 bits, so their total is
// exact however it swings on the way.
type sum struct {
	high, low uint64
	fraction  float64
	inexact   bool
}

func (s *sum) addInt(n int64) { s.add(uint64(n>>63), uint64(n)) }

func (s *sum) add(high, low uint64) {
	var carry uint64
	s.low, carry = bits.Add64(s.low, low, 0)
	s.high += high + carry
}

func (s *sum) addFloat(f float64) { s.fraction, s.inexact = s.fraction+f, true }

func (s *sum) fitsInt() bool { return s.high == uint64(int64(s.low)>>63) }

func (s *sum) float() float64 {
	if s.fitsInt() {
		return float64(int64(s.low)) + s.fraction
	}
	return float64(int64(s.high))*(1<<64) + float64(s.low) + s.fraction
}

func (s *sum) total() value.Value {
	switch {
	case !s.inexact && s.fitsInt():
		return value.Int(int64(s.low))
	case !s.inexact && s.high == 0:
		return value.Uint(s.low)
	}
	return value.Float(s.float())
}

func (s *sum) append(dst []byte) []byte {
	dst = wire.AppendInt(wire.AppendInt(dst, int64(s.high)), int64(s.low))
	if !s.inexact {
		return append(dst, 0)
	}
	return wire.AppendUint(append(dst, 1), bits.ReverseBytes64(math.Float64bits(s.fraction)))
}

func (s *sum) read(r *wire.Reader) {
	*s = sum{high: uint64(r.Int()), low: uint64(r.Int()), inexact: r.Byte() == 1}
	if s.inexact {
		s.fraction = math.Float64frombits(bits.ReverseBytes64(r.Uint()))
	}
}
