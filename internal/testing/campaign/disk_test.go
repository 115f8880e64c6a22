//go:build linux

package campaign_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"sluice/internal/storage/sqlite"
	"sluice/internal/testing/testbed"
)

// refuseWrites lets no file be written past some size, which tears the write
// that crosses it: in the store's log, or in the archive.
func (c *campaign) refuseWrites() func() {
	size := uint64(c.random.IntN(1 << 18))
	if info, err := os.Stat(c.path("exact.jsonl")); err == nil && c.random.IntN(2) == 0 {
		size = uint64(info.Size()) + size%1000
	}
	var before unix.Rlimit
	must(c.t, unix.Prlimit(c.sluice.PID(), unix.RLIMIT_FSIZE, nil, &before))
	must(c.t, unix.Prlimit(c.sluice.PID(), unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: size, Max: before.Max}, nil))
	return c.ifAlive(func() { must(c.t, unix.Prlimit(c.sluice.PID(), unix.RLIMIT_FSIZE, &before, nil)) })
}

// fillDisk refuses all writes, or some.
func (c *campaign) fillDisk() func() { return c.inject("write,pwrite64", "ENOSPC") }

func (c *campaign) failSyncs() func() { return c.inject("fsync,fdatasync", "EIO") }

// inject spoils the store's disk, the services' or both. It returns once a call has failed.
func (c *campaign) inject(calls, errno string) (end func()) {
	db, readings := filepath.Join(c.sluice.Data, sqlite.File), c.path("readings.db")
	own, services := []string{db, db + "-wal"}, []string{readings, readings + "-wal", c.path("exact.jsonl"), c.path("windows.jsonl")}
	paths := pick(c.random, own, services, slices.Concat(own, services))
	i := inject(c.t, c.sluice, calls, "error="+errno+":when="+pick(c.random, "1+", "1+2", "5+7"), paths...)
	c.await("a system call to fail", func() bool { return i.failures() > 0 })
	return i.end
}

// injection is strace, answering some of Sluice's system calls with an error.
type injection struct {
	t      *testing.T
	strace *exec.Cmd
	output string
	exited chan struct{}
}

// inject returns once strace has attached. It spoils only the calls on paths.
func inject(t *testing.T, s *testbed.Sluice, calls, how string, paths ...string) *injection {
	t.Helper()
	args := []string{"-f", "-p", strconv.Itoa(s.PID()), "-s", "0", "-e", "signal=none", "-e", "trace=" + calls, "-e", "inject=" + calls + ":" + how}
	for _, path := range paths {
		args = append(args, "-P", path)
	}
	output, err := os.Create(filepath.Join(s.Dir, "strace.log"))
	must(t, err)
	defer output.Close()
	i := &injection{t, exec.CommandContext(t.Context(), testbed.Program(t, "strace"), args...), output.Name(), make(chan struct{})}
	i.strace.Stderr = output
	must(t, i.strace.Start())
	go func() {
		_ = i.strace.Wait() // It ends by a signal.
		close(i.exited)
	}()
	testbed.Eventually(t, "strace to attach", func() bool {
		select {
		case <-i.exited:
			testbed.Lacks(t, "strace may not attach to Sluice: %s", read(t, i.output))
		default:
		}
		return strings.Contains(read(t, i.output), " attached")
	})
	return i
}

func (i *injection) failures() int { return strings.Count(read(i.t, i.output), "(INJECTED)") }

func (i *injection) end() {
	_ = i.strace.Process.Signal(syscall.SIGTERM) // It has gone if Sluice was killed.
	testbed.Receive(i.t, "strace to let go", i.exited)
}
