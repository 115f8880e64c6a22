// Package sqlite owns the data directory: its lock, and the one SQLite database
// that holds the logs, dead letters and metadata, and the tables of other parts.
package sqlite

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"

	"github.com/gofrs/flock"
	"modernc.org/sqlite"

	"sluice/internal/storage/log"
)

// File is the database's name in the data directory.
const File = "sluice.db"

// readers is how many reads may go to the database at once.
const readers = 4

// Store is an open data directory. It is a log.Backend.
type Store struct {
	dir      string
	id       string
	edition  string
	lock     *flock.Flock
	db       *sql.DB
	writer   *writer
	trimmer  trimmer
	location location
	pending  pendingCount
	blobs    blobs
	packer   log.Packer
	cache    log.Cache

	mu        sync.Mutex
	logs      map[string]*Log
	tallies   map[string]log.Tally
	deferrals deferrals
}

// Open locks dir and opens its database. It makes either if it is missing.
func Open(ctx context.Context, dir string) (*Store, error) {
	lock, err := lockDir(dir)
	if err != nil {
		return nil, err
	}
	// A commit need not wait for the files' times. Systems with no fdatasync keep their own call.
	_, _ = sqlite.Fdatasync(true)
	s := &Store{dir: dir, lock: lock, logs: map[string]*Log{}, pending: pendingCount{logs: map[*Log]struct{}{}}}
	s.blobs.pinned = map[int64]bool{}
	if err := s.open(ctx); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func lockDir(dir string) (*flock.Flock, error) {
	lock := flock.New(filepath.Join(dir, "lock"))
	locked, err := false, os.MkdirAll(dir, 0o700)
	if err == nil {
		locked, err = lock.TryLock()
	}
	if err != nil {
		return nil, fmt.Errorf("the data directory cannot be written: %w; set data_dir to a folder that this user may write to", err)
	}
	if !locked {
		return nil, fmt.Errorf("the data directory %s is locked by another Sluice; stop that one, or set another data_dir", dir)
	}
	return lock, nil
}

func (s *Store) open(ctx context.Context) error {
	path := filepath.Join(s.dir, File)
	// Making the file here keeps it private; SQLite gives its log the same mode.
	f, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err == nil {
		err = f.Close()
	}
	if err != nil {
		return fmt.Errorf("the store cannot be written: %w; give the data directory to the user that runs Sluice", err)
	}
	version, err := inspect(ctx, path)
	if err != nil {
		return err
	}
	if err := hardenWAL(path); err != nil {
		return fmt.Errorf("the store cannot be written: %w; check that its disk is sound and has free space, and that this user may write there", err)
	}
	s.db = sql.OpenDB(connector{s, dsn(path, "_pragma=busy_timeout(10000)&_pragma=cache_size(-512)")})
	s.db.SetMaxOpenConns(readers + 1)
	s.db.SetMaxIdleConns(readers + 1)
	if s.writer, err = newWriter(ctx, s); err == nil {
		err = s.migrate(ctx, version)
	}
	if err == nil {
		err = s.location.watch(path, path+"-wal")
	}
	if err == nil {
		err = s.loadPending(ctx)
	}
	if err == nil {
		err = s.loadID(ctx)
	}
	if err == nil {
		err = s.loadTallies(ctx)
	}
	if err == nil {
		// What a crash left of a Drop is only in the way, so a full disk may keep it.
		_ = s.deleteDropped(ctx)
		err = s.tidyAfterCrash(ctx)
	}
	return s.explain(err)
}

// ID is drawn at random when the store is made.
func (s *Store) ID() string { return s.id }

// DB is for reading. Every write goes through Commit.
func (s *Store) DB() *sql.DB { return s.db }

// Close ends the use of the store and unlocks the directory.
func (s *Store) Close() error {
	var errs []error
	s.trimmer.stop()
	if s.writer != nil {
		errs = append(errs, s.writer.close())
	}
	if s.db != nil {
		errs = append(errs, s.db.Close())
	}
	return errors.Join(append(errs, s.location.close(), s.lock.Unlock())...)
}
