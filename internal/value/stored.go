package value

import (
	"encoding/binary"
	"math"
	"math/bits"
	"strings"
	"time"

	"sluice/internal/wire"
)

// maxOwnDepth bounds what Sluice wrote itself and reads back. Expressions and
// stages wrap payloads in further lists and objects, so it is above MaxDepth.
const maxOwnDepth = 8 * MaxDepth

// Append adds the stored form of v to dst. It keeps types exactly.
func (v Value) Append(dst []byte) []byte {
	dst = append(dst, byte(v.kind))
	switch v.kind {
	case KindNull:
	case KindBool, KindInt, KindUint, KindDuration:
		dst = wire.AppendInt(dst, int64(v.n))
	case KindFloat:
		// Round numbers end in zero bits, which cost nothing once they lead.
		dst = binary.AppendUvarint(dst, bits.ReverseBytes64(v.n))
	case KindString, KindBytes:
		dst = wire.AppendString(dst, v.Str())
	case KindTime:
		dst = wire.AppendUint(wire.AppendInt(dst, int64(v.n)), uint64(v.aux))
		dst = appendZone(dst, v.Time())
	case KindZone:
		dst = appendZone(dst, time.Unix(0, 0).In(v.Zone()))
	case KindList:
		dst = wire.AppendUint(dst, v.n)
		for _, item := range v.Items() {
			dst = item.Append(dst)
		}
	case KindObject:
		dst = wire.AppendUint(dst, v.n)
		for _, f := range v.Fields() {
			dst = f.Value.Append(wire.AppendString(dst, f.Name))
		}
	}
	return dst
}

// appendZone stores the offset too, for zones that have no name to load.
func appendZone(dst []byte, t time.Time) []byte {
	_, offset := t.Zone()
	return wire.AppendInt(wire.AppendString(dst, t.Location().String()), int64(offset))
}

func readZone(r *wire.Reader) *time.Location {
	name, offset := strings.Clone(r.String()), r.Int()
	if zone, err := LoadZone(name); err == nil {
		return zone
	}
	return time.FixedZone(name, int(offset))
}

// Read takes the stored form that is next in r. Text points into the record.
func Read(r *wire.Reader) (Value, error) { return read(r, 0) }

func read(r *wire.Reader, depth int) (v Value, err error) {
	switch kind := Kind(r.Byte()); kind {
	case KindNull:
	case KindBool, KindInt, KindUint, KindDuration:
		v = Value{n: uint64(r.Int()), tag: tag{kind: kind}}
	case KindFloat:
		v = Float(math.Float64frombits(bits.ReverseBytes64(r.Uint())))
	case KindString:
		v = String(r.String())
	case KindBytes:
		v = Bytes(r.Bytes())
	case KindTime:
		v = Time(time.Unix(r.Int(), int64(r.Uint())).In(readZone(r)))
	case KindZone:
		v = Zone(readZone(r))
	case KindList, KindObject:
		if depth == maxOwnDepth {
			return Value{}, wire.ErrDamaged
		}
		if kind == KindList {
			return readList(r, depth+1)
		}
		return readObject(r, depth+1)
	default:
		return Value{}, wire.ErrDamaged
	}
	return v, r.Err()
}

func readList(r *wire.Reader, depth int) (_ Value, err error) {
	items := make([]Value, r.Count())
	for i := range items {
		items[i], err = read(r, depth)
		if err != nil {
			return Value{}, err
		}
	}
	return List(items), r.Err()
}

func readObject(r *wire.Reader, depth int) (_ Value, err error) {
	fields := make([]Field, r.Count())
	for i := range fields {
		fields[i].Name = r.String()
		fields[i].Value, err = read(r, depth)
		if err != nil {
			return Value{}, err
		}
	}
	return Object(fields), r.Err()
}
