package broker

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"sluice/internal/storage/journal"
)

// mostUnflushed is how many rounds may wait for one commit.
const mostUnflushed = 2048

// unflushed has the rounds that are sealed and not yet committed. Under commit_every they
// may be many, if they hold nothing but messages for triggers. Only the committer uses it.
type unflushed struct {
	rounds []*round
	// journals have the rounds' deferred records.
	journals map[*journal.Journal]struct{}
	// since is when the first round came. due is no later than when the commit must begin.
	since, due time.Time
	timer      *time.Timer
}

// add takes a round, and defers its journals' records if it has nothing else for the store.
func (u *unflushed) add(r *round) {
	u.rounds = append(u.rounds, r)
	if !r.onlyJournals() {
		return
	}
	r.journals = slices.DeleteFunc(r.journals, func(s journal.Sealed) bool {
		if !s.Journal.DeferSealed(s.Entry) {
			return false
		}
		s.Done(true)
		u.journals[s.Journal] = struct{}{}
		return true
	})
}

// mayWait reports whether the commit can be put off, as far as these rounds' publishers go,
// and sets the timer if so.
func (cm *committer) mayWait(rounds ...*round) bool {
	u, now, every := &cm.unflushed, time.Now(), cm.broker.store.Pace().CommitEvery
	if every == 0 || len(u.journals) == 0 || len(u.rounds) >= mostUnflushed {
		return false
	}
	if u.since.IsZero() {
		u.since = now
	}
	due := new(journal.Sender).Due(u.since, every)
	cm.broker.mu.Lock()
	defer cm.broker.mu.Unlock()
	for _, r := range rounds {
		for _, c := range r.waiters {
			if c.sender != nil && c.sender.Due(u.since, every).Before(due) {
				due = c.sender.Due(u.since, every)
			}
		}
	}
	if !due.After(now) {
		return false
	}
	// A publisher's time may pass because it has sent more since, so the timer asks them all again.
	if u.due.IsZero() || due.Before(u.due) {
		u.due = due
		u.timer.Reset(due.Sub(now))
	}
	return true
}

// flush commits what is deferred, unless err says why that is not to be tried, and ends the rounds.
func (cm *committer) flush(ctx context.Context, err error) {
	u := &cm.unflushed
	if err == nil && len(u.journals) > 0 {
		err = journal.Flush(ctx, cm.report, slices.Collect(maps.Keys(u.journals))...)
		if err != nil {
			err = errors.Join(errStopped, err)
		}
	}
	for _, r := range u.rounds {
		cm.end(r, err)
	}
	clear(u.rounds)
	clear(u.journals)
	u.rounds, u.since, u.due = u.rounds[:0], time.Time{}, time.Time{}
	u.timer.Stop()
}
