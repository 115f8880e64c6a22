package sql

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"hash/fnv"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"sluice/internal/message"
	"sluice/internal/value"
)

// Nothing here outlives a transaction, so a pooler such as PgBouncer may sit between.
const (
	// settings ends the transaction of a writer that has stalled, and overrides a
	// server whose commits would not survive a crash.
	settings = `SELECT set_config('idle_in_transaction_session_timeout', '10s', true),
		CASE current_setting('synchronous_commit') WHEN 'off' THEN set_config('synchronous_commit', 'on', true) END`
	// claim marks the writer of the cursor whose hash is $1, so that evict can find it.
	claim    = `SELECT pg_advisory_xact_lock(` + claimKey + `)`
	claimKey = `($1::bigint # '` + cursorTable + `'::regclass::oid::bigint)`
	// tryCursor is claim and lockCursor in one. It gives no row if there is another writer.
	tryCursor = `INSERT INTO ` + cursorTable + ` (service, stream, run, n) SELECT $2::text, $3::text, $4::bigint, 0
		WHERE pg_try_advisory_xact_lock(` + claimKey + `)` + orReadCursor
	// evict ends the session of another writer that has had the cursor for long: a node
	// that froze or lost power. No time-out of the server's ends one that is within a
	// COPY. Its transaction rolls back, so this is safe whichever of the two is stale.
	evict = `SELECT CASE WHEN NOT pg_try_advisory_xact_lock(` + claimKey + `) THEN (
			SELECT count(pg_terminate_backend(pid)) FROM pg_locks JOIN pg_stat_activity USING (pid)
			WHERE locktype = 'advisory' AND granted AND objsubid = 1 AND classid::bigint << 32 | objid::bigint = ` + claimKey + `
				AND usename = current_user AND datname = current_database() AND xact_start < now() - interval '2s') END`
)

// postgres is a connection to PostgreSQL. Rows go by COPY where they can, and
// else in a pipeline. Values travel as text, so the server converts them to any type.
type postgres struct {
	config *Config
	conn   *pgconn.PgConn
	// table is the quoted name that the server knows the table by.
	table string
	// copyable means that COPY can write to the table, and hasSequence that a sequence numbers its rows.
	copyable, hasSequence bool
	// types has those that were looked up, by their OIDs.
	types map[string]*dataType

	// targets are the columns or parameters that the rows to come fill.
	targets []column
	// copy is the statement that data is for, or empty if rows go to batch.
	copy  string
	data  []byte
	batch *pgconn.Batch
	text  []byte
	args  [][]byte
}

func openPostgres(ctx context.Context, c *Config) (connection, error) {
	options, err := c.Database.PostgresOptions()
	if err != nil {
		return nil, err
	}
	db := &postgres{config: c, types: map[string]*dataType{}}
	if db.conn, err = pgconn.ConnectConfig(ctx, &options.Config); err != nil {
		return nil, db.explain(err)
	}
	// CREATE needs its privilege even when the table exists.
	missing, err := db.query(ctx, `SELECT 1 WHERE to_regclass($1) IS NULL`, cursorTable)
	if len(missing) > 0 {
		_, err = db.query(ctx, createCursors)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("creating table %s: %w", cursorTable, db.explain(err)), db.close())
	}
	return db, nil
}

func (db *postgres) query(ctx context.Context, statement string, args ...string) ([][][]byte, error) {
	result := db.conn.ExecParams(ctx, statement, texts(args...), nil, nil, nil).Read()
	return result.Rows, result.Err
}

func texts(args ...string) [][]byte {
	values := make([][]byte, len(args))
	for i, arg := range args {
		values[i] = append([]byte{}, arg...)
	}
	return values
}

