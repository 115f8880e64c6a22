// Package keyed owns what the stateful stages of a trigger have in common: a
// table that knows what changed since it was last stored, and a queue of
// deadlines whose order is the same after a restart.
package keyed

import (
	"iter"
	"maps"
	"strings"

	"sluice/internal/wire"
)

// Entry is the state of one key.
type Entry[T any] struct {
	Key   string
	State T

	// slot is one more than the entry's place among the changed, or 0.
	slot   int32
	stored bool
}

// Table holds the state of each key. The zero value is empty.
type Table[T any] struct {
	entries map[string]*Entry[T]
	changed []*Entry[T]
	removed []string
}

// Len is the number of keys.
func (t *Table[T]) Len() int { return len(t.entries) }

// All yields every entry, in no order.
func (t *Table[T]) All() iter.Seq[*Entry[T]] { return maps.Values(t.entries) }

// Get finds the entry of key, or nil.
func (t *Table[T]) Get(key []byte) *Entry[T] { return t.entries[string(key)] }

// Add makes an entry for a key that has none.
func (t *Table[T]) Add(key string) *Entry[T] {
	if t.entries == nil {
		t.entries = map[string]*Entry[T]{}
	}
	e := &Entry[T]{Key: key}
	t.entries[key] = e
	return e
}

// Touch records that e is new or has changed.
func (t *Table[T]) Touch(e *Entry[T]) {
	if e.slot == 0 {
		t.changed = append(t.changed, e)
		e.slot = int32(len(t.changed))
	}
}

// Remove takes e out, and records that if it was ever stored.
func (t *Table[T]) Remove(e *Entry[T]) {
	t.Expire(e)
	if e.stored {
		t.removed = append(t.removed, e.Key)
	}
}

// Expire takes e out with no record, for a removal that the clock will repeat
// after a restart.
func (t *Table[T]) Expire(e *Entry[T]) {
	delete(t.entries, e.Key)
	if e.slot == 0 {
		return
	}
	end := len(t.changed) - 1
	last := t.changed[end]
	t.changed[e.slot-1], last.slot = last, e.slot
	t.changed[end], e.slot = nil, 0
	t.changed = t.changed[:end]
}

// Dirty reports whether anything changed since Append.
func (t *Table[T]) Dirty() bool { return len(t.changed)+len(t.removed) > 0 }

// Append adds the changes since the last Append to dst, or else every entry.
// The state of an entry is written by write.
func (t *Table[T]) Append(dst []byte, whole bool, write func([]byte, *Entry[T]) []byte) []byte {
	put := func(e *Entry[T]) {
		dst = write(wire.AppendString(dst, e.Key), e)
		e.slot, e.stored = 0, true
	}
	if whole {
		dst = wire.AppendUint(wire.AppendUint(dst, 0), uint64(len(t.entries)))
		for _, e := range t.entries {
			put(e)
		}
	} else {
		dst = wire.AppendUint(dst, uint64(len(t.removed)))
		for _, key := range t.removed {
			dst = wire.AppendString(dst, key)
		}
		dst = wire.AppendUint(dst, uint64(len(t.changed)))
		for _, e := range t.changed {
			put(e)
		}
	}
	clear(t.changed)
	clear(t.removed)
	t.changed, t.removed = t.changed[:0], t.removed[:0]
	return dst
}

// Read applies what Append wrote. It calls drop for each entry that leaves, and
// read to take the state of each that is new or changed from r.
func (t *Table[T]) Read(r *wire.Reader, drop, read func(*Entry[T])) {
	for range r.Count() {
		if e := t.entries[r.String()]; e != nil {
			drop(e)
			t.Expire(e)
		}
	}
	for range r.Count() {
		key := r.String()
		if r.Err() != nil {
			return
		}
		e := t.entries[key]
		if e == nil {
			e = t.Add(strings.Clone(key))
		}
		e.stored = true
		read(e)
	}
}
