package sql

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgproto3"

	"sluice/internal/message"
	"sluice/internal/service"
	"sluice/internal/service/servicetest"
	"sluice/internal/testing/testbed"
)

type behaviours map[string]func(*testing.T, bed)

// common is what holds for every database.
func common() behaviours {
	return behaviours{
		"created":          createsTheTable,
		"columns":          matchesFieldsToColumns,
		"names":            namesAreNeverSQL,
		"statement":        bindsArguments,
		"bad rows":         badRowsSpareTheirNeighbours,
		"deferred":         findsTheRowBehindADeferredConstraint,
		"cursor":           keepsACursorForEachRun,
		"recall":           recallsWhatAnEarlierServiceCommitted,
		"two writers":      secondWriterDoublesNothing,
		"wrong config":     wrongStatementIsAnOutage,
		"late column":      addsAColumnWhenItsFirstValueComes,
		"text first":       textBeforeTheFirstNumberChangesNothing,
		"real text":        columnWithOtherTextStaysText,
		"codes":            codeIsNeverStoredAsANumber,
		"quoted digits":    numberInQuotesKeepsItsDigits,
		"key edited":       formerKeyIsNamedAsTheCause,
		"all null":         firstRowMayBeAllNull,
		"key":              keyReplacesTheRow,
		"key in own table": keyInATableOfTheUser,
		"key later":        keyIsAddedToATableThatHasRows,
		"cursors bounded":  cursorsDoNotPileUp,
		"read":             opensForQueries,
		"slow":             timeOutIsAnOutage,
	}
}

func recallsWhatAnEarlierServiceCommitted(t *testing.T, b bed) {
	first, stream := b.open(`table: readings`)
	calls := stream.Calls(t, "1", "2", "3")
	servicetest.Deliver(t, first, calls[:2])
	second, _ := b.open(`table: readings`)
	for from, want := range []service.Stretch{{Calls: 2, Taken: true}, {Calls: 1, Taken: true}, {Calls: 1}} {
		if got, err := second.Recall(t.Context(), calls[from:]); got != want || err != nil {
			t.Errorf("from call %d: %+v, %v; want %+v", from, got, err, want)
		}
	}
	b.expect(`SELECT count(*) FROM readings`, "2")
}

func (all behaviours) run(t *testing.T, open func(testing.TB) bed) {
	for name, test := range all {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, open(t))
		})
	}
}

func TestSQLite(t *testing.T) {
	t.Parallel()
	all := common()
	all["removed"], all["moved"] = removedFileIsMadeAgain, movedFileHasEveryDeliveredRow
	all["moved while read"], all["lone WAL"] = movedFileIsCompletedAfterItsReader, walOfAMovedFileIsKept
	all.run(t, sqliteBed)
}

func TestPostgres(t *testing.T) {
	t.Parallel()
	server, all := testbed.StartPostgres(t), common()
	t.Run("crash", func(t *testing.T) { survivesTheServersCrash(t, postgresBed(t, server), server, "PostgreSQL") })
	all["nul"], all["types"], all["secrets"] = nulIsOneRejection, writesPostgresTypes, errorsHoldNoPassword
	all["frozen"] = frozenWriterIsEvicted
	all["values"], all["states"], all["grants"] = writesEachPostgresType, sortsPostgresErrors, worksUnderGrantsAndPolicies
	all["parameters"] = takesLibpqParameters
	all["raise"] = raisedErrorIsOneRejection
	all.run(t, func(t testing.TB) bed { return postgresBed(t, server) })
}

func TestMariaDB(t *testing.T) {
	t.Parallel()
	server, all := testbed.StartMariaDB(t), common()
	t.Run("crash", func(t *testing.T) { survivesTheServersCrash(t, mariaDBBed(t, server), server, "MySQL") })
	delete(all, "deferred") // It has no deferred constraints.
	all["values"], all["errors"], all["grants"] = writesEachMySQLType, sortsMySQLErrors, worksUnderMySQLGrants
	all.run(t, func(t testing.TB) bed { return mariaDBBed(t, server) })
}

func createsTheTable(t *testing.T, b bed) {
	rejected := b.drain(`table: r`, `{}`, `{"":1}`, `{"a":1,"A":2}`,
		`{"n":1,"v":20,"s":"","o":{"a":[1]}}`, `{"n":2,"v":20.5,"s":"a\tb\\N\n\\."}`, `{"n":3,"v":9007199254740993}`, `{"n":4,"v":18446744073709551615}`)
	if len(rejected) != 3 {
		t.Errorf("rejected %v", rejected)
	}
	b.expect(b.spelling(`SELECT v, coalesce(s, 'null'), o ->> 'a' FROM r ORDER BY n`,
		`SELECT TRIM(TRAILING '.' FROM TRIM(TRAILING '0' FROM v)), coalesce(s, 'null'), JSON_EXTRACT(o, '$.a') FROM r ORDER BY n`),
		"20||[1]\n20.5|a\tb\\N\n\\.|\n9007199254740993|null|\n18446744073709551615|null|")
}

