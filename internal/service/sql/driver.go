package sql

import (
	"context"
	"database/sql"
	"errors"
	"slices"
	"strings"

	"sluice/internal/value"
)

// driverConn is the part of a connection that SQLite and MySQL share, through database/sql.
type driverConn struct {
	// explain adds the remedy to an outage, and blame sorts an error that rows may have caused.
	explain, blame func(error) error
	// argsPerInsert is about how many values one INSERT takes.
	argsPerInsert int

	pool *sql.DB
	conn *sql.Conn
	// statement runs for each row. If it is nil, rows wait in args to share inserts.
	statement *sql.Stmt
	insert    insertion
	args      []any
}

// insertion is an INSERT without its VALUES.
type insertion struct {
	head    string
	columns []column
	tail    string
}

func (db *driverConn) connect(ctx context.Context, pool *sql.DB) (err error) {
	db.pool = pool
	db.conn, err = pool.Conn(ctx)
	return db.explain(err)
}

func (db *driverConn) run(ctx context.Context, statement string, args ...any) error {
	_, err := db.conn.ExecContext(ctx, statement, args...)
	return db.explain(err)
}

// each calls scan for each row of a query.
func (db *driverConn) each(ctx context.Context, scan func(*sql.Rows) error, query string, args ...any) error {
	rows, err := db.conn.QueryContext(ctx, query, args...)
	if err != nil {
		return db.explain(err)
	}
	defer rows.Close()
	for rows.Next() {
		if err := scan(rows); err != nil {
			return err
		}
	}
	return db.explain(rows.Err())
}

func (db *driverConn) selectTexts(ctx context.Context, query string) (texts []string, err error) {
	err = db.each(ctx, func(rows *sql.Rows) error {
		texts = append(texts, "")
		return rows.Scan(&texts[len(texts)-1])
	}, query)
	return texts, err
}

// indexes runs a query that gives the names of an index and of one of its columns.
func (db *driverConn) indexes(ctx context.Context, query string, args ...any) (map[string][]string, error) {
	indexes := map[string][]string{}
	return indexes, db.each(ctx, func(rows *sql.Rows) error {
		var index, name string
		err := rows.Scan(&index, &name)
		indexes[index] = append(indexes[index], name)
		return err
	}, query, args...)
}

func (db *driverConn) prepare(ctx context.Context, statement string) (err error) {
	db.statement, err = db.conn.PrepareContext(ctx, statement)
	return db.explain(err)
}

// endRow runs the statement, if there is one, on the row in args.
func (db *driverConn) endRow(ctx context.Context) error {
	if db.statement == nil {
		return nil
	}
	_, err := db.statement.ExecContext(ctx, db.args...)
	db.args = db.args[:0]
	return db.blame(err)
}

// insertRows writes the rows that wait. It gives watched to the driver, and looks at ctx between inserts.
func (db *driverConn) insertRows(ctx, watched context.Context) (err error) {
	defer func() { err = errors.Join(err, db.reset()) }()
	if len(db.args) == 0 {
		return nil
	}
	width := len(db.insert.columns)
	marks, prepared := "(?"+strings.Repeat(", ?", width-1)+")", 0
	for args := range slices.Chunk(db.args, width*max(1, db.argsPerInsert/width)) {
		if len(args) != prepared {
			prepared = len(args)
			if err := db.closeStatement(); err != nil {
				return err
			}
			values := " VALUES " + marks + strings.Repeat(", "+marks, len(args)/width-1)
			if err := db.prepare(ctx, db.insert.head+values+db.insert.tail); err != nil {
				return err
			}
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		if _, err := db.statement.ExecContext(watched, args...); err != nil {
			return db.blame(err)
		}
	}
	return nil
}

// reset forgets the rows that wait, and their statement.
func (db *driverConn) reset() error {
	clear(db.args)
	db.args = db.args[:0]
	return db.closeStatement()
}

func (db *driverConn) closeStatement() error {
	statement := db.statement
	db.statement = nil
	if statement == nil {
		return nil
	}
	return statement.Close()
}

func (db *driverConn) rollback(ctx context.Context) error {
	return errors.Join(db.reset(), db.run(ctx, "ROLLBACK"))
}

func (db *driverConn) close() error {
	err := db.reset()
	if db.conn != nil {
		err = errors.Join(err, db.conn.Close())
	}
	return errors.Join(err, db.pool.Close())
}

// driverValue is v as an argument of a statement.
func driverValue(v value.Value) any {
	switch v.Kind() {
	case value.KindNull:
		return nil
	case value.KindBool:
		return v.Bool()
	case value.KindInt:
		return v.Int()
	case value.KindFloat:
		return v.Float()
	case value.KindString:
		return strings.Clone(v.Str()) // the decoder reuses its buffer
	case value.KindBytes:
		return append([]byte{}, v.Bytes()...)
	default: // also an integer above SQLite's signed 64 bits
		return string(v.AppendText(nil))
	}
}
