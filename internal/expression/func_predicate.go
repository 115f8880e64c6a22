package expression

import (
	"github.com/expr-lang/expr/ast"

	"sluice/internal/value"
)

// predicateFunctions have no runner: compiler.loop makes their bodies.
func predicateFunctions() []function {
	const boolean, list, varies = value.KindBool, value.KindList, value.KindNull
	return []function{
		{"all(list, condition)", boolean, nil, "Whether it holds for every item. As with `and`, null if only nulls stand in the way.", `all([1, 2], # > 0) → true`},
		{"any(list, condition)", boolean, nil, "Whether it holds for some item. As with `or`, null if only nulls stand in the way.", `any([1, nil], # > 1) → null`},
		{"none(list, condition)", boolean, nil, "The opposite of `any`.", `none([1, 2], # > 2) → true`},
		{"one(list, condition)", boolean, nil, "Whether it is true for exactly one item.", `one([1, 2], # > 1) → true`},
		{"count(list, condition?)", value.KindInt, nil, "For how many items it is true.", `count([1, 2, 3], # > 1) → 2`},
		{"filter(list, condition)", list, nil, "The items for which it is true.", `filter([{v: 1}, {v: 5}], .v > 2) → [{"v":5}]`},
		{"find(list, condition)", varies, nil, "The first item for which it is true, or null.", `find([1, 2, 3], # > 1) → 2`},
		{"findIndex(list, condition)", value.KindInt, nil, "That item's index, or null.", `findIndex([1, 2, 3], # > 1) → 1`},
		{"findLast(list, condition)", varies, nil, "The last item for which it is true, or null.", `findLast([1, 2, 3], # > 1) → 3`},
		{"findLastIndex(list, condition)", value.KindInt, nil, "That item's index, or null.", `findLastIndex([1, 2, 3], # > 1) → 2`},
		{"map(list, expression)", list, nil, "The result for each item.", `map([5, 5], # + #index) → [5,6]`},
		{"sum(list, expression?)", varies, nil, "The sum of the items, or of the result for each. Nulls are left out, and the sum of nothing is 0.", `sum([1, nil, 2]) → 3`},
		{"reduce(list, expression, start?)", varies, nil, "The last result, where `#acc` is the one before. With no start, it starts as the first item.", `reduce([2, 3], #acc * #, 10) → 60`},
		{"groupBy(list, expression)", value.KindObject, nil, "An object with a list of the items for each result.", `groupBy([1, 2, 3], # % 2) → {"1":[1,3],"0":[2]}`},
		{"sortBy(list, expression, order?)", list, nil, "As `sort`, by the result for each item.", `sortBy(["bb", "a"], len(#)) → ["a","bb"]`},
	}
}

// body is a compiled predicate.
type body struct {
	eval eval
	// slot is that of #. Those of #index and #acc follow.
	slot int
	cost int
	// last is the function's third argument, or nil.
	last eval
}

// on evaluates the predicate for one item. Past an error it does nothing.
func (b *body) on(s *Scope, items []value.Value, i int) value.Value {
	if !s.spend(b.cost) {
		return value.Null()
	}
	s.locals[b.slot], s.locals[b.slot+1] = items[i], value.Int(int64(i))
	return b.eval(s)
}

type looper func(b *body, s *Scope, items []value.Value) value.Value

var loopers = map[string]looper{
	"all":  quantifier(false, false),
	"any":  quantifier(true, true),
	"none": quantifier(true, false),
	"one": func(b *body, s *Scope, items []value.Value) value.Value {
		return value.Bool(b.count(s, items).Int() == 1)
	},
	"count":         (*body).count,
	"filter":        (*body).filter,
	"find":          finder(false, false),
	"findIndex":     finder(false, true),
	"findLast":      finder(true, false),
	"findLastIndex": finder(true, true),
	"map":           (*body).results,
	"sum":           (*body).sum,
	"reduce":        (*body).reduce,
	"groupBy":       (*body).groupBy,
	"sortBy":        (*body).sortBy,
}