func matchesFieldsToColumns(t *testing.T, b bed) {
	b.query(`CREATE TABLE r (n int, site varchar(9) DEFAULT 'north', twice int GENERATED ALWAYS AS (n * 2) STORED)`)
	s, stream := b.open(b.spelling(`table: R`, `table: r`))
	rejected := servicetest.Drain(t, s, stream.Calls(t, `{"n":1}`, `{"Site":"south","n":2.0}`, `{"n":3,"hum":4}`, `{"n":4,"site":null,"hum":null}`, `{"n":5,"N":5}`))
	servicetest.Failed(t, rejected[2], message.IsRejection, `no column "hum"`)
	servicetest.Failed(t, rejected[4], message.IsRejection, "two fields")
	b.query(`ALTER TABLE r ADD hum int`)
	servicetest.Deliver(t, s, stream.Calls(t, `{"n":6,"hum":7}`))
	b.expect(`SELECT * FROM r ORDER BY n`, "1|north|2|\n2|south|4|\n4||8|\n6|north|12|7")
}

func namesAreNeverSQL(t *testing.T, b bed) {
	b.query(`CREATE TABLE kept (n int)`)
	if rejected := b.drain(`table: 'my "table'`, `{"a\" text); DROP TABLE kept; --":"');--","select":1}`); len(rejected) > 0 {
		t.Error(rejected)
	}
	b.expect(`SELECT *, (SELECT count(*) FROM kept) FROM "my ""table"`, "');--|1|0")
}

func bindsArguments(t *testing.T, b bed) {
	b.query(`CREATE TABLE latest (d varchar(9) PRIMARY KEY, n bigint, note text)`)
	onConflict := b.spelling(`ON CONFLICT (d) DO UPDATE SET`, `/* $9? */ ON DUPLICATE KEY UPDATE`)
	rejected := b.drain(`statement: "INSERT INTO latest VALUES ($1, $2, $3) `+onConflict+` n = $2;", args: [value.d, "{{ value.n + 1 }}", "on {{ topic }}"]`,
		`{"d":"a'","n":1}`, `{"d":"b"}`, `{"d":"c","n":[]}`, `{"d":"a'","n":9007199254740992}`, `{"d":"","n":0}`)
	servicetest.Failed(t, rejected[2], message.IsRejection, "argument 2")
	b.expect(`SELECT * FROM latest ORDER BY d`, "|1|on plant/a\na'|9007199254740993|on plant/a\nb||on plant/a")
}

func badRowsSpareTheirNeighbours(t *testing.T, b bed) {
	b.query(`CREATE TABLE r (n int CHECK (n >= 0))`)
	r := rand.New(rand.NewPCG(1, 1))
	for run, yaml := range []string{`table: r`, `statement: "INSERT INTO r VALUES ($1)", args: value.n`} {
		var values, good []string
		var bad []int
		for n := range 200 {
			if n == 0 || n == 199 || r.IntN(30) == 0 {
				bad, n = append(bad, n), -1
			} else {
				good = append(good, fmt.Sprint(n))
			}
			values = append(values, fmt.Sprintf(`{"n":%d}`, n))
		}
		s, stream := b.open(yaml)
		stream.Last.Run = uint64(run)
		if got := slices.Sorted(maps.Keys(servicetest.Drain(t, s, stream.Calls(t, values...)))); !slices.Equal(got, bad) {
			t.Errorf("rejected %v, want %v", got, bad)
		}
		b.expect(`SELECT n FROM r ORDER BY n`, strings.Join(good, "\n"))
		b.query(`DELETE FROM r`)
	}
}

func findsTheRowBehindADeferredConstraint(t *testing.T, b bed) {
	b.query(`CREATE TABLE r (n int PRIMARY KEY, parent int REFERENCES r (n) DEFERRABLE INITIALLY DEFERRED)`)
	servicetest.Failed(t, b.drain(`table: r`, `{"n":1}`, `{"n":2,"parent":1}`, `{"n":3,"parent":9}`, `{"n":4}`)[2], message.IsRejection)
	b.expect(`SELECT n FROM r ORDER BY n`, "1\n2\n4")
}

