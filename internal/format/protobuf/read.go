package protobuf

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"time"
	"unicode/utf8"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"

	"sluice/internal/format/codec"
	"sluice/internal/value"
)

// The decoder reads the wire format with protowire, and not into a dynamicpb
// message, which is several times slower and has no limit on the memory it takes.

var errCutOff = errors.New("it ends too early or is damaged")

type decoder struct {
	*Format
	readers value.Scratch[reader]
}

// reader is the reading of one payload.
type reader struct {
	codec.Builder
	format *Format
	// entries is a stack of the fields that the open messages have on the wire.
	entries []entry
	// converted is how much JSON throughJSON has made.
	converted int
}

// entry is one occurrence of a field. Its value is in bits or in data, by its wire type.
type entry struct {
	field *field
	wire  protowire.Type
	bits  uint64
	data  []byte
}

func (d *decoder) Decode(in *codec.Input) (value.Value, error) {
	r := d.readers.For(len(in.Payload))
	r.Reset()
	r.format, r.entries, r.converted = d.Format, r.entries[:0], 0
	v, err := r.message(d.message, in.Payload, 1)
	if err != nil {
		return value.Null(), fmt.Errorf("the payload cannot be read as the protobuf message %s: %w; check file and message", d.Message, err)
	}
	return v, nil
}

func (r *reader) message(m *messageType, data []byte, depth int) (value.Value, error) {
	switch {
	case depth > value.MaxDepth:
		return value.Null(), value.TooDeep("message")
	case m.form == asJSON:
		return r.throughJSON(m, data, depth)
	}
	first, fields := len(r.entries), len(r.Fields)
	if err := r.scan(m, data); err != nil {
		return value.Null(), err
	}
	entries := r.entries[first:]
	if m.oneofs > 0 {
		entries = lastOfOneofs(entries, m.oneofs)
	}
	byField := func(a, b entry) int { return a.field.index - b.field.index }
	if !slices.IsSortedFunc(entries, byField) {
		slices.SortStableFunc(entries, byField)
	}
	for i := range m.fields {
		f, n := &m.fields[i], 0
		for n < len(entries) && entries[n].field == f {
			n++
		}
		v, err := r.field(f, entries[:n], depth)
		if err != nil {
			return v, err
		}
		entries = entries[n:]
		if n > 0 || !v.IsNull() {
			r.Field(f.name, v)
		}
	}
	r.entries = r.entries[:first]
	if r.Full() {
		return value.Null(), value.TooMany("message")
	}
	return plain(m, r.Object(fields))
}

// scan pushes the entries of the known fields in data.
func (r *reader) scan(m *messageType, data []byte) error {
	for len(data) > 0 {
		number, wire, size := protowire.ConsumeTag(data)
		if size < 0 {
			return errCutOff
		}
		e, rest := consume(number, wire, data[size:])
		if rest < 0 {
			return errCutOff
		}
		data, e.field = data[size+rest:], m.byNumber[number]
		switch f := e.field; {
		case f == nil: // A newer sender may have more fields.
		case wire != f.wire && (!f.repeated || wire != protowire.BytesType):
			return fmt.Errorf("field %d has another type than %s", number, f.descriptor.FullName())
		case len(r.entries) > value.MaxItems:
			return value.TooMany("message")
		default:
			r.entries = append(r.entries, e)
		}
	}
	return nil
}

// consume reads one value, and gives its size, which is negative for a bad one.
func consume(number protowire.Number, wire protowire.Type, data []byte) (e entry, size int) {
	e.wire = wire
	switch wire {
	case protowire.VarintType:
		e.bits, size = protowire.ConsumeVarint(data)
	case protowire.Fixed64Type:
		e.bits, size = protowire.ConsumeFixed64(data)
	case protowire.Fixed32Type:
		var bits uint32
		bits, size = protowire.ConsumeFixed32(data)
		e.bits = uint64(bits)
	case protowire.BytesType:
		e.data, size = protowire.ConsumeBytes(data)
	case protowire.StartGroupType:
		e.data, size = protowire.ConsumeGroup(number, data)
	default:
		size = -1
	}
	return e, size
}

// lastOfOneofs drops the members of a oneof that a later member replaces.
func lastOfOneofs(entries []entry, oneofs int) []entry {
	last, replaced := make([]*field, oneofs+1), make([]bool, oneofs+1)
	for i, e := range slices.Backward(entries) {
		if o := e.field.oneof; o > 0 && last[o] == nil {
			last[o] = e.field
		} else if o > 0 && (replaced[o] || last[o] != e.field) {
			replaced[o], entries[i].field = true, nil
		}
	}
	return slices.DeleteFunc(entries, func(e entry) bool { return e.field == nil })
}

