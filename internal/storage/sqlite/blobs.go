package sqlite

import (
	"context"
	"database/sql"
	"errors"
	"slices"
	"sync"

	"sluice/internal/storage/log"
)

// Writing or deleting megabytes in one transaction holds up every other commit. So large
// data is stored beforehand as a blob, in one small transaction for each piece, and
// records only refer to it. Several records may share one blob. A blob that no record
// uses, and that is not pinned, is deleted piece by piece too.
const (
	pieceSize = 256 << 10
	// pieceBits is the part of a piece's key that is its place in the blob.
	pieceBits = 20
	// largeRecord is the size above which Log.Append stores a record as a blob.
	largeRecord = 2 << 20
)

const blobTables = `
	CREATE TABLE blobs (id INTEGER PRIMARY KEY AUTOINCREMENT, uses INTEGER NOT NULL);
	CREATE INDEX blobs_unused ON blobs (id) WHERE uses = 0;
	CREATE TABLE blob_pieces (key INTEGER PRIMARY KEY, data BLOB NOT NULL);
	-- The blob belongs at byte "at" of the record's own data.
	CREATE TABLE blob_uses (
		record INTEGER NOT NULL, at INTEGER NOT NULL, blob INTEGER NOT NULL, size INTEGER NOT NULL,
		stored INTEGER NOT NULL, PRIMARY KEY (record, at)) WITHOUT ROWID;
	CREATE TRIGGER release_blobs AFTER DELETE ON records BEGIN
		UPDATE blobs SET uses = uses - 1 WHERE id IN (SELECT blob FROM blob_uses WHERE record = old.key);
		DELETE FROM blob_uses WHERE record = old.key;
	END`

// blobs is the store's memory of its blobs.
type blobs struct {
	// writing lets one piece at a time into a transaction.
	writing sync.Mutex
	// pinned has the ids of those that records may yet come to use. The store's lock guards it.
	pinned map[int64]bool
}

// WriteBlob stores data for the Insets of entries that follow. Unpin the blob once those
// are committed or given up.
func (s *Store) WriteBlob(ctx context.Context, data []byte) (log.Blob, error) {
	blob := log.Blob{Size: len(data)}
	err := s.Commit(ctx, func(tx *Tx) error {
		var id int64
		err := tx.QueryRow(`INSERT INTO blobs (uses) VALUES (0) RETURNING id`).Scan(&id)
		tx.committed = append(tx.committed, func() { blob.ID, s.blobs.pinned[id] = id, true })
		tx.newBlob = true
		return err
	})
	key := blob.ID << pieceBits
	for piece := range slices.Chunk(data, pieceSize) {
		if err != nil {
			break
		}
		packed := s.packer.Pack(piece)
		s.blobs.writing.Lock()
		err = s.Commit(ctx, func(tx *Tx) error {
			_, err := tx.Exec(`INSERT INTO blob_pieces VALUES (?, ?)`, key, *packed)
			return err
		})
		s.blobs.writing.Unlock()
		key, blob.Stored = key+1, blob.Stored+len(*packed)
		s.packer.Release(packed)
	}
	if err != nil {
		s.Unpin(blob)
	}
	return blob, err
}

// Unpin lets a blob be deleted once no record uses it.
func (s *Store) Unpin(blob log.Blob) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.blobs.pinned, blob.ID)
	s.tidySoon()
}

// appendLarge commits e with all its data in a blob.
func (l *Log) appendLarge(ctx context.Context, e log.Entry) error {
	blob, err := l.store.WriteBlob(ctx, e.Data)
	if err != nil {
		return err
	}
	defer l.store.Unpin(blob)
	e.Data, e.Insets = nil, []log.Inset{{Blob: blob}}
	return l.Append(ctx, e)
}

func (tx *Tx) useBlobs(record int64, insets []log.Inset) error {
	for _, in := range insets {
		_, err := tx.Exec(`INSERT INTO blob_uses VALUES (?, ?, ?, ?, ?)`, record, in.At, in.ID, in.Size, in.Stored)
		if err == nil {
			_, err = tx.Exec(`UPDATE blobs SET uses = uses + 1 WHERE id = ?`, in.ID)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// withBlobs gives a record's own data with its blobs put in. size is theirs together.
func withBlobs(snapshot *sql.Tx, record int64, own []byte, size int) ([]byte, error) {
	rows, err := snapshot.Query(`SELECT at, data FROM blob_uses CROSS JOIN blob_pieces
		ON key >= blob << ?2 AND key < (blob + 1) << ?2 WHERE record = ?1 ORDER BY at, key`, record, pieceBits)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	whole, copied := make([]byte, 0, len(own)+size), 0
	for rows.Next() {
		var at int
		var packed sql.RawBytes
		if err := rows.Scan(&at, &packed); err != nil {
			return nil, err
		}
		piece, err := log.Unpack(packed)
		if err != nil || at < copied || at > len(own) {
			return nil, errDamagedBlob
		}
		whole, copied = append(append(whole, own[copied:at]...), piece...), at
	}
	whole = append(whole, own[copied:]...)
	if rows.Err() == nil && len(whole) != len(own)+size {
		return nil, errDamagedBlob
	}
	return whole, rows.Err()
}

var errDamagedBlob = errors.New("a piece of it is missing, or has a wrong checksum")

// deleteUnusedBlob deletes some pieces of one blob that nothing needs, and reports
// whether there was one.
func (tx *Tx) deleteUnusedBlob() (found bool, _ error) {
	if tx.newBlob {
		// That one is not pinned until the commit, so the search must wait for the next.
		return true, nil
	}
	id, err := tx.unusedBlob()
	if id == 0 || err != nil {
		return false, err
	}
	const step = 4
	result, err := tx.Exec(`DELETE FROM blob_pieces WHERE key IN
		(SELECT key FROM blob_pieces WHERE key >= ? AND key < ? LIMIT ?)`, id<<pieceBits, (id+1)<<pieceBits, step)
	if err != nil {
		return false, err
	}
	deleted, err := result.RowsAffected()
	if err == nil && deleted < step {
		_, err = tx.Exec(`DELETE FROM blobs WHERE id = ?`, id)
	}
	return true, err
}

// unusedBlob gives the id of a blob that is neither used nor pinned, or 0.
func (tx *Tx) unusedBlob() (int64, error) {
	rows, err := tx.Query(`SELECT id FROM blobs WHERE uses = 0`)
	if err != nil {
		return 0, err
	}
	defer rows.Close()
	s := tx.writer.store
	for rows.Next() {
		var id int64
		if err := rows.Scan(&id); err != nil {
			return 0, err
		}
		s.mu.Lock()
		pinned := s.blobs.pinned[id]
		s.mu.Unlock()
		if !pinned {
			return id, nil
		}
	}
	return 0, rows.Err()
}

// tidyAfterCrash has the blobs deleted that an earlier process left unused.
func (s *Store) tidyAfterCrash(ctx context.Context) error {
	var unused bool
	err := s.db.QueryRowContext(ctx, `SELECT EXISTS (SELECT 1 FROM blobs WHERE uses = 0)`).Scan(&unused)
	if unused {
		s.tidySoon()
	}
	return err
}
