package runner

import (
	"context"
	"math"
	"sync"
	"time"

	"sluice/internal/storage/history"
	"sluice/internal/storage/log"
)

// kept is a runner's own history. Its lock is held while that is trimmed or purged.
type kept struct {
	sync.Mutex
	stream history.Stream
	// givenUp is opened when a call is first given up. appending guards it.
	givenUp   log.Log
	appending sync.Mutex
}

// History opens the history of a stream for reading, on any node. journal names the stream
// that has its journal, and p is nil unless that is shared.
func History(ctx context.Context, backend log.Backend, stream, journal string, p *Partition, keep time.Duration) (*history.Stream, error) {
	s := &history.Stream{Name: stream, Prefix: Prefix(stream), Backend: backend, Has: p.has, Keep: keep}
	var err error
	if s.Journal, err = backend.Archive(ctx, JournalName(journal)); err != nil {
		return nil, err
	}
	if s.Outbox, err = backend.Archive(ctx, Prefix(stream)+"outbox"); err != nil {
		return nil, err
	}
	return s, s.Load(ctx)
}

// openHistory makes both logs keep what is trimmed, until SetBacklog says otherwise. At a
// start they seem to hold all of that as backlog, so they are trimmed and measured.
func (r *Runner) openHistory(ctx context.Context) error {
	journal := r.journal.Log()
	r.kept.stream = history.Stream{
		Name: r.Stream, Prefix: Prefix(r.Stream), Backend: r.Backend, Journal: journal, Outbox: r.outbox, Has: r.Partition.has,
	}
	journal.Keep(true)
	r.outbox.Keep(true)
	r.outbox.Trim(r.mark.Floor)
	r.trim()
	if r.Partition == nil {
		if err := journal.Measure(ctx); err != nil {
			return err
		}
	}
	return r.outbox.Measure(ctx)
}

// HistoryUsed is the disk that the stream's history takes, in bytes.
func (r *Runner) HistoryUsed() int64 {
	if r.Partition != nil {
		return r.outbox.Kept().Bytes
	}
	return r.kept.stream.Used()
}

// TrimHistory deletes a step of what is too old, or beyond allowed bytes. It reports
// whether there is more to delete.
func (r *Runner) TrimHistory(ctx context.Context, allowed int64) (more bool, err error) {
	k := &r.kept
	if !k.TryLock() {
		return false, nil
	}
	defer k.Unlock()
	k.stream.Keep = r.limits().History
	if k.stream.Keep == 0 {
		allowed = 0
	}
	if r.Partition != nil && allowed < math.MaxInt64 {
		allowed += k.stream.Journal.Kept().Bytes // which the journal's owner answers for
	}
	k.appending.Lock()
	givenUp := k.givenUp
	k.appending.Unlock()
	return k.stream.Trim(ctx, allowed, givenUp)
}

// PurgeHistory removes the messages that arrived in a span.
func (r *Runner) PurgeHistory(ctx context.Context, span history.Span) error {
	r.kept.Lock()
	defer r.kept.Unlock()
	r.kept.stream.Keep = r.limits().History
	return r.kept.stream.Purge(ctx, span)
}

// recordGivenUp follows the commit of a delivery's dead letters. A crash in between leaves
// a dead letter whose call the history takes for delivered.
func (r *Runner) recordGivenUp(ctx context.Context, letters []log.Letter) {
	if r.limits().History == 0 {
		return
	}
	k := &r.kept
	k.appending.Lock()
	defer k.appending.Unlock()
	var err error
	if k.givenUp == nil {
		k.givenUp, err = r.Backend.Log(ctx, history.GivenUpName(Prefix(r.Stream)))
	}
	if err == nil {
		err = k.givenUp.Append(ctx, log.Entry{Data: history.GivenUp(letters)})
	}
	if err != nil {
		r.notices.Do(func() { r.Logger.Warn("the history could not record that calls were given up", "error", err) })
	}
}

// ProgressName names the log of a service's progress in a stream.
func ProgressName(stream, service string) string { return Prefix(stream) + "progress/" + service }
