package broker

import (
	"context"
	"database/sql"
	"fmt"
	"math"
	"slices"
	"strings"

	"sluice/internal/message"
	"sluice/internal/storage/sqlite"
)

const (
	// loadSize is about how much of a queue is read from disk at a time.
	loadSize = 256 << 10
	// rowOverhead is about what a row takes besides its blob.
	rowOverhead = 32
	// filterSeparator cannot be part of a filter.
	filterSeparator = "\n"
)

// statements runs SQL until one statement fails, and keeps that error.
type statements struct {
	tx  *sqlite.Tx
	err error
	// freed has the batches that have lost a row of broker_queue.
	freed map[int64]struct{}
	// grown is the change in the size of the queues' rows.
	grown int64
}

func (s *statements) do(work func(*sqlite.Tx) error) {
	if s.err == nil {
		s.err = work(s.tx)
	}
}

func (s *statements) exec(query string, args ...any) {
	if s.err == nil {
		_, s.err = s.tx.Exec(query, args...)
	}
}

// trim removes a session's parts up to and including a batch.
func (s *statements) trim(key, batch int64) {
	s.remove(`DELETE FROM broker_queue WHERE session = ? AND batch <= ? RETURNING batch, length(picks)`, key, batch)
}

// remove runs a DELETE that returns the batch and the size of each row.
func (s *statements) remove(query string, args ...any) {
	if s.err != nil {
		return
	}
	var batch, size int64
	rows, err := s.tx.Query(query, args...)
	s.err = scan(rows, err, func() error {
		s.freed[batch], s.grown = struct{}{}, s.grown-size-rowOverhead
		return nil
	}, &batch, &size)
}

// scan reads each row into dest and then calls each.
func scan(rows *sql.Rows, err error, each func() error, dest ...any) error {
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := rows.Scan(dest...); err != nil {
			return err
		}
		if err := each(); err != nil {
			return err
		}
	}
	return rows.Err()
}

// write is the round's one transaction.
func (r *round) write(tx *sqlite.Tx) error {
	s := statements{tx: tx, freed: map[int64]struct{}{}}
	r.writeSessions(&s)
	if len(r.rows) > 0 {
		s.exec(`INSERT INTO broker_batches VALUES (?, ?)`, int64(r.id), r.data)
		s.grown += int64(len(r.data)) + rowOverhead
	}
	for _, p := range r.rows {
		s.exec(`INSERT INTO broker_queue VALUES (?, ?, ?, ?)`, p.session.key, int64(r.id), p.size, p.picks)
		s.grown += int64(len(p.picks)) + rowOverhead
	}
	for _, d := range r.drops {
		d.write(&s)
	}
	s.deleteFreed()
	for topic, m := range r.retained {
		if m == nil {
			s.exec(`DELETE FROM broker_retained WHERE topic = ?`, topic)
		} else {
			s.exec(`INSERT INTO broker_retained VALUES (?, ?) ON CONFLICT DO UPDATE SET data = excluded.data`, topic, m.data)
		}
	}
	for name, filters := range r.known {
		if filters == nil {
			s.exec(`DELETE FROM broker_triggers WHERE name = ?`, name)
		} else {
			s.exec(`REPLACE INTO broker_triggers VALUES (?, ?)`, name, strings.Join(filters, filterSeparator))
		}
	}
	for stream, id := range r.cursors {
		s.exec(`REPLACE INTO broker_cursors VALUES (?, ?, ?)`, stream, int64(id.Run), int64(id.N))
	}
	for _, j := range r.journals {
		s.do(func(tx *sqlite.Tx) error { return tx.Append(j.Log, j.Entry) })
	}
	for _, effect := range r.effects {
		s.do(effect.Store)
	}
	r.grown = s.grown
	return s.err
}

