package sqlite

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"
)

var errClosed = errors.New("the store is closed")

// Commit runs work in the next transaction, together with whatever else is
// waiting, and returns once that would survive a power cut. work may be run
// more than once, so it must do nothing but use tx. ctx does not cut the wait
// short, since the caller has to learn the outcome.
func (s *Store) Commit(_ context.Context, work func(tx *Tx) error) error {
	return s.writer.group.commit(work, true)
}

// job is one caller's part of a transaction.
type job struct {
	// work is nil if the caller only wants the deferred records committed.
	work   func(*Tx) error
	urgent bool
	// until and queued are those of log.Entry. gathers means that the job waits for the appends that are expected.
	until   <-chan struct{}
	queued  func()
	gathers bool
	// due means that the job will not wait for company any longer.
	due bool
	// taken means that a leader has it. It is guarded by the group's lock.
	taken bool
	// leads is set, before wake, when the job's caller is to commit next.
	leads bool
	err   error
	wake  chan struct{}
}

// group merges the jobs that arrive during one commit into the next. It has no
// goroutine: the first caller to find it free commits for all, so a lone
// message is never handed from thread to thread.
type group struct {
	run func(jobs []*job)

	mu     sync.Mutex
	queue  []*job
	busy   bool
	closed bool
	// took is about how long a commit takes, and released is when the last
	// urgent job was finished. streak means that the last one to arrive came
	// hard on the heels of the one before.
	took     time.Duration
	released time.Time
	streak   bool
	// expected is nil unless appends are about to come.
	expected *expectation
}

// leastGathering is how long expected appends are waited for, or as long as a commit takes if that is more.
const leastGathering = 2 * time.Millisecond

// expectation counts the appends that are about to come. all is closed with the last.
type expectation struct {
	count    int
	all      chan struct{}
	deadline time.Time
}

// expect is log.Deferrer's Expect.
func (g *group) expect(now time.Time) (queued func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.expected == nil || now.After(g.expected.deadline) {
		g.expected = &expectation{all: make(chan struct{}), deadline: now.Add(max(g.took, leastGathering))}
	}
	e := g.expected
	e.count++
	return sync.OnceFunc(func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		e.count--
		if e.count > 0 {
			return
		}
		close(e.all)
		if g.expected == e {
			g.expected = nil
		}
	})
}

// inStreak reports whether urgent commits follow each other closely.
func (g *group) inStreak() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.streak && (g.busy || time.Since(g.released) < 2*g.took)
}

func (g *group) commit(work func(*Tx) error, urgent bool) error {
	return g.submit(&job{work: work, urgent: urgent})
}

func (g *group) submit(j *job) error {
	j.wake = make(chan struct{}, 1)
	g.mu.Lock()
	if g.closed {
		g.mu.Unlock()
		return errClosed
	}
	g.queue = append(g.queue, j)
	if j.queued != nil {
		g.mu.Unlock()
		j.queued()
		g.mu.Lock()
	}
	if until, limit := g.patience(j); until != nil || limit > 0 {
		g.mu.Unlock()
		if j.await(until, limit) {
			return j.err
		}
		g.mu.Lock()
	}
	j.due = true
	if g.busy || j.taken {
		g.mu.Unlock()
		<-j.wake
		if !j.leads {
			return j.err
		}
		g.mu.Lock()
	}
	g.lead(j)
	return j.err
}

// patience says until what event, and for how long at most, a new job waits for company.
func (g *group) patience(j *job) (until <-chan struct{}, limit time.Duration) {
	soon := time.Since(g.released) < 2*g.took
	if j.urgent {
		g.streak = soon
	}
	switch {
	case j.until != nil:
		return j.until, 0
	case j.gathers && g.expected != nil:
		return g.expected.all, max(time.Until(g.expected.deadline), 1)
	case !j.urgent && !j.gathers && g.streak && soon:
		// A broker with a small window sends its next messages right after our
		// acknowledgement. A commit of this job alone would keep them waiting
		// and halve their rate, so it waits a moment to share theirs.
		return nil, 2 * g.took
	}
	return nil, 0
}

// await reports whether another caller has committed the job before the wait was over.
func (j *job) await(until <-chan struct{}, limit time.Duration) bool {
	var over <-chan time.Time
	if limit > 0 {
		over = time.After(limit)
	}
	select {
	case <-j.wake:
		return true
	case <-until:
	case <-over:
	}
	return false
}

// lead commits the whole queue. It is entered with the lock, and releases it.
func (g *group) lead(self *job) {
	jobs := g.queue
	g.queue, g.busy = nil, true
	for _, j := range jobs {
		j.taken = true
	}
	g.mu.Unlock()

	began := time.Now()
	g.run(jobs)
	ended := time.Now()

	g.mu.Lock()
	g.took += (ended.Sub(began) - g.took) / 8
	if slices.ContainsFunc(jobs, func(j *job) bool { return j.urgent }) {
		g.released = ended
	}
	next := slices.IndexFunc(g.queue, func(j *job) bool { return j.due })
	g.busy = next >= 0
	if g.busy {
		g.queue[next].leads = true
		g.queue[next].wake <- struct{}{}
	}
	g.mu.Unlock()
	for _, j := range jobs {
		if j != self {
			j.wake <- struct{}{}
		}
	}
}

// close waits for the jobs that are queued, and refuses later ones.
func (g *group) close() {
	_ = g.commit(func(*Tx) error {
		g.mu.Lock()
		defer g.mu.Unlock()
		g.closed = true
		return nil
	}, true)
}
