package trigger

import (
	"slices"

	"sluice/internal/expression"
)

// LaterPrograms lists the expressions of the stages after the first that holds messages.
// With those of the services, they may be evaluated when no message has come.
func (c *Config) LaterPrograms() (programs []*expression.Program, holds bool) {
	for i := range c.stages {
		t := &c.stages[i].Traits
		if holds {
			programs = append(programs, t.Programs...)
		}
		holds = holds || t.Holds
	}
	return slices.DeleteFunc(programs, func(p *expression.Program) bool { return p == nil }), holds
}
