package engine

import (
	"context"
	"fmt"
	"math"
	"sync"
	"time"

	"sluice/internal/config"
	"sluice/internal/storage/sqlite"
)

const (
	// reserve is the free disk that backlogs leave alone, so that there is space
	// to commit the draining and purging that shrink them.
	reserve = 16 << 20
	// spaceFresh is how long one sum of all backlogs serves.
	spaceFresh = 20 * time.Millisecond
)

// space is the disk that backlogs may still take, as last measured.
type space struct {
	mu       sync.Mutex
	measured time.Time
	bytes    int64
	limit    string
}

func (e *Engine) freeSpace() (bytes int64, limit string) {
	r := &e.space
	r.mu.Lock()
	defer r.mu.Unlock()
	if a := e.current.Load(); a.config != nil && time.Since(r.measured) > spaceFresh {
		r.bytes, r.limit = int64(a.config.Limits.Disk)-e.used(a), "limits.disk"
		if free, err := e.freeDisk(); err == nil && free < r.bytes {
			r.bytes, r.limit = free, "the free space on the data directory's disk"
		}
		r.measured = time.Now()
	}
	return r.bytes, r.limit
}

// freeDisk is the free space beyond the reserve. Once that is used up, pages that
// were freed within the database count, as long as half of the reserve remains.
func (e *Engine) freeDisk() (int64, error) {
	free, err := e.store.Free()
	bytes := int64(min(free, math.MaxInt64)) - reserve
	if err != nil || bytes > 0 || bytes < -reserve/2 {
		return bytes, err
	}
	reusable, _ := e.store.Reusable(context.Background()) // It is 0 on an error.
	return bytes + reusable, nil
}

// used is all that counts toward limits.disk.
func (e *Engine) used(a *assembly) int64 {
	bytes := e.devices.History.Used()
	for _, s := range a.streams {
		bytes += s.runner.Used()
	}
	if local := a.endpoints[config.Local]; local != nil && local.broker != nil {
		bytes += local.broker.Used()
	}
	return bytes
}

// diskFull says why the embedded broker may queue no more, or is nil.
func (e *Engine) diskFull() error {
	if bytes, limit := e.freeSpace(); bytes <= 0 {
		return fmt.Errorf("the store is full, by %s; drain or purge the largest backlog, or raise the limit", limit)
	}
	return nil
}

// logMovedStore logs why the store is not in its place, unless that is what it logged
// before, and gives the reason. `sluice status` cannot tell it, since that finds Sluice
// through the data directory.
func (e *Engine) logMovedStore(ctx context.Context, before string) string {
	if e.store.Moved() == nil {
		return ""
	}
	// A commit makes the store save a copy of itself if its files were deleted.
	err := e.store.Commit(ctx, func(*sqlite.Tx) error { return nil })
	if err == nil {
		return ""
	}
	if err.Error() != before {
		e.logger.Error("the store takes no commits", "error", err)
	}
	return err.Error()
}
