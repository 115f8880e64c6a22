// Package value owns users' values: their types, the rules for comparing and
// adding them, the decoders that make them from payloads, and their JSON, text
// and stored forms.
//
// A Value never changes, but it may point into the payload and the Decoder that
// it came from. Whoever keeps one past the next Decode clones it.
package value

import (
	"math"
	"strconv"
	"time"
	"unsafe"
)

// MaxDepth is how deep lists and objects may nest in a payload.
const MaxDepth = 128

// Kind is the type of a Value.
type Kind uint8

// The kinds of Value. Their numbers are stored.
const (
	KindNull Kind = iota
	KindBool
	KindInt
	KindUint // only for integers above math.MaxInt64
	KindFloat
	KindString
	KindBytes
	KindTime
	KindDuration
	KindZone
	KindList
	KindObject
)

// String names the kind as an error message would, with its article.
func (k Kind) String() string {
	return [...]string{
		"null", "a boolean", "a number", "a number", "a number", "a string", "bytes",
		"a time", "a duration", "a time zone", "a list", "an object",
	}[k]
}

// IsNumber reports whether k is an integer or a float.
func (k Kind) IsNumber() bool { return k >= KindInt && k <= KindFloat }

// IsText reports whether k is a string or bytes.
func (k Kind) IsText() bool { return k == KindString || k == KindBytes }

// Value is a user's value. The zero Value is null. It takes three words, so it
// travels in registers and is never boxed.
//
//	kind          ptr                  n            aux
//	number        its JSON, if known   its bits     the length of that JSON
//	string        its bytes            its length   plain, octets or 0
//	time          *time.Location       Unix seconds nanoseconds
//	list, object  the first item       its length   see object.go
type Value struct {
	_   [0]func() // == would compare addresses
	ptr unsafe.Pointer
	n   uint64
	tag
}

type tag struct {
	kind Kind
	aux  uint32
}

// What aux may say of a string.
const (
	plain  = 1 // it goes between JSON quotes as it is
	octets = 2 // see Octets
)

// Null is the value of what is missing.
func Null() Value { return Value{} }

// Bool makes a boolean.
func Bool(b bool) Value {
	v := Value{tag: tag{kind: KindBool}}
	if b {
		v.n = 1
	}
	return v
}

// Int makes an integer.
func Int(n int64) Value { return Value{n: uint64(n), tag: tag{kind: KindInt}} }

// Uint makes an integer.
func Uint(n uint64) Value {
	if n <= math.MaxInt64 {
		return Int(int64(n))
	}
	return Value{n: n, tag: tag{kind: KindUint}}
}

// Float makes a float. NaN and the infinities give null.
func Float(f float64) Value {
	if f-f != 0 {
		return Value{}
	}
	return Value{n: math.Float64bits(f), tag: tag{kind: KindFloat}}
}

// Float32 makes the float that f was meant to be: 23.4, not 23.399999618530273.
func Float32(f float32) Value {
	if short, ok := shortFloat32(f); ok {
		return Float(short)
	}
	var buf [32]byte
	wide, _ := strconv.ParseFloat(string(strconv.AppendFloat(buf[:0], float64(f), 'g', -1, 32)), 64)
	return Float(wide)
}

// String makes a string.
func String(s string) Value {
	return Value{ptr: unsafe.Pointer(unsafe.StringData(s)), n: uint64(len(s)), tag: tag{kind: KindString}}
}

// Octets makes a string that may hold a binary frame, and so is measured in
// bytes and not in characters.
func Octets(s string) Value {
	v := String(s)
	v.aux = octets
	return v
}

// Bytes makes bytes that point into b.
func Bytes(b []byte) Value {
	return Value{ptr: unsafe.Pointer(unsafe.SliceData(b)), n: uint64(len(b)), tag: tag{kind: KindBytes}}
}

// Time makes a time that keeps t's zone, unless that is the machine's own: no
// result may depend on TZ.
func Time(t time.Time) Value {
	zone := t.Location()
	if zone == time.Local { //nolint:gosmopolitan // It is named only to be replaced.
		zone = time.UTC
	}
	return Value{ptr: unsafe.Pointer(zone), n: uint64(t.Unix()), tag: tag{kind: KindTime, aux: uint32(t.Nanosecond())}}
}