// field gives the value of a field's entries, of which there may be none.
func (r *reader) field(f *field, entries []entry, depth int) (value.Value, error) {
	switch {
	case f.repeated:
		return r.repeated(f, entries, depth)
	case len(entries) == 0:
		return f.absent, nil
	}
	last := entries[len(entries)-1]
	if f.message != nil && len(entries) > 1 { // The parts of a message are merged.
		last.data = nil
		for _, e := range entries {
			last.data = append(last.data, e.data...)
		}
	}
	return r.single(f, last, depth)
}

func (r *reader) repeated(f *field, entries []entry, depth int) (value.Value, error) {
	items, fields := len(r.Items), len(r.Fields)
	for _, e := range entries {
		for packed := e.data; e.wire != f.wire && len(packed) > 0; {
			item, size := consume(0, f.wire, packed)
			if size < 0 {
				return value.Null(), errCutOff
			} else if r.Full() {
				return value.Null(), value.TooMany("message")
			}
			r.Items, packed = append(r.Items, f.number(item.bits)), packed[size:]
		}
		if e.wire != f.wire {
			continue
		}
		v, err := r.single(f, e, depth)
		if err != nil {
			return v, err
		}
		if !f.isMap {
			r.Items = append(r.Items, v)
			continue
		}
		key, _ := v.Get("key")
		v, _ = v.Get("value")
		r.Field(codec.KeyName(key), v)
	}
	if f.isMap {
		return r.Object(fields), nil
	}
	return r.List(items), nil
}

func (r *reader) single(f *field, e entry, depth int) (value.Value, error) {
	switch {
	case f.message != nil:
		return r.message(f.message, e.data, depth+1)
	case f.kind == protoreflect.BytesKind:
		return value.Bytes(e.data), nil
	case f.kind != protoreflect.StringKind:
		return f.number(e.bits), nil
	case !utf8.Valid(e.data):
		return value.Null(), fmt.Errorf("the string %s is not UTF-8", f.descriptor.FullName())
	}
	return value.String(value.Bytes(e.data).Str()), nil
}

// number gives the value of a field that is not length-delimited.
func (f *field) number(bits uint64) value.Value {
	switch f.kind {
	case protoreflect.BoolKind:
		return value.Bool(bits != 0)
	case protoreflect.EnumKind:
		if known := f.descriptor.Enum().Values().ByNumber(protoreflect.EnumNumber(bits)); known != nil {
			return value.String(string(known.Name()))
		}
		return value.Int(int64(int32(bits)))
	case protoreflect.Int32Kind, protoreflect.Sfixed32Kind:
		return value.Int(int64(int32(bits)))
	case protoreflect.Uint32Kind, protoreflect.Fixed32Kind:
		return value.Int(int64(uint32(bits)))
	case protoreflect.Sint32Kind:
		return value.Int(protowire.DecodeZigZag(bits & math.MaxUint32))
	case protoreflect.Sint64Kind:
		return value.Int(protowire.DecodeZigZag(bits))
	case protoreflect.Int64Kind, protoreflect.Sfixed64Kind:
		return value.Int(int64(bits))
	case protoreflect.FloatKind:
		return value.Float32(math.Float32frombits(uint32(bits)))
	case protoreflect.DoubleKind:
		return value.Float(math.Float64frombits(bits))
	default:
		return value.Uint(bits)
	}
}

// plain gives a Timestamp as a time, and a wrapper such as Int32Value as its content.
func plain(m *messageType, v value.Value) (value.Value, error) {
	switch m.form {
	case asWrapped:
		return v.Fields()[0].Value, nil
	case asTime:
		t, err := value.FromEpoch(v.Fields()[0].Value, "s")
		return value.Time(t.Add(time.Duration(v.Fields()[1].Value.Int()))), err
	default:
		return v, nil
	}
}

// throughJSON leaves Struct, Any, Duration and their like to the library.
func (r *reader) throughJSON(m *messageType, data []byte, depth int) (value.Value, error) {
	const largest = 1 << 20
	if len(data) > largest {
		return value.Null(), fmt.Errorf("a %s is larger than the limit of 1 MiB", m.descriptor.FullName())
	}
	dynamic := dynamicpb.NewMessage(m.descriptor)
	if err := (proto.UnmarshalOptions{RecursionLimit: value.MaxDepth + 1 - depth}).Unmarshal(data, dynamic); err != nil {
		return value.Null(), err
	}
	text, err := protojson.MarshalOptions{Resolver: r.format.types, UseProtoNames: true}.Marshal(dynamic)
	if err != nil {
		return value.Null(), err
	}
	v, err := value.ParseJSON(text)
	r.converted += len(text)
	if r.converted > 8*value.MaxItems {
		return value.Null(), value.TooMany("message")
	}
	return v, err
}
