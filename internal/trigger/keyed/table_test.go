package keyed

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"sluice/internal/wire"
)

type item struct {
	data  []byte
	timer Timer
}

// model is what a table should have for a key.
type model struct {
	data     []byte
	at, turn int
}

type items struct {
	Table[item]
	queue Queue[item]
}

func newItems() *items {
	t := new(items)
	t.Init(Limits{Unpacked: 10, Piece: 4 << 10}, Packing[item]{
		Pack:   func(dst []byte, e *Entry[item]) []byte { return append(dst, e.State.data...) },
		Unpack: func(packed []byte, e *Entry[item], _ bool) { e.State.data = packed },
	})
	t.Order(&t.queue, func(i *item) *Timer { return &i.timer })
	return t
}

func (t *items) store(whole bool) []byte {
	defer t.Compact(0)
	return t.Append(nil, whole, func(dst []byte, e *Entry[item], _ bool) []byte {
		return e.State.timer.Append(wire.AppendBytes(dst, e.State.data), 0)
	})
}

// restarted is a new table with t's whole state.
func (t *items) restarted() *items {
	next := newItems()
	for whole := true; whole || t.Dirty(); whole = false {
		r := wire.NewReader(t.store(whole))
		next.Read(&r, nil, func(e *Entry[item]) {
			e.State.data = bytes.Clone(r.Bytes())
			next.queue.Read(&r, e, &e.State.timer, 0)
		})
		next.Compact(0)
	}
	return next
}

func TestAPackedTableAgreesWithAMapAndFreesItsMemory(t *testing.T) {
	t.Parallel()
	random, table, want := rand.New(rand.NewPCG(1, 2)), newItems(), map[string]model{}
	for turn := range 30_000 {
		key := fmt.Sprint(random.IntN(5000))
		e := table.Get([]byte(key))
		if m, has := want[key]; has != (e != nil) || has && !bytes.Equal(e.State.data, m.data) {
			t.Fatalf("turn %d: key %s has %v, want %v", turn, key, e, m)
		}
		if e == nil {
			e = table.Add(key)
		}
		m := model{bytes.Repeat([]byte{byte(turn)}, random.IntN(3*blockBytes)), random.IntN(2000), turn}
		e.State.data, want[key] = m.data, m
		table.queue.Set(e, &e.State.timer, int64(m.at))
		table.Touch(e)
		switch {
		case turn%7000 == 0:
			table = table.restarted()
		case turn%50 == 0:
			table.queue.First()
			table.store(false)
		}
	}
	slabs := len(table.packed.slabs)
	inOrder := slices.SortedFunc(maps.Keys(want), func(a, b string) int {
		return cmp.Or(want[a].at-want[b].at, want[a].turn-want[b].turn)
	})
	for _, key := range inOrder {
		e := table.queue.First()
		if e.Key != key || !bytes.Equal(e.State.data, want[key].data) {
			t.Fatalf("the first is %v, want key %s with %v", e, key, want[key])
		}
		table.queue.Stop(&e.State.timer)
		table.Remove(e)
		table.store(false)
	}
	if left := len(table.packed.slabs); table.Len() != 0 || table.queue.First() != nil || slabs < 10 || left > 1 {
		t.Errorf("%d keys and %d of %d slabs are left", table.Len(), left, slabs)
	}
}
