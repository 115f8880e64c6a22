package modbus

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/big"
	"math/bits"
	"slices"
	"strings"

	"sluice/internal/value"
)

func (m *Address) fits(v value.Value) error {
	_, err := m.encode(v)
	return err
}

// encode is the reverse of decode. For a bit of a register, the other bits are 0.
func (m *Address) encode(v value.Value) ([]uint16, error) {
	switch {
	case m.Type == "string":
		return m.encodeText(v)
	case m.Type == "bool":
		on := v.Equal(value.Bool(true)) || v.Equal(value.Int(1))
		if !on && !v.Equal(value.Bool(false)) && !v.Equal(value.Int(0)) {
			return nil, fmt.Errorf("%s does not fit a bit; give true or false", shown(v))
		}
		return m.toWords(uint64(bit(on)) << m.Bit), nil
	case !v.IsNumber():
		return nil, fmt.Errorf("%s does not fit the type %s; give a number", shown(v), m.Type)
	}
	raw := m.unscaled(v.Float())
	switch {
	case m.Type == "float32" && math.Abs(raw) <= math.MaxFloat32:
		return m.toWords(uint64(math.Float32bits(float32(raw)))), nil
	case m.Type == "float64" && math.Abs(raw) <= math.MaxFloat64:
		return m.toWords(math.Float64bits(raw)), nil
	case strings.HasPrefix(m.Type, "float") || math.IsInf(raw, 0) || math.IsNaN(raw):
		return nil, fmt.Errorf("%s does not fit the type %s; give a smaller number", shown(v), m.Type)
	}
	return m.encodeInteger(v, raw)
}

func shown(v value.Value) string { return fmt.Sprintf("%.40s", v.AppendJSON(nil)) }

// unscaled multiplies by 10 where scaled divides by it.
func (m *Address) unscaled(f float64) float64 {
	if divisor := 1 / m.Scale; divisor == math.Round(divisor) && m.Scale != 0 {
		return f*divisor - m.Offset*divisor
	}
	return (f - m.Offset) / m.Scale
}

// encodeInteger rounds a scaled value to the nearest step, since most scales have no
// steps that a person could type. With no scale, a fraction is a mistake.
func (m *Address) encodeInteger(v value.Value, raw float64) ([]uint16, error) {
	scaled := m.Scale != 1 || m.Offset != 0
	if !scaled && raw != math.Trunc(raw) {
		return nil, fmt.Errorf("%s does not fit the type %s; give a whole number, or give the point a scale", v, m.Type)
	}
	// A float64 would lose the last digits of a 64-bit integer.
	n, exact := new(big.Int).SetString(v.String(), 10)
	if scaled || !exact {
		n, _ = big.NewFloat(math.Round(raw)).Int(nil)
	}
	one, size := big.NewInt(1), uint(16*m.width())
	lowest, modulus := new(big.Int), new(big.Int).Lsh(one, size)
	if strings.HasPrefix(m.Type, "int") {
		lowest.Neg(lowest.Lsh(one, size-1))
	}
	highest := new(big.Int).Add(lowest, modulus)
	highest.Sub(highest, one)
	if n.Cmp(lowest) < 0 || n.Cmp(highest) > 0 {
		return nil, fmt.Errorf("%s does not fit the type %s; give a number between %s and %s", v, m.Type, m.limit(lowest), m.limit(highest))
	}
	return m.toWords(n.Mod(n, modulus).Uint64()), nil
}

// limit is the value that a register holding n stands for.
func (m *Address) limit(n *big.Int) value.Value {
	raw := value.Int(n.Int64())
	if n.Sign() > 0 {
		raw = value.Uint(n.Uint64())
	}
	v, _ := m.scaled(raw) // an integer is finite
	return v
}

func (m *Address) encodeText(v value.Value) ([]uint16, error) {
	if !v.Kind().IsText() || len(v.Str()) > 2*m.Length || strings.Contains(v.Str(), "\x00") {
		return nil, fmt.Errorf("%s does not fit a string of %d registers; give text of at most %d bytes",
			shown(v), m.Length, 2*m.Length)
	}
	raw, words := make([]byte, 2*m.Length), make([]uint16, m.Length)
	copy(raw, v.Str())
	for i := range words {
		words[i] = binary.BigEndian.Uint16(raw[2*i:])
	}
	return m.swapBytes(words), nil
}

// toWords puts the low bits of n into the registers of a number, in their order.
func (m *Address) toWords(n uint64) []uint16 {
	words := make([]uint16, m.width())
	for i := range words {
		words[i] = uint16(n >> (16 * i))
	}
	if m.Order == "ABCD" || m.Order == "BADC" {
		slices.Reverse(words)
	}
	return m.swapBytes(words)
}

func (m *Address) swapBytes(words []uint16) []uint16 {
	if m.Order == "BADC" || m.Order == "DCBA" {
		for i, w := range words {
			words[i] = bits.ReverseBytes16(w)
		}
	}
	return words
}
