// Package point owns data points: their config, the table of their present
// readings, the scheduling of their servers' I/O, and the log of their last
// values. The table does no I/O and is handed its time.
package point

import (
	"strings"
	"time"

	"sluice/internal/expression"
	"sluice/internal/plant/source"
	"sluice/internal/schedule"
	"sluice/internal/setting"
)

// Config is one point. Without a source or compute, it is set from outside.
type Config struct {
	setting.Place
	Unit       string          `yaml:"unit" doc:"The unit of the value, such as °C."`
	StaleAfter time.Duration   `yaml:"stale_after" min:"1ms" doc:"A good value turns stale when it has had no update for this long."`
	Deadband   float64         `yaml:"deadband" min:"0" doc:"A number has changed only when it is more than this away from the last one reported."`
	Source     SourceKinds     `yaml:",inline"`
	Compute    *setting.Node   `yaml:"compute" doc:"An expression or chain over other points. The result has the worst quality of those."`
	Schedule   schedule.Config `yaml:",inline"`

	compute    *expression.Program
	readBack   bool
	address    source.Address
	binding    source.Binding
	subscribed bool
}

// Check validates and compiles the point.
func (c *Config) Check(k *setting.Checker, servers Servers) {
	kinds := setting.Kinds[source.Address](&c.Source)
	for _, kind := range kinds {
		c.address, c.binding = kind.Value, kind.Value.Check(k, servers.kinds)
		if name := c.binding.Name; name != "" {
			c.binding.Key = "servers." + name + " " + servers.fingerprints[name]
		}
		c.binding.Key = kind.Name + " " + c.binding.Key
	}
	sources := len(kinds)
	if c.Compute != nil {
		sources++
		c.compute = expression.Compile(c.Compute, expression.Options{}, k)
	}
	c.Schedule.Check(k, c.Place)
	c.subscribed = c.binding.Subscribes && c.Schedule.Empty()
	choice := strings.Join(setting.KindNames[SourceKinds](), ", ") + " or compute"
	if sources > 1 {
		k.Errorf(c.Pos(), "a point has one source; keep only one of %s", choice)
	}
	if sources == 0 && !c.Schedule.Empty() {
		k.Errorf(c.Pos(), "every, cron and on say when a point is read, but this one has no source; add %s", choice)
	}
}

// Polled reports whether the value comes from a server, by polls or by a subscription.
func (c *Config) Polled() bool { return c.address != nil }

// Subscribed reports whether the server reports the value's changes by itself.
func (c *Config) Subscribed() bool { return c.subscribed }

// Settable reports whether the value is set from outside.
func (c *Config) Settable() bool { return !c.Polled() && c.Compute == nil }

// Inputs are the points that this one is computed from.
func (c *Config) Inputs() []string {
	if c.compute == nil {
		return nil
	}
	return c.compute.Points()
}

// Computation is the compiled `compute`, or nil.
func (c *Config) Computation() *expression.Program { return c.compute }

// MarkReadBack says that a trigger both sets and reads the point, so its readings must
// say who set them.
func (c *Config) MarkReadBack() { c.readBack = true }
