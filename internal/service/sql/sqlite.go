package sql

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"modernc.org/sqlite"
	codes "modernc.org/sqlite/lib"

	"sluice/internal/value"
)

const (
	// syncCursors is a commit that writes, and so syncs, but changes nothing. A process that
	// was killed leaves a cursor that can be read and that a power cut could yet take
	// back, after the calls that it covers were reported as done.
	syncCursors = `BEGIN IMMEDIATE; INSERT INTO ` + cursorTable + ` (service, stream, run, n) VALUES ('', '', 0, 0);
		DELETE FROM ` + cursorTable + ` WHERE service = ''; COMMIT`
	// checkpoint moves the rows in the WAL into the database's own file, and empties the WAL.
	checkpoint = `PRAGMA wal_checkpoint(TRUNCATE)`
	// checkpointNow does as much of that as it can without waiting for readers.
	checkpointNow = `PRAGMA busy_timeout = 0; ` + checkpoint + `; PRAGMA busy_timeout = 5000`

	// provisionalType marks a provisional column. SQLite takes it as TEXT.
	provisionalType = "PROVISIONAL TEXT"

	// backlogRows is the size from which a transaction does not get a checkpoint of its own.
	backlogRows = 1024

	// argsPerSQLiteInsert is about how many values one INSERT takes.
	argsPerSQLiteInsert = 96
)

// errMovedAndBusy keeps the connection open: only that can still complete the moved file.
var errMovedAndBusy = errors.New("the file was moved, and a reader keeps Sluice from writing the last rows into it; end that reader's transaction")

// sqliteDB is a connection to a SQLite file.
type sqliteDB struct {
	driverConn
	config *Config
	path   string
	opened fs.FileInfo
	// began is where the cursor stood at the start of the transaction.
	began uint64
}

func openSQLite(ctx context.Context, c *Config) (connection, error) {
	db := &sqliteDB{config: c, path: c.Database.File()}
	db.driverConn = driverConn{explain: explainSQLite, blame: blameSQLite, argsPerInsert: argsPerSQLiteInsert}
	if err := os.MkdirAll(filepath.Dir(db.path), 0o750); err != nil {
		return nil, fmt.Errorf("%w; let Sluice's user write there, or change url", err)
	}
	// With a rollback journal the commit is that file's removal, which only EXTRA syncs.
	options := "_pragma=synchronous(EXTRA)&_pragma=foreign_keys(1)"
	if info, err := os.Stat(db.path); err != nil || info.Size() == 0 {
		// Readers then never hold up a commit. An existing file keeps its owner's choice.
		options += "&_pragma=journal_mode(WAL)"
		if wal, walErr := os.Stat(db.path + "-wal"); errors.Is(err, fs.ErrNotExist) && walErr == nil && wal.Size() > 0 { // SQLite would delete it
			return nil, fmt.Errorf("the file is gone, but %s-wal may hold its last rows; "+
				"move that beside the database, named like it with -wal at the end, or remove it", filepath.Base(db.path))
		}
	}
	pool, err := c.Database.OpenSQLite(options)
	if err != nil {
		return nil, err
	}
	if err = db.connect(ctx, pool); err == nil {
		err = db.run(ctx, createCursors)
	}
	if err == nil {
		err = db.run(ctx, syncCursors)
	}
	if err == nil {
		err = db.run(ctx, checkpointNow)
	}
	if err == nil {
		db.opened, err = os.Stat(db.path)
	}
	if err != nil {
		return nil, errors.Join(err, db.driverConn.close())
	}
	return db, nil
}

func (db *sqliteDB) moved() bool {
	info, err := os.Stat(db.path)
	return err != nil || !os.SameFile(info, db.opened)
}

// finishMoved completes a file that was moved or removed. Its WAL has stayed behind,
// and SQLite does not checkpoint such a file when it closes it.
func (db *sqliteDB) finishMoved(ctx context.Context) error {
	var busy, frames, copied int
	if err := db.conn.QueryRowContext(ctx, checkpoint).Scan(&busy, &frames, &copied); err != nil {
		return explainSQLite(err)
	}
	if busy != 0 && (frames < 0 || copied < frames) {
		return errMovedAndBusy
	}
	if _, err := os.Stat(db.path); errors.Is(err, fs.ErrNotExist) {
		// The new file must not share these with readers of the old one.
		_, _ = os.Remove(db.path+"-wal"), os.Remove(db.path+"-shm")
	}
	return nil
}

