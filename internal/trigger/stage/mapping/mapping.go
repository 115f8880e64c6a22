// Package mapping owns the `map` stage, which replaces a message's value.
package mapping

import (
	"sluice/internal/expression"
	"sluice/internal/setting"
	"sluice/internal/trigger/stage"
)

// Config is the expression, chain or mapping that gives the new value.
type Config struct {
	stage.Expression
	mapping *expression.Program
}

// Check implements stage.Config.
func (c *Config) Check(k *setting.Checker, at *stage.Place) stage.Traits {
	if at.Last {
		at.Vars |= expression.CallVars
	}
	c.mapping = at.Compile(k, c.Node, expression.Anything)
	at.Reshape(0)
	return stage.Traits{Programs: []*expression.Program{c.mapping}, Reshapes: true, Replaces: true, TakesResults: at.Last}
}

// New implements stage.Config.
func (c *Config) New(env *stage.Env) stage.Stage { return &mapper{env, c.mapping} }

type mapper struct {
	env     *stage.Env
	mapping *expression.Program
}

func (s *mapper) Handle(f *stage.Frame) { s.env.Map(f, s.mapping) }
