package payload

import (
	"google.golang.org/protobuf/encoding/protowire"
)

// A payload is written as AppendTimestamp, AppendMetric for each metric, and AppendSeq.

// AppendTimestamp starts a payload that was sent at a time in milliseconds since 1970.
func AppendTimestamp(dst []byte, milliseconds uint64) []byte {
	return appendUint(dst, payloadTimestamp, milliseconds)
}

// AppendSeq ends a payload that has a sequence number.
func AppendSeq(dst []byte, seq uint8) []byte { return appendUint(dst, payloadSeq, uint64(seq)) }

// AppendMetric adds the fields of m that are set.
func AppendMetric(dst []byte, m *Metric) []byte {
	var buffer [128]byte
	b := buffer[:0]
	if m.Name != "" {
		b = appendBytes(b, metricName, []byte(m.Name))
	}
	if m.HasAlias {
		b = appendUint(b, metricAlias, m.Alias)
	}
	if m.Timestamp != 0 {
		b = appendUint(b, metricTimestamp, m.Timestamp)
	}
	if m.Type != Unknown {
		b = appendUint(b, metricType, uint64(m.Type))
	}
	for i, set := range [...]bool{m.Historical, m.Transient, m.Null} {
		if set {
			b = appendUint(b, metricHistorical+protowire.Number(i), 1)
		}
	}
	if len(m.Properties) > 0 {
		b = appendBytes(b, metricProperties, m.Properties)
	}
	return appendBytes(dst, payloadMetrics, m.append(b, metricValue))
}

// The field numbers of a PropertySet, and of a PropertyValue, whose slots follow from PropertyValue.
const (
	PropertyKeys, PropertyValues              = 1, 2
	PropertyType, PropertyNull, PropertyValue = 1, 2, 3
)

// AppendProperty adds a property to a metric's Properties.
func AppendProperty(dst []byte, key string, t Type, r Raw) []byte {
	var buffer [64]byte
	property := r.append(appendUint(buffer[:0], PropertyType, uint64(t)), PropertyValue)
	return appendBytes(appendBytes(dst, PropertyKeys, []byte(key)), PropertyValues, property)
}

// RebirthRequest is the payload of the NCMD that asks an edge node for its births. It has
// a timestamp and no seq (payloads-ncmd-timestamp, payloads-ncmd-seq).
func RebirthRequest(milliseconds uint64) []byte {
	request := Metric{Name: Rebirth, Timestamp: milliseconds, Type: Boolean, Raw: Raw{Slot: BooleanSlot, Bits: 1}}
	return AppendMetric(AppendTimestamp(nil, milliseconds), &request)
}

// append adds r to a message whose IntSlot has the number first.
func (r *Raw) append(dst []byte, first protowire.Number) []byte {
	number := first + protowire.Number(r.Slot-IntSlot)
	switch r.Slot {
	case NoSlot:
		return dst
	case IntSlot, LongSlot, BooleanSlot:
		return appendUint(dst, number, r.Bits)
	case FloatSlot:
		return protowire.AppendFixed32(protowire.AppendTag(dst, number, protowire.Fixed32Type), uint32(r.Bits))
	case DoubleSlot:
		return protowire.AppendFixed64(protowire.AppendTag(dst, number, protowire.Fixed64Type), r.Bits)
	default:
		return appendBytes(dst, number, r.Data)
	}
}

func appendUint(dst []byte, number protowire.Number, n uint64) []byte {
	return protowire.AppendVarint(protowire.AppendTag(dst, number, protowire.VarintType), n)
}

func appendBytes(dst []byte, number protowire.Number, data []byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(dst, number, protowire.BytesType), data)
}
