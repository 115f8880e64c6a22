package point

import "sluice/internal/expression"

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
		p.depth = 0
		for _, name := range p.config.Inputs() {
			input := t.find(name)
			input.dependents = append(input.dependents, p)
			p.depth = max(p.depth, t.depthOf(input)+1)
		}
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
	quality, why := Good, ""
	worse := func(r *expression.Reading) bool {
		return r.Quality == Bad && quality != Bad || r.Quality == Stale && quality == Good
	}
	for _, name := range p.config.Inputs() {
		input := t.find(name)
		if r := input.reading.Load(); worse(&r.Reading) {
			// A computed input has already named the point at the root.
			if quality, why = r.Quality, r.Error; input.config.compute == nil {
				why = "points." + name + ": " + why
			}
		}
	}
	for _, m := range p.config.compute.Modules() {
		if r := t.scope.Points.Module(m.Device, m.Name); worse(&r) {
			quality, why = r.Quality, "devices."+m.Device+"."+m.Name+" is "+r.Quality
		}
	}
	t.scope.Now = t.timers.Now().Wall
	switch v, err := p.config.compute.Eval(&t.scope); {
	case err == nil && (quality != Bad || !v.IsNull()):
		p.refresh(v.Clone(), quality, why)
	case quality == Bad && p.reading.Load().Error == noValue:
		// A new point that waits for its inputs has not changed.
		p.store(expression.Reading{Quality: Bad, Error: why, Unit: p.config.Unit})
	case quality == Bad:
		p.degrade(Bad, why)
	default:
		p.degrade(Bad, "points."+p.name+": "+err.Error())
	}
}
