package sql

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"sluice/internal/message"
	"sluice/internal/service/servicetest"
	"sluice/internal/testing/testbed"
)

func writesEachMySQLType(t *testing.T, b bed) {
	writesCells(t, b, []cell{
		{"datetime", `"2026-02-11T10:15:40+02:00"`, "2026-02-11 08:15:40"},
		{"timestamp(3) NULL", `"2026-02-11T08:15:40.5"`, "2026-02-11 08:15:40.500"},
		{"datetime", `1770797740`, "2026-02-11 08:15:40"},
		{"datetime", `"03.02.26 10:00"`, ""},
		{"date", `"2026-02-11T00:30:00+02:00"`, "2026-02-11"},
		{"time", `"08:15"`, "08:15:00"},
		{"int", `20.0`, "20"},
		{"int", `20.5`, ""},
		{"int", `"20.5"`, ""},
		{"int", `"x"`, ""},
		{"tinyint", `300`, ""},
		{"bigint unsigned", `18446744073709551615`, "18446744073709551615"},
		{"boolean", `true`, "1"},
		{"double", `0.1`, "0.1"},
		{"double", `"warm"`, ""},
		{"decimal(5,2)", `20.5`, "20.50"},
		{"varchar(2)", `"abc"`, ""},
		{"text", `true`, "true"},
		{"text", `"Küche 🌡"`, "Küche 🌡"},
		{"text CHARACTER SET latin1", `"🌡"`, ""},
		{"enum('2','1')", `1`, "1"},
		{"enum('a')", `"b"`, ""},
		{"json", `"x"`, `"x"`},
		{"json", `[1]`, "[1]"},
		{"blob", `"a"`, "a"},
	}, `SET time_zone = '+00:00'`, `statement: "INSERT INTO r (c0) VALUES (?)", args: date(value)`)
}

func sortsMySQLErrors(t *testing.T, b bed) {
	b.query(`CREATE TABLE unsafe (value int) ENGINE = MyISAM;
		CREATE TABLE small (id tinyint AUTO_INCREMENT PRIMARY KEY, value int) AUTO_INCREMENT = 128;
		CREATE TABLE r (n int NOT NULL, big longtext)`)
	for name, want := range map[string]string{"unsafe": "ENGINE = InnoDB", "small": "used up"} {
		s, stream := b.open(`table: ` + name)
		servicetest.Failed(t, servicetest.Try(t, s, stream.Calls(t, "1")).Err, message.IsOutage, want)
	}
	s, stream := b.open(`table: r`)
	servicetest.Deliver(t, s, stream.Calls(t, `{"n":1}`))
	s.db.(*mysqlDB).maxPacket = 1000
	rejected := servicetest.Drain(t, s, stream.Calls(t, `{"big":"a"}`, `{"n":2,"big":"`+strings.Repeat("x", 1000)+`"}`, `{"n":3}`))
	servicetest.Failed(t, rejected[0], message.IsRejection, "default")
	servicetest.Failed(t, rejected[1], message.IsRejection, "max_allowed_packet")
	b.expect(`SELECT n FROM r`, "1\n3")
	servicetest.Failed(t, b.drain(`table: made`, `{"a":1}`, `{"b ":1}`)[1], message.IsRejection, "column name")
}

func worksUnderMySQLGrants(t *testing.T, b bed) {
	b.query(createMySQLCursors + `; CREATE TABLE r (n int, audited bool); CREATE USER clerk@'127.0.0.1' IDENTIFIED BY 'renewed';
		GRANT SELECT, INSERT, UPDATE ON sluice_cursors TO clerk@'127.0.0.1'; GRANT INSERT (n), SELECT ON r TO clerk@'127.0.0.1'`)
	clerk, file := b, filepath.Join(t.TempDir(), "password")
	clerk.url = strings.Replace(b.url, "sluice:"+testbed.MariaDBPassword, "clerk", 1)
	s, stream := clerk.open(fmt.Sprintf(`table: r, password_file: %q`, file))
	calls := stream.Calls(t, `{"n":1}`, `{"n":2,"audited":true}`, `{"n":3}`)
	must(t, os.WriteFile(file, []byte("expired\n"), 0o600))
	servicetest.Failed(t, servicetest.Try(t, s, calls).Err, message.IsOutage, "check the user")
	must(t, os.WriteFile(file, []byte("renewed\n"), 0o600))
	servicetest.Failed(t, servicetest.Drain(t, s, calls)[1], message.IsRejection, "grant INSERT")
	b.expect(`SELECT n FROM r`, "1\n3")
	s, _ = b.open(`table: r, tls: {}`)
	servicetest.Failed(t, servicetest.Try(t, s, calls).Err, message.IsOutage, "turn TLS on")
}
