package connection

import (
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	mochi "github.com/mochi-mqtt/server/v2"
	"github.com/mochi-mqtt/server/v2/listeners"
	"github.com/mochi-mqtt/server/v2/packets"

	"sluice/internal/testing/natstest"
	"sluice/internal/testing/testbed"
)

var (
	slowBrokers = flag.String("brokers", "", "further brokers for TestConformance, from Debian's packages: rabbitmq,activemq")
	aedesDir    = flag.String("aedes", "", "a folder in which `npm install aedes` was run, for TestConformance")
)

// server is a real broker on loopback, which ends with the test.
type server struct {
	addr string
	// restart stops it cleanly and starts it again.
	restart func()
}

func optIn(t *testing.T, name string) {
	if !slices.Contains(strings.Split(*slowBrokers, ","), name) {
		t.Skipf("it is slow to start; run with -brokers %s", name)
	}
}

func loopback(port int) string { return fmt.Sprint("127.0.0.1:", port) }

func startMosquitto(t *testing.T) server {
	m := testbed.StartMosquitto(t)
	return server{m.Addr, m.Restart}
}

func startNATS(t *testing.T) server {
	addr := loopback(testbed.FreePort(t))
	s := natstest.Start(t, 1, fmt.Sprintf(`mqtt {listen: %q, ack_wait: "1s"}`, addr))
	return server{addr, func() {
		s.Kill(0)
		s.Restart(0)
	}}
}

// admitAll is a hook without which mochi refuses every client.
type admitAll struct{ mochi.HookBase }

func (*admitAll) Provides(b byte) bool {
	return b == mochi.OnConnectAuthenticate || b == mochi.OnACLCheck
}
func (*admitAll) OnConnectAuthenticate(*mochi.Client, packets.Packet) bool { return true }
func (*admitAll) OnACLCheck(*mochi.Client, string, bool) bool              { return true }

func startMochi(t *testing.T) server {
	var s *mochi.Server
	addr := "127.0.0.1:0"
	start := func() bool {
		s = mochi.New(&mochi.Options{Logger: slog.New(slog.DiscardHandler)})
		listener := listeners.NewTCP(listeners.Config{ID: "tcp", Address: addr})
		if errors.Join(s.AddHook(new(admitAll), nil), s.AddListener(listener)) != nil {
			return false
		}
		addr = listener.Address()
		return s.Serve() == nil
	}
	testbed.Eventually(t, "mochi to start", start)
	t.Cleanup(func() { _ = s.Close() })
	return server{addr, func() {
		_ = s.Close()
		testbed.Eventually(t, "mochi to get its port back", start)
	}}
}

// startProgram runs a broker in a new folder with these files, until it accepts on addr.
func startProgram(t *testing.T, addr string, files map[string]string, command func(dir string) *exec.Cmd) server {
	dir := t.TempDir()
	for name, text := range files {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	var process *testbed.Process
	start := func() {
		cmd, logPath := command(dir), filepath.Join(dir, "output")
		cmd.Dir = dir
		process, _ = testbed.StartServer(t, cmd, logPath, func(string) bool { return true })
		for deadline := time.Now().Add(6 * testbed.Patience); ; time.Sleep(100 * time.Millisecond) {
			if conn, err := net.Dial("tcp", addr); err == nil {
				_ = conn.Close()
				return
			} else if time.Now().After(deadline) {
				t.Fatalf("%s did not start:\n%s", cmd.Path, testbed.ReadLog(logPath))
			}
		}
	}
	t.Cleanup(func() { process.End(syscall.SIGTERM) })
	start()
	return server{addr, func() {
		process.End(syscall.SIGTERM)
		start()
	}}
}

func startAedes(t *testing.T) server {
	if *aedesDir == "" {
		t.Skip("run with -aedes FOLDER")
	}
	node, port := testbed.Program(t, "node"), testbed.FreePort(t)
	script := fmt.Sprintf(`import {createServer} from "node:net"
import {Aedes} from %q
createServer((await Aedes.createBroker()).handle).listen(%d, "127.0.0.1")`, filepath.Join(*aedesDir, "node_modules/aedes/aedes.js"), port)
	return startProgram(t, loopback(port), map[string]string{"broker.mjs": script}, func(string) *exec.Cmd {
		return exec.Command(node, "broker.mjs")
	})
}

func startRabbitMQ(t *testing.T) server {
	optIn(t, "rabbitmq")
	// The rabbitmq-server on Debian's PATH changes user and uses the system's folders.
	program, addr := testbed.Program(t, "/usr/lib/rabbitmq/bin/rabbitmq-server"), loopback(testbed.FreePort(t))
	epmdPort := fmt.Sprint(testbed.FreePort(t))
	epmd := exec.Command(testbed.Program(t, "epmd"), "-address", "127.0.0.1", "-port", epmdPort)
	names, _ := testbed.StartServer(t, epmd, filepath.Join(t.TempDir(), "output"), func(string) bool { return true })
	t.Cleanup(func() { names.End(os.Kill) })
	files := map[string]string{
		"rabbitmq.conf": "listeners.tcp = none\ndistribution.listener.interface = 127.0.0.1\nmqtt.listeners.tcp.default = " + addr + "\n",
		"plugins":       "[rabbitmq_mqtt].",
	}
	return startProgram(t, addr, files, func(dir string) *exec.Cmd {
		cmd := exec.Command(program)
		cmd.Env = append(os.Environ(), "HOME="+dir, "ERL_EPMD_PORT="+epmdPort, "RABBITMQ_NODENAME=test@localhost",
			fmt.Sprint("RABBITMQ_DIST_PORT=", testbed.FreePort(t)), "RABBITMQ_MNESIA_BASE="+dir, "RABBITMQ_LOG_BASE="+dir,
			"RABBITMQ_CONFIG_FILE="+dir+"/rabbitmq.conf", "RABBITMQ_ENABLED_PLUGINS_FILE="+dir+"/plugins")
		return cmd
	})
}

func startActiveMQ(t *testing.T) server {
	optIn(t, "activemq")
	java, addr := testbed.Program(t, "java"), loopback(testbed.FreePort(t))
	return startProgram(t, addr, nil, func(dir string) *exec.Cmd {
		return exec.Command(java, "-XX:TieredStopAtLevel=1", "-Dactivemq.home=/usr/share/activemq", "-Dactivemq.base="+dir,
			"-Dactivemq.classpath=/usr/share/java/mqtt-client.jar", // from libmqtt-client-java
			"-jar", "/usr/share/activemq/bin/activemq.jar", "start", "broker:(mqtt://"+addr+")?useJmx=false")
	})
}
