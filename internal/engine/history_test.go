package engine_test

import (
	"crypto/rand"
	"database/sql"
	"fmt"
	"math"
	mathrand "math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"sluice/internal/engine"
	"sluice/internal/storage/history"
	"sluice/internal/storage/log"
	"sluice/internal/testing/testbed"
	"sluice/internal/trigger/runner"
)

func always() history.Span { return history.Span{Until: math.MaxInt64} }

// recorded lists what a query picks, two to a page.
func (s *site) recorded(trigger string, q history.Query) (entries []engine.HistoryEntry) {
	s.Helper()
	q.Limit = 2
	if q.Span == (history.Span{}) {
		q.Span = always()
	}
	for after := (engine.HistoryCursor{}); after != nil; {
		page, err := s.History(s.Context(), trigger, q, after)
		check(s.T, err)
		entries, after = append(entries, page.Entries...), page.Next
	}
	return entries
}

func outcomes(entries []engine.HistoryEntry) string {
	var all []string
	for _, e := range entries {
		all = append(all, fmt.Sprintf("%s=%s", e.Message.Payload, e.Outcome))
	}
	return strings.Join(all, " ")
}

func (s *site) idle(trigger string) {
	s.Helper()
	s.await(trigger, "no backlog", func(t engine.TriggerStatus) bool {
		pending := uint64(0)
		for _, d := range t.Services {
			pending += d.Pending
		}
		return t.Backlog+pending == 0
	})
}

// replayed replays the trigger hot to the service again.
func (s *site) replayed(span history.Span) (state runner.Recomputation) {
	s.Helper()
	_, err := s.Recompute(s.Context(), "hot", "again", span)
	check(s.T, err)
	return s.finishedReplay()
}

func (s *site) finishedReplay() (state runner.Recomputation) {
	s.Helper()
	testbed.Eventually(s, "the replay to end", func() bool {
		state, _ = s.Recomputation(s.Context(), "hot")
		return state.State == runner.Done
	})
	return state
}

