package sql

import (
	"fmt"
	"testing"

	"sluice/internal/message"
	"sluice/internal/service/servicetest"
	"sluice/internal/storage/sqlite"
)

// deliver delivers values to a new service, which must take them all.
func (b bed) deliver(yaml string, values ...string) {
	b.t.Helper()
	if rejected := b.drain(yaml, values...); len(rejected) > 0 {
		b.t.Errorf("%s: %v", yaml, rejected)
	}
}

func addsAColumnWhenItsFirstValueComes(_ *testing.T, b bed) {
	b.deliver(`table: r`, `{"n":1,"temp":null}`)
	b.deliver(`table: r`, `{"n":2,"temp":9}`, `{"n":3,"temp":10}`, `{"n":4,"temp":100,"hum":9.5}`, `{"n":5,"hum":10.5}`)
	b.expect(`SELECT count(*), max(temp), max(hum) FROM r`, "5|100|10.5")
}

func firstRowMayBeAllNull(_ *testing.T, b bed) {
	b.deliver(`table: r`, `{"temp":null}`, `{"temp":null}`, `{"temp":9}`, `{"temp":10}`)
	b.expect(`SELECT count(*), max(temp) FROM r`, "4|10")
}

func textBeforeTheFirstNumberChangesNothing(_ *testing.T, b bed) {
	values := []string{`"N/A"`, `"21.5"`, `""`, `9`, `100`, `"unavailable"`, `"10"`}
	for first := range values {
		table, rows := fmt.Sprint("r", first), []string{}
		for i := range values {
			rows = append(rows, `{"temp":`+values[(first+i)%len(values)]+`}`)
		}
		b.deliver(`table: `+table, rows[:1]...)
		b.deliver(`table: `+table, append(rows[1:], `{"hum":""}`, `{"hum":9}`, `{"hum":10}`)...)
		b.expect(`SELECT count(*), count(temp), min(temp), max(temp), sum(temp), max(hum) FROM `+table, "10|4|9|100|140.5|10")
	}
}

func columnWithOtherTextStaysText(t *testing.T, b bed) {
	b.deliver(`table: r, key: id`, `{"id":"1","mode":"unknown","code":"12"}`, `{"id":2,"mode":"eco","code":"007"}`,
		`{"id":"A3","mode":3,"code":13}`, `{"id":"n/a","mode":"unknown","code":14}`)
	b.expect(`SELECT id, mode, code FROM r ORDER BY code`, "2|eco|007\n1|unknown|12\nA3|3|13\nn/a|unknown|14")
	if b.url[0] == 'm' {
		return // MySQL changes a column under a view.
	}
	b.deliver(`table: viewed`, `{"temp":"n/a"}`)
	b.query(`CREATE VIEW v AS SELECT temp FROM viewed`)
	servicetest.Failed(t, b.drain(`table: viewed`, `{"temp":9}`, `{"temp":"-"}`)[0], message.IsRejection, "from text to numbers", "view")
	b.expect(`SELECT count(temp) FROM v`, "2")
}

func codeIsNeverStoredAsANumber(t *testing.T, b bed) {
	rejected := b.drain(`table: r, key: id`, `{"id":7,"zip":80331}`, `{"id":1.1,"zip":1}`,
		`{"id":"007","zip":2}`, `{"id":"+7","zip":3}`, `{"id":"1.10","zip":4}`, `{"id":8,"zip":"01067"}`, `{"id":9,"zip":"12E3"}`,
		`{"id":"42","zip":"21.50"}`, `{"id":43,"zip":" 5\n"}`, `{"id":44,"zip":"-0"}`)
	if b.url[0] == 's' {
		b.expect(`SELECT count(*), (SELECT zip FROM r WHERE id = 8) FROM r`, "10|01067")
		return
	}
	for i := 2; i <= 6; i++ {
		servicetest.Failed(t, rejected[i], message.IsRejection, "number column", "number()", "to text")
	}
	b.expect(`SELECT id, zip * 2 = 43, zip = 80331 FROM r WHERE id IN (7, 42) ORDER BY id`, b.spelling("7|f|t\n42|t|f", "7|0|1\n42|1|0"))
	b.expect(`SELECT count(*) FROM r`, "5")
	b.query(b.spelling(`ALTER TABLE r ALTER zip TYPE text`, `ALTER TABLE r MODIFY zip text`) + `; CREATE TABLE own (value decimal(9,0))`)
	b.deliver(`table: r, key: id`, `{"id":8,"zip":"01067"}`)
	b.expect(`SELECT zip FROM r WHERE id = 8`, "01067")
	b.deliver(`table: own`, `"007"`)
	b.expect(`SELECT value FROM own`, "7")
}

func numberInQuotesKeepsItsDigits(_ *testing.T, b bed) {
	want := []string{"9007199254740993", "89490200001234567891", "21.5", "-123456789012345678901234"}
	b.deliver(`table: r`, `{"a":1,"b":1,"c":9007199254740993,"d":9007199254740993}`,
		fmt.Sprintf(`{"n":2,"a":%q,"b":%q,"c":%q,"d":%q}`, want[0], want[1], want[2], want[3]))
	for i, column := range []string{"a", "b", "c", "d"} {
		b.expect(`SELECT `+b.spelling(column, `TRIM(TRAILING '.' FROM TRIM(TRAILING '0' FROM `+column+`))`)+` FROM r WHERE n = 2`, want[i])
	}
}

