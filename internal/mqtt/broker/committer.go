package broker

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"sluice/internal/sleep"
)

// retryPause is the wait between tries at a disk that is full or failing.
const retryPause = 250 * time.Millisecond

// committer is the one goroutine that writes rounds to the store.
type committer struct {
	broker *Broker
	// stored is Options.Stored, and queued the size of the queues' rows.
	stored func() int64
	queued atomic.Int64
	// failure is why the present round is not committed yet. The broker's lock guards it.
	failure error
}

// run commits each round that falls due, until ctx ends. Readers fill
// the next round meanwhile.
func (cm *committer) run(ctx context.Context) {
	b := cm.broker
	diskChecks := time.Tick(diskCheckEvery)
	for ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case <-diskChecks:
			cm.checkDisk()
		case <-b.rounds.due:
			cm.commit(ctx, cm.seal())
		}
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.rounds.open.err = errStopped
	close(b.rounds.open.done)
}

// seal closes the open round, and fixes what the store is to be told.
func (cm *committer) seal() *round {
	b := cm.broker
	b.mu.Lock()
	defer b.mu.Unlock()
	r := b.rounds.open
	b.rounds.open = newRound(r.id + 1)
	if len(r.data) > 0 {
		// The round keeps a copy of the right size, which may be queued for long.
		b.rounds.open.data, r.data = emptied(r.data, 2*roundSize), slices.Clone(r.data)
	}
	shared := &blob{data: r.data, batch: r.id}
	for _, p := range r.parts {
		s := p.session
		s.open, p.batch, p.blob = nil, r.id, shared
		p.stored = (!s.ended || s.owner != nil) && (p.stored || s.owner != nil && !b.memory.fits(s))
		if p.stored {
			s.stored, s.spilled = s.stored+p.size, true
			r.rows = append(r.rows, p)
			cm.checkOverflow(r, s, p.size)
		}
	}
	if r.diskCheck {
		cm.freeDisk(r)
	}
	for s := range r.sessions {
		if !s.ended {
			r.records = append(r.records, s.record())
		}
	}
	for _, t := range r.triggers {
		if len(t.marks) > 0 {
			r.pointReaders = append(r.pointReaders, t.takeForPoints())
			continue
		}
		r.sealBatch(t.Journal, &t.batch, t.insets)
		t.insets = nil
	}
	for _, c := range r.waiters {
		sleep.Wake(c.uncongested)
	}
	return r
}

func (cm *committer) commit(ctx context.Context, r *round) {
	b := cm.broker
	r.runEffects()
	if len(r.effects) > 0 && b.events != nil {
		r.journals = append(r.journals, b.events.Seal()...)
	}
	if !r.empty() {
		r.err = cm.commitWithRetries(ctx, r)
	}
	for _, j := range r.journals {
		j.Done(r.err == nil)
	}
	for _, blob := range r.blobs {
		b.store.Unpin(blob)
	}
	if r.err == nil {
		for _, effect := range r.effects {
			effect.Done()
		}
		cm.queued.Add(r.grown)
		cm.release(r)
	}
	close(r.done)
}

// commitWithRetries tries until the round is stored or ctx ends. Traffic that needs no
// disk goes on meanwhile.
func (cm *committer) commitWithRetries(ctx context.Context, r *round) error {
	b := cm.broker
	for failed := false; ; failed = true {
		err := b.store.Commit(ctx, r.write)
		if err == nil && !failed {
			return nil
		}
		b.mu.Lock()
		cm.failure = err
		b.mu.Unlock()
		if err == nil {
			return nil
		}
		if !failed {
			b.log.Error("the broker cannot commit, and withholds acknowledgements until it can", "error", err)
		}
		select {
		case <-ctx.Done():
			return errors.Join(errStopped, err)
		case <-time.After(retryPause):
		}
	}
}

// release sends the replies and queues the messages that waited for a round's commit.
func (cm *committer) release(r *round) {
	b := cm.broker
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, c := range r.waiters {
		c.sendDeferred()
	}
	for _, p := range r.parts {
		s := p.session
		if p.stored && b.memory.fits(s) && !s.dropping || !p.stored && s.owner != nil && p.batch > s.stale {
			b.memory.push(s, p)
		}
		if p.stored {
			s.last = p.batch
		}
		if s.owner != nil {
			s.owner.wake()
		}
	}
	for _, d := range r.drops {
		cm.finishDrop(d)
	}
	for _, rec := range r.records {
		s := rec.session
		s.savedOldest, s.savedDone = rec.oldest, rec.done
		if s.owner != nil && len(s.parts) > 0 {
			s.owner.wake()
		}
	}
}
