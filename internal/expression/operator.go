package expression

import (
	"fmt"
	"slices"
	"strings"

	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/parser/operator"

	"sluice/internal/value"
)

// operation is a binary operator that needs both its operands.
type operation func(s *Scope, a, b value.Value) (value.Value, error)

func notCondition(kind value.Kind) error {
	return fmt.Errorf("a condition is true or false, but this gives %s; compare it with something, as in x > 0 or x != nil", kind)
}

// condition compiles what must give true, false or null.
func (c *compiler) condition(n ast.Node) term {
	t := c.compile(n)
	switch kind := t.sample.Kind(); {
	case kind == value.KindBool:
		return t
	case kind != value.KindNull:
		return c.errorf(n, "%v", notCondition(kind))
	}
	return giving(value.KindBool, func(s *Scope) value.Value { return s.truth(t.eval(s)) })
}

func (s *Scope) truth(v value.Value) value.Value {
	if v.Kind() > value.KindBool {
		return s.fail(notCondition(v.Kind()))
	}
	return v
}

func (c *compiler) unary(n *ast.UnaryNode) term {
	if n.Operator == "-" || n.Operator == "+" {
		sign := map[string]int64{"-": -1, "+": 1}[n.Operator]
		return c.apply(n, arithmetic(value.Multiply), c.compile(n.Node), constant(value.Int(sign)))
	}
	t := c.condition(n.Node)
	return c.fold(n, giving(value.KindBool, func(s *Scope) value.Value {
		v := t.eval(s)
		if v.IsNull() {
			return v
		}
		return value.Bool(!v.Bool())
	}), t)
}

func (c *compiler) binary(n *ast.BinaryNode) term {
	switch op := n.Operator; {
	case operator.IsBoolean(op):
		return logical(c.condition(n.Left), c.condition(n.Right), op == "or" || op == "||")
	case operator.IsComparison(op):
		return c.ordering(n)
	case op == "??":
		return coalesce(c.expecting(n.Left), c.compile(n.Right))
	case op == "==" || op == "!=":
		compile := c.compile
		if isNil(n.Left) || isNil(n.Right) {
			compile = c.expecting
		}
		return c.predicate(n, equality(op == "=="), compile(n.Left), compile(n.Right))
	}
	a := c.compile(n.Left)
	errorsBefore := c.k.Errors()
	b := c.compile(n.Right)
	switch n.Operator {
	case "+":
		return c.apply(n, arithmetic(value.Add), a, b)
	case "-":
		c.checkHyphen(n, c.k.Errors() > errorsBefore)
		return c.apply(n, arithmetic(value.Subtract), a, b)
	case "*":
		return c.apply(n, arithmetic(value.Multiply), a, b)
	case "/":
		return c.apply(n, arithmetic(value.Divide), a, b)
	case "%":
		return c.apply(n, arithmetic(value.Remainder), a, b)
	case "**", "^":
		return c.apply(n, arithmetic(value.Power), a, b)
	case "..":
		return c.apply(n, span, a, b)
	case "in":
		return c.predicate(n, within, a, b)
	case "contains":
		return c.predicate(n, onText(n.Operator, strings.Contains), a, b)
	case "startsWith":
		return c.predicate(n, onText(n.Operator, strings.HasPrefix), a, b)
	case "endsWith":
		return c.predicate(n, onText(n.Operator, strings.HasSuffix), a, b)
	case "matches":
		c.checkArgument(n.Right, "matches", param{"pattern", typePattern}, b)
		return c.predicate(n, matches, a, b)
	default:
		return c.errorf(n, "the operator %s is not supported", n.Operator)
	}
}

func isNil(n ast.Node) bool {
	name, isName := n.(*ast.IdentifierNode)
	_, isNil := n.(*ast.NilNode)
	return isNil || isName && name.Value == "null"
}

// apply compiles an operation, after trying it on the operands' samples.
func (c *compiler) apply(n ast.Node, op operation, a, b term) term {
	if a.point != b.point {
		return c.errorf(n, "this uses a whole point; add .value after its name")
	}
	sample, err := op(&c.scratch, sampleOf(a.sample.Kind()), sampleOf(b.sample.Kind()))
	if err != nil {
		return c.errorf(n, "%v", err)
	}
	x, y := a.eval, b.eval
	return c.fold(n, giving(sample.Kind(), func(s *Scope) value.Value { return s.take(op(s, x(s), y(s))) }), a, b)
}

// predicate is apply for an operation that gives a condition.
func (c *compiler) predicate(n ast.Node, op operation, a, b term) term {
	t := c.apply(n, op, a, b)
	if !t.constant {
		t.sample = value.Bool(true)
	}
	return t
}

// logical is and or or, with three values: the one that decides wins over null.
func logical(a, b term, decides bool) term {
	return giving(value.KindBool, func(s *Scope) value.Value {
		x := a.eval(s)
		if !x.IsNull() && x.Bool() == decides {
			return x
		}
		if y := b.eval(s); y.IsNull() || y.Bool() == decides {
			return y
		}
		return x
	})
}

func coalesce(a, b term) term {
	return term{sample: either(a, b), row: a.row || b.row, eval: func(s *Scope) value.Value {
		if v := a.eval(s); !v.IsNull() {
			return v
		}
		return b.eval(s)
	}}
}

