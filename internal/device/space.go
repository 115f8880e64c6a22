package device

import (
	"context"
	"sort"

	"sluice/internal/sleep"
)

// These are about what a row takes on disk. A reading's text comes on top.
const (
	readingSize = 36
	rollupSize  = 44
)

// Used is about the disk that the history takes, in bytes.
func (h *History) Used() int64 { return h.used.Load() }

// share is the most that the history may take. The rest is for backlogs.
func (h *History) share() int64 { return h.disk() / 2 }

func (h *History) grow(bytes int64) {
	if h.used.Add(bytes) > h.share() {
		sleep.Wake(h.sweepDue)
	}
}

// size is what the history would take with at most this many readings, and as
// many rollups, of each module. A module's present value stands for its texts.
func (h *History) size(ctx context.Context, rows int) (bytes int64, err error) {
	err = h.store.DB().QueryRowContext(ctx, `SELECT coalesce(sum(min(kept, ?1) * (?2 + length(value)) + min(rolled, ?1) * ?3), 0) FROM device_modules`,
		rows, readingSize, rollupSize).Scan(&bytes)
	return bytes, err
}

// mostRows is how many of each a module may keep so that all fit with a tenth to
// spare. The longest histories are thus the first to be cut.
func (h *History) mostRows(ctx context.Context) (rows int, err error) {
	rows = sort.Search(unbounded, func(rows int) bool {
		bytes, failure := h.size(ctx, rows+1)
		if failure != nil {
			err = failure
		}
		return bytes > h.share()/10*9
	})
	return max(rows, 1), err
}
