package input_test

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"

	"sluice/internal/input"
	"sluice/internal/message"
	"sluice/internal/storage/journal"
	"sluice/internal/storage/sqlite"
	"sluice/internal/testing/testbed"
)

type quota struct{ full atomic.Bool }

func (q *quota) Full() error {
	if q.full.Load() {
		return errors.New("full")
	}
	return nil
}

// fullFeed runs a feed whose journal is full until q says otherwise.
func fullFeed(t *testing.T) (f *input.Feed, j *journal.Journal, q *quota) {
	t.Helper()
	s, err := sqlite.Open(t.Context(), t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = s.Close() })
	l, err := s.Log(t.Context(), "journal")
	if err != nil {
		t.Fatal(err)
	}
	q = new(quota)
	q.full.Store(true)
	if j, err = journal.Open(t.Context(), l, q); err != nil {
		t.Fatal(err)
	}
	f = input.NewFeed(j)
	go f.Run(t.Context())
	t.Cleanup(f.Leave)
	return f, j, q
}

func TestLatestEventOfEachNameOutlastsAFullJournal(t *testing.T) {
	f, j, q := fullFeed(t)
	const noise = 300
	for range noise {
		f.Add(&message.Message{Topic: "points.noise.changed", Payload: make([]byte, 64<<10)}, false)
	}
	f.Add(&message.Message{Topic: "points.door.changed", Payload: []byte("open")}, false)
	f.Add(&message.Message{Topic: "points.door.changed", Payload: []byte("shut")}, false)
	q.full.Store(false)
	testbed.Eventually(t, "each event to be journaled or counted", func() bool { return j.Log().Extent().Total+f.Dropped() == noise+2 })
	records, err := j.Log().Read(t.Context(), 0, 64<<20)
	if err != nil {
		t.Fatal(err)
	}
	last, err := message.Open(records[len(records)-1].Data)
	var m message.Message
	for last.Next(&m) {
	}
	if err != nil || string(m.Payload) != "shut" {
		t.Errorf("the last event is %s, %.9q, %v", m.Topic, m.Payload, err)
	}
}

func TestFullJournalDropsOnlyWhatNobodyWaitsFor(t *testing.T) {
	f, j, q := fullFeed(t)
	m := &message.Message{Topic: "points.a.changed", Payload: make([]byte, 64<<10)}
	const sent = 300
	for range sent {
		f.Add(m, false)
	}
	dropped, commit := f.Dropped(), f.Add(m, true)
	if dropped == 0 || commit == nil {
		t.Fatalf("dropped %d, and the awaited event got %v", dropped, commit)
	}
	gone, cancel := context.WithCancel(t.Context())
	cancel()
	if commit.Wait(gone) == nil {
		t.Error("an event counts as written to a full journal")
	}
	testbed.Eventually(t, "the trigger to say why", func() bool { return strings.Contains(j.Source().Error, "gave way") })

	q.full.Store(false)
	if err := commit.Wait(t.Context()); err != nil {
		t.Fatal(err)
	}
	if got := j.Log().Extent().Total; got != sent+1-dropped {
		t.Errorf("journaled %d of %d, with %d dropped", got, sent+1, dropped)
	}
	testbed.Eventually(t, "the trigger to be ready", func() bool { return j.Source().Listening && j.Source().Error == "" })
}
