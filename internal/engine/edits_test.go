package engine_test

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"sluice/internal/engine"
	"sluice/internal/storage/log"
	"sluice/internal/testing/testbed"
)

// applyBothWays runs a test once with edits applied by reload, and once by restart.
func applyBothWays(t *testing.T, test func(t *testing.T, apply func(*site, string))) {
	t.Parallel()
	for name, apply := range map[string]func(*site, string){"reload": (*site).reload, "restart": (*site).start} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, apply)
		})
	}
}

// blocked makes dir, the folder of a file service, a file, so that its calls wait, until the
// result is called.
func (s *site) blocked() (unblock func()) {
	path := filepath.Join(s.dir, "dir")
	check(s.T, os.WriteFile(path, nil, 0o600))
	return func() { check(s.T, os.Remove(path)) }
}

func (s *site) expectLines(name string, want ...string) {
	s.Helper()
	testbed.Eventually(s, fmt.Sprint(len(want), " lines in ", name), func() bool { return len(s.lines(name)) >= len(want) })
	if got := s.lines(name); !slices.Equal(got, want) {
		s.Fatalf("%s has %q, want %q", name, got, want)
	}
}

const quickly = "retry: {delay: 1ms, max_delay: 10ms}"

func TestARenameCarriesEverythingOver(t *testing.T) {
	config := func(connection, trigger, service, extra string) string {
		return fmt.Sprintf(`
connections: {%[1]s: {url: '${BROKER}'}}
triggers: {%[2]s: {connection: %[1]s, topic: a, qos: 2, decode: integer, buffer: {size: 2, forward: sum}, service: %[3]s, %[4]s}}
services: {%[3]s: {file: {path: dir/sums}, `+quickly+`}}`, connection, trigger, service, extra)
	}
	applyBothWays(t, func(t *testing.T, apply func(*site, string)) {
		s := newSite(t, testbed.StartMosquitto(t).URL)
		unblock := s.blocked()
		s.start(config("plant", "hot", "archive", ""))
		s.ready()
		s.publish("plant", "a", "1", "2", "x", "4")
		s.await("hot", "work of each kind", func(t engine.TriggerStatus) bool {
			return t.Buffered == 1 && t.Dead == 1 && t.Services["archive"].Pending == 1
		})
		check(t, s.Control(t.Context(), "hot", "disable"))
		s.publish("plant", "a", "8")

		apply(s, config("site", "warm", "sums", ""))
		check(t, s.Control(t.Context(), "warm", "enable"))
		s.await("warm", "the queued message", func(t engine.TriggerStatus) bool { return t.Services["sums"].Pending == 2 })
		if letters, err := s.Letters(t.Context(), log.Query{Trigger: "warm"}); len(letters) != 1 || letters[0].Trigger != "warm" {
			t.Errorf("the dead letters are %+v, %v", letters, err)
		}
		apply(s, config("site", "tepid", "sums", "was: warm, retained: ignore"))
		unblock()
		s.expectLines("dir/sums", "3", "12")

		apply(s, config("plant", "hot", "archive", "was: tepid"))
		s.publish("plant", "a", "16", "32")
		s.expectLines("dir/sums", "3", "12", "48")
		if all := s.Status().Triggers; len(all) != 1 || all["hot"].Received != 7 || all["hot"].Notice != "" {
			t.Errorf("the triggers are %+v", all)
		}
	})
}

