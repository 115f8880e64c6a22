package runner_test

import (
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"sluice/internal/memory"
	"sluice/internal/storage/log"
	"sluice/internal/storage/sqlite"
	"sluice/internal/testing/testbed"
	"sluice/internal/trigger/runner"
)

func (r *rig) onlyLetter() log.Letter {
	r.Helper()
	letters, err := r.store.Letters(r.Context(), log.Query{})
	if err != nil || len(letters) != 1 {
		r.Fatalf("there are %d dead letters, %v", len(letters), err)
	}
	return letters[0]
}

// crashAt runs the trigger until the evaluation of payload hangs and is marked, and
// then goes on with a copy of the store as it is at that moment.
func (r *rig) crashAt(keys, payload string) {
	r.Helper()
	marker := func() string {
		values, err := r.store.Metadata(r.Context(), runner.Prefix("hot")+"evaluating")
		check(r.T, err)
		return string(values[runner.Prefix("hot")+"evaluating"])
	}
	before, hung := marker(), make(chan struct{})
	var reached atomic.Bool
	r.OnEvaluate(func(p string) {
		if p == payload {
			reached.Store(true)
			<-hung
		}
	})
	r.run(keys)
	release := sync.OnceFunc(func() { close(hung) })
	defer release()
	testbed.Eventually(r, "the marker", func() bool { return reached.Load() && marker() != before })
	r.dir = r.TempDir()
	check(r.T, r.store.Backup(r.Context(), filepath.Join(r.dir, sqlite.File), false))
	release()
	r.reopen()
}

func TestAPanicMakesOneDeadLetterAndLeavesTheStateWhole(t *testing.T) {
	r := newRig(t)
	r.OnEvaluate(func(payload string) {
		if payload == "100" {
			panic("boom")
		}
	})
	r.send("1", "2", "100", "3", "4")
	const keys = "decode: integer\nbuffer: {size: 4, forward: sum}\nservice: a"
	r.run(keys)
	r.expect(&r.a, "10")
	if letter := r.onlyLetter(); !strings.Contains(letter.Error, "boom") {
		t.Errorf("the dead letter says %q", letter.Error)
	}
	everything := log.Query{Until: r.onlyLetter().ID}
	result, err := r.Replay(t.Context(), everything, "")
	check(t, err)
	r.send("1", "1", "1")
	if r.expect(&r.a, "10", "103"); result.Replayed != 1 {
		t.Errorf("the replay gave %+v", result)
	}
}

func TestThreeCrashesInARowMakeADeadLetter(t *testing.T) {
	for name, fatal := range map[string]string{"small": "fatal", "huge": strings.Repeat("x", 1<<20)} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			const keys = "decode: string\nwhere: value == \"after\"\nservice: b"
			r.send("before", fatal, "after")
			for range 3 {
				r.crashAt(keys, fatal)
			}
			r.stop()
			r.b.values = nil
			r.run(keys)
			r.expect(&r.b, "after")
			if letter := r.onlyLetter(); !strings.Contains(letter.Error, "crashed 3 times") || len(letter.Call) < len(fatal) {
				t.Errorf("the dead letter says %q, and has %d bytes", letter.Error, len(letter.Call))
			}
		})
	}
}

func TestCrashesAtDifferentMessagesBlameNone(t *testing.T) {
	r := newRig(t)
	const keys = "decode: integer\nbuffer: {size: 4, forward: sum}\nservice: a"
	r.send("1", "2", "3", "4")
	for _, payload := range []string{"1", "1", "2", "2", "3", "4", "4"} {
		r.crashAt(keys, payload)
	}
	r.a.values = nil
	r.run(keys)
	r.expect(&r.a, "10")
	if dead := r.Status().Dead; dead != 0 {
		t.Errorf("there are %d dead letters", dead)
	}
}

func TestALargeMessageWaitsForMemoryAndASmallOneDoesNot(t *testing.T) {
	r := newRig(t)
	var budget memory.Budget
	budget.SetLimit(64<<20, false)
	r.Memory = &budget.Evaluation
	all, _ := r.Memory.TryReserve(r.Memory.Size())
	r.send("1", strings.Repeat("x", 100_000), "333")
	r.run("decode: string\nmap: len(value)\nservice: a")
	r.expect(&r.a, "1")
	if backlog := r.Status().Backlog; backlog < 2 {
		t.Errorf("the backlog is %d", backlog)
	}
	all.Release()
	r.expect(&r.a, "1", "100000", "3")
	testbed.Eventually(t, "the memory to be given back", func() bool {
		_, free := r.Memory.TryReserve(r.Memory.Size())
		return free
	})
}
