package delivery

import (
	"context"
	"slices"
	"time"

	"sluice/internal/message"
	"sluice/internal/storage/log"
)

// maxUncommitted bounds the bytes of dead letters and replies that wait for the next commit.
const maxUncommitted = 1 << 20

// rewind goes back to the committed progress, as a restart would.
func (d *Delivery) rewind() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.progress = d.committed.clone()
	d.letters, d.replies, d.uncommittedBytes, d.dirty, d.status.Oldest = nil, nil, 0, false, time.Time{}
}

// enter prepares for calls of a run. A service's cursor says nothing of earlier
// runs, so those must be committed as finished before it moves to another.
func (r *round) enter(ctx context.Context, run uint64) error {
	r.mu.Lock()
	same := r.progress.run == run
	if !same {
		r.progress.run, r.progress.done = run, nil
	}
	r.mu.Unlock()
	if same {
		return nil
	}
	return r.commit(ctx)
}

// acquire makes calls the current ones, less those that an earlier try finished.
func (d *Delivery) acquire(calls []message.Call, interrupt, abort context.CancelFunc) []message.Call {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.interrupt, d.abort = interrupt, abort
	if d.floor > d.progress.next {
		interrupt()
	}
	if len(d.progress.done)+len(d.progress.early) > 0 {
		calls = slices.DeleteFunc(calls, func(c message.Call) bool { return d.progress.finished(c.ID) })
	}
	d.current = calls
	if len(calls) > 0 {
		d.status.Oldest = time.Unix(0, calls[0].Time)
	}
	return calls
}

// finish records that calls are delivered, but for the refused, which are dead
// letters. It reports whether those should be committed before going on.
func (r *round) finish(calls []message.Call, refused []message.Refusal, reply *message.Message) (commitNow bool) {
	now := time.Now()
	letters := make([]log.Letter, len(refused))
	for i, refusal := range refused {
		c := &calls[refusal.Index]
		letters[i] = Letter(r.Trigger, r.Service, c, refusal.Err)
		if r.service.OnDead != nil {
			r.service.OnDead(r.working, c, refusal.Err)
		}
		r.service.notices.Do(func() {
			r.service.logger.Warn("a call is a dead letter; sluice dead list shows them all", "trigger", r.Trigger, "error", refusal.Err)
		})
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	var waited int64
	adjacent := span{calls[0].ID.N, calls[0].ID.N}
	for i := range calls {
		if n := calls[i].ID.N; n > adjacent.last+1 {
			r.progress.done, adjacent.first = r.progress.done.with(adjacent), n
		}
		adjacent.last = calls[i].ID.N
		waited += max(0, now.UnixNano()-calls[i].Time)
	}
	r.progress.done = r.progress.done.with(adjacent)
	r.progress.Delivered += uint64(len(calls) - len(refused))
	r.progress.Dead += uint64(len(refused))
	r.latestRefusal = nil
	if n := len(refused); n > 0 && refused[n-1].Index == len(calls)-1 {
		r.latestRefusal = new(letters[n-1].Error)
	} else {
		r.service.refusal.Store(nil)
	}
	r.status.Waited += time.Duration(waited)
	r.status.Timed += uint64(len(calls))
	for _, l := range letters {
		r.letters = append(r.letters, l)
		r.uncommittedBytes += len(l.Call) + len(l.Error)
	}
	r.keepReply(reply)
	r.markChanged()
	return len(refused) > 0 && r.service.traits.Ordered || r.uncommittedBytes > maxUncommitted
}

// finishEarly records that a probe has delivered c.
func (d *Delivery) finishEarly(c *message.Call, reply *message.Message) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.progress.early = append(d.progress.early, place{c.ID.Run, c.ID.N})
	d.progress.Delivered++
	d.status.Waited += max(0, time.Since(time.Unix(0, c.Time)))
	d.status.Timed++
	d.keepReply(reply)
	d.markChanged()
}

// Letter makes the dead letter of a call. service is empty if the trigger failed.
func Letter(trigger, service string, c *message.Call, cause error) log.Letter {
	return log.Letter{Trigger: trigger, Service: service, Time: time.Now(), Error: cause.Error(), Topic: c.Message.Topic, Call: c.Marshal()}
}

// pass records that the outbox is finished before the record next, whose calls
// are numbered above last. Records with no calls are not worth a commit.
func (d *Delivery) pass(next, last uint64, discarded int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.progress.next, d.status.Oldest = next, time.Time{}
	if last > 0 {
		d.progress.Discarded += uint64(discarded)
		d.progress.done = slices.Delete(d.progress.done, 0, d.progress.done.find(last+1))
		d.progress.early = slices.DeleteFunc(d.progress.early, func(p place) bool {
			return p.run == d.progress.run && p.n <= last
		})
		d.markChanged()
	}
}

// commit makes the present progress with its dead letters and replies durable, in one
// append. A crash before that repeats the calls since the last commit.
func (r *round) commit(ctx context.Context) error {
	r.addWaiter(1)
	defer r.addWaiter(-1)
	return r.commitBy(ctx, nil)
}

// commitBy is commit, but until is closed it may wait for a commit that is made for another reason.
func (r *round) commitBy(ctx context.Context, until <-chan struct{}) error {
	r.committing.Lock()
	defer r.committing.Unlock()
	r.mu.Lock()
	reached, letters, dirty := r.progress.clone(), r.letters, r.dirty
	delivered := reached.Delivered > r.committed.Delivered
	to := r.Progress
	if len(r.replies) > 0 {
		to = announcing{to, r.service.Announce, r.replies}
	}
	r.letters, r.replies, r.uncommittedBytes, r.dirty = nil, nil, 0, false
	r.mu.Unlock()
	if !dirty || r.broken != nil {
		return r.broken
	}
	if delivered {
		r.broken = r.service.sync(r.working)
	}
	if r.broken == nil {
		entry := log.Entry{Data: reached.marshal(), Keep: letters, Until: until}
		r.broken = log.Insist(ctx, to, entry, func(err error) { r.report(r.service, err) })
	}
	if r.broken != nil {
		return r.broken
	}
	if len(letters) > 0 && r.GaveUp != nil {
		r.GaveUp(ctx, letters)
	}
	r.mu.Lock()
	r.committed = reached
	if r.latestRefusal != nil && len(letters) > 0 && len(r.letters) == 0 {
		r.service.refusal.Store(r.latestRefusal)
	}
	r.mu.Unlock()
	r.Progress.Trim(r.Progress.Extent().Next)
	r.Moved()
	return nil
}
