// Package delivery owns the one loop that takes a trigger's calls to a service:
// order, concurrency, rate, time-outs, retries, dead letters, and the commit of
// how far it has come. A service only tries once and reports.
package delivery

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"sluice/internal/message"
	"sluice/internal/sleep"
	"sluice/internal/storage/log"
	"sluice/internal/storage/outbox"
)

const (
	// readBytes is about how much of the outbox is in memory at once, and bulkBytes
	// the same for a service that asks for more.
	readBytes, bulkBytes = 128 << 10, 2 << 20
	// busyCalls is the size of a batch from which a service counts as busy.
	busyCalls = 256
	// grace is how long a try that is under way may go on after Run is stopped.
	// Cutting it short would make the next start repeat the call.
	grace = 4 * time.Second
	// restartPause is the wait after the store or a service's Sync has failed.
	restartPause = time.Second
)

// Options says which outbox a Delivery reads, and for whom.
type Options struct {
	Trigger, Stream, Service string
	Outbox, Progress         log.Log
	// Moved is called after each commit of progress.
	Moved func()
	// GaveUp, if set, is called before that with the commit's dead letters, if it has any.
	GaveUp func(context.Context, []log.Letter)
	// Again means that the calls are those of a replay of the history, whose replies fire no events.
	Again bool
}

// Delivery is one service's cursor in one outbox.
type Delivery struct {
	Options
	// changed and shedding each hold a signal: that there is progress to commit,
	// and that floor has risen.
	changed, shedding chan struct{}
	// committing keeps commits of progress in order.
	committing sync.Mutex
	// opened is the first outbox record that was made after Open.
	opened uint64

	mu sync.Mutex
	// progress is the present one, and committed the one on disk.
	progress, committed progress
	dirty               bool
	// endLag ends the long wait of a commit, if one is under way. waiters counts those who need a commit now.
	endLag  context.CancelFunc
	waiters int
	// letters and replies are to commit with the next progress.
	replies          []message.Message
	letters          []log.Letter
	uncommittedBytes int
	// latestRefusal is why the latest call was given up. It shows once that is committed.
	latestRefusal *string
	// floor is the first outbox record that a full backlog has not dropped.
	floor uint64
	// current are the calls that were read and are being delivered. interrupt ends
	// their waits, and abort their tries.
	current          []message.Call
	interrupt, abort context.CancelFunc
	skip             *skip
	status           Status
}

// Status is a delivery's present state.
type Status struct {
	Counts
	// Error is why calls are waiting.
	Error string
	// Oldest is the time of the oldest current call, or zero.
	Oldest time.Time
	// Waited sums the time from arrival to delivery over Timed calls.
	Waited time.Duration
	Timed  uint64
}

// Open continues from the progress that was last committed.
func Open(ctx context.Context, o Options) (*Delivery, error) {
	d := &Delivery{Options: o, changed: make(chan struct{}, 1), shedding: make(chan struct{}, 1)}
	d.opened = o.Outbox.Extent().Next
	last, err := log.Last(ctx, o.Progress)
	if err == nil && last.Seq > 0 {
		err = d.committed.unmarshal(last.Data)
	}
	if err != nil {
		return nil, fmt.Errorf("reading the progress of service %s: %w", o.Service, err)
	}
	d.rewind()
	return d, nil
}

// Status gives the present state. A call counts as dead only once its letter is
// committed, and so can be listed and replayed.
func (d *Delivery) Status() Status {
	d.mu.Lock()
	defer d.mu.Unlock()
	s := d.status
	s.Counts = d.progress.Counts
	s.Dead = d.committed.Dead
	return s
}

// Needs reports whether a crash now would leave any of the first queued calls to
// be done, and gives the first outbox record that those may be in.
func (d *Delivery) Needs(queued uint64) (next uint64, needed bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	// Within a batch, later calls may have finished in place of earlier ones.
	return d.committed.next, d.committed.Finished() < queued || len(d.committed.done)+len(d.committed.early) > 0
}

// Run delivers calls to s until ctx ends. With a nil s it only sheds. It gives
// an error only if another node has taken over.
func (d *Delivery) Run(ctx context.Context, s *Service) error {
	defer d.report(nil, nil)
	if s != nil {
		defer s.leave(d.Stream)
	}
	for {
		err := d.run(ctx, s)
		d.rewind()
		if errors.Is(err, log.ErrFenced) {
			return err
		}
		if ctx.Err() == nil {
			d.report(s, err)
		}
		if !sleep.For(ctx, restartPause) {
			return nil
		}
	}
}

