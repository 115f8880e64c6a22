package sql

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"sluice/internal/message"
	"sluice/internal/value"
)

const (
	// strictMode makes the server refuse a value that it would otherwise cut or change.
	strictMode = `SET SESSION sql_mode = CONCAT_WS(',', NULLIF(@@sql_mode, ''), 'STRICT_ALL_TABLES', 'NO_ENGINE_SUBSTITUTION')`
	// shortPatience has the server drop a writer that stalls within a transaction, and so free its cursor.
	shortPatience  = `SET SESSION wait_timeout = 10`
	normalPatience = `SET SESSION wait_timeout = DEFAULT`

	createMySQLCursors = `CREATE TABLE IF NOT EXISTS ` + cursorTable + ` (service VARBINARY(1024) NOT NULL, stream VARBINARY(1024) NOT NULL,
		run BIGINT NOT NULL, n BIGINT NOT NULL, PRIMARY KEY (service, stream, run)) ENGINE = InnoDB`
	lockMySQLCursor = `INSERT INTO ` + cursorTable + ` (service, stream, run, n) VALUES (?, ?, ?, 0) ON DUPLICATE KEY UPDATE n = n`
	readMySQLCursor = `SELECT n FROM ` + cursorTable + whereCursor + ` FOR UPDATE`

	// argsPerMySQLInsert is about how many values one INSERT takes.
	argsPerMySQLInsert = 4096
)

// mysqlDB is a connection to MySQL or MariaDB.
type mysqlDB struct {
	driverConn
	config *Config
	// maxPacket is the size of the largest request that the server takes.
	maxPacket int
	// largestRow is the size of the largest row that waits.
	largestRow int
	// order gives the argument for each parameter of the user's statement.
	order []int
}

func openMySQL(ctx context.Context, c *Config) (connection, error) {
	pool, err := c.Database.OpenMySQL()
	if err != nil {
		return nil, err
	}
	db := &mysqlDB{config: c, driverConn: driverConn{explain: explainMySQL, blame: blameMySQL}}
	if err = db.connect(ctx, pool); err == nil {
		err = db.setUp(ctx)
	}
	if err != nil {
		return nil, errors.Join(err, db.close())
	}
	return db, nil
}

func (db *mysqlDB) setUp(ctx context.Context) error {
	if err := db.run(ctx, strictMode); err != nil {
		return err
	}
	if err := db.conn.QueryRowContext(ctx, `SELECT @@max_allowed_packet`).Scan(&db.maxPacket); err != nil {
		return explainMySQL(err)
	}
	// CREATE needs its privilege even when the table exists.
	cursors, err := db.findTable(ctx, []string{cursorTable})
	if err != nil || cursors.exists {
		return err
	}
	if err := db.run(ctx, createMySQLCursors); err != nil {
		return fmt.Errorf("creating table %s: %w", cursorTable, err)
	}
	return nil
}

// mysqlToken matches a parameter, or a string, name or comment, in which there is none.
var mysqlToken = regexp.MustCompile(`(?s)'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|` + "`[^`]*`" + `|/\*.*?\*/|(?:#|--\s)[^\n]*|\B\$\d+\b|\?`)

// positional turns $1, $2, … into MySQL's ?, and gives the index of the argument for each ?.
func positional(statement string) (rewritten string, order []int) {
	rewritten = mysqlToken.ReplaceAllStringFunc(statement, func(token string) string {
		switch token[0] {
		case '?':
			order = append(order, len(order))
		case '$':
			n, _ := strconv.Atoi(token[1:])
			order = append(order, n-1)
		default:
			return token
		}
		return "?"
	})
	return rewritten, order
}

// numbered prepares one of Sluice's own statements with $1, $2, … for MySQL.
func numbered(statement string, args ...any) (rewritten string, ordered []any) {
	rewritten, order := positional(statement)
	for _, i := range order {
		ordered = append(ordered, args[i])
	}
	return rewritten, ordered
}

