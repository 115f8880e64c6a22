package sqlite

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"
)

// applicationID marks the database as Sluice's: "Slui".
const applicationID = 0x536c7569

// checkedSize is the largest database whose every page is checked at start.
// Above it that would delay subscribing; each record still has its checksum.
const checkedSize = 64 << 20

func dsn(path, query string) string {
	return "file:" + (&url.URL{Path: filepath.ToSlash(path)}).EscapedPath() + "?" + query
}

// inspect gives the format of the database at path, which is 0 if that is
// empty. It only reads, so a store that it refuses stays as it was.
func inspect(ctx context.Context, path string) (int, error) {
	info, err := os.Stat(path)
	if err != nil {
		return 0, err
	}
	if err := inspectWAL(path); err != nil || info.Size() == 0 {
		return 0, err
	}
	db, err := sql.Open("sqlite", dsn(path, "mode=ro"))
	if err != nil {
		return 0, err
	}
	defer db.Close()

	var application, version, tables int
	err = db.QueryRowContext(ctx, `SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)
		FROM pragma_application_id, pragma_user_version`).Scan(&application, &version, &tables)
	switch {
	case code(err) == sqlite3.SQLITE_READONLY:
		// A crash while the file was being made left a rollback journal.
		return 0, nil
	case err != nil:
		return 0, explain(path, err)
	case tables == 0:
		return 0, nil
	case application != applicationID:
		return 0, fmt.Errorf("%s is a database of another program; move it away, or set another data_dir", path)
	case version > Format:
		return 0, fmt.Errorf("the store %s has format %d, and this Sluice knows up to %d; run the newer Sluice that wrote it, or restore an older backup",
			path, version, Format)
	}
	if _, err := readPending(ctx, db, path); err != nil || info.Size() > checkedSize {
		return version, explain(path, err)
	}
	var verdict string
	if err := db.QueryRowContext(ctx, `PRAGMA quick_check(1)`).Scan(&verdict); err != nil {
		return 0, explain(path, err)
	}
	if verdict != "ok" {
		return 0, damaged(path, errors.New(strings.Join(strings.Fields(verdict), " ")))
	}
	return version, nil
}

func (s *Store) loadID(ctx context.Context) error {
	const name = "store/id"
	values, err := s.Metadata(ctx, "store/")
	s.id, s.edition = string(values[name]), string(values[editionName])
	if err != nil || s.id != "" {
		return err
	}
	s.id = strings.ToLower(rand.Text()[:10])
	return s.SetMetadata(ctx, name, []byte(s.id))
}

// code is the primary result code of an error from SQLite, or 0.
func code(err error) int {
	if e, ok := errors.AsType[*sqlite.Error](err); ok {
		return e.Code() & 0xff
	}
	return 0
}

func (s *Store) explain(err error) error { return explain(filepath.Join(s.dir, File), err) }

// explain adds the remedy to the errors that a user can do something about.
func explain(path string, err error) error {
	switch code(err) {
	case sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB:
		return damaged(path, err)
	case sqlite3.SQLITE_FULL:
		return fmt.Errorf("the disk of the store %s is full: %w; free some space on it", path, err)
	case sqlite3.SQLITE_IOERR:
		return fmt.Errorf("the disk of the store %s is failing: %w; check that it has free space, and the system's log", path, err)
	case sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CANTOPEN:
		return fmt.Errorf("the store %s cannot be written: %w; give the data directory to the user that runs Sluice", path, err)
	}
	return err
}

// Failed reports whether err is a failure of the database or its disk, and not
// of what it was asked to do.
func Failed(err error) bool { return code(err) != 0 && code(err) != sqlite3.SQLITE_CONSTRAINT }

func damaged(path string, cause error) error {
	return fmt.Errorf("the store %s is damaged (%w); move the data directory aside, then restore a backup or start afresh", path, cause)
}
