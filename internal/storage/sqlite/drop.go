package sqlite

import (
	"context"
	"maps"
	"strings"
)

const (
	// dropped starts the name of a log whose records are yet to be deleted.
	dropped = "dropped/"
	// dropStep is how many of those one transaction deletes.
	dropStep = 256
	// named picks the rows whose name starts with the first argument.
	named = `substr(name, 1, length(?1)) = ?1`
)

// Drop removes every log and metadata value whose name starts with prefix. Nobody may be
// using those logs. They go in one commit, since an outbox that outlived its
// journal would skip the messages of the next.
func (s *Store) Drop(ctx context.Context, prefix string) error {
	err := s.Commit(ctx, func(tx *Tx) error {
		// A later log may get the same id, and must not find these among the pending records.
		err := tx.flushAll()
		if err == nil {
			_, err = tx.Exec(`UPDATE logs SET name = ?2 || id WHERE `+named, prefix, dropped)
		}
		if err == nil {
			_, err = tx.Exec(`DELETE FROM notes WHERE `+named, prefix)
		}
		return err
	})
	if err != nil {
		return err
	}
	s.mu.Lock()
	maps.DeleteFunc(s.logs, func(name string, l *Log) bool {
		if !strings.HasPrefix(name, prefix) {
			return false
		}
		delete(s.trimmer.logs, l)
		return true
	})
	s.mu.Unlock()
	defer s.tidySoon()
	return s.deleteDropped(ctx)
}

// deleteDropped deletes the dropped logs in steps, so other commits are not held up.
func (s *Store) deleteDropped(ctx context.Context) error {
	for deleted := int64(dropStep); deleted == dropStep; {
		err := s.Commit(ctx, func(tx *Tx) error {
			result, err := tx.Exec(`DELETE FROM records WHERE key IN (SELECT key FROM logs CROSS JOIN records
				ON key BETWEEN id << ?2 AND (id << ?2) + ?3 WHERE `+named+` LIMIT ?4)`, dropped, seqBits, int64(lastSeq), dropStep)
			if err != nil {
				return err
			}
			if deleted, err = result.RowsAffected(); err == nil && deleted < dropStep {
				_, err = tx.Exec(`DELETE FROM logs WHERE `+named, dropped)
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}
