package expression

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/expr-lang/expr/parser/utils"

	"sluice/internal/setting"
	"sluice/internal/value"
)

// Compile compiles an expression, a chain (a list of named steps), or a mapping
// or list of any of these. It gives nil for a nil node, and after reporting a
// problem.
func Compile(n *setting.Node, o Options, k *setting.Checker) *Program {
	if n == nil {
		return nil
	}
	if n.Kind == setting.Null && (n.Text == "" || o.Want != Anything) {
		k.Errorf(n.Pos, "an expression is needed here; write one, or remove the key")
		return nil
	}
	c := newCompiler(o, k)
	return c.finish(c.node(n))
}

// CompileText compiles one expression whose first character stands at pos.
func CompileText(text string, pos setting.Pos, o Options, k *setting.Checker) *Program {
	return Compile(&setting.Node{Kind: setting.Scalar, Text: text, Pos: pos}, o, k)
}

func (c *compiler) finish(p *Program) *Program {
	if refusal := c.Want.refusal(p.sample.Kind()); refusal != "" {
		c.errorAt(p.pos, "%s", refusal)
	}
	if c.failed {
		return nil
	}
	return p
}

func (c *compiler) node(n *setting.Node) *Program {
	p := &Program{facts: c.facts, pos: n.Pos}
	var sources []string
	switch {
	case n.Kind == setting.Null:
		p.term, p.source = constant(value.Null()), "nil"
	case n.Kind == setting.Scalar:
		p.term, p.source = c.expression(n)
	case n.Kind == setting.Mapping:
		names, terms := make([]string, len(n.Fields)), make([]term, len(n.Fields))
		for i, f := range n.Fields {
			leaf := c.node(f.Value)
			names[i], terms[i] = f.Name, leaf.term
			p.fields = append(p.fields, Field{f.Name, leaf})
			sources = append(sources, strconv.Quote(f.Name)+": "+leaf.source)
		}
		p.term, p.source = object(names, terms), "{"+strings.Join(sources, ", ")+"}"
	case isChain(n):
		p.term, p.source = c.chain(n.Items)
	default:
		terms := make([]term, len(n.Items))
		for i, item := range n.Items {
			leaf := c.node(item)
			terms[i], sources = leaf.term, append(sources, leaf.source)
		}
		p.term, p.source = list(terms), "["+strings.Join(sources, ", ")+"]"
	}
	return p
}

// isChain goes by the first item, so that a slip in a later step is reported
// and does not turn the chain into a list.
func isChain(n *setting.Node) bool { return len(n.Items) > 0 && len(n.Items[0].Fields) == 1 }

func (c *compiler) chain(items []*setting.Node) (term, string) {
	type step struct {
		name string
		slot int
		eval eval
	}
	var (
		steps  []step
		last   term
		source strings.Builder
	)
	outer := len(c.locals)
	for _, item := range items {
		if len(item.Fields) != 1 {
			c.errorAt(item.Pos, "a step of a chain has one name and one expression; write - NAME: EXPRESSION for each")
			continue
		}
		f := item.Fields[0]
		if !utils.IsValidIdentifier(f.Name) {
			c.errorAt(f.Pos, "later steps could not name the step %q; use letters, digits and _", f.Name)
		}
		if slices.ContainsFunc(steps, func(s step) bool { return s.name == f.Name }) {
			c.errorAt(f.Pos, "this chain already has a step named %q; give each its own name", f.Name)
		}
		p := c.node(f.Value)
		last = p.term
		steps = append(steps, step{f.Name, c.bind(f.Name, last), last.eval})
		note(&c.steps, f.Name)
		fmt.Fprintf(&source, "let %s = %s; ", f.Name, p.source)
	}
	c.locals = c.locals[:outer]
	return term{sample: last.sample, eval: func(s *Scope) (v value.Value) {
		for _, step := range steps {
			var pinned bool
			v, pinned = s.Pins[step.name]
			if !pinned {
				v = step.eval(s)
			}
			if s.Trace != nil {
				v = s.result(v)
				if s.err == nil {
					s.Trace(step.name, v, pinned)
				}
			}
			s.locals[step.slot] = v
		}
		return v
	}}, source.String() + steps[len(steps)-1].name
}

// Literal reads YAML as data and not as expressions: a pin, or what a test
// expects. Text in quotes is always a string. The node may be nil.
func Literal(n *setting.Node) value.Value {
	switch {
	case n == nil || n.Kind == setting.Null:
		return value.Null()
	case n.Kind == setting.List:
		items := make([]value.Value, len(n.Items))
		for i, item := range n.Items {
			items[i] = Literal(item)
		}
		return value.List(items)
	case n.Kind == setting.Mapping:
		fields := make([]value.Field, len(n.Fields))
		for i, f := range n.Fields {
			fields[i] = value.Field{Name: f.Name, Value: Literal(f.Value)}
		}
		return value.Object(fields)
	case n.Quoted:
		return value.String(n.Text)
	}
	if word := strings.ToLower(n.Text); word == "true" || word == "false" {
		return value.Bool(word == "true")
	}
	if v, err := value.ParseNumber(n.Text, false); err == nil && v.IsNumber() {
		return v
	}
	return value.String(n.Text)
}
