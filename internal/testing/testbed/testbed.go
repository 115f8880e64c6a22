// Package testbed owns what tests need from outside Sluice: real servers that a
// test starts on loopback, certificates, and ways to wait for them.
package testbed

import (
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"
)

// Patience is how long a test waits for something that should take a moment.
const Patience = 30 * time.Second

// Program finds a program on the PATH or in dirs, which may be glob patterns.
// Without it the test is skipped, or under CI=true fails.
func Program(t testing.TB, name string, dirs ...string) string {
	t.Helper()
	candidates := []string{name}
	for _, dir := range dirs {
		found, _ := filepath.Glob(filepath.Join(dir, name))
		candidates = append(candidates, found...)
	}
	for _, candidate := range candidates {
		if path, err := exec.LookPath(candidate); err == nil {
			return path
		}
	}
	Lacks(t, "%s is not installed", name)
	return ""
}

// Lacks skips a test that this machine cannot run, or under CI=true fails it.
func Lacks(t testing.TB, format string, args ...any) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatalf(format+", and CI=true forbids skipping", args...)
	}
	t.Skipf(format, args...)
}

// FreePort gives a TCP port on 127.0.0.1 that was free a moment ago. Listening
// on port 0 is better where that is possible.
func FreePort(t testing.TB) int {
	t.Helper()
	l, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	defer l.Close()
	return l.Addr().(*net.TCPAddr).Port
}

// Eventually waits until done is true, and fails the test after Patience.
func Eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	deadline := time.Now().Add(Patience)
	for pause := time.Millisecond; !done(); pause = min(2*pause, 20*time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited %v for %s", Patience, what)
		}
		time.Sleep(pause)
	}
}

// Receive takes the next value from c, and fails the test after Patience.
func Receive[T any](t testing.TB, what string, c <-chan T) T {
	t.Helper()
	select {
	case v := <-c:
		return v
	case <-time.After(Patience):
		t.Fatalf("waited %v for %s", Patience, what)
		panic("unreachable")
	}
}
