package table_test

import (
	"context"
	"database/sql"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"sluice/internal/expression"
	"sluice/internal/setting"
	"sluice/internal/testing/testbed"
	"sluice/internal/trigger/table"
	"sluice/internal/value"
)

func load(t testing.TB, dir, yaml string) *table.Config {
	t.Helper()
	k, c := setting.NewChecker(dir), new(table.Config)
	setting.Decode(setting.Parse("t.yaml", []byte(yaml), k), c, k)
	c.Check(k)
	if err := k.Err(); err != nil {
		t.Fatal(err)
	}
	return c
}

func write(t testing.TB, path, content string) {
	t.Helper()
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
}

// sample looks up the same keys in every table.
func sample(rows *table.Rows) string {
	var found []string
	for _, key := range []value.Value{value.Int(7), value.Float(7), value.String("7"), value.String("007"), value.String("none")} {
		v, _ := rows.Lookup(key, "max")
		found = append(found, v.String())
	}
	row, _ := rows.Lookup(value.String("007"), "")
	return strings.Join(found, " ") + " " + row.String()
}

const sampled = `80.5 80.5 80.5 60 null {"id":"007","max":60,"room":"Küche"}`

func TestFilesAsPeopleSaveThemGiveTheSameRows(t *testing.T) {
	t.Parallel()
	for _, row := range []struct{ name, file, keys, content, err string }{
		{name: "clean", file: "a.csv", content: "id,max,room\n7,80.5,Hall\n007,60,Küche\n"},
		{name: "from a spreadsheet", file: "a.CSV", content: "\ufeffid,max,room,\r\n,,,\r\n\" 7\",80.5,Hall,\r\n\r\n007,60,Küche,\r\n"},
		{name: "German", file: "a.csv", keys: `separator: ";", decimal: ",", skip: 2, charset: windows-1252`, content: "Anlagen\n\nid;max;room\n7;80,5;Hall\n007;60;K\xfcche"},
		{name: "JSON", file: "a.json", content: "\ufeff" + `[{"id":7,"max":80.5},{"room":"Küche","id":"007","max":60}]`},
		{name: "JSON by key", file: "a.json", content: `{"7":{"id":7,"max":80.5},"007":{"id":"007","max":60,"room":"Küche"}}`},
		{name: "YAML", file: "a.yaml", content: "- &a {id: 7, max: 80.5, room: Küche}\n- {<<: *a, id: 007, max: 60}"},

		{name: "a repeated key", file: "a.csv", content: "id,max\n7,1\n8,2\n7,3", err: `line 4 of the CSV repeats the key "7"`},
		{name: "a number and its text", file: "a.json", content: "[{\"id\":7},\n{\"id\":\"7\"}]", err: "line 2 repeats the key"},
		{name: "no key", file: "a.csv", content: "id,max\n,1", err: "line 2 of the CSV has null as its key"},
		{name: "an unstated decimal comma", file: "a.csv", content: "id;max\n7;1,5", err: `give the table the key decimal: ","`},
		{name: "another separator", file: "a.csv", keys: `separator: ","`, content: "id;max\n7;1", err: `give the table the key separator: ";"`},
		{name: "a repeated name", file: "a.csv", content: "id,a,a\n7,1,2", err: "twice; rename one"},
		{name: "a cell with no name", file: "a.csv", content: "id,a\n7,1,2", err: "or name the column in the header"},
		{name: "UTF-16", file: "a.csv", content: "\xff\xfei\x00d\x00", err: "the file looks like UTF-16"},
		{name: "another charset", file: "a.csv", keys: "charset: us-ascii", content: "id\n\xfc", err: "set charset to what the file was saved in"},
		{name: "an unstated title", file: "a.csv", content: "Assets,2030\nid,max\n7,1", err: "line 2 of the CSV has no column"},
		{name: "an unstated charset", file: "a.csv", content: "id,room\n7,K\xfcche", err: "line 2 is not UTF-8 text; save the file as UTF-8, or"},
		{name: "emptied", file: "a.csv", err: "the file is empty"},
		{name: "cut off", file: "a.json", content: "[{\"id\":7},\n{\"id\":", err: "line 2"},
		{name: "an alias of itself", file: "a.yaml", content: "- &a {id: 1, b: *a}", err: "a.yaml"},
	} {
		t.Run(row.name, func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			write(t, filepath.Join(dir, row.file), row.content)
			rows, err := load(t, dir, fmt.Sprintf("{file: %s, key: id, %s}", row.file, row.keys)).Read(t.Context())
			switch {
			case row.err != "" && (err == nil || !strings.Contains(err.Error(), row.err)):
				t.Errorf("got %v, want an error with %q", err, row.err)
			case row.err != "":
			case err != nil:
				t.Error(err)
			case sample(rows) != sampled:
				t.Errorf("got %s", sample(rows))
			}
		})
	}
}

