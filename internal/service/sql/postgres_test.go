package sql

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"

	"sluice/internal/message"
	"sluice/internal/service/servicetest"
	"sluice/internal/testing/testbed"
)

func writesEachPostgresType(t *testing.T, b bed) {
	b.query(`CREATE EXTENSION ltree; CREATE EXTENSION hstore; CREATE TYPE mood AS ENUM ('ok', 'so so');
		CREATE DOMAIN moment AS timestamptz; CREATE DOMAIN later AS moment; CREATE DOMAIN days AS date[]`)
	b.url += "&timezone=Europe/Berlin&datestyle=ISO,MDY"
	const utc = "2026-02-11 08:15:40+00"
	writesCells(t, b, []cell{
		{"timestamptz", `"2026-02-11T08:15:40"`, utc},
		{"timestamptz", `"2026-02-11 10:15:40+02:00"`, utc},
		{"timestamptz", `1770797740000`, utc},
		{"timestamptz", `"03.02.2026 10:00"`, ""},
		{"timestamptz", `"2026-02-11 08:15:40 IST"`, ""},
		{"timestamptz", `"tomorrow"`, ""},
		{"timestamptz", `"infinity"`, "infinity"},
		{"later", `"2026-02-11T08:15:40"`, utc},
		{"timestamp", `"2026-02-11T10:15:40+02:00"`, "2026-02-11 08:15:40"},
		{"date", `"2026-02-11T00:30:00+02:00"`, "2026-02-11"},
		{"date", `20260211`, "2026-02-11"},
		{"date", `"02/03/2026"`, ""},
		{"time", `"2026-02-11T10:15:40+02:00"`, "08:15:40"},
		{"time", `"08:15"`, "08:15:00"},
		{"timetz", `"08:15"`, "08:15:00+00"},
		{"interval", `"-1m30s"`, "-00:01:30"},
		{"interval", `"250µs"`, "00:00:00.00025"},
		{"interval", `90`, "00:01:30"},
		{"tstzrange", `"[2026-02-11T08:15:40,)"`, `["` + utc + `",)`},
		{"daterange", `["2026-02-11","2026-02-13"]`, "[2026-02-11,2026-02-13)"},
		{"timestamptz[]", `["2026-02-11T08:15:40"]`, `{"` + utc + `"}`},
		{"date[]", `["2026-02-11",null]`, "{2026-02-11,NULL}"},
		{"date[]", `["03.02.2026"]`, ""},
		{"timestamptz[]", `"{\"2026-02-11 08:15:40\", NULL}"`, `{"` + utc + `",NULL}`},
		{"date[]", `"{03.02.2026}"`, ""},
		{"date[]", `"{}"`, "{}"},
		{"days", `["2026-02-11"]`, "{2026-02-11}"},
		{"jsonb[]", `[{"a":1},"x",[1],2]`, `{"{\"a\": 1}","\"x\"",[1],2}`},
		{"mood[]", `["ok","so so"]`, `{ok,"so so"}`},
		{"mood[]", `["no"]`, ""},
		{"int[]", `[[1.0],[2]]`, "{{1},{2}}"},
		{"int[]", `[]`, "{}"},
		{"bytea[]", `["a"]`, `{"\\x61"}`},
		{"inet[]", `["10.0.0.1"]`, "{10.0.0.1}"},
		{"box[]", `["(1,1),(0,0)","(2,2),(0,0)"]`, "{(1,1),(0,0);(2,2),(0,0)}"},
		{"hstore", `{"a":1,"b\"":null}`, `"a"=>"1", "b\""=>NULL`},
		{"hstore", `"a=>"`, ""},
		{"smallint", `true`, "1"},
		{"smallint", `20.5`, ""},
		{"smallint", `70000`, ""},
		{"boolean", `1`, "t"},
		{"varchar(2)", `"abc"`, ""},
		{"uuid", `"no"`, ""},
		{"ltree", `"a.b"`, "a.b"},
		{"ltree", `"a..b"`, ""},
		{"ltree", `"` + strings.Repeat("a", 2000) + `"`, ""},
		{"tsvector", `"'open"`, ""},
		{"tsquery", `"a b"`, ""},
		{"jsonpath", `"$$"`, ""},
		{"regclass", `"absent"`, ""},
		{"point", `"(1,2)"`, "(1,2)"},
	}, `SET timezone = 'UTC'`, `statement: "INSERT INTO r (c0) VALUES ($1)", args: value`)
	for _, cast := range []string{"$1::ltree", "$1::text::ltree", "$1::regclass"} {
		servicetest.Failed(t, b.drain(`statement: "SELECT `+cast+`", args: value`, `"r"`, `"a..b"`)[1], message.IsRejection)
	}
}

func sortsPostgresErrors(t *testing.T, b bed) {
	b.query(`CREATE TABLE small (id smallserial, value int); SELECT setval('small_id_seq', 32767);
		CREATE SEQUENCE big START 2147483648; CREATE TABLE outgrown (id int DEFAULT nextval('big'), value int);
		CREATE FUNCTION broken() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN INSERT INTO absent VALUES (1); END $$;
		CREATE TABLE watched (value int); CREATE TRIGGER t BEFORE INSERT ON watched FOR EACH ROW EXECUTE FUNCTION broken()`)
	for name, want := range map[string]string{"small": "used up", "outgrown": "used up", "watched": "triggers"} {
		s, stream := b.open(`table: ` + name)
		servicetest.Failed(t, servicetest.Try(t, s, stream.Calls(t, "1")).Err, message.IsOutage, want)
	}
}