func (db *sqliteDB) begin(ctx context.Context, c cursor) (n uint64, err error) {
	// SQLite would go on writing to a file that nobody can open by this name any more.
	if db.moved() {
		return 0, cmp.Or(db.finishMoved(ctx), errors.New("the file was moved or removed; Sluice will open it anew"))
	}
	if err := db.run(ctx, "BEGIN IMMEDIATE"); err != nil {
		return 0, err
	}
	err = db.conn.QueryRowContext(ctx, lockCursor, c.service, c.stream, c.run).Scan(&db.began)
	return db.began, explainSQLite(err)
}

func (db *sqliteDB) describe(ctx context.Context) (*table, error) {
	var columns []column
	var grows bool
	err := db.each(ctx, func(rows *sql.Rows) error {
		columns = append(columns, column{})
		c := &columns[len(columns)-1]
		var typeName string
		err := rows.Scan(&c.name, &typeName, &c.defaulted, &c.numbered, &grows)
		c.provisional = typeName == provisionalType
		if typeName == "" {
			c.kind = kindUntyped
		}
		return err
	}, `SELECT name, type, dflt_value IS NOT NULL OR pk > 0, pk > 0,
			EXISTS (SELECT 1 FROM sqlite_schema WHERE name = $1 COLLATE NOCASE AND instr(sql, '/* `+growing+` */'))
		FROM pragma_table_info($1)`, db.config.Table)
	if err != nil || columns == nil {
		return nil, err
	}
	return newTable(columns, grows), nil
}

func (db *sqliteDB) uniqueIndexes(ctx context.Context) (map[string][]string, error) {
	// An INTEGER PRIMARY KEY has no index.
	return db.indexes(ctx, `SELECT '', name FROM pragma_table_info($1) WHERE pk > 0 UNION ALL
		SELECT l.name, coalesce(i.name, '') FROM pragma_index_list($1) l, pragma_index_info(l.name) i
		WHERE l."unique" AND NOT l.partial AND l.origin <> 'pk'`, db.config.Table)
}

func (*sqliteDB) quote(name string) string { return doubleQuote(name) }

func (db *sqliteDB) tableName() string { return doubleQuote(db.config.Table) }

func (db *sqliteDB) columnType(f value.Field) (name string, known bool) {
	if db.config.isProvisional(f) {
		return provisionalType, true
	}
	switch f.Value.Kind() {
	case value.KindInt, value.KindUint, value.KindFloat:
		return "", true // only a column with no type converts nothing, so every digit stays
	case value.KindBool:
		return "BOOLEAN", true
	case value.KindBytes:
		return "BLOB", true
	default:
		return "TEXT", !f.Value.IsNull()
	}
}

func (*sqliteDB) markProvisional(string) []string { return nil }

// toNumbers replaces the column, since SQLite cannot change the type of one.
func (db *sqliteDB) toNumbers(quoted string) []string {
	alter := "ALTER TABLE " + db.tableName()
	return []string{
		alter + " ADD COLUMN sluice_number",
		"UPDATE " + db.tableName() + " SET sluice_number = CAST(" + quoted + " AS NUMERIC)",
		alter + " DROP COLUMN " + quoted,
		alter + " RENAME COLUMN sluice_number TO " + quoted,
	}
}

func (db *sqliteDB) createTable(definitions []string) []string {
	if len(definitions) == 0 { // A table needs a column.
		definitions = []string{"sluice_row INTEGER PRIMARY KEY"}
	}
	return []string{"CREATE TABLE " + db.tableName() + " (/* " + growing + " */ " + strings.Join(definitions, ", ") + ")"}
}

func (db *sqliteDB) define(ctx context.Context, statements ...string) error {
	for _, statement := range statements {
		_, err := db.conn.ExecContext(ctx, statement)
		switch code := sqliteCode(err); {
		case code == codes.SQLITE_CONSTRAINT:
			return refusal(err)
		case code == codes.SQLITE_ERROR && strings.Contains(statement, " DROP COLUMN "): // a view or an index uses it
			return refusal(err)
		case err != nil:
			return explainSQLite(err)
		}
	}
	return nil
}

