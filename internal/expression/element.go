package expression

import (
	"cmp"
	"regexp"
	"slices"

	"github.com/expr-lang/expr/ast"

	"sluice/internal/setting"
	"sluice/internal/value"
)

// attributes are a point's. Alone, a point renders as the first two.
var attributes = [...]struct {
	name string
	kind value.Kind
	read func(Reading) value.Value
}{
	{"value", value.KindNull, func(r Reading) value.Value { return r.Value }},
	{"quality", value.KindString, func(r Reading) value.Value { return value.String(cmp.Or(r.Quality, "bad")) }},
	{"error", value.KindString, func(r Reading) value.Value { return textOrNull(r.Error) }},
	{"update_time", value.KindTime, func(r Reading) value.Value { return timeOrNull(r.UpdateTime) }},
	{"change_time", value.KindTime, func(r Reading) value.Value { return timeOrNull(r.ChangeTime) }},
	{"unit", value.KindString, func(r Reading) value.Value { return textOrNull(r.Unit) }},
}

var topicAttributes = [...]string{
	"key", "name", "uuid", "type", "category", "broker_address", "port_number", "client_id",
	"topic", "qos", "retained", "state", "error",
}

var moduleName = regexp.MustCompile(`^m[1-9][0-9]*$`)

func timeOrNull(ns int64) value.Value {
	if ns == 0 {
		return value.Null()
	}
	return value.UnixNano(ns)
}

func (c *compiler) refer(kind string, name *ast.StringNode) {
	if !c.k.Refer(kind, name.Value, c.position(name.Location().From)) {
		c.failed = true
	}
}

// point compiles the start of points.NAME…, and gives the names that are left.
func (c *compiler) point(names []*ast.StringNode) (term, []*ast.StringNode) {
	name := names[0].Value
	c.refer("point", names[0])
	if !c.readsPoint[name] {
		c.readsPoint[name], c.points = true, append(c.points, name)
	}
	return c.reading(names[1:], func(p Points) Reading { return p.Point(name) })
}

// module is point for devices.NAME.m1. Devices live in the store, so their
// names cannot be checked.
func (c *compiler) module(names []*ast.StringNode) (term, []*ast.StringNode) {
	if len(names) < 2 || !moduleName.MatchString(names[1].Value) {
		return c.errorf(names[0], "a device is read by its module, as in devices.%s.m1.value", names[0].Value), nil
	}
	m := Module{names[0].Value, names[1].Value}
	note(&c.modules, m)
	return c.reading(names[2:], func(p Points) Reading { return p.Module(m.Device, m.Name) })
}

func (c *compiler) reading(names []*ast.StringNode, find func(Points) Reading) (term, []*ast.StringNode) {
	read := func(s *Scope) Reading {
		if s.Points == nil {
			return Reading{}
		}
		return find(s.Points)
	}
	if len(names) == 0 {
		t := giving(value.KindObject, func(s *Scope) value.Value {
			r, fields := read(s), make([]value.Field, len(attributes))
			for i, a := range attributes {
				fields[i] = value.Field{Name: a.name, Value: a.read(r)}
			}
			s.spend(2 * stepsPerItem * len(fields))
			return value.Abridged(fields, 2)
		})
		t.point = true
		return t, nil
	}
	var known []string
	for _, a := range attributes {
		known = append(known, a.name)
		if a.name == names[0].Value {
			return giving(a.kind, func(s *Scope) value.Value { return a.read(read(s)) }), names[1:]
		}
	}
	return c.errorf(names[0], "a point has no attribute %q; %s", names[0].Value, setting.Suggest(names[0].Value, known, "")), nil
}

func (c *compiler) topic(names []*ast.StringNode) (term, []*ast.StringNode) {
	name := names[0].Value
	c.refer("topic", names[0])
	note(&c.topics, name)
	if len(names) > 1 && !slices.Contains(topicAttributes[:], names[1].Value) {
		return c.errorf(names[1], "a topic has no attribute %q; %s",
			names[1].Value, setting.Suggest(names[1].Value, topicAttributes[:], "")), nil
	}
	return giving(value.KindObject, func(s *Scope) value.Value {
		if s.Topics == nil {
			return value.Null()
		}
		return s.Topics.Topic(name)
	}), names[1:]
}
