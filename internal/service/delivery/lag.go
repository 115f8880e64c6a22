package delivery

import (
	"cmp"
	"context"
	"time"

	"sluice/internal/service"
	"sluice/internal/sleep"
	"sluice/internal/storage/log"
)

// This file decides when progress is committed. Each lag ends at a multiple of its
// length, so that all deliveries share one sync.
const (
	// commitPause follows each commit of a service that gets a call again after a crash.
	commitPause = 20 * time.Millisecond
	// syncLag comes before each commit of a service that syncs.
	syncLag = 200 * time.Millisecond
	// sparingLag comes before each under commit_every.
	sparingLag = time.Second
	// A service that keeps a cursor gets no call twice, however late the progress is. So with fewer
	// than fewCalls that waits for longLag, and then about as long for a commit that it can join.
	longLag  = 10 * time.Second
	fewCalls = 256
)

func (r *round) commitLoop(ctx context.Context) error {
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-r.changed:
		}
		if err := r.commitInTime(ctx); err != nil {
			return err
		}
	}
}

func (r *round) commitInTime(ctx context.Context) error {
	s, pace := r.service, log.PaceOf(r.Progress)
	if s == nil {
		return r.commit(ctx)
	}
	var until <-chan struct{}
	var before, after time.Duration
	// A publisher's cursor is in its session, which cannot be asked once an edit has left that unused.
	recalls := s.traits.ExactlyOnce && s.traits.Publishes == nil
	switch _, syncs := s.kind.(service.Syncer); {
	case syncs:
		before = syncLag
	case pace.CommitEvery > 0 && !s.Awaited && !recalls:
		before = min(sparingLag, pace.CommitEvery)
	default:
		after = commitPause
	}
	if pace.Defers && recalls && !s.traits.Acts && !s.traits.ShowsAtSync {
		lag := max(cmp.Or(pace.ProgressLag, longLag), pace.CommitEvery)
		lagging, end := context.WithDeadline(ctx, log.NextMultiple(time.Now(), lag).Add(lag+lag/4))
		defer end()
		r.beginLag(end)
		if sleepToMultiple(lagging, lag) {
			before, until = 0, lagging.Done()
		}
	}
	sleepToMultiple(ctx, before)
	err := r.commitBy(ctx, until)
	if err == nil {
		sleep.For(ctx, after)
	}
	return err
}

// sleepToMultiple reports false if ctx has ended by then.
func sleepToMultiple(ctx context.Context, period time.Duration) bool {
	return period == 0 || sleep.For(ctx, time.Until(log.NextMultiple(time.Now(), period)))
}

func (d *Delivery) beginLag(end context.CancelFunc) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.endLag = end
	d.limitLag()
}

// markChanged is called, with mu held, when there is progress to commit.
func (d *Delivery) markChanged() {
	d.dirty = true
	d.limitLag()
	sleep.Wake(d.changed)
}

// limitLag ends the long wait if the progress is more than a few delivered calls. The caller holds mu.
func (d *Delivery) limitLag() {
	now, then := &d.progress, &d.committed
	few := now.Delivered-then.Delivered < fewCalls && now.Dead == then.Dead && now.Discarded == then.Discarded
	if d.endLag != nil && (!few || len(d.replies) > 0 || d.waiters > 0) {
		d.endLag()
		d.endLag = nil
	}
}

func (d *Delivery) addWaiter(change int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.waiters += change
	d.limitLag()
}

// Hurry has the present progress committed soon.
func (d *Delivery) Hurry() {
	d.addWaiter(1)
	d.addWaiter(-1)
}
