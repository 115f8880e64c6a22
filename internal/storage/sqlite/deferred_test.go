package sqlite_test

import (
	"bytes"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"sluice/internal/storage/log"
	"sluice/internal/storage/sqlite"
)

func openDeferring(t *testing.T, dir string) (*sqlite.Store, log.Log, log.Deferrer) {
	s, l := open(t, dir)
	s.SetPace(log.Pace{Defers: true, CommitEvery: 1})
	return s, l, l.(log.Deferrer)
}

// Whatever commits next, it holds all that was deferred, in order, and readers get nothing sooner.
func TestEveryCommitHoldsWhatWasDeferred(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(1, 0))
	s, l, deferrer := openDeferring(t, t.TempDir())
	other, err := s.Log(t.Context(), "other")
	check(t, err)
	var all [][]byte
	committed := 0
	for step := range 400 {
		e := noise(random.IntN(6000))
		switch random.IntN(12) {
		case 0:
			check(t, deferrer.Flush(t.Context()))
			committed = len(all)
		case 1:
			check(t, other.Append(t.Context(), e))
			committed = len(all)
		case 2:
			check(t, l.Append(t.Context(), e))
			all = append(all, e.Data)
			committed = len(all)
		default:
			all = append(all, e.Data)
			if seq, deferred := deferrer.Defer(e); !deferred || seq != uint64(len(all)) {
				t.Fatalf("step %d: record %d is deferred as %d: %t", step, len(all), seq, deferred)
			}
			l.Trim(uint64(random.IntN(len(all)/2 + 1)))
		}
		ahead, next := deferrer.Deferred(uint64(committed + 1))
		if extent := l.Extent(); extent.Next != uint64(committed+1) || next != uint64(len(all)+1) || len(ahead) != len(all)-committed {
			t.Fatalf("step %d: %+v, with %d deferred up to %d; want %d of %d committed", step, extent, len(ahead), next, committed, len(all))
		}
		for _, r := range ahead {
			if r.Total != r.Seq || !bytes.Equal(r.Data, all[r.Seq-1]) {
				t.Fatalf("step %d: the deferred record %d is wrong", step, r.Seq)
			}
		}
	}

	crashed := t.TempDir()
	check(t, s.Backup(t.Context(), filepath.Join(crashed, sqlite.File), true))
	_, l = open(t, crashed)
	records, err := l.Read(t.Context(), uint64(committed-50), 1<<30)
	check(t, err)
	for _, r := range records {
		if !bytes.Equal(r.Data, all[r.Seq-1]) {
			t.Fatalf("record %d is wrong after a crash", r.Seq)
		}
	}
	if next := l.Extent().Next; len(records) == 0 || next != uint64(committed+1) {
		t.Fatalf("a crash leaves records up to %d, want %d", next-1, committed)
	}
}

func TestDeferredRecordsAreBoundedAndOutlastAFailure(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(t.TempDir(), "data")
	_, l, deferrer := openDeferring(t, dir)
	defers := func(size int) bool {
		_, deferred := deferrer.Defer(noise(size))
		return deferred
	}
	n := uint64(0)
	for defers(10_000) {
		if n++; n > 100 {
			t.Fatal("a megabyte is deferred")
		}
	}
	if os.Rename(dir, dir+"-away") != nil {
		t.Skip("this system cannot move a store that is open")
	}
	if deferrer.Flush(t.Context()) == nil || defers(1) {
		t.Error("a store that cannot commit flushes or defers")
	}
	check(t, os.Rename(dir+"-away", dir))
	check(t, deferrer.Flush(t.Context()))
	if got := l.Extent().Total; got != n || !defers(1) {
		t.Errorf("%d of %d records are committed, or no more are deferred", got, n)
	}
}

func TestAnEntryThatMayWaitJoinsAnotherCommit(t *testing.T) {
	t.Parallel()
	s, l, _ := openDeferring(t, t.TempDir())
	other, err := s.Log(t.Context(), "other")
	check(t, err)
	before, _ := s.Commits()
	queued, done := make(chan struct{}), make(chan error)
	go func() {
		done <- l.Append(t.Context(), log.Entry{Until: make(chan struct{}), Queued: func() { close(queued) }})
	}()
	<-queued
	check(t, other.Append(t.Context(), noise(10)))
	check(t, <-done)
	if after, _ := s.Commits(); after != before+1 || l.Extent().Next != 2 {
		t.Errorf("there were %d commits, and the log is %+v", after-before, l.Extent())
	}

	over := make(chan struct{})
	close(over)
	check(t, l.Append(t.Context(), log.Entry{Until: over}))
}
