package sparkplug

import (
	"cmp"
	"slices"
	"time"

	"sluice/internal/expression"
)

// maxQueued bounds the bytes of the changes that wait for the broker, each of which takes
// changeSize beside its value. Past it, a point's change replaces its last that waits.
const maxQueued, changeSize = 16 << 20, 150

// change is a reading that is to be published, with its time in Unix nanoseconds.
type change struct {
	metric  *metric
	reading expression.Reading
	time    int64
}

// queue holds the changes since the last NDATA.
type queue struct {
	changes []change
	bytes   int
}

// add reports whether the change took the place of an earlier one.
func (q *queue) add(m *metric, r *expression.Reading) (replaced bool) {
	next := change{metric: m, reading: *r, time: m.stamp(r.ChangeTime, time.Now().UnixNano())}
	if m.queued > 0 && q.bytes > maxQueued {
		q.changes[m.queued-1] = next
		return true
	}
	q.changes = append(q.changes, next)
	q.bytes += changeSize + r.Value.Size()
	m.queued = len(q.changes)
	return false
}

// take empties the queue.
func (q *queue) take() []change {
	changes := q.changes
	for i := range changes {
		changes[i].metric.queued = 0
	}
	*q = queue{}
	return changes
}

// sortByTime puts changes in the order that a payload must have
// (operational-behavior-data-publish-nbirth-order).
func sortByTime(changes []change) {
	slices.SortStableFunc(changes, func(a, b change) int { return cmp.Compare(a.time, b.time) })
}