// operands compiles the sides of an ordering. The middle of a < b < c is
// evaluated once, by the first comparison, which leaves it in a slot.
func (c *compiler) operands(n *ast.BinaryNode) (a, b term) {
	a, again := c.middles[n.Left]
	if !again {
		a = c.compile(n.Left)
	}
	b = c.compile(n.Right)
	c.middles[n.Right] = b
	if !b.constant {
		slot, inner := c.slots, b.eval
		c.slots++
		b.eval = func(s *Scope) value.Value {
			s.locals[slot] = inner(s)
			return s.locals[slot]
		}
		c.middles[n.Right] = term{sample: b.sample, eval: func(s *Scope) value.Value { return s.locals[slot] }}
	}
	return a, b
}

func (c *compiler) ordering(n *ast.BinaryNode) term {
	// Whether the operator holds when the left side is less, equal or greater.
	holds := [3]bool{n.Operator[0] == '<', len(n.Operator) == 2, n.Operator[0] == '>'}
	a, b := c.operands(n)
	t := c.predicate(n, func(s *Scope, a, b value.Value) (value.Value, error) {
		if a.IsNull() || b.IsNull() {
			return value.Null(), nil
		}
		if a.Kind().IsText() && !s.spend(min(a.Len(), b.Len())/bytesPerStep) {
			return value.Null(), nil
		}
		order, err := value.Compare(a, b)
		return value.Bool(holds[order+1]), err
	}, a, b)
	if a.field == "" || !b.constant || !b.sample.IsNumber() {
		return t
	}
	// The usual filter is value.NAME > NUMBER. Numbers that differ as floats are in
	// the same order as those.
	general, limit := t.eval, b.sample.Float()
	t.eval = func(s *Scope) value.Value {
		if v, _ := s.Value.Get(a.field); v.IsNumber() && v.Float() != limit {
			return value.Bool(holds[0] == (v.Float() < limit))
		}
		return general(s)
	}
	return t
}

// confused reports whether one is text and the other a number, which are never
// equal although they may look it.
func confused(a, b value.Value) bool {
	return a.IsNumber() && b.Kind().IsText() || b.IsNumber() && a.Kind().IsText()
}

func (s *Scope) equal(a, b value.Value) bool {
	return a.Len() == b.Len() && (a.Len() == 0 || s.weigh(a)) && value.Equal(a, b)
}

func equality(want bool) operation {
	return func(s *Scope, a, b value.Value) (value.Value, error) {
		if confused(a, b) {
			return value.Null(), value.Mismatch("compare %s with %s", a, b)
		}
		return value.Bool(s.equal(a, b) == want), nil
	}
}

func arithmetic(op func(a, b value.Value) (value.Value, error)) operation {
	return func(s *Scope, a, b value.Value) (value.Value, error) {
		if a.Kind().IsText() && !s.spend((a.Len()+b.Len())/bytesPerStep) {
			return value.Null(), nil
		}
		return op(a, b)
	}
}

func span(s *Scope, from, to value.Value) (value.Value, error) {
	if from.IsNull() || to.IsNull() {
		return value.Null(), nil
	}
	if from.Whole().Kind() != value.KindInt || to.Whole().Kind() != value.KindInt {
		return value.Null(), value.Mismatch("make a range of whole numbers from %s to %s", from, to)
	}
	first, last := from.Int(), to.Int()
	if last < first || !s.afford(stepsPerItem*(float64(uint64(last-first))+1)) {
		return value.List(nil), nil
	}
	items := make([]value.Value, last-first+1)
	for i := range items {
		items[i] = value.Int(first + int64(i))
	}
	return value.List(items), nil
}

func within(s *Scope, x, in value.Value) (value.Value, error) {
	switch items := in.Items(); {
	case in.IsNull():
		return in, nil
	case in.Kind() < value.KindList:
		return value.Null(), fmt.Errorf("in looks in a list or an object, not in %s; for text, use contains", in.Kind())
	case !s.spend(len(items)):
		return value.Null(), nil
	case slices.ContainsFunc(items, func(item value.Value) bool { return s.equal(x, item) }):
		return value.Bool(true), nil
	case x.IsNull():
		return x, nil
	case in.Kind() == value.KindObject:
		name, err := s.fieldName(x)
		_, found := in.Get(name)
		return value.Bool(found), err
	case len(items) > 0 && !slices.ContainsFunc(items, func(item value.Value) bool { return !confused(x, item) }):
		return value.Null(), value.Mismatch("compare %s with %s", x, items[0])
	}
	return value.Bool(false), nil
}

// texts reports whether an operator on text has two texts to work on.
func texts(name string, a, b value.Value) (bool, error) {
	for _, v := range [...]value.Value{a, b} {
		if !v.IsNull() && !v.Kind().IsText() {
			return false, fmt.Errorf("%s works on text, not on %s; convert with string(), or look in a list with in", name, v.Kind())
		}
	}
	return !a.IsNull() && !b.IsNull(), nil
}

func onText(name string, holds func(text, part string) bool) operation {
	return func(s *Scope, a, b value.Value) (value.Value, error) {
		if ok, err := texts(name, a, b); !ok || !s.spend(a.Len()/bytesPerStep) {
			return value.Null(), err
		}
		return value.Bool(holds(a.Str(), b.Str())), nil
	}
}

func matches(s *Scope, text, pattern value.Value) (value.Value, error) {
	if ok, err := texts("matches", text, pattern); !ok {
		return value.Null(), err
	}
	re, err := s.pattern(pattern, text)
	if err != nil {
		return value.Null(), err
	}
	return value.Bool(re.MatchString(text.Str())), nil
}
