package sql

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"hash/fnv"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"sluice/internal/message"
	"sluice/internal/setting"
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
	// listColumns finds the table as it is written, or else in lower case as SQL would.
	listColumns = `SELECT a.attrelid::regclass, a.attname, a.atthasdef OR a.attidentity <> '' OR t.typdefault IS NOT NULL,
			CASE t.typbasetype WHEN 0 THEN t.oid ELSE t.typbasetype END
		FROM pg_attribute a JOIN pg_type t ON t.oid = a.atttypid
		WHERE a.attrelid = coalesce(to_regclass($1), to_regclass(lower($1))) AND a.attnum > 0 AND NOT a.attisdropped AND a.attgenerated = ''
		ORDER BY a.attnum`

	connectTimeout = 10 * time.Second
)

// postgres is a connection to PostgreSQL. Rows go by COPY, and statements in a
// pipeline. Values travel as text, so the server converts them to any type.
type postgres struct {
	config *Config
	conn   *pgconn.PgConn
	// table is the quoted name that the server knows the table by.
	table string

	// targets are the columns or parameters that the rows to come fill.
	targets []column
	// copy is the statement that data is for, or empty if rows go to batch.
	copy  string
	data  []byte
	batch *pgconn.Batch
	text  []byte
	args  [][]byte
}

func openPostgres(ctx context.Context, c *Config) (database, error) {
	options, err := pgconn.ParseConfig(c.URL.Reveal())
	if err != nil {
		// The outer error quotes the URL.
		if err = errors.Unwrap(err); err == nil {
			err = errors.New("a parameter is wrong")
		}
		return nil, fmt.Errorf("%s; check the parameters in url", c.secrets.Excerpt([]byte(err.Error())))
	}
	if c.Password != "" {
		options.Password = c.Password.Reveal()
	}
	if options.ConnectTimeout == 0 {
		options.ConnectTimeout = connectTimeout
	}
	if options.RuntimeParams["application_name"] == "" {
		options.RuntimeParams["application_name"] = "sluice"
	}
	options.RuntimeParams["client_encoding"] = "UTF8"
	db := &postgres{config: c}
	if db.conn, err = pgconn.ConnectConfig(ctx, options); err != nil {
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

func (db *postgres) quotedTable() string {
	parts := db.config.tableName()
	for i := range parts {
		parts[i] = quote(parts[i])
	}
	return strings.Join(parts, ".")
}

func (db *postgres) columns(ctx context.Context) (columns []column, err error) {
	rows, err := db.query(ctx, listColumns, db.quotedTable())
	for _, row := range rows {
		oid, _ := strconv.ParseUint(string(row[3]), 10, 32)
		db.table = string(row[0])
		columns = append(columns, column{name: string(row[1]), defaulted: string(row[2]) == "t", kind: kindOf(uint32(oid))})
	}
	return columns, db.explain(err)
}

func (db *postgres) create(ctx context.Context, first []value.Field) error {
	_, err := db.query(ctx, createTable(db.quotedTable(), first, postgresType))
	if sqlState(err) == "42701" { // a field is named like a system column, such as xmin
		return refusal(err)
	}
	return db.explain(err)
}

func (db *postgres) prepareInsert(_ context.Context, columns []column) error {
	db.targets, db.copy = columns, "COPY "+db.table+" "+columnList(columns)+" FROM STDIN"
	return nil
}

func (db *postgres) prepareStatement(ctx context.Context) error {
	described, err := db.conn.Prepare(ctx, "", db.config.Statement, nil)
	if err != nil {
		return db.explain(err)
	}
	if len(described.ParamOIDs) != len(db.config.args) {
		return fmt.Errorf("the statement has %d parameters but args has %d; give an expression for each of $1, $2, …", len(described.ParamOIDs), len(db.config.args))
	}
	db.targets, db.batch = db.targets[:0], &pgconn.Batch{}
	for i, oid := range described.ParamOIDs {
		db.targets = append(db.targets, column{name: "$" + strconv.Itoa(i+1), kind: kindOf(oid)})
	}
	return nil
}

func (db *postgres) add(_ context.Context, row []value.Value) error {
	if db.text, db.args = db.text[:0], db.args[:0]; db.text == nil {
		db.text = []byte{} // an argument that is nil is null
	}
	for i, v := range row {
		if v.IsNull() {
			db.args = append(db.args, nil)
			continue
		}
		start := len(db.text)
		if db.text = appendPostgres(db.text, v, db.targets[i].kind); !v.IsNumber() && !storable(db.text[start:]) {
			return message.Rejection(fmt.Errorf(
				"the text for %q holds a NUL or is not UTF-8, which PostgreSQL cannot store; remove that in the trigger's map, or use bytea", db.targets[i].name))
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

func (db *postgres) close() error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	return db.conn.Close(ctx)
}

// excerpt shortens the server's words. They never hold the password, and hiding
// one that is also the user's name would give it away.
func excerpt(text string) string { return setting.Secrets{}.Excerpt([]byte(text)) }

func sqlState(err error) string {
	if e, ok := errors.AsType[*pgconn.PgError](err); ok {
		return e.Code
	}
	return ""
}

// blame sorts an error that rows may have caused, by the classes of
// PostgreSQL's appendix A.
func (db *postgres) blame(err error) error {
	e, ok := errors.AsType[*pgconn.PgError](err)
	if !ok {
		return db.explain(err)
	}
	said := errors.New(excerpt(e.Error() + " " + e.Detail + " " + e.Where))
	switch e.Code[:min(2, len(e.Code))] {
	case "21", "22", "23", "27", "44", "54", "P0": // cardinality, data, constraints, triggers, CHECK OPTION, limits, RAISE
		return refusal(said)
	case "2F", "38", "39", "XX": // a routine failed, or the server did
		return message.Fault(fmt.Errorf("%w; see the server's log", said))
	}
	if e.Routine == "exec_stmt_raise" && !strings.HasPrefix(e.Code, "40") { // a RAISE with a code of its author's choice
		return refusal(said)
	}
	return db.explain(err)
}

// explain adds the remedy to an outage.
func (db *postgres) explain(err error) error {
	if err == nil {
		return nil
	}
	remedy := "check that the server is running, and the host, port and sslmode in url"
	switch code := sqlState(err); {
	case strings.HasPrefix(code, "28"):
		remedy = "check the user, the password and the server's pg_hba.conf"
	case code == "3D000", code == "3F000":
		remedy = "create it, or change the config"
	case code == "42501":
		remedy = "grant that to Sluice's user"
	case (code == "42809" || code == "0A000") && db.config.Table != "":
		remedy = "COPY cannot write there, so use statement in place of table"
	case strings.HasPrefix(code, "42"):
		remedy = "mend the statement, or create what it names"
	case code == "25006":
		remedy = "point url at the primary, or list all hosts and add target_session_attrs=read-write"
	case code != "":
		remedy = "see the server's log"
	}
	return fmt.Errorf("%s; %s", excerpt(err.Error()), remedy)
}
