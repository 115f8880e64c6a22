package payload

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"time"
	"unicode/utf8"

	"sluice/internal/format/codec"
	"sluice/internal/value"
)

// The times that have a year of four digits, in milliseconds since 1970.
const firstTime, lastTime = -62135596800000, 253402300799999

// Time gives a timestamp or a DateTime.
func Time(milliseconds uint64) (value.Value, error) {
	ms := int64(milliseconds)
	if ms < firstTime || ms > lastTime {
		return value.Null(), fmt.Errorf("%d is not a time in milliseconds since 1970; check the sender's clock", ms)
	}
	return value.Time(time.UnixMilli(ms)), nil
}

// UTF8 gives text as a string, if it is UTF-8.
func UTF8(text string) (value.Value, error) {
	if !utf8.ValidString(text) {
		return value.Null(), fmt.Errorf("the text %s is not UTF-8; check the sender", value.Excerpt(text))
	}
	return value.String(text), nil
}

// Value applies a data type other than DataSet and Template. An array is made in b.
//
// Senders differ in the slot that they use for an integer: a UInt32 comes in either.
// So any integer slot is taken for any integer type, and either float for both floats.
func (r *Raw) Value(t Type, b *codec.Builder) (value.Value, error) {
	switch integer := r.Slot == IntSlot || r.Slot == LongSlot; {
	case r.Slot == NoSlot:
		return value.Null(), nil
	case r.Slot == DoubleSlot && (t == Double || t == Float):
		return value.Float(math.Float64frombits(r.Bits)), nil
	case r.Slot == FloatSlot && (t == Double || t == Float):
		return value.Float32(math.Float32frombits(uint32(r.Bits))), nil
	case integer && t >= Int8 && t <= Int64:
		return value.Int(r.signed(t)), nil
	case r.Slot == IntSlot && t >= UInt8 && t <= UInt64:
		return value.Uint(r.Bits & math.MaxUint32), nil
	case r.Slot == LongSlot && t >= UInt8 && t <= UInt64:
		return value.Uint(r.Bits), nil
	case r.Slot == LongSlot && t == DateTime:
		return Time(r.Bits)
	case r.Slot == BooleanSlot && t == Boolean:
		return value.Bool(r.Bits != 0), nil
	case r.Slot == StringSlot && (t == String || t == Text || t == UUID):
		return UTF8(value.Bytes(r.Data).Str())
	case r.Slot == BytesSlot && (t == Bytes || t == File):
		return value.Bytes(r.Data), nil
	case r.Slot == BytesSlot && t >= Int8Array && t <= DateTimeArray:
		return array(t, r.Data, b)
	}
	return value.Null(), fmt.Errorf("its type is %v, but it has %v; check the sender", t, r.Slot)
}

// signed undoes the two's complement. Some senders make that as wide as the type, and
// others as wide as the slot, so -1 as an Int8 comes as 0xFF or as 0xFFFFFFFF.
func (r *Raw) signed(t Type) int64 {
	switch {
	case t == Int8 && r.Bits <= math.MaxUint8:
		return int64(int8(r.Bits))
	case t == Int16 && r.Bits <= math.MaxUint16:
		return int64(int16(r.Bits))
	case r.Slot == IntSlot || t != Int64 && r.Bits <= math.MaxUint32:
		return int64(int32(r.Bits))
	}
	return int64(r.Bits)
}

var errArraySize = errors.New("its bytes do not make a whole number of items; check the sender")

// array unpacks little-endian items.
func array(t Type, data []byte, b *codec.Builder) (value.Value, error) {
	switch t {
	case BooleanArray:
		return booleans(data, b)
	case StringArray:
		return texts(data, b)
	default:
	}
	element := t.element()
	width := [...]int{Int8: 1, Int16: 2, Int32: 4, Int64: 8, UInt8: 1, UInt16: 2, UInt32: 4, UInt64: 8, Float: 4, Double: 8, DateTime: 8}[element]
	if len(data)%width != 0 {
		return value.Null(), errArraySize
	}
	mark, item := len(b.Items), Raw{Slot: element.slot()}
	for ; len(data) > 0 && !b.Full(); data = data[width:] {
		var wide [8]byte
		copy(wide[:], data[:width])
		item.Bits = binary.LittleEndian.Uint64(wide[:])
		v, err := item.Value(element, nil)
		if err != nil {
			return v, err
		}
		b.Items = append(b.Items, v)
	}
	return list(b, mark)
}

// booleans unpacks a count and then bits, the first item in the highest bit.
func booleans(data []byte, b *codec.Builder) (value.Value, error) {
	if len(data) < 4 || uint64(binary.LittleEndian.Uint32(data)) > 8*uint64(len(data)-4) {
		return value.Null(), errArraySize
	}
	mark, count := len(b.Items), binary.LittleEndian.Uint32(data)
	for i := uint32(0); i < count && !b.Full(); i++ {
		b.Items = append(b.Items, value.Bool(data[4+i/8]&(0x80>>(i%8)) != 0))
	}
	return list(b, mark)
}

// texts unpacks strings that each end with a zero byte.
func texts(data []byte, b *codec.Builder) (value.Value, error) {
	mark := len(b.Items)
	for len(data) > 0 && !b.Full() {
		var text []byte
		text, data, _ = bytes.Cut(data, []byte{0})
		v, err := UTF8(value.Bytes(text).Str())
		if err != nil {
			return v, err
		}
		b.Items = append(b.Items, v)
	}
	return list(b, mark)
}

func list(b *codec.Builder, mark int) (value.Value, error) {
	if b.Full() {
		return value.Null(), value.TooMany("message")
	}
	return b.List(mark), nil
}

// slot is where the specification puts a value of a type.
func (t Type) slot() Slot {
	switch t {
	case Int8, Int16, Int32, UInt8, UInt16, UInt32:
		return IntSlot
	case Int64, UInt64, DateTime:
		return LongSlot
	case Float:
		return FloatSlot
	case Double:
		return DoubleSlot
	case Boolean:
		return BooleanSlot
	case String, Text, UUID:
		return StringSlot
	default:
		return BytesSlot
	}
}