func TestEverySQLStateClass(t *testing.T) {
	t.Parallel()
	for severity, codes := range map[message.Severity]string{
		message.IsRejection: "21000 22P02 22P05 23505 23514 23P01 27000 40002 44000 54000 54001 P0001 P0004",
		message.IsFault:     "09000 20000 2F005 38000 39004 XX000",
		message.IsOutage: "03000 08006 0A000 0B000 0F000 0L000 0P000 0Z000 24000 25006 25P03 26000 28P01 2B000 2D000 34000 3B000 3D000 3F000 " +
			"40001 40P01 42501 42703 42P01 53100 53200 55000 55P03 57014 57P01 58030 72000 F0000 HV000 XX001 XX002",
	} {
		for code := range strings.FieldsSeq(codes) {
			if got := severityOf(&pgconn.PgError{Code: code}); got != severity {
				t.Errorf("%s has severity %d, want %d", code, got, severity)
			}
		}
	}
}

func worksUnderGrantsAndPolicies(t *testing.T, b bed) {
	b.query(createCursors + `; CREATE ROLE clerk LOGIN PASSWORD '` + testbed.PostgresPassword + `';
		GRANT USAGE ON SCHEMA ` + schemaName(t) + ` TO clerk; GRANT SELECT, INSERT, UPDATE ON sluice_cursors TO clerk;
		CREATE TABLE partial (n int, audited bool); GRANT INSERT (n) ON partial TO clerk;
		CREATE TABLE guarded (n int); GRANT INSERT ON guarded TO clerk;
		ALTER TABLE guarded ENABLE ROW LEVEL SECURITY; CREATE POLICY p ON guarded WITH CHECK (n <> 2);
		CREATE TABLE base (n int, site text DEFAULT 'north');
		CREATE VIEW viewed AS SELECT * FROM base WHERE n <> 2 WITH CHECK OPTION; GRANT INSERT ON viewed TO clerk;
		CREATE TABLE closed (n int)`)
	clerk := b
	clerk.url = strings.Replace(b.url, "//postgres:", "//clerk:", 1)
	for yaml, second := range map[string]string{
		`table: partial`: `{"n":2,"audited":true}`, `table: guarded`: `{"n":2}`, `table: viewed`: `{"n":2}`,
		`statement: "INSERT INTO guarded VALUES ($1)", args: value.n`: `{"n":2}`,
	} {
		rejected := clerk.drain(yaml, `{"n":1}`, second, `{"n":3,"audited":null}`)
		if !slices.Equal(slices.Collect(maps.Keys(rejected)), []int{1}) {
			t.Errorf("%s: %v", yaml, rejected)
		}
	}
	b.expect(`SELECT (SELECT sum(n) FROM partial), (SELECT sum(n) FROM guarded), sum(n), max(site) FROM base`, "4|8|4|north")
	s, stream := clerk.open(`table: closed`)
	servicetest.Failed(t, servicetest.Try(t, s, stream.Calls(t, `{"n":1}`)).Err, message.IsOutage, "grant")
}

func takesLibpqParameters(t *testing.T, b bed) {
	b.query(`CREATE TABLE r (value int, app text DEFAULT current_setting('application_name'))`)
	address := b.url[strings.Index(b.url, "@")+1 : strings.LastIndex(b.url, "/")]
	_, port, _ := strings.Cut(address, ":")
	for _, url := range []string{
		b.url + "&keepalives=1&keepalives_idle=30&keepalives_interval=10&keepalives_count=3&tcp_user_timeout=1000&gssencmode=disable" +
			"&gsslib=gssapi&gssdelegation=0&krbsrvname=postgres&sslcompression=0&requiressl=0&sslsni=1&sslcertmode=allow&sslnegotiation=postgres" +
			"&ssl_min_protocol_version=TLSv1.2&ssl_max_protocol_version=TLSv1.3&channel_binding=prefer&require_auth=scram-sha-256&replication=0" +
			"&connect_timeout=20&client_encoding=LATIN1&options=-c%20work_mem%3D1MB&target_session_attrs=read-write&fallback_application_name=fb",
		strings.Replace(b.url, address, "db.invalid:"+port, 1) + "&hostaddr=127.0.0.1&keepalives=0",
		strings.Replace(b.url, address, "", 1) + "&hostaddr=127.0.0.1&port=" + port,
		strings.Replace(b.url, address, "%2Fabsent,"+address, 1) + "&load_balance_hosts=random",
	} {
		bed{t, url, nil}.deliver(`table: r`, "1")
	}
	b.expect(`SELECT app, count(*) FROM r GROUP BY 1 ORDER BY 1`, "fb|1\nsluice|3")
	s, stream := bed{t, b.url + "&keepalive=1", nil}.open(`table: r`)
	servicetest.Failed(t, servicetest.Try(t, s, stream.Calls(t, "1")).Err, message.IsOutage, "keepalive", "parameters in url")
}
