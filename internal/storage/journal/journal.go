// Package journal owns the log of a trigger's incoming messages: where a
// connection or the embedded broker puts them before it acknowledges them, the
// time that they are stamped with, and the back-pressure when the backlog is full.
package journal

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	system "sluice/internal/clock"
	"sluice/internal/message"
	"sluice/internal/storage/log"
)

// Quota decides whether a journal may grow.
type Quota interface {
	// Full says why nothing may be added now, or is nil.
	Full() error
}

// recheck is how often a full journal asks its quota again.
const recheck = 50 * time.Millisecond

// Journal is written by one source at a time, and read by its trigger.
type Journal struct {
	log   log.Log
	quota Quota

	// writing is held from a batch's stamp to its commit.
	writing sync.Mutex
	// hasSpace means that the quota has had no objection since the last commit.
	hasSpace atomic.Bool

	points    atomic.Pointer[Points]
	deferring deferring

	mu      sync.Mutex
	clock   clock
	outage  outage
	session []byte
	source  Source
	failure error
	// waiting counts the callers that are waiting in WaitForSpace.
	waiting int
	// beating means that Heartbeat runs, as it has from the Listening time beatingSince.
	beating      bool
	beatingSince int64
	// recordedPoints is what the last record has of the points.
	recordedPoints []byte
}

// Open continues the journal in l. With a nil quota it never fills.
func Open(ctx context.Context, l log.Log, quota Quota) (*Journal, error) {
	deferrer, _ := l.(log.Deferrer)
	if deferrer != nil {
		if err := deferrer.Flush(ctx); err != nil {
			return nil, err
		}
	}
	last, err := log.Last(ctx, l)
	var sealed message.Sealed
	if err == nil && last.Seq > 0 {
		sealed, err = message.Open(last.Data)
	}
	if err != nil {
		return nil, fmt.Errorf("reading the journal: %w", err)
	}
	now := time.Now()
	j := &Journal{log: l, quota: quota, clock: newClock(&sealed, now, system.UptimeAt(now)), session: sealed.Session}
	j.deferring.to, j.deferring.added, j.deferring.flushing = deferrer, make(chan struct{}, 1), make(chan func(), 1)
	if last.Seq > 0 {
		j.outage.begin(sealed.Stamp, sealed.Outage)
	}
	return j, nil
}

// Log is where the records are.
func (j *Journal) Log() log.Log { return j.log }

// Session is the Batch.Session that was last committed or deferred.
func (j *Journal) Session() []byte {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.session
}

// Full says why the journal takes no messages now, or is nil. It is cheap
// enough to ask for each message.
func (j *Journal) Full() error {
	if j.quota == nil || j.hasSpace.Load() {
		return nil
	}
	err := j.quota.Full()
	j.hasSpace.Store(err == nil)
	if err != nil {
		j.mu.Lock()
		j.outage.hold(j.clock.now(), 0)
		j.mu.Unlock()
	}
	return err
}

// WaitForSpace waits until the journal takes messages.
func (j *Journal) WaitForSpace(ctx context.Context) error {
	if j.Full() == nil {
		return nil
	}
	j.wait(1)
	defer j.wait(-1)
	for j.Full() != nil {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(recheck):
		}
	}
	return nil
}

// wait stops the Listening clock while messages are held back, because their
// senders are not silent.
func (j *Journal) wait(change int) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.waiting += change
	j.clock.listen(j.source.Listening && j.waiting == 0)
}

// Append returns nil once the batch would survive a power cut, and empties it.
// It waits out a full quota and a failing disk, so an error means that ctx has
// ended or that another node owns the journal: the messages may not be stored, and
// must not be acknowledged.
func (j *Journal) Append(ctx context.Context, b *message.Batch) error {
	if err := j.Defer(ctx, b); err != nil {
		return err
	}
	return Flush(ctx, nil, j)
}

// Write is Append for a source that has waited for WaitForSpace itself.
func (j *Journal) Write(ctx context.Context, b *message.Batch) error {
	if err := j.deferOrAppend(ctx, b); err != nil {
		return err
	}
	return Flush(ctx, nil, j)
}

// Sealed is what Seal gives, with the log that it is for.
type Sealed struct {
	Log   log.Log
	Entry log.Entry
	Done  func(committed bool)
	// Journal is set by a source that may defer the entry.
	Journal *Journal
}

// Seal is for a source that commits to several logs in one transaction. It
// stamps and empties the batch; the source appends the entry to Log, and then
// calls done. It does not ask the quota.
func (j *Journal) Seal(b *message.Batch) (entry log.Entry, done func(committed bool)) {
	j.writing.Lock()
	return j.seal(b)
}

// seal is Seal for a caller that holds writing, which done releases.
func (j *Journal) seal(b *message.Batch) (entry log.Entry, done func(committed bool)) {
	points := j.addPoints(b)
	j.mu.Lock()
	now, messages := j.clock.now(), b.Len()
	j.noticeStandstill(now)
	b.Outage, b.Held, b.Uptime = j.outage.age(now), j.outage.held, j.clock.uptimeAt(now)
	j.mu.Unlock()
	entry = log.Entry{Data: b.Seal(now), Items: messages, Urgent: true}
	session := entry.Data[len(entry.Data)-len(b.Session):]
	return entry, func(committed bool) {
		if committed {
			j.mu.Lock()
			j.session, j.clock.recorded = append([]byte(nil), session...), now
			j.recordedPoints = points
			if j.outage.began != 0 {
				j.outage.committed(now.Listening, j.clock.now().Listening, messages)
			}
			j.mu.Unlock()
			j.hasSpace.Store(false)
		}
		j.writing.Unlock()
	}
}

// Tick commits a record with no messages, which tells the time to readers on
// other nodes, and to the next start.
func (j *Journal) Tick(ctx context.Context) error {
	return j.tick(ctx, func() bool {
		j.writing.Lock()
		return true
	})
}

// tick is Tick. lock takes writing, or reports false because ctx has ended.
func (j *Journal) tick(ctx context.Context, lock func() bool) error {
	commit := func(write func(log.Entry) error) error {
		if !lock() {
			return ctx.Err()
		}
		entry, done := j.seal(&message.Batch{Session: j.Session()})
		entry.Urgent = false
		err := write(entry)
		done(err == nil)
		return err
	}
	if j.deferring.to == nil {
		// In a cluster an append that failed may yet have happened, so only the same one may follow.
		return commit(func(e log.Entry) error { return log.Insist(ctx, j.log, e, j.setFailure) })
	}
	// Others may write between the tries, since the embedded broker serves nobody while it waits in Seal.
	return log.Retry(ctx, func() error {
		return commit(func(e log.Entry) error { return j.log.Append(ctx, e) })
	}, j.setFailure)
}

// Quiet gives the present time, and whether a reader that is to read record
// next has seen all that arrived until then. Only then may it let time pass on
// its own, or a message could reach it after the window that it belongs in.
func (j *Journal) Quiet(next uint64) (now message.Stamp, quiet bool) {
	if !j.writing.TryLock() {
		return j.now(), false
	}
	defer j.writing.Unlock()
	return j.now(), j.Next() <= next
}

func (j *Journal) now() message.Stamp {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.clock.now()
}

func (j *Journal) setFailure(err error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.failure = err
}

// Failure says why the commit that is under way keeps failing, or is nil.
func (j *Journal) Failure() error {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.failure
}

// Stalled says why acknowledgements are being withheld, or is nil.
func (j *Journal) Stalled() error {
	if failure := j.Failure(); failure != nil || j.quota == nil {
		return failure
	}
	return j.quota.Full()
}
