// Package natstest owns the real NATS servers that tests and the benchmark start
// on loopback: processes of the nats-server that go.mod names as a tool.
package natstest

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"sluice/internal/testing/testbed"
)

// Program builds nats-server, unless Go's cache has it, and gives its path.
var Program = sync.OnceValues(func() (string, error) {
	build := exec.CommandContext(context.Background(), "go", "tool", "-n", "nats-server")
	build.Stderr = os.Stderr
	path, err := build.Output()
	if err != nil {
		return "", fmt.Errorf("building nats-server: %w", err)
	}
	return strings.TrimSpace(string(path)), nil
})

// Config is that of server i, with its data in the working directory. The
// servers take clients on ports, and each other on routes.
func Config(i int, ports, routes []int) string {
	config := fmt.Sprintf("server_name: nats%d\nlisten: 127.0.0.1:%d\njetstream {store_dir: data}\n", i, ports[i])
	if len(ports) == 1 {
		return config
	}
	var urls []string
	for _, port := range routes {
		urls = append(urls, fmt.Sprintf(`"nats://127.0.0.1:%d"`, port))
	}
	return config + fmt.Sprintf("cluster {name: test, listen: 127.0.0.1:%d, routes: [%s]}\n", routes[i], strings.Join(urls, ", "))
}

// Servers is a JetStream cluster, or one lone server. One goroutine starts and
// kills them.
type Servers struct {
	URLs []string

	t       testing.TB
	program string
	servers []*server
}

type server struct {
	dir     string
	process *testbed.Process
}

// Start starts n servers, which end with the test. Lines of config follow the
// defaults. It does not wait for JetStream to elect its leader.
func Start(t testing.TB, n int, config ...string) *Servers {
	t.Helper()
	program, err := Program()
	s := &Servers{t: t, program: program, URLs: make([]string, n)}
	s.must(err)
	for range n {
		s.servers = append(s.servers, &server{dir: t.TempDir()})
	}
	killAll := func() {
		for i := range n {
			s.Kill(i)
		}
	}
	t.Cleanup(killAll)
	for range 5 { // Another test may take a port first.
		killAll()
		ports, routes, started := make([]int, n), make([]int, n), true
		for i := range n {
			ports[i], routes[i] = testbed.FreePort(t), testbed.FreePort(t)
		}
		for i, one := range s.servers {
			s.must(os.WriteFile(filepath.Join(one.dir, "nats.conf"), []byte(Config(i, ports, routes)+strings.Join(config, "\n")), 0o600))
			s.URLs[i], started = fmt.Sprint("nats://127.0.0.1:", ports[i]), started && s.start(i)
		}
		if started {
			return s
		}
	}
	t.Fatalf("nats-server did not start:\n%s", s.Log(0))
	return nil
}

// Restart starts server i again after Kill, with what it had stored.
func (s *Servers) Restart(i int) {
	s.t.Helper()
	testbed.Eventually(s.t, "nats-server to get its ports back", func() bool { return s.start(i) })
}

func (s *Servers) start(i int) (running bool) {
	s.t.Helper()
	one := s.servers[i]
	cmd := exec.CommandContext(context.Background(), s.program, "-c", "nats.conf")
	cmd.Dir = one.dir
	one.process, running = testbed.StartServer(s.t, cmd, filepath.Join(one.dir, "log"), func(log string) bool {
		return strings.Contains(log, "Server is ready") && (len(s.servers) == 1 || strings.Contains(log, "Listening for route"))
	})
	return running
}

// Kill is kill -9, and returns once server i has gone.
func (s *Servers) Kill(i int) { s.servers[i].process.End(os.Kill) }

// PID is that of server i's last start.
func (s *Servers) PID(i int) int { return s.servers[i].process.Pid }

// Log is what server i has written since its last start.
func (s *Servers) Log(i int) string { return testbed.ReadLog(filepath.Join(s.servers[i].dir, "log")) }

func (s *Servers) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}
