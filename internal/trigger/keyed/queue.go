package keyed

import (
	"container/heap"
	"slices"
	"sort"

	"sluice/internal/wire"
)

// Timer is an entry's place in a Queue. The zero value is in none.
type Timer struct {
	// At is the time by which the queue is ordered.
	At int64
	// turn orders timers with the same At by when they were set.
	turn uint64
	// slot is one more than the index in the heap, or 0.
	slot int
}

// Running reports whether the timer is in a queue.
func (t *Timer) Running() bool { return t.slot != 0 }

func (t *Timer) before(u *Timer) bool { return t.At < u.At || t.At == u.At && t.turn < u.turn }

// Append adds the stored form of t to dst, with its time relative to base.
func (t *Timer) Append(dst []byte, base int64) []byte {
	if !t.Running() {
		return wire.AppendUint(dst, 0)
	}
	return wire.AppendInt(wire.AppendUint(dst, t.turn), t.At-base)
}

// Queue orders entries by a Timer in their state. The zero value is empty.
type Queue[T any] struct {
	heap  timers[T]
	turns uint64
}

// First is the entry with the earliest timer, or nil.
func (q *Queue[T]) First() *Entry[T] {
	if len(q.heap) == 0 {
		return nil
	}
	return q.heap[0].entry
}

// Earliest lists the first n entries in order, in time that depends on n alone.
func (q *Queue[T]) Earliest(n int) []*Entry[T] {
	var list []*Entry[T]
	// Candidates are the children of what is listed, earliest first.
	for candidates := slices.Clone(q.heap[:min(1, len(q.heap))]); len(candidates) > 0 && len(list) < n; {
		next := candidates[0]
		list, candidates = append(list, next.entry), candidates[1:]
		for _, child := range q.heap[min(2*next.slot-1, len(q.heap)):min(2*next.slot+1, len(q.heap))] {
			at := sort.Search(len(candidates), func(i int) bool { return child.before(candidates[i].Timer) })
			candidates = slices.Insert(candidates, at, child)
		}
	}
	return list
}

// Set starts or moves t, which is a timer of e.
func (q *Queue[T]) Set(e *Entry[T], t *Timer, at int64) { q.place(e, t, at, q.turns+1) }

// Move changes the time of a running timer, and keeps its turn.
func (q *Queue[T]) Move(e *Entry[T], t *Timer, at int64) { q.place(e, t, at, t.turn) }

// Stop takes t out, if it is running.
func (q *Queue[T]) Stop(t *Timer) {
	if t.Running() {
		heap.Remove(&q.heap, t.slot-1)
	}
}

// Read sets t, which is a timer of e, from what Timer.Append wrote.
func (q *Queue[T]) Read(r *wire.Reader, e *Entry[T], t *Timer, base int64) {
	if turn := r.Uint(); turn != 0 {
		q.place(e, t, base+r.Int(), turn)
	} else {
		q.Stop(t)
	}
}

func (q *Queue[T]) place(e *Entry[T], t *Timer, at int64, turn uint64) {
	t.At, t.turn, q.turns = at, turn, max(q.turns, turn)
	if !t.Running() {
		q.heap = append(q.heap, timer[T]{t, e})
		t.slot = len(q.heap)
	}
	heap.Fix(&q.heap, t.slot-1)
}

type timer[T any] struct {
	*Timer
	entry *Entry[T]
}

// timers is a heap.Interface.
type timers[T any] []timer[T]

func (h *timers[T]) Len() int           { return len(*h) }
func (h *timers[T]) Less(i, j int) bool { return (*h)[i].before((*h)[j].Timer) }

func (h *timers[T]) Swap(i, j int) {
	s := *h
	s[i], s[j] = s[j], s[i]
	s[i].slot, s[j].slot = i+1, j+1
}

func (h *timers[T]) Push(t any) {
	*h = append(*h, t.(timer[T]))
	(*h)[len(*h)-1].slot = len(*h)
}

func (h *timers[T]) Pop() any {
	end := len(*h) - 1
	(*h)[end].slot = 0
	(*h)[end] = timer[T]{}
	*h = (*h)[:end]
	return nil
}
