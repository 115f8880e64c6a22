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

// A record in its own place in `records` costs a page of writing, however small
// it is, and a thousand quiet triggers have three thousand such places. So the
// small records of a transaction are staged: they share one row of `staged`, and
// stay in memory. Now and then they are settled, and most have been trimmed by
// then and never reach `records`.
//
// A log's staged records follow its last row in `records`, which is kept for that
// reason. At the next start, what is in `staged` and not beyond that row is stale.
const (
	// The stage is settled once it holds stageBytes, and a page for each of its logs.
	stageBytes = 256 << 10
	// stagedOverhead is about the memory that a staged record takes beyond its blob.
	stagedOverhead = 64
)

// row is a record as it is stored.
type row struct {
	seq, total uint64
	// start is the size of all earlier records.
	start int64
	blob  []byte
}

// stage counts what has been staged since all was last settled. Only the
// transaction in progress uses it.
type stage struct {
	logs  map[*Log]struct{}
	bytes int
}

func (s *stage) count(l *Log, r row) {
	s.logs[l], s.bytes = struct{}{}, s.bytes+len(r.blob)+stagedOverhead
}

func (s *stage) full() bool { return s.bytes >= max(stageBytes, pageSize*len(s.logs)) }

// stage adds a small record of l to the transaction.
func (tx *Tx) stage(l *Log, r row) {
	r.blob = slices.Clone(r.blob)
	at := tx.place(l)
	at.staged = append(at.staged, r)
	tx.staged = wire.AppendBytes(wire.AppendInt(wire.AppendUint(wire.AppendInt(tx.staged, l.key(r.seq)), r.total), r.start), r.blob)
	tx.committed = append(tx.committed, func() { l.store.stage.count(l, r) })
}

// writeStaged ends the transaction's staging.
func (tx *Tx) writeStaged() error {
	if len(tx.staged) == 0 {
		return nil
	}
	packer := &tx.writer.store.packer
	blob := packer.Pack(tx.staged)
	defer packer.Release(blob)
	_, err := tx.Exec(`INSERT INTO staged VALUES (?)`, *blob)
	return err
}

// settle moves the staged records of l that are not trimmed to `records`.
func (tx *Tx) settle(l *Log) error {
	at := tx.place(l)
	if len(at.staged) == 0 {
		return nil
	}
	first := l.Extent().First
	if err := tx.deleteBefore(l, first); err != nil {
		return err
	}
	for _, r := range at.staged {
		if r.seq >= first {
			if err := tx.write(l, r); err != nil {
				return err
			}
		}
	}
	at.staged = nil
	return nil
}

// settleAll empties the stage.
func (tx *Tx) settleAll() error {
	s := &tx.writer.store.stage
	for _, l := range append(slices.Collect(maps.Keys(s.logs)), slices.Collect(maps.Keys(tx.places))...) {
		if err := tx.settle(l); err != nil {
			return err
		}
	}
	tx.staged = nil
	tx.committed = append(tx.committed, func() { *s = stage{logs: map[*Log]struct{}{}} })
	_, err := tx.Exec(`DELETE FROM staged`)
	return err
}

// loadStage takes up what an earlier process left staged. It writes nothing, so
// it works on a full disk.
func (s *Store) loadStage(ctx context.Context) error {
	stored, err := readStage(ctx, s.db, filepath.Join(s.dir, File))
	logs := map[int64]*Log{}
	for in := wire.NewReader(stored); err == nil && in.Len() > 0; {
		key := in.Int()
		r := row{seq: uint64(key & lastSeq), total: in.Uint(), start: in.Int(), blob: in.Bytes()}
		id := key >> seqBits
		if err = in.Err(); err == nil && logs[id] == nil {
			logs[id], err = s.logByID(ctx, id)
		}
		if err == nil && r.seq == logs[id].placed.tail.Next {
			err = logs[id].restage(r)
		}
	}
	return err
}

func (l *Log) restage(r row) error {
	record, err := l.unpack(r)
	if err != nil {
		return err
	}
	at := &l.placed
	at.staged, at.tail = append(at.staged, r), at.tail.After(int(r.total-at.tail.Total), len(r.blob)+rowOverhead)
	l.Add(record.Data, at.tail)
	l.store.stage.count(l, r)
	return nil
}

func (s *Store) logByID(ctx context.Context, id int64) (*Log, error) {
	var name string
	if err := s.db.QueryRowContext(ctx, `SELECT name FROM logs WHERE id = ?`, id).Scan(&name); err != nil {
		return nil, err
	}
	return s.openLog(ctx, name)
}

// readStage joins the rows of `staged`, oldest first.
func readStage(ctx context.Context, db *sql.DB, path string) (joined []byte, _ error) {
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