func TestSwappedNamesKeepTheirOwnWork(t *testing.T) {
	config := func(a, b, wasA, wasB string) string {
		return local + fmt.Sprintf(`
triggers:
  %[1]s: {topic: one, decode: integer, buffer: {size: 2, forward: sum}, service: %[1]s, %[3]s}
  %[2]s: {topic: two, decode: integer, stages: [{buffer: {size: 2, forward: sum}}, {send: {to: %[2]s}}], %[4]s}
services:
  %[1]s: {file: {path: dir/one}, `+quickly+`, %[3]s}
  %[2]s: {file: {path: dir/two}, `+quickly+`, %[4]s}`, a, b, wasA, wasB)
	}
	applyBothWays(t, func(t *testing.T, apply func(*site, string)) {
		s := newSite(t, "")
		unblock := s.blocked()
		s.start(config("a", "b", "", ""))
		for i, next := range []string{config("b", "a", "was: a", "was: b"), config("b", "a", "was: a", "was: b"), config("a", "b", "", "")} {
			s.publish("local", "one", fmt.Sprint(i+1))
			s.publish("local", "two", fmt.Sprint(10*(i+1)))
			apply(s, next)
		}
		s.publish("local", "one", "4")
		s.publish("local", "two", "40")
		unblock()
		s.expectLines("dir/one", "3", "7")
		s.expectLines("dir/two", "30", "70")
	})
}

func TestARenameReachesTheNodesOneAtATime(t *testing.T) {
	f := newFleet(t)
	const stages = "topic: a/+, qos: 2, decode: integer, buffer: {size: 3, forward: sum}, service: out"
	const before, after = "sums: {" + stages + "}", "totals: {was: sums, retained: ignore, " + stages + "}"
	a := f.join("a", before)
	a.spread("sums", 1)
	b := f.join("b", before)
	a.publish("plant", "a/1", "1")
	b.await("sums", "the buffer", func(t engine.TriggerStatus) bool { return t.Buffered == 1 })
	// A node announces its config once the cluster has the names in it.
	agreed := func() bool {
		return !a.Status().Cluster.Nodes["b"].ConfigDiffers && !b.Status().Cluster.Nodes["a"].ConfigDiffers
	}
	testbed.Eventually(t, "the same config", agreed)
	a.reload(f.config("a", after))
	testbed.Eventually(t, "the new config", func() bool { return b.Status().Cluster.Nodes["a"].ConfigDiffers })
	a.publish("plant", "a/1", "2")
	a.await("totals", "the buffer", func(t engine.TriggerStatus) bool { return t.Buffered == 2 })
	a.stop()
	b.spread("sums", 1)
	b.stop()

	// This node has never seen the old name, and its config no longer has it.
	c := f.join("c", "totals: {retained: ignore, "+stages+"}")
	c.spread("totals", 1)
	c.publish("plant", "a/1", "4")
	c.expect("7")
	if all := c.Status().Triggers; len(all) != 1 {
		t.Errorf("the triggers are %+v", all)
	}
}

func TestARemovedTriggerFinishesItsWork(t *testing.T) {
	const sums = "triggers: {sums: {topic: a, decode: integer, buffer: {size: 2, forward: sum}, map: value * 10, service: out}}"
	applyBothWays(t, func(t *testing.T, apply func(*site, string)) {
		s := newSite(t, "")
		s.out.setDown(true)
		s.start(local + out + sums)
		s.publish("local", "a", "1", "2", "4")
		apply(s, local+out)
		s.publish("local", "a", "8")
		s.out.setDown(false)
		s.expect("30", "40")
		s.await("sums", "no more messages", func(t engine.TriggerStatus) bool { return t.Received == 3 && t.Buffered == 0 })
	})
}

func TestARemovedTriggerFinishesItsWorkOnItsOwnNode(t *testing.T) {
	f := newFleet(t)
	config := func(node, triggers string) string {
		return strings.Replace(f.config(node, triggers), "services: {", "services: {archive: {file: {path: sums}}, ", 1)
	}
	const sums = "sums: {topic: a/+, qos: 2, run_on: b, decode: integer, buffer: {size: 3, forward: sum}, service: archive}"
	a, b := newSite(t, f.broker.URL), newSite(t, f.broker.URL)
	b.start(config("b", sums))
	b.spread("sums", 1)
	b.publish("plant", "a/1", "1", "2")
	b.await("sums", "the buffer", func(t engine.TriggerStatus) bool { return t.Buffered == 2 })
	b.stop()
	a.start(config("a", ""))
	testbed.Eventually(t, "the other node to take what it can", func() bool { return len(a.Status().Cluster.Nodes["a"].Holds) > 0 })
	b.start(config("b", ""))
	b.expectLines("sums", "3")
}

