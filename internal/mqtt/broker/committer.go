package broker

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"sluice/internal/sleep"
	"sluice/internal/storage/journal"
	"sluice/internal/storage/log"
)

// committer is the one goroutine that writes rounds to the store.
type committer struct {
	broker *Broker
	// stored is Options.Stored, and queued the size of the queues' rows.
	stored func() int64
	queued atomic.Int64
	// failure is why the present round is not committed yet. The broker's lock guards it.
	failure   error
	unflushed unflushed
}

// run commits each round that falls due, until ctx ends. Readers fill
// the next round meanwhile.
func (cm *committer) run(ctx context.Context) {
	b := cm.broker
	diskChecks := time.Tick(diskCheckEvery)
	u := &cm.unflushed
	u.journals, u.timer = map[*journal.Journal]struct{}{}, time.NewTimer(0)
	for ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case <-diskChecks:
			cm.checkDisk()
		case <-b.rounds.due:
			cm.commit(ctx, cm.seal())
		case <-u.timer.C:
			u.due = time.Time{}
			if !cm.mayWait(u.rounds...) {
				cm.flush(ctx, nil)
			}
		}
	}
	cm.flush(ctx, errStopped)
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

// commit commits a round together with those that wait, or lets it wait too.
func (cm *committer) commit(ctx context.Context, r *round) {
	b := cm.broker
	r.runEffects()
	if len(r.effects) > 0 && b.events != nil {
		r.journals = append(r.journals, b.events.Seal()...)
	}
	cm.unflushed.add(r)
	if r.empty() && !r.prompt && len(r.parts) == 0 && cm.mayWait(r) {
		return
	}
	var err error
	if !r.empty() {
		// Traffic that needs no disk goes on while this is tried.
		err = log.Retry(ctx, func() error { return b.store.Commit(ctx, r.write) }, cm.report)
	}
	if err != nil {
		err = errors.Join(errStopped, err)
	}
	cm.flush(ctx, err)
}

// report shows why a commit keeps failing, or with nil that it no longer does.
func (cm *committer) report(err error) {
	b := cm.broker
	b.mu.Lock()
	first := cm.failure == nil
	cm.failure = err
	b.mu.Unlock()
	if first && err != nil {
		b.log.Error("the broker cannot commit, and withholds acknowledgements until it can", "error", err)
	}
}

// end finishes a round that is committed, or given up with err.
func (cm *committer) end(r *round, err error) {
	r.err = err
	for _, j := range r.journals {
		j.Done(r.err == nil)
	}
	for _, blob := range r.blobs {
		cm.broker.store.Unpin(blob)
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
