// Package recompute runs recorded messages through a trigger's logic again, with their
// recorded times and points, for `diff` and `replay`.
package recompute

import (
	"context"
	"math"
	"slices"
	"time"

	"sluice/internal/message"
	"sluice/internal/phrase"
	"sluice/internal/storage/history"
	"sluice/internal/storage/log"
	"sluice/internal/storage/outbox"
	"sluice/internal/trigger"
	"sluice/internal/trigger/stage"
)

// Range is the part of a stream's history that is run again.
type Range struct {
	// Span is that of the results that are wanted. The records before it restore the
	// stages' state, and those after it finish their windows.
	history.Span
	// Journal and Skip are where to start, with Taken messages done.
	Journal, Skip, Taken uint64
	// End is the journal record after the last, and Total the messages before that.
	End, Total uint64
	// Final is the time to which the stages' clocks run after the last record.
	Final message.Stamp
	// Notes says what the results leave out.
	Notes []string
}

// Wants reports whether the call that a logic is making belongs to the range.
func (r *Range) Wants(logic *trigger.Logic, c *message.Call) bool {
	closed := logic.Closed()
	return r.Has(c.Time) || c.Time >= r.Until && closed > r.From && closed <= r.Until
}

// Start finds the range for a span, and gives logics for it from makers. Each has the state
// that was recorded then, for the stages that are unchanged. If any stage has no such
// state, they start where the history does, so that as many windows as possible are whole.
func Start(ctx context.Context, s *history.Stream, span history.Span, makers ...func() *trigger.Logic) (Range, []*trigger.Logic, error) {
	r := Range{Span: span}
	oldest, err := s.Oldest(ctx)
	if err != nil {
		return r, nil, err
	}
	first, _, err := s.JournalFrom(ctx, span.From)
	if err != nil {
		return r, nil, err
	}
	logics, whole, err := r.startAt(ctx, s, max(first, oldest), oldest, makers)
	if err == nil && !whole && first > oldest {
		logics, whole, err = r.startAt(ctx, s, oldest, oldest, makers)
	}
	if err == nil {
		err = r.noteLateStart(ctx, s, first, oldest)
	}
	if err != nil {
		return r, nil, err
	}
	holds := false
	for _, l := range logics {
		holds = holds || l.Holds()
	}
	if !whole {
		r.Notes = append(r.Notes, "the history has no state for a stage that was added or edited, so that starts empty with the oldest kept message")
	}
	return r, logics, r.findEnd(ctx, s, holds)
}

// noteLateStart says so if the range starts after the journal record first, which was asked for.
func (r *Range) noteLateStart(ctx context.Context, s *history.Stream, first, oldest uint64) error {
	began, err := stampAt(ctx, s, r.Journal)
	if err != nil {
		return err
	}
	before, err := totalBefore(ctx, s, max(first, oldest))
	switch at := stage.Stamp(began.Wall); {
	case r.Taken > before:
		r.Notes = append(r.Notes, "the results start only at "+at+", since the history lacks the trigger's state before that")
	case r.From > 0 && oldest > 1 && first <= oldest && began.Wall > r.From:
		r.Notes = append(r.Notes, "the history starts only at "+at)
	}
	return err
}

// startAt starts at the journal record first or shortly before, but not before the record oldest.
func (r *Range) startAt(
	ctx context.Context, s *history.Stream, first, oldest uint64, makers []func() *trigger.Logic,
) (logics []*trigger.Logic, whole bool, err error) {
	stateful := false
	fresh := func() {
		logics = logics[:0]
		for _, newLogic := range makers {
			l := newLogic()
			logics, stateful = append(logics, l), stateful || l.Stateful()
		}
	}
	fresh()
	r.Journal, r.Skip = first, 0
	if first == 1 || !stateful {
		return logics, true, r.countTaken(ctx, s)
	}
	seq, err := s.OutboxAt(ctx, func(m *outbox.Mark) bool { return m.Journal >= first })
	if err != nil {
		return nil, false, err
	}
	if seq == 1 && oldest == 1 {
		r.Journal = 1
		return logics, true, r.countTaken(ctx, s)
	}
	mark, err := restore(ctx, s, seq-1, oldest, logics)
	if err != nil {
		return nil, false, err
	}
	if mark == nil {
		fresh()
	} else {
		r.Journal, r.Skip = mark.Journal, mark.Skip
	}
	if err := r.countTaken(ctx, s); err != nil {
		return nil, false, err
	}
	began, err := stampAt(ctx, s, r.Journal)
	whole = true
	for _, l := range logics {
		whole = l.StartAmid(began.Wall) && whole
	}
	return logics, whole, err
}

// restore gives logics the state at the first outbox record from seq on for which the
// history has both that state and the messages that follow. It gives that record's mark,
// or nil if there is none.
func restore(ctx context.Context, s *history.Stream, seq, oldest uint64, logics []*trigger.Logic) (*outbox.Mark, error) {
	from := s.Outbox.Kept().First
	for stored, err := range history.Records(ctx, s.Outbox, seq, seq+1) {
		if err != nil {
			return nil, err
		}
		if record, err := outbox.Open(stored.Data); err == nil {
			from = record.Mark.Base
		} else {
			from = seq
		}
	}
	// unbroken means that the logics have the whole state that begins at base, and every change since.
	unbroken, base := false, uint64(0)
	for stored, err := range history.Records(ctx, s.Outbox, from, s.Outbox.Kept().Next) {
		if err != nil {
			return nil, err
		}
		record, err := outbox.Open(stored.Data)
		switch {
		case err != nil:
			unbroken = false
		case record.Piece:
		case record.Mark.Base != base:
			base = record.Mark.Base
			if unbroken, err = restorePieces(ctx, s, base, stored.Seq, logics); err != nil {
				return nil, err
			}
			fallthrough
		default:
			unbroken = unbroken && restoreAll(logics, record.State)
		}
		if unbroken && stored.Seq >= seq && record.Mark.Journal >= oldest {
			return &record.Mark, nil
		}
	}
	return nil, nil
}