// writeSessions comes first, so that the new batch can use the pages it frees.
func (r *round) writeSessions(s *statements) {
	for _, key := range slices.Concat(r.ended, r.handedOver) {
		s.exec(`DELETE FROM broker_sessions WHERE key = ?`, key)
	}
	for _, key := range r.ended {
		s.trim(key, math.MaxInt64)
	}
	for _, rec := range r.records {
		switch key := rec.session.key; {
		case rec.setup != nil:
			s.exec(`REPLACE INTO broker_sessions VALUES (?, ?, ?)`, key, rec.progress, rec.setup)
		case rec.progress != nil:
			s.exec(`UPDATE broker_sessions SET progress = ? WHERE key = ?`, rec.progress, key)
		}
		if rec.trim {
			s.trim(rec.session.key, int64(rec.done))
		}
	}
	s.deleteFreed()
}

// deleteFreed deletes the batches that no queue needs any more.
func (s *statements) deleteFreed() {
	defer clear(s.freed)
	for batch := range s.freed {
		s.remove(`DELETE FROM broker_batches WHERE id = ?1 AND NOT EXISTS (SELECT 1 FROM broker_queue WHERE batch = ?1)
			RETURNING id, length(data)`, batch)
	}
}

// readParts gives the first of a session's stored parts after one batch and up
// to another.
func readParts(ctx context.Context, db *sql.DB, key int64, after, until uint64) ([]*part, error) {
	rows, err := db.QueryContext(ctx, `SELECT batch, size, picks, data FROM broker_queue JOIN broker_batches ON id = batch
		WHERE session = ? AND batch > ? AND batch <= ? ORDER BY batch`, key, int64(after), int64(until))
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	var parts []*part
	for size := 0; size < loadSize && rows.Next(); {
		p := &part{stored: true, blob: &blob{}}
		if err := rows.Scan(&p.batch, &p.size, &p.picks, &p.blob.data); err != nil {
			return nil, err
		}
		p.blob.batch = p.batch
		parts, size = append(parts, p), size+len(p.blob.data)+partOverhead
	}
	return parts, rows.Err()
}

// recover reads what the last run left, and opens the first round.
func (b *Broker) recover(ctx context.Context) error {
	var err error
	query := func(text string, each func() error, dest ...any) {
		if err == nil {
			rows, failure := b.store.DB().QueryContext(ctx, text)
			err = scan(rows, failure, each, dest...)
		}
	}
	var (
		key, size, run  int64
		last, newest    uint64
		name, filters   string
		setup, progress []byte
		data            []byte
		queues          = map[int64]partEnd{}
	)
	query(`SELECT session, max(batch), sum(size) FROM broker_queue GROUP BY session`, func() error {
		queues[key], newest, b.sessions.lastKey = partEnd{batch: last, size: size}, max(newest, last), max(b.sessions.lastKey, key)
		return nil
	}, &key, &last, &size)
	query(`SELECT key, setup, progress FROM broker_sessions`, func() error {
		s, err := b.sessions.restore(key, setup, progress, queues[key].batch)
		if err == nil {
			s.stored, newest, b.sessions.lastKey = queues[key].size, max(newest, s.last, s.maybeSent), max(b.sessions.lastKey, key)
			delete(queues, key)
		}
		return err
	}, &key, &setup, &progress)
	query(fmt.Sprintf(`SELECT (SELECT coalesce(sum(length(picks) + %d), 0) FROM broker_queue)
		+ (SELECT coalesce(sum(length(data) + %[1]d), 0) FROM broker_batches)`, rowOverhead), func() error {
		b.committer.queued.Store(size)
		return nil
	}, &size)
	query(`SELECT data FROM broker_retained`, func() error {
		m, err := readRetained(data)
		b.retained.set(m.Topic, m)
		return err
	}, &data)
	query(`SELECT name, filters FROM broker_triggers`, func() error {
		b.triggers.known[name] = strings.Split(filters, filterSeparator)
		return nil
	}, &name, &filters)
	query(`SELECT stream, run, n FROM broker_cursors`, func() error {
		b.cursors[name] = message.CallID{Stream: name, Run: uint64(run), N: last}
		return nil
	}, &name, &run, &last)
	if err != nil {
		return fmt.Errorf("broker: reading its sessions and retained messages: %w", err)
	}
	b.rounds.open = newRound(newest + 1)
	// The queues that are left belong to clean sessions, which ended with that run.
	for key := range queues {
		b.rounds.commitNow().ended = append(b.rounds.open.ended, key)
	}
	return nil
}
