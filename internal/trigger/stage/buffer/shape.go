package buffer

import (
	"strings"

	"sluice/internal/trigger/keyed"
	"sluice/internal/value"
	"sluice/internal/wire"
)

// forward is a word of `forward`. The numbers are stored.
type forward byte

const (
	all forward = iota
	first
	last
	minimum
	maximum
	average
	total
	count
	increase
	durations
	weighted
)

func forwardNames() []string {
	return []string{"all", "first", "last", "minimum", "maximum", "average", "sum", "count", "increase", "durations", "weighted"}
}

func (f forward) String() string { return forwardNames()[f] }

// forwards is a set of them.
type forwards uint16

const (
	// keeping are those that keep values, and do not only add them up or count them.
	keeping forwards = 1<<(maximum+1) - 1
	summing forwards = 1<<average | 1<<total
	// lasting are those in which a value lasts until the next.
	lasting forwards = 1<<durations | 1<<weighted
	// sequential are those that need the readings in order, and the one before the window.
	sequential = 1<<increase | lasting
)

func (s forwards) has(f forward) bool { return s&(1<<f) != 0 }

// reduction is what a buffer gives for one field.
type reduction struct {
	name     string
	forwards []forward
	wanted   forwards
	// listed means that `forward` is a list, so the result is an object.
	listed bool
}

func (r *reduction) add(f forward) { r.forwards, r.wanted = append(r.forwards, f), r.wanted|1<<f }

// refuses finds a forward that cannot take a value of this kind.
func (r *reduction) refuses(kind value.Kind) (forward, bool) {
	if kind == value.KindNull || kind.IsNumber() {
		return 0, false
	}
	for _, f := range r.forwards {
		switch f {
		case all, first, last, count:
		case minimum, maximum:
			if kind != value.KindTime {
				return f, true
			}
		case durations:
			if kind >= value.KindList {
				return f, true
			}
		default:
			return f, true
		}
	}
	return 0, false
}

// shape says what a buffer keeps and what it gives. It is stored with the open
// buffers, which can thus be closed after their config is gone.
type shape struct {
	fields []reduction
	// wanted has the forwards of all the fields.
	wanted forwards
	// named means that `of` is a mapping, so the result is an object.
	named     bool
	joined    bool
	delimiter string
	// discard is set by `on_edit: discard`.
	discard bool
	// windowed means that the buffers are windows on the clock, and timed that messages
	// may come out of order, so that their times are kept.
	windowed, timed bool
	// hold is the longest that a value lasts, and wrap the size of a counter, or null.
	hold int64
	wrap value.Value
	// format1 means that the shape was read from a store of format 1.
	format1 bool
}

// tracked reports whether each key has a track.
func (s *shape) tracked() bool { return s.windowed && (s.timed || s.wanted&sequential != 0) }

func (s *shape) append(dst []byte) []byte {
	dst = wire.AppendUint(dst, uint64(len(s.fields)))
	for _, r := range s.fields {
		dst = wire.AppendUint(append(wire.AppendString(dst, r.name), keyed.Bit(r.listed)), uint64(len(r.forwards)))
		for _, f := range r.forwards {
			dst = append(dst, byte(f))
		}
	}
	dst = append(dst, keyed.Bit(s.named), keyed.Bit(s.joined), keyed.Bit(s.discard), keyed.Bit(s.windowed), keyed.Bit(s.timed))
	return s.wrap.Append(wire.AppendInt(wire.AppendString(dst, s.delimiter), s.hold))
}

func readShape(r *wire.Reader) *shape {
	s := &shape{fields: make([]reduction, r.Count())}
	for i := range s.fields {
		field := &s.fields[i]
		field.name, field.listed = strings.Clone(r.String()), r.Byte() != 0
		field.read(r)
		s.wanted |= field.wanted
	}
	for _, flag := range []*bool{&s.named, &s.joined, &s.discard, &s.windowed, &s.timed} {
		*flag = r.Byte() != 0
	}
	s.delimiter, s.hold = strings.Clone(r.String()), r.Int()
	s.wrap, _ = value.Read(r) // null if it is damaged
	s.named = s.named || len(s.fields) != 1
	return s
}

func (r *reduction) read(from *wire.Reader) {
	for range from.Count() {
		r.add(min(forward(from.Byte()), weighted))
	}
	r.listed = r.listed || len(r.forwards) != 1
}
