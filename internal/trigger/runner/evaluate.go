package runner

import (
	"context"
	"errors"
	"runtime/debug"
	"time"

	"sluice/internal/memory"
	"sluice/internal/message"
	"sluice/internal/storage/history"
	"sluice/internal/storage/log"
	"sluice/internal/storage/outbox"
	"sluice/internal/trigger"
)

const (
	// readBytes is about how much of the journal is in memory at once.
	readBytes = 128 << 10
	// idleBytes is how much of a journal with no messages, only the time, a partition
	// reads before it commits its position. The journal is trimmed to that.
	idleBytes = 16 << 10
	// An outbox record ends at twice the size of the journal's, since it may get only every second
	// commit. These are the bounds of that.
	leastRecord, mostRecord = 192 << 10, 1536 << 10
	// leastFannedOut is the lower bound where each message makes several calls.
	leastFannedOut = 512 << 10
	// longestWait bounds the wait for a deadline, since the system clock may be set.
	longestWait = 5 * time.Second
	// shortWait is the wait for a commit in flight, or for space in the outbox.
	shortWait = 20 * time.Millisecond
)

// evaluation is one run of a trigger's logic, and the record that it is making.
// It is that logic's Output.
type evaluation struct {
	*Runner
	plan *Plan
	// services has the ids of those that the trigger calls.
	services []string
	// lastNames are the services of the last call, and lastIDs their ids. lastAwaited says whether one is awaited.
	lastNames, lastIDs []string
	lastAwaited        bool
	// lastRun is the run of that call.
	lastRun uint64

	next        outbox.Mark
	calls       outbox.Builder
	letters     []log.Letter
	letterBytes int
	// sizeLimit is the size at which the record ends.
	sizeLimit int
	// fansOut means that the last call was not the first of its message.
	fansOut bool
	release []uint64
	// unfinished is the journal record in whose middle the last outbox record ended, if one did.
	// Messages with many calls fill several, and would have it read from disk for each.
	unfinished []log.Record
	// counted is what the logic had counted at the last commit.
	counted trigger.Counts

	// message is the one being handled, and called says that the last call is its.
	message message.Message
	called  bool
	// events says what became of each message, if recording is set.
	events    history.Recorder
	recording bool
	// numbered counts the calls of a replay, which leaves out some that the logic makes.
	numbered uint64
	// replaying is the dead letter being replayed.
	replaying *log.Letter
	// recalled means that the next call is one that its service was counted for.
	recalled bool

	// reserved is memory for large messages. wanted is what the next one waits for.
	reserved              memory.Reservation
	reservedBytes, wanted int64
	watchdog              watchdog
	// panicked is the message that made the evaluation before this one panic.
	panicked panicError
	// urgent means that the record has the result of a marked or rejected message, or of many deadlines.
	urgent bool
	// closeDelayed means that Plan.Last wants the buffers closed, but the journal is being written
	// or stragglers may come. heard is when the evaluation began, or last had a message.
	closeDelayed bool
	heard        time.Time

	// wholeSize is the size of the last whole state, and since what followed it.
	wholeSize, since int
	// sealed is the sequence number of the last record made. While committing is
	// not nil that is on its way, and the outcome will come there.
	sealed     uint64
	committing chan error
	// sealedAt is when that was, and unsealed how many bytes of the journal have
	// been read since. uncommitted means that something has changed since.
	sealedAt    time.Time
	unsealed    int
	uncommitted bool
	// first is the journal's record from which those changes stem. awaited means that
	// commit_every must not delay one of the record's calls.
	first   uint64
	awaited bool
	// joining is set while a commit of the journal waits for the record.
	joining func()
}

