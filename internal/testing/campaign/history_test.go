//go:build linux

package campaign_test

import (
	"crypto/rand"
	"database/sql"
	"encoding/json"
	"flag"
	"fmt"
	"path/filepath"
	"slices"
	"testing"

	"sluice/internal/api"
	"sluice/internal/mqtt"
	"sluice/internal/testing/testbed"
)

var historyMiB = flag.Int("history", 0, "the history's limit in TestAFullHistoryStaysFlat, in MiB")

// Traffic with kills in it is replayed, with kills in that too.
func TestAKilledReplayWritesEachRowOfTheLiveRunOnce(t *testing.T) {
	heavy(t)
	random := seeded(t)
	stages := []string{"where: value % 5 != 0", "dedupe: {by: value % 150, within: 1h}", "watch: {by: topic, of: value % 3}",
		`state: {by: topic, set: {n: "(state.n ?? 0) + value"}}}, {map: state.n`}
	drawn := random.Perm(len(stages))
	s := testbed.StartSluice(t, fmt.Sprintf(`
broker: {listen: "mqtt://127.0.0.1:0"}
triggers:
  sums:
    topic: in/+
    decode: integer
    stages: [{%s}, {%s}, {buffer: {size: 2, by: topic, forward: sum}}, {map: {topic: topic, n: value}}]
    service: live
services:
  live: {sql: {url: "sqlite:rows.db", table: live}}
  again: {sql: {url: "sqlite:rows.db", table: again}, rate: 20/s}
`, stages[drawn[0]], stages[drawn[1]]))
	restart := func() {
		s.Kill()
		s.Start()
		s.WaitReady()
	}
	for round := range 3 {
		w, _ := dial(t, s, mqtt.Connect{ClientID: "sensor"})
		for i := range 60 {
			w.tell(fmt.Sprint("in/", random.IntN(3)), fmt.Sprint(60*round+i))
		}
		restart()
	}
	testbed.Eventually(t, "the live run to finish", func() bool {
		now := status(s)
		return now.Triggers["sums"].Backlog+now.Services["live"].Pending == 0
	})
	db, err := sql.Open("sqlite", filepath.Join(s.Dir, "rows.db"))
	must(t, err)
	defer db.Close()
	rows := func(table string) (count int, all string) {
		// The table is missing until its first row.
		_ = db.QueryRowContext(t.Context(), "SELECT count(*), group_concat(topic || ' ' || n) FROM "+table).Scan(&count, &all)
		return count, all
	}
	count, live := rows("live")
	var diffs []api.Diff
	must(t, json.Unmarshal([]byte(s.Command("diff", "--json")), &diffs))
	if d := diffs[0]; d.Messages != 180 || d.Same != uint64(count) || len(d.Examples) > 0 || count < 30 {
		t.Fatalf("the live run wrote %d rows, and the diff is %+v", count, d)
	}

	replaying := make(chan struct{})
	go func() {
		defer close(replaying)
		s.Try("replay", "sums", "--to", "again") // It fails at the first kill.
	}()
	for kill := range 3 {
		testbed.Eventually(t, "more rows", func() bool { written, _ := rows("again"); return written > kill*count/4 })
		s.Kill()
		<-replaying
		restart()
	}
	s.Command("replay", "sums", "--follow")
	if _, again := rows("again"); again != live {
		t.Errorf("the replay wrote\n%s\nand the live run\n%s", again, live)
	}
}

// TestAFullHistoryStaysFlat sends twelve times the history's limit.
func TestAFullHistoryStaysFlat(t *testing.T) {
	if *historyMiB == 0 {
		t.Skip("it needs a limit, as in -history 64")
	}
	s := &site{t: t, sluice: testbed.StartSluice(t, fmt.Sprintf(`
broker: {listen: "mqtt://127.0.0.1:0"}
history: {disk: %dMiB}
triggers:
  sizes: {topic: in/+, buffer: {size: 10, by: topic, of: len(payload), forward: sum}, service: lines}
  plain: {topic: in/0, map: len(payload), service: lines}
services:
  lines: {file: {path: lines.txt}}
`, *historyMiB))}
	w, _ := dial(t, s.sluice, mqtt.Connect{ClientID: "sensor"})
	const window, size = 64, 1 << 10
	var disk, resident []float64
	for range 12 {
		for range *historyMiB << 20 / size / window {
			for i := range uint16(window) {
				p := packet(i+1, 1, fmt.Sprint("in/", i%8), "")
				p.Payload = make([]byte, size)
				_, _ = rand.Read(p.Payload) // It cannot fail.
				w.send(&p)
			}
			for range window {
				w.expect(mqtt.PUBACK)
			}
		}
		disk = append(disk, float64(dirSize(t, s.sluice.Data))/(1<<20))
		resident = append(resident, s.metric("process_resident_memory_bytes")/(1<<20))
	}
	for name, samples := range map[string][]float64{"data directory": disk, "resident": resident} {
		t.Logf("%s MiB after each round: %.0f", name, samples)
		if slices.Min(samples[9:]) > 1.1*slices.Max(samples[:5]) {
			t.Errorf("%s grew", name)
		}
	}
	t.Log(s.sluice.Command("diff"))
}
