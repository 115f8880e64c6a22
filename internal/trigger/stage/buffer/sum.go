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

func (s *sum) addNumber(v value.Value) {
	switch v.Kind() {
	case value.KindInt:
		s.add(uint64(v.Int()>>63), uint64(v.Int()))
	case value.KindUint:
		s.add(0, v.Uint())
	default:
		s.fraction, s.inexact = s.fraction+v.Float(), true
	}
}

func (s *sum) subtractNumber(v value.Value) {
	var negated sum
	negated.addNumber(v)
	negated.high, negated.low, negated.fraction = ^negated.high, ^negated.low, -negated.fraction
	negated.add(0, 1)
	s.addSum(&negated)
}

func (s *sum) addSum(other *sum) {
	s.add(other.high, other.low)
	s.fraction, s.inexact = s.fraction+other.fraction, s.inexact || other.inexact
}

func (s *sum) add(high, low uint64) {
	var carry uint64
	s.low, carry = bits.Add64(s.low, low, 0)
	s.high += high + carry
}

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
	return appendFloat(append(dst, 1), s.fraction)
}

func appendFloat(dst []byte, f float64) []byte {
	return wire.AppendUint(dst, bits.ReverseBytes64(math.Float64bits(f)))
}

func readFloat(r *wire.Reader) float64 { return math.Float64frombits(bits.ReverseBytes64(r.Uint())) }

func (s *sum) read(r *wire.Reader) {
	*s = sum{high: uint64(r.Int()), low: uint64(r.Int()), inexact: r.Byte() == 1}
	if s.inexact {
		s.fraction = readFloat(r)
	}
}
