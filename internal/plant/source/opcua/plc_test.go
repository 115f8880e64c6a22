package opcua_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"sluice/internal/testing/testbed"
)

func TestMain(m *testing.M) { os.Exit(testbed.WithBinary(m)) }

// plc is testdata/server.js, an OPC UA server on node-opcua.
type plc struct {
	address, certificate string

	mu       sync.Mutex
	stdin    io.Writer
	logPath  string
	commands int
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func startPLC(t *testing.T, options map[string]any) *plc {
	t.Helper()
	cache, err := os.UserCacheDir()
	must(t, err)
	modules := filepath.Join(cache, "sluice", "opcua", "node_modules")
	_, err = os.Stat(filepath.Join(modules, "node-opcua"))
	if err != nil {
		testbed.Lacks(t, "node-opcua is not in %s; .ci/run installs it", modules)
	}
	dir, port := t.TempDir(), strconv.Itoa(testbed.FreePort(t))
	p := &plc{address: "127.0.0.1:" + port, logPath: filepath.Join(dir, "log")}
	cmd := exec.Command(testbed.Program(t, "node"), "testdata/server.js", dir, port)
	cmd.Env = append(os.Environ(), "NODE_PATH="+modules, "HOME="+dir, "XDG_CONFIG_HOME="+dir)
	p.stdin, err = cmd.StdinPipe()
	must(t, err)
	process, running := testbed.StartServer(t, cmd, p.logPath, func(log string) bool { return strings.Contains(log, "ready\n") })
	t.Cleanup(func() {
		process.End(os.Kill)
		if t.Failed() {
			log := regexp.MustCompile(`.*maxChunkCount.*\n`).ReplaceAllString(testbed.ReadLog(p.logPath), "")
			t.Logf("the end of the server's log:\n%s", log[max(0, len(log)-2000):])
		}
	})
	if !running {
		t.Fatal("node-opcua did not start")
	}
	must(t, json.Unmarshal([]byte(p.do(t, "start", options)), &p.certificate))
	return p
}

// do runs one of the script's commands, and gives its result as JSON.
func (p *plc) do(t *testing.T, command ...any) (result string) {
	t.Helper()
	p.mu.Lock()
	defer p.mu.Unlock()
	must(t, json.NewEncoder(p.stdin).Encode(command))
	p.commands++
	testbed.Eventually(t, fmt.Sprint("the server to ", command), func() (done bool) {
		_, rest, _ := strings.Cut(testbed.ReadLog(p.logPath), fmt.Sprintf("done %d ", p.commands))
		result, _, done = strings.Cut(rest, "\n")
		return done
	})
	return result
}

// link is a network to a server that can go dead without closing a connection.
type link struct {
	address string
	// generation is odd while the link is dead. A connection works only in the generation that it was made in.
	generation atomic.Int64
}

func newLink(t *testing.T, to string) *link {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	l := &link{address: listener.Addr().String()}
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			far, err := net.Dial("tcp", to)
			if err != nil {
				_ = near.Close()
				continue
			}
			made := l.generation.Load()
			go l.carry(made, near, far)
			go l.carry(made, far, near)
		}
	}()
	return l
}

func (l *link) carry(made int64, from, to net.Conn) {
	defer from.Close()
	buffer := make([]byte, 1<<16)
	for {
		n, err := from.Read(buffer)
		works := made%2 == 0 && l.generation.Load() == made
		if works {
			_, _ = to.Write(buffer[:n])
		}
		if err != nil {
			if works {
				_ = to.Close()
			}
			return
		}
	}
}

func (l *link) toggle() { l.generation.Add(1) }