func TestColumnsMayBeNamedByNumbers(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	write(t, filepath.Join(dir, "a.csv"), "id,2025,0.5\n7,1,2\n")
	rows, err := load(t, dir, "{file: a.csv, key: id}").Read(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	if v, _ := rows.Lookup(value.Int(7), "2025"); v.Int() != 1 {
		t.Errorf("got %s", v)
	}
}

func TestAColumnIsFoundInAnyLetterCase(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	write(t, filepath.Join(dir, "a.csv"), "id,Max_Temp,Active,kw,KW\n7,40,FALSE,1,2\n")
	rows, err := load(t, dir, "{file: a.csv, key: id}").Read(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	k := setting.NewChecker(dir)
	k.Declare("table", "a")
	for text, want := range map[string]string{
		"tables.a[7].max_temp ?? 80":                   "40",
		"tables.a[8].max_temp ?? 80":                   "80",
		"let row = tables.a[7]; row.max_temp ?? 80":    "40",
		"[row: 'tables.a[7]', r: row.max_temp ?? 80]":  "40",
		"(tables.a[8] ?? tables.a[7]).max_temp ?? 80":  "40",
		"'(value ? nil : tables.a[7]).max_temp ?? 80'": "40",
		"tables.a[7].active != false":                  "false",
		"tables.a[7].kw * 10 + tables.a[7].KW":         "12",
		"tables.a[7].Kw ?? 0":                          "0 tables.a[].Kw",
		"tables.a[7].max_tmp ?? 80":                    "80 tables.a[].max_tmp",
	} {
		p := expression.Compile(setting.Parse("t.yaml", []byte(text), k), expression.Options{Vars: expression.MessageVars}, k)
		if err := k.Err(); err != nil {
			t.Fatal(err)
		}
		s := &expression.Scope{Tables: table.Set{"a": table.Of(rows)}, Missing: new(expression.Missing)}
		v, err := p.Eval(s)
		got := v.String()
		for _, f := range s.Missing.Fields() {
			got += " " + f.Name
		}
		if err != nil || got != want {
			t.Errorf("%s: got %s, %v; want %s", text, got, err, want)
		}
	}
}

func TestQueries(t *testing.T) {
	t.Parallel()
	const query = `SELECT '7' AS id, 80.5 AS max, 'Hall' AS room UNION ALL SELECT '007', 60, 'Küche'`
	for name, url := range map[string]func(*testing.T, string) string{
		"SQLite": func(t *testing.T, dir string) string {
			db, err := sql.Open("sqlite", filepath.Join(dir, "a.db"))
			if err == nil {
				defer db.Close()
				_, err = db.ExecContext(t.Context(), "CREATE TABLE a (b)")
			}
			if err != nil {
				t.Fatal(err)
			}
			return "sqlite:a.db"
		},
		"PostgreSQL": func(t *testing.T, _ string) string { return testbed.StartPostgres(t).URL },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			address := url(t, dir)
			rows, err := load(t, dir, fmt.Sprintf("{sql: {url: %q, query: %q}, key: id}", address, query)).Read(t.Context())
			if err != nil || sample(rows) != sampled {
				t.Fatalf("got %v, %v", rows, err)
			}
			if _, err := load(t, dir, fmt.Sprintf("{sql: {url: %q, query: CREATE TABLE c (d int)}, key: id}", address)).Read(t.Context()); err == nil {
				t.Error("a query changed the database")
			}
		})
	}
}

func TestTheLastGoodCopyStaysAlsoAcrossARestart(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	path, c := filepath.Join(dir, "a.csv"), load(t, dir, "{file: a.csv, key: id}")
	var set table.Set
	start := func() (stop func()) {
		set = table.Set{"a": table.New(c, dir, slog.New(slog.DiscardHandler))}
		ctx, cancel := context.WithCancel(t.Context())
		done := make(chan error)
		go func() { done <- set["a"].Run(ctx) }()
		return func() {
			cancel()
			if err := <-done; err != nil {
				t.Error(err)
			}
		}
	}
	gives := func(want int64, problem string) {
		t.Helper()
		testbed.Eventually(t, fmt.Sprint(want, " and ", problem), func() bool {
			v, _, _ := set.Lookup("a", value.Int(7), "max")
			status := set["a"].Status()
			return v.Int() == want && status.State == (problem == "") && strings.Contains(status.Error, problem)
		})
	}
	stop := start()
	set.Await(t.Context(), func(why error) {
		if !strings.Contains(why.Error(), "first copy of table a") {
			t.Error(why)
		}
		if _, err := os.Stat(path); err != nil {
			write(t, path, "id,max\n7,1")
		}
	})
	gives(1, "")
	write(t, path, "id,max\n7,22")
	gives(22, "")
	write(t, path, "id,max\n7,3\n7,4")
	gives(22, "repeats the key")
	stop()
	defer start()()
	gives(22, "the last good copy is in use")
}

func BenchmarkAMillionRows(b *testing.B) {
	var text strings.Builder
	text.WriteString("id,line,max\n")
	for i := range 1_000_000 {
		fmt.Fprintf(&text, "device%d,line%d,%d\n", i, i%50, i%100)
	}
	dir := b.TempDir()
	write(b, filepath.Join(dir, "a.csv"), text.String())
	c := load(b, dir, "{file: a.csv, key: id}")
	for b.Loop() {
		if rows, err := c.Read(b.Context()); err != nil || rows.Len() != 1_000_000 {
			b.Fatal(err)
		}
	}
}
