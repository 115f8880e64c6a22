package sqlite

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"path/filepath"

	"sluice/internal/storage/log"
)

const (
	// seqBits is the part of a record's key that is its sequence number.
	seqBits = 44
	lastSeq = 1<<seqBits - 1
	// rowOverhead is about what SQLite adds to a record.
	rowOverhead = 32
)

// Log is a log.Log in the store.
type Log struct {
	*log.View
	store *Store
	name  string
	id    int64
	// placed is as of the last commit. Readers take the store's lock.
	placed place
	// deferred follow the last record that is placed. The store's lock guards them.
	deferred []log.Record
}

// place says where the records of a log are.
type place struct {
	tail log.Tail
	// oldest is where the rows in `records` start, and pending are those after the last.
	oldest  uint64
	pending []row
}

// place gives that of l, as the transaction has changed it so far.
func (tx *Tx) place(l *Log) *place {
	if tx.places[l] == nil {
		at := new(l.placed)
		tx.places[l], tx.committed = at, append(tx.committed, func() { l.placed = *at })
	}
	return tx.places[l]
}

// Log opens or makes the log with this name.
func (s *Store) Log(ctx context.Context, name string) (log.Log, error) {
	l, err := s.openLog(ctx, name)
	if err != nil {
		return nil, err
	}
	return l, nil
}

func (s *Store) openLog(ctx context.Context, name string) (*Log, error) {
	s.mu.Lock()
	l := s.logs[name]
	s.mu.Unlock()
	if l != nil {
		return l, nil
	}
	l = &Log{store: s, name: name}
	first, start, tail := uint64(1), int64(0), log.Tail{Next: 1}
	err := s.db.QueryRowContext(ctx, `SELECT id FROM logs WHERE name = ?`, name).Scan(&l.id)
	if err == nil {
		err = s.db.QueryRowContext(ctx, `
			SELECT a.key & ?3, a.start, (z.key & ?3) + 1, z.total, z.start + length(z.data) + ?4 +
				(SELECT coalesce(sum(stored), 0) FROM blob_uses WHERE record = z.key) FROM records a, records z
			WHERE a.key = (SELECT min(key) FROM records WHERE key BETWEEN ?1 AND ?2)
			AND z.key = (SELECT max(key) FROM records WHERE key BETWEEN ?1 AND ?2)`,
			l.key(0), l.key(lastSeq), int64(lastSeq), rowOverhead).Scan(&first, &start, &tail.Next, &tail.Total, &tail.End)
	}
	if err != nil && !errors.Is(err, sql.ErrNoRows) {
		return nil, s.explain(err)
	}
	l.View, l.placed = s.cache.View(first, start, tail), place{tail: tail, oldest: first}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.logs[name] == nil {
		s.logs[name] = l
	}
	return s.logs[name], nil
}

func (l *Log) key(seq uint64) int64 { return l.id<<seqBits | int64(min(seq, lastSeq)) }

// Append commits e, in a group with whatever else is waiting.
func (l *Log) Append(ctx context.Context, e log.Entry) error {
	if len(e.Data) > largeRecord && len(e.Insets) == 0 {
		return l.appendLarge(ctx, e)
	}
	// Packing here, outside the transaction, lets it overlap the last commit.
	packed := l.store.packer.Pack(e.Data)
	defer l.store.packer.Release(packed)
	return l.store.writer.group.submit(&job{
		work:   func(tx *Tx) error { return l.insert(tx, e, *packed) },
		urgent: e.Urgent, until: e.Until, queued: e.Queued, gathers: e.Queued != nil,
	})
}

// Append adds e to a log of this store, as part of the transaction.
func (tx *Tx) Append(to log.Log, e log.Entry) error {
	l, ok := to.(*Log)
	if !ok || l.store != tx.writer.store {
		return errors.New("the log is not in this store")
	}
	packed := l.store.packer.Pack(e.Data)
	defer l.store.packer.Release(packed)
	return l.insert(tx, e, *packed)
}

