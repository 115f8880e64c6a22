// Package service owns the small interface between delivery and every kind of
// service. Each kind is a package below this one.
package service

import (
	"context"

	"sluice/internal/message"
)

// Service tries calls once and reports. Retries, time-outs, rates and dead
// letters belong to delivery. Making one does no I/O that can fail: a service
// connects when it first delivers, and reports an outage until it can.
type Service interface {
	// Deliver tries calls in order. They are of one stream and one run, and are
	// valid only until it returns. Several triggers may call at once, but no
	// more than the service's concurrency, unless it is Merging. The time-out is in ctx.
	//
	// A service that keeps a cursor reports the calls that it covers as done,
	// with no effect. It stops at a rejection and reports that in Err: delivery
	// commits the dead letter before the cursor can pass it.
	Deliver(ctx context.Context, calls []message.Call) message.Report
	// Close is called once, when no Deliver is running.
	Close() error
}

// Syncer is a service whose effects are not durable when Deliver returns.
// Delivery calls Sync before it commits that calls are finished. If Sync fails,
// the calls since the last Sync are delivered again. It may run while a Deliver
// does, and must cover every Deliver that had returned.
type Syncer interface {
	Sync(ctx context.Context) error
}

// Expecter is a service that must record in the store that a stream's calls come, before it takes
// them. It is told just before they are committed, so that the same commit can hold that record.
type Expecter interface {
	// Expect does no I/O and never waits. The calls may not come after all.
	Expect(stream string, run uint64)
}

// Keeper is a service that keeps a cursor. After a crash or a time-out it may have
// a call that delivery still counts as waiting. As a dead letter, that call would
// take effect twice once it is replayed, so delivery asks before it gives one up.
type Keeper interface {
	// Recall says which of calls, from the front, it may have. It has no effect.
	Recall(ctx context.Context, calls []message.Call) (Stretch, error)
}

// Stretch is one or more calls that a service may all have, or has none of.
type Stretch struct {
	Calls int
	Taken bool
}

// Against gives the first stretch of calls, for a service whose cursor is at.
func Against(at message.CallID, calls []message.Call) Stretch {
	n := 0
	for n < len(calls) && at.Covers(calls[n].ID) {
		n++
	}
	if n == 0 {
		return Stretch{Calls: len(calls)}
	}
	return Stretch{Calls: n, Taken: true}
}