func (db *mysqlDB) begin(ctx context.Context, c cursor) (n uint64, err error) {
	for _, statement := range []string{shortPatience, "BEGIN"} {
		if err := db.run(ctx, statement); err != nil {
			return 0, err
		}
	}
	if err := db.run(ctx, lockMySQLCursor, c.service, c.stream, c.run); err != nil {
		return 0, err
	}
	query, args := numbered(readMySQLCursor, c.service, c.stream, c.run)
	err = db.conn.QueryRowContext(ctx, query, args...).Scan(&n)
	return n, explainMySQL(err)
}

func (db *mysqlDB) prepareInsert(ctx context.Context, t *table, columns []column) error {
	db.insert = insertion{"INSERT INTO " + db.tableName() + " " + columnList(db, columns), columns, db.onDuplicate(t, columns)}
	if len(columns) == 0 {
		return db.prepare(ctx, db.insert.head+" VALUES ()")
	}
	return nil
}

// onDuplicate is the end of an INSERT that replaces a row.
func (db *mysqlDB) onDuplicate(t *table, written []column) string {
	if len(t.key) == 0 {
		return ""
	}
	first := db.quote(t.key[0].name)
	guard := first
	if t.otherIndexes {
		// The clause also runs for a row that is the same in another unique index. That
		// row must not be overwritten, so a subquery with two rows raises an error.
		var same []string
		for _, c := range t.key {
			same = append(same, fmt.Sprintf("%[1]s <=> VALUES(%[1]s)", db.quote(c.name)))
		}
		guard = fmt.Sprintf("IF(%s, %s, (SELECT NULL UNION ALL SELECT NULL))", strings.Join(same, " AND "), first)
	}
	clause := " ON DUPLICATE KEY UPDATE " + first + " = " + guard
	for _, c := range t.replaced(written) {
		clause += fmt.Sprintf(", %[1]s = VALUES(%[1]s)", db.quote(c.name))
	}
	return clause
}

func (db *mysqlDB) prepareStatement(ctx context.Context) error {
	var statement string
	statement, db.order = positional(db.config.Statement)
	if slices.Contains(db.order, -1) {
		return errors.New("the statement has $0; number its parameters from $1")
	}
	if err := db.prepare(ctx, statement); err != nil {
		return err
	}
	return db.config.checkParameters(slices.Max(append(db.order, -1)) + 1)
}

func (db *mysqlDB) add(ctx context.Context, row []value.Value) error {
	start := len(db.args)
	for _, i := range db.order {
		db.args = append(db.args, mysqlArgument(row[i]))
	}
	for i, c := range db.insert.columns {
		arg, err := mysqlValue(row[i], c.kind)
		if err != nil {
			return unfit(c.name, err)
		}
		db.args = append(db.args, arg)
	}
	size := mysqlSize(db.args[start:])
	if size > db.maxPacket { // The server would end the connection.
		return message.Rejection(fmt.Errorf("the row has %d bytes; raise the server's max_allowed_packet, and replay", size))
	}
	db.largestRow = max(db.largestRow, size)
	return db.endRow(ctx)
}

// mysqlSize is at least the size of a request with these arguments.
func mysqlSize(args []any) int {
	const framing = 16
	size := framing
	for _, arg := range args {
		size += framing
		switch arg := arg.(type) {
		case string:
			size += len(arg)
		case []byte:
			size += len(arg)
		}
	}
	return size
}

func (db *mysqlDB) flush(ctx context.Context) error {
	db.argsPerInsert = min(argsPerMySQLInsert, db.maxPacket/max(db.largestRow, 1)*len(db.insert.columns))
	db.largestRow = 0
	return db.insertRows(ctx, ctx)
}

func (db *mysqlDB) commit(ctx context.Context, c cursor, n uint64) error {
	statement, args := numbered(moveCursor, c.service, c.stream, c.run, n)
	if err := db.run(ctx, statement, args...); err != nil {
		return err
	}
	if err := db.run(ctx, "COMMIT"); err != nil {
		return err
	}
	return db.run(ctx, normalPatience)
}

func (db *mysqlDB) rollback(ctx context.Context) error {
	if err := db.driverConn.rollback(ctx); err != nil {
		return err
	}
	return db.run(ctx, normalPatience)
}

func (db *mysqlDB) recycle(ctx context.Context, old cursor, run int64) error {
	statement, args := numbered(recycleCursor, old.service, old.stream, old.run, run)
	return db.run(ctx, statement, args...)
}
