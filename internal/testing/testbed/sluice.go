package testbed

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

// binaryVariable names the program under test. Set it to try one that is built
// already, such as a release.
const binaryVariable = "SLUICE_BINARY"

// WithBinary builds cmd/sluice once and runs the tests. It is the TestMain of a
// package that uses NewSluice: os.Exit(testbed.WithBinary(m)).
func WithBinary(m *testing.M) int {
	if os.Getenv(binaryVariable) != "" {
		return m.Run()
	}
	dir, err := os.MkdirTemp("", "sluice")
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	defer func() { _ = os.RemoveAll(dir) }() // It is in the system's temporary folder.
	path := filepath.Join(dir, "sluice.exe")
	out, err := exec.CommandContext(context.Background(), "go", "build", "-buildvcs=false", "-ldflags=-s", "-o",
		path, "sluice/cmd/sluice").CombinedOutput()
	if err == nil {
		err = os.Setenv(binaryVariable, path)
	}
	if err != nil {
		fmt.Fprintf(os.Stderr, "building sluice: %v\n%s", err, out)
		return 1
	}
	return m.Run()
}

// Sluice is the real program in a folder of its own. It ends with the test, and
// its log is shown if that fails. One goroutine starts and ends it.
type Sluice struct {
	// Dir holds sluice.yaml and is the working directory. Data is the data directory.
	Dir, Data string
	// Env holds NAME=VALUE entries for the next Start, and for commands.
	Env []string

	t       testing.TB
	log     transcript
	started int // where the log of the last start begins
	process *Process
}

// NewSluice writes a config and does not start. The config must leave data_dir
// alone; unless it has a console key, the console takes a free port.
func NewSluice(t testing.TB, config string) *Sluice {
	t.Helper()
	s := &Sluice{Dir: t.TempDir(), t: t}
	s.Data = filepath.Join(s.Dir, "sluice-data")
	s.Configure(config)
	t.Cleanup(func() {
		s.Kill()
		if log := s.log.from(0); t.Failed() {
			t.Logf("the end of sluice's log:\n%s", log[max(0, len(log)-8000):])
		}
	})
	return s
}

// StartSluice is NewSluice, Start and WaitReady.
func StartSluice(t testing.TB, config string) *Sluice {
	t.Helper()
	s := NewSluice(t, config)
	s.Start()
	s.WaitReady()
	return s
}

// Configure replaces the config, by rename. It does not reload.
func (s *Sluice) Configure(config string) {
	s.t.Helper()
	if !strings.Contains("\n"+config, "\nconsole:") {
		config += "\nconsole: {listen: \"127.0.0.1:0\"}\n"
	}
	path := filepath.Join(s.Dir, "sluice.yaml")
	must(s.t, os.WriteFile(path+".new", []byte(config), 0o600))
	must(s.t, os.Rename(path+".new", path))
}

// Start begins `sluice run` and returns at once. A wrapper is a command that
// runs its further arguments in its own process, as nice does.
func (s *Sluice) Start(wrapper ...string) {
	s.t.Helper()
	if s.Running() {
		s.t.Fatal("sluice is running already")
	}
	cmd := s.command(context.Background(), append(wrapper, os.Getenv(binaryVariable), "run"))
	cmd.Stdout, cmd.Stderr, s.started = &s.log, &s.log, s.log.size()
	s.process = startProcess(s.t, cmd)
}

// Running reports whether the process is there, even if it is paused.
func (s *Sluice) Running() bool { return s.process != nil && s.process.running() }

// PID is that of the last start.
func (s *Sluice) PID() int { return s.process.Pid }

// Signal sends a signal to a process that is running.
func (s *Sluice) Signal(signal os.Signal) {
	s.t.Helper()
	must(s.t, s.process.Signal(signal))
}

// Kill is kill -9, and returns once the process has gone.
func (s *Sluice) Kill() { s.process.End(os.Kill) }

