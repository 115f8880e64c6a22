// Package each owns the `each` stage, which passes on each item of a list as a message.
package each

import (
	"fmt"

	"sluice/internal/expression"
	"sluice/internal/setting"
	"sluice/internal/trigger/stage"
	"sluice/internal/value"
)

// Config is the expression that gives the list.
type Config struct {
	stage.Expression
	list *expression.Program
}

// Check implements stage.Config.
func (c *Config) Check(k *setting.Checker, at *stage.Place) stage.Traits {
	c.list = at.Compile(k, c.Node, expression.List)
	at.Reshape(expression.EachVars)
	return stage.Traits{Programs: []*expression.Program{c.list}, Reshapes: true}
}

// New implements stage.Config.
func (c *Config) New(env *stage.Env) stage.Stage { return &splitter{env, c.list} }

type splitter struct {
	env  *stage.Env
	list *expression.Program
}

func (s *splitter) Handle(f *stage.Frame) {
	list, err := s.list.Eval(&f.Scope)
	switch {
	case err != nil:
		s.env.Fail(f, err)
	case list.Kind() != value.KindList && !list.IsNull():
		s.env.Fail(f, fmt.Errorf("this is %s, not a list; name a field that is one, or for an XML element that may come "+
			"only once, write decode: {xml: {lists: [NAME]}}", list.Kind()))
	case list.Len() > stage.MaxItems:
		s.env.Fail(f, fmt.Errorf("the list has %d items, and the limit is %d; send them in several messages", list.Len(), stage.MaxItems))
	default:
		s.env.Split(f, list.Items())
	}
}
