package payload

import (
	"errors"

	"google.golang.org/protobuf/encoding/protowire"

	"sluice/internal/value"
)

// ErrDamaged is the error for bytes that are not the Protocol Buffers message they should be.
var ErrDamaged = errors.New("the payload is not Sparkplug B, or is cut off; check the sender")

// The field numbers of a Payload.
const (
	payloadTimestamp = 1 + iota
	payloadMetrics
	payloadSeq
	payloadUUID
	payloadBody
)

// The field numbers of a Metric. The slots follow from metricValue.
const (
	metricName = 1 + iota
	metricAlias
	metricTimestamp
	metricType
	metricHistorical
	metricTransient
	metricNull
	metricMetadata
	metricProperties
	metricValue
)

// Fields steps through the fields of one Protocol Buffers message.
type Fields struct {
	rest    []byte
	damaged bool
	// Number and Wire describe the present field. Its content is in Data if it is
	// length-delimited, and otherwise in Bits.
	Number protowire.Number
	Wire   protowire.Type
	Bits   uint64
	Data   []byte
}

// Scan starts before the first field of a message.
func Scan(message []byte) Fields { return Fields{rest: message} }

// Next moves to the next field, and reports whether there is one.
func (f *Fields) Next() bool {
	data := f.rest
	if len(data) == 0 {
		return false
	}
	tag, size := uint64(data[0]), 1
	if tag >= 0x80 {
		tag, size = protowire.ConsumeVarint(data)
	}
	f.Number, f.Wire = protowire.DecodeTag(tag)
	if size < 0 || f.Number < protowire.MinValidNumber {
		return f.fail()
	}
	data, f.Bits, f.Data = data[size:], 0, nil
	// Most numbers and lengths have one byte, and need no call.
	switch short := len(data) > 0 && data[0] < 0x80; {
	case f.Wire == protowire.VarintType && short:
		f.Bits, size = uint64(data[0]), 1
	case f.Wire == protowire.VarintType:
		f.Bits, size = protowire.ConsumeVarint(data)
	case f.Wire == protowire.BytesType && short && int(data[0]) < len(data):
		size = 1 + int(data[0])
		f.Data = data[1:size]
	case f.Wire == protowire.BytesType:
		f.Data, size = protowire.ConsumeBytes(data)
	case f.Wire == protowire.Fixed64Type:
		f.Bits, size = protowire.ConsumeFixed64(data)
	case f.Wire == protowire.Fixed32Type:
		var bits uint32
		bits, size = protowire.ConsumeFixed32(data)
		f.Bits = uint64(bits)
	default:
		size = -1
	}
	if size < 0 {
		return f.fail()
	}
	f.rest = data[size:]
	return true
}

// NextOf is Next for the fields of one number.
func (f *Fields) NextOf(number protowire.Number) bool {
	for f.Next() {
		if f.Number == number {
			return true
		}
	}
	return false
}

func (f *Fields) fail() bool {
	f.rest, f.damaged = nil, true
	return false
}

// Err says whether the message was damaged. It follows the last Next.
func (f *Fields) Err() error {
	if f.damaged {
		return ErrDamaged
	}
	return nil
}

// Uint is the present field, which must be a varint.
func (f *Fields) Uint() uint64 {
	if f.Wire != protowire.VarintType {
		f.fail()
	}
	return f.Bits
}

// Bytes is the present field, which must be length-delimited.
func (f *Fields) Bytes() []byte {
	if f.Wire != protowire.BytesType {
		f.fail()
	}
	return f.Data
}

// Text is Bytes as a string that points into the message. It may not be UTF-8.
func (f *Fields) Text() string { return value.Bytes(f.Bytes()).Str() }

// Raw is a value as the wire has it, before its data type is applied.
type Raw struct {
	Slot Slot
	Bits uint64
	Data []byte
}

// Raw is the present field of a message whose IntSlot has the number first.
func (f *Fields) Raw(first protowire.Number) Raw {
	slot, wire := Slot(f.Number-first)+IntSlot, protowire.BytesType
	switch slot {
	case IntSlot, LongSlot, BooleanSlot:
		wire = protowire.VarintType
	case FloatSlot:
		wire = protowire.Fixed32Type
	case DoubleSlot:
		wire = protowire.Fixed64Type
	default:
	}
	if f.Wire != wire {
		f.fail()
	}
	return Raw{Slot: slot, Bits: f.Bits, Data: f.Data}
}

// Payload is a message's fields other than its metrics. It points into the message.
type Payload struct {
	// Timestamp is in milliseconds since 1970, and 0 if there is none.
	Timestamp uint64
	Seq       uint64
	HasSeq    bool
	UUID      string
	Body      []byte

	data []byte
}

// Parse reads a payload.
func Parse(data []byte) (Payload, error) {
	p, f := Payload{data: data}, Scan(data)
	for f.Next() {
		switch f.Number {
		case payloadTimestamp:
			p.Timestamp = f.Uint()
		case payloadMetrics:
			f.Bytes()
		case payloadSeq:
			p.Seq, p.HasSeq = f.Uint(), true
		case payloadUUID:
			p.UUID = f.Text()
		case payloadBody:
			p.Body = f.Bytes()
		}
	}
	return p, f.Err()
}

// Size is the number of bytes that the payload was read from.
func (p *Payload) Size() int { return len(p.data) }

// Metrics starts before the payload's first metric.
func (p *Payload) Metrics() Metrics { return Members(p.data) }

// Members starts before the first member of a template, which has its metrics under
// the same field number as a payload.
func Members(template []byte) Metrics { return Metrics{fields: Scan(template)} }

// Find gives the payload's last metric with a name.
func (p *Payload) Find(name string) (found Metric, ok bool) {
	for m := p.Metrics(); m.Next(); {
		if m.Name == name {
			found, ok = m.Metric, true
		}
	}
	return found, ok
}

// Metric is one metric as the wire has it. It points into the message.
type Metric struct {
	Name string
	// Timestamp is in milliseconds since 1970, and 0 if there is none.
	Alias, Timestamp                      uint64
	Type                                  Type
	HasAlias, Historical, Transient, Null bool
	// Metadata and Properties are messages, or empty.
	Metadata, Properties []byte
	Raw
}

// Metrics steps through the metrics of a payload or a template.
type Metrics struct {
	Metric
	fields Fields
}

// Next moves to the next metric, and reports whether there is one.
func (m *Metrics) Next() bool {
	return m.fields.NextOf(payloadMetrics) && (m.read(m.fields.Bytes()) || m.fields.fail())
}

// Err says whether a metric was damaged. It follows the last Next.
func (m *Metrics) Err() error { return m.fields.Err() }

func (m *Metric) read(data []byte) (ok bool) {
	*m = Metric{}
	f := Scan(data)
	for f.Next() {
		switch f.Number {
		case metricName:
			m.Name = f.Text()
		case metricAlias:
			m.Alias, m.HasAlias = f.Uint(), true
		case metricTimestamp:
			m.Timestamp = f.Uint()
		case metricType:
			m.Type = Type(f.Uint())
		case metricHistorical:
			m.Historical = f.Uint() != 0
		case metricTransient:
			m.Transient = f.Uint() != 0
		case metricNull:
			m.Null = f.Uint() != 0
		case metricMetadata:
			m.Metadata = f.Bytes()
		case metricProperties:
			m.Properties = f.Bytes()
		default:
			if f.Number <= metricValue+protowire.Number(ExtensionSlot-IntSlot) {
				m.Raw = f.Raw(metricValue)
			}
		}
	}
	return !f.damaged
}