func TestHistorySaysWhatBecameOfEachMessageThen(t *testing.T) {
	t.Parallel()
	const sums = "triggers: {all: {topic: b, service: out}, sums: {topic: a/+, decode: integer, where: value > 0, buffer: {size: 2, forward: sum}, service: out}}"
	s := newSite(t, "")
	s.start(local + out + sums)
	s.publish("local", "a/1", "1", "0", "x")
	s.publish("local", "b", "Other")
	s.publish("local", "a/2", "2", "4")
	s.idle("sums")
	s.idle("all")
	s.start(local + out + strings.Replace(sums, "service: out}}", "service: out, enabled: true}}", 1))
	check(t, s.Control(t.Context(), "sums", "suspend"))
	s.publish("local", "a/2", "5")

	all := s.recorded("", history.Query{})
	for got, want := range map[string]string{
		outcomes(all): "1=buffered 0=filtered x=dead Other=called 2=called 4=buffered 5=waiting",
		outcomes(s.recorded("sums", history.Query{Topic: "+/2", Newest: true})):                            "5=waiting 4=buffered 2=called",
		outcomes(s.recorded("", history.Query{Text: "oTH"})):                                               "Other=called",
		outcomes(s.recorded("", history.Query{Span: history.Span{From: all[1].Time, Until: all[3].Time}})): "0=filtered x=dead",
	} {
		if got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
	first, err := s.HistoryDetail(t.Context(), all[0].ID())
	check(t, err)
	if len(first.Calls) != 1 || string(first.Calls[0].Value.Data) != "3" || first.Calls[0].Deliveries[0] != (engine.CallDelivery{Service: "out", State: "delivered"}) {
		t.Fatalf("the first message has the calls %+v", first.Calls)
	}
	result, err := s.HistoryDetail(t.Context(), first.Calls[0].ID.String())
	check(t, err)
	if len(result.Messages) != 2 || result.Messages[0].ID() != all[0].ID() || result.Messages[1].ID() != all[4].ID() {
		t.Errorf("the result leads to %+v", result.Messages)
	}
	if all[1].Stage != "where" || !strings.HasPrefix(all[2].Error, "decode: ") {
		t.Errorf("the filtered and the dead message are %+v", all[1:3])
	}
}

func TestACallThatWasGivenUpStaysSoInTheHistory(t *testing.T) {
	t.Parallel()
	s := newSite(t, "")
	s.out.setDown(true)
	s.start(local + "services: {out: {go: {}, max_age: 1ms}}\n" + hot)
	s.publish("local", "a/1", "1")
	s.await("hot", "a dead letter", func(t engine.TriggerStatus) bool { return t.Dead == 1 && t.Services["out"].Pending == 0 })
	_, err := s.Purge(t.Context(), log.Query{})
	check(t, err)
	testbed.Eventually(t, "the call to show as dead", func() bool {
		detail, err := s.HistoryDetail(t.Context(), "hot:1")
		return err == nil && detail.Calls[0].Deliveries[0].State == "dead" && strings.Contains(detail.Calls[0].Deliveries[0].Error, "max_age")
	})
}

func TestDiffCountsWhatAnEditWouldChange(t *testing.T) {
	t.Parallel()
	config := func(stages string) string {
		return local + out + "triggers: {hot: {topic: a/+, decode: integer, service: out, " + stages + "}}"
	}
	s := newSite(t, "")
	s.start(config("where: value > 1, map: '[id, min(value, 3)]'"))
	s.publish("local", "a/1", "1", "2", "3", "4", "5", "6")
	s.idle("hot")
	diffs, err := s.Diff(t.Context(), s.parse(config(`where: value != 2, map: "[id, value == 6 ? number(topic) : value]"`)), "", always())
	check(t, err)
	if d := diffs[0]; fmt.Sprint(d.Messages, d.Same, d.Changed, d.Added, d.Removed, d.Dead) != "6 1 2 1 2 1" || d.Examples[0].Message != "hot:1" {
		t.Errorf("the diff is %+v", d)
	}
	if len(s.out.got()) != 5 {
		t.Errorf("the diff has called a service: %q", s.out.got())
	}
}

// For drawn configs and traffic, with restarts in it, a diff against the same config is
// empty, and a replay from any message on gives what the live run gave from there.
func TestAReplayGivesWhatTheLiveRunGave(t *testing.T) {
	t.Parallel()
	stages := []string{
		"where: value % 5 != 0", "dedupe: {by: value, within: 1h}", "buffer: {size: 3, by: topic, forward: sum}",
		`state: {by: topic, set: {n: "(state.n ?? 0) + value"}}}, {map: state.n`, "watch: {by: topic, of: value % 3}", "each: '[value, value + 7]'",
		"send: {to: seen, when: value % 4 == 0}}, {map: value + (points.seen.value ?? 0)",
	}
	var compared atomic.Int64
	t.Cleanup(func() {
		if compared.Load() < 40 {
			t.Errorf("only %d results were compared", compared.Load())
		}
	})
	for seed := range uint64(6) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			r, drawn := mathrand.New(mathrand.NewPCG(seed, 19)), ""
			for _, i := range r.Perm(len(stages))[:3] {
				drawn += "{" + stages[i] + "}, "
			}
			config := local + "points: {seen: {}}\nservices: {out: {go: {}}, seen: {point: {set: {seen: value}}}, again: {file: {path: again.txt}}}\n" +
				"triggers: {hot: {topic: a/+, decode: integer, service: out, stages: [" + drawn + "]}}"
			s := newSite(t, "")
			s.start(config)
			span, before := always(), 0
			for i, from := 0, r.IntN(40); i < 60; i++ {
				if i == from {
					s.idle("hot")
					span.From, before = time.Now().UnixNano(), len(s.out.got())
				}
				s.publish("local", fmt.Sprint("a/", r.IntN(3)), fmt.Sprint(r.IntN(50)))
				if r.IntN(25) == 0 {
					s.start(config)
				}
			}
			s.idle("hot")
			live := s.out.got()
			compared.Add(int64(len(live) - before))
			diffs, err := s.Diff(t.Context(), s.parse(config), "hot", span)
			check(t, err)
			if d := diffs[0]; d.Changed+d.Added+d.Removed+d.Dead > 0 || d.Same < uint64(len(live)-before) {
				t.Errorf("%s\nthe diff is %+v", drawn, d)
			}
			s.replayed(span)
			if got := s.lines("again.txt"); !slices.Equal(got, live[before:]) || len(s.out.got()) != len(live) {
				t.Errorf("%s\nthe replay gave %v\nand the live run %v", drawn, got, live[before:])
			}
		})
	}
}

