package journal_test

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"sluice/internal/message"
	"sluice/internal/storage/journal"
	"sluice/internal/storage/log"
	"sluice/internal/storage/sqlite"
	"sluice/internal/testing/testbed"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, quota journal.Quota) *journal.Journal {
	t.Helper()
	s, err := sqlite.Open(t.Context(), t.TempDir())
	check(t, err)
	t.Cleanup(func() { check(t, s.Close()) })
	l, err := s.Log(t.Context(), "journal")
	check(t, err)
	j, err := journal.Open(t.Context(), l, quota)
	check(t, err)
	return j
}

func batch(session string, payloads ...string) *message.Batch {
	b := &message.Batch{Session: []byte(session)}
	for _, p := range payloads {
		b.Add(&message.Message{Topic: "a", Payload: []byte(p), QoS: 2})
	}
	return b
}

func TestMessagesAndSessionCommitTogether(t *testing.T) {
	t.Parallel()
	j := open(t, nil)
	check(t, j.Append(t.Context(), batch("ids 1, 2", "p", "q")))
	last, err := log.Last(t.Context(), j.Log())
	check(t, err)
	sealed, err := message.Open(last.Data)
	check(t, err)
	got := ""
	for m := new(message.Message); sealed.Next(m); {
		got += string(m.Payload)
	}
	if got != "pq" || last.Total != 2 || sealed.Err() != nil || string(j.Session()) != "ids 1, 2" {
		t.Errorf("read %q of %d, with session %q", got, last.Total, j.Session())
	}

	check(t, j.Append(t.Context(), batch("id 2")))
	j.Log().Trim(99)
	j, err = journal.Open(t.Context(), j.Log(), nil)
	if check(t, err); string(j.Session()) != "id 2" {
		t.Errorf("after a restart the session is %q", j.Session())
	}
}

func TestTimePassesOnlyWhenNothingIsOnItsWay(t *testing.T) {
	t.Parallel()
	j := open(t, nil)
	entry, done := j.Seal(batch("", "p"))
	_, committing := j.Quiet(1)
	check(t, j.Log().Append(t.Context(), entry))
	done(true)
	_, unread := j.Quiet(1)
	if _, read := j.Quiet(2); committing || unread || !read {
		t.Errorf("quiet while committing: %v, unread: %v, read: %v", committing, unread, read)
	}
}

type fullUntil time.Time

func (f fullUntil) Full() error {
	if time.Now().Before(time.Time(f)) {
		return errors.New("full")
	}
	return nil
}

func TestAFullJournalWaitsAndThatIsNotSilence(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		j := open(t, fullUntil(time.Now().Add(time.Minute)))
		began, _ := j.Quiet(1)
		time.Sleep(7 * time.Second)
		j.SetSource(journal.Source{Listening: true})
		time.Sleep(3 * time.Second)

		check(t, j.Append(t.Context(), batch("a release needs no room")))
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if err := j.Append(ctx, batch("", "p")); err == nil || j.Stalled() == nil || j.Log().Extent().Total != 0 {
			t.Fatalf("a full journal gave %v", err)
		}
		check(t, j.Append(t.Context(), batch("", "p")))

		now, _ := j.Quiet(1)
		if steady, listening := time.Duration(now.Steady-began.Steady), time.Duration(now.Listening); steady != time.Minute || listening != 3*time.Second {
			t.Errorf("%s have passed, %s of them listening", steady, listening)
		}
	})
}

// onFailingDisk is a log of the store whose appends fail.
type onFailingDisk struct{ *sqlite.Log }

func (onFailingDisk) Append(context.Context, log.Entry) error { return errors.New("the disk is full") }

func TestATickThatKeepsFailingHoldsUpNoSource(t *testing.T) {
	t.Parallel()
	j, err := journal.Open(t.Context(), onFailingDisk{open(t, nil).Log().(*sqlite.Log)}, nil)
	check(t, err)
	ctx, stop := context.WithCancel(t.Context())
	var running sync.WaitGroup
	defer running.Wait()
	defer stop()
	running.Go(func() { _ = j.Tick(ctx) })
	testbed.Eventually(t, "the tick's failure", func() bool { return j.Failure() != nil })
	var sealed atomic.Bool
	running.Go(func() {
		_, done := j.Seal(batch("", "p"))
		done(false)
		sealed.Store(true)
	})
	testbed.Eventually(t, "the seal", sealed.Load)
}
