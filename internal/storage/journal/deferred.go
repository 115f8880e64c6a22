package journal

import (
	"context"
	"math"
	"sync/atomic"

	"sluice/internal/message"
	"sluice/internal/sleep"
	"sluice/internal/storage/log"
)

// A small batch is deferred (log.Deferrer), so that the trigger can evaluate it before it is
// committed. Then one commit holds both the messages and what they cause. Nothing of that
// leaves Sluice sooner: the acknowledgements wait for Flush, and the calls for the outbox.

// deferring is what a journal shares with its trigger for that.
type deferring struct {
	// to is nil if the log cannot defer.
	to log.Deferrer
	// unflushed means that the source has deferred a batch, and is yet to flush it.
	unflushed atomic.Bool
	// position is the next record that the trigger will read, or 0 if it reads none.
	position atomic.Uint64
	added    chan struct{}
	flushing chan func()
}

// Defer is Append, but may return before the batch is committed. It must not be
// acknowledged before Flush.
func (j *Journal) Defer(ctx context.Context, b *message.Batch) error {
	if b.Len() > 0 {
		if err := j.WaitForSpace(ctx); err != nil {
			return err
		}
	}
	return j.deferOrAppend(ctx, b)
}

func (j *Journal) deferOrAppend(ctx context.Context, b *message.Batch) (err error) {
	entry, done := j.Seal(b)
	if !j.DeferSealed(entry) {
		err = log.Insist(ctx, j.log, entry, j.setFailure)
	}
	done(err == nil)
	return err
}

// DeferSealed reports whether it has deferred an entry that Seal gave, which then counts
// as committed for that call's done.
func (j *Journal) DeferSealed(entry log.Entry) bool {
	d := &j.deferring
	if d.to == nil {
		return false
	}
	_, deferred := d.to.Defer(entry)
	if deferred {
		d.unflushed.Store(true)
		sleep.Wake(d.added)
	}
	return deferred
}

// Uncommitted reports whether the journal has a deferred record.
func (j *Journal) Uncommitted() bool {
	return j.deferring.to != nil && j.Next() > j.log.Extent().Next
}

// Pace is that of the journal's backend.
func (j *Journal) Pace() log.Pace { return log.PaceOf(j.log) }

// Flush returns nil once all that the journals have deferred would survive a power cut. It lets
// the triggers that keep up add their records to the same commit. It waits out a failing disk,
// and tells report of that as log.Insist does. With a nil report it shows as the journals' Failure.
func Flush(ctx context.Context, report func(error), journals ...*Journal) (err error) {
	// All are expected before the first is asked, or that one would commit alone.
	queued := make([]func(), len(journals))
	for i, j := range journals {
		if d := &j.deferring; j.Uncommitted() && d.position.Load() >= j.log.Extent().Next {
			queued[i] = d.to.Expect()
		}
	}
	for i, j := range journals {
		if queued[i] == nil {
			continue
		}
		select {
		case j.deferring.flushing <- queued[i]:
		default:
			queued[i]()
		}
	}
	if report == nil {
		report = func(err error) {
			for _, j := range journals {
				j.setFailure(err)
			}
		}
	}
	for _, j := range journals {
		d := &j.deferring
		if err == nil && d.to != nil {
			err = log.Retry(ctx, func() error { return d.to.Flush(ctx) }, report)
		}
		d.unflushed.Store(false)
	}
	return err
}

// The rest is for the trigger.

// Read is Log().Read, but also gives the deferred records.
func (j *Journal) Read(ctx context.Context, from uint64, limit int) ([]log.Record, error) {
	if to := j.deferring.to; to != nil {
		if records, _ := to.Deferred(from); len(records) > 0 {
			return records, nil
		}
	}
	return j.log.Read(ctx, from, limit)
}

// Next is the number of the record after the last, which may be a deferred one.
func (j *Journal) Next() uint64 {
	if j.deferring.to == nil {
		return j.log.Extent().Next
	}
	_, next := j.deferring.to.Deferred(math.MaxUint64)
	return next
}

// WillFlush reports whether the record seq, if there is one, is not committed, and the source is yet to flush.
func (j *Journal) WillFlush(seq uint64) bool {
	return j.deferring.unflushed.Load() && seq >= j.log.Extent().Next && j.Uncommitted()
}

// SetPosition says which record the trigger reads next, or with 0 that it reads none.
func (j *Journal) SetPosition(next uint64) { j.deferring.position.Store(next) }

// Added is signalled when a record is deferred.
func (j *Journal) Added() <-chan struct{} { return j.deferring.added }

// Flushing gives a function when a commit waits for the trigger's record. That is the
// Entry.Queued of the record, or is to be called if there is none.
func (j *Journal) Flushing() <-chan func() { return j.deferring.flushing }
