package keyed

import (
	"cmp"
	"maps"
	"slices"
	"unsafe"

	"sluice/internal/wire"
)

const (
	// Using a packed entry takes about half a microsecond more. So a table packs none until it
	// has mostUnpacked keys, or they take about unpackedBytes.
	mostUnpacked  = 1 << 17
	unpackedBytes = 48 << 20
	// entryOverhead is about what an unpacked entry takes in the map, in queues and by rounding.
	entryOverhead = 80
	// packAt is how many entries of a larger table may be unpacked before all are packed again.
	// The keys that are in constant use thus seldom are.
	packAt = 1 << 12
	// LargestPacked is the size of data above which an entry is not worth packing.
	LargestPacked = 4 << 10
)

// Packing says how a table turns the state of an entry into bytes and back. The table
// itself keeps the key and the timers.
type Packing[T any] struct {
	// Pack adds the state of an entry, which has not changed since it was stored, to dst.
	// It gives nil for an entry that is to stay as it is.
	Pack func(dst []byte, e *Entry[T]) []byte
	// Unpack sets the state of a new entry, which may point into packed. Unless live is set,
	// the entry is only read, and is not in the table.
	Unpack func(packed []byte, e *Entry[T], live bool)
}

// packer is the part of a Table that packs entries. The record of one is its key, its timer
// in each queue, and its state.
type packer[T any] struct {
	packing Packing[T]
	queues  []*Queue[T]
	packed  records
	// kept is how many entries the last Compact left unpacked, and most the most that the map has held.
	kept, most int

	// viewed and record are scratch space.
	viewed *Entry[T]
	record []byte
}

// Init lets a new table pack its entries. Each queue that orders them must then be given to Order.
func (t *Table[T]) Init(limits Limits, packing Packing[T]) { t.limits, t.packing = limits, packing }

// Order says that q orders the table's entries, by the timer that timer picks from a state.
func (t *Table[T]) Order(q *Queue[T], timer func(*T) *Timer) {
	q.table, q.timer, q.index = t, timer, len(t.queues)
	t.queues = append(t.queues, q)
}

// Footprint is about the memory that the entries would take unpacked, without what they point to.
func (t *Table[T]) Footprint() int { return t.Len() * (int(unsafe.Sizeof(Entry[T]{})) + entryOverhead) }

// Compact packs the entries if there are many. bytes is about the memory that they would point to
// if none were packed. It follows Append or Read, at a time when the stage holds on to no entry.
func (t *Table[T]) Compact(bytes int) {
	unpacked := cmp.Or(t.limits.Unpacked, mostUnpacked)
	few := t.Len() <= unpacked && t.Footprint()+bytes <= unpackedBytes
	if few || t.Dirty() || len(t.entries) < 2*t.kept+min(packAt, unpacked) {
		return
	}
	for _, e := range t.entries {
		t.Pack(e)
	}
	t.kept = len(t.entries)
}

// Pack packs one entry, which has not changed since it was stored, as Compact would.
func (t *Table[T]) Pack(e *Entry[T]) {
	if t.packed.crowded() {
		t.packed.grow()
		for _, q := range t.queues {
			q.bounds.grow()
		}
	}
	t.most = max(t.most, len(t.entries))
	t.pack(e)
	if t.most > 4*packAt && len(t.entries) < t.most/16 {
		t.shrink()
	}
}

// shrink frees the space that many unpacked entries have left behind.
func (t *Table[T]) shrink() {
	t.entries, t.changed, t.most = maps.Collect(maps.All(t.entries)), slices.Clone(t.changed), len(t.entries)
	for _, q := range t.queues {
		q.heap = slices.Clone(q.heap)
	}
}

func (t *Table[T]) pack(e *Entry[T]) {
	record := wire.AppendString(t.record[:0], e.Key)
	for _, q := range t.queues {
		record = q.appendPacked(record, q.timer(&e.State))
	}
	record = t.packing.Pack(record, e)
	if record == nil {
		return
	}
	t.record = record
	bucket := t.packed.put(record)
	for _, q := range t.queues {
		if timer := q.timer(&e.State); timer.Running() {
			q.bounds.lower(bucket, len(t.packed.chains), timer.due())
			q.Stop(timer)
		}
	}
	delete(t.entries, e.Key)
}

// unpack makes an entry of a record that was taken out, or gives nil for none.
func (t *Table[T]) unpack(record []byte) *Entry[T] {
	if record == nil {
		return nil
	}
	r := wire.NewReader(record)
	e := t.Add(r.String())
	e.stored = true
	for _, q := range t.queues {
		q.Read(&r, e, q.timer(&e.State), q.base)
	}
	if t.unfinished {
		t.Touch(e)
	}
	t.packing.Unpack(r.Rest(), e, true)
	return e
}

// view gives a record as an entry for reading, which is valid until the next.
func (t *Table[T]) view(record []byte) *Entry[T] {
	if t.viewed == nil {
		t.viewed = new(Entry[T])
	}
	e, r := t.viewed, wire.NewReader(record)
	*e = Entry[T]{Key: r.String()}
	for _, q := range t.queues {
		if due := q.readPacked(&r); due != never {
			*q.timer(&e.State) = Timer{At: due.at, turn: due.turn, slot: -1}
		}
	}
	t.packing.Unpack(r.Rest(), e, false)
	return e
}

// Update calls change for every entry, in no order. It may change the entry's state and
// timers, but must not use the table.
func (t *Table[T]) Update(change func(*Entry[T])) {
	for _, e := range t.entries {
		change(e)
	}
	for i := range t.packed.chains {
		for record := range each(slices.Clone(t.packed.empty(&t.packed.chains[i]))) {
			e := t.unpack(record)
			change(e)
			t.pack(e)
		}
	}
}