func (db *sqliteDB) prepareInsert(ctx context.Context, t *table, columns []column) error {
	if len(columns) == 0 {
		return db.prepare(ctx, "INSERT INTO "+db.tableName()+" DEFAULT VALUES")
	}
	db.insert = insertion{"INSERT INTO " + db.tableName() + " " + columnList(db, columns), columns, onConflict(db, t, columns)}
	return nil
}

func (db *sqliteDB) prepareStatement(ctx context.Context) error {
	return db.prepare(ctx, db.config.Statement)
}

func (db *sqliteDB) add(ctx context.Context, row []value.Value) error {
	for _, v := range row {
		db.args = append(db.args, driverValue(v))
	}
	return db.endRow(ctx)
}

// flush does not let the driver watch ctx: that costs a goroutine, and a plain insert does not run away.
func (db *sqliteDB) flush(ctx context.Context) error {
	return db.insertRows(ctx, context.WithoutCancel(ctx))
}

// blameSQLite sorts the error of a statement that was given rows.
func blameSQLite(err error) error {
	switch code := sqliteCode(err); {
	case err == nil:
		return nil
	case code == codes.SQLITE_CONSTRAINT && strings.Contains(err.Error(), "UNIQUE constraint failed"):
		return duplicate(err)
	case code == codes.SQLITE_CONSTRAINT, code == codes.SQLITE_MISMATCH, code == codes.SQLITE_TOOBIG:
		return refusal(err)
	case code == codes.SQLITE_ERROR:
		// The statement has compiled, so this is about a value, such as malformed JSON.
		return refusal(err)
	case code == 0 && !errors.Is(err, context.Canceled) && !errors.Is(err, context.DeadlineExceeded):
		return fmt.Errorf("%w; give args an expression for each of $1, $2, … in the statement", err)
	}
	return explainSQLite(err)
}

func (db *sqliteDB) commit(ctx context.Context, c cursor, n uint64) error {
	if err := db.run(ctx, moveCursor, c.service, c.stream, c.run, n); err != nil {
		return err
	}
	_, err := db.conn.ExecContext(ctx, "COMMIT")
	if sqliteCode(err) == codes.SQLITE_CONSTRAINT { // a deferred one
		return refusal(err)
	} else if err != nil {
		return explainSQLite(err)
	}
	if n-db.began >= backlogRows {
		return nil // Sync follows within a moment, and covers several such transactions.
	}
	return db.run(ctx, checkpointNow)
}

// fileService is the service for a SQLite file.
type fileService struct{ *Service }

// Sync implements service.Syncer. A call counts as delivered only once it is in the
// database's own file, which a user may move or copy without its WAL.
func (s fileService) Sync(ctx context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if db, open := s.db.(*sqliteDB); open {
		return db.run(ctx, checkpointNow)
	}
	return nil
}

func (db *sqliteDB) recycle(ctx context.Context, old cursor, run int64) error {
	return db.run(ctx, recycleCursor, old.service, old.stream, old.run, run)
}

func (db *sqliteDB) close() (err error) {
	if db.moved() {
		err = db.finishMoved(context.Background())
	} else {
		// SQLite does this itself only if no other program has the file open. It fails within a transaction.
		_ = db.run(context.Background(), checkpointNow)
	}
	return errors.Join(err, db.driverConn.close())
}

// sqliteCode is the primary result code in err, or 0.
func sqliteCode(err error) int {
	if e, ok := errors.AsType[*sqlite.Error](err); ok {
		return e.Code() & 0xff
	}
	return 0
}

// explainSQLite adds the remedy to an outage.
func explainSQLite(err error) error {
	remedy, known := map[int]string{
		codes.SQLITE_BUSY:     "end the other program's transaction; PRAGMA journal_mode=WAL lets readers work alongside",
		codes.SQLITE_FULL:     "free some space on that disk",
		codes.SQLITE_CANTOPEN: "let Sluice's user write the file and its folder, or change url",
		codes.SQLITE_READONLY: "let Sluice's user write the file and its folder",
		codes.SQLITE_NOTADB:   "point url at a SQLite file, or at one that does not exist yet",
		codes.SQLITE_CORRUPT:  "restore the file from a backup, or move it aside",
		codes.SQLITE_ERROR:    "mend the statement, or create what it names",
	}[sqliteCode(err)]
	if !known {
		return err
	}
	return fmt.Errorf("%w; %s", err, remedy)
}
