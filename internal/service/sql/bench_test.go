package sql

import (
	"database/sql"
	"fmt"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"sluice/internal/service/servicetest"
	"sluice/internal/testing/testbed"
)

const benchRows = 5000

func rate(b *testing.B, batch func()) {
	b.Helper()
	for b.Loop() {
		batch()
	}
	b.ReportMetric(float64(b.N*benchRows)/b.Elapsed().Seconds(), "rows/s")
}

// compare measures both ways of the service, and a bare loop that writes the same rows.
func compare(b *testing.B, open func(testing.TB) bed, bare func(*testing.B, bed, [][]any)) {
	b.Helper()
	const create = `CREATE TABLE r (device text, seq bigint, temp double precision)`
	for _, way := range [][2]string{
		{"table", `table: r`},
		{"statement", `statement: "INSERT INTO r VALUES ($1, $2, $3)", args: [value.device, value.seq, value.temp]`},
	} {
		b.Run(way[0], func(b *testing.B) {
			db := open(b)
			db.query(create)
			s, stream := db.open(way[1])
			calls := stream.Calls(b, servicetest.Readings(benchRows)...)
			rate(b, func() {
				for i := range calls {
					calls[i].ID.N += benchRows
				}
				servicetest.Deliver(b, s, calls)
			})
			db.expect(`SELECT count(*) FROM r`, fmt.Sprint(b.N*benchRows))
		})
	}
	b.Run("bare", func(b *testing.B) {
		db, rows := open(b), make([][]any, benchRows)
		db.query(create)
		for i := range rows {
			rows[i] = []any{fmt.Sprint("d", i%1000), int64(i), 20.5 + float64(i%10)}
		}
		bare(b, db, rows)
	})
}

func BenchmarkSQLite(b *testing.B) {
	compare(b, func(t testing.TB) bed {
		db := sqliteBed(t)
		db.query("PRAGMA journal_mode = WAL")
		return db
	}, func(b *testing.B, db bed, rows [][]any) {
		pool, err := sql.Open("sqlite", strings.TrimPrefix(db.url, "sqlite:")+"?_pragma=synchronous(FULL)")
		must(b, err)
		defer pool.Close()
		rate(b, func() {
			tx, err := pool.Begin()
			must(b, err)
			insert, err := tx.Prepare(`INSERT INTO r VALUES (?, ?, ?)`)
			must(b, err)
			defer insert.Close()
			for _, row := range rows {
				if _, err := insert.Exec(row...); err != nil {
					b.Fatal(err)
				}
			}
			must(b, tx.Commit())
		})
	})
}

func BenchmarkPostgres(b *testing.B) {
	server := testbed.StartPostgres(b)
	compare(b, func(t testing.TB) bed { return postgresBed(t, server) }, func(b *testing.B, db bed, rows [][]any) {
		conn, err := pgx.Connect(b.Context(), db.url)
		must(b, err)
		defer conn.Close(b.Context())
		rate(b, func() {
			_, err := conn.CopyFrom(b.Context(), pgx.Identifier{"r"}, []string{"device", "seq", "temp"}, pgx.CopyFromRows(rows))
			must(b, err)
		})
	})
}
