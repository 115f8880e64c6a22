// Package send owns the `send` stage, which calls services in the middle of a trigger.
// The message goes on unchanged, also when its call fails.
package send

import (
	"fmt"

	"sluice/internal/expression"
	"sluice/internal/setting"
	"sluice/internal/trigger/stage"
)

// Config is a `send` stage.
type Config struct {
	setting.Place
	To   []string      `yaml:"to" names:"services" required:"true" doc:"The service to call, or a list."`
	When *setting.Node `yaml:"when" doc:"An expression or a chain; the services are called only if it is true."`
	Map  *setting.Node `yaml:"map" doc:"What the services get. Default: value."`

	when, mapping *expression.Program
}

// Check implements stage.Config.
func (c *Config) Check(k *setting.Checker, at *stage.Place) stage.Traits {
	stage.CheckServices(k, c.Place, "to", c.To)
	c.when = at.Compile(k, c.When, expression.Condition)
	call := *at
	call.Vars |= expression.CallVars
	c.mapping = call.Compile(k, c.Map, expression.Anything)
	return stage.Traits{
		Programs: []*expression.Program{c.when, c.mapping}, Services: c.To, Signs: c.To,
		Once: true, Filters: c.When != nil, TakesResults: true,
	}
}

// New implements stage.Config.
func (c *Config) New(env *stage.Env) stage.Stage { return &sender{c, env, env.NewCaller(c.To)} }

type sender struct {
	config *Config
	env    *stage.Env
	caller *stage.Caller
}

func (s *sender) Handle(f *stage.Frame) {
	wanted, err := true, error(nil)
	if s.config.when != nil && !f.Redelivering() {
		wanted, err = s.config.when.Test(&f.Scope)
	}
	switch {
	case err != nil:
		s.caller.Fail(f, fmt.Errorf("when: %w", err))
	case wanted:
		s.caller.Call(f, s.config.mapping)
	default:
		s.env.Remark(f, "not sent")
	}
	s.env.Pass(f)
}
