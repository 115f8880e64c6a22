package expression

import (
	"fmt"
	"time"

	"sluice/internal/value"
)

type eval func(*Scope) value.Value

// term is a compiled part of an expression.
type term struct {
	eval eval
	// sample is a value of the kind that eval gives, or null if that is not
	// known. Operators are tried on samples to find what can never work.
	sample value.Value
	// constant means that eval always gives sample.
	constant bool
	// point means that it is a whole point, where its value may be meant.
	point bool
	// row means that it is a table's row, whose fields are found in any letter case.
	row bool
	// field is the name in value.NAME, if that is all there is to the term. Where
	// the field is found, a caller on the hot path may skip eval.
	field string
	// write, if set, adds the result as JSON without building it.
	write func([]byte, *Scope) []byte
}

func constant(v value.Value) term {
	return term{eval: func(*Scope) value.Value { return v }, sample: v, constant: true}
}

// quick gives the result of a term that only reads a field that is there.
func (t *term) quick(s *Scope) (value.Value, bool) {
	if t.field == "" {
		return value.Null(), false
	}
	return s.Value.Get(t.field)
}

// unknown stands in for what has a problem, and causes no further ones.
func unknown() term { return term{eval: func(*Scope) value.Value { return value.Null() }} }

func sampleOf(kind value.Kind) value.Value {
	switch kind {
	case value.KindNull:
		return value.Null()
	case value.KindBool:
		return value.Bool(true)
	case value.KindString:
		return value.String("")
	case value.KindBytes:
		return value.Bytes(nil)
	case value.KindTime:
		return value.UnixNano(0)
	case value.KindDuration:
		return value.Duration(time.Second)
	case value.KindZone:
		return value.Zone(time.UTC)
	case value.KindList:
		return value.List(nil)
	case value.KindObject:
		return value.Object(nil)
	default:
		return value.Int(1)
	}
}

// giving makes a term whose results are of a kind, or null.
func giving(kind value.Kind, e eval) term { return term{eval: e, sample: sampleOf(kind)} }

// either is the sample for a result that comes from a or from b.
func either(a, b term) value.Value {
	if x, y := a.sample, b.sample; x.Kind() == y.Kind() || x.IsNumber() && y.IsNumber() {
		return sampleOf(x.Kind())
	}
	return value.Null()
}

// labelled makes t's errors say which expression they come from.
func (t term) labelled(label string) term {
	if t.constant {
		return t
	}
	blame := func(s *Scope) { s.err = fmt.Errorf("in %s: %w", label, s.err) }
	inner, write := t.eval, t.write
	t.eval = func(s *Scope) value.Value {
		if s.err != nil {
			return value.Null()
		}
		v := inner(s)
		if s.err != nil {
			blame(s)
		}
		return v
	}
	if write != nil {
		t.write = func(dst []byte, s *Scope) []byte {
			if s.err != nil {
				return dst
			}
			dst = write(dst, s)
			if s.err != nil {
				blame(s)
			}
			return dst
		}
	}
	return t
}

func list(terms []term) term {
	return giving(value.KindList, func(s *Scope) value.Value {
		if !s.spend(stepsPerItem * len(terms)) {
			return value.Null()
		}
		items := make([]value.Value, len(terms))
		for i := range terms {
			items[i] = terms[i].eval(s)
		}
		return value.List(items)
	})
}

// object makes an object with names that differ.
func object(names []string, terms []term) term {
	t := giving(value.KindObject, func(s *Scope) value.Value {
		if !s.spend(2 * stepsPerItem * len(terms)) {
			return value.Null()
		}
		fields := make([]value.Field, len(terms))
		for i := range terms {
			fields[i] = value.Field{Name: names[i], Value: terms[i].eval(s)}
		}
		return value.Object(fields)
	})
	if len(names) == 0 {
		return t
	}
	heads := make([]string, len(names))
	for i, name := range names {
		heads[i] = "," + value.String(name).String() + ":"
	}
	heads[0] = "{" + heads[0][1:]
	t.write = func(dst []byte, s *Scope) []byte {
		for i, head := range heads {
			dst = append(dst, head...)
			t := &terms[i]
			if v, found := t.quick(s); found {
				dst = v.AppendJSON(dst)
			} else if t.write != nil {
				dst = t.write(dst, s)
			} else {
				dst = s.result(t.eval(s)).AppendJSON(dst)
			}
		}
		return append(dst, '}')
	}
	return t
}
