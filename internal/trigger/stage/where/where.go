// Package where owns the `where` stage, which filters the messages for which a
// condition is false or null.
package where

import (
	"sluice/internal/expression"
	"sluice/internal/setting"
	"sluice/internal/trigger/stage"
)

// Config is the condition.
type Config struct {
	stage.Expression
	condition *expression.Program
}

// Check implements stage.Config.
func (c *Config) Check(k *setting.Checker, at *stage.Place) stage.Traits {
	c.condition = at.Compile(k, c.Node, expression.Condition)
	return stage.Traits{Programs: []*expression.Program{c.condition}, Filters: true, OnlyTests: true}
}

// New implements stage.Config.
func (c *Config) New(env *stage.Env) stage.Stage { return &filter{env, c.condition} }

type filter struct {
	env       *stage.Env
	condition *expression.Program
}

func (s *filter) Handle(f *stage.Frame) {
	pass, err := s.condition.Test(&f.Scope)
	s.env.Admit(f, pass, err, "filtered")
}
