package sqlite

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"os"
)

// editionName is missing from a store that was never restored.
const editionName = "store/edition"

// Edition differs between a store and each backup of it, so what was recorded
// under another edition may have been overtaken since.
func (s *Store) Edition() string { return s.edition }

// Backup writes a consistent copy of the database to a new file at path, while
// commits go on. It leaves out the logs' archives, unless those are asked for.
func (s *Store) Backup(ctx context.Context, path string, archives bool) error {
	if archives {
		return backUp(ctx, s.db, path)
	}
	return backUp(ctx, s.db, path, s.trimmedKeys()...)
}

// executor is a sql.DB or a sql.Conn.
type executor interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
}

func backUp(ctx context.Context, db executor, path string, omitted ...[2]int64) error {
	f, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return fmt.Errorf("backup: %w; name a new file in a folder that Sluice may write to", err)
	}
	if _, err = db.ExecContext(ctx, `VACUUM INTO ?`, path); err == nil {
		err = newEdition(ctx, path, omitted)
	}
	if err == nil {
		err = f.Sync()
	}
	if err = errors.Join(err, f.Close()); err != nil {
		return errors.Join(fmt.Errorf("backup to %s: %w", path, err), os.Remove(path))
	}
	return nil
}

// newEdition finishes a copy, and removes the records with the omitted keys from it.
func newEdition(ctx context.Context, path string, omitted [][2]int64) error {
	db, err := sql.Open("sqlite", dsn(path, "_pragma=journal_mode(OFF)"))
	if err != nil {
		return err
	}
	_, err = db.ExecContext(ctx, `INSERT OR REPLACE INTO notes VALUES (?, ?)`, editionName, []byte(rand.Text()[:10]))
	for _, keys := range omitted {
		if err == nil {
			_, err = db.ExecContext(ctx, `DELETE FROM records WHERE key >= ? AND key < ?`, keys[0], keys[1])
		}
	}
	if err == nil && len(omitted) > 0 {
		_, err = db.ExecContext(ctx, fmt.Sprintf(`DELETE FROM blob_pieces WHERE key >> %d IN (SELECT id FROM blobs WHERE uses = 0); VACUUM`, pieceBits))
	}
	return errors.Join(err, db.Close())
}
