package log

import (
	"context"
	"time"
)

// Deferrer is a log that can accept a record now and commit it later, so that one commit
// serves several steps. A deferred record is part of every commit of its backend from then
// on, until one succeeds. So whatever is committed later may rely on it, but nothing else may.
// Read, Grown and Extent know of it only once it is committed.
type Deferrer interface {
	// Defer accepts e as the next record, or reports false if e is to be appended as usual.
	Defer(e Entry) (seq uint64, deferred bool)
	// Deferred gives the deferred records from the number from on, or none if that one is
	// committed. next is the number that the next record will have.
	Deferred(from uint64) (records []Record, next uint64)
	// Flush returns nil once the records that were deferred would survive a power cut.
	Flush(ctx context.Context) error
	// Expect announces an append that is about to come. Flush, and an append with
	// Entry.Queued, wait a moment until each such function has been called.
	Expect() (queued func())
	// Pace says whether the backend defers at all, and how long a sender may be kept waiting.
	Pace() Pace
}

// Pace is how a backend spares its disk.
type Pace struct {
	// Defers means that records may be deferred.
	Defers bool
	// CommitEvery is the config's commit_every, or 0.
	CommitEvery time.Duration
	// ProgressLag, if set, replaces the time for which the progress of an exactly-once service may wait.
	ProgressLag time.Duration
}

// PaceOf gives the pace of the backend of l.
func PaceOf(l Log) Pace {
	if d, ok := l.(Deferrer); ok {
		return d.Pace()
	}
	return Pace{}
}

// NextMultiple gives the first time after now that is a multiple of period. Those who
// wait until then commit together.
func NextMultiple(now time.Time, period time.Duration) time.Time {
	return now.Add(period - time.Duration(now.UnixNano())%period)
}