func raisedErrorIsOneRejection(t *testing.T, b bed) {
	b.query(`CREATE TABLE r (value int);
		CREATE FUNCTION vet() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE 'too low' USING ERRCODE = '45000'; END $$;
		CREATE TRIGGER vet BEFORE INSERT ON r FOR EACH ROW WHEN (NEW.value < 0) EXECUTE FUNCTION vet()`)
	servicetest.Failed(t, b.drain(`table: r`, "1", "-2", "3")[1], message.IsRejection, "too low")
	b.expect(`SELECT value FROM r ORDER BY 1`, "1\n3")
}

func keepsACursorForEachRun(t *testing.T, b bed) {
	s, stream := b.open(`table: r`)
	calls := stream.Calls(t, "1", "2", "3")
	servicetest.Deliver(t, s, calls[:2])
	// Another installation, whose trigger and service have the same names.
	servicetest.Deliver(t, s, servicetest.NewStream("hot", 2, nil).Calls(t, "4"))
	restarted, _ := b.open(`table: r`)
	servicetest.Deliver(t, restarted, calls[:1])
	servicetest.Deliver(t, restarted, calls)
	b.expect(`SELECT value FROM r ORDER BY 1`, "1\n2\n3\n4")
}

func secondWriterDoublesNothing(t *testing.T, b bed) {
	first, stream := b.open(`table: r`)
	second, _ := b.open(`table: r`)
	calls := stream.Calls(t, servicetest.Readings(300)...)
	var writers sync.WaitGroup
	servicetest.Deliver(t, first, calls[:1])
	for size, s := range map[int]*Service{7: first, 11: second} {
		writers.Go(func() {
			// Waiting too long for the other's lock is an outage, which delivery retries.
			for at, tries := 0, 0; at < len(calls) && tries < 100; tries++ {
				at += servicetest.Try(t, s, calls[at:min(at+size, len(calls))]).Done
			}
		})
	}
	writers.Wait()
	b.expect(`SELECT count(*), count(DISTINCT seq) FROM r`, "300|300")
}

func frozenWriterIsEvicted(t *testing.T, b bed) {
	frozen, stream := b.open(`table: r`)
	successor, _ := b.open(`table: r`)
	calls := stream.Calls(t, servicetest.Readings(3)...)
	servicetest.Deliver(t, frozen, calls[:1])
	_, err := frozen.db.begin(t.Context(), cursor{"db", calls[0].ID.Stream, int64(calls[0].ID.Run)})
	must(t, err)
	conn := frozen.db.(*postgres).conn
	conn.Frontend().SendQuery(&pgproto3.Query{String: "COPY r FROM STDIN"})
	must(t, conn.Frontend().Flush())
	testbed.Eventually(t, "the transaction to age", func() bool {
		return b.query(fmt.Sprint("SELECT xact_start < now() - interval '2s' FROM pg_stat_activity WHERE pid = ", conn.PID())) == "t"
	})
	servicetest.Deliver(t, successor, calls)
	b.expect(`SELECT count(*), count(DISTINCT seq) FROM r`, "3|3")
}

func wrongStatementIsAnOutage(t *testing.T, b bed) {
	s, stream := b.open(`statement: "INSERT INTO r VALUES ($1)", args: value`)
	calls := stream.Calls(t, "1")
	servicetest.Failed(t, servicetest.Try(t, s, calls).Err, message.IsOutage, "create what it names")
	b.query(`CREATE TABLE r (n int)`)
	short, _ := b.open(`statement: "INSERT INTO r VALUES ($1)"`)
	servicetest.Failed(t, servicetest.Try(t, short, calls).Err, message.IsOutage, "each of $1")
	servicetest.Deliver(t, s, calls)
	b.expect(`SELECT n FROM r`, "1")
}

func timeOutIsAnOutage(t *testing.T, b bed) {
	s, stream := b.open(b.spelling(
		`statement: "WITH RECURSIVE c (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM c WHERE n < 100000000) SELECT count(*) FROM c"`,
		`statement: "DO SLEEP(60)"`))
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	servicetest.Failed(t, s.Deliver(ctx, stream.Calls(t, "1")).Err, message.IsOutage, "raise timeout")
}

func survivesTheServersCrash(t *testing.T, b bed, server interface {
	Kill()
	Start()
}, product string) {
	s, stream := b.open(`table: r`)
	calls := stream.Calls(t, "1", "2")
	servicetest.Deliver(t, s, calls[:1])
	server.Kill()
	for range 2 { // on the old connection, and on a new one
		servicetest.Failed(t, servicetest.Try(t, s, calls).Err, message.IsOutage, product+" 127.0.0.1")
	}
	server.Start()
	servicetest.Deliver(t, s, calls)
	b.expect(`SELECT value FROM r ORDER BY 1`, "1\n2")
}

