package runner

import (
	"context"
	"fmt"
	"time"

	"sluice/internal/setting"
	"sluice/internal/storage/log"
)

// Backlog is a trigger's own limit on disk.
type Backlog struct {
	// Disk is 0 for no limit but its share of the free space.
	Disk       int64
	DropOldest bool
	// History is how long finished work is kept, or 0.
	History time.Duration
}

// SetBacklog sets the limit, which the journal heeds even before Run.
func (r *Runner) SetBacklog(b Backlog) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.backlog = b
	r.journal.Log().Keep(b.History > 0)
	r.outbox.Keep(b.History > 0)
}

func (r *Runner) limits() Backlog {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.backlog
}

// usage is the disk that a trigger's unfinished work takes. What is finished
// but not yet trimmed does not count, so an empty backlog is never full.
type usage struct{ journal, outbox, letters int64 }

func (u usage) total() int64 { return u.journal + u.outbox + u.letters }

func (r *Runner) usage() usage {
	u := usage{letters: r.Backend.Tally(r.Trigger).Bytes}
	incoming, outgoing := r.journal.Log().Extent(), r.outbox.Extent()
	r.mu.Lock()
	defer r.mu.Unlock()
	if incoming.Total > r.mark.Taken {
		u.journal = incoming.Bytes
	}
	if r.needed() <= r.markSeq {
		u.outbox = outgoing.Bytes
	}
	return u
}

// Used is the disk that the trigger's backlog and dead letters take, in bytes.
func (r *Runner) Used() int64 { return r.usage().total() }

// dropSlack is the least by which a backlog that drops the oldest may pass its
// limit before it waits, so that a few large batches never stop it.
const dropSlack = 32 << 20

// allowance is what the trigger may use, and the limit that says so. With no
// limit of its own that is nine tenths of what the others leave, so the largest
// backlog is the first to wait, and there is always some space for the rest.
func (r *Runner) allowance(used int64) (allowed, ceiling int64, limit string) {
	free, limit := r.FreeSpace()
	allowed, ceiling = (free+used)/10*9, free+used
	r.mu.Lock()
	defer r.mu.Unlock()
	if own := r.backlog.Disk; own > 0 && own < allowed {
		allowed, ceiling, limit = own, min(own+max(own, dropSlack), ceiling), "its backlog.disk"
	}
	if !r.backlog.DropOldest {
		ceiling = allowed
	}
	return allowed, ceiling, limit
}

// Full says why the journal must wait, or is nil. One that drops the oldest
// waits only if the dropping falls far behind.
func (r *Runner) Full() error {
	u := r.usage()
	if u.total() == 0 {
		return nil
	}
	allowed, ceiling, limit := r.allowance(u.total())
	if u.total() > allowed/2 {
		r.hurryDeliveries()
	}
	if u.total() < ceiling {
		return nil
	}
	remedy := "mend the service that it waits for"
	if u.letters > u.total()/2 {
		remedy = "replay or purge its dead letters"
	} else if u.journal > u.outbox {
		remedy = "resume the trigger if it is suspended"
	}
	return fmt.Errorf("the backlog is full at %s, by %s, so new messages are left with the broker; %s, or raise the limit",
		setting.Size(u.total()), limit, remedy)
}

// hurryDeliveries has finished calls committed as such, since they count as backlog until then.
func (r *Runner) hurryDeliveries() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, d := range r.deliveries {
		d.Hurry()
	}
}

// outboxFull holds evaluation back when the backlog is full, since calls can be
// larger than their messages. Delivery goes on, and so frees it again.
func (e *evaluation) outboxFull() bool {
	if e.plan.again != nil {
		return e.usage().outbox > recomputeAhead
	}
	return e.journal.Full() != nil && e.usage().outbox > readBytes
}

// needed is the first outbox record that a delivery may still read. The caller
// holds the lock.
func (r *Runner) needed() uint64 {
	first := r.markSeq + 1
	for _, account := range r.mark.Services {
		if next, needed := r.deliveries[account.Service].Needs(account.Queued); needed {
			first = min(first, next)
		}
	}
	return first
}

// waiting reports whether any call waits for a service.
func (r *Runner) waiting(service string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	_, needed := r.deliveries[service].Needs(r.mark.Account(service).Queued)
	return needed
}

func (r *Runner) trim() {
	r.mu.Lock()
	// Until the first whole state is complete, Base is 0, which keeps its pieces.
	journal, outbox := r.mark.Journal, min(r.needed(), r.mark.Base)
	r.mu.Unlock()
	r.journal.Log().Trim(journal)
	r.outbox.Trim(outbox)
}

// lettersPerDrop is how many dead letters a full backlog drops in one step.
const lettersPerDrop = 500

// dropOldest brings a backlog that drops the oldest back under its limit.
func (e *evaluation) dropOldest(ctx context.Context) error {
	for e.plan.Backlog.DropOldest {
		if err := e.flush(); err != nil {
			return err
		}
		u := e.usage()
		allowed, _, limit := e.allowance(u.total())
		if u.total() <= max(allowed, 0) {
			return nil
		}
		if e.uncommitted {
			// What is evaluated still counts as backlog until its record commits.
			if err := e.commitAhead(ctx); err != nil {
				return err
			}
			continue
		}
		e.notices.Do(func() {
			e.Logger.Warn("the backlog is full, so the oldest are dropped and counted as discarded", "limit", limit)
		})
		excess := u.total() - allowed/10*9
		var err error
		switch incoming := e.journal.Log().Extent(); {
		case u.letters > max(allowed/2, 0):
			err = e.dropLetters(ctx, excess)
		case u.outbox >= u.journal || e.next.Journal+1 >= incoming.Next:
			floor := cut(e.outbox.Extent(), excess)
			for _, d := range e.deliveries {
				d.Shed(floor)
			}
			return nil
		default:
			err = e.dropMessages(ctx, max(cut(incoming, excess), e.next.Journal+1))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// cut gives the record to keep from in order to free about excess bytes of a
// log. The newest is always kept.
func cut(l log.Extent, excess int64) uint64 {
	records := float64(l.Next-l.First) * float64(excess) / float64(max(l.Bytes, 1))
	return min(l.First+uint64(records)+1, l.Next-1)
}

func (e *evaluation) dropLetters(ctx context.Context, excess int64) error {
	letters, err := e.Backend.Letters(ctx, log.Query{Trigger: e.Trigger, Limit: lettersPerDrop})
	if err != nil {
		return err
	}
	for i := 0; i < len(letters) && excess > 0; i++ {
		e.release = append(e.release, letters[i].ID)
		excess -= int64(len(letters[i].Call) + len(letters[i].Error))
	}
	e.next.Discarded += uint64(len(e.release))
	return e.commit(ctx)
}

func (e *evaluation) dropMessages(ctx context.Context, floor uint64) error {
	last, err := e.journal.Log().Read(ctx, floor-1, 1)
	if err != nil || len(last) == 0 {
		return err
	}
	e.next.Discarded += last[0].Total - e.next.Taken
	e.next.Journal, e.next.Skip, e.next.Taken = last[0].Seq+1, 0, last[0].Total
	return e.commit(ctx)
}
