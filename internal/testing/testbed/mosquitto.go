package testbed

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
)

// Mosquitto is a real broker on 127.0.0.1 that ends with the test.
type Mosquitto struct {
	Port int
	// Addr is host:port, and URL is mqtt://host:port.
	Addr, URL string
	// Config holds lines that follow the defaults and the listener. A change
	// takes effect at the next Start.
	Config []string

	t       testing.TB
	program string
	dir     string
	process *Process
}

// StartMosquitto starts a broker that admits anyone, queues without limit and
// keeps its sessions across Stop. Lines of config may say otherwise.
func StartMosquitto(t testing.TB, config ...string) *Mosquitto {
	t.Helper()
	program := Program(t, "mosquitto", "/usr/sbin", "/usr/local/sbin", "/opt/homebrew/sbin")
	m := &Mosquitto{Config: config, t: t, program: program, dir: t.TempDir()}
	t.Cleanup(m.Kill)
	for range 5 { // Another test may take the port first.
		m.Port = FreePort(t)
		m.Addr = "127.0.0.1:" + strconv.Itoa(m.Port)
		m.URL = "mqtt://" + m.Addr
		if m.start() {
			return m
		}
	}
	t.Fatalf("mosquitto did not start:\n%s", m.Log())
	return nil
}

// Start starts a stopped broker again, on the same port.
func (m *Mosquitto) Start() {
	m.t.Helper()
	Eventually(m.t, "mosquitto to get its port back", m.start)
}

func (m *Mosquitto) start() (running bool) {
	m.t.Helper()
	lines := append([]string{
		// Started by root, Mosquitto would become a user who cannot read the
		// test's files. Started by anyone else, it ignores this line.
		"user root",
		"allow_anonymous true",
		"max_queued_messages 0",
		"set_tcp_nodelay true",
		"persistence true",
		"persistence_location " + m.dir + string(filepath.Separator),
		"log_dest stderr",
		fmt.Sprintf("listener %d 127.0.0.1", m.Port),
	}, m.Config...)
	config := filepath.Join(m.dir, "mosquitto.conf")
	must(m.t, os.WriteFile(config, []byte(strings.Join(lines, "\n")+"\n"), 0o600))
	m.process, running = StartServer(m.t, exec.Command(m.program, "-c", config), m.logPath(), func(log string) bool {
		return strings.Contains(log, " running\n")
	})
	return running
}

// Stop ends the broker cleanly, so that it saves its sessions.
func (m *Mosquitto) Stop() { m.end(syscall.SIGTERM) }

// Kill ends the broker at once.
func (m *Mosquitto) Kill() { m.end(os.Kill) }

func (m *Mosquitto) end(signal os.Signal) {
	if m.process != nil {
		// Mosquitto says that it is running just before it can be told to stop.
		Eventually(m.t, "mosquitto to stop", func() bool {
			return m.process.Signal(signal) != nil
		})
		<-m.process.exited
		m.process = nil
	}
}

// Restart stops and starts the broker, which keeps its sessions.
func (m *Mosquitto) Restart() {
	m.t.Helper()
	m.Stop()
	m.Start()
}

// RestartEmpty restarts the broker without its sessions and retained messages.
func (m *Mosquitto) RestartEmpty() {
	m.t.Helper()
	m.Kill()
	if err := os.Remove(filepath.Join(m.dir, "mosquitto.db")); !errors.Is(err, fs.ErrNotExist) {
		must(m.t, err)
	}
	m.Start()
}

// Log is what the broker has written since its last start. With the config line
// "log_type all" it names every packet.
func (m *Mosquitto) Log() string { return ReadLog(m.logPath()) }

func (m *Mosquitto) logPath() string { return filepath.Join(m.dir, "mosquitto.log") }

// Pub runs mosquitto_pub against the broker, as in Pub("-t", "a", "-m", "1").
func (m *Mosquitto) Pub(args ...string) {
	m.t.Helper()
	m.client("mosquitto_pub", args)
}

// Sub runs mosquitto_sub until it has count messages, and gives its lines.
func (m *Mosquitto) Sub(count int, args ...string) []string {
	m.t.Helper()
	limits := []string{"-C", strconv.Itoa(count), "-W", strconv.Itoa(int(Patience.Seconds()))}
	return strings.Split(strings.TrimSuffix(m.client("mosquitto_sub", append(limits, args...)), "\n"), "\n")
}

func (m *Mosquitto) client(name string, args []string) string {
	m.t.Helper()
	args = append([]string{"-h", "127.0.0.1", "-p", strconv.Itoa(m.Port)}, args...)
	out, err := exec.CommandContext(m.t.Context(), Program(m.t, name), args...).CombinedOutput()
	if err != nil {
		m.t.Fatalf("%s %q: %v\n%s", name, args, err, out)
	}
	return string(out)
}