func (e *evaluation) loop(ctx context.Context) (err error) {
	defer func() {
		if err == nil && e.uncommitted {
			err = e.commitAhead(ctx)
		}
		err = errors.Join(err, e.flush())
	}()
	defer e.releaseMemory()
	defer e.recoverInto(&err)
	e.plan.Tables.Await(ctx, e.fail)
	if ctx.Err() != nil {
		return nil
	}
	e.start()
	e.heard = time.Now()
	e.fail(nil)
	timer := time.NewTimer(0)
	defer timer.Stop()
	defer e.journal.SetPosition(0)
	for ctx.Err() == nil {
		committed, seen := e.journal.Log().Extent().Next, e.journal.Next()
		wait, err := e.step(ctx)
		e.endStep()
		if err == nil && e.reservedBytes == 0 {
			err = e.dropOldest(ctx)
		}
		if err != nil {
			return err
		}
		timer.Stop()
		if e.uncommitted && (wait < 0 || wait > e.commitDelay()) {
			timer.Reset(e.commitDelay())
		} else if wait >= 0 {
			timer.Reset(wait)
		}
		var grown <-chan struct{}
		switch behind := e.next.Journal < seen; {
		case e.logic != nil && !behind && e.uncommitted:
			grown = e.journal.Log().Grown(min(e.next.Journal, committed))
		case e.logic != nil && !behind:
			grown = e.journal.Log().Grown(e.next.Journal)
		case e.logic != nil && wait < 0:
			grown = e.journal.Log().Grown(0)
		case e.plan.Backlog.DropOldest:
			grown = e.journal.Log().Grown(seen)
		}
		select {
		case <-grown:
		case <-e.journal.Added():
		case e.joining = <-e.journal.Flushing():
		case err := <-e.committing:
			e.committing = nil
			if err != nil {
				return err
			}
		case <-timer.C:
		case <-ctx.Done():
		case job := <-e.replays:
			e.releaseMemory()
			if err := e.replay(ctx, job); err != nil {
				return err
			}
		}
	}
	return nil
}

func (e *evaluation) start() {
	e.logicMu.Lock()
	defer e.logicMu.Unlock()
	if e.logic != nil {
		e.logic.Start(time.Now(), e)
	}
}

// recoverInto turns a panic into an error. The logic's state may be half changed by
// then, so the record is not committed, and the next evaluation restores the state.
func (e *evaluation) recoverInto(err *error) {
	if value := recover(); value != nil {
		*err = &panicError{value: value, number: e.watchdog.current.Load()}
		e.notices.Do(func() { e.Logger.Error("evaluation panicked", "panic", value, "stack", string(debug.Stack())) })
	}
}

// step evaluates and commits one batch, or lets time pass. It says how long to
// wait if no message comes, which is for ever if that is negative.
func (e *evaluation) step(ctx context.Context) (time.Duration, error) {
	if e.logic == nil {
		return -1, nil
	}
	if !e.uncommitted && e.outboxFull() {
		e.unfinished = nil
		e.releaseMemory()
		return shortWait, nil
	}
	from := e.next.Journal
	if !e.uncommitted {
		e.first = from
	}
	err := e.read(ctx)
	for err == nil && e.filling() {
		err = e.read(ctx)
	}
	if err == nil && e.uncommitted && (e.commitDelay() == 0 || e.wanted > 0) {
		err = e.commitAhead(ctx)
	} else if err == nil && e.next.Journal > from && !e.uncommitted && e.committing == nil {
		// Records with no messages, such as QoS 2 releases, need no commit.
		e.journal.Log().Trim(e.next.Journal)
	}
	e.releaseMemory()
	if err == nil && e.wanted > 0 {
		e.awaitMemory(ctx)
		return 0, nil
	}
	if err != nil {
		return 0, err
	}
	now, quiet := e.journal.Quiet(e.next.Journal)
	e.logicMu.Lock()
	defer e.logicMu.Unlock()
	wait, due := e.logic.Due(now)
	switch {
	case e.closeDelayed && e.next.Journal >= e.journal.Next():
		// The end of that write or that wait may bring no record, and so no wake-up.
		return shortWait, nil
	case !due || e.plan.Removed || e.Partition != nil || e.next.Journal < e.journal.Next():
		return -1, nil
	case !quiet:
		return shortWait, nil
	case !e.journal.Source().Listening:
		// A deadline on the Listening clock does not come nearer now.
		wait = max(wait, shortWait)
	}
	return min(max(wait, 0), longestWait), nil
}

// read evaluates the next of the journal, and lets time pass if that is all.
func (e *evaluation) read(ctx context.Context) error {
	records, err := e.nextRecords(ctx)
	if err != nil {
		return err
	}
	e.logicMu.Lock()
	defer e.logicMu.Unlock()
	before, from := e.next.Taken, e.next.Journal
	err = e.handle(ctx, records)
	e.watchdog.current.Store(0)
	if e.plan.Last && e.next.Taken > before {
		e.heard = time.Now()
	}
	if err == nil {
		e.tick()
	}
	e.uncommitted = e.uncommitted || e.calls.Len() > 0 || len(e.letters) > 0 || e.logic.Dirty() || e.next.Taken > before ||
		e.Partition != nil && e.unsealed >= idleBytes || e.plan.again != nil && e.next.Journal > from
	return err
}

