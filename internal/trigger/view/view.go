package view

import (
	"bytes"

	"sluice/internal/expression"
	"sluice/internal/message"
	"sluice/internal/plant/point"
	"sluice/internal/trigger/stage"
	"sluice/internal/value"
	"sluice/internal/wire"
)

// view implements stage.View.
type view struct {
	*Plan
	stream string
	now    *stage.Clock
	// live answers for what a record lacks, as one does from before an edit.
	live expression.Points

	// cells has an entry for each of the plan's items.
	cells []cell
	// recorded is what was last observed, and complete says that it had every item.
	recorded           []byte
	observed, complete bool
	// read lists the cells that expressions have read since Observe.
	read []int
	// recalled replaces readings while a dead letter is replayed, or a held message goes on.
	recalled map[int]expression.Reading
	dirty    bool
}

// cell is the state of one item.
type cell struct {
	expression.Reading
	known, read bool
	// The rest is for a point that the trigger sets. reported is the value at its last change,
	// and outside the last reading from anyone else that the trigger has taken.
	reported value.Value
	outside  expression.Reading
}

// New is a stage.Options.View.
func (p *Plan) New(o *stage.Options, now *stage.Clock) stage.View {
	return &view{Plan: p, stream: o.Stream, now: now, live: o.Points, cells: make([]cell, len(p.items))}
}

func (v *view) Reset() {
	*v = view{Plan: v.Plan, stream: v.stream, now: v.now, live: v.live, cells: make([]cell, len(v.items))}
}

func (v *view) Observe(recorded []byte) {
	for _, i := range v.read {
		v.cells[i].read = false
	}
	v.read = v.read[:0]
	if v.complete && bytes.Equal(recorded, v.recorded) {
		return
	}
	v.dirty = v.dirty || v.trigger.Timed && !bytes.Equal(recorded, v.recorded)
	v.recorded, v.observed, v.complete = append(v.recorded[:0], recorded...), true, true
	found := make([]bool, len(v.items))
	v.each(recorded, func(i int, r expression.Reading) {
		found[i] = true
		v.take(i, r)
	})
	for i := range v.items {
		if found[i] {
			continue
		}
		v.complete = false
		if !v.items[i].own || !v.cells[i].known {
			v.take(i, v.items[i].read(v.live))
		}
	}
}

// each yields those readings of a capture that the plan has. It ends at damage, which the
// log's checksum rules out.
func (v *view) each(capture []byte, yield func(i int, r expression.Reading)) {
	for r := wire.NewReader(capture); r.Len() > 0; {
		i, has := v.index[readKey(&r)]
		reading, err := point.ReadReading(&r)
		if err != nil {
			return
		}
		if has {
			yield(i, reading)
		}
	}
}

// take gives a cell a recorded reading. For a point that the trigger sets, only a new
// reading from someone else counts: its own reach the plant late, and the cell has them.
func (v *view) take(i int, r expression.Reading) {
	c := &v.cells[i]
	outside := r
	if r.Setter == v.stream && r.Displaced != nil {
		outside = *r.Displaced
	}
	r.Setter, r.Displaced, outside.Setter, outside.Displaced = "", nil, "", nil
	switch {
	case !v.items[i].own:
		c.Reading = r
	case !c.known:
		c.Reading, c.reported, c.outside, v.dirty = r, r.Value, outside, true
	case outside.UpdateTime > c.outside.UpdateTime || outside.Updates > c.outside.Updates || !value.Equal(outside.Value, c.outside.Value):
		c.Reading, c.reported, c.outside, v.dirty = outside, outside.Value, outside, true
	}
	c.known = true
}

