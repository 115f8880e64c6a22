package placement

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"pgregory.net/rapid"

	"sluice/internal/storage/jetstream"
	"sluice/internal/testing/natstest"
	"sluice/internal/testing/testbed"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func lone(t *testing.T) jetstream.Config {
	return jetstream.Config{NATS: natstest.Start(t, 1).URLs, Name: "test", Replicas: 1}
}

func connect(t *testing.T, cfg jetstream.Config, node string) *Member {
	t.Helper()
	store, err := jetstream.Connect(&cfg, node, slog.New(slog.DiscardHandler), func(string) {})
	check(t, err)
	t.Cleanup(store.Close)
	return Join(store, node, slog.New(slog.DiscardHandler))
}

// run keeps a member running until the test ends.
func run(t *testing.T, m *Member, works ...Work) *Member {
	m.Offer("config", works)
	var running sync.WaitGroup
	running.Go(func() { _ = m.Run(t.Context()) })
	t.Cleanup(running.Wait)
	return m
}

func holds(t *testing.T, m *Member, work string) {
	t.Helper()
	testbed.Eventually(t, "the lease of "+work, func() bool {
		held, _ := m.Held()
		return held[work]
	})
}

func TestAPlannerThatJoinsLateLearnsWhatOthersOffer(t *testing.T) {
	t.Parallel()
	cfg := lone(t)
	b := run(t, connect(t, cfg, "b"), Work{Name: "only b"})
	holds(t, b, "only b")
	holds(t, run(t, connect(t, cfg, "a"), Work{Name: "only a"}), "only a")
	holds(t, b, "only b")
}

func TestANodeSaysSoWhenNATSHasLostTheStreams(t *testing.T) {
	t.Parallel()
	cfg := lone(t)
	c := connect(t, cfg, "b")
	m := run(t, c, Work{Name: "w"})
	holds(t, m, "w")
	js, err := c.store.Conn().JetStream()
	check(t, err)
	for _, stream := range []string{"KV_sluice-test-leases", "sluice-test-notes"} {
		check(t, js.DeleteStream(stream))
	}
	says := func() bool { _, err := m.Nodes(); return errors.Is(err, jetstream.ErrLost) }
	testbed.Eventually(t, "the reason", says)
	holds(t, run(t, connect(t, cfg, "a"), Work{Name: "other"}), "other")
	testbed.Eventually(t, "the reason, with new streams there", func() bool {
		m.mu.Lock()
		defer m.mu.Unlock()
		return m.metadataFailure == nil && errors.Is(m.leasesFailure, jetstream.ErrLost)
	})
}

func TestWorkIsHandedOverWhenNodesComeAndGo(t *testing.T) {
	t.Parallel()
	cfg := lone(t)
	var mu sync.Mutex
	doing := map[string]map[string]bool{}
	join := func(process, node string) (*Member, func()) {
		m := connect(t, cfg, node)
		m.Offer("config", []Work{{Name: "w1"}, {Name: "w2"}})
		do := func(works map[string]bool) {
			mu.Lock()
			defer mu.Unlock()
			for other, theirs := range doing {
				for work := range works {
					if other != process && theirs[work] {
						t.Errorf("%s and %s both do %s", process, other, work)
					}
				}
			}
			doing[process] = works
		}
		ctx, cancel := context.WithCancel(context.Background())
		var working, running sync.WaitGroup
		quit := make(chan struct{})
		running.Go(func() { _ = m.Run(ctx) })
		working.Go(func() {
			for {
				select {
				case <-m.Changed:
					works, _ := m.Held()
					do(works)
					m.Doing(works)
				case <-quit:
					do(nil)
					return
				}
			}
		})
		leave := sync.OnceFunc(func() {
			close(quit)
			working.Wait()
			cancel()
			running.Wait()
		})
		t.Cleanup(leave)
		return m, leave
	}
	expect := func(a, b int) {
		t.Helper()
		testbed.Eventually(t, fmt.Sprintf("a spread of %d and %d", a, b), func() bool {
			mu.Lock()
			defer mu.Unlock()
			return len(doing["a"]) == a && len(doing["b"]) == b
		})
	}
	_, leave := join("a", "a")
	expect(2, 0)
	join("b", "b")
	expect(1, 1)
	twin, _ := join("twin", "b")
	testbed.Eventually(t, "the clash of names", func() bool {
		_, err := twin.Nodes()
		return err != nil && strings.Contains(err.Error(), "also named b")
	})
	leave()
	expect(0, 2)
}