func (d *Delivery) run(ctx context.Context, s *Service) error {
	working, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	group, ctx := errgroup.WithContext(ctx)
	context.AfterFunc(ctx, func() {
		if sleep.For(working, grace) {
			stop()
		}
	})
	r := &round{Delivery: d, service: s, working: working, begun: d.Outbox.Extent().Next}
	group.Go(func() error { return r.commitLoop(ctx) })
	group.Go(func() error { return r.readLoop(ctx) })
	err := group.Wait()
	return cmp.Or(err, r.commit(ctx))
}

// round is a delivery at work with one service, from a start to a stop or to
// the first failure of the store or of Sync.
type round struct {
	*Delivery
	service *Service
	// working lasts a little beyond a stop, and trying also ends when a call is skipped.
	working, trying context.Context
	// begun is the first outbox record made in this round. No earlier service had its calls.
	begun uint64
	// following is the outbox record after the current calls.
	following uint64
	// probing keeps two lanes from probing with the same call.
	probing sync.Mutex
	// broken is why nothing more may be committed. It is guarded by committing.
	broken error
	calls  []message.Call
}

func (r *round) readLoop(ctx context.Context) error {
	limit := readBytes
	if r.service != nil && r.service.traits.Bulk {
		limit = bulkBytes
	}
	for ctx.Err() == nil {
		next, floor := r.position()
		var grown <-chan struct{}
		if r.service != nil || next < floor {
			began, end := time.Now(), r.Outbox.Extent().Next
			records, err := r.Outbox.Read(ctx, next, limit)
			if err == nil && len(records) > 0 {
				err = r.take(ctx, records, floor)
			}
			if err != nil {
				return err
			}
			if len(records) > 0 {
				r.pace(ctx, began, end)
				continue
			}
			grown = r.Outbox.Grown(next)
		}
		select {
		case <-grown:
		case <-r.shedding:
		case <-ctx.Done():
		}
	}
	return nil
}

// pace keeps a busy service's batches Traits.Spacing apart. It follows one that began when the
// outbox ended at end, and does not wait if that was small or has left a backlog.
func (r *round) pace(ctx context.Context, began time.Time, end uint64) {
	if r.service == nil || r.service.traits.Spacing == 0 || len(r.calls) < busyCalls || r.following < end {
		return
	}
	sleep.For(ctx, r.service.traits.Spacing-time.Since(began))
}

// take delivers the calls of as many of records as are of one run, or drops
// them if they are below floor.
func (r *round) take(ctx context.Context, records []log.Record, floor uint64) error {
	calls, next, dropping := r.calls[:0], uint64(0), records[0].Seq < floor
	if !dropping && r.service == nil {
		return nil
	}
	for _, stored := range records {
		if dropping && stored.Seq >= floor {
			break
		}
		record, err := outbox.Open(stored.Data)
		if err == nil && r.addressed(&record) {
			if len(calls) > 0 && calls[0].ID.Run != record.Run {
				break
			}
			first := len(calls)
			calls, err = record.AppendCalls(calls, r.Stream, r.Service)
			for i := first; i < len(calls) && stored.Seq < r.opened; i++ {
				calls[i].Inherited = true
			}
		}
		if err != nil {
			return err
		}
		next = stored.Seq + 1
	}
	defer func() {
		// The calls would keep their records in memory while the delivery idles.
		clear(calls)
		r.calls = calls
	}()
	if len(calls) == 0 {
		r.pass(next, 0, 0)
		return nil
	}
	last := calls[len(calls)-1].ID.N
	if err := r.enter(ctx, calls[0].ID.Run); err != nil {
		return err
	}
	waiting, interrupt := context.WithCancel(ctx)
	defer interrupt()
	trying, abort := context.WithCancel(r.working)
	defer abort()
	r.trying, r.following = trying, next
	left := r.acquire(calls, interrupt, abort)
	if dropping {
		r.mu.Lock()
		r.current = nil // a call that is dropped cannot be skipped too
		r.mu.Unlock()
		r.pass(next, last, len(left))
		return r.release(ctx)
	}
	deliver := r.deliver
	if r.service.formers != nil && records[0].Seq < r.begun {
		deliver = r.recoverAndDeliver
	}
	err := deliver(waiting, left)
	if waiting.Err() != nil {
		return r.release(ctx)
	}
	if err = cmp.Or(r.release(ctx), err); err == nil {
		r.pass(next, last, 0)
	}
	return err
}

// addressed reports whether a record has calls for this service.
func (d *Delivery) addressed(record *outbox.Record) bool {
	return record.Len > 0 && record.Mark.Account(d.Service).Addressed
}

// report shows why calls wait, or with nil that they no longer do.
func (d *Delivery) report(s *Service, err error) {
	d.mu.Lock()
	was := d.status.Error
	d.status.Error = ""
	if err != nil {
		d.status.Error = err.Error()
	}
	d.mu.Unlock()
	if s != nil && (err != nil || was != "") {
		s.report(d.Stream, err)
	}
}