func nulIsOneRejection(t *testing.T, b bed) {
	values := servicetest.Readings(100)
	values[41] = `{"device":"d\u0000"}`
	servicetest.Failed(t, b.drain(`table: r`, values...)[41], message.IsRejection, "NUL", `"device"`)
	b.expect(`SELECT count(*) FROM r`, "99")
}

func writesPostgresTypes(t *testing.T, b bed) {
	b.query(`CREATE TABLE r (id int GENERATED ALWAYS AS IDENTITY, j jsonb, y bytea, a text[], i int[])`)
	rejected := b.drain(`table: r`, `{"j":"x","y":"\\a\u0000","a":["a\"\\",null,"NULL"],"i":[[1],[2]]}`, `{"j":"\u0000"}`, `{"i":"x"}`)
	if len(rejected) != 2 {
		t.Errorf("rejected %v", rejected)
	}
	b.expect(`SELECT id > 0, j, y, a, i FROM r`, `t|"x"|\x5c6100|{"a\"\\",NULL,"NULL"}|{{1},{2}}`)

	s, stream := b.open(`table: ` + b.query(`SELECT current_schema`) + `.made`)
	stream.Last.Run++
	servicetest.Drain(t, s, stream.Calls(t, `{"xmin":1}`, `{"at":"2027-01-02T03:04:05.5Z","on":true,"n":1,"l":[1],"x":null}`))
	b.expect(`SELECT pg_typeof(at), pg_typeof("on"), pg_typeof(n), pg_typeof(l) FROM made`, "timestamp with time zone|boolean|numeric|jsonb")
}

func errorsHoldNoPassword(t *testing.T, b bed) {
	wrong := b
	for suffix, want := range map[string]string{"": "check the user", "&sslmode=bad": "check the parameters"} {
		wrong.url = strings.NewReplacer(testbed.PostgresPassword, "hush", "?sslmode=disable&", "?").Replace(b.url) + suffix
		s, stream := wrong.open(`table: r`)
		err := servicetest.Try(t, s, stream.Calls(t, "1")).Err
		if servicetest.Failed(t, err, message.IsOutage, want); strings.Contains(err.Error(), "hush") {
			t.Error(err)
		}
	}
	wrong.url = strings.Replace(b.url, ":"+testbed.PostgresPassword, "", 1)
	if rejected := wrong.drain(`table: r, password: `+testbed.PostgresPassword, "1"); len(rejected) > 0 {
		t.Error(rejected)
	}
}

func TestCheck(t *testing.T) {
	t.Parallel()
	servicetest.Refuses[Config](t, map[string]string{
		`{url: "oracle://h/d", table: r}`:                      "must start with",
		`{url: "mysql://h/d", table: r}`:                       "lacks the user",
		`{url: "mysql://u@h/d?tls=1", table: r}`:               "cannot follow tls",
		`{url: "postgres://h/d", table: r, tls: {}}`:           "sslmode",
		`{url: "postgres://h/d?gssencmode=require", table: r}`: "no GSSAPI",
		`{url: "postgres://h/d?sslcrl=a.crl", table: r}`:       "revocation",
		`{url: "postgres://h/d?keepalives=yes", table: r}`:     "whole number",
		`{url: "sqlite:a", statement: s, key: a}`:              "columns of table",
		`{url: "sqlite:a", table: r, key: [a, A]}`:             "once",
		`{url: "sqlite::memory:", table: r}`:                   "path of a file",
		`{url: "postgres://me:12/34@h/d", table: r}`:           "password key",
		`{url: "sqlite:a"}`:                                    "either table",
		`{url: "sqlite:a", table: r, statement: s}`:            "either table",
		`{url: "sqlite:a", table: "{{ topic }}"}`:              "may not choose",
		`{url: "sqlite:a", table: sluice_cursors}`:             "cannot be",
		`{url: "sqlite:a", table: r, args: [value]}`:           "go with a statement",
		`{url: "sqlite:a", statement: "{{ value }}"}`:          "not a template",
		`{url: "sqlite:a", statement: s, args: [nop]}`:         "nop",
		`{url: "sqlite:a", statement: s, args: {a: 1}}`:        "is a list",

		`{url: "sqlite:a", statement: "INSERT INTO r VALUES ($1)", args: [value, topic]}`:             "no $2",
		`{url: "postgres://h/d", statement: "INSERT INTO r VALUES ($2::text)", args: [value, topic]}`: "no $1",
	})
}
