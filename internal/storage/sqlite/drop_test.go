package sqlite_test

import (
	"testing"

	"sluice/internal/storage/log"
	"sluice/internal/storage/sqlite"
)

func TestADropThatIsCutShortLeavesNoLogBehind(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	s, first := open(t, dir)
	second, err := s.Log(t.Context(), "test2")
	check(t, err)
	exec := func(statement string) {
		check(t, s.Commit(t.Context(), func(tx *sqlite.Tx) error {
			_, err := tx.Exec(statement)
			return err
		}))
	}
	check(t, s.Commit(t.Context(), func(tx *sqlite.Tx) error {
		for range 200 {
			check(t, tx.Append(first, log.Entry{}))
			check(t, tx.Append(second, log.Entry{}))
		}
		return nil
	}))
	exec(`CREATE TRIGGER cut BEFORE DELETE ON records WHEN (SELECT count(*) FROM records) < 50 BEGIN SELECT raise(ABORT, 'cut'); END`)
	if s.Drop(t.Context(), "test") == nil {
		t.Fatal("the drop was not cut short")
	}
	exec(`DROP TRIGGER cut`)
	check(t, s.Close())

	s, first = open(t, dir)
	second, err = s.Log(t.Context(), "test2")
	check(t, err)
	var left int
	check(t, s.DB().QueryRow(`SELECT count(*) FROM records`).Scan(&left))
	if first.Extent().Next != 1 || second.Extent().Next != 1 || left != 0 {
		t.Errorf("the logs have %+v and %+v, and %d records are left", first.Extent(), second.Extent(), left)
	}
}
