package history

import (
	"context"
	"encoding/json"
	"errors"
	"math"
	"slices"
	"time"

	"sluice/internal/message"
	"sluice/internal/storage/log"
	"sluice/internal/storage/outbox"
)

// trimBytes is about the most that one step deletes, so that it holds up no acknowledgement.
const trimBytes = 8 << 20

func farFuture() time.Time { return time.Unix(0, math.MaxInt64) }

// Used is the disk that the stream's history takes, in bytes.
func (s *Stream) Used() int64 { return s.Journal.Kept().Bytes + s.Outbox.Kept().Bytes }

// Trim deletes some of what is older than Keep, or beyond allowed bytes. It reports
// whether there is more to delete. Only the stream's owner calls it, one call at a time.
func (s *Stream) Trim(ctx context.Context, allowed int64, givenUp log.Log) (more bool, err error) {
	if used := s.Used(); used > allowed {
		share := float64(min(used-allowed, trimBytes)) / float64(used)
		for _, a := range []log.Archive{s.Journal, s.Outbox} {
			kept := a.Kept()
			a.Forget(kept.First + uint64(math.Ceil(share*float64(kept.Next-kept.First))))
		}
		return s.Used() > allowed && s.Used() < used, s.trimGivenUp(ctx, givenUp)
	}
	// Deleting comes a hundredth of Keep late, so that it is not done for each record.
	since := s.Since()
	if old, err := s.hasOlder(ctx, since-int64(s.Keep)/100); !old {
		return false, err
	}
	more, err = s.forgetBefore(ctx, since)
	return more, errors.Join(err, s.trimGivenUp(ctx, givenUp))
}

// hasOlder reports whether the oldest kept message arrived before t.
func (s *Stream) hasOlder(ctx context.Context, t int64) (bool, error) {
	kept := s.Journal.Kept()
	if s.Used() == 0 {
		return false, nil
	}
	if s.oldestSeq != kept.First {
		s.oldest = math.MinInt64 // a record that cannot be read is of no use
		for r, err := range Records(ctx, s.Journal, kept.First, kept.First+1) {
			if err != nil {
				return false, err
			}
			if batch, err := message.Open(r.Data); err == nil {
				s.oldest = batch.Stamp.Wall
			}
		}
		s.oldestSeq = kept.First
	}
	return s.oldest < t, nil
}

// forgetBefore deletes a step of the records of the messages that arrived before t. The
// outbox keeps the state that a replay of the next message starts from.
func (s *Stream) forgetBefore(ctx context.Context, t int64) (more bool, err error) {
	journal, err := s.JournalAt(ctx, t)
	if err != nil {
		return false, err
	}
	seq, err := s.OutboxAt(ctx, func(m *outbox.Mark) bool { return m.Journal >= journal })
	if err != nil {
		return false, err
	}
	record, seq, err := s.outboxRecord(ctx, min(seq, s.Outbox.Kept().Next-1))
	if err != nil {
		return false, err
	}
	if len(record.State) > 0 {
		seq = record.Mark.Base
	}
	// The journal goes last, since its oldest record shows that there is more to delete.
	more = forgetStep(s.Outbox, seq) || forgetStep(s.Journal, journal)
	if !more && s.Journal.Kept().First == s.oldestSeq {
		s.oldest = t // the rest is still needed, so the next look can wait
	}
	return more, nil
}

// forgetStep deletes a step of the records before seq, and reports whether more are left.
func forgetStep(a log.Archive, seq uint64) (more bool) {
	kept := a.Kept()
	step := kept.First + 1 + uint64(float64(kept.Next-kept.First)*trimBytes/float64(max(kept.Bytes, trimBytes)))
	a.Forget(min(seq, step))
	return step < seq && a.Kept().First == step
}

func (s *Stream) trimGivenUp(ctx context.Context, givenUp log.Log) error {
	if givenUp == nil {
		return nil
	}
	if _, err := s.hasOlder(ctx, 0); err != nil {
		return err
	}
	seq, err := givenUpAt(ctx, givenUp, max(s.oldest, s.Since()))
	if err == nil {
		givenUp.Trim(seq)
	}
	return err
}

// Purge removes the messages that arrived in a span, and those that share a record with one.
// They are hidden at once, and then deleted as far as the trigger has finished with them.
// Only the stream's owner calls it.
func (s *Stream) Purge(ctx context.Context, span Span) error {
	span.Until = min(span.Until, time.Now().UnixNano())
	if err := s.Load(ctx); err != nil {
		return err
	}
	from, began, err := s.JournalFrom(ctx, span.From)
	if err != nil {
		return err
	}
	span.From = began
	since := s.Since()
	s.purged = append(slices.DeleteFunc(s.purged, func(old Span) bool {
		return old.Until < since || old.From >= span.From && old.Until <= span.Until
	}), span)
	stored, err := json.Marshal(s.purged)
	if err == nil {
		err = s.Backend.SetMetadata(ctx, s.purgedName(), stored)
	}
	if err != nil {
		return err
	}
	for more := from == s.Journal.Kept().First; more && err == nil; {
		more, err = s.forgetBefore(ctx, span.Until)
		time.Sleep(25 * time.Millisecond) // The store deletes with its next commits.
	}
	return errors.Join(err, s.erase(ctx, from, span.Until))
}

// erase deletes the data of the journal's records from one number until a time, and of
// the outbox records that have only their messages.
func (s *Stream) erase(ctx context.Context, from uint64, t int64) error {
	until, err := s.JournalAt(ctx, t)
	if err != nil {
		return err
	}
	first, err := s.OutboxAt(ctx, func(m *outbox.Mark) bool { return m.Journal >= from })
	if err != nil {
		return err
	}
	end, err := s.OutboxAt(ctx, func(m *outbox.Mark) bool { return m.Journal > until || m.Journal == until && m.Skip > 0 })
	if err != nil {
		return err
	}
	return errors.Join(s.Journal.Erase(ctx, from, until), s.Outbox.Erase(ctx, first+1, end))
}

// Shares divides a budget of bytes among streams that take so many. It gives the most
// that one may keep, so that the largest give way first.
func Shares(used []int64, budget int64) int64 {
	slices.Sort(used)
	for i, bytes := range used {
		if share := budget / int64(len(used)-i); bytes > share {
			return max(share, 0)
		}
		budget -= bytes
	}
	return math.MaxInt64
}
