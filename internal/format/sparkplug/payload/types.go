package payload

import "strconv"

// Type is a Sparkplug data type. The numbers are those on the wire.
type Type uint32

// The data types.
const (
	Unknown Type = iota
	Int8
	Int16
	Int32
	Int64
	UInt8
	UInt16
	UInt32
	UInt64
	Float
	Double
	Boolean
	String
	DateTime
	Text
	UUID
	DataSet
	Bytes
	File
	Template
	PropertySet
	PropertySetList
	Int8Array
	Int16Array
	Int32Array
	Int64Array
	UInt8Array
	UInt16Array
	UInt32Array
	UInt64Array
	FloatArray
	DoubleArray
	BooleanArray
	StringArray
	DateTimeArray
)

var typeNames = [...]string{
	"Unknown", "Int8", "Int16", "Int32", "Int64", "UInt8", "UInt16", "UInt32", "UInt64", "Float", "Double", "Boolean",
	"String", "DateTime", "Text", "UUID", "DataSet", "Bytes", "File", "Template", "PropertySet", "PropertySetList",
	"Int8Array", "Int16Array", "Int32Array", "Int64Array", "UInt8Array", "UInt16Array", "UInt32Array", "UInt64Array",
	"FloatArray", "DoubleArray", "BooleanArray", "StringArray", "DateTimeArray",
}

// String is the type's name in the specification.
func (t Type) String() string {
	if t <= DateTimeArray {
		return typeNames[t]
	}
	return "type " + strconv.FormatUint(uint64(t), 10)
}

// element is the type of an array's items.
func (t Type) element() Type {
	if t == DateTimeArray {
		return DateTime
	}
	return t - Int8Array + Int8
}

// The codes of a metric's Quality property (payloads-propertyset-quality-value-value).
const (
	QualityBad   = 0
	QualityGood  = 192
	QualityStale = 500
)

// QualityKey is the name of that property.
const QualityKey = "Quality"

// Slot says which member of a message's `value` oneof is set. Every message that has
// a value lists the members from IntSlot to StringSlot in this order.
type Slot uint8

// The slots. Only a metric has those after StringSlot.
const (
	NoSlot Slot = iota
	IntSlot
	LongSlot
	FloatSlot
	DoubleSlot
	BooleanSlot
	StringSlot
	BytesSlot
	DataSetSlot
	TemplateSlot
	ExtensionSlot
)

func (s Slot) String() string {
	return [...]string{
		"no value", "int_value", "long_value", "float_value", "double_value", "boolean_value", "string_value",
		"bytes_value", "dataset_value", "template_value", "extension_value",
	}[s]
}

// Type is the data type that a value in this slot has if none is stated. It is Unknown
// where the slot leaves that open: the sign of an integer, or the items of bytes.
func (s Slot) Type() Type {
	return [ExtensionSlot + 1]Type{
		FloatSlot: Float, DoubleSlot: Double, BooleanSlot: Boolean, StringSlot: String, DataSetSlot: DataSet,
		TemplateSlot: Template,
	}[s]
}
