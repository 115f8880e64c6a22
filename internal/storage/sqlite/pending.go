package sqlite

import (
	"context"
	"database/sql"
	"fmt"
	"maps"
	"path/filepath"
	"slices"

	"sluice/internal/storage/log"
	"sluice/internal/wire"
)

// A record with its own row in `records` costs a page of writing, however small it is,
// and a thousand quiet triggers write to three thousand different pages. So the small
// records of a transaction share one row of the table `staged`, and also stay in memory.
// They are called pending. Now and then they are flushed to `records`, but most have
// been trimmed by then and never get there.
//
// A log's pending records follow its last row in `records`, which is kept for that
// reason. At the next start, a record in `staged` that is not beyond that row is stale.
const (
	// Pending records are flushed once they take pendingBytes, and a page for each log.
	pendingBytes = 256 << 10
	// pendingOverhead is about the memory that a pending record takes beyond its blob.
	pendingOverhead = 64
)

// row is a record as it is stored.
type row struct {
	seq, total uint64
	// start is the size of all earlier records.
	start int64
	blob  []byte
}

// pendingCount counts what has become pending since flushAll. Only the
// transaction in progress uses it.
type pendingCount struct {
	logs  map[*Log]struct{}
	bytes int
}

func (s *pendingCount) count(l *Log, r row) {
	s.logs[l], s.bytes = struct{}{}, s.bytes+len(r.blob)+pendingOverhead
}

func (s *pendingCount) full() bool { return s.bytes >= max(pendingBytes, pageSize*len(s.logs)) }

// addPending adds a small record of l to the transaction.
func (tx *Tx) addPending(l *Log, r row) {
	r.blob = slices.Clone(r.blob)
	at := tx.place(l)
	at.pending = append(at.pending, r)
	tx.pending = wire.AppendBytes(wire.AppendInt(wire.AppendUint(wire.AppendInt(tx.pending, l.key(r.seq)), r.total), r.start), r.blob)
	tx.committed = append(tx.committed, func() { l.store.pending.count(l, r) })
}

// writePending writes the transaction's small records as one row.
func (tx *Tx) writePending() error {
	if len(tx.pending) == 0 {
		return nil
	}
	packer := &tx.writer.store.packer
	blob := packer.Pack(tx.pending)
	defer packer.Release(blob)
	_, err := tx.Exec(`INSERT INTO staged VALUES (?)`, *blob)
	return err
}

// flush moves the pending records of l that are not trimmed to `records`.
func (tx *Tx) flush(l *Log) error {
	at := tx.place(l)
	if len(at.pending) == 0 {
		return nil
	}
	first := l.Kept().First
	if err := tx.deleteBefore(l, first); err != nil {
		return err
	}
	for _, r := range at.pending {
		if r.seq >= first {
			if err := tx.write(l, r); err != nil {
				return err
			}
		}
	}
	at.pending = nil
	return nil
}

// flushAll flushes every log, and empties `staged`.
func (tx *Tx) flushAll() error {
	s := &tx.writer.store.pending
	for _, l := range append(slices.Collect(maps.Keys(s.logs)), slices.Collect(maps.Keys(tx.places))...) {
		if err := tx.flush(l); err != nil {
			return err
		}
	}
	tx.pending = nil
	tx.committed = append(tx.committed, func() { *s = pendingCount{logs: map[*Log]struct{}{}} })
	_, err := tx.Exec(`DELETE FROM staged`)
	return err
}

// loadPending reads the records that an earlier process left pending. It writes nothing, so
// it works on a full disk.
func (s *Store) loadPending(ctx context.Context) error {
	stored, err := readPending(ctx, s.db, filepath.Join(s.dir, File))
	logs := map[int64]*Log{}
	for in := wire.NewReader(stored); err == nil && in.Len() > 0; {
		key := in.Int()
		r := row{seq: uint64(key & lastSeq), total: in.Uint(), start: in.Int(), blob: in.Bytes()}
		id := key >> seqBits
		if err = in.Err(); err == nil && logs[id] == nil {
			logs[id], err = s.logByID(ctx, id)
		}
		if err == nil && r.seq == logs[id].placed.tail.Next {
			err = logs[id].restorePending(r)
		}
	}
	return err
}

func (l *Log) restorePending(r row) error {
	record, err := l.unpack(r)
	if err != nil {
		return err
	}
	at := &l.placed
	at.pending, at.tail = append(at.pending, r), at.tail.After(int(r.total-at.tail.Total), len(r.blob)+rowOverhead)
	l.Add(record.Data, at.tail)
	l.store.pending.count(l, r)
	return nil
}

func (s *Store) logByID(ctx context.Context, id int64) (*Log, error) {
	var name string
	if err := s.db.QueryRowContext(ctx, `SELECT name FROM logs WHERE id = ?`, id).Scan(&name); err != nil {
		return nil, err
	}
	return s.openLog(ctx, name)
}

// readPending joins the rows of `staged`, oldest first.
func readPending(ctx context.Context, db *sql.DB, path string) (joined []byte, _ error) {
	rows, err := db.QueryContext(ctx, `SELECT data FROM staged ORDER BY rowid`)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	for rows.Next() {
		var blob sql.RawBytes
		if err := rows.Scan(&blob); err != nil {
			return nil, err
		}
		data, err := log.Unpack(blob)
		if err != nil {
			return nil, damaged(path, fmt.Errorf("one of its newest commits: %w", err))
		}
		joined = append(joined, data...)
	}
	return joined, rows.Err()
}
