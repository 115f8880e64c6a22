package cbor

import (
	"encoding/binary"
	"math"
	"math/big"

	"github.com/x448/float16"

	"sluice/internal/format/codec"
	"sluice/internal/value"
)

// usualLength bounds the memory that is reserved for a length that the payload claims.
const usualLength = 32

// reader walks well-formed CBOR (RFC 8949, section 3). The library's own
// decoding gives Go maps, which lose the order of keys.
type reader struct {
	data  []byte
	count int
}

// The major types, and the meanings of a head's low five bits.
const (
	cborUnsigned = iota
	cborNegative
	cborBytes
	cborText
	cborArray
	cborMap
	cborTag

	cborFalse, cborTrue                   = 20, 21
	cborOneByte                           = 24
	cborFloat16, cborFloat32, cborFloat64 = 25, 26, 27
	cborIndefinite                        = 31
	cborBreak                             = 0xff
)

func (r *reader) take(n uint64) []byte {
	b := r.data[:n]
	r.data = r.data[n:]
	return b
}

func (r *reader) head() (major, info byte, n uint64) {
	first := r.take(1)[0]
	major, info = first>>5, first&31
	if info < cborOneByte || info == cborIndefinite {
		return major, info, uint64(info)
	}
	var wide [8]byte
	b := r.take(1 << (info - cborOneByte))
	copy(wide[8-len(b):], b)
	return major, info, binary.BigEndian.Uint64(wide[:])
}

// more reports whether a container with this head has a member after its first
// done, and takes the break that ends an indefinite one.
func (r *reader) more(info byte, n uint64, done int) bool {
	switch {
	case r.count > value.MaxItems:
		return false
	case info == cborIndefinite && r.data[0] == cborBreak:
		r.take(1)
		return false
	case info != cborIndefinite && uint64(done) == n:
		return false
	}
	r.count++
	return true
}

func (r *reader) value() value.Value {
	major, info, n := r.head()
	switch major {
	case cborUnsigned:
		return value.Uint(n)
	case cborNegative:
		return negative(n)
	case cborBytes:
		return value.Bytes(r.text(info, n))
	case cborText:
		return value.String(value.Bytes(r.text(info, n)).Str())
	case cborArray:
		items := make([]value.Value, 0, min(n, usualLength))
		for r.more(info, n, len(items)) {
			items = append(items, r.value())
		}
		return value.List(items)
	case cborMap:
		fields := make([]value.Field, 0, min(n, usualLength))
		for r.more(info, n, len(fields)) {
			name := codec.KeyName(r.value())
			if r.count > value.MaxItems {
				break
			}
			fields = append(fields, value.Field{Name: name, Value: r.value()})
		}
		return value.Object(fields)
	case cborTag:
		return tagged(n, r.value())
	}
	switch info {
	case cborFalse, cborTrue:
		return value.Bool(info == cborTrue)
	case cborFloat16:
		return value.Float(float64(float16.Frombits(uint16(n)).Float32()))
	case cborFloat32:
		return value.Float32(math.Float32frombits(uint32(n)))
	case cborFloat64:
		return value.Float(math.Float64frombits(n))
	default:
		return value.Null()
	}
}

func (r *reader) text(info byte, n uint64) (joined []byte) {
	if info != cborIndefinite {
		return r.take(n)
	}
	for r.more(info, n, 0) {
		joined = append(joined, r.value().Bytes()...)
	}
	return joined
}

// tagged knows times and big integers (section 3.4). Other tags are dropped.
func tagged(number uint64, content value.Value) value.Value {
	switch {
	case number == 0 && content.Kind() == value.KindString:
		if t, err := value.ToTime(content); err == nil {
			return value.Time(t)
		}
	case number == 1 && content.IsNumber():
		if t, err := value.FromEpoch(content, "s"); err == nil {
			return value.Time(t)
		}
	case (number == 2 || number == 3) && content.Kind() == value.KindBytes:
		n := new(big.Int).SetBytes(content.Bytes())
		if number == 3 {
			n.Not(n)
		}
		return fromBig(n)
	}
	return content
}

func fromBig(n *big.Int) value.Value {
	switch {
	case n.IsInt64():
		return value.Int(n.Int64())
	case n.IsUint64():
		return value.Uint(n.Uint64())
	default:
		f, _ := n.Float64()
		return value.Float(f)
	}
}

// negative gives -1 - n.
func negative(n uint64) value.Value {
	if n <= math.MaxInt64 {
		return value.Int(^int64(n))
	}
	return value.Float(-1 - float64(n))
}
