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
)

func forwardNames() []string {
	return []string{"all", "first", "last", "minimum", "maximum", "average", "sum", "count"}
}

func (f forward) String() string { return forwardNames()[f] }

// Shape says what a buffer keeps and what it gives. It is stored with open
// buffers, which can thus be closed after their config is gone.
type Shape struct {
	// Discard is set by `on_edit: discard`.
	Discard bool

	// fields names the fields of a mapping `of`.
	fields   []string
	forwards []forward
	// wanted has a bit for each of forwards.
	wanted byte
	// named means that `forward` is a list, so the result is an object.
	named     bool
	joined    bool
	delimiter string
}

func (s *Shape) add(f forward) { s.forwards, s.wanted = append(s.forwards, f), s.wanted|1<<f }

func (s *Shape) has(f forward) bool { return s.wanted&(1<<f) != 0 }

func (s *Shape) sums() bool { return s.has(average) || s.has(total) }

// keeps reports whether values are kept, and not only added up or counted.
func (s *Shape) keeps() bool { return s.wanted&(1<<(maximum+1)-1) != 0 }

// refuses finds a forward that cannot take a value of this kind.
func (s *Shape) refuses(kind value.Kind) (forward, bool) {
	if kind == value.KindNull || kind.IsNumber() {
		return 0, false
	}
	for _, f := range s.forwards {
		if f == average || f == total || (f == minimum || f == maximum) && kind != value.KindTime {
			return f, true
		}
	}
	return 0, false
}

// Append adds the stored form of s to dst.
func (s *Shape) Append(dst []byte) []byte {
	dst = wire.AppendUint(dst, uint64(len(s.fields)))
	for _, name := range s.fields {
		dst = wire.AppendString(dst, name)
	}
	dst = wire.AppendUint(dst, uint64(len(s.forwards)))
	for _, f := range s.forwards {
		dst = append(dst, byte(f))
	}
	return wire.AppendString(append(dst, keyed.Bit(s.Discard), keyed.Bit(s.named), keyed.Bit(s.joined)), s.delimiter)
}

// ReadShape reads what Append wrote.
func ReadShape(r *wire.Reader) Shape {
	var s Shape
	for range r.Count() {
		s.fields = append(s.fields, strings.Clone(r.String()))
	}
	for range r.Count() {
		s.add(min(forward(r.Byte()), count))
	}
	s.Discard, s.named, s.joined = r.Byte() != 0, r.Byte() != 0, r.Byte() != 0
	s.named = s.named || len(s.forwards) != 1
	s.delimiter = strings.Clone(r.String())
	return s
}
