package sqlite

import (
	"context"
	"slices"
	"time"

	"sluice/internal/storage/log"
)

// A larger record is not deferred, nor one that would take all of them past mostDeferred.
const largestDeferred, mostDeferred = 32 << 10, 256 << 10

// deferrals has the records that begin each transaction until one commits. The store's lock guards it.
type deferrals struct {
	pace    log.Pace
	entries []deferral
	bytes   int
	// failing means that the last transaction failed. Nothing more is deferred then, so
	// that writers learn of it.
	failing bool
}

type deferral struct {
	log   *Log
	entry log.Entry
}

// SetPace says whether records may be deferred from now on. A store starts without.
func (s *Store) SetPace(p log.Pace) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.deferrals.pace = p
}

// Pace implements log.Deferrer.
func (l *Log) Pace() log.Pace { return l.store.Pace() }

// Pace is what was last set.
func (s *Store) Pace() log.Pace {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.deferrals.pace
}

// Defer implements log.Deferrer.
func (l *Log) Defer(e log.Entry) (seq uint64, deferred bool) {
	if len(e.Data) > largestDeferred || len(e.Insets)+len(e.Keep)+len(e.Release) > 0 {
		return 0, false
	}
	s := l.store
	busy := s.writer.group.inStreak()
	s.mu.Lock()
	defer s.mu.Unlock()
	d, size := &s.deferrals, len(e.Data)+pendingOverhead
	// Commits that follow each other closely are shared anyway, and overlap with evaluation.
	if !d.pace.Defers || d.failing || d.bytes+size > mostDeferred || busy && d.pace.CommitEvery == 0 {
		return 0, false
	}
	e.Data = slices.Clone(e.Data) // Its buffer may be far larger.
	record := log.Record{Seq: l.placed.tail.Next, Total: l.placed.tail.Total + uint64(e.Items), Data: e.Data}
	if n := len(l.deferred); n > 0 {
		record.Seq, record.Total = l.deferred[n-1].Seq+1, l.deferred[n-1].Total+uint64(e.Items)
	}
	l.deferred = append(l.deferred, record)
	d.entries, d.bytes = append(d.entries, deferral{l, e}), d.bytes+size
	return record.Seq, true
}

// Deferred implements log.Deferrer.
func (l *Log) Deferred(from uint64) (records []log.Record, next uint64) {
	l.store.mu.Lock()
	defer l.store.mu.Unlock()
	first := l.placed.tail.Next
	next = first + uint64(len(l.deferred))
	if from >= first && from < next {
		records = slices.Clone(l.deferred[from-first:])
	}
	return records, next
}

// Flush implements log.Deferrer.
func (l *Log) Flush(context.Context) error {
	l.store.mu.Lock()
	done := len(l.deferred) == 0
	l.store.mu.Unlock()
	if done {
		return nil
	}
	return l.store.writer.group.submit(&job{urgent: true, gathers: true})
}

// Expect implements log.Deferrer.
func (l *Log) Expect() (queued func()) { return l.store.writer.group.expect(time.Now()) }

// deferredNow gives what a transaction that begins now must hold.
func (s *Store) deferredNow() []deferral {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.deferrals.entries
}

// appendDeferred adds the oldest deferred records to the transaction.
func (tx *Tx) appendDeferred(entries []deferral) error {
	d := &tx.writer.store.deferrals
	for _, e := range entries {
		if err := tx.Append(e.log, e.entry); err != nil {
			return err
		}
	}
	tx.committed = append(tx.committed, func() {
		for _, e := range entries {
			e.log.deferred[0] = log.Record{}
			e.log.deferred, d.bytes = e.log.deferred[1:], d.bytes-len(e.entry.Data)-pendingOverhead
		}
		d.entries = slices.Delete(d.entries, 0, len(entries))
	})
	return nil
}
