package sqlite

import (
	"context"
	"os"
	"path/filepath"
	"strings"
)

const tempPrefix = ".sluice-temp-"

// CreateTemp makes a temporary file on the store's disk. The caller removes it, or
// RemoveTemps does after a crash.
func (s *Store) CreateTemp() (*os.File, error) { return os.CreateTemp(s.dir, tempPrefix) }

// RemoveTemps removes the files of CreateTemp. One that stays only takes up space.
func (s *Store) RemoveTemps() {
	entries, _ := os.ReadDir(s.dir)
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), tempPrefix) {
			_ = os.Remove(filepath.Join(s.dir, entry.Name()))
		}
	}
}

// Reusable is the bytes of free pages in the database, which Free does not count.
func (s *Store) Reusable(ctx context.Context) (bytes int64, err error) {
	row := s.db.QueryRowContext(ctx, `SELECT freelist_count * page_size FROM pragma_freelist_count, pragma_page_size`)
	err = row.Scan(&bytes)
	return bytes, err
}
