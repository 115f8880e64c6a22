package expression

import (
	"fmt"
	"slices"
	"strings"

	"github.com/expr-lang/expr/ast"

	"sluice/internal/setting"
	"sluice/internal/value"
)

// compiler turns the trees of one Program into terms.
type compiler struct {
	Options
	*facts
	source
	k      *setting.Checker
	failed bool
	locals []local
	// nodes counts what has been compiled, to price a predicate.
	nodes int
	// expected is above 0 inside what handles a missing field, such as ??.
	expected int
	// inPlaceholder is set inside {{ }}, and raw if all of it is a call of raw().
	inPlaceholder, raw bool
	// owner is the node of the template that the expression stands in, or nil.
	owner *setting.Node
	// scratch evaluates constants.
	scratch Scope
	// middles has the b of each a < b < c, which the parser puts in the tree twice.
	middles map[ast.Node]term
}

// local is a chain step, a let, or a predicate's #.
type local struct {
	name   string
	slot   int
	sample value.Value
	row    bool
}

func newCompiler(o Options, k *setting.Checker) *compiler {
	return &compiler{Options: o, facts: &facts{readsPoint: map[string]bool{}}, k: k, middles: map[ast.Node]term{}}
}

func note[T comparable](list *[]T, item T) {
	if !slices.Contains(*list, item) {
		*list = append(*list, item)
	}
}

func (c *compiler) errorAt(pos setting.Pos, format string, args ...any) {
	c.failed = true
	c.k.Errorf(pos, format, args...)
}

func (c *compiler) errorf(at ast.Node, format string, args ...any) term {
	c.errorAt(c.position(at.Location().From), format, args...)
	return unknown()
}

// dependOn makes the fingerprint of the element around the expression cover something outside the config.
func (c *compiler) dependOn(content string) {
	c.source.node.DependOn(content)
	c.owner.DependOn(content)
}

// bind gives a name a slot in Scope.locals, until c.locals is cut back.
func (c *compiler) bind(name string, to term) int {
	c.locals = append(c.locals, local{name, c.slots, to.sample, to.row})
	c.slots++
	return c.slots - 1
}

func (c *compiler) local(name string) (term, bool) {
	for _, l := range slices.Backward(c.locals) {
		if l.name == name {
			slot := l.slot
			return term{eval: func(s *Scope) value.Value { return s.locals[slot] }, sample: l.sample, row: l.row}, true
		}
	}
	return term{}, false
}

// fold works t out now if all its operands are constant, and keeps the result
// unless it is large.
func (c *compiler) fold(at ast.Node, t term, operands ...term) term {
	const largest = 100_000
	if c.failed || slices.ContainsFunc(operands, func(o term) bool { return !o.constant }) {
		return t
	}
	before := c.scratch.steps
	v := t.eval(&c.scratch)
	switch {
	case c.scratch.err != nil:
		return c.errorf(at, "%v", c.scratch.err)
	case c.scratch.steps-before > largest:
		return t
	}
	return constant(v)
}

func (c *compiler) all(nodes []ast.Node) []term {
	terms := make([]term, len(nodes))
	for i, n := range nodes {
		terms[i] = c.compile(n)
	}
	return terms
}

// expecting compiles a node in which a missing field is no surprise.
func (c *compiler) expecting(n ast.Node) term {
	c.expected++
	defer func() { c.expected-- }()
	return c.compile(n)
}

func (c *compiler) compile(node ast.Node) term {
	c.nodes++
	if text, ok := node.(*ast.StringNode); ok {
		c.checkString(text)
	}
	if v, ok := c.literal(node); ok {
		return constant(v)
	}
	switch n := node.(type) {
	case *ast.IdentifierNode:
		return c.identifier(n)
	case *ast.PointerNode:
		if t, ok := c.local("#" + n.Name); ok {
			return t
		}
		return c.errorf(n, "there is no #%s here; a predicate has # and #index, and that of reduce also #acc", n.Name)
	case *ast.UnaryNode:
		return c.unary(n)
	case *ast.BinaryNode:
		return c.binary(n)
	case *ast.ChainNode:
		return c.expecting(n.Node)
	case *ast.MemberNode:
		return c.member(n)
	case *ast.SliceNode:
		return c.slice(n)
	case *ast.CallNode:
		return c.callNode(n)
	case *ast.BuiltinNode:
		return c.call(n, n.Name, n.Arguments)
	case *ast.ConditionalNode:
		return c.conditional(n)
	case *ast.VariableDeclaratorNode:
		return c.let(n)
	case *ast.SequenceNode:
		return sequence(c.all(n.Nodes))
	case *ast.ArrayNode:
		terms := c.all(n.Nodes)
		return c.fold(n, list(terms), terms...)
	case *ast.MapNode:
		return c.object(n)
	default:
		return c.errorf(n, "this part of the expression is not supported")
	}
}

