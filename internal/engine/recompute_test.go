package engine_test

import (
	"database/sql"
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"sluice/internal/storage/history"
	"sluice/internal/testing/testbed"
)

const again = "services: {out: {go: {}}, again: {file: {path: again.txt}}}\n"

func TestADiffNamesTheTriggersThatItCouldNotCompare(t *testing.T) {
	t.Parallel()
	const triggers = local + out + "triggers:\n  kept: {topic: a, service: out}\n  unkept: {topic: b, history: false, service: out}\n"
	s := newSite(t, "")
	s.start(triggers)
	diffs, err := s.Diff(t.Context(), s.parse(triggers+"  fresh: {topic: c, service: out}"), "", always())
	check(t, err)
	notes := map[string]string{}
	for _, d := range diffs {
		notes[d.Trigger] = strings.Join(d.Notes, " ")
	}
	if len(diffs) != 3 || notes["kept"] != "" || !strings.Contains(notes["unkept"], "keeps no history") || !strings.Contains(notes["fresh"], "is new") {
		t.Errorf("the notes are %q", notes)
	}
}

// amidRecord publishes until a message shares its record with the one before, and gives the history from that on.
func (s *site) amidRecord() (rest []string, arrival int64) {
	s.Helper()
	testbed.Eventually(s, "two messages in one record", func() bool {
		var publishing sync.WaitGroup
		for n := range 20 {
			publishing.Go(func() { s.publish("local", "a", fmt.Sprint(n)) })
		}
		publishing.Wait()
		all := s.recorded("hot", history.Query{})
		for i := 1; i < len(all) && rest == nil; i++ {
			if all[i].Time == all[i-1].Time+1 {
				arrival = all[i].Time
				for _, e := range all[i:] {
					rest = append(rest, string(e.Message.Payload))
				}
			}
		}
		return rest != nil
	})
	return rest, arrival
}

func TestARangeMayStartAtAnyMessageOfARecord(t *testing.T) {
	t.Parallel()
	s := newSite(t, "")
	s.start(local + again + "triggers: {hot: {topic: a, decode: integer, service: out}}")
	rest, arrival := s.amidRecord()
	span := history.Span{From: arrival, Until: math.MaxInt64}
	s.replayed(span)
	if got := s.lines("again.txt"); !slices.Equal(got, rest) {
		t.Errorf("the replay wrote %v, and not %v", got, rest)
	}
	check(t, s.PurgeHistory(t.Context(), "hot", span))
	if left := s.recorded("hot", history.Query{Span: span}); len(left) > 0 {
		t.Errorf("the purge has left %s", outcomes(left))
	}
}

func TestResultsThatStartLateForWantOfStateSaySo(t *testing.T) {
	t.Parallel()
	const config = local + again + "triggers: {hot: {topic: a, decode: integer, watch: {}, service: out}}"
	s := newSite(t, "")
	s.start(config)
	for n := range 30 {
		s.publish("local", "a", fmt.Sprint(n))
		s.idle("hot")
	}
	third := s.recorded("hot", history.Query{})[2].Time
	check(t, s.PurgeHistory(t.Context(), "hot", history.Span{Until: third}))
	s.stop()
	db, err := sql.Open("sqlite", filepath.Join(s.dir, "sluice-data", "sluice.db"))
	check(t, err)
	_, err = db.ExecContext(t.Context(), `UPDATE records SET data = zeroblob(99) WHERE key & 0xffff <= 10
		AND key >> 44 = (SELECT id FROM logs WHERE name = 'trigger/hot/outbox')`)
	check(t, errors.Join(err, db.Close()))
	s.start(config)
	d, err := s.DryRun(t.Context(), "hot", "again", always())
	check(t, err)
	if d.Added == 0 || d.Added >= 28 || !strings.Contains(strings.Join(d.Notes, " "), "start only at") {
		t.Errorf("28 messages give %d calls, with the notes %q", d.Added, d.Notes)
	}
}

func TestSparkplugDataIsRecomputedByABirthThatHasLeftTheHistory(t *testing.T) {
	t.Parallel()
	config := func(stages string) string {
		return local + again + `triggers: {hot: {topic: "spBv1.0/#", decode: {sparkplug: {rebirth: false}}, each: value.metrics, service: out, ` + stages + "}}"
	}
	// These are payloads with one Int32 metric of alias 1. Only the birth has its name, t.
	data := func(seq, n byte) string { return string([]byte{0x12, 4, 0x10, 1, 0x50, n, 0x18, seq}) }
	s := newSite(t, "")
	s.start(config("map: '[value.name, value.value]'"))
	s.publish("local", "spBv1.0/g/NBIRTH/n", "\x12\x09\x0a\x01t\x10\x01\x20\x03\x50\x05\x18\x00")
	s.publish("local", "spBv1.0/g/NDATA/n", data(1, 6))
	s.idle("hot")
	check(t, s.PurgeHistory(t.Context(), "hot", always()))
	s.publish("local", "spBv1.0/g/NDATA/n", data(2, 7), data(3, 7), data(4, 8))
	s.idle("hot")
	s.reload(config("dedupe: {by: value.value, within: 1h}, map: '[value.name, value.value * 2]'"))
	state := s.replayed(always())
	if got := s.lines("again.txt"); !slices.Equal(got, []string{`["t",14]`, `["t",16]`}) {
		t.Errorf("the replay wrote %v, and is %+v", got, state)
	}
}

// The live run looks at the clock between messages, and a replay only at each record.
func TestTimersFireInAReplayWhenTheyDidLive(t *testing.T) {
	t.Parallel()
	const config = local + again + "triggers: {hot: {topic: a, buffer: {wait: 20ms, forward: count}, map: closed, service: out}}"
	s := newSite(t, "")
	s.start(config)
	for i := range 8 {
		s.publish("local", "a", "1")
		testbed.Eventually(t, "the buffer to close", func() bool { return len(s.out.got()) > i })
	}
	s.replayed(always())
	// On a busy machine, a pause between the readings of two clocks may shift a result.
	replayed := s.lines("again.txt")
	same := slices.DeleteFunc(s.out.got(), func(live string) bool {
		return !slices.ContainsFunc(replayed, func(line string) bool { return strings.Contains(line, strings.Trim(live, `"`)) })
	})
	if len(same) < 7 {
		t.Errorf("the replay gave %v\nand the live run %v", replayed, s.out.got())
	}
}

func TestAReplayCountsTheLullAfterARestartFromThatRestart(t *testing.T) {
	t.Parallel()
	const config = local + again + "triggers: {hot: {topic: a, decode: integer, watch: {silent: 100ms}, map: reason, service: out}}"
	s := newSite(t, "")
	s.start(config)
	s.publish("local", "a", "1")
	s.stop()
	time.Sleep(400 * time.Millisecond) // A shorter outage has no lull.
	s.start(config)
	s.ready()
	testbed.Eventually(t, "the silence", func() bool { return len(s.out.got()) >= 2 })
	s.publish("local", "a", "2")
	testbed.Eventually(t, "the next silence", func() bool { return len(s.out.got()) >= 4 })
	s.replayed(always())
	if got, live := strings.Join(s.lines("again.txt"), " "), strings.Join(s.out.got(), " "); strings.ReplaceAll(got, `"`, "") != strings.ReplaceAll(live, `"`, "") {
		t.Errorf("the replay gave %s, and the live run %s", got, live)
	}
}
