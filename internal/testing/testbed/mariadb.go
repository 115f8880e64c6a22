package testbed

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
)

// MariaDBPassword is that of the user sluice, who may do everything.
const MariaDBPassword = "open-sesame-4712"

// MariaDB is a real server on 127.0.0.1 that ends with the test.
type MariaDB struct {
	Port int
	// URL signs in to the database plant, with the password.
	URL string

	t              testing.TB
	server, client string
	dir            string
	process        *Process
}

// StartMariaDB makes a new data directory and starts a server in it. It takes
// about a second, so subtests do well to share one.
func StartMariaDB(t testing.TB) *MariaDB {
	t.Helper()
	m := &MariaDB{t: t, server: Program(t, "mariadbd", "/usr/sbin", "/usr/libexec"), client: Program(t, "mariadb"), dir: t.TempDir()}
	t.Cleanup(m.Kill)
	install := exec.CommandContext(t.Context(), Program(t, "mariadb-install-db"),
		append(m.options(), "--skip-test-db", "--skip-name-resolve")...)
	if out, err := install.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", install, err, out)
	}
	setUp := "CREATE DATABASE IF NOT EXISTS plant;\n" +
		"GRANT ALL ON *.* TO sluice@'127.0.0.1' IDENTIFIED BY '" + MariaDBPassword + "' WITH GRANT OPTION;\n"
	must(t, os.WriteFile(filepath.Join(m.dir, "init.sql"), []byte(setUp), 0o600))
	for range 5 { // Another test may take the port first.
		m.Port = FreePort(t)
		m.URL = fmt.Sprintf("mysql://sluice:%s@127.0.0.1:%d/plant", MariaDBPassword, m.Port)
		if m.start() {
			return m
		}
	}
	t.Fatalf("mariadbd did not start:\n%s", ReadLog(filepath.Join(m.dir, "log")))
	return nil
}

// options keep the server small. The files are thrown away, so they need no sync; a commit still survives a kill.
func (m *MariaDB) options() []string {
	options := []string{
		"--no-defaults", "--datadir=" + filepath.Join(m.dir, "data"), "--tmpdir=" + m.dir, "--debug-no-sync",
		"--innodb-flush-log-at-trx-commit=2", "--innodb-log-file-size=8M", "--innodb-buffer-pool-size=32M", "--innodb-use-native-aio=0",
	}
	if os.Geteuid() == 0 {
		options = append(options, "--user=root")
	}
	return options
}

// Start starts a server again after Kill, on the same port.
func (m *MariaDB) Start() {
	m.t.Helper()
	Eventually(m.t, "mariadbd to get its port back", m.start)
}

func (m *MariaDB) start() (running bool) {
	m.t.Helper()
	cmd := exec.CommandContext(context.Background(), m.server, append(m.options(), "--bind-address=127.0.0.1", "--port="+strconv.Itoa(m.Port),
		"--socket=socket", "--skip-name-resolve", "--init-file="+filepath.Join(m.dir, "init.sql"))...)
	m.process, running = StartServer(m.t, cmd, filepath.Join(m.dir, "log"), func(log string) bool {
		return strings.Contains(log, "ready for connections")
	})
	return running
}

// Kill ends the server as a crash would: it recovers at the next Start.
func (m *MariaDB) Kill() { m.process.End(syscall.SIGKILL) }

// Query runs SQL with the server's own client, and gives a line for each row, with | between
// columns. Null is empty, and double quotes enclose names, as with PostgreSQL.
func (m *MariaDB) Query(t testing.TB, sql string) string {
	t.Helper()
	out, err := exec.CommandContext(t.Context(), m.client, "--no-defaults", "-h127.0.0.1",
		"-P"+strconv.Itoa(m.Port), "-usluice", "-p"+MariaDBPassword,
		"--default-character-set=utf8mb4", "-NB", "-Dplant", "-e", "SET sql_mode = CONCAT(@@sql_mode, ',ANSI_QUOTES'); "+sql).CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", sql, err, out)
	}
	return strings.NewReplacer("\t", "|", "NULL", "", `\t`, "\t", `\n`, "\n", `\\`, `\`).Replace(strings.TrimSuffix(string(out), "\n"))
}