// nextRecords gives the journal from the record that the trigger stands in.
func (e *evaluation) nextRecords(ctx context.Context) ([]log.Record, error) {
	records := e.unfinished
	e.unfinished = nil
	if len(records) > 0 && records[0].Seq == e.next.Journal {
		return records, nil
	}
	return e.journal.Read(ctx, e.next.Journal, readBytes)
}

// handle passes messages to the logic, until the record is large enough or is urgent,
// or a message has to wait for memory.
func (e *evaluation) handle(ctx context.Context, records []log.Record) error {
	if len(records) == 0 {
		return nil
	}
	e.watchdog.arm(ctx)
	defer e.watchdog.disarm()
	defer func() { e.message = message.Message{} }()
	for _, record := range records {
		batch, err := message.Open(record.Data)
		if err != nil {
			return err
		}
		if record.Seq != e.next.Journal {
			e.next.Journal, e.next.Skip = record.Seq, 0
		}
		e.unsealed += len(record.Data)
		e.sizeLimit = min(max(2*len(record.Data), leastRecord), mostRecord)
		if e.fansOut {
			e.sizeLimit = max(e.sizeLimit, leastFannedOut)
		}
		if !e.advance(batch.Stamp) {
			return nil
		}
		e.events.EndOther()
		e.logic.Observe(&batch, e.next.Skip)
		for i := uint64(0); batch.Next(&e.message); i++ {
			if i < e.next.Skip {
				continue
			}
			e.logic.Observe(&batch, i)
			reached := ""
			if e.Partition.has(e.message.Topic) {
				if !e.handleOne(ctx, batch.Stamp.Wall+int64(i)) {
					return nil
				}
				reached = e.logic.Reached()
			}
			if e.recording {
				e.events.End(reached)
			}
			e.next.Skip++
			e.next.Taken++
			if e.Full() && e.next.Taken < record.Total {
				e.unfinished = []log.Record{record}
				return nil
			}
		}
		if err := batch.Err(); err != nil {
			return err
		}
		e.watchdog.current.Store(0)
		e.next.Journal, e.next.Skip = record.Seq+1, 0
		if e.urgent {
			return nil
		}
	}
	return nil
}

// handleOne evaluates the present message, unless that has to wait for memory.
func (e *evaluation) handleOne(ctx context.Context, arrival int64) (handled bool) {
	number := e.next.Taken + 1
	crashed := e.crashes(number) > 0
	if !e.reserve(crashed) {
		return false
	}
	var refusal error
	switch {
	case e.plan.Failure != nil:
		e.reject(arrival, e.plan.Failure)
		return true
	case e.panicked.number == number:
		refusal = &e.panicked
	case crashed || len(e.message.Payload) >= hugePayload:
		refusal = e.admit(ctx, number, arrival)
	}
	if refusal != nil {
		e.reject(arrival, refusal)
		e.urgent = true
		return true
	}
	e.called = false
	e.watchdog.current.Store(number)
	e.evaluate(e.logic, &e.message, e)
	e.urgent = e.urgent || e.watchdog.marked.Load() == number
	return true
}

// advance lets time pass. If a timer makes a call or the logic stops early, the record is due, however small it is.
func (e *evaluation) advance(now message.Stamp) (reached bool) {
	calls := e.calls.Len()
	reached = e.logic.Advance(now, e)
	e.awaited = e.awaited || e.calls.Len() > calls
	e.urgent = e.urgent || !reached && !e.Full()
	return reached
}

// tick fires what has fallen due while no message came.
func (e *evaluation) tick() {
	now, quiet := e.journal.Quiet(e.next.Journal)
	e.closeDelayed = e.plan.Last && (!quiet || time.Since(e.heard) < e.plan.Stragglers)
	if !quiet {
		return
	}
	if wait, due := e.logic.Due(now); due && wait <= 0 && e.Partition == nil && !e.plan.Removed {
		e.advance(now)
	}
	if e.plan.Last && !e.closeDelayed {
		e.logic.CloseBuffers("edit", e)
	}
}
