package sql

import (
	"database/sql"
	"os"
	"slices"
	"testing"

	"sluice/internal/message"
	"sluice/internal/service/servicetest"
)

// move renames the service's file, and gives the database under its new name.
func move(t *testing.T, s *Service) bed {
	t.Helper()
	path := s.config.Database.File()
	if err := os.Rename(path, path+".jan"); err != nil {
		t.Skipf("this system does not move an open file: %v", err)
	}
	return sqliteBedAt(t, path+".jan")
}

func removedFileIsMadeAgain(t *testing.T, b bed) {
	s, stream := b.open(`table: r`)
	servicetest.Deliver(t, s, stream.Calls(t, "1"))
	if err := os.Remove(s.config.Database.File()); err != nil {
		t.Skipf("this system does not remove an open file: %v", err)
	}
	servicetest.Deliver(t, s, stream.Calls(t, "2"))
	b.expect(`SELECT value FROM r`, "2")
}

func movedFileHasEveryDeliveredRow(t *testing.T, b bed) {
	s, stream := b.open(`table: r`)
	servicetest.Deliver(t, s, stream.Calls(t, slices.Repeat([]string{"1"}, backlogRows)...))
	must(t, fileService{s}.Sync(t.Context()))
	// A copy is what a move to another disk leaves, or a move that a kill follows.
	content, err := os.ReadFile(s.config.Database.File())
	must(t, err)
	copied := s.config.Database.File() + ".copy"
	must(t, os.WriteFile(copied, content, 0o600))
	sqliteBedAt(t, copied).expect(`SELECT count(*) FROM r`, "1024")
	servicetest.Deliver(t, s, stream.Calls(t, slices.Repeat([]string{"2"}, backlogRows)...))
	moved := move(t, s)
	servicetest.Deliver(t, s, stream.Calls(t, "3"))
	moved.expect(`SELECT count(*) FROM r`, "2048")
	b.expect(`SELECT value FROM r`, "3")
}

func movedFileIsCompletedAfterItsReader(t *testing.T, b bed) {
	s, stream := b.open(`table: r`)
	servicetest.Deliver(t, s, stream.Calls(t, "1"))
	pool, err := sql.Open("sqlite", s.config.Database.File())
	must(t, err)
	defer pool.Close()
	reader, err := pool.BeginTx(t.Context(), nil)
	must(t, err)
	must(t, reader.QueryRowContext(t.Context(), `SELECT count(*) FROM r`).Scan(new(int)))
	servicetest.Deliver(t, s, stream.Calls(t, "2"))
	moved, calls := move(t, s), stream.Calls(t, "3")
	must(t, s.db.(*sqliteDB).run(t.Context(), `PRAGMA busy_timeout = 0`))
	servicetest.Failed(t, servicetest.Try(t, s, calls).Err, message.IsOutage, "reader")
	must(t, reader.Rollback())
	servicetest.Deliver(t, s, calls)
	must(t, pool.Close())
	moved.expect(`SELECT value FROM r`, "1\n2")
	b.expect(`SELECT value FROM r`, "3")
}

func walOfAMovedFileIsKept(t *testing.T, b bed) {
	s, stream := b.open(`table: r`)
	wal, calls := s.config.Database.File()+"-wal", stream.Calls(t, "1")
	must(t, os.WriteFile(wal, []byte("rows"), 0o600))
	servicetest.Failed(t, servicetest.Try(t, s, calls).Err, message.IsOutage, "readings.db-wal")
	must(t, os.Remove(wal))
	servicetest.Deliver(t, s, calls)
}