func (db *postgres) begin(ctx context.Context, c cursor) (uint64, error) {
	hash := fnv.New64a()
	fmt.Fprint(hash, c)
	args := texts(strconv.FormatUint(hash.Sum64()>>1, 10), c.service, c.stream, strconv.FormatInt(c.run, 10))
	var batch pgconn.Batch
	batch.ExecParams("BEGIN", nil, nil, nil, nil)
	batch.ExecParams(settings, nil, nil, nil, nil)
	batch.ExecParams(tryCursor, args, nil, nil, nil)
	results, err := db.conn.ExecBatch(ctx, &batch).ReadAll()
	if err == nil && len(results[len(results)-1].Rows) == 0 {
		batch = pgconn.Batch{}
		batch.ExecParams(evict, args[:1], nil, nil, nil)
		batch.ExecParams(claim, args[:1], nil, nil, nil)
		batch.ExecParams(lockCursor, args[1:], nil, nil, nil)
		results, err = db.conn.ExecBatch(ctx, &batch).ReadAll()
	}
	if err != nil {
		return 0, db.explain(err)
	}
	for _, row := range results[len(results)-1].Rows {
		return strconv.ParseUint(string(row[0]), 10, 64)
	}
	return 0, fmt.Errorf("table %s took no row; remove its triggers and rules", cursorTable)
}

func (db *postgres) prepareInsert(ctx context.Context, t *table, columns []column) error {
	db.targets, db.copy = columns, "COPY "+db.table+" "+columnList(db, columns)+" FROM STDIN"
	if db.copyable && len(t.key) == 0 && len(columns) > 0 {
		return nil
	}
	values, n := "DEFAULT VALUES", 0
	if len(columns) > 0 {
		// Like COPY, this takes a value for an identity column.
		values = columnList(db, columns) + " OVERRIDING SYSTEM VALUE VALUES (" + join(columns, func(column) string {
			n++
			return "$" + strconv.Itoa(n)
		}) + ")"
	}
	db.batch = &pgconn.Batch{}
	_, err := db.conn.Prepare(ctx, "", "INSERT INTO "+db.table+" "+values+onConflict(db, t, columns), nil)
	return db.explain(err)
}

func (db *postgres) prepareStatement(ctx context.Context) (err error) {
	if db.targets, err = db.parameters(ctx, db.config.Statement); err != nil {
		return err
	}
	db.batch = &pgconn.Batch{}
	return db.config.checkParameters(len(db.targets))
}

func (db *postgres) add(_ context.Context, row []value.Value) (err error) {
	db.text, db.args = db.text[:0], db.args[:0]
	if db.text == nil {
		db.text = []byte{} // an argument that is nil is null
	}
	for i, v := range row {
		if v.IsNull() {
			db.args = append(db.args, nil)
			continue
		}
		start, target := len(db.text), &db.targets[i]
		if db.text, err = appendPostgres(db.text, v, &target.dataType); err != nil {
			return unfit(target.name, err)
		}
		if !v.IsNumber() && !storable(db.text[start:]) {
			return message.Rejection(fmt.Errorf("the text for %q holds a NUL or is not UTF-8, which PostgreSQL cannot store; "+
				"remove that in the trigger's map, or use bytea", target.name))
		}
		db.args = append(db.args, db.text[start:])
	}
	if db.batch != nil {
		db.batch.ExecPrepared("", db.args, nil, nil)
	} else {
		db.data = appendCopyRow(db.data, db.args)
	}
	return nil
}

func (db *postgres) flush(ctx context.Context) (err error) {
	if db.batch != nil {
		err = db.conn.ExecBatch(ctx, db.batch).Close()
	} else if len(db.data) > 0 {
		_, err = db.conn.CopyFrom(ctx, bytes.NewReader(db.data), db.copy)
	}
	db.data, db.batch = db.data[:0], nil
	return db.blame(err)
}

func (db *postgres) commit(ctx context.Context, c cursor, n uint64) error {
	var batch pgconn.Batch
	batch.ExecParams(moveCursor, texts(c.service, c.stream, strconv.FormatInt(c.run, 10), strconv.FormatUint(n, 10)), nil, nil, nil)
	batch.ExecParams("COMMIT", nil, nil, nil, nil)
	return db.blame(db.conn.ExecBatch(ctx, &batch).Close()) // deferred constraints speak now
}

func (db *postgres) rollback(ctx context.Context) error {
	db.data, db.batch = db.data[:0], nil
	return db.explain(db.conn.Exec(ctx, "ROLLBACK").Close())
}

func (db *postgres) recycle(ctx context.Context, old cursor, run int64) error {
	_, err := db.query(ctx, recycleCursor, old.service, old.stream, strconv.FormatInt(old.run, 10), strconv.FormatInt(run, 10))
	return err
}

func (db *postgres) close() error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	return db.conn.Close(ctx)
}