func (v *view) Called(call *message.Call, services []string) {
	for _, name := range services {
		setter := v.trigger.Setters[name]
		if setter == nil {
			continue
		}
		values, err := setter(call)
		for i := 0; i < len(values) && err == nil; i++ {
			err = point.CheckAssignment(v.trigger.Point(values[i].Name), values[i], false)
		}
		if err != nil {
			continue // the service refuses the whole call
		}
		for _, a := range values {
			if i, has := v.index[key{kind: aPoint, name: a.Name}]; has && v.items[i].own {
				v.set(i, a.Value.Clone(), call.Time)
			}
		}
	}
}

func (v *view) set(i int, to value.Value, at int64) {
	was := v.reading(i)
	c, now := &v.cells[i], was
	now.Value, now.Quality, now.Error, now.UpdateTime = to, point.Good, "", at
	update := point.Update{
		Was: &was, Now: &now, Differs: !value.Equal(to, c.reported), Negligible: v.items[i].config.WithinDeadband(to, c.reported),
	}
	if update.Changed() {
		now.ChangeTime, c.reported = at, to
	}
	c.Reading, v.dirty = now, true
}

func (v *view) Point(name string) expression.Reading { return v.get(key{kind: aPoint, name: name}) }

func (v *view) Module(device, module string) expression.Reading {
	return v.get(key{aModule, device, module})
}

func (v *view) Topic(name string) value.Value { return v.get(key{kind: aTopic, name: name}).Value }

func (v *view) get(k key) expression.Reading {
	i, has := v.index[k]
	if !has {
		return k.read(v.live)
	}
	r := v.shown(i)
	if c := &v.cells[i]; !c.read {
		c.read, v.read = true, append(v.read, i)
	}
	return r
}

// shown is the reading that expressions get.
func (v *view) shown(i int) expression.Reading {
	if r, ok := v.recalled[i]; ok {
		return r
	}
	return v.reading(i)
}

func (v *view) reading(i int) expression.Reading {
	if !v.observed {
		v.Observe(nil)
	}
	it, r := &v.items[i], v.cells[i].Reading
	switch {
	case it.derived:
		return v.compute(it, r)
	case it.own:
		r.Unit = it.config.Unit
		if after := it.config.StaleAfter; after > 0 && r.Quality == point.Good && v.now.Wall-r.UpdateTime >= int64(after) {
			r.Quality, r.Error = point.Stale, it.config.WhyStale()
		}
	}
	return r
}

// compute works out a point from inputs that the plant may not have been given yet. Its
// times are the latest of theirs.
func (v *view) compute(it *item, r expression.Reading) expression.Reading {
	scope := expression.Scope{Points: v, Topics: v, Now: v.now.Wall}
	result := it.config.Evaluate(it.name, &scope, func(input string) bool { return v.trigger.Point(input).Compute != nil })
	r.Quality, r.Error = result.Quality, result.Error
	if !result.HasValue {
		return r
	}
	r.Value, r.UpdateTime, r.ChangeTime = result.Value, 0, 0
	for _, name := range it.config.Inputs() {
		input := v.Point(name)
		r.UpdateTime, r.ChangeTime = max(r.UpdateTime, input.UpdateTime), max(r.ChangeTime, input.ChangeTime)
	}
	return r
}

func (v *view) AppendRead(dst []byte) []byte {
	for _, i := range v.read {
		r := v.shown(i)
		dst = point.AppendReading(v.items[i].append(dst), &r)
	}
	return dst
}

func (v *view) AppendArrival(dst []byte) []byte {
	for i := range v.items {
		if it := &v.items[i]; !it.own && !it.derived {
			r := v.shown(i)
			dst = point.AppendReading(it.append(dst), &r)
		}
	}
	return dst
}

func (v *view) Recall(read []byte, service string) (forget func()) {
	outer := v.recalled
	v.recalled = map[int]expression.Reading{}
	sets := v.trigger.Setters[service] != nil
	v.each(read, func(i int, r expression.Reading) {
		// A set that is made now must build on those since, or it would turn a counter back.
		if it := &v.items[i]; !sets || !it.own && !it.derived {
			v.recalled[i] = r
		}
	})
	return func() { v.recalled = outer }
}
