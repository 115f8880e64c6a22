package broker

import (
	"context"
	"errors"
	"slices"
	"time"

	"sluice/internal/message"
	"sluice/internal/sleep"
	"sluice/internal/storage/journal"
)

const (
	// roundSize is how large the open round may grow before its publishers wait.
	roundSize = 1 << 20
	// lazyDelay is how long a change that nobody waits for may stay unwritten.
	lazyDelay = 200 * time.Millisecond
	// retryPause is the wait between tries at a disk that is full or failing.
	retryPause = 250 * time.Millisecond
)

var errStopped = errors.New("the embedded broker has stopped")

// round is all that changed while the last commit ran, and becomes the next one.
// What depends on it waits in it: acknowledgements, and messages for sessions.
type round struct {
	id uint64
	batch
	// size is what it holds besides the batch.
	size int
	due  bool

	fed      []*trigger
	sessions map[*session]struct{}
	// ended sessions lose their queues, and dissolved ones keep them for now.
	ended, dissolved []int64
	// A nil value in retained or known removes the entry.
	retained map[string]*retainedMessage
	known    map[string][]string
	cursors  map[string]message.CallID
	effects  []*Effect
	waiters  []*client
	// diskCheck asks for queues to be shortened if they have filled the disk.
	diskCheck bool

	// Sealing sets these.
	rows     []*part
	records  []record
	drops    []*drop
	journals []journal.Sealed
	// grown is what writing it did to the size of the queues' rows.
	grown int64

	// done is closed once the round is committed, or given up with err.
	done chan struct{}
	err  error
}

func newRound(id uint64) *round {
	return &round{
		id:       id,
		sessions: map[*session]struct{}{},
		retained: map[string]*retainedMessage{},
		known:    map[string][]string{},
		cursors:  map[string]message.CallID{},
		done:     make(chan struct{}),
	}
}

func (r *round) full() bool { return len(r.data)+r.size >= roundSize }

// empty reports whether a sealed round has nothing for the store.
func (r *round) empty() bool {
	return len(r.rows)+len(r.records)+len(r.journals)+len(r.ended)+len(r.dissolved)+len(r.retained)+len(r.known)+
		len(r.cursors)+len(r.effects)+len(r.drops) == 0
}

// wait returns nil once the round is committed.
func (r *round) wait(ctx context.Context) error {
	select {
	case <-r.done:
		return r.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// hurry has the open round committed as soon as the last one is, and gives it.
func (b *Broker) hurry() *round {
	if !b.open.due {
		b.open.due = true
		sleep.Wake(b.due)
	}
	return b.open
}

// soon has the open round, and the unsaved sessions, committed within lazyDelay.
func (b *Broker) soon() {
	if b.lazy != nil || b.stopping {
		return
	}
	b.lazy = time.AfterFunc(lazyDelay, func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.lazy = nil
		b.saveAll()
	})
}

func (b *Broker) saveAll() *round {
	for s := range b.unsaved {
		b.save(s)
	}
	return b.hurry()
}

// save puts the state of s, as it will be then, into the next commit.
func (b *Broker) save(s *session) {
	delete(b.unsaved, s)
	b.hurry().sessions[s] = struct{}{}
}

func (b *Broker) saveSoon(s *session) {
	b.unsaved[s] = struct{}{}
	b.soon()
}

// commitRounds commits each round that falls due, until ctx ends. Readers fill
// the next round meanwhile.
func (b *Broker) commitRounds(ctx context.Context) {
	diskChecks := time.Tick(diskCheckEvery)
	for ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case <-diskChecks:
			b.checkDisk()
		case <-b.due:
			b.commit(ctx, b.seal())
		}
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.open.err = errStopped
	close(b.open.done)
}

// seal closes the open round, and fixes what the store is to be told.
func (b *Broker) seal() *round {
	b.mu.Lock()
	defer b.mu.Unlock()
	r := b.open
	b.open = newRound(r.id + 1)
	if len(r.data) > 0 {
		// The round keeps a copy of the right size, which may be queued for long.
		b.open.data, r.data = emptied(r.data, 2*roundSize), slices.Clone(r.data)
	}
	shared := &blob{data: r.data, batch: r.id}
	for _, p := range r.parts {
		s := p.session
		s.open, p.batch, p.blob = nil, r.id, shared
		if p.stored = (!s.ended || s.owner != nil) && (p.stored || s.owner != nil && !b.inMemory(s)); p.stored {
			s.stored, s.spilled = s.stored+p.size, true
			r.rows = append(r.rows, p)
			b.checkOverflow(r, s, p.size)
		}
	}
	if r.diskCheck {
		b.freeDisk(r)
	}
	for s := range r.sessions {
		if !s.ended {
			r.records = append(r.records, s.record())
		}
	}
	for _, t := range r.fed {
		entry, done := t.Journal.Seal(&t.batch)
		r.journals = append(r.journals, journal.Sealed{Log: t.Journal.Log(), Entry: entry, Done: done})
	}
	for _, c := range r.waiters {
		sleep.Wake(c.room)
	}
	return r
}

func (b *Broker) commit(ctx context.Context, r *round) {
	for _, effect := range r.effects {
		if effect.Before != nil {
			effect.Before()
		}
	}
	if len(r.effects) > 0 && b.events != nil {
		r.journals = append(r.journals, b.events.Seal()...)
	}
	if !r.empty() {
		r.err = b.insist(ctx, r)
	}
	for _, j := range r.journals {
		j.Done(r.err == nil)
	}
	if r.err == nil {
		for _, effect := range r.effects {
			effect.Done()
		}
		b.queued.Add(r.grown)
		b.release(r)
	}
	close(r.done)
}

// insist tries until the round is stored or ctx ends. Traffic that needs no
// disk goes on meanwhile.
func (b *Broker) insist(ctx context.Context, r *round) error {
	for failed := false; ; failed = true {
		err := b.store.Commit(ctx, r.write)
		if err == nil && !failed {
			return nil
		}
		b.mu.Lock()
		b.failure = err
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

// release lets go of all that waited for a round's commit.
func (b *Broker) release(r *round) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, c := range r.waiters {
		c.openGate()
	}
	for _, p := range r.parts {
		s := p.session
		if p.stored && b.inMemory(s) && !s.dropping || !p.stored && s.owner != nil && p.batch > s.stale {
			b.push(s, p)
		}
		if p.stored {
			s.last = p.batch
		}
		if s.owner != nil {
			s.owner.wake()
		}
	}
	for _, d := range r.drops {
		b.finishDrop(d)
	}
	for _, rec := range r.records {
		s := rec.session
		if s.savedOldest, s.savedDone = rec.oldest, rec.done; s.owner != nil && len(s.parts) > 0 {
			s.owner.wake()
		}
	}
}
