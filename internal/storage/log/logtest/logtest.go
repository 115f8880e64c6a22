// Package logtest owns the tests that every log.Backend must pass.
package logtest

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"sluice/internal/storage/log"
)

// Run tests a backend. fresh makes an empty one, and gives a function that
// opens it; calling that again stands for a restart.
func Run(t *testing.T, fresh func(t *testing.T) (open func() log.Backend)) {
	for name, test := range map[string]func(*testing.T, func() log.Backend){
		"records match a model across trims and restarts": model,
		"a reader is woken by an append":                  wakes,
		"logs written at once keep their own order":       concurrent,
		"dead letters commit with their entry":            letters,
		"metadata and drop go by prefix":                  metadata,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, fresh(t))
		})
	}
}

func must[T any](v T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		check(t, err)
		return v
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func readAll(t *testing.T, l log.Log, from uint64, limit int) (all []log.Record) {
	t.Helper()
	for {
		records := must(l.Read(t.Context(), from, limit))(t)
		if len(records) == 0 {
			return all
		}
		all = append(all, records...)
		from = records[len(records)-1].Seq + 1
	}
}

func model(t *testing.T, open func() log.Backend) {
	source := rand.NewChaCha8([32]byte{1})
	random := rand.New(source)
	l := must(open().Log(t.Context(), "a/b"))(t)
	if e := l.Extent(); e != (log.Extent{First: 1, Next: 1}) {
		t.Fatalf("a new log has extent %+v", e)
	}
	var want []log.Record
	var total uint64
	for step := range 160 {
		switch n := random.IntN(20); {
		case n == 0:
			l = must(open().Log(t.Context(), "a/b"))(t)
		case n < 3 && len(want) > 0:
			drop := random.IntN(len(want) + 1)
			l.Trim(want[0].Seq + uint64(drop))
			want = want[min(drop, len(want)-1):]
		case n < 7 && len(want) > 0:
			from := random.IntN(len(want))
			got := readAll(t, l, want[from].Seq, 1+random.IntN(5000))
			if !slices.EqualFunc(got, want[from:], func(a, b log.Record) bool {
				return a.Seq == b.Seq && a.Total == b.Total && bytes.Equal(a.Data, b.Data)
			}) {
				t.Fatalf("step %d: %d records read from %d differ from the %d appended", step, len(got), want[from].Seq, len(want)-from)
			}
		default:
			data := make([]byte, random.IntN(2000))
			if step%40 == 39 {
				data = make([]byte, 2_500_000)
			}
			_, _ = source.Read(data)
			items, seq := random.IntN(4), l.Extent().Next
			check(t, l.Append(t.Context(), log.Entry{Data: data, Items: items}))
			total += uint64(items)
			want = append(want, log.Record{Seq: seq, Total: total, Data: data})
		}
		if e := l.Extent(); len(want) > 0 && (e.First > want[0].Seq || e.Next != want[len(want)-1].Seq+1 || e.Total != total || e.Bytes <= 0) {
			t.Fatalf("step %d: extent %+v, want records %d to %d with total %d", step, e, want[0].Seq, want[len(want)-1].Seq, total)
		}
	}
}

func wakes(t *testing.T, open func() log.Backend) {
	l := must(open().Log(t.Context(), "a"))(t)
	grown := l.Grown(1)
	select {
	case <-grown:
		t.Fatal("an empty log has grown")
	default:
	}
	check(t, l.Append(t.Context(), log.Entry{Data: []byte("x")}))
	for _, c := range []<-chan struct{}{grown, l.Grown(1)} {
		select {
		case <-c:
		case <-time.After(30 * time.Second):
			t.Fatal("the reader was not woken")
		}
	}
}

func concurrent(t *testing.T, open func() log.Backend) {
	const logs, records = 6, 60
	backend := open()
	var writers sync.WaitGroup
	for i := range logs {
		l := must(backend.Log(t.Context(), fmt.Sprint("log", i)))(t)
		writers.Go(func() {
			for n := range records {
				if err := l.Append(t.Context(), log.Entry{Data: fmt.Append(nil, i, n), Urgent: i == 0}); err != nil {
					t.Error(err)
				}
			}
		})
	}
	writers.Wait()
	backend = open()
	for i := range logs {
		got := readAll(t, must(backend.Log(t.Context(), fmt.Sprint("log", i)))(t), 1, 1<<20)
		if len(got) != records {
			t.Fatalf("log %d has %d records, want %d", i, len(got), records)
		}
		for n, r := range got {
			if string(r.Data) != fmt.Sprint(i, n) {
				t.Fatalf("record %d of log %d is %q", n, i, r.Data)
			}
		}
	}
}

func letters(t *testing.T, open func() log.Backend) {
	ctx, backend := t.Context(), open()
	at := time.Unix(1_700_000_000, 5).UTC()
	l := must(backend.Log(ctx, "a"))(t)
	check(t, l.Append(ctx, log.Entry{Keep: []log.Letter{
		{Trigger: "hot", Time: at, Error: "Not JSON", Topic: "a/1", Call: []byte("1")},
		{Trigger: "hot", Service: "erp", Time: at, Error: "HTTP 400", Topic: "a/2", Call: []byte("2")},
		{Trigger: "cold", Service: "erp", Time: at, Error: "HTTP 404", Topic: "b/3", Call: []byte("3")},
	}}))
	backend = open()
	all := must(backend.Letters(ctx, log.Query{}))(t)
	if len(all) != 3 || !all[1].Time.Equal(at) || all[1].Topic != "a/2" || must(backend.LastLetter(ctx))(t) < all[2].ID {
		t.Fatalf("got %+v", all)
	}
	expect := func(q log.Query, want string) {
		t.Helper()
		var got []byte
		for _, letter := range must(backend.Letters(ctx, q))(t) {
			got = append(got, letter.Call...)
		}
		if string(got) != want {
			t.Errorf("%+v picks %q, want %q", q, got, want)
		}
	}
	expect(log.Query{Trigger: "hot"}, "12")
	expect(log.Query{Service: "erp", Limit: 1}, "2")
	expect(log.Query{Text: "json"}, "1")
	expect(log.Query{Text: "b/"}, "3")
	expect(log.Query{ID: all[1].ID}, "2")
	expect(log.Query{After: all[0].ID, Until: all[1].ID}, "2")

	l = must(backend.Log(ctx, "a"))(t)
	check(t, l.Append(ctx, log.Entry{Release: []uint64{all[0].ID}}))
	if n := must(backend.Purge(ctx, log.Query{Trigger: "cold"}))(t); n != 1 {
		t.Errorf("purged %d, want 1", n)
	}
	for range 2 {
		expect(log.Query{}, "2")
		if hot, cold := backend.Tally("hot"), backend.Tally("cold"); hot.Count != 1 || hot.Bytes <= 0 || cold != (log.Tally{}) {
			t.Errorf("tallies are %+v and %+v", hot, cold)
		}
		backend = open()
		must(backend.Log(ctx, "a"))(t)
	}
}

func metadata(t *testing.T, open func() log.Backend) {
	ctx, backend := t.Context(), open()
	for _, name := range []string{"trigger/a_b/x", "trigger/a_b/y", "trigger/a_bc/x", "trigger/aXb/x"} {
		check(t, backend.SetMetadata(ctx, name, []byte(name)))
		check(t, must(backend.Log(ctx, name))(t).Append(ctx, log.Entry{Data: []byte(name)}))
	}
	check(t, backend.SetMetadata(ctx, "trigger/a_b/y", nil))
	if got := must(backend.Metadata(ctx, "trigger/a_b/"))(t); len(got) != 1 || string(got["trigger/a_b/x"]) != "trigger/a_b/x" {
		t.Errorf("values are %q", got)
	}
	check(t, backend.Drop(ctx, "trigger/a_b/"))
	for range 2 {
		if got := must(backend.Metadata(ctx, "trigger/"))(t); len(got) != 2 {
			t.Errorf("after the drop the values are %q", got)
		}
		for name, next := range map[string]uint64{"trigger/a_b/x": 1, "trigger/a_bc/x": 2, "trigger/aXb/x": 2} {
			if e := must(backend.Log(ctx, name))(t).Extent(); e.Next != next {
				t.Errorf("%s has extent %+v", name, e)
			}
		}
		backend = open()
	}
}
