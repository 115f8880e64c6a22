package buffer

import (
	"fmt"
	"unicode/utf8"

	"sluice/internal/trigger/keyed"
	"sluice/internal/value"
	"sluice/internal/wire"
)

// field is what a buffer has collected of one expression.
type field struct {
	// count leaves out nulls.
	count int64
	sum   sum
	// kept is nil unless the shape keeps values.
	kept *kept
}

// kept holds values in stored form, by their forward: every one under `all`,
// and a single one under the others.
type kept struct {
	values [maximum + 1][]byte
	// stored is how many bytes under `all` are in the store.
	stored int
	// firstStored spares writing the first value again with each change.
	firstStored bool
}

// accept says why v cannot be added. f is nil in a buffer that is not yet open.
func (f *field) accept(s *Shape, v value.Value) error {
	if forward, refused := s.refuses(v.Kind()); refused {
		hint := ""
		if v.Kind().IsText() {
			hint = "; collect number(…) with `of`"
		}
		return fmt.Errorf("the %s needs numbers, but this is %s%s", forward, v.Kind(), hint)
	}
	if f == nil || f.kept == nil || f.count == 0 || v.IsNull() {
		return nil
	}
	for _, extreme := range f.kept.values[minimum:] {
		if len(extreme) > 0 {
			_, err := value.Compare(v, keyed.Value(extreme))
			return err
		}
	}
	return nil
}

// add collects a value that was accepted.
func (f *field) add(s *Shape, v value.Value) {
	if s.keeps() {
		f.keep(s, v)
	}
	if v.IsNull() {
		return
	}
	f.count++
	switch {
	case !s.sums():
	case v.Kind() == value.KindInt:
		f.sum.addInt(v.Int())
	case v.Kind() == value.KindUint:
		f.sum.add(0, v.Uint())
	default:
		f.sum.addFloat(v.Float())
	}
}

func (f *field) keep(s *Shape, v value.Value) {
	if f.kept == nil {
		f.kept = new(kept)
	}
	for _, forward := range s.forwards {
		if forward > maximum {
			continue
		}
		held := &f.kept.values[forward]
		if forward == all {
			*held = v.Append(*held)
		} else if !v.IsNull() && (f.count == 0 || replaces(forward, v, *held)) {
			*held = v.Append(keyed.Reuse(*held))
		}
	}
}

func replaces(f forward, v value.Value, held []byte) bool {
	if f == first || f == last {
		return f == last
	}
	order, _ := value.Compare(v, keyed.Value(held)) // accept has tried it
	return f == minimum && order < 0 || f == maximum && order > 0
}

func (f *field) size() (n int) {
	if f.kept != nil {
		for _, held := range f.kept.values {
			n += len(held)
		}
	}
	return n
}

func (f *field) result(s *Shape) value.Value {
	if !s.named {
		return f.give(s, s.forwards[0])
	}
	results := make([]value.Field, len(s.forwards))
	for i, forward := range s.forwards {
		results[i] = value.Field{Name: forward.String(), Value: f.give(s, forward)}
	}
	return value.Object(results)
}

func (f *field) give(s *Shape, forward forward) value.Value {
	switch {
	case forward == count:
		return value.Int(f.count)
	case forward == all && s.joined:
		return join(f.items(), s.delimiter)
	case forward == all:
		return value.List(f.items())
	case f.count == 0:
		return value.Null()
	case forward == total:
		return f.sum.total()
	case forward == average:
		return value.Float(f.sum.float() / float64(f.count))
	}
	return keyed.Value(f.kept.values[forward])
}

func (f *field) items() []value.Value {
	var items []value.Value
	for r := wire.NewReader(f.kept.values[all]); r.Len() > 0; {
		item, err := value.Read(&r)
		if err != nil {
			break
		}
		items = append(items, item)
	}
	return items
}

// join gives bytes if any part is bytes, and else a string.
func join(items []value.Value, delimiter string) value.Value {
	var joined []byte
	binary := !utf8.ValidString(delimiter)
	for i, item := range items {
		if i > 0 {
			joined = append(joined, delimiter...)
		}
		switch {
		case item.Kind() == value.KindBytes:
			joined, binary = append(joined, item.Bytes()...), true
		case !item.IsNull():
			joined = item.AppendText(joined)
		}
	}
	if binary {
		return value.Bytes(joined)
	}
	return value.String(string(joined))
}

// append writes the field whole if fresh, and else leaves out what can only
// have grown at its end.
func (f *field) append(dst []byte, s *Shape, fresh bool) []byte {
	dst = wire.AppendInt(dst, f.count)
	if s.sums() {
		dst = f.sum.append(dst)
	}
	for _, forward := range s.forwards {
		if forward > maximum {
			continue
		}
		held := f.kept.values[forward]
		switch forward {
		case all:
			if !fresh {
				held = held[f.kept.stored:]
			}
		case first:
			if !fresh && f.kept.firstStored {
				held = nil
			}
		default:
		}
		dst = wire.AppendBytes(dst, held)
	}
	f.markStored()
	return dst
}

func (f *field) read(r *wire.Reader, s *Shape) {
	f.count = r.Int()
	if s.sums() {
		f.sum.read(r)
	}
	if s.keeps() && f.kept == nil {
		f.kept = new(kept)
	}
	for _, forward := range s.forwards {
		if forward > maximum {
			continue
		}
		held := &f.kept.values[forward]
		if forward != all && forward != first {
			*held = keyed.Reuse(*held)
		}
		*held = append(*held, r.Bytes()...)
	}
	f.markStored()
}

func (f *field) markStored() {
	if f.kept != nil {
		f.kept.stored, f.kept.firstStored = len(f.kept.values[all]), f.count > 0
	}
}