func TestWhatARemovedTriggerCannotFinishIsReplayedToAnother(t *testing.T) {
	const other = "triggers: {other: {topic: b, decode: integer, service: out}}"
	t.Parallel()
	for name, stages := range map[string]string{"its service has gone": "", "its point too": "where: points.limit.value != 0, "} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t, "")
			s.blocked()
			s.start(local + "points: {limit: {}}\nservices: {gone: {file: {path: dir/x}}}\n" +
				"triggers: {sums: {topic: a, decode: integer, " + stages + "buffer: {size: 2, forward: sum}, service: gone}}")
			s.publish("local", "a", "1", "2", "4")
			s.await("sums", "the buffer", func(t engine.TriggerStatus) bool { return t.Buffered == 1 && t.Calls == 1 })
			s.start(local + out + other)
			s.await("sums", "dead letters", func(t engine.TriggerStatus) bool { return t.Dead == 2 })
			if _, err := s.Replay(t.Context(), log.Query{}, ""); err == nil || !strings.Contains(err.Error(), "--to-trigger") {
				t.Errorf("a replay with nowhere to go gave %v", err)
			}
			_, err := s.ReplayThrough(t.Context(), log.Query{Trigger: "sums"}, "other", "")
			check(t, err)
			s.expectInAnyOrder("3", "4")
			s.await("sums", "no dead letters", func(t engine.TriggerStatus) bool { return t.Dead == 0 })
		})
	}
}

func TestASuspendedTriggerThatIsRemovedWaitsToBeResumed(t *testing.T) {
	t.Parallel()
	s := newSite(t, "")
	s.start(local + out + hot)
	check(t, s.Control(t.Context(), "hot", "suspend"))
	s.publish("local", "a/1", "1")
	s.start(local + out)
	if status := s.Status().Triggers["hot"]; status.Backlog != 1 || !strings.Contains(status.Error, "trigger resume hot") {
		t.Errorf("the status is %+v", status)
	}
	check(t, s.Control(t.Context(), "hot", "resume"))
	s.expect("1")
}

func TestARemovedTriggerHoldsUpNobody(t *testing.T) {
	const full = "full: {topic: a/+, qos: 2, backlog: {disk: 1KiB}, service: down}"
	const rest = "services: {out: {go: {}}, down: {file: {path: dir/x}}}\ntriggers: {hot: {topic: a/+, qos: 2, decode: string, service: out}, "
	everywhere(t, func(s *site, head, connection string) {
		s.blocked()
		s.start(head + rest + full + "}")
		s.ready()
		s.reload(head + rest + "}")
		var want []string
		for i := range 20 {
			want = append(want, fmt.Sprintf("%x", sha256.Sum256([]byte{byte(i)})))
		}
		s.publish(connection, "a/1", want...)
		s.expect(want...)
	})
}

func TestTheStoreHoldsNoSecretOfAConfig(t *testing.T) {
	t.Parallel()
	s := newSite(t, "from-a-variable")
	s.start(local + `
triggers: {hot: {topic: a, decode: string, where: 'value != "${BROKER}"', service: [a, b, c]}}
services:
  a: {sql: {url: "postgres://u:spelled-out@127.0.0.1:1/db", table: t}}
  b: {sql: {url: "postgres://u:${BROKER}@127.0.0.1:1/db", table: t}}
  c: {sql: {url: "postgres://127.0.0.1:1/db?password=${BROKER:-spelled-out}", table: t}}`)
	backup := filepath.Join(s.dir, "backup")
	check(t, s.Backup(t.Context(), backup, false))
	stored, err := os.ReadFile(backup)
	check(t, err)
	for text, want := range map[string]bool{"spelled-out": false, "from-a-variable": false, "u:${BROKER}@": true} {
		if bytes.Contains(stored, []byte(text)) != want {
			t.Errorf("whether the store has %q is not %t", text, want)
		}
	}
}