// UnixNano makes a time in UTC.
func UnixNano(ns int64) Value { return Time(time.Unix(0, ns)) }

// Duration makes a duration.
func Duration(d time.Duration) Value { return Value{n: uint64(d), tag: tag{kind: KindDuration}} }

// Zone makes a time zone.
func Zone(zone *time.Location) Value {
	return Value{ptr: unsafe.Pointer(zone), tag: tag{kind: KindZone}}
}

// List makes a list that keeps items.
func List(items []Value) Value {
	return Value{ptr: unsafe.Pointer(unsafe.SliceData(items)), n: uint64(len(items)), tag: tag{kind: KindList}}
}

// Kind is v's type.
func (v Value) Kind() Kind { return v.kind }

// IsNull reports whether v is null.
func (v Value) IsNull() bool { return v.kind == KindNull }

// IsNumber reports whether v is an integer or a float.
func (v Value) IsNumber() bool { return v.kind.IsNumber() }

// Bool reports whether v is true.
func (v Value) Bool() bool { return v.kind == KindBool && v.n != 0 }

// Int is a number's whole part, held to the range of int64, or else 0.
func (v Value) Int() int64 {
	switch f := v.Float(); {
	case v.kind == KindInt:
		return int64(v.n)
	case f >= 1<<63:
		return math.MaxInt64
	case f <= -1<<63:
		return math.MinInt64
	default:
		return int64(f)
	}
}

// Uint is an integer's 64 bits, or a float's whole part.
func (v Value) Uint() uint64 {
	if v.kind == KindUint {
		return v.n
	}
	return uint64(v.Int())
}

// Float is any number as a float, or else 0.
func (v Value) Float() float64 {
	switch v.kind {
	case KindFloat:
		return math.Float64frombits(v.n)
	case KindInt:
		return float64(int64(v.n))
	case KindUint:
		return float64(v.n)
	default:
		return 0
	}
}

// Str is the content of a string or of bytes, or else empty.
func (v Value) Str() string {
	if !v.kind.IsText() {
		return ""
	}
	return unsafe.String((*byte)(v.ptr), v.n)
}

// Bytes is the content of a string or of bytes, or else nil. It must not be
// written to.
func (v Value) Bytes() []byte {
	if !v.kind.IsText() {
		return nil
	}
	return unsafe.Slice((*byte)(v.ptr), v.n)
}

// Time is a time's value, or else the zero time.
func (v Value) Time() time.Time {
	if v.kind != KindTime {
		return time.Time{}
	}
	return time.Unix(int64(v.n), int64(v.aux)).In(v.Zone())
}

// Duration is a duration's value, or else 0.
func (v Value) Duration() time.Duration {
	if v.kind != KindDuration {
		return 0
	}
	return time.Duration(v.n)
}

// Zone is the value of a zone, or the zone of a time, or else UTC.
func (v Value) Zone() *time.Location {
	if v.kind != KindZone && v.kind != KindTime {
		return time.UTC
	}
	return (*time.Location)(v.ptr)
}

// Items is a list's content, or else nil. It must not be written to.
func (v Value) Items() []Value {
	if v.kind != KindList {
		return nil
	}
	return unsafe.Slice((*Value)(v.ptr), v.n)
}

// Len is the number of a list's items, an object's fields or a text's bytes.
func (v Value) Len() int {
	if v.kind.IsText() || v.kind >= KindList {
		return int(v.n)
	}
	return 0
}

// IsBinary reports whether v is bytes, or a string made by Octets.
func (v Value) IsBinary() bool {
	return v.kind == KindBytes || v.kind == KindString && v.aux == octets
}

// Slice is a part of a list, or of the bytes of a text. Its bounds must be
// within Len.
func (v Value) Slice(from, to int) Value {
	if v.kind == KindList {
		return List(v.Items()[from:to])
	}
	part := String(v.Str()[from:to])
	part.tag = v.tag
	return part
}

// view reads b as a string, which is sound while b does not change.
func view(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }
