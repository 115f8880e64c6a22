package keyed

import (
	"container/heap"

	"sluice/internal/wire"
)

// Timer is an entry's place in a Queue. The zero value is in none.
type Timer struct {
	// At is the time by which the queue is ordered.
	At int64
	// turn orders timers with the same At by when they were set.
	turn uint64
	// slot is one more than the index in the heap, or 0. It is negative in an entry that is only read.
	slot int
}

// Running reports whether the timer is in a queue.
func (t *Timer) Running() bool { return t.slot != 0 }

func (t *Timer) due() due { return due{t.At, t.turn} }

// Append adds the stored form of t to dst, with its time relative to base.
func (t *Timer) Append(dst []byte, base int64) []byte {
	if !t.Running() {
		return wire.AppendUint(dst, 0)
	}
	return wire.AppendInt(wire.AppendUint(dst, t.turn), t.At-base)
}

// Queue orders entries by a Timer in their state. The zero value is empty.
type Queue[T any] struct {
	// heap has the timers of the entries that are not packed.
	heap  timers[T]
	turns uint64

	// The other fields are for a table that packs entries. index is the queue's place among
	// its queues, and the times of packed timers are relative to base.
	table  *Table[T]
	timer  func(*T) *Timer
	index  int
	base   int64
	bounds bounds
}

// First is the entry with the earliest timer, or nil.
func (q *Queue[T]) First() *Entry[T] {
	for len(q.heap) == 0 || q.bounds.earliest().before(q.heap[0].due()) {
		if q.bounds.earliest() == never {
			return nil
		}
		q.correctEarliest()
	}
	return q.heap[0].entry
}

// correctEarliest moves the earliest bound on. If a packed timer is at it, its entry is unpacked.
func (q *Queue[T]) correctEarliest() {
	t, bucket := q.table, q.bounds.first()
	first, second := never, never
	var firstKey []byte
	for record := range each(t.packed.bucket(bucket)) {
		r := wire.NewReader(record)
		key := r.Bytes()
		for range q.index {
			q.readPacked(&r)
		}
		switch d := q.readPacked(&r); {
		case d.before(first):
			first, second, firstKey = d, first, key
		case d.before(second):
			second = d
		}
	}
	if first != q.bounds.earliest() {
		q.bounds.set(bucket, first)
		return
	}
	q.bounds.set(bucket, second)
	t.Get(firstKey) // which reads the same bucket, so the key stays valid
}

func (q *Queue[T]) appendPacked(dst []byte, t *Timer) []byte {
	if len(q.bounds) == 0 {
		q.base = t.At
	}
	return t.Append(dst, q.base)
}

func (q *Queue[T]) readPacked(r *wire.Reader) due {
	if turn := r.Uint(); turn != 0 {
		return due{q.base + r.Int(), turn}
	}
	return never
}

// Earliest lists the first n entries in order.
func (q *Queue[T]) Earliest(n int) []*Entry[T] {
	var taken []timer[T]
	for len(taken) < n && q.First() != nil {
		taken = append(taken, q.heap[0])
		q.Stop(q.heap[0].Timer)
	}
	list := make([]*Entry[T], len(taken))
	for i, t := range taken {
		list[i] = t.entry
		q.Move(t.entry, t.Timer, t.At)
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
func (h *timers[T]) Less(i, j int) bool { return (*h)[i].due().before((*h)[j].due()) }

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
