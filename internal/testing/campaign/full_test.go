//go:build linux

package campaign_test

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"sluice/internal/testing/testbed"
)

// covering gives a command that runs its further arguments in a mount namespace
// of their own, where dir is an empty disk of 48 MiB.
func covering(t *testing.T, dir string) []string {
	t.Helper()
	wrapper := []string{testbed.Program(t, "unshare"), "--map-root-user", "--mount", "sh", "-c", `mount -t tmpfs -o size=48m small "$0" && exec "$@"`, dir}
	if out, err := exec.CommandContext(t.Context(), wrapper[0], append(wrapper[1:], "true")...).CombinedOutput(); err != nil {
		testbed.Lacks(t, "no disk can be mounted: %s", out)
	}
	return wrapper
}

// onSmallDisk reports whether the test's folders are on such a disk. If they are
// not, it has run the test again where they are.
func onSmallDisk(t *testing.T) bool {
	t.Helper()
	const variable = "SLUICE_SMALL_DISK"
	if os.Getenv(variable) != "" {
		return true
	}
	dir := t.TempDir()
	wrapper := covering(t, dir)
	again := exec.CommandContext(t.Context(), wrapper[0], append(wrapper[1:], os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")...)
	again.Env = append(os.Environ(), variable+"=1", "TMPDIR="+dir, "GOTMPDIR="+dir)
	if out, err := again.CombinedOutput(); err != nil || !strings.Contains(string(out), "--- PASS") {
		t.Fatalf("%v\n%s", err, out)
	}
	return false
}

// fill takes every free block of a folder's disk.
func fill(t *testing.T, dir string) (free func()) {
	t.Helper()
	ballast, err := os.Create(filepath.Join(dir, "ballast"))
	must(t, err)
	defer ballast.Close()
	if _, err := ballast.Write(make([]byte, 48<<20)); !errors.Is(err, syscall.ENOSPC) {
		t.Fatalf("filling the disk: %v", err)
	}
	return func() { must(t, os.Remove(ballast.Name())) }
}

func TestADiskThatReallyFillsLosesNothing(t *testing.T) {
	heavy(t)
	if !onSmallDisk(t) {
		return
	}
	m := testbed.StartMosquitto(t)
	s := testbed.StartSluice(t, fmt.Sprintf(`
connections: {plant: {url: %q}}
triggers:
  exact: {topic: in, qos: 2, decode: json, map: {n: value.n, id: id}, service: [archive, lite]}
services:
  archive: {file: {path: out.jsonl}, retry: {max_delay: 200ms}}
  lite: {sql: {url: "sqlite:readings.db", table: readings}, retry: {max_delay: 200ms}}`, m.URL))
	f := startFeeder(t, 2, 4000)
	f.url.Store(&m.URL)
	delivered := func(n int64) {
		t.Helper()
		testbed.Eventually(t, "the calls", func() bool {
			services := status(s).Services
			return min(services["archive"].Delivered, services["lite"].Delivered) >= uint64(n)
		})
	}
	// A stop fails if it has something left to record, and then must say why.
	stop := func() {
		s.Signal(syscall.SIGTERM)
		testbed.Eventually(t, "sluice to stop", func() bool { return !s.Running() })
		lines := strings.Split(strings.TrimSpace(s.Log()), "\n")
		if last := lines[len(lines)-1]; !regexp.MustCompile("sluice has stopped|is full|no space left").MatchString(last) {
			t.Errorf("a stop on the full disk said %q", last)
		}
	}
	var sent int64
	for _, end := range []func(){nil, s.Kill, stop} {
		f.limit.Store(sent + 1000)
		delivered(sent + 100)
		free := fill(t, s.Dir)
		sent += 2000
		f.feed(t, sent)
		testbed.Eventually(t, "the status to say that the disk is full", func() bool {
			exact := status(s).Triggers["exact"]
			return !exact.State && strings.Contains(exact.Error, "full")
		})
		if end != nil {
			end()
			if !starts(t, s) && !strings.Contains(s.Log(), "is full") && !strings.Contains(s.Log(), "no space left") {
				t.Errorf("a start on the full disk said %q", s.Log())
			}
		}
		if free(); !s.Running() {
			s.Start()
		}
		delivered(sent)
	}
	s.Stop()
	filed := lines[row](t, filepath.Join(s.Dir, "out.jsonl"))
	rows := table(t, "sqlite", filepath.Join(s.Dir, "readings.db"), "SELECT n, id FROM readings ORDER BY rowid")
	if !slices.Equal(numbers(filed), upTo(sent)) || !slices.Equal(rows, filed) {
		t.Errorf("of %d messages the file has %d and SQLite %d, or not in order", sent, len(filed), len(rows))
	}
}
