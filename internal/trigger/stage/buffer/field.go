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
	// kept and series are nil unless a forward needs them.
	kept   *kept
	series *series
}

// kept holds values in stored form, by their forward: every one under `all`,
// and a single one under the others.
type kept struct {
	values [maximum + 1][]byte
	// firstAt and lastAt are the times of those values, if the shape is timed.
	firstAt, lastAt int64
	// stored is how many bytes under `all` are in the store.
	stored int
	// firstStored spares writing the first value again with each change.
	firstStored bool
}

// accept says why v cannot be added. f is nil in a buffer that is not yet open.
func (f *field) accept(r *reduction, v value.Value) error {
	if forward, refused := r.refuses(v.Kind()); refused && forward == durations {
		return fmt.Errorf("durations needs text, numbers or booleans, but this is %s; collect one field with `of`", v.Kind())
	} else if refused {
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

// add collects a value that was accepted. Values with the same time keep their order.
func (f *field) add(r *reduction, v value.Value, at int64) {
	if r.wanted&keeping != 0 {
		f.keep(r, v, at)
	}
	if v.IsNull() {
		return
	}
	f.count++
	if r.wanted&summing != 0 {
		f.sum.addNumber(v)
	}
}

func (f *field) keep(r *reduction, v value.Value, at int64) {
	k := f.kept
	for _, forward := range r.forwards {
		switch {
		case forward == all:
			k.values[all] = v.Append(k.values[all])
		case forward > maximum || v.IsNull() || f.count > 0 && !k.replaces(forward, v, at):
		default:
			k.values[forward] = v.Append(keyed.Reuse(k.values[forward]))
			switch forward {
			case first:
				k.firstAt, k.firstStored = at, false
			case last:
				k.lastAt = at
			}
		}
	}
}

func (k *kept) replaces(f forward, v value.Value, at int64) bool {
	switch f {
	case first:
		return at < k.firstAt
	case last:
		return at >= k.lastAt
	default:
		order, _ := value.Compare(v, keyed.Value(k.values[f])) // accept has tried it
		return f == minimum && order < 0 || f == maximum && order > 0
	}
}

func (f *field) size() (n int) {
	if f.kept != nil {
		for _, held := range f.kept.values {
			n += len(held)
		}
	}
	if f.series != nil {
		n += len(f.series.data)
	}
	return n
}

// result takes what the sequential forwards have found in the window.
func (f *field) result(s *shape, r *reduction, found *findings) value.Value {
	if !r.listed {
		return f.give(s, r.forwards[0], found)
	}
	results := make([]value.Field, len(r.forwards))
	for i, forward := range r.forwards {
		results[i] = value.Field{Name: forward.String(), Value: f.give(s, forward, found)}
	}
	return value.Object(results)
}

func (f *field) give(s *shape, forward forward, found *findings) value.Value {
	switch {
	case sequential.has(forward):
		return found.give(forward)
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

// append writes the field whole if fresh, and else leaves out what the store has.
func (f *field) append(dst []byte, s *shape, r *reduction, fresh bool) []byte {
	dst = wire.AppendInt(dst, f.count)
	if r.wanted&summing != 0 {
		dst = f.sum.append(dst)
	}
	if r.wanted&keeping != 0 {
		dst = f.kept.append(dst, s, r, fresh)
		f.markStored()
	}
	if r.wanted&sequential != 0 {
		dst = f.series.append(dst, fresh)
	}
	return dst
}

func (k *kept) append(dst []byte, s *shape, r *reduction, fresh bool) []byte {
	for _, forward := range r.forwards {
		switch {
		case forward > maximum:
		case forward == all && !fresh:
			dst = wire.AppendBytes(dst, k.values[all][k.stored:])
		case forward == first && !fresh && k.firstStored:
			dst = wire.AppendBytes(dst, nil)
		default:
			dst = wire.AppendBytes(dst, k.values[forward])
		}
	}
	if s.timed {
		dst = wire.AppendInt(wire.AppendInt(dst, k.firstAt), k.lastAt)
	}
	return dst
}

// open makes the parts that r needs.
func (f *field) open(r *reduction) {
	if r.wanted&keeping != 0 {
		f.kept = new(kept)
	}
	if r.wanted&sequential != 0 {
		f.series = new(series)
	}
}

func (f *field) read(from *wire.Reader, s *shape, r *reduction) {
	f.count = from.Int()
	if r.wanted&summing != 0 {
		f.sum.read(from)
	}
	if r.wanted&keeping != 0 {
		f.kept.read(from, s, r)
		f.markStored()
	}
	if r.wanted&sequential != 0 {
		f.series.read(from)
	}
}

func (k *kept) read(from *wire.Reader, s *shape, r *reduction) {
	for _, forward := range r.forwards {
		if forward > maximum {
			continue
		}
		held, stored := &k.values[forward], from.Bytes()
		if forward != all && len(stored) > 0 {
			*held = keyed.Reuse(*held)
		}
		*held = append(*held, stored...)
	}
	if s.timed {
		k.firstAt, k.lastAt = from.Int(), from.Int()
	}
}

func (f *field) markStored() {
	f.kept.stored, f.kept.firstStored = len(f.kept.values[all]), f.count > 0
}
