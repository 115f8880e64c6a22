// Package point owns the service that sets data points.
package point

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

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
	// writable names the points that the service may write to servers. If there are any,
	// points has all that it may set.
	writable map[string]bool
	points   map[string]*point.Config
	maxAge   time.Duration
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
	c.targets = nil
	if c.Has("set") && len(c.Set) == 0 {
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

// CheckTargets refuses to set points that are computed or can only be read, and finds
// the writable ones. If there are any, maxAge gets its default.
func (c *Config) CheckTargets(k *setting.Checker, points setting.Map[point.Config], maxAge *time.Duration) {
	named := make(map[string]setting.Pos, len(c.targets))
	var templates []string
	for _, t := range c.targets {
		named[t.name] = t.pos
		if t.template != nil {
			templates = append(templates, t.name)
		}
	}
	c.writable = map[string]bool{}
	for i := range points {
		name, p := points[i].Name, &points[i].Value
		pos, fixed := named[name]
		switch {
		case p.Writable && (fixed || slices.ContainsFunc(templates, func(template string) bool { return point.MayName(template, name) })):
			c.writable[name] = true
		case fixed && !p.Settable():
			k.Errorf(pos, "point %s is polled or computed, so it cannot be set; %s", name, p.HowToSet())
		}
	}
	if len(c.writable) == 0 {
		return
	}
	*maxAge = cmp.Or(*maxAge, point.MaxWriteAge)
	c.maxAge, c.points = *maxAge, make(map[string]*point.Config, len(points))
	// The service keeps the points' configs, so a reload that edits them must reopen it.
	var depends strings.Builder
	for i := range points {
		name := points[i].Name
		if _, fixed := named[name]; fixed || len(templates) > 0 {
			c.points[name] = &points[i].Value
			depends.WriteString(name + " " + points[i].Value.Fingerprint())
		}
	}
	c.Node().DependOn(depends.String())
}

// Placeholders are the expressions that the trigger evaluates for this service.
func (c *Config) Placeholders() []*expression.Program {
	var placeholders []*expression.Program
	for _, t := range c.targets {
		placeholders = append(placeholders, t.value)
		if t.template != nil {
			placeholders = append(placeholders, t.template.Placeholders()...)
		}
	}
	return placeholders
}

// Writes gives the writable points that the service names, each with the expression for its value.
func (c *Config) Writes() (writes []expression.Field) {
	for _, t := range c.targets {
		if c.writable[t.name] {
			writes = append(writes, expression.Field{Name: t.name, Program: t.value})
		}
	}
	return writes
}

// Traits says that calls are taken in order, and many at a time unless they write.
func (c *Config) Traits() service.Traits {
	traits := service.Traits{Batch: maxCalls, Ordered: true, Bulk: true, IgnoresNull: true, Points: c.Set.Names()}
	if len(c.writable) > 0 {
		traits.Batch, traits.Bulk, traits.Acts = 1, false, true
	}
	return traits
}

// Prepare implements service.Kind.
func (c *Config) Prepare(call *message.Call) (service.Prepared, error) {
	values, err := c.Assigner().Assignments(call)
	if err == nil {
		_, err = c.writes(call, values)
	}
	return service.Prepared{Points: values}, err
}

// Open implements service.Kind.
func (c *Config) Open(_ context.Context, env service.Environment) (service.Service, error) {
	if len(c.writable) > 0 {
		return &writer{Service: New(c, env.Points), id: env.ID, name: env.Name}, nil
	}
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
	// A set that is made again fires its events again, and those must not repeat a write.
	cause := call.Cause()
	cause.Replayed = cause.Replayed || call.Inherited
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
		a.values = append(a.values, point.Assignment{Name: name, Value: v, Setter: call.ID.Stream, Cause: cause})
	}
	return a.values, nil
}