// Stop sends SIGTERM, and fails the test unless Sluice then exits with 0.
func (s *Sluice) Stop() {
	s.t.Helper()
	s.URL() // Before this the signal may not be caught.
	s.Signal(syscall.SIGTERM)
	Receive(s.t, "sluice to stop", s.process.exited)
	must(s.t, s.process.exit)
}

// Log is what Sluice has written since its last start, to stdout and stderr.
func (s *Sluice) Log() string { return s.log.from(s.started) }

// URL waits until the console listens, and gives its address.
func (s *Sluice) URL() string {
	s.t.Helper()
	announced := regexp.MustCompile(`sluice is running.* console=(\S+)`)
	var found []string
	Eventually(s.t, "sluice to start", func() bool {
		if !s.Running() {
			s.t.Fatalf("sluice is not running: %v", s.process.exit)
		}
		found = announced.FindStringSubmatch(s.Log())
		return found != nil
	})
	return found[1]
}

// Get asks the console for a path, with the token. The status is 0, and the
// body the error, if there is no answer.
func (s *Sluice) Get(path string) (status int, body []byte) {
	s.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, s.URL()+path, nil)
	must(s.t, err)
	token, err := os.ReadFile(filepath.Join(s.Data, "admin.token"))
	must(s.t, err)
	request.Close = true
	request.Header.Set("Authorization", "Bearer "+string(bytes.TrimSpace(token)))
	response, err := http.DefaultClient.Do(request)
	if err == nil {
		defer response.Body.Close()
		body, err = io.ReadAll(response.Body)
	}
	if err != nil {
		return 0, []byte(err.Error())
	}
	return response.StatusCode, body
}

// Ready reports whether /readyz passes.
func (s *Sluice) Ready() bool {
	s.t.Helper()
	status, _ := s.Get("/readyz")
	return status == http.StatusOK
}

// WaitReady waits until /readyz passes.
func (s *Sluice) WaitReady() {
	s.t.Helper()
	Eventually(s.t, "sluice to be ready", s.Ready)
}

// Status decodes /api/v1/status into a struct, such as an *engine.Status.
func (s *Sluice) Status(into any) {
	s.t.Helper()
	status, body := s.Get("/api/v1/status")
	if status != http.StatusOK {
		s.t.Fatalf("status: %d %s", status, body)
	}
	must(s.t, json.Unmarshal(body, into))
}

// Command runs another sluice command in Dir, and gives its stdout. It must succeed.
func (s *Sluice) Command(args ...string) string {
	s.t.Helper()
	stdout, stderr, code := s.Try(args...)
	if code != 0 {
		s.t.Fatalf("sluice %q: exit %d\n%s%s", args, code, stdout, stderr)
	}
	return stdout
}

// Try is Command for one that may fail.
func (s *Sluice) Try(args ...string) (stdout, stderr string, code int) {
	s.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), 2*Patience)
	defer cancel()
	var out, errs strings.Builder
	cmd := s.command(ctx, append([]string{os.Getenv(binaryVariable)}, args...))
	cmd.Stdout, cmd.Stderr = &out, &errs
	if err := cmd.Run(); cmd.ProcessState == nil {
		must(s.t, err)
	}
	return out.String(), errs.String(), cmd.ProcessState.ExitCode()
}

func (s *Sluice) command(ctx context.Context, args []string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	// A script's child may outlive a kill, and keep the log's pipe open.
	cmd.Dir, cmd.Env, cmd.WaitDelay = s.Dir, append(os.Environ(), s.Env...), time.Second
	return cmd
}

// transcript is a log that one goroutine writes while another reads.
type transcript struct {
	mu   sync.Mutex
	text []byte
}

func (l *transcript) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.text = append(l.text, p...)
	return len(p), nil
}

func (l *transcript) size() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.text)
}

func (l *transcript) from(offset int) string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return string(l.text[offset:])
}
