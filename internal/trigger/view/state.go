package view

import (
	"sluice/internal/plant/point"
	"sluice/internal/trigger/stage"
	"sluice/internal/value"
	"sluice/internal/wire"
)

// The stored state is empty if nothing has changed. Otherwise it is the last capture, if
// timers need it, and the cells of the points that the trigger sets.

func (v *view) HasState() bool       { return v.trigger.Timed || len(v.Own()) > 0 }
func (v *view) Dirty() bool          { return v.dirty }
func (v *view) Counts() stage.Counts { return stage.Counts{} }

func (v *view) Append(dst []byte, whole bool) []byte {
	if !whole && !v.dirty {
		return dst
	}
	v.dirty = false
	var recorded []byte
	if v.trigger.Timed {
		recorded = v.recorded
	}
	dst = wire.AppendBytes(dst, recorded)
	for i := range v.items {
		if c := &v.cells[i]; v.items[i].own && c.known {
			dst = point.AppendReading(point.AppendReading(v.items[i].append(dst), &c.Reading), &c.outside)
			dst = c.reported.Append(dst)
		}
	}
	return dst
}

func (v *view) Read(r *wire.Reader, _ bool) {
	if r.Len() == 0 {
		return
	}
	v.Reset()
	recorded, dropped := r.Bytes(), false
	for r.Len() > 0 {
		i, has := v.index[readKey(r)]
		c, err := readCell(r)
		if err != nil {
			return
		}
		if has && v.items[i].own {
			v.cells[i] = c
		} else {
			dropped = true // it would be out of date if a later edit brought the point back
		}
	}
	if len(recorded) > 0 {
		v.Observe(recorded)
	}
	v.dirty = dropped
}

func readCell(r *wire.Reader) (c cell, err error) {
	if c.Reading, err = point.ReadReading(r); err != nil {
		return c, err
	}
	if c.outside, err = point.ReadReading(r); err != nil {
		return c, err
	}
	c.reported, err = value.Read(r)
	c.reported, c.known = c.reported.Clone(), true
	return c, err
}