func (l *Log) insert(tx *Tx, e log.Entry, packed []byte) error {
	at := tx.place(l)
	if at.tail.Next == 1 {
		// A log enters the database with its first record, so that opening a
		// thousand of them costs no commit.
		err := tx.QueryRow(`INSERT INTO logs (name) VALUES (?) ON CONFLICT DO UPDATE SET name = name RETURNING id`, l.name).Scan(&l.id)
		if err != nil {
			return err
		}
	}
	stored := len(packed) + rowOverhead
	for _, in := range e.Insets {
		stored += in.Stored
	}
	after := at.tail.After(e.Items, stored)
	if r := (row{at.tail.Next, after.Total, at.tail.End, packed}); len(packed) < pageSize && len(e.Insets) == 0 {
		tx.addPending(l, r)
	} else if err := tx.flush(l); err != nil {
		return err
	} else if err := tx.write(l, r); err != nil {
		return err
	}
	if err := tx.useBlobs(l.key(at.tail.Next), e.Insets); err != nil {
		return err
	}
	if err := tx.keep(e.Keep); err != nil {
		return err
	}
	for _, id := range e.Release {
		if _, err := tx.remove(`id = ?`, int64(id)); err != nil {
			return err
		}
	}
	at.tail = after
	tx.committed = append(tx.committed, func() {
		if len(e.Insets) > 0 {
			l.AddUncached(after)
		} else {
			l.Add(e.Data, after)
		}
	})
	return nil
}

func (tx *Tx) write(l *Log, r row) error {
	_, err := tx.Exec(`INSERT INTO records VALUES (?, ?, ?, ?)`, l.key(r.seq), int64(r.total), r.start, r.blob)
	return err
}

// Read gives records from memory if the reader is caught up, else from disk.
func (l *Log) Read(ctx context.Context, from uint64, limit int) ([]log.Record, error) {
	records, from, next := l.Recent(from, limit)
	if from >= next || len(records) > 0 {
		return records, nil
	}
	return l.read(ctx, from, next, limit, false)
}

// read gives records from storage. With lenient, one that is damaged has no data.
func (l *Log) read(ctx context.Context, from, next uint64, limit int, lenient bool) ([]log.Record, error) {
	if from >= next {
		return nil, nil
	}
	l.store.mu.Lock()
	pending := l.placed.pending
	l.store.mu.Unlock()
	if len(pending) > 0 && from >= pending[0].seq {
		return l.unpackPending(pending[from-pending[0].seq:], limit)
	}
	records, err := l.readStored(ctx, from, next, limit, lenient)
	return records, l.store.explain(err)
}

func (l *Log) unpackPending(pending []row, limit int) (records []log.Record, _ error) {
	for size := 0; size < limit && len(records) < len(pending); {
		r, err := l.unpack(pending[len(records)])
		if err != nil {
			return nil, err
		}
		records, size = append(records, r), size+r.Size()
	}
	return records, nil
}

func (l *Log) unpack(r row) (log.Record, error) {
	data, err := log.Unpack(r.blob)
	if err != nil {
		err = l.damaged(r.seq, err)
	}
	return log.Record{Seq: r.seq, Total: r.total, Data: data}, err
}

func (l *Log) damaged(seq uint64, cause error) error {
	return damaged(filepath.Join(l.store.dir, File), fmt.Errorf("record %d of %s: %w", seq, l.name, cause))
}

func (l *Log) readStored(ctx context.Context, from, next uint64, limit int, lenient bool) ([]log.Record, error) {
	snapshot, err := l.store.db.BeginTx(context.WithoutCancel(ctx), &sql.TxOptions{ReadOnly: true})
	if err != nil {
		return nil, err
	}
	defer snapshot.Rollback()
	rows, err := snapshot.Query(`SELECT key, total, data, (SELECT coalesce(sum(size), 0) FROM blob_uses WHERE record = key)
		FROM records WHERE key >= ? AND key < ? ORDER BY key`, l.key(from), l.key(next))
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	var records []log.Record
	for size := 0; size < limit && rows.Next(); {
		var key, total uint64
		var blob sql.RawBytes
		var inBlobs int
		if err := rows.Scan(&key, &total, &blob, &inBlobs); err != nil {
			return nil, err
		}
		r, err := l.unpack(row{seq: key & lastSeq, total: total, blob: blob})
		if err == nil && inBlobs > 0 {
			r.Data, err = withBlobs(snapshot, int64(key), r.Data, inBlobs)
		}
		if errors.Is(err, errDamagedBlob) {
			err = l.damaged(r.Seq, err)
		}
		if err != nil && lenient {
			r.Data = nil
		} else if err != nil {
			return nil, err
		}
		records, size = append(records, r), size+r.Size()
	}
	return records, rows.Err()
}