func (c *compiler) loop(n ast.Node, f *callable, nodes []ast.Node) term {
	over := c.compile(nodes[0])
	if over.sample.Kind() != value.KindBytes {
		c.checkArgument(nodes[0], f.name+"()", f.params[0], over)
	}
	b := &body{}
	if len(nodes) > 2 {
		b.last = c.compile(nodes[2]).eval
	}
	var inner ast.Node = &ast.PointerNode{}
	if len(nodes) > 1 {
		if p, ok := nodes[1].(*ast.PredicateNode); ok {
			inner = p.Node
		} else {
			return c.errorf(n, "%s() has its arguments in the wrong order; write %s", f.name, f.signature)
		}
	}
	outer, before := len(c.locals), c.nodes
	b.slot = c.bind("#", term{})
	c.bind("#index", term{sample: value.Int(1)})
	if f.name == "reduce" {
		c.bind("#acc", term{})
	}
	if f.params[1].name == "condition" {
		b.eval = c.condition(inner).eval
	} else {
		b.eval = c.compile(inner).eval
	}
	c.locals, b.cost = c.locals[:outer], c.nodes-before
	run := loopers[f.name]
	return giving(f.result, func(s *Scope) value.Value {
		switch v := over.eval(s); {
		case v.IsNull() || s.err != nil:
			return value.Null()
		case v.Kind() == value.KindBytes:
			return run(b, s, s.eachByte(v.Bytes()))
		case v.Kind() == value.KindList:
			return run(b, s, v.Items())
		default:
			return s.fail(f.params[0].refuse(f.name+"()", v))
		}
	})
}

func (s *Scope) eachByte(data []byte) []value.Value {
	if !s.spend(stepsPerItem * len(data)) {
		return nil
	}
	items := make([]value.Value, len(data))
	for i, b := range data {
		items[i] = value.Int(int64(b))
	}
	return items
}

// quantifier gives result as soon as an item's condition is decisive.
func quantifier(decisive, result bool) looper {
	return func(b *body, s *Scope, items []value.Value) value.Value {
		otherwise := value.Bool(!result)
		for i := range items {
			if v := b.on(s, items, i); v.IsNull() {
				otherwise = v
			} else if v.Bool() == decisive {
				return value.Bool(result)
			}
		}
		return otherwise
	}
}

func finder(backward, index bool) looper {
	return func(b *body, s *Scope, items []value.Value) value.Value {
		for i := range items {
			if backward {
				i = len(items) - 1 - i
			}
			switch {
			case !b.on(s, items, i).Bool():
			case index:
				return value.Int(int64(i))
			default:
				return items[i]
			}
		}
		return value.Null()
	}
}

func (b *body) count(s *Scope, items []value.Value) value.Value {
	var n int64
	for i := range items {
		if b.on(s, items, i).Bool() {
			n++
		}
	}
	return value.Int(n)
}

func (b *body) filter(s *Scope, items []value.Value) value.Value {
	kept := make([]value.Value, 0, min(len(items), 16))
	for i, item := range items {
		if b.on(s, items, i).Bool() && s.spend(stepsPerItem) {
			kept = append(kept, item)
		}
	}
	return value.List(kept)
}

func (b *body) results(s *Scope, items []value.Value) value.Value {
	if !s.spend(stepsPerItem * len(items)) {
		return value.Null()
	}
	results := make([]value.Value, len(items))
	for i := range items {
		results[i] = b.on(s, items, i)
	}
	return value.List(results)
}

func (b *body) sum(s *Scope, items []value.Value) (sum value.Value) {
	for i := range items {
		sum = s.take(addUp("sum()", sum, b.on(s, items, i)))
	}
	if sum.IsNull() {
		return value.Int(0)
	}
	return sum
}

func (b *body) reduce(s *Scope, items []value.Value) value.Value {
	acc, first := optional(items, 0), 1
	if b.last != nil {
		acc, first = b.last(s), 0
	}
	for i := first; i < len(items); i++ {
		s.locals[b.slot+2] = acc
		acc = b.on(s, items, i)
	}
	return acc
}

func (b *body) groupBy(s *Scope, items []value.Value) value.Value {
	var names []string
	groups := map[string][]value.Value{}
	for i, item := range items {
		name, err := s.fieldName(b.on(s, items, i))
		if err != nil || !s.spend(3*stepsPerItem) {
			return s.fail(err)
		}
		if groups[name] == nil {
			names = append(names, name)
		}
		groups[name] = append(groups[name], item)
	}
	fields := make([]value.Field, len(names))
	for i, name := range names {
		fields[i] = value.Field{Name: name, Value: value.List(groups[name])}
	}
	return value.Object(fields)
}

func (b *body) sortBy(s *Scope, items []value.Value) value.Value {
	keys, order := b.results(s, items), value.Null()
	if b.last != nil {
		order = b.last(s)
	}
	return s.take(s.sort(items, keys.Items(), order))
}
