// Package keyed owns what the stateful stages of a trigger have in common: a
// table that knows what changed since it was last stored, and a queue of
// deadlines whose order is the same after a restart. A table with many keys holds
// those that are not in use as plain bytes.
package keyed

import (
	"cmp"
	"iter"
	"slices"

	"sluice/internal/wire"
)

// pieceBytes is the usual size from which a whole state goes on in another piece.
const pieceBytes = 512 << 10

// Entry is the state of one key.
type Entry[T any] struct {
	Key   string
	State T

	// slot is one more than the entry's place among the changed, or 0.
	slot   int32
	stored bool
}

// Table holds the state of each key. The zero value is empty, and never packs an entry.
type Table[T any] struct {
	// entries has those that are not packed.
	entries map[string]*Entry[T]
	changed []*Entry[T]
	// removed has the stored form of as many keys as removals says.
	removed  []byte
	removals int
	// unfinished means that Append is amid a whole state. It has yet to write the changed
	// entries, and the packed ones from nextBucket on.
	unfinished bool
	nextBucket int

	limits Limits
	packer[T]
}

// Len is the number of keys.
func (t *Table[T]) Len() int { return len(t.entries) + t.packed.count }

// All yields every entry, in no order, for reading only. An entry is valid until the next
// is yielded, and its key and bytes until the table is next used in another way.
func (t *Table[T]) All() iter.Seq[*Entry[T]] {
	return func(yield func(*Entry[T]) bool) {
		for _, e := range t.entries {
			if !yield(e) {
				return
			}
		}
		for i := range t.packed.chains {
			for record := range each(slices.Clone(t.packed.bucket(i))) {
				if !yield(t.view(record)) {
					return
				}
			}
		}
	}
}

// Get finds the entry of key, or nil. An entry is valid until the next Compact.
func (t *Table[T]) Get(key []byte) *Entry[T] {
	if e := t.entries[string(key)]; e != nil || t.packed.count == 0 {
		return e
	}
	return t.unpack(t.packed.take(key))
}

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
		t.removed = wire.AppendString(t.removed, e.Key)
		t.removals++
	}
}

// Expire takes e out with no record, for a removal that the clock will repeat
// after a restart.
func (t *Table[T]) Expire(e *Entry[T]) {
	delete(t.entries, e.Key)
	t.untouch(e)
}

func (t *Table[T]) untouch(e *Entry[T]) {
	if e.slot == 0 {
		return
	}
	end := len(t.changed) - 1
	last := t.changed[end]
	t.changed[e.slot-1], last.slot = last, e.slot
	t.changed[end], e.slot = nil, 0
	t.changed = t.changed[:end]
}

// Dirty reports whether Append has anything to add.
func (t *Table[T]) Dirty() bool { return len(t.changed)+t.removals > 0 || t.unfinished }

// Writer adds the state of an entry to dst. Unless whole is set, it may leave out what the store has.
type Writer[T any] func(dst []byte, e *Entry[T], whole bool) []byte

// Append adds the changes since the last Append to dst, or else begins to add every entry.
// That stops when dst has the size of a piece. The table then stays Dirty, and the next
// Append goes on with the rest, in the form of changes.
func (t *Table[T]) Append(dst []byte, whole bool, write Writer[T]) []byte {
	t.packed.shrink()
	if whole {
		t.removed, t.removals, t.unfinished, t.nextBucket = nil, 0, true, 0
		for _, e := range t.entries {
			t.Touch(e)
		}
	}
	dst = append(wire.AppendUint(dst, uint64(t.removals)), t.removed...)
	t.removed, t.removals = t.removed[:0], 0
	if cap(t.removed) > pieceBytes {
		t.removed = nil
	}
	if t.unfinished {
		return t.appendPiece(dst, write)
	}
	dst = wire.AppendUint(dst, uint64(len(t.changed)))
	for _, e := range t.changed {
		dst = write(wire.AppendString(dst, e.Key), e, false)
		e.slot, e.stored = 0, true
	}
	clear(t.changed)
	t.changed = t.changed[:0]
	return dst
}

func (t *Table[T]) appendPiece(dst []byte, write Writer[T]) []byte {
	start, count := len(dst), uint64(0)
	put := func(e *Entry[T]) {
		dst = write(wire.AppendString(dst, e.Key), e, true)
		e.stored = true
		count++
	}
	left := func() bool { return len(t.changed) > 0 || t.nextBucket < len(t.packed.chains) }
	for size := cmp.Or(t.limits.Piece, pieceBytes); left() && len(dst) < size; {
		if len(t.changed) > 0 {
			e := t.changed[len(t.changed)-1]
			t.untouch(e)
			put(e)
			continue
		}
		for record := range each(t.packed.bucket(t.nextBucket)) {
			put(t.view(record))
		}
		t.nextBucket++
	}
	t.unfinished = left()
	return slices.Insert(dst, start, wire.AppendUint(nil, count)...)
}

// Read applies what Append wrote. It calls drop for each entry that leaves, and
// read to take the state of each that is new or changed from r.
func (t *Table[T]) Read(r *wire.Reader, drop, read func(*Entry[T])) {
	t.packed.shrink()
	for range r.Count() {
		if e := t.Get(r.Bytes()); e != nil {
			drop(e)
			t.Expire(e)
		}
	}
	for range r.Count() {
		key := r.Bytes()
		if r.Err() != nil {
			return
		}
		e := t.Get(key)
		if e == nil {
			e = t.Add(string(key))
		}
		e.stored = true
		read(e)
	}
}