// restorePieces gives logics the outbox records from one number until another, and reports
// whether all of them were pieces of a whole state.
func restorePieces(ctx context.Context, s *history.Stream, from, until uint64, logics []*trigger.Logic) (ok bool, err error) {
	for stored, err := range history.Records(ctx, s.Outbox, from, until) {
		if err != nil {
			return false, err
		}
		record, unreadable := outbox.Open(stored.Data)
		if unreadable != nil || stored.Seq != from || !record.Piece || !restoreAll(logics, record.State) {
			break
		}
		from++
	}
	return from == until, nil
}

func restoreAll(logics []*trigger.Logic, state []byte) bool {
	return !slices.ContainsFunc(logics, func(l *trigger.Logic) bool { return l.Restore(state) != nil })
}

// countTaken sets Taken for the start.
func (r *Range) countTaken(ctx context.Context, s *history.Stream) (err error) {
	r.Taken, err = totalBefore(ctx, s, r.Journal)
	r.Taken += r.Skip
	return err
}

// totalBefore counts the messages before a journal record.
func totalBefore(ctx context.Context, s *history.Stream, seq uint64) (uint64, error) {
	for stored, err := range history.Records(ctx, s.Journal, seq, math.MaxUint64) {
		batch, _ := message.Open(stored.Data) // a damaged record has no messages
		for m := new(message.Message); batch.Next(m); {
			stored.Total--
		}
		return stored.Total, err
	}
	return s.Journal.Kept().Total, nil
}

// stampAt gives the time of the first readable record from seq on, or else the present.
func stampAt(ctx context.Context, s *history.Stream, seq uint64) (message.Stamp, error) {
	for stored, err := range history.Records(ctx, s.Journal, seq, math.MaxUint64) {
		if batch, unreadable := message.Open(stored.Data); err != nil || unreadable == nil {
			return batch.Stamp, err
		}
	}
	return message.Stamp{Wall: time.Now().UnixNano()}, nil
}

// findEnd sets End, Total and Final. Stages that hold messages get all that followed the
// span, since a late one may amend a window in it.
func (r *Range) findEnd(ctx context.Context, s *history.Stream, holds bool) (err error) {
	kept := s.Journal.Kept()
	r.End, r.Total = kept.Next, kept.Total
	if !holds && r.Until < time.Now().UnixNano() {
		if r.End, err = s.JournalAt(ctx, r.Until); err == nil {
			r.Total, err = totalBefore(ctx, s, r.End)
		}
	}
	r.End, r.Total = max(r.End, r.Journal), max(r.Total, r.Taken)
	if err != nil {
		return err
	}
	last, err := stampAt(ctx, s, r.End-1)
	passed := max(time.Now().UnixNano()-last.Wall, 0)
	r.Final = message.Stamp{Wall: last.Wall + passed, Steady: last.Steady + passed, Listening: last.Listening + passed}
	return err
}

// Read gives records of the range, as log.Log's Read does, and at least one if from is not
// past End. It leaves out those that are purged or damaged, or that the history has given up
// meanwhile, and reports whether there were any. The record numbered End has no messages and
// the Final time.
func (r *Range) Read(ctx context.Context, s *history.Stream, from uint64, limit int) (records []log.Record, gaps bool, err error) {
	if from > r.End {
		return nil, false, nil
	}
	for len(records) == 0 && from < r.End {
		stored, err := s.Journal.ReadKept(ctx, from, limit)
		if err != nil {
			return nil, false, err
		}
		if len(stored) == 0 || stored[0].Seq >= r.End {
			gaps = true
			break
		}
		for _, record := range stored {
			if record.Seq >= r.End {
				break
			}
			batch, err := message.Open(record.Data)
			whole := err == nil && !s.Purged(batch.Stamp.Wall)
			if whole {
				records = append(records, record)
			}
			gaps, from = gaps || !whole || record.Seq > from, record.Seq+1
		}
	}
	if len(records) == 0 {
		records = append(records, log.Record{Seq: r.End, Total: r.Total, Data: new(message.Batch).Seal(r.Final)})
	}
	return records, gaps, nil
}

// Omitted is what the results leave out.
type Omitted struct {
	Gaps       bool   `json:"gaps,omitempty" doc:"Records in the range were purged, damaged or deleted."`
	Incomplete uint64 `json:"incomplete,omitempty" doc:"Messages that were discarded, or whose windows the history does not cover whole."`
	Open       uint64 `json:"open,omitempty" doc:"Messages whose buffers are still open."`
}

// Add includes what another stream of the trigger has left out.
func (o *Omitted) Add(other Omitted) {
	o.Gaps, o.Incomplete, o.Open = o.Gaps || other.Gaps, o.Incomplete+other.Incomplete, o.Open+other.Open
}

// Notes says it in words.
func (o Omitted) Notes() (notes []string) {
	if o.Gaps {
		notes = append(notes, "records in this range were purged, damaged or deleted meanwhile; "+
			"their messages are missing, also from windows and state")
	}
	if o.Incomplete > 0 {
		notes = append(notes, "the results lack "+phrase.Count(o.Incomplete, "message")+
			" whose window the history does not cover whole, or that the config discards")
	}
	if o.Open > 0 {
		notes = append(notes, "the results lack "+phrase.Count(o.Open, "message")+" whose buffer is still open")
	}
	return notes
}
