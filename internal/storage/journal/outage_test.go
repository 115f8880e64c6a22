package journal_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"sluice/internal/message"
	"sluice/internal/storage/journal"
	"sluice/internal/storage/log"
)

// queued journals one message after a pause, and gives its Queued as a reader sees it.
func queued(t *testing.T, j *journal.Journal, pause time.Duration, resumed bool) time.Duration {
	t.Helper()
	time.Sleep(pause)
	m, b := message.Message{Topic: "a", Resumed: resumed}, message.Batch{Session: []byte("ids")}
	b.Add(&m)
	check(t, j.Append(t.Context(), &b))
	last, err := log.Last(t.Context(), j.Log())
	check(t, err)
	sealed, err := message.Open(last.Data)
	check(t, err)
	if !sealed.Next(&m) || string(sealed.Session) != "ids" || string(j.Session()) != "ids" {
		t.Fatalf("the record is %+v", sealed)
	}
	return m.Queued
}

func TestMessagesBeforeTheFirstLullDateFromTheDisconnection(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		j := open(t, nil)
		expect := func(what string, got, want time.Duration) {
			t.Helper()
			if got != want {
				t.Fatalf("%s: queued for %v, want %v", what, got, want)
			}
		}
		away := func(d time.Duration) {
			j.SetSource(journal.Source{})
			time.Sleep(d)
			j.SetSource(journal.Source{Listening: true})
		}
		restart := func(d time.Duration) {
			time.Sleep(d)
			var err error
			j, err = journal.Open(t.Context(), j.Log(), nil)
			check(t, err)
			j.SetSource(journal.Source{Listening: true})
		}
		away(0)
		expect("in a new journal", queued(t, j, 0, true), 0)
		time.Sleep(time.Hour)
		away(time.Hour)
		expect("after a cut", queued(t, j, time.Second, true), time.Hour+time.Second)
		expect("on a new session", queued(t, j, 0, false), 0)
		away(time.Minute)
		expect("after a second cut", queued(t, j, 0, true), time.Hour+time.Minute+time.Second)
		restart(time.Minute)
		expect("after a kill while catching up", queued(t, j, 0, true), time.Hour+2*time.Minute+time.Second)
		expect("after a lull", queued(t, j, 2*time.Second, true), 0)

		ctx, kill := context.WithCancel(t.Context())
		go j.Heartbeat(ctx)
		time.Sleep(time.Minute + time.Second)
		kill()
		restart(time.Hour)
		expect("after a kill of an idle trigger", queued(t, j, 0, true), time.Hour+time.Second)
		for range 59 {
			time.Sleep(time.Second)
			j.SessionBusy()
		}
		expect("behind other triggers' messages", queued(t, j, 0, true), time.Hour+time.Minute)
		expect("in steady traffic", queued(t, j, time.Second, true), 0)
	})
}

type switchedQuota struct{ full atomic.Bool }

func (q *switchedQuota) Full() error {
	if q.full.Load() {
		return errors.New("full")
	}
	return nil
}

func TestMessagesThatAFullJournalHeldBackDateFromThen(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		var quota switchedQuota
		j := open(t, &quota)
		j.SetSource(journal.Source{Listening: true})
		queued(t, j, time.Minute, false)
		quota.full.Store(true)
		time.AfterFunc(time.Hour, func() { quota.full.Store(false) })
		for _, pause := range []time.Duration{0, time.Second} {
			if got := queued(t, j, pause, false); got < time.Hour {
				t.Errorf("a message that waited for an hour was queued for %v", got)
			}
		}
		if got := queued(t, j, 3*time.Second, false); got != 0 {
			t.Errorf("a message after a lull was queued for %v", got)
		}
	})
}

func TestMessagesAfterAStandstillDateFromItsStart(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		failing := &failingLog{Log: open(t, nil).Log()}
		j, err := journal.Open(t.Context(), failing, nil)
		check(t, err)
		j.SetSource(journal.Source{Listening: true})
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		go j.Heartbeat(ctx)
		if got := queued(t, j, time.Minute+time.Second, false); got != 0 {
			t.Errorf("a message after a quiet minute was queued for %v", got)
		}
		failing.until.Store(time.Now().Add(time.Minute).UnixNano())
		time.Sleep(61 * time.Second)
		if got := queued(t, j, 0, false); got < 50*time.Second {
			t.Errorf("a message after a minute with no commit was queued for %v", got)
		}
	})
}

// failingLog takes no entry until a time.
type failingLog struct {
	log.Log
	until atomic.Int64
}

func (l *failingLog) Append(ctx context.Context, e log.Entry) error {
	time.Sleep(time.Until(time.Unix(0, l.until.Load())))
	return l.Log.Append(ctx, e)
}
