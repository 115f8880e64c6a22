package fleet_test

import (
	"fmt"
	"strings"
	"time"

	"sluice/internal/engine"
	"sluice/internal/testing/natstest"
)

// windowsAreTakenOver kills the node that has an open window and a state that has yet to
// hold. Several windows end before another node takes over.
func windowsAreTakenOver(f *fleet) {
	const triggers = `
triggers:
  timed:
    topic: meter
    qos: 2
    decode: json
    stages:
      - time: value.ts
      - state: {set: {seen: (state.seen ?? 0) + 1}}
      - buffer: {every: 400ms, of: value.n * 10, forward: increase}
      - send: {to: db, map: {kind: reason, topic: string(state.seen), n: value}}
      - watch: {raise: value > 0, for: 1s}
      - map: {kind: '"alarm"', topic: string(state.seen), n: "value ? 1 : 0"}
    service: db
`
	f.nats, f.access = natstest.Start(f, 1), ", replicas: 1"
	f.join("a", triggers)
	f.await("a", "the trigger", func(s *engine.Status) bool { return s.Triggers["timed"].State })
	f.join("b", triggers)
	f.await("b", "both nodes", func(s *engine.Status) bool {
		return s.Cluster.Nodes["a"].State && s.Cluster.Nodes["b"].State && s.Triggers["timed"].State
	})
	victim, _ := f.holder("timed/session")

	const step, windows = 100 * time.Millisecond, 6
	start := time.Now().Truncate(4 * step)
	for n := range 4 * windows {
		at := start.Add(time.Duration(n) * step)
		time.Sleep(time.Until(at))
		f.broker.Pub("-q", "2", "-t", "meter", "-m", fmt.Sprintf(`{"ts": %d, "n": %d}`, at.UnixMilli(), n))
		if n == 5 {
			f.await(victim, "the messages so far", func(s *engine.Status) bool { return s.Triggers["timed"].Received == 6 })
			f.nodes[victim].Kill()
		}
	}

	want := []string{"clock 4 30"}
	for window := 2; window <= windows; window++ {
		want = append(want, fmt.Sprintf("clock %d 40", 4*window))
	}
	const rows = "SELECT string_agg(concat_ws(' ', kind, topic, n), ', ' ORDER BY id) FROM $table WHERE "
	f.expect(rows+"kind <> 'alarm'", strings.Join(want, ", "))
	f.expect(rows+"kind = 'alarm'", "alarm 12 1")
}
