package sqlite

import (
	"context"
	"database/sql"
	"errors"
	"slices"
	"sync/atomic"
	"time"
)

// pageSize is the page_size below.
const pageSize = 4096

// The order matters: the page size and auto_vacuum are fixed by the first
// write, which is the change of journal mode. With synchronous=FULL a commit
// syncs the write-ahead log; NORMAL would lose commits at a power cut. The
// read at the end creates that log, which then stays until the store is closed.
const pragmas = `
	PRAGMA page_size = 4096;
	PRAGMA auto_vacuum = INCREMENTAL;
	PRAGMA journal_mode = WAL;
	PRAGMA synchronous = FULL;
	PRAGMA fullfsync = ON;
	PRAGMA journal_size_limit = 8388608;
	PRAGMA cache_size = -1024;
	PRAGMA user_version;`

// writer is the one connection that changes the database.
type writer struct {
	store      *Store
	group      group
	conn       *sql.Conn
	statements map[string]*sql.Stmt

	commits, nanos atomic.Int64
}

func newWriter(ctx context.Context, s *Store) (*writer, error) {
	conn, err := s.db.Conn(ctx)
	if err != nil {
		return nil, err
	}
	if _, err := conn.ExecContext(ctx, pragmas); err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	w := &writer{store: s, conn: conn, statements: map[string]*sql.Stmt{}}
	w.group.run = w.run
	return w, nil
}

// Commits says how many transactions there have been, and their total time.
func (s *Store) Commits() (count int64, took time.Duration) {
	return s.writer.commits.Load(), time.Duration(s.writer.nanos.Load())
}

// run commits jobs as one transaction. If that fails it tries each alone, so
// that one job's mistake or size is not the others' failure.
func (w *writer) run(jobs []*job) {
	err := w.transact(jobs)
	for i, j := range jobs {
		if j.err = err; err != nil && len(jobs) > 1 {
			j.err = w.transact(jobs[i : i+1])
		}
		j.err = w.store.explain(j.err)
	}
	w.store.mu.Lock()
	defer w.store.mu.Unlock()
	w.store.deferrals.failing = err != nil
}

func (w *writer) transact(jobs []*job) error {
	deferred := w.store.deferredNow()
	if len(deferred) == 0 && !slices.ContainsFunc(jobs, func(j *job) bool { return j.work != nil }) {
		return nil
	}
	if err := w.store.checkBeforeCommit(); err != nil {
		return err
	}
	began := time.Now()
	tx := &Tx{writer: w, places: map[*Log]*place{}}
	_, err := tx.Exec("BEGIN IMMEDIATE")
	if err == nil {
		// Trimming first lets the new records reuse its pages.
		err = w.store.trim(tx, began)
	}
	if err == nil && w.store.pending.full() {
		err = tx.flushAll()
	}
	if err == nil && len(deferred) > 0 {
		err = tx.appendDeferred(deferred)
	}
	for _, j := range jobs {
		if err == nil && j.work != nil {
			err = j.work(tx)
		}
	}
	if err == nil {
		err = tx.writePending()
	}
	if err == nil {
		_, err = tx.Exec("COMMIT")
	}
	if err != nil {
		// After most errors SQLite has rolled back by itself, and says so here.
		_, _ = tx.Exec("ROLLBACK")
		return err
	}
	w.commits.Add(1)
	w.nanos.Add(int64(time.Since(began)))
	w.store.mu.Lock()
	defer w.store.mu.Unlock()
	for _, apply := range tx.committed {
		apply()
	}
	return nil
}

func (w *writer) close() error {
	w.group.close()
	var errs []error
	for _, statement := range w.statements {
		errs = append(errs, statement.Close())
	}
	return errors.Join(append(errs, w.conn.Close())...)
}

// Tx is a transaction in progress. It keeps each statement compiled, so values
// belong in args and never in the text.
type Tx struct {
	writer *writer
	// places has the logs that this transaction has touched.
	places map[*Log]*place
	// pending is its row of `staged`.
	pending []byte
	// newBlob means that it has begun a blob.
	newBlob bool
	// committed brings memory up to date afterwards, under the store's lock.
	committed []func()
}

// Exec runs a statement.
func (tx *Tx) Exec(query string, args ...any) (sql.Result, error) {
	statement, err := tx.prepare(query)
	if err != nil {
		return nil, err
	}
	return statement.Exec(args...)
}

// Query runs a statement that gives rows. Close them before the next statement.
func (tx *Tx) Query(query string, args ...any) (*sql.Rows, error) {
	statement, err := tx.prepare(query)
	if err != nil {
		return nil, err
	}
	return statement.Query(args...)
}

// QueryRow runs a statement that gives one row.
func (tx *Tx) QueryRow(query string, args ...any) *sql.Row {
	statement, err := tx.prepare(query)
	if err != nil {
		// A Row cannot be made from an error; this meets the same one again.
		return tx.writer.conn.QueryRowContext(context.Background(), query, args...)
	}
	return statement.QueryRow(args...)
}

func (tx *Tx) prepare(query string) (*sql.Stmt, error) {
	if statement, ok := tx.writer.statements[query]; ok {
		return statement, nil
	}
	statement, err := tx.writer.conn.PrepareContext(context.Background(), query)
	if err == nil {
		tx.writer.statements[query] = statement
	}
	return statement, err
}
