// Package function owns the `go` service, which a program that embeds Sluice provides.
package function

import (
	"context"
	"fmt"

	"sluice/internal/expression"
	"sluice/internal/message"
	"sluice/internal/service"
	"sluice/internal/setting"
)

// Config is the `go` key of a service.
type Config struct{ setting.Place }

// Check has nothing to check: Open looks for the function.
func (*Config) Check(*setting.Checker) {}

// Placeholders gives none.
func (*Config) Placeholders() []*expression.Program { return nil }

// Traits gives the function one call at a time, each with its own time-out.
func (*Config) Traits() service.Traits { return service.Traits{Batch: 1} }

// Prepare accepts every call.
func (*Config) Prepare(*message.Call) (service.Prepared, error) { return service.Prepared{}, nil }

// Open gives the function that is registered under the service's name.
func (c *Config) Open(_ context.Context, env service.Environment) (service.Service, error) {
	if env.Function == nil {
		return nil, fmt.Errorf("%s: it is of kind go, but no function is registered under its name; "+
			"run this config from the Go program that provides it", c.Pos())
	}
	return env.Function, nil
}
