package expression

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/parser/utils"

	"sluice/internal/value"
)

var errFieldOfBytes = errors.New("bytes have no fields; set decode: json on the trigger, or read them with unpack()")

// path splits a.b["c"] into its root and the names that follow.
func path(n ast.Node) (root ast.Node, names []*ast.StringNode) {
	for {
		m, ok := n.(*ast.MemberNode)
		if !ok {
			break
		}
		name, ok := m.Property.(*ast.StringNode)
		if !ok {
			break
		}
		n, names = m.Node, append(names, name)
	}
	slices.Reverse(names)
	return n, names
}

// global gives the name of a variable that no local hides, or else "".
func (c *compiler) global(n ast.Node) string {
	if id, ok := n.(*ast.IdentifierNode); ok {
		if _, hidden := c.local(id.Value); !hidden && !slices.Contains(c.Own, id.Value) {
			return id.Value
		}
	}
	return ""
}

func (c *compiler) member(n *ast.MemberNode) term {
	root, names := path(n)
	c.nodes += len(names)
	base, names, inTable := c.tableRow(root, names)
	if len(names) == 0 && !inTable {
		return c.index(n)
	}
	switch name := c.global(root); {
	case inTable:
	case name == "points":
		base, names = c.point(names)
	case name == "devices":
		base, names = c.module(names)
	case name == "topics":
		base, names = c.topic(names)
	case name == "state":
		base, names = c.stateVariable(root, names)
	case name == "parent":
		before := len(c.parentPaths)
		base = c.compile(root)
		if len(c.parentPaths) > before {
			for _, name := range names {
				c.parentPaths[before] = append(c.parentPaths[before], name.Value)
			}
		}
	default:
		base = c.compile(root)
	}
	if len(names) == 0 {
		return base
	}
	if kind := base.sample.Kind(); kind != value.KindNull && kind != value.KindObject {
		remedy := "fields belong to objects"
		if c.global(root) == "value" && kind != value.KindList {
			remedy = "if the payload is JSON, set decode: json"
		}
		return c.errorf(names[0], "%s is %s, so there is no field %q; %s", label(root.String()), kind, names[0].Value, remedy)
	}
	return c.fold(n, c.fields(root, base, names), base)
}

// fields reads a path of fixed names, which is what most expressions do.
func (c *compiler) fields(root ast.Node, base term, nodes []*ast.StringNode) term {
	names := make([]string, len(nodes))
	for i, n := range nodes {
		names[i] = n.Value
	}
	counted := ""
	if _, ofItem := root.(*ast.PointerNode); c.expected == 0 && !ofItem {
		counted = spell(root, names)
	}
	from, field, row := base.eval, "", base.row
	if c.global(root) == "value" {
		from = nil
		if len(names) == 1 {
			field = names[0]
		}
	}
	return term{field: field, eval: func(s *Scope) value.Value {
		v := s.Value
		if from != nil {
			v = from(s)
		}
		for i, name := range names {
			field, found := v.Get(name)
			if !found && row && i == 0 {
				field, found = inAnyCase(v, name)
			}
			if !found {
				return s.lacks(v, counted)
			}
			v = field
		}
		return v
	}}
}

// spell writes a path as `status` shows it. It leaves out what a call or a
// literal gives, whose text may hold a key.
func spell(root ast.Node, names []string) string {
	var text strings.Builder
	switch n := root.(type) {
	case *ast.IdentifierNode:
		text.WriteString(n.Value)
	case *ast.MemberNode:
		inner, nodes := path(n.Node)
		var before []string
		for _, name := range nodes {
			before = append(before, name.Value)
		}
		text.WriteString(spell(inner, before) + "[]")
	default:
		text.WriteString("…")
	}
	for _, name := range names {
		if utils.IsValidIdentifier(name) {
			text.WriteString("." + name)
		} else {
			text.WriteString("[" + strconv.Quote(name) + "]")
		}
	}
	return text.String()
}

// lacks gives the value of a field that v does not have.
func (s *Scope) lacks(v value.Value, counted string) value.Value {
	if v.Kind() == value.KindBytes {
		return s.fail(errFieldOfBytes)
	}
	if s.Missing != nil && counted != "" {
		s.Missing.add(counted)
	}
	return value.Null()
}

func (c *compiler) index(n *ast.MemberNode) term {
	base, key := c.compile(n.Node), c.compile(n.Property)
	if i := key.sample; c.global(n.Node) == "levels" && key.constant && i.Kind() == value.KindInt && i.Int() >= 0 {
		return level(i.Int())
	}
	return c.fold(n, term{eval: func(s *Scope) value.Value { return s.take(item(s, base.eval(s), key.eval(s))) }}, base, key)
}

// item is from[key]. A text gives its bytes, and a negative index counts from
// the end.
func item(s *Scope, from, key value.Value) (value.Value, error) {
	switch {
	case key.IsNull():
		return key, nil
	case from.Kind() == value.KindObject:
		name, err := s.fieldName(key)
		v, _ := from.Get(name)
		return v, err
	case key.Kind().IsText():
		return s.lacks(from, ""), nil
	}
	i, err := offset(key, from.Len())
	switch {
	case err != nil || i < 0 || i >= int64(from.Len()):
		return value.Null(), err
	case from.Kind() == value.KindList:
		return from.Items()[i], nil
	default:
		return value.Int(int64(from.Str()[i])), nil
	}
}

func offset(index value.Value, length int) (int64, error) {
	if !typeInteger.admits(index) {
		return 0, fmt.Errorf("an index is a whole number, not %s", describe(index))
	}
	if i := index.Int(); i >= 0 {
		return i, nil
	}
	return index.Int() + int64(length), nil
}

func (c *compiler) slice(n *ast.SliceNode) term {
	base, from, to := c.compile(n.Node), constant(value.Int(0)), constant(value.Int(1<<62))
	if n.From != nil {
		from = c.compile(n.From)
	}
	if n.To != nil {
		to = c.compile(n.To)
	}
	return c.fold(n, giving(base.sample.Kind(), func(s *Scope) value.Value {
		return s.take(slice(base.eval(s), from.eval(s), to.eval(s)))
	}), base, from, to)
}

func slice(v, from, to value.Value) (value.Value, error) {
	if v.IsNull() || from.IsNull() || to.IsNull() {
		return value.Null(), nil
	}
	if v.Kind() != value.KindList && !v.Kind().IsText() {
		return value.Null(), fmt.Errorf("only a list or text can be sliced, not %s", v.Kind())
	}
	first, firstErr := offset(from, v.Len())
	end, endErr := offset(to, v.Len())
	end = min(max(end, 0), int64(v.Len()))
	return v.Slice(int(min(max(first, 0), end)), int(end)), errors.Join(firstErr, endErr)
}