func TestANodeThatIsDownForADayIsRetiredUntilItReturns(t *testing.T) {
	t.Parallel()
	m := Join(nil, "a", nil)
	live := map[string][]Work{"a": nil}
	dead := func(node string) bool { _, ok := live[node]; return !ok }
	m.table = spread(table{Nodes: []string{"b", "c"}, Down: map[string]int64{"b": time.Now().Add(-25 * time.Hour).Unix()}}, live, dead)
	if nodes, _ := m.Nodes(); !nodes["b"].Retired || nodes["c"].Retired || m.table.Down["c"] == 0 {
		t.Errorf("the nodes are %+v, from %+v", nodes, m.table)
	}
	live["b"] = nil
	m.table = spread(m.table, live, dead)
	if nodes, _ := m.Nodes(); nodes["b"].Retired {
		t.Error("b is still retired")
	}
}

func TestTheSpreadSettlesEvenlyAndThenStays(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		works := []Work{{Name: "shared", Each: true}}
		for i := range rapid.IntRange(0, 12).Draw(t, "works") {
			works = append(works, Work{Name: fmt.Sprint("w", i)})
		}
		parts := rapid.IntRange(0, 7).Draw(t, "partitions")
		for i := range parts {
			works = append(works, Work{Name: fmt.Sprint("p", i), Group: "p"})
		}
		var now table
		for range 4 {
			offers := map[string][]Work{}
			for _, node := range rapid.SliceOfNDistinct(rapid.SampledFrom([]string{"a", "b", "c", "d"}), 1, 4, rapid.ID).Draw(t, "live") {
				offers[node] = works
			}
			for round, moving := 0, true; moving; round++ {
				before := now
				now = spread(now, offers, func(node string) bool { return offers[node] == nil })
				moving = !maps.Equal(before.Leases, now.Leases)
				for name, l := range now.Leases {
					if l.To != "" {
						now.Leases[name] = lease{Holder: l.To}
					}
				}
				if round > 5 {
					t.Fatalf("the spread does not settle: %v", now)
				}
			}
			total, partitions := map[string]int{}, map[string]int{}
			for node := range offers {
				if total[node], partitions[node] = 0, 0; now.Leases[At("shared", node)].Holder != node {
					t.Fatalf("%s does not hold its own: %v", node, now)
				}
			}
			for name, l := range now.Leases {
				if total[l.Holder]++; name[0] == 'p' {
					partitions[l.Holder]++
				}
			}
			gap := func(load map[string]int) int {
				return slices.Max(slices.Collect(maps.Values(load))) - slices.Min(slices.Collect(maps.Values(load)))
			}
			if len(now.Leases) != len(works)-1+len(now.Nodes) || len(total) != len(offers) || gap(total) > 1 || gap(partitions) > 1 {
				t.Fatalf("uneven, or not all held by the living: %v", now)
			}
		}
	})
}

func TestANodeTakesNoWorkWhileAnOlderFormatRuns(t *testing.T) {
	t.Parallel()
	cfg := lone(t)
	a := run(t, connect(t, cfg, "a"), Work{Name: "w"})
	holds(t, a, "w")
	older := connect(t, cfg, "b")
	older.self.Format = 0
	older.Offer("config", []Work{{Name: "w"}})
	ctx, stop := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { _ = older.Run(ctx) })
	t.Cleanup(running.Wait)
	testbed.Eventually(t, "the older node to have the work", func() bool {
		held, _ := a.Held()
		a.Doing(held)
		nodes, _ := a.Nodes()
		return len(held) == 0 && a.Holder("w") == "b" && nodes["b"].Outdated
	})
	stop()
	holds(t, a, "w")
}
