package plant

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"sluice/internal/input"
	"sluice/internal/plant/point"
	"sluice/internal/storage/journal"
	"sluice/internal/storage/log"
)

// savingWait is how long a slow disk may hold up the values from a server.
const savingWait = 100 * time.Millisecond

// heard has polled values that are to be saved, and the events that they have caused for
// triggers. A start compares with the saved value, so one that is older than its event would
// miss or repeat a change. The value joins the events' commit if it can, and else follows it.
// It never goes first, since a crash would then lose the events.
type heard struct {
	values point.Unsaved
	// lent has the feeds that leave their commit to saveHeard, and commits those that make their own.
	lent    map[*feed]struct{}
	commits map[*feed]*input.Commit
	// committed is closed when the lent events are on disk, or Sluice has stopped without them.
	committed chan struct{}
	err       error
}

func newHeard() *heard {
	return &heard{
		values: point.Unsaved{}, lent: map[*feed]struct{}{}, commits: map[*feed]*input.Commit{}, committed: make(chan struct{}),
	}
}

// Wait is that of input.Commit, for the lent events.
func (h *heard) Wait(ctx context.Context) error {
	select {
	case <-h.committed:
		return h.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// stepFromServer is step for values from a server. Their events can be lent only between two
// saves, so it waits up to savingWait for that.
func (p *Plant) stepFromServer(r *run, change func()) {
	timeout := time.After(savingWait)
	for late := false; ; {
		var saving chan struct{}
		p.step(func() {
			if saving = r.saving; saving == nil || late || !p.saver.Defers() {
				saving = nil
				change()
			}
		})
		if saving == nil {
			return
		}
		select {
		case <-saving:
		case <-timeout:
			late = true
		}
	}
}

// keepHeard saves until nothing is left. All that is heard during one commit shares the next.
func (p *Plant) keepHeard(r *run) {
	ctx, cancel := input.Outlast(r.feeding)
	defer cancel()
	for {
		p.mu.Lock()
		if r.saving != nil {
			close(r.saving)
		}
		h := r.heard
		if len(h.values) == 0 {
			r.keeping, r.saving = false, nil
			p.mu.Unlock()
			return
		}
		r.heard, r.saving = newHeard(), make(chan struct{})
		p.mu.Unlock()
		if err := p.checkFence(p.saveHeard(ctx, h)); err != nil && ctx.Err() == nil {
			r.saveFailed.Do(func() { p.logger.Warn("polled points are not saved", "error", err) })
		}
	}
}

func (p *Plant) saveHeard(ctx context.Context, h *heard) error {
	readings := h.values.Readings()
	h.err = commitLent(ctx, slices.Collect(maps.Keys(h.lent)), func(queued func()) {
		if len(h.commits) == 0 {
			p.saver.Join(ctx, readings, queued)
		}
	})
	close(h.committed)
	if h.err != nil {
		return h.err
	}
	// A journal that is full must not keep the values from the other triggers.
	waiting, cancel := context.WithTimeout(ctx, journalWait)
	defer cancel()
	for f, commit := range h.commits {
		if f.checkRoom() && commit != nil {
			_ = commit.Wait(waiting)
		}
	}
	return p.saver.Save(ctx, readings)
}

// commitLent commits the events that wait in the feeds. Once the next commit will hold them
// all, it calls join, which may add a record with queued as its log.Entry.Queued.
func commitLent(ctx context.Context, feeds []*feed, join func(queued func())) error {
	if len(feeds) == 0 {
		return nil
	}
	records, journals := make([]journal.Sealed, len(feeds)), make([]*journal.Journal, len(feeds))
	for i, f := range feeds {
		records[i], journals[i] = f.events.Seal(), f.journal
	}
	joined := records[0].Log.(log.Deferrer).Expect()
	var queueing, appending sync.WaitGroup
	errs := make([]error, len(feeds))
	for i, f := range feeds {
		if entry := records[i].Entry; !f.journal.DeferSealed(entry) {
			queueing.Add(1)
			entry.Queued = sync.OnceFunc(queueing.Done)
			appending.Go(func() {
				defer entry.Queued()
				errs[i] = log.Insist(ctx, records[i].Log, entry, f.showFailure)
			})
		}
	}
	queueing.Wait()
	join(joined)
	joined()
	appending.Wait()
	err := errors.Join(errs...)
	if err == nil {
		err = journal.Flush(ctx, nil, journals...)
	}
	for i, f := range feeds {
		records[i].Done(err == nil)
		f.checkRoom()
		f.heard.Store(false)
	}
	return err
}
