package expression

import (
	"cmp"
	"errors"
	"fmt"
	"math/bits"
	"slices"

	"sluice/internal/value"
)

func listFunctions() []function {
	const list = value.KindList
	return []function{
		{"first(x)", value.KindNull, itemAt(0), "The first item, or null.", `first([4, 5]) → 4`},
		{"last(x)", value.KindNull, itemAt(-1), "The last item, or null.", `last([4, 5]) → 5`},
		{"get(x, key)", value.KindNull, func(s *Scope, args []value.Value) (value.Value, error) { return item(s, args[0], args[1]) }, "The same as `x[key]`.", `get([4, 5], 9) → null`},
		{"take(list, n)", list, take, "The first n items.", `take([4, 5, 6], 2) → [4,5]`},
		{"reverse(list)", list, reverse, "In the opposite order.", `reverse([4, 5]) → [5,4]`},
		{"sort(list, order?)", list, sortList, "In `\"asc\"` or `\"desc\"` order, with nulls last.", `sort([2, nil, 3], "desc") → [3,2,null]`},
		{"uniq(list)", list, uniq, "Without repeats.", `uniq([1, 2, 1.0]) → [1,2]`},
		{"concat(list...)", list, concat, "The lists one after another.", `concat([1], [2, 3]) → [1,2,3]`},
		{"flatten(list)", list, flatten, "With the items of inner lists in their place.", `flatten([1, [2, [3]]]) → [1,2,3]`},
	}
}

func objectFunctions() []function {
	return []function{
		{"keys(object)", value.KindList, eachField(func(f value.Field) value.Value { return value.String(f.Name) }), "The names, in order.", `keys({b: 1, a: 2}) → ["b","a"]`},
		{"values(object)", value.KindList, eachField(func(f value.Field) value.Value { return f.Value }), "The values, in order.", `values({b: 1, a: 2}) → [1,2]`},
		{"toPairs(object)", value.KindList, eachField(pair), "A list of name and value for each field.", `toPairs({a: 1}) → [["a",1]]`},
		{"fromPairs(pairs)", value.KindObject, fromPairs, "The reverse of `toPairs`.", `fromPairs([["a", 1]]) → {"a":1}`},
		{"merge(object...)", value.KindObject, merge, "The fields of all; of those with one name, the last wins.", `merge({a: 1, b: 2}, {a: 3}) → {"a":3,"b":2}`},
	}
}

func itemAt(i int64) runner {
	return func(s *Scope, args []value.Value) (value.Value, error) { return item(s, args[0], value.Int(i)) }
}

func take(_ *Scope, args []value.Value) (value.Value, error) {
	if args[1].Int() < 0 {
		return value.Null(), errors.New("take() needs a count from 0 up")
	}
	return slice(args[0], value.Int(0), args[1])
}

func reverse(s *Scope, args []value.Value) (value.Value, error) {
	reversed, err := concat(s, args)
	slices.Reverse(reversed.Items())
	return reversed, err
}

func sortList(s *Scope, args []value.Value) (value.Value, error) {
	return s.sort(args[0].Items(), args[0].Items(), optional(args, 1))
}

// sort orders items by the keys in the same places. It is stable.
func (s *Scope) sort(items, keys []value.Value, order value.Value) (_ value.Value, err error) {
	direction := 1
	if order.Str() == "desc" {
		direction = -1
	} else if !order.IsNull() && order.Str() != "asc" {
		return value.Null(), errors.New(`the order of a sort is "asc" or "desc"`)
	}
	if !s.weigh(value.List(keys)) || !s.spend(len(items)*(stepsPerItem+bits.Len(uint(len(items)))/2)) {
		return value.Null(), nil
	}
	places := make([]int, len(items))
	for i := range places {
		places[i] = i
	}
	slices.SortFunc(places, func(i, j int) int {
		a, b := keys[i], keys[j]
		if a.IsNull() || b.IsNull() {
			return cmp.Or(int(b.Kind())-int(a.Kind()), i-j)
		}
		order, mismatch := value.Compare(a, b)
		if mismatch != nil {
			err = mismatch
		}
		return cmp.Or(direction*order, i-j)
	})
	sorted := make([]value.Value, len(items))
	for i, from := range places {
		sorted[i] = items[from]
	}
	return value.List(sorted), err
}

func uniq(s *Scope, args []value.Value) (value.Value, error) {
	if !s.weigh(args[0]) || !s.spend(2*stepsPerItem*args[0].Len()) {
		return value.Null(), nil
	}
	var (
		items []value.Value
		key   []byte
	)
	seen := map[string]bool{}
	for _, item := range args[0].Items() {
		key = item.AppendKey(key[:0])
		if !seen[string(key)] {
			seen[string(key)], items = true, append(items, item)
		}
	}
	return value.List(items), nil
}

func concat(s *Scope, args []value.Value) (value.Value, error) {
	var items []value.Value
	for _, list := range args {
		if !s.spend(stepsPerItem * list.Len()) {
			return value.Null(), nil
		}
		items = append(items, list.Items()...)
	}
	return value.List(items), nil
}

func flatten(s *Scope, args []value.Value) (value.Value, error) {
	if !s.weigh(args[0]) {
		return value.Null(), nil
	}
	return value.List(s.flatten(nil, args)), nil
}

// flatten adds to dst what is no list among items, which have been weighed.
func (s *Scope) flatten(dst, items []value.Value) []value.Value {
	for _, item := range items {
		if item.Kind() == value.KindList {
			dst = s.flatten(dst, item.Items())
		} else if s.spend(stepsPerItem) {
			dst = append(dst, item)
		}
	}
	return dst
}

func pair(f value.Field) value.Value {
	return value.List([]value.Value{value.String(f.Name), f.Value})
}

func eachField(of func(value.Field) value.Value) runner {
	return func(s *Scope, args []value.Value) (value.Value, error) {
		if !s.spend(2 * stepsPerItem * args[0].Len()) {
			return value.Null(), nil
		}
		items := make([]value.Value, args[0].Len())
		for i, f := range args[0].Fields() {
			items[i] = of(f)
		}
		return value.List(items), nil
	}
}

func fromPairs(s *Scope, args []value.Value) (_ value.Value, err error) {
	if !s.spend(2 * stepsPerItem * args[0].Len()) {
		return value.Null(), nil
	}
	fields := make([]value.Field, args[0].Len())
	for i, item := range args[0].Items() {
		pair := item.Items()
		if len(pair) != 2 {
			return value.Null(), fmt.Errorf("fromPairs() needs lists of a name and a value, and item %d is not one", i)
		}
		fields[i].Name, err = s.fieldName(pair[0])
		if err != nil || s.err != nil {
			return value.Null(), err
		}
		fields[i].Value = pair[1]
	}
	return value.Object(fields), nil
}

func merge(s *Scope, args []value.Value) (value.Value, error) {
	var fields []value.Field
	for _, object := range args {
		if !s.spend(2 * stepsPerItem * object.Len()) {
			return value.Null(), nil
		}
		fields = append(fields, object.Fields()...)
	}
	return value.Object(fields), nil
}
