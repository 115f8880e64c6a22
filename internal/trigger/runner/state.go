package runner

import (
	"context"
	"fmt"

	"sluice/internal/storage/log"
	"sluice/internal/storage/outbox"
	"sluice/internal/trigger"
)

// wholeState takes the whole state of logic, and gives all pieces but the last to put. It
// returns the last piece, and the size of all.
func (r *Runner) wholeState(logic *trigger.Logic, put func(piece []byte) error) (last []byte, size int, err error) {
	next := func(whole bool) (more bool) {
		r.logicMu.Lock()
		defer r.logicMu.Unlock()
		last = logic.AppendState(last[:0], whole)
		size += len(last)
		return logic.Dirty()
	}
	for whole := true; err == nil && next(whole); whole = false {
		err = put(last)
	}
	return last, size, err
}

// beginWhole commits all pieces of the whole state but the last, which it gives for the record
// that is being made. The pieces repeat the committed mark, so until that record commits, a
// restart goes on from the state before them.
func (e *evaluation) beginWhole(ctx context.Context) (last []byte, err error) {
	base := e.sealed + 1
	last, e.wholeSize, err = e.wholeState(e.logic, func(piece []byte) error {
		e.declineJoining()
		if err := e.flush(); err != nil {
			return err
		}
		e.mu.Lock()
		mark := e.mark
		e.mu.Unlock()
		e.sealed++
		commit, done := e.committer(log.Entry{Data: outbox.Piece(mark, piece)}, mark), make(chan error, 1)
		e.committing = done
		go func() { done <- commit(ctx) }()
		return nil
	})
	if err == nil && e.sealed >= base {
		err = e.flush()
	}
	e.next.Base, e.since = base, 0
	return last, err
}

// restore gives logic the last whole state and the changes since.
func (r *Runner) restore(ctx context.Context, logic *trigger.Logic) error {
	r.mu.Lock()
	first, last := r.mark.Base, r.markSeq
	r.mu.Unlock()
	// Once the whole state is complete, further pieces are of one that never was.
	complete := false
	for seq := first; seq > 0 && seq <= last; {
		records, err := r.outbox.Read(ctx, seq, readBytes)
		if err != nil {
			return err
		}
		if len(records) == 0 || records[0].Seq != seq {
			return fmt.Errorf("record %d of the trigger's state is missing; restore the data directory from a backup", seq)
		}
		for _, stored := range records {
			record, err := outbox.Open(stored.Data)
			if err == nil && (!record.Piece || !complete) {
				err = logic.Restore(record.State)
			}
			if err != nil {
				return fmt.Errorf("reading the trigger's state: %w", err)
			}
			complete = complete || !record.Piece
			seq++
		}
	}
	return nil
}
