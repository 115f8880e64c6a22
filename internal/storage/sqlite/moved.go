package sqlite

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"modernc.org/sqlite"
)

// On Unix a file that was moved, deleted or replaced can still be written through
// an open descriptor, but the next start would not find what was written. So the store
// checks before each commit that its paths still lead to the files that it has open.
// A commit that is under way at a move is as safe as those just before it.

// openFile is a file that SQLite has open. Closing a descriptor drops all of the
// process's locks on the file, so this one stays open for as long as SQLite's.
type openFile struct {
	*os.File
	info os.FileInfo
}

// location is the store's files, and what has become of them.
type location struct {
	files []openFile
	// final is set once a file has been deleted, after which only a restart helps.
	final atomic.Pointer[error]
}

func (l *location) watch(paths ...string) error {
	for _, path := range paths {
		f, err := os.Open(path)
		if err != nil {
			return err
		}
		info, err := f.Stat()
		l.files = append(l.files, openFile{f, info})
		if err != nil {
			return err
		}
	}
	return nil
}

func (l *location) close() error {
	var errs []error
	for _, f := range l.files {
		errs = append(errs, f.Close())
	}
	return errors.Join(errs...)
}

// Moved says why the store takes no commits if its files are not in their place.
func (s *Store) Moved() error {
	if final := s.location.final.Load(); final != nil {
		return *final
	}
	for _, f := range s.location.files {
		info, err := os.Stat(f.Name())
		if err != nil || !os.SameFile(info, f.info) {
			return fmt.Errorf("%s was moved, deleted or replaced while Sluice was running, so nothing more is acknowledged; "+
				"move it back, or restart Sluice with data_dir set to where the store is now", f.Name())
		}
	}
	return nil
}

// Exists reports whether dir has a store, or may have one that this user cannot see.
func Exists(dir string) bool {
	_, err := os.Stat(filepath.Join(dir, File))
	return !errors.Is(err, os.ErrNotExist)
}

// rescueDir is where the copy of a store that was deleted from dir goes. A service that may
// not write beside dir has it made in advance.
func rescueDir(dir string) string { return filepath.Clean(dir) + "-rescued" }

// Rescued gives the latest copy that was saved of a store that was deleted from dir, or "".
func Rescued(dir string) (path string) {
	entries, _ := os.ReadDir(rescueDir(dir))
	for _, entry := range entries {
		if strings.HasSuffix(entry.Name(), ".db") {
			path = filepath.Join(rescueDir(dir), entry.Name())
		}
	}
	return path
}

// checkBeforeCommit is Moved. If a file was deleted, as by a move to another disk,
// this process has the only complete store, so it also saves a copy of that.
func (s *Store) checkBeforeCommit() error {
	err := s.Moved()
	l := &s.location
	if err == nil || l.final.Load() != nil || !slices.ContainsFunc(l.files, openFile.deleted) {
		return err
	}
	path := filepath.Join(rescueDir(s.dir), time.Now().UTC().Format("20060102T150405")+".db")
	failure := os.MkdirAll(rescueDir(s.dir), 0o700)
	if failure == nil {
		failure = backUp(context.Background(), s.writer.conn, path)
	}
	if failure != nil {
		err = fmt.Errorf("%w (no copy could be saved: %w)", err, failure)
	} else {
		err = fmt.Errorf("the store in %s was deleted or replaced while Sluice was running, so nothing more is acknowledged; "+
			"all that was is saved in %s: stop Sluice, and restore that backup as %s in an empty data_dir", s.dir, path, File)
	}
	l.final.Store(&err)
	return err
}

// connector opens the store's connections, but none to a file that has taken its place.
type connector struct {
	store *Store
	dsn   string
}

func (c connector) Driver() driver.Driver { return &sqlite.Driver{} }

func (c connector) Connect(context.Context) (driver.Conn, error) {
	if err := c.store.Moved(); err != nil {
		return nil, err
	}
	return c.Driver().Open(c.dsn)
}
