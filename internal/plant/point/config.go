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
	"sluice/internal/value"
)

// Config is one point. Without a source or compute, it is set from outside.
type Config struct {
	setting.Place
	Unit        string              `yaml:"unit" doc:"The unit of the value, such as °C."`
	StaleAfter  time.Duration       `yaml:"stale_after" min:"1ms" doc:"A good value turns stale when it has had no update for this long."`
	Deadband    float64             `yaml:"deadband" min:"0" doc:"A number has changed only when it is more than this away from the last one reported."`
	Writable    bool                `yaml:"writable" doc:"Setting the point writes to its server."`
	Labels      setting.Map[string] `yaml:"labels" doc:"Names and texts that the point's events carry, such as its line or machine."`
	Constraints `yaml:",inline"`
	Source      SourceKinds     `yaml:",inline"`
	Compute     *setting.Node   `yaml:"compute" doc:"An expression or chain over other points. The result has the worst quality of those."`
	Schedule    schedule.Config `yaml:",inline"`

	compute    *expression.Program
	readBack   bool
	address    source.Address
	binding    source.Binding
	subscribed bool
	// labels is an object, or null if there are none.
	labels value.Value
}

// Check validates and compiles the point.
func (c *Config) Check(k *setting.Checker, servers Servers) {
	errorsBefore := k.Errors()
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
	c.check(k, c.Place)
	if c.Writable && !c.Polled() {
		k.Errorf(c.At("writable"), "writable lets a set go to a server, but this point has none; remove it")
	} else if c.Writable && c.binding.Fits == nil && k.Errors() == errorsBefore {
		k.Errorf(c.At("writable"), "this %s address can only be read; remove writable, or give one that can be written", kinds[0].Name)
	}
	var labels []value.Field
	for _, label := range c.Labels {
		labels = append(labels, value.Field{Name: label.Name, Value: value.String(label.Value)})
	}
	if len(labels) > 0 {
		c.labels = value.Object(labels)
	}
}

// Local reports whether only this machine can reach the point's server.
func (c *Config) Local() bool { return c.binding.Local }

// Polled reports whether the value comes from a server, by polls or by a subscription.
func (c *Config) Polled() bool { return c.address != nil }

// Subscribed reports whether the server reports the value's changes by itself.
func (c *Config) Subscribed() bool { return c.subscribed }

// Settable reports whether the point has no source, so that its value is the one last set.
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
