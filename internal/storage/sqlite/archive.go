package sqlite

import (
	"context"

	"sluice/internal/storage/log"
)

// eraseStep is how many records one transaction erases, so that other commits are not held up.
const eraseStep = 32

// Archive opens a log for reading.
func (s *Store) Archive(ctx context.Context, name string) (log.Archive, error) {
	return s.Log(ctx, name)
}

// ReadKept implements log.Archive.
func (l *Log) ReadKept(ctx context.Context, from uint64, limit int) ([]log.Record, error) {
	kept := l.Kept()
	return l.read(ctx, max(from, kept.First), kept.Next, limit, true)
}

// Forget implements log.Archive.
func (l *Log) Forget(seq uint64) {
	if l.Release(seq) {
		l.trimSoon(trimAlone)
	}
}

// Erase implements log.Archive.
func (l *Log) Erase(ctx context.Context, from, until uint64) error {
	empty := *l.store.packer.Pack(nil)
	until = min(until, l.Extent().First)
	for from = max(from, l.Kept().First); from < until; {
		// Small records are many, so a step is bounded in bytes too.
		kept := l.Kept()
		step := uint64(max(eraseStep, eraseStep*(128<<10)/max(kept.Bytes/int64(kept.Next-kept.First), 1)))
		end := min(from+step, until)
		err := l.store.Commit(ctx, func(tx *Tx) error { return tx.replace(l, from, end, empty) })
		if err != nil {
			return err
		}
		from = end
		l.store.tidySoon()
	}
	return nil
}

// replace gives some records of l another blob. It deletes their rows, which releases what they keep elsewhere.
func (tx *Tx) replace(l *Log, from, until uint64, blob []byte) error {
	if err := tx.flushAll(); err != nil {
		return err
	}
	rows, err := tx.Query(`DELETE FROM records WHERE key >= ? AND key < ? RETURNING key, total, start`, l.key(from), l.key(until))
	if err != nil {
		return err
	}
	defer rows.Close()
	var deleted []row
	for rows.Next() {
		r := row{blob: blob}
		if err := rows.Scan(&r.seq, &r.total, &r.start); err != nil {
			return err
		}
		r.seq &= lastSeq
		deleted = append(deleted, r)
	}
	err = rows.Err()
	for i := 0; i < len(deleted) && err == nil; i++ {
		err = tx.write(l, deleted[i])
	}
	return err
}

// Measure implements log.Archive.
func (l *Log) Measure(ctx context.Context) error {
	for _, seq := range []uint64{l.Extent().First, l.Kept().First} {
		l.store.mu.Lock()
		pending := l.placed.pending
		l.store.mu.Unlock()
		var start int64
		if len(pending) > 0 && seq >= pending[0].seq {
			start = pending[seq-pending[0].seq].start
		} else if seq > 1 {
			if err := l.store.db.QueryRowContext(ctx, startOfRecord, l.key(seq)).Scan(&start); err != nil {
				return l.store.explain(err)
			}
		}
		l.Correct(seq, start)
	}
	return nil
}

const startOfRecord = `SELECT coalesce(min(start), 0) FROM records WHERE key = ?`

// trimmedKeys gives, for each open log that keeps records, the range of their keys.
func (s *Store) trimmedKeys() (ranges [][2]int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, l := range s.logs {
		first := l.Extent().First
		if pending := l.placed.pending; len(pending) > 0 {
			first = min(first, pending[0].seq-1) // the pending records follow this one
		}
		if l.Kept().First < first {
			ranges = append(ranges, [2]int64{l.key(0), l.key(first)})
		}
	}
	return ranges
}
