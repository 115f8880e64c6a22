package plant_test

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"sluice/internal/storage/journal"
	"sluice/internal/storage/log"
	"sluice/internal/testing/testbed"
)

func TestAPolledValueIsSavedWithItsEvent(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		name, event string
		defers      bool
		label       int
	}{
		{"in one commit", "points.p.value.changed", true, 1},
		{"as the input of a computed point", "points.double.value.changed", true, 1},
		{"in a store that cannot defer", "points.p.value.changed", false, 1},
		{"that is too large to defer", "points.p.value.changed", true, 40 << 10},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			var word atomic.Int32
			url := testbed.StartModbusScript(t, func(testbed.ModbusRequest) testbed.ModbusReply {
				return testbed.ModbusReply{Word: uint16(word.Load())}
			})
			src := fmt.Sprintf(`points:
  p: {modbus: {url: %q, holding: 0}, every: 10ms, labels: {l: %s}}
  unheard: {modbus: {url: %[1]q, holding: 9}, every: 10ms}
  double: {compute: points.p.value * 2}`, url, strings.Repeat("x", c.label))
			s := openStore(t)
			s.SetPace(log.Pace{Defers: c.defers, CommitEvery: 1}) // With commit_every, a busy store defers too.
			r, events := run(t, s, src), must(s.Log(t.Context(), "events"))(t)
			saved := func(name, want string) bool { return strings.HasPrefix(open(t, s, src).show(name), want+" stale") }
			testbed.Eventually(t, "the first save", func() bool { return saved("p", "0") && saved("unheard", "0") })
			r.Subscribe([]journal.Subscription{{Trigger: "t", Filters: []string{c.event}, Journal: must(journal.Open(t.Context(), events, nil))(t)}})
			testbed.Eventually(t, "the end of the first save", r.Saved)

			before, _ := s.Commits()
			word.Store(1)
			r.await("unheard", "1 good")
			testbed.Eventually(t, "the event", func() bool { return events.Extent().Total == 1 && r.Saved() })
			if after, _ := s.Commits(); c.defers && c.label == 1 && after-before != 1 {
				t.Errorf("the event and its value took %d commits", after-before)
			}
			if !saved("p", "1") || !saved("unheard", "0") {
				t.Errorf("a crash would leave p at %s, and unheard at %s", open(t, s, src).show("p"), open(t, s, src).show("unheard"))
			}
		})
	}
}