func (c *compiler) literal(node ast.Node) (value.Value, bool) {
	switch n := node.(type) {
	case *ast.NilNode:
		return value.Null(), true
	case *ast.BoolNode:
		return value.Bool(n.Value), true
	case *ast.IntegerNode:
		if long, ok := c.long[n.Location().From]; ok {
			return long, true
		}
		return value.Int(int64(n.Value)), true
	case *ast.FloatNode:
		return value.Float(n.Value), true
	case *ast.StringNode:
		if long, ok := c.long[n.Location().From]; ok { // a number as an object's key
			return value.String(long.String()), true
		}
		return value.String(n.Value), true
	case *ast.BytesNode:
		return value.Bytes(n.Value), true
	default:
		return value.Null(), false
	}
}

func (c *compiler) let(n *ast.VariableDeclaratorNode) term {
	bound := c.compile(n.Value)
	slot := c.bind(n.Name, bound)
	body := c.compile(n.Expr)
	c.locals = c.locals[:len(c.locals)-1]
	return term{sample: body.sample, eval: func(s *Scope) value.Value {
		s.locals[slot] = bound.eval(s)
		return body.eval(s)
	}}
}

func sequence(terms []term) term {
	return term{sample: terms[len(terms)-1].sample, eval: func(s *Scope) (v value.Value) {
		for i := range terms {
			v = terms[i].eval(s)
		}
		return v
	}}
}

// conditional takes the second branch for null, as SQL's CASE does.
func (c *compiler) conditional(n *ast.ConditionalNode) term {
	test := c.condition(n.Cond)
	yes := constant(value.Bool(true)) // a ?: b
	if n.Exp1 != n.Cond {
		yes = c.compile(n.Exp1)
	}
	no := c.compile(n.Exp2)
	return term{sample: either(yes, no), row: yes.row || no.row, eval: func(s *Scope) value.Value {
		if test.eval(s).Bool() {
			return yes.eval(s)
		}
		return no.eval(s)
	}}
}

func (c *compiler) object(n *ast.MapNode) term {
	var (
		keys, terms []term
		names       []string
	)
	for _, node := range n.Pairs {
		pair, ok := node.(*ast.PairNode)
		if !ok {
			continue
		}
		key := c.compile(pair.Key)
		keys, terms = append(keys, key), append(terms, c.compile(pair.Value))
		if name, err := c.scratch.fieldName(key.sample); key.constant && err == nil {
			if slices.Contains(names, name) {
				return c.errorf(pair.Key, "the object already has the key %q; remove one", name)
			}
			names = append(names, name)
		}
	}
	if len(names) == len(keys) {
		return c.fold(n, object(names, terms), terms...)
	}
	pairs := make([]term, len(keys))
	for i := range pairs {
		pairs[i] = list([]term{keys[i], terms[i]})
	}
	all := list(pairs)
	return giving(value.KindObject, func(s *Scope) value.Value { return s.take(fromPairs(s, []value.Value{all.eval(s)})) })
}

// fieldName is the name that a value has as a key.
func (s *Scope) fieldName(key value.Value) (string, error) {
	switch {
	case key.Kind().IsText():
		s.spend(key.Len() / bytesPerStep)
		return strings.ToValidUTF8(key.Str(), "\ufffd"), nil
	case key.Kind() >= value.KindList:
		return "", fmt.Errorf("%s cannot be a key; use a string or a number", key.Kind())
	default:
		return string(key.AppendText(nil)), nil
	}
}
