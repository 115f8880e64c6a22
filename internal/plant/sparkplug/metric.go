package sparkplug

import (
	"math"
	"slices"
	"time"
	"unicode/utf8"

	"sluice/internal/expression"
	"sluice/internal/format/sparkplug/payload"
	"sluice/internal/plant/point"
	"sluice/internal/value"
)

// maxRetypes is how often a metric's type may change before it becomes String for good.
// Each change costs a birth.
const maxRetypes = 2

// metric is a point as the node publishes it.
type metric struct {
	name     string
	writable bool
	// subscribed means that the point shows a write only when its server reports the change.
	subscribed bool
	// properties are those of the birth, other than Quality.
	properties []byte

	// These change only at a birth, under the node's mutex. dataType is Unknown until the
	// point has a type or a value, and born is the type in the last birth.
	dataType, born payload.Type
	retypes        int

	// queued is the position of the metric's last change in the node's queue, plus one.
	queued int
	// stamped is the last time, in Unix nanoseconds, that the metric was given under the node's mutex.
	stamped int64
	// answer is nil or the timer of the answer to the last command. It belongs to writeAll.
	answer *time.Timer
}

// stamp gives the time to publish a change with. Hosts order values by it, so it rises by at
// least a millisecond, and the node's clock replaces a server's time that is too early or too late.
// The metric gets no more than a second ahead of that clock: beyond that its time stands still.
func (m *metric) stamp(changed, now int64) int64 {
	next := m.stamped + int64(time.Millisecond)
	if changed < next || changed > now {
		changed = now
	}
	m.stamped = max(m.stamped, min(max(changed, next), now+int64(time.Second)))
	return m.stamped
}

func newMetric(p namedPoint) *metric {
	declared := map[string]payload.Type{
		"number": payload.Double, "integer": payload.Int64, "bool": payload.Boolean, "string": payload.String,
	}
	return &metric{name: p.name, writable: p.Writable, subscribed: p.Subscribed(), properties: properties(p.Config), dataType: declared[p.Type]}
}

// properties gives a point's unit and labels, under the names that Ignition uses.
func properties(p *point.Config) []byte {
	const unitKey, readOnlyKey = "engUnit", "readOnly"
	set := payload.AppendProperty(nil, readOnlyKey, payload.Boolean, boolean(!p.Writable))
	if p.Unit != "" {
		set = payload.AppendProperty(set, unitKey, payload.String, text([]byte(p.Unit)))
	}
	for _, label := range p.Labels {
		if !slices.Contains([]string{unitKey, readOnlyKey, payload.QualityKey}, label.Name) {
			set = payload.AppendProperty(set, label.Name, payload.String, text([]byte(label.Value)))
		}
	}
	return set
}

// settleType chooses the type for a birth in which the point has v.
func (m *metric) settleType(v value.Value) {
	_, fits := encode(v, m.dataType)
	switch {
	case fits:
	case m.dataType == payload.Unknown:
		m.dataType = typeOf(v)
	case m.retypes < maxRetypes:
		m.dataType = typeOf(v)
		m.retypes++
	default:
		m.dataType = payload.String
		m.retypes++
	}
	m.born = m.dataType
	if m.born == payload.Unknown {
		m.born = payload.Double
	}
}

// typeOf gives the type for a point that states none. A whole number is a Double if that
// holds it exactly, since the next value may have a fraction.
func typeOf(v value.Value) payload.Type {
	for _, t := range []payload.Type{payload.Double, payload.Int64, payload.UInt64, payload.Boolean, payload.DateTime, payload.String} {
		if _, fits := encode(v, t); fits && v.Kind() != value.KindBytes {
			return t
		}
	}
	return payload.Bytes
}

// encode gives v as a value of type t, if it is one. Null fits every type.
func encode(v value.Value, t payload.Type) (raw payload.Raw, fits bool) {
	const exact = 1 << 53
	kind, f := v.Kind(), v.Float()
	whole := kind == value.KindInt || kind == value.KindFloat && f == math.Trunc(f) && math.Abs(f) <= exact
	switch {
	case v.IsNull():
		return payload.Raw{}, true
	case t == payload.Double && (kind == value.KindFloat || whole && v.Int() >= -exact && v.Int() <= exact):
		return payload.Raw{Slot: payload.DoubleSlot, Bits: math.Float64bits(f)}, true
	case t == payload.Int64 && whole, t == payload.UInt64 && whole && v.Int() >= 0:
		return long(uint64(v.Int())), true
	case t == payload.UInt64 && kind == value.KindUint:
		return long(v.Uint()), true
	case t == payload.Boolean && kind == value.KindBool:
		return boolean(v.Bool()), true
	case t == payload.DateTime && kind == value.KindTime:
		return long(uint64(v.Time().UnixMilli())), true
	case t == payload.Bytes && v.IsBinary():
		return payload.Raw{Slot: payload.BytesSlot, Data: v.Bytes()}, true
	case t == payload.String && kind.IsText() && utf8.ValidString(v.Str()):
		return text(v.Bytes()), true
	case t == payload.String && (kind == value.KindList || kind == value.KindObject || kind == value.KindDuration || kind == value.KindZone):
		return text(v.AppendText(nil)), true
	}
	return payload.Raw{}, false
}

// holds reports whether v can be sent under the last birth.
func (m *metric) holds(v value.Value) bool {
	_, fits := encode(v, m.born)
	return fits || m.retypes > maxRetypes
}

// append adds the metric with a reading that it holds. The data type goes into data messages
// too, against payloads-metric-datatype-not-req (a SHOULD NOT): without it Eclipse's own
// JavaScript library reads no value.
func (m *metric) append(dst []byte, r *expression.Reading, at int64, properties []byte) []byte {
	raw, fits := encode(r.Value, m.born)
	if !fits {
		raw = text(r.Value.AppendJSON(nil))
	}
	if r.Quality != point.Good {
		code := payload.Raw{Slot: payload.IntSlot, Bits: payload.QualityBad}
		if r.Quality == point.Stale {
			code.Bits = payload.QualityStale
		}
		properties = payload.AppendProperty(slices.Clip(properties), payload.QualityKey, payload.Int32, code)
	}
	return payload.AppendMetric(dst, &payload.Metric{
		Name: m.name, Timestamp: milliseconds(at), Type: m.born, Null: r.Value.IsNull(), Properties: properties, Raw: raw,
	})
}

func milliseconds(unixNano int64) uint64 { return uint64(max(unixNano/int64(time.Millisecond), 1)) }

func long(n uint64) payload.Raw    { return payload.Raw{Slot: payload.LongSlot, Bits: n} }
func text(data []byte) payload.Raw { return payload.Raw{Slot: payload.StringSlot, Data: data} }

func boolean(b bool) payload.Raw {
	raw := payload.Raw{Slot: payload.BooleanSlot}
	if b {
		raw.Bits = 1
	}
	return raw
}
