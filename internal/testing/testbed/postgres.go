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

// PostgresPassword is that of the superuser, postgres.
const PostgresPassword = "open-sesame-4711"

// Postgres is a real server on 127.0.0.1 that ends with the test.
type Postgres struct {
	Port int
	// URL signs in to the database postgres, with the password.
	URL string

	t        testing.TB
	bin, dir string
	process  *Process
}

// StartPostgres makes a new cluster and starts it. It takes about a second, so
// subtests do well to share one.
func StartPostgres(t testing.TB) *Postgres {
	t.Helper()
	initdb, err := filepath.EvalSymlinks(Program(t, "initdb", "/usr/lib/postgresql/*/bin", "/usr/pgsql-*/bin",
		"/opt/homebrew/opt/postgresql*/bin"))
	p := &Postgres{t: t, bin: filepath.Dir(initdb)}
	must(p.t, err)
	// The server does not run as root, and nobody else can enter a t.TempDir.
	p.dir, err = os.MkdirTemp("", "postgres")
	must(p.t, err)
	t.Cleanup(func() {
		p.Kill()
		must(p.t, os.RemoveAll(p.dir))
	})
	password := filepath.Join(p.dir, "password")
	must(p.t, os.WriteFile(password, []byte(PostgresPassword), 0o600))
	must(p.t, handOver(p.dir, password))
	p.output(p.command("initdb", "-D", "data", "-U", "postgres", "-A", "scram-sha-256", "--pwfile", password, "-E",
		"UTF8", "--no-locale", "--no-sync"))
	for range 5 { // Another test may take the port first.
		p.Port = FreePort(t)
		p.URL = fmt.Sprintf("postgres://postgres:%s@127.0.0.1:%d/postgres?sslmode=disable", PostgresPassword, p.Port)
		if p.start() {
			return p
		}
	}
	t.Fatalf("postgres did not start:\n%s", p.Log())
	return nil
}

// Start starts a server again after Kill, on the same port.
func (p *Postgres) Start() {
	p.t.Helper()
	Eventually(p.t, "postgres to get its port back", p.start)
}

func (p *Postgres) start() (running bool) {
	p.t.Helper()
	// The files are thrown away, so the server need not sync them all as it recovers.
	cmd := p.command("postgres", "-D", "data", "-p", strconv.Itoa(p.Port), "-h", "127.0.0.1", "-k", "", "-c", "shared_buffers=32MB", "-F")
	p.process, running = StartServer(p.t, cmd, filepath.Join(p.dir, "log"), func(log string) bool {
		return strings.Contains(log, "ready to accept connections")
	})
	return running
}

// Kill ends the server as a crash would: it recovers at the next Start.
func (p *Postgres) Kill() { p.process.End(syscall.SIGQUIT) }

// Query runs SQL with psql, and gives a line for each row, with | between columns.
func (p *Postgres) Query(t testing.TB, sql string) string {
	t.Helper()
	out, err := p.command("psql", "-XqAt", "-v", "ON_ERROR_STOP=1", "-d", p.URL, "-c", sql).CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", sql, err, out)
	}
	return strings.TrimSuffix(string(out), "\n")
}

// Log is what the server has written since its last start.
func (p *Postgres) Log() string { return ReadLog(filepath.Join(p.dir, "log")) }

func (p *Postgres) command(name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(context.Background(), filepath.Join(p.bin, name), args...)
	cmd.Dir, cmd.Env = p.dir, append(os.Environ(), "LC_ALL=C", "TZ=UTC", "PGCLIENTENCODING=UTF8")
	unprivileged(cmd)
	return cmd
}

func (p *Postgres) output(cmd *exec.Cmd) {
	p.t.Helper()
	if out, err := cmd.CombinedOutput(); err != nil {
		p.t.Fatalf("%s: %v\n%s", cmd, err, out)
	}
}
