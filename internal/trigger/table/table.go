package table

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"sluice/internal/health"
	"sluice/internal/sleep"
	"sluice/internal/value"
)

const (
	// lookEvery is how often a file is looked at. It is read once it has stayed the same
	// for that long, so that one which is being written is not taken for the table.
	lookEvery = 250 * time.Millisecond
	// retryEvery is the longest wait after a failure.
	retryEvery = 5 * time.Second
	// firstTry is how long triggers wait for the source before they use the stored copy.
	firstTry = 5 * time.Second
	// slowRead is how long a trigger waits for a table before its status says so.
	slowRead = 2 * time.Second
)

// Table is a table that is kept up to date.
type Table struct {
	config   *Config
	copyPath string
	logger   *slog.Logger
	rows     atomic.Pointer[Rows]

	mu sync.Mutex
	// read is when the source last gave the rows, and failure why it has not since.
	read    time.Time
	failure error
}

// New makes a table that has no rows until it runs.
func New(c *Config, dataDir string, logger *slog.Logger) *Table {
	return &Table{config: c, copyPath: filepath.Join(dataDir, copiesFolder, c.copyName()), logger: logger}
}

// Status describes a table.
type Status struct {
	health.Health
	Rows    int        `json:"rows"`
	Columns []string   `json:"columns"`
	Read    *time.Time `json:"read" doc:"When the file or the database last gave the rows; null if not since Sluice started."`
}

// Status describes the table.
func (t *Table) Status() Status {
	t.mu.Lock()
	defer t.mu.Unlock()
	s := Status{Health: health.OfError(t.failure)}
	if rows := t.rows.Load(); rows != nil {
		s.Rows, s.Columns = rows.Len(), rows.columns
		if t.failure != nil {
			s.Error += "; the last good copy is in use"
		}
	}
	if !t.read.IsZero() {
		s.Read = new(t.read)
	}
	return s
}

// Run keeps the table up to date until ctx ends.
func (t *Table) Run(ctx context.Context) error {
	slow := time.AfterFunc(firstTry, t.useCopy)
	defer slow.Stop()
	for ctx.Err() == nil {
		before, _ := os.Stat(t.config.path) // nil for a file that is not there, and for sql
		err := t.refresh(ctx, before)
		slow.Stop()
		switch {
		case t.config.IsFile():
			t.awaitChange(ctx, before, err != nil)
		case err != nil:
			sleep.For(ctx, min(t.config.Every, retryEvery))
		default:
			sleep.For(ctx, t.config.Every)
		}
	}
	return nil
}

func (t *Table) useCopy() {
	if t.rows.Load() == nil {
		t.rows.CompareAndSwap(nil, loadCopy(t.copyPath))
	}
}

func (t *Table) refresh(ctx context.Context, before os.FileInfo) error {
	rows, err := t.config.Read(ctx)
	if after, _ := os.Stat(t.config.path); ctx.Err() != nil || !same(before, after) {
		return nil // the file changed while it was read, and is read again
	}
	if err != nil {
		t.useCopy()
		t.report(err)
		return err
	}
	was := t.rows.Swap(rows)
	t.mu.Lock()
	t.read = time.Now().UTC()
	unsaved := t.failure != nil
	t.mu.Unlock()
	if unsaved || was == nil || !bytes.Equal(was.data, rows.data) || !slices.Equal(was.columns, rows.columns) {
		if err = rows.save(t.copyPath); err != nil {
			err = fmt.Errorf("its copy for the next start cannot be written: %w", err)
		}
	}
	t.report(err)
	return err
}

func (t *Table) report(failure error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case failure != nil && (t.failure == nil || t.failure.Error() != failure.Error()):
		t.logger.Error("the table cannot be refreshed", "error", failure)
	case failure == nil && t.failure != nil:
		t.logger.Info("the table is up to date again")
	}
	t.failure = failure
}

// awaitChange returns once the file differs from what was read and has stopped changing.
// After a failure it also returns after a while, since a mended permission changes nothing.
func (t *Table) awaitChange(ctx context.Context, read os.FileInfo, failed bool) {
	seen := read
	for waited := lookEvery; sleep.For(ctx, lookEvery); waited += lookEvery {
		now, _ := os.Stat(t.config.path)
		if same(seen, now) && (!same(read, now) || failed && waited >= retryEvery) {
			return
		}
		seen = now
	}
}

func same(a, b os.FileInfo) bool {
	if a == nil || b == nil {
		return a == nil && b == nil
	}
	return os.SameFile(a, b) && a.Size() == b.Size() && a.ModTime().Equal(b.ModTime())
}

// Set is the tables that one trigger reads, by name. It is an expression.Tables.
type Set map[string]*Table

// Lookup implements expression.Tables.
func (s Set) Lookup(table string, key value.Value, field string) (v value.Value, known bool, err error) {
	if rows := s[table].rows.Load(); rows != nil {
		v, known = rows.Lookup(key, field)
		return v, known, nil
	}
	return v, false, fmt.Errorf("table %s has not been read yet", table)
}

// Await returns once every table has its first copy, or ctx has ended. It tells waiting
// why not, whenever a table has failed or is slow.
func (s Set) Await(ctx context.Context, waiting func(error)) {
	for _, name := range slices.Sorted(maps.Keys(s)) {
		began := time.Now()
		for t := s[name]; t.rows.Load() == nil && sleep.For(ctx, 10*time.Millisecond); {
			if status := t.Status(); !status.State {
				waiting(fmt.Errorf("it waits for the first copy of table %s: %s", name, status.Error))
			} else if time.Since(began) > slowRead {
				waiting(fmt.Errorf("it waits for the first copy of table %s, which is still being read", name))
			}
		}
	}
}

// Of makes a table with fixed rows, which need not run.
func Of(rows *Rows) *Table {
	t := new(Table)
	t.rows.Store(rows)
	return t
}
