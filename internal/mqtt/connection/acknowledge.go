package connection

import (
	"context"
	"maps"
	"slices"
	"time"

	"sluice/internal/mqtt"
	"sluice/internal/sleep"
	"sluice/internal/storage/journal"
)

// ackSize is the size of each packet that answers a message.
const ackSize = 4

// unflushed is what the committer has put in the journals, and has not answered yet. Under
// commit_every that may be many batches. Only the committer uses it.
type unflushed struct {
	// journals may have deferred records.
	journals map[*journal.Journal]struct{}
	// replies may leave once those are committed, and acks counts the answers to messages among them.
	replies []byte
	acks    int
	// since is when the oldest batch came.
	since  time.Time
	sender journal.Sender
}

func newUnflushed(s *session, l *link) unflushed {
	u := unflushed{journals: map[*journal.Journal]struct{}{}}
	if l.version == mqtt.V5 {
		u.sender.Window = s.config.ReceiveMaximum
	}
	// An earlier link may have ended before it could flush, and a resend would be answered on the strength of that.
	for _, m := range s.members {
		u.add(m)
	}
	return u
}

// store puts the member's sealed batch in its journal, where it may be deferred.
func (m *member) store(ctx context.Context) error {
	if j, ok := m.to.(*journal.Journal); ok {
		return j.Defer(ctx, &m.sealed)
	}
	return m.to.Append(ctx, &m.sealed)
}

// add notes a member whose records must be committed before the next reply, and reports whether it has any.
func (u *unflushed) add(m *member) bool {
	j, ok := m.to.(*journal.Journal)
	if !ok || !j.Uncommitted() {
		return false
	}
	u.journals[j] = struct{}{}
	return true
}

// wait says for how long the commit may still be put off.
func (u *unflushed) wait(now time.Time) time.Duration {
	for j := range u.journals {
		every := j.Pace().CommitEvery
		if every == 0 || len(u.replies) >= batchLimit {
			break
		}
		if u.since.IsZero() {
			u.since = now
		}
		return u.sender.Due(u.since, every).Sub(now)
	}
	return 0
}

// reply commits what is deferred, and only then sends the replies.
func (in *inbound) reply(ctx context.Context) error {
	u := &in.unflushed
	if len(u.journals) > 0 {
		if err := journal.Flush(ctx, nil, slices.Collect(maps.Keys(u.journals))...); err != nil {
			return err
		}
		clear(u.journals)
	}
	u.sender.Acknowledged(u.acks, time.Now())
	in.link.write(u.replies)
	u.replies, u.acks, u.since = reuse(u.replies), 0, time.Time{}
	return nil
}

// flush is reply, once no batch is on its way to the journals.
func (in *inbound) flush(ctx context.Context) error {
	if err := in.reply(ctx); err != nil {
		return err
	}
	s := in.s
	s.mu.Lock()
	defer s.mu.Unlock()
	in.committing = false
	if in.skipping && !s.stopping && in.size == 0 {
		sleep.Wake(s.resume)
	}
	return nil
}