func TestAReplayGoesOnAfterARestartAndCanBeCancelled(t *testing.T) {
	t.Parallel()
	const config = local + "points: {p: {}}\nservices: {out: {go: {}}, again: {file: {path: dir/x}}, set: {point: {set: {p: value}}}}\n" + hot
	s := newSite(t, "")
	s.blocked()
	s.start(config)
	s.publish("local", "a/1", "1", "2", "3")
	if _, err := s.Recompute(t.Context(), "hot", "set", always()); err == nil || !strings.Contains(err.Error(), "must never") {
		t.Errorf("a replay to a point service gave %v", err)
	}
	for range 2 {
		_, err := s.CancelRecomputation(t.Context(), "hot")
		check(t, err)
		_, err = s.Recompute(t.Context(), "hot", "again", always())
		check(t, err)
	}
	if _, err := s.Recompute(t.Context(), "hot", "again", always()); err == nil {
		t.Error("a second replay was started beside the first")
	}
	s.stop()
	check(t, os.Remove(filepath.Join(s.dir, "dir")))
	s.start(config)
	if state := s.finishedReplay(); state.Delivered != 3 || !slices.Equal(s.lines("dir/x"), []string{`"1"`, `"2"`, `"3"`}) {
		t.Errorf("the replay is %+v, and wrote %v", state, s.lines("dir/x"))
	}
}

func TestAReplayLeavesOutAWindowThatTheHistoryDoesNotCover(t *testing.T) {
	t.Parallel()
	config := func(forward string) string {
		return local + "services: {out: {go: {}}, again: {file: {path: again.txt}}}\n" +
			"triggers: {hot: {topic: a, decode: integer, buffer: {every: 400ms, forward: " + forward + "}, service: out}}"
	}
	s := newSite(t, "")
	s.start(config("sum"))
	s.publish("local", "a", "1")
	s.expect("1")
	for len(s.recorded("hot", history.Query{})) < 2 || s.out.got()[len(s.out.got())-1] != "30" { // until both are in one window
		s.publish("local", "a", "10")
		s.idle("hot")
		check(t, s.PurgeHistory(t.Context(), "hot", always()))
		s.publish("local", "a", "20")
		s.await("hot", "the window", func(t engine.TriggerStatus) bool { return t.Backlog+t.Buffered == 0 })
		s.publish("local", "a", "30")
		s.await("hot", "the next window", func(t engine.TriggerStatus) bool { return t.Backlog+t.Buffered == 0 })
		s.idle("hot")
	}
	s.reload(config("maximum"))
	state := s.replayed(always())
	if got := s.lines("again.txt"); !slices.Equal(got, []string{"30"}) || !strings.Contains(strings.Join(state.Notes, " "), "does not cover") {
		t.Errorf("the replay wrote %v, and is %+v", got, state)
	}
}

// stored reports whether the store, or a backup of it, has a record that holds text.
func (s *site) stored(text string, withHistory bool) bool {
	s.Helper()
	path := filepath.Join(s.TempDir(), "backup")
	check(s.T, s.Backup(s.Context(), path, withHistory))
	content, err := os.ReadFile(path)
	check(s.T, err)
	return strings.Contains(string(content), text)
}

