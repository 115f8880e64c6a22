package protobuf

import (
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	"sluice/internal/value"
)

// messageType is what the decoder needs of a message's descriptor, in a form
// that is quick to read.
type messageType struct {
	descriptor protoreflect.MessageDescriptor
	form       form
	fields     []field
	byNumber   map[protowire.Number]*field
	oneofs     int
}

// form says what a message becomes. Google's well-known types are not objects.
type form uint8

const (
	asObject form = iota
	asTime
	asWrapped
	asJSON
)

type field struct {
	descriptor protoreflect.FieldDescriptor
	name       string
	index      int
	kind       protoreflect.Kind
	wire       protowire.Type
	// oneof is the index of the field's oneof plus one, or 0.
	oneof           int
	repeated, isMap bool
	message         *messageType
	// absent is the value of a field that is not on the wire: null if the sender can
	// leave it unset, and otherwise its zero, which proto3 never sends.
	absent value.Value
}

// describe works out a type and all that it holds. A type may hold itself.
func describe(d protoreflect.MessageDescriptor, known map[protoreflect.FullName]*messageType) *messageType {
	if m := known[d.FullName()]; m != nil {
		return m
	}
	m := &messageType{descriptor: d, form: formOf(d), fields: make([]field, d.Fields().Len()), byNumber: map[protowire.Number]*field{}}
	known[d.FullName()] = m
	for i := range m.fields {
		from, f := d.Fields().Get(i), &m.fields[i]
		*f = field{
			descriptor: from, name: string(from.Name()), index: i, kind: from.Kind(), wire: wireType(from.Kind()),
			repeated: from.Cardinality() == protoreflect.Repeated, isMap: from.IsMap(),
		}
		m.byNumber[from.Number()] = f
		if oneof := from.ContainingOneof(); oneof != nil && !oneof.IsSynthetic() {
			f.oneof, m.oneofs = oneof.Index()+1, d.Oneofs().Len()
		}
		switch {
		case from.Message() != nil:
			f.message = describe(from.Message(), known)
		case from.HasPresence() && !d.IsMapEntry():
		case f.kind == protoreflect.StringKind:
			f.absent = value.String("")
		case f.kind == protoreflect.BytesKind:
			f.absent = value.Bytes(nil)
		default:
			f.absent = f.number(0)
		}
	}
	return m
}

func formOf(d protoreflect.MessageDescriptor) form {
	switch d.ParentFile().Path() {
	case "google/protobuf/timestamp.proto":
		return asTime
	case "google/protobuf/wrappers.proto":
		return asWrapped
	case "google/protobuf/struct.proto", "google/protobuf/any.proto",
		"google/protobuf/duration.proto", "google/protobuf/field_mask.proto":
		return asJSON
	}
	return asObject
}

func wireType(kind protoreflect.Kind) protowire.Type {
	switch kind {
	case protoreflect.StringKind, protoreflect.BytesKind, protoreflect.MessageKind:
		return protowire.BytesType
	case protoreflect.GroupKind:
		return protowire.StartGroupType
	case protoreflect.Fixed32Kind, protoreflect.Sfixed32Kind, protoreflect.FloatKind:
		return protowire.Fixed32Type
	case protoreflect.Fixed64Kind, protoreflect.Sfixed64Kind, protoreflect.DoubleKind:
		return protowire.Fixed64Type
	default:
		return protowire.VarintType
	}
}
