package sql

import (
	"database/sql"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"strings"
	"testing"

	"sluice/internal/service/servicetest"
	"sluice/internal/testing/testbed"
)

// bed is an empty database.
type bed struct {
	t   testing.TB
	url string
	// query runs SQL, and gives a line for each row with | between columns.
	query func(statement string) string
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func sqliteBed(t testing.TB) bed {
	t.Helper()
	return sqliteBedAt(t, filepath.Join(t.TempDir(), "readings.db"))
}

func sqliteBedAt(t testing.TB, path string) bed {
	return bed{t, "sqlite:" + path, func(statement string) string {
		db, err := sql.Open("sqlite", path)
		must(t, err)
		defer db.Close()
		rows, err := db.QueryContext(t.Context(), statement)
		must(t, err)
		defer rows.Close()
		var lines []string
		for rows.Next() {
			names, err := rows.Columns()
			must(t, err)
			cells, targets, texts := make([]sql.NullString, len(names)), make([]any, len(names)), make([]string, len(names))
			for i := range cells {
				targets[i] = &cells[i]
			}
			must(t, rows.Scan(targets...))
			for i := range cells {
				texts[i] = cells[i].String
			}
			lines = append(lines, strings.Join(texts, "|"))
		}
		must(t, rows.Err())
		return strings.Join(lines, "\n")
	}}
}

// postgresBed is a schema of its own on a shared server.
func postgresBed(t testing.TB, server *testbed.Postgres) bed {
	t.Helper()
	schema := schemaName(t)
	server.Query(t, "DROP SCHEMA IF EXISTS "+schema+" CASCADE; CREATE SCHEMA "+schema)
	return bed{t, server.URL + "&search_path=" + schema, func(statement string) string {
		return server.Query(t, "SET search_path = "+schema+"; "+statement)
	}}
}

// mariaDBBed is a database of its own on a shared server.
func mariaDBBed(t testing.TB, server *testbed.MariaDB) bed {
	t.Helper()
	name := schemaName(t)
	server.Query(t, "DROP DATABASE IF EXISTS "+name+"; CREATE DATABASE "+name+" CHARACTER SET utf8mb4")
	return bed{t, strings.TrimSuffix(server.URL, "plant") + name, func(statement string) string {
		return server.Query(t, "USE "+name+"; "+statement)
	}}
}

func schemaName(t testing.TB) string {
	return strings.NewReplacer("/", "_", "#", "_").Replace(strings.ToLower(t.Name()))
}

// spelling picks SQL for the bed's database.
func (b bed) spelling(standard, mysql string) string {
	if strings.HasPrefix(b.url, "mysql") {
		return mysql
	}
	return standard
}

// open makes a service, and the first run of a trigger that feeds it.
func (b bed) open(yaml string) (*Service, *servicetest.Stream) {
	b.t.Helper()
	c := servicetest.Configure[Config](b.t, "", fmt.Sprintf("{url: %q, %s}", b.url, yaml))
	return servicetest.Closing(b.t, New(c, "db", &servicetest.State{})), servicetest.NewStream("hot", 1<<63|rand.Uint64(), c.Placeholders())
}

// drain delivers values to a new service, and gives the rejections.
func (b bed) drain(yaml string, values ...string) map[int]error {
	b.t.Helper()
	s, stream := b.open(yaml)
	return servicetest.Drain(b.t, s, stream.Calls(b.t, values...))
}

func (b bed) expect(statement, want string) {
	b.t.Helper()
	if got := b.query(statement); got != want {
		b.t.Errorf("%s: got %q, want %q", statement, got, want)
	}
}
