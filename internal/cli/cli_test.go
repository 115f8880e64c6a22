//go:build unix

package cli

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"syscall"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"sluice/internal/cli/manual"
	"sluice/internal/testing/testbed"
)

var update = flag.Bool("update", false, "rewrite docs/reference/cli.md")

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"sluice": func() { os.Exit(Main(os.Args[1:])) }})
}

func TestScripts(t *testing.T) {
	t.Parallel()
	runScripts(t, "testdata", func(env *testscript.Env) error {
		certs := testbed.NewCertificates(t)
		env.Vars = append(env.Vars, "CA="+certs.CA, "CERT="+certs.ServerCert, "KEY="+certs.ServerKey)
		busy, err := net.Listen("tcp", "127.0.0.1:0")
		if err == nil {
			env.Defer(func() { _ = busy.Close() })
			env.Setenv("BUSY", busy.Addr().String())
		}
		return err
	})
}

func TestScriptsWithMosquitto(t *testing.T) {
	t.Parallel()
	broker, locked := testbed.StartMosquitto(t), testbed.StartMosquitto(t, "password_file "+passwords(t))
	runScripts(t, "testdata/mosquitto", func(env *testscript.Env) error {
		env.Setenv("BROKER", broker.URL)
		env.Setenv("LOCKED", locked.URL)
		env.Setenv("CLOSED", fmt.Sprint(testbed.FreePort(t)))
		return nil
	})
}

// passwords makes a file for Mosquitto, in which user me has the password right.
func passwords(t *testing.T) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "passwords")
	if out, err := exec.CommandContext(t.Context(), testbed.Program(t, "mosquitto_passwd"), "-c", "-b", path, "me", "right").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	return path
}

func runScripts(t *testing.T, dir string, setup func(*testscript.Env) error) {
	t.Helper()
	testscript.Run(t, testscript.Params{
		Dir: dir,
		Setup: func(env *testscript.Env) error {
			env.Setenv("GORACE", "atexit_sleep_ms=0")
			return setup(env)
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"await": await, "exits": exits, "signal": signalSluice, "capture": capture, "systemd": systemd,
		},
	})
}

// await PATTERN COMMAND… runs a command until its output matches.
func await(ts *testscript.TestScript, _ bool, args []string) {
	pattern := regexp.MustCompile("(?m)" + args[0])
	for deadline := time.Now().Add(testbed.Patience); ; time.Sleep(20 * time.Millisecond) {
		if err := ts.Exec(args[1], args[2:]...); err == nil && pattern.MatchString(ts.ReadFile("stdout")) {
			return
		}
		if time.Now().After(deadline) {
			ts.Fatalf("%s never matched", args[0])
		}
	}
}

// exits CODE COMMAND… runs a command that must fail with that code.
func exits(ts *testscript.TestScript, _ bool, args []string) {
	if err := ts.Exec(args[1], args[2:]...); fmt.Sprint(err) != "exit status "+args[0] {
		ts.Fatalf("got %v, want exit status %s", err, args[0])
	}
}

// signal HUP|TERM|KILL signals the first background command.
func signalSluice(ts *testscript.TestScript, _ bool, args []string) {
	signals := map[string]syscall.Signal{"HUP": syscall.SIGHUP, "TERM": syscall.SIGTERM, "KILL": syscall.SIGKILL}
	ts.Check(ts.BackgroundCmds()[0].Process.Signal(signals[args[0]]))
}

// capture NAME PATTERN FILE sets a variable to the pattern's group.
func capture(ts *testscript.TestScript, _ bool, args []string) {
	found := regexp.MustCompile(args[1]).FindStringSubmatch(ts.ReadFile(args[2]))
	if found == nil {
		ts.Fatalf("%s does not match", args[2])
	}
	ts.Setenv(args[0], found[1])
}

// systemd opens a notification socket, and copies what comes to the file notified.
func systemd(ts *testscript.TestScript, _ bool, _ []string) {
	dir, err := os.MkdirTemp("", "") // the work directory's path is too long for a socket
	ts.Check(err)
	socket, err := net.ListenUnixgram("unixgram", &net.UnixAddr{Name: filepath.Join(dir, "s")})
	ts.Check(err)
	notified, err := os.Create(ts.MkAbs("notified"))
	ts.Check(err)
	go func() { _, _ = io.Copy(notified, socket) }()
	ts.Defer(func() { _ = errors.Join(socket.Close(), notified.Close(), os.RemoveAll(dir)) })
	ts.Setenv("NOTIFY_SOCKET", socket.LocalAddr().String())
}

func TestReferenceIsCurrent(t *testing.T) {
	t.Parallel()
	const page = "../../docs/reference/cli.md"
	want := "# Command reference\n\nThis page is generated: edit the commands, then run `go test ./internal/cli -update`.\n\n" + manual.Markdown(NewRoot())
	if *update {
		if err := os.WriteFile(page, []byte(want), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if got, err := os.ReadFile(page); err != nil || string(got) != want {
		t.Errorf("%s is out of date (%v); run go test ./internal/cli -update", page, err)
	}
}
