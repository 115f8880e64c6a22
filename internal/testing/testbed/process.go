package testbed

import (
	"os"
	"os/exec"
	"testing"
)

// Process is a program that a test has started.
type Process struct {
	*os.Process
	exited chan struct{}
	// exit is set once exited is closed.
	exit error
}

func startProcess(t testing.TB, cmd *exec.Cmd) *Process {
	t.Helper()
	must(t, cmd.Start())
	p := &Process{Process: cmd.Process, exited: make(chan struct{})}
	go func() {
		p.exit = cmd.Wait()
		close(p.exited)
	}()
	return p
}

// StartServer starts cmd with its output in a new file at logPath. It waits until
// ready accepts that output or the process has ended, as when its port is taken.
func StartServer(t testing.TB, cmd *exec.Cmd, logPath string, ready func(log string) bool) (p *Process, running bool) {
	t.Helper()
	output, err := os.Create(logPath)
	must(t, err)
	defer output.Close()
	cmd.Stdout, cmd.Stderr = output, output
	p = startProcess(t, cmd)
	Eventually(t, cmd.Path+" to start", func() bool {
		running = p.running() && ready(ReadLog(logPath))
		return running || !p.running()
	})
	return p, running
}

// ReadLog gives what a server has written to the file at path, if anything.
func ReadLog(path string) string {
	b, _ := os.ReadFile(path)
	return string(b)
}

// End sends a signal that ends the process, and returns once it has gone. A nil
// Process, which was never started, has gone.
func (p *Process) End(signal os.Signal) {
	if p == nil {
		return
	}
	if p.Signal(signal) != nil {
		_ = p.Kill() // It has ended, or this is Windows.
	}
	<-p.exited
}

func (p *Process) running() bool {
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
