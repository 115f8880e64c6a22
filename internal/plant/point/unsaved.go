package point

import (
	"maps"
	"slices"
)

// Unsaved collects the readings that are to be saved, the latest of each point.
type Unsaved map[*Point]*Reading

// AddPolled adds all polled points.
func (t *Table) AddPolled(to Unsaved) {
	for _, r := range t.Readings((*Config).Polled) {
		to[r.point] = r
	}
}

// AddCauses adds the polled points behind the event that is being fired, and reports whether
// there are any: the event's own point, or those that it is computed from.
func (t *Table) AddCauses(to Unsaved) bool {
	if t.firing == nil {
		return false
	}
	for _, p := range t.firing.polled {
		to[p] = p.reading.Load()
	}
	return len(t.firing.polled) > 0
}

// Readings lists them.
func (u Unsaved) Readings() []*Reading { return slices.Collect(maps.Values(u)) }
