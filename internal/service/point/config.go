// Package point owns the service that sets data points.
package point

import (
	"context"
	"fmt"
	"strings"

	"sluice/internal/expression"
	"sluice/internal/message"
	"sluice/internal/plant/point"
	"sluice/internal/service"
	"sluice/internal/setting"
	"sluice/internal/value"
)

// maxCalls bounds how long one delivery keeps the points to itself.
const maxCalls = 4096

// Config is a point service.
type Config struct {
	setting.Place
	Set setting.Map[*setting.Node] `yaml:"set" required:"true" doc:"The points to set, each with an expression or chain for its value. A name may be a template. A null value leaves its point alone."`

	targets []target
}

// target is one entry of set.
type target struct {
	name     string
	pos      setting.Pos
	template *expression.Template // nil if the name is fixed
	value    *expression.Program
}

// Check validates and compiles the service.
func (c *Config) Check(k *setting.Checker) {
	options := expression.Options{Vars: expression.ServiceVars}
	if c.targets = nil; c.Has("set") && len(c.Set) == 0 {
		k.Errorf(c.At("set"), "set is empty; write POINT: EXPRESSION")
	}
	for _, entry := range c.Set {
		t := target{name: entry.Name, pos: entry.Pos, value: expression.Compile(entry.Value, options, k)}
		if strings.Contains(t.name, "{{") {
			t.template = expression.CompileTemplate(t.name, t.pos, expression.Text, options, k)
		} else {
			k.Refer("point", t.name, t.pos)
		}
		if t.value != nil {
			c.targets = append(c.targets, t)
		}
	}
}

// CheckTargets refuses to set points that have a source of their own.
func (c *Config) CheckTargets(k *setting.Checker, points setting.Map[point.Config]) {
	named := make(map[string]setting.Pos, len(c.targets))
	for _, t := range c.targets {
		named[t.name] = t.pos
	}
	for i := range points {
		if pos, ok := named[points[i].Name]; ok && !points[i].Value.Settable() {
			k.Errorf(pos, "point %s is polled or computed, so it cannot be set; set another, or remove its source", points[i].Name)
		}
	}
}

// Placeholders are the expressions that the trigger evaluates for this service.
func (c *Config) Placeholders() []*expression.Program {
	var placeholders []*expression.Program
	for _, t := range c.targets {
		if placeholders = append(placeholders, t.value); t.template != nil {
			placeholders = append(placeholders, t.template.Placeholders()...)
		}
	}
	return placeholders
}

// Traits says that calls are taken in order, many at a time.
func (c *Config) Traits() service.Traits {
	return service.Traits{Batch: maxCalls, Ordered: true, Bulk: true, IgnoresNull: true, Points: c.Set.Names()}
}

// Prepare implements service.Kind.
func (c *Config) Prepare(call *message.Call) (service.Prepared, error) {
	values, err := c.Assigner().Assignments(call)
	return service.Prepared{Points: values}, err
}

// Open implements service.Kind.
func (c *Config) Open(_ context.Context, env service.Environment) (service.Service, error) {
	return New(c, env.Points), nil
}

// Assigner finds what calls set. It reuses its memory, so it belongs to one
// goroutine at a time.
type Assigner struct {
	config *Config
	values []point.Assignment
	names  []byte
	// A value lasts until its decoder is used again, so each has its own.
	decoders []*value.Decoder
}

// Assigner makes one for this service.
func (c *Config) Assigner() *Assigner {
	a := &Assigner{config: c}
	for range c.targets {
		a.decoders = append(a.decoders, new(value.Decoder))
	}
	return a
}

// Assignments gives the values that a call sets. They are valid until the next call.
func (a *Assigner) Assignments(call *message.Call) ([]point.Assignment, error) {
	a.values, a.names = a.values[:0], a.names[:0]
	for i := range a.config.targets {
		t := &a.config.targets[i]
		datum, ok := call.Placeholder(t.value.Source())
		if !ok {
			return nil, fmt.Errorf("set.%s was edited after this call was made; replay the dead letter", t.name)
		}
		v, err := a.decoders[i].Datum(datum)
		if err != nil {
			return nil, fmt.Errorf("set.%s: %w", t.name, err)
		}
		if v.IsNull() {
			continue
		}
		name := t.name
		if start := len(a.names); t.template != nil {
			if a.names, err = t.template.Fill(a.names, call); err != nil {
				return nil, fmt.Errorf("set.%s: %w", t.name, err)
			}
			name = value.Bytes(a.names[start:]).Str()
		}
		a.values = append(a.values, point.Assignment{Name: name, Value: v, Setter: call.ID.Stream})
	}
	return a.values, nil
}