func formerKeyIsNamedAsTheCause(t *testing.T, b bed) {
	b.deliver(`table: r, key: d`, `{"d":1,"n":1}`)
	for _, edited := range []string{`table: r`, `table: r, key: [d, n]`} {
		servicetest.Failed(t, b.drain(edited, `{"d":1,"n":2}`)[0], message.IsRejection, "former key")
	}
}

func keyReplacesTheRow(t *testing.T, b bed) {
	const six, two = `"opened":"2026-02-11T06:00:00Z"`, `"opened":"2026-02-11T14:00:00Z"`
	rejected := b.drain(`table: r, key: [Machine, opened]`,
		`{"machine":"a",`+six+`,"parts":1,"note":"x"}`, `{"machine":"a",`+two+`,"parts":2}`, `{"machine":"A",`+six+`,"parts":3}`,
		`{"machine":null,`+six+`,"parts":4}`, `{"machine":"a ",`+six+`,"parts":5}`, `{"machine":"a",`+six+`,"parts":6}`)
	servicetest.Failed(t, rejected[3], message.IsRejection, `"Machine"`, "key")
	b.expect(`SELECT machine, parts, note FROM r ORDER BY parts`, "a|2|\nA|3|\na |5|\na|6|")
}

func keyInATableOfTheUser(t *testing.T, b bed) {
	id := b.spelling("serial PRIMARY KEY", "int AUTO_INCREMENT PRIMARY KEY")
	if b.url[0] == 's' {
		id = "INTEGER PRIMARY KEY"
	}
	b.query(`CREATE TABLE r (id ` + id + `, d int, n int UNIQUE, site varchar(9) DEFAULT 'north')`)
	s, stream := b.open(`table: r, key: d`)
	calls := stream.Calls(t, `{"d":1,"n":1,"site":"south"}`, `{"d":1,"n":2}`, `{"d":2,"n":2,"site":"west"}`)
	servicetest.Failed(t, servicetest.Try(t, s, calls).Err, message.IsOutage, "CREATE UNIQUE INDEX")
	b.query(`CREATE UNIQUE INDEX by_d ON r (d)`)
	servicetest.Deliver(t, s, calls[:1])
	first := b.query(`SELECT id FROM r`)
	servicetest.Failed(t, servicetest.Drain(t, s, calls)[2], message.IsRejection)
	b.expect(`SELECT * FROM r`, first+"|1|2|north")
}

func keyIsAddedToATableThatHasRows(t *testing.T, b bed) {
	b.deliver(`table: r`, `{"d":1,"n":1}`, `{"d":1,"n":2}`)
	s, stream := b.open(`table: r, key: d`)
	calls := stream.Calls(t, `{"d":1,"n":3}`)
	servicetest.Failed(t, servicetest.Try(t, s, calls).Err, message.IsOutage, "share a key")
	b.query(`DELETE FROM r WHERE n = 1`)
	servicetest.Deliver(t, s, calls)
	b.expect(`SELECT d, n FROM r`, "1|3")
}

func cursorsDoNotPileUp(t *testing.T, b bed) {
	other, stream := b.open(`table: r`) // another installation, with the same names
	its := stream.Calls(t, "0")
	servicetest.Deliver(t, other, its)
	store, err := sqlite.Open(t.Context(), t.TempDir())
	must(t, err)
	defer store.Close()
	runs, err := store.Log(t.Context(), "runs")
	must(t, err)
	const starts = keptRuns + 3
	for run := range uint64(starts) {
		s := New(other.config, "db", runs)
		servicetest.Deliver(t, s, servicetest.NewStream("hot", run, nil).Calls(t, "1"))
		must(t, s.Close())
	}
	servicetest.Deliver(t, other, its)
	b.expect(`SELECT count(*), (SELECT count(*) FROM r) FROM sluice_cursors`, fmt.Sprint(keptRuns+1, "|", starts+1))
}

func opensForQueries(t *testing.T, b bed) {
	s, stream := b.open(`table: r`)
	servicetest.Deliver(t, s, stream.Calls(t, "7"))
	pool, err := s.config.Database.Open(t.Context())
	must(t, err)
	defer pool.Close()
	var got int
	must(t, pool.QueryRowContext(t.Context(), `SELECT value FROM r`).Scan(&got))
	if got != 7 {
		t.Errorf("read %d", got)
	}
}

// cell is a value in JSON for a column of a type, and how it is then stored. An empty want is a rejection.
type cell struct{ column, value, want string }

// writesCells writes each cell to a column of its own, and then the first by the config statement.
func writesCells(t *testing.T, b bed, cells []cell, session, statement string) {
	var columns, shown string
	var rows []string
	for i, c := range cells {
		columns += fmt.Sprintf(", c%d %s", i, c.column)
		shown += fmt.Sprintf(", c%d", i)
		rows = append(rows, fmt.Sprintf(`{"n":%d,"c%[1]d":%s}`, i, c.value))
	}
	b.query(`CREATE TABLE r (n int` + columns + `)`)
	rejected := b.drain(`table: r`, rows...)
	var want string
	for i, c := range cells {
		if (rejected[i] != nil) != (c.want == "") {
			t.Errorf("%s into %s: %v", c.value, c.column, rejected[i])
		} else if c.want != "" {
			want += fmt.Sprintf("\n%d|%s", i, c.want)
		}
	}
	b.expect(session+`; SELECT n, concat_ws(''`+shown+`) FROM r ORDER BY n`, want[1:])
	b.query(`DELETE FROM r`)
	b.deliver(statement, cells[0].value)
	b.expect(session+`; SELECT c0 FROM r`, cells[0].want)
}