// noise is a payload that compression leaves as it is, and that is a record of its own.
func noise() string {
	var b strings.Builder
	for b.Len() < 8<<10 {
		b.WriteString(rand.Text())
	}
	return b.String()
}

func TestPurgeAndBackup(t *testing.T) {
	t.Parallel()
	s := newSite(t, "")
	s.start(local + out + hot)
	payloads := []string{noise(), noise(), noise(), noise(), noise()}
	for _, payload := range payloads {
		s.publish("local", "a/1", payload)
		s.idle("hot")
	}
	has := func(i int, withHistory bool) bool {
		return s.stored(payloads[i][100:116], withHistory) || s.stored(payloads[i][200:216], withHistory)
	}
	testbed.Eventually(t, "a backup to lack the old messages", func() bool { return !has(3, false) })
	if !has(1, true) {
		t.Error("a backup with history lacks an old message")
	}
	all := s.recorded("hot", history.Query{})
	check(t, s.PurgeHistory(t.Context(), "hot", history.Span{From: all[1].Time, Until: all[3].Time}))
	s.start(local + out + hot)
	left := s.recorded("hot", history.Query{})
	if len(left) != 3 || left[1].Number != 4 || left[1].Outcome != history.Called || has(1, true) || has(2, true) || !has(0, true) {
		t.Errorf("after the purge %d messages are left", len(left))
	}
}

func TestHistoryKeepsToItsLimits(t *testing.T) {
	t.Parallel()
	for name, limit := range map[string]string{"disk": "history: {disk: 100KiB}\n", "age": "history: {keep: 100ms}\n", "the backlogs' limit": "limits: {disk: 1MiB}\n", "off": "history: false\n"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t, "")
			s.start(local + limit + out + "triggers: {hot: {topic: a, service: out}, quiet: {topic: b, service: out}}")
			s.publish("local", "b", "rare")
			for range 100 {
				s.publish("local", "a", noise())
			}
			s.idle("hot")
			most := int64(100 << 10)
			if name == "the backlogs' limit" {
				most = 1 << 20
			}
			testbed.Eventually(t, "the history to shrink", func() bool { return s.Status().Store.History <= most })
			if got := outcomes(s.recorded("", history.Query{Topic: "b"})); name == "disk" && got != "rare=called" || name == "off" && got != "" {
				t.Errorf("the quiet trigger has %q", got)
			}
		})
	}
}

func TestADamagedRecordCostsOnlyItsOwnMessages(t *testing.T) {
	t.Parallel()
	const config = local + "services: {out: {go: {}}, again: {file: {path: again.txt}}}\ntriggers: {hot: {topic: a, map: len(payload) > 0, service: out}}"
	s := newSite(t, "")
	s.start(config)
	s.publish("local", "a", noise(), noise(), noise(), noise())
	s.idle("hot")
	s.stop()
	db, err := sql.Open("sqlite", filepath.Join(s.dir, "sluice-data", "sluice.db"))
	check(t, err)
	_, err = db.ExecContext(t.Context(), `UPDATE records SET data = zeroblob(9000) WHERE total = 2 AND length(data) > 8000
		AND key >> 44 = (SELECT id FROM logs WHERE name = 'trigger/hot/journal')`)
	check(t, err)
	check(t, db.Close())
	s.start(config)
	page, err := s.History(t.Context(), "hot", history.Query{Span: always(), Limit: 10}, nil)
	if err != nil || len(page.Entries) != 3 || page.Damaged != 1 {
		t.Errorf("%d messages and %d damaged records: %v", len(page.Entries), page.Damaged, err)
	}
	if state := s.replayed(always()); state.Delivered != 3 || !strings.Contains(strings.Join(state.Notes, " "), "damaged") {
		t.Errorf("the replay is %+v", state)
	}
}
