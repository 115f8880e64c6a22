package main

import (
	"context"
	"database/sql"
	"fmt"
	"path/filepath"
	"time"

	"github.com/jackc/pgx/v5"
	_ "github.com/jackc/pgx/v5/stdlib"
	_ "modernc.org/sqlite"
)

// A table is the readings table of a new database.
type table struct {
	url string
	db  *sql.DB

	// Counting all rows at each poll would slow the writer, so only those after
	// the last one seen are counted, and not too often.
	countAfter string
	last       string
	n          int
	counted    time.Time
}

// countRowids reads no rows: SQLite numbers them in a row, and none is deleted.
const countRowids = "SELECT coalesce(max(rowid) - ?, 0), max(rowid) FROM readings"

func (r *run) table() (t *table, err error) {
	if r.Kind == "sqlite" {
		path := filepath.Join(r.dir, "readings.db")
		t = &table{url: "sqlite:" + path, last: "0", countAfter: countRowids}
		t.db, err = sql.Open("sqlite", path+"?_pragma=busy_timeout(10000)&_pragma=journal_mode(WAL)&_pragma=synchronous(FULL)")
	} else {
		t = &table{last: "(0,0)", countAfter: "SELECT count(*), max(ctid)::text FROM readings WHERE ctid > $1::text::tid"}
		t.url, err = r.postgres.database(r.ctx)
		if err != nil {
			return nil, err
		}
		t.db, err = sql.Open("pgx", t.url)
	}
	if err != nil {
		return nil, err
	}
	context.AfterFunc(r.ctx, func() { _ = t.db.Close() })
	_, err = t.db.Exec("CREATE TABLE readings (device text, seq bigint, temp double precision)")
	return t, err
}

func (t *table) count() (int, error) {
	if time.Since(t.counted) < 15*time.Millisecond {
		return t.n, nil
	}
	var n int
	var last sql.NullString
	if err := t.db.QueryRow(t.countAfter, t.last).Scan(&n, &last); err != nil {
		return 0, err
	}
	t.counted = time.Now()
	if last.Valid {
		t.n, t.last = t.n+n, last.String
	}
	return t.n, nil
}

func (t *table) rows() ([]row, error) {
	found, err := t.db.Query("SELECT device, seq, temp FROM readings")
	if err != nil {
		return nil, err
	}
	defer found.Close()
	var rows []row
	for found.Next() {
		var r row
		var device string
		if err := found.Scan(&device, &r.seq, &r.temp); err != nil {
			return nil, err
		}
		r.device, err = parseDevice(device)
		if err != nil {
			return nil, err
		}
		rows = append(rows, r)
	}
	return rows, found.Err()
}

// bareLoop writes the rows that the stream would cause, with no MQTT and no
// JSON. Like every rate here, its rate is that of the messages behind the rows.
func bareLoop(r *run) (sample, error) {
	const perTransaction = 10_000 // messages
	t, err := r.table()
	if err != nil {
		return sample{}, err
	}
	write := t.insert
	if r.Kind == "postgres" {
		conn, err := pgx.Connect(r.ctx, t.url)
		if err != nil {
			return sample{}, err
		}
		defer conn.Close(r.ctx)
		write = func(rows [][]any) error {
			_, err := conn.CopyFrom(r.ctx, pgx.Identifier{"readings"}, []string{"device", "seq", "temp"}, pgx.CopyFromRows(rows))
			return err
		}
	}
	names := make([]any, r.devices)
	for device := range names {
		names[device] = fmt.Sprint("d", device)
	}
	var rows [][]any
	total, start := 0, time.Now()
	for time.Since(start) < r.duration && r.ctx.Err() == nil {
		rows = rows[:0]
		for range perTransaction {
			if reading, ok := hot(r.feed.reading(total)); ok {
				rows = append(rows, []any{names[reading.device], int64(reading.seq), reading.temp})
			}
			total++
		}
		if err := write(rows); err != nil {
			return sample{}, err
		}
	}
	s := sample{rate: float64(total) / time.Since(start).Seconds()}
	return s, r.check(total, t)
}

func (t *table) insert(rows [][]any) error {
	tx, err := t.db.Begin()
	if err != nil {
		return err
	}
	defer tx.Rollback()
	insert, err := tx.Prepare("INSERT INTO readings VALUES (?, ?, ?)")
	if err != nil {
		return err
	}
	for _, values := range rows {
		if _, err := insert.Exec(values...); err != nil {
			return err
		}
	}
	return tx.Commit()
}
