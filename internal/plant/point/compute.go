package point

import (
	"slices"
	"strings"

	"sluice/internal/expression"
	"sluice/internal/value"
)

// orderComputed links each computed point to its inputs, and queues those that
// have just started.
func (t *Table) orderComputed() {
	deepest := 0
	for _, p := range t.order {
		deepest = max(deepest, t.depthOf(p))
	}
	t.dirty, t.dirtyCount = make([][]*Point, deepest+1), 0
	for _, p := range t.order {
		if p.dirty {
			p.dirty = false
			p.Wake()
		}
	}
}

// depthOf ends because `check` refuses cycles.
func (t *Table) depthOf(p *Point) int {
	if p.depth < 0 {
		p.depth, p.polled = 0, nil
		if p.config.Polled() {
			p.polled = []*Point{p}
		}
		for _, name := range p.config.Inputs() {
			input := t.find(name)
			input.dependents = append(input.dependents, p)
			p.depth = max(p.depth, t.depthOf(input)+1)
			p.polled = append(p.polled, input.polled...)
		}
		slices.SortFunc(p.polled, func(a, b *Point) int { return strings.Compare(a.name, b.name) })
		p.polled = slices.Compact(p.polled)
	}
	return p.depth
}

// Compute brings computed points up to date. Each comes after all its inputs,
// so none ever shows a mix of old and new values.
func (t *Table) Compute() {
	for depth := 0; t.dirtyCount > 0; depth = (depth + 1) % len(t.dirty) {
		for i := 0; i < len(t.dirty[depth]); i++ {
			p := t.dirty[depth][i]
			p.dirty = false
			t.dirtyCount--
			t.compute(p)
		}
		t.dirty[depth] = t.dirty[depth][:0]
	}
}

func (t *Table) compute(p *Point) {
	t.scope.Now = t.timers.Now().Wall
	r := p.config.Evaluate(p.name, &t.scope, func(input string) bool { return t.find(input).config.compute != nil })
	switch {
	case r.HasValue:
		p.refresh(r.Value, r.Quality, r.Error)
	case r.BadInput && p.reading.Load().Error == noValue:
		// A new point that waits for its inputs has not changed.
		p.store(expression.Reading{Quality: Bad, Error: r.Error, Unit: p.config.Unit})
	default:
		p.degrade(Bad, r.Error)
	}
}

// Computed is the outcome of a point's `compute`.
type Computed struct {
	Value          value.Value
	Quality, Error string
	// Without HasValue the point keeps its last one. BadInput then says that an input is to blame.
	HasValue, BadInput bool
}

// Evaluate computes the point of that name from the inputs in scope.
func (c *Config) Evaluate(name string, scope *expression.Scope, isComputed func(input string) bool) Computed {
	quality, why := Good, ""
	worse := func(r *expression.Reading) bool {
		return r.Quality == Bad && quality != Bad || r.Quality == Stale && quality == Good
	}
	for _, input := range c.Inputs() {
		if r := scope.Points.Point(input); worse(&r) {
			quality, why = r.Quality, r.Error
			if !isComputed(input) { // a computed input has already named the point at the root
				why = "points." + input + ": " + why
			}
		}
	}
	for _, m := range c.compute.Modules() {
		if r := scope.Points.Module(m.Device, m.Name); worse(&r) {
			quality, why = r.Quality, "devices."+m.Device+"."+m.Name+" is "+r.Quality
		}
	}
	switch v, err := c.compute.Eval(scope); {
	case err == nil && (quality != Bad || !v.IsNull()):
		return Computed{Value: v.Clone(), Quality: quality, Error: why, HasValue: true}
	case quality == Bad:
		return Computed{Quality: Bad, Error: why, BadInput: true}
	default:
		return Computed{Quality: Bad, Error: "points." + name + ": " + err.Error()}
	}
}
