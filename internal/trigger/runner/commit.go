package runner

import (
	"context"
	"time"

	"sluice/internal/storage/log"
	"sluice/internal/storage/outbox"
)

// wholeEvery says when the whole state is written again: after this many times
// its size in other records. That bounds both its share of the writing and what
// a restart must read.
const wholeEvery = 4

// quietEvery spaces out the records that have no calls and no dead letters.
const quietEvery = 250 * time.Millisecond

// commitDelay is how long the record may still wait. One that only filtered or
// buffered holds nobody up, and after a crash the journal makes it again, so
// committing each would only wear out flash. One whose messages are not committed
// either waits to share their commit.
func (e *evaluation) commitDelay() time.Duration {
	switch {
	case e.joining != nil || e.awaited || e.Full() || e.unsealed >= readBytes || e.journal.Full() != nil:
		return 0
	case e.journal.WillFlush(e.first):
		return longestWait
	case e.calls.Len() > 0 || len(e.letters) > 0:
		return 0
	}
	return max(0, quietEvery-time.Since(e.sealedAt))
}

// endStep tells the journal how far the trigger is, and lets a commit go on for which it had no record.
func (e *evaluation) endStep() {
	if e.logic != nil {
		e.journal.SetPosition(e.next.Journal)
	}
	e.declineJoining()
}

// declineJoining lets a commit that waits for the record go on without it.
func (e *evaluation) declineJoining() {
	if e.joining != nil {
		e.joining()
		e.joining = nil
	}
}

// filling reports whether to add more messages to the record, in place of
// waiting for the commit before it. That is how a trigger catches up.
func (e *evaluation) filling() bool {
	return e.committing != nil && len(e.committing) == 0 && !e.Full() && e.wanted == 0 &&
		e.next.Journal < e.journal.Log().Extent().Next && e.journal.Full() == nil
}

// Full reports whether the record's calls and dead letters have reached its size limit.
func (e *evaluation) Full() bool {
	return e.urgent || e.calls.Size()+e.letterBytes+e.events.Size() >= max(e.sizeLimit, leastRecord)
}

// commit seals and commits the record.
func (e *evaluation) commit(ctx context.Context) error {
	if err := e.flush(); err != nil {
		return err
	}
	return e.seal(ctx)(ctx)
}

// commitAhead commits a batch's record. If more messages are waiting it does so
// on the side, and they are evaluated meanwhile.
func (e *evaluation) commitAhead(ctx context.Context) error {
	urgent := e.urgent
	commit := e.seal(ctx)
	if err := e.flush(); err != nil {
		return err
	}
	if urgent || e.next.Journal >= e.journal.Log().Extent().Next {
		return commit(ctx)
	}
	done := make(chan error, 1)
	e.committing = done
	go func() { done <- commit(ctx) }()
	return nil
}

// flush waits for the commit that is on its way, if one is.
func (e *evaluation) flush() error {
	if e.committing == nil {
		return nil
	}
	defer func() { e.committing = nil }()
	return <-e.committing
}

// seal ends the record, and gives the function that commits it.
func (e *evaluation) seal(ctx context.Context) (commit func(context.Context) error) {
	for _, service := range e.services {
		e.next.Open(service)
	}
	e.next.Floor = e.outbox.Extent().First
	whole := e.logic != nil && e.since >= wholeEvery*e.wholeSize
	var lastPiece []byte
	if whole {
		var err error
		if lastPiece, err = e.beginWhole(ctx); err != nil {
			return func(context.Context) error { return err }
		}
	}
	e.sealed++

	e.logicMu.Lock()
	defer e.logicMu.Unlock()
	if e.logic != nil {
		counts := e.logic.Counts()
		e.next.Filtered += counts.Filtered - e.counted.Filtered
		e.next.Discarded += counts.Discarded - e.counted.Discarded
		e.next.Forgotten += counts.Forgotten - e.counted.Forgotten
		e.next.Buffered, e.counted = counts.Buffered, counts
	}
	entry := log.Entry{Items: e.calls.Len(), Keep: e.letters, Release: e.release, Queued: e.joining}
	entry.Data = e.calls.Seal(&e.next, e.events.Take(), func(dst []byte) []byte {
		if e.logic == nil || whole {
			return append(dst, lastPiece...)
		}
		return e.logic.AppendState(dst, false)
	})
	if !whole {
		e.since += len(entry.Data)
	}
	e.letters, e.letterBytes, e.release, e.joining, e.awaited = nil, 0, nil, nil, false
	e.sealedAt, e.unsealed, e.uncommitted, e.urgent = time.Now(), 0, false, false
	return e.committer(entry, e.next)
}

// committer gives the function that commits the record that was last sealed.
func (e *evaluation) committer(entry log.Entry, mark outbox.Mark) func(context.Context) error {
	seq, run := e.sealed, e.lastRun
	return func(ctx context.Context) error {
		for _, account := range mark.Services {
			if account.Addressed && entry.Queued != nil {
				e.plan.Services[account.Service].Expect(e.Stream, run)
			}
		}
		if err := log.Insist(ctx, e.outbox, entry, e.fail); err != nil {
			return err
		}
		e.mu.Lock()
		e.mark, e.markSeq = mark, seq
		e.mu.Unlock()
		e.trim()
		return nil
	}
}
