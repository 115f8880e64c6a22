package broker

import (
	"context"
	"errors"
	"sync"
	"time"

	"sluice/internal/message"
	"sluice/internal/sleep"
	"sluice/internal/storage/journal"
	"sluice/internal/storage/log"
)

const (
	// roundSize is how large the open round may grow before its publishers wait.
	roundSize = 1 << 20
	// lazyDelay is how long a change that nobody waits for may stay unwritten.
	lazyDelay = 200 * time.Millisecond
)

var errStopped = errors.New("the embedded broker has stopped")

// round is a group commit: all that changed while the last commit ran, and becomes the next one.
// What depends on it waits in it: acknowledgements, and messages for sessions.
type round struct {
	id uint64
	batch
	// size is what it holds besides the batch.
	size int
	// due means that it is to be sealed, and prompt that commit_every must not delay its commit.
	due, prompt bool

	triggers []*trigger
	sessions map[*session]struct{}
	// ended sessions lose their queues, and handedOver ones keep them until the handover is done.
	ended, handedOver []int64
	// A nil value in retained or known removes the entry.
	retained map[string]*retainedMessage
	known    map[string][]string
	cursors  map[string]message.CallID
	effects  []*Effect
	waiters  []*client
	// blobs stay pinned until the round is committed.
	blobs []log.Blob
	// inBlobs is their size together.
	inBlobs int
	// diskCheck asks for queues to be shortened if they have filled the disk.
	diskCheck bool

	// Sealing sets these.
	rows     []*part
	records  []record
	drops    []*drop
	journals []journal.Sealed
	// pointReaders join journals once the effects have run.
	pointReaders []*pointReader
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

func (r *round) full() bool { return len(r.data)+r.size >= roundSize || r.inBlobs >= mostInRound }

// empty reports whether a sealed round has nothing for the store.
func (r *round) empty() bool { return len(r.journals) == 0 && r.onlyJournals() }

func (r *round) onlyJournals() bool {
	return len(r.rows)+len(r.records)+len(r.ended)+len(r.handedOver)+len(r.retained)+len(r.known)+
		len(r.cursors)+len(r.effects)+len(r.drops) == 0
}

// sealBatch adds a trigger's batch to what the round commits.
func (r *round) sealBatch(j *journal.Journal, b *message.Batch, insets []log.Inset) {
	entry, done := j.Seal(b)
	entry.Insets = insets
	r.journals = append(r.journals, journal.Sealed{Log: j.Log(), Entry: entry, Done: done, Journal: j})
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

// rounds has the open round, and decides when it is committed.
type rounds struct {
	// mu is the broker's lock, which guards the other fields.
	mu   *sync.Mutex
	open *round
	// due tells the committer that the open round is waited for.
	due chan struct{}
	// unsaved sessions join a round when the lazy timer fires.
	unsaved map[*session]struct{}
	lazy    *time.Timer
	stopped bool
}

func (rs *rounds) stop() {
	rs.stopped = true
	if rs.lazy != nil {
		rs.lazy.Stop()
	}
}

// commitNow has the open round committed as soon as the last one is, and gives it.
func (rs *rounds) commitNow() *round {
	rs.open.prompt = true
	return rs.commitInTime()
}

// commitInTime is commitNow, but commit_every may delay the commit.
func (rs *rounds) commitInTime() *round {
	if !rs.open.due {
		rs.open.due = true
		sleep.Wake(rs.due)
	}
	return rs.open
}

// commitLater has the open round, and the unsaved sessions, committed within lazyDelay.
func (rs *rounds) commitLater() {
	if rs.lazy != nil || rs.stopped {
		return
	}
	rs.lazy = time.AfterFunc(lazyDelay, func() {
		rs.mu.Lock()
		defer rs.mu.Unlock()
		rs.lazy = nil
		rs.saveAll()
	})
}

func (rs *rounds) saveAll() *round {
	for s := range rs.unsaved {
		rs.save(s)
	}
	return rs.commitNow()
}

// save puts the state of s, as it will be then, into the next commit.
func (rs *rounds) save(s *session) {
	delete(rs.unsaved, s)
	rs.commitNow().sessions[s] = struct{}{}
}

func (rs *rounds) saveSoon(s *session) {
	rs.unsaved[s] = struct{}{}
	rs.commitLater()
}
