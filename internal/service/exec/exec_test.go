//go:build unix

package exec

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"sluice/internal/message"
	"sluice/internal/mqtt"
	"sluice/internal/service"
	"sluice/internal/service/servicetest"
	"sluice/internal/testing/testbed"
)

// script is a service that runs a shell script, and what it has replied.
type script struct {
	service.Service
	*servicetest.Stream
	dir     string
	replies []string
}

func newScript(t *testing.T, yaml, text string) *script {
	t.Helper()
	s := &script{dir: t.TempDir()}
	if err := os.WriteFile(filepath.Join(s.dir, "script"), []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	c := servicetest.Configure[Config](t, s.dir, yaml)
	s.Stream = servicetest.NewStream("hot", 35, c.Placeholders())
	s.Service = servicetest.Closing(t, New(c, func(_ context.Context, _ *message.Call, response []byte) error {
		s.replies = append(s.replies, string(response))
		return nil
	}))
	return s
}

func (s *script) expect(t *testing.T, want string) {
	t.Helper()
	if got := strings.Join(s.replies, "|"); got != want {
		t.Errorf("got %.200q, want %.200q", got, want)
	}
}

const (
	once       = `command: [sh, script]`
	persisting = `{command: [sh, script], persistent: true}`
)

func TestArgumentStaysOneLiteral(t *testing.T) {
	t.Parallel()
	s := newScript(t, `command: [sh, script, "{{ value }}"]`, `printf '%s:%s:' $# "$1"; cat`)
	rejected := servicetest.Drain(t, s, s.Calls(t, `"a b;$(c)"`, `"a\u0000"`, `"`+strings.Repeat("x", 4<<20)+`"`))
	s.expect(t, "1:a b;$(c):a b;$(c)")
	if len(rejected) != 2 {
		t.Errorf("%d rejected", len(rejected))
	}
}

func TestEnvironment(t *testing.T) {
	t.Setenv("MSG_CALL_OURS", "leaked")
	t.Setenv("SLUICE_TOKEN", "leaked")
	s := newScript(t, `{command: [sh, script], env: {SITE: north}}`,
		`printf %s "$SLUICE_ID $SLUICE_TOPIC $SITE $MSG_CALL_LINE_NO $MSG_CALL_MQTT_CONTENTTYPE$MSG_CALL_OURS$SLUICE_TOKEN"`)
	calls := s.Calls(t, "1")
	calls[0].Message.Props = mqtt.Properties{}.AddUser("line-no", "7").AddText(mqtt.ContentType, "a/b").AddBytes(mqtt.CorrelationData, []byte{0})
	servicetest.Deliver(t, s, calls)
	s.expect(t, "z-1 plant/a north 7 a/b")
}

func TestExitIsAFaultWithStandardError(t *testing.T) {
	t.Parallel()
	for _, mode := range []string{"false", "true"} {
		s := newScript(t, `{command: [sh, script], env: {KEY: hush-hush}, persistent: `+mode+`}`, `head -c 100000 /dev/zero >&2; echo "bad key $KEY" >&2; exit 3`)
		servicetest.Failed(t, servicetest.Try(t, s, s.Calls(t, "1")).Err, message.IsFault, "exit status 3", "bad key ***")
	}
}

func TestProgramThatCannotStartIsAnOutage(t *testing.T) {
	t.Parallel()
	for yaml, want := range map[string]string{
		`command: ./script`: "chmod +x", `command: ./absent`: "check command", `{command: no-such-program, persistent: true}`: "write ./",
	} {
		s := newScript(t, yaml, "")
		servicetest.Failed(t, servicetest.Try(t, s, s.Calls(t, "1")).Err, message.IsOutage, want)
	}
}

// expiring is a context whose time is up when the test says so.
type expiring struct{ context.Context }

func (e expiring) Err() error {
	if e.Context.Err() != nil {
		return context.DeadlineExceeded
	}
	return nil
}

// watch gives the reader of a pipe named alive, which ends once all who opened it have.
func (s *script) watch(t *testing.T) (opened <-chan *os.File) {
	t.Helper()
	path, result := filepath.Join(s.dir, "alive"), make(chan *os.File, 1)
	if err := syscall.Mkfifo(path, 0o600); err != nil {
		t.Fatal(err)
	}
	go func() {
		f, _ := os.Open(path)
		result <- f
	}()
	return result
}

func awaitEnd(t *testing.T, alive *os.File) (said string) {
	t.Helper()
	defer alive.Close()
	ended := make(chan []byte)
	go func() {
		data, _ := io.ReadAll(alive)
		ended <- data
	}()
	return string(testbed.Receive(t, "the process group to end", ended))
}

func TestTimeOutEndsTheWholeGroup(t *testing.T) {
	t.Parallel()
	for _, yaml := range []string{once, persisting} {
		s := newScript(t, yaml, `sleep 60 >alive & wait`)
		opened, calls, reports := s.watch(t), s.Calls(t, "1"), make(chan message.Report)
		ctx, expire := context.WithCancel(t.Context())
		go func() { reports <- s.Deliver(expiring{ctx}, calls) }()
		alive := testbed.Receive(t, "the child to start", opened)
		expire()
		servicetest.Failed(t, testbed.Receive(t, "the report", reports).Err, message.IsFault, "raise timeout")
		awaitEnd(t, alive)
	}
}

// It waits for any child of this process, so it cannot run in parallel.
func TestNoZombie(t *testing.T) {
	s := newScript(t, once, `exec sleep 60`)
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if s.Deliver(ctx, s.Calls(t, "1")).Err == nil {
		t.Error("it succeeded")
	}
	if pid, err := syscall.Wait4(-1, nil, syscall.WNOHANG, nil); !errors.Is(err, syscall.ECHILD) {
		t.Errorf("a child is left: %d, %v", pid, err)
	}
}

func TestChildThatHoldsTheOutputDoesNotHoldTheCall(t *testing.T) {
	t.Parallel()
	s := newScript(t, once, `exec 3>alive; sleep 60 & printf done`)
	opened := s.watch(t)
	servicetest.Deliver(t, s, s.Calls(t, "1"))
	s.expect(t, "done")
	awaitEnd(t, testbed.Receive(t, "the child to start", opened))
}

func TestPersistent(t *testing.T) {
	t.Parallel()
	s := newScript(t, persisting, `n=0
		while read -r line; do
			n=$((n+1))
			case $line in
			'"refuse"') echo '{"error":"not today"}';;
			'"chat"') echo hello;;
			'"die"') exit 0;;
			*) printf '[%s,%s]\n' $n "$line";;
			esac
		done`)
	servicetest.Deliver(t, s, s.Calls(t, `{"a":1}`, `"x\ny"`))
	for _, c := range [][2]string{{`"refuse"`, "not today"}, {`"chat"`, `"hello", which is not JSON`}, {`"die"`, "no answer"}} {
		servicetest.Failed(t, servicetest.Try(t, s, s.Calls(t, c[0])).Err, message.IsFault, c[1])
		servicetest.Deliver(t, s, s.Calls(t, `0`))
	}
	s.expect(t, `[1,{"a":1}]|[2,"x\ny"]|[4,0]|[1,0]|[1,0]`)
}

func TestPersistentLineLongerThanAPipe(t *testing.T) {
	t.Parallel()
	s, long := newScript(t, `{command: cat, persistent: true}`, ""), `"`+strings.Repeat("x", 1<<20)+`"`
	servicetest.Deliver(t, s, s.Calls(t, long))
	s.expect(t, long)
}

func TestCloseLetsAPersistentProcessFinish(t *testing.T) {
	t.Parallel()
	s := newScript(t, persisting, `exec 3>alive; cat; printf bye >&3`)
	opened := s.watch(t)
	servicetest.Deliver(t, s, s.Calls(t, "1"))
	if err := s.Close(); err != nil {
		t.Fatal(err)
	}
	if said := awaitEnd(t, testbed.Receive(t, "the process", opened)); said != "bye" {
		t.Errorf("it said %q", said)
	}
}

func TestCheck(t *testing.T) {
	t.Parallel()
	servicetest.Refuses[Config](t, map[string]string{
		`command: []`:                 "command",
		`command: echo hi`:            "no shell",
		`command: ["./{{ topic }}"]`:  "may not choose",
		`command: [a, "{{ nope }}"]`:  "nope",
		`{command: a, env: {a=b: c}}`: "environment variable",

		`command: [sh, -c, "echo {{ topic }}"]`:           "the shell would run",
		`command: [a.BAT, "{{ topic }}"]`:                 "batch file",
		`{command: [a, "{{ topic }}"], persistent: true}`: "starts once",

		`command: [sh, -ce, "echo {{ topic }}"]`:                         "the shell would run",
		`command: [bash, -c, --, "echo {{ topic }}"]`:                    "the shell would run",
		`command: [sudo, /bin/bash, -o, errexit, -c, "{{ topic }}"]`:     "the shell would run",
		`command: [python3.12, -c, "print('{{ topic }}')"]`:              "python3.12 would run",
		`command: [node, -e, "{{ topic }}"]`:                             "node would run",
		`command: [CMD.EXE, /C, echo, "{{ topic }}"]`:                    "cmd would run",
		`command: [pwsh, -NoProfile, -Command, Get-Item, "{{ topic }}"]`: "pwsh would run",
	})
	for _, command := range []string{
		`[sh, -c, 'echo "$1"', sh, "{{ topic }}"]`, `[sh, -c, 'echo "$0"', "{{ topic }}"]`, `[sh, job.sh, -c, "{{ topic }}"]`,
		`[python3, job.py, -c, "{{ topic }}"]`, `[python3, -c, "import sys", "{{ topic }}"]`, `[grep, -c, "{{ topic }}"]`,
		`[pwsh, -File, job.ps1, "{{ topic }}"]`,
	} {
		servicetest.Configure[Config](t, "", "command: "+command)
	}
}

func TestAMessageCannotPassAnOption(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		command, value string
		rejected       bool
	}{
		{`[rm, "{{ value }}"]`, `"-rf"`, true},
		{`[rm, -f, "{{ value }}.txt"]`, `"-"`, true},
		{`[rm, "{{ value }}"]`, `"-inf"`, true},
		{`[set, "{{ value }}"]`, `-2.5`, false},
		{`[rm, --, "{{ value }}"]`, `"-rf"`, false},
		{`[rm, "--name={{ value }}"]`, `"-rf"`, false},
		{`[rm, "{{ raw(value) }}"]`, `"-rf"`, false},
		{`[sh, -c, 'echo "$1"', sh, "{{ value }}"]`, `"-rf"`, false},
	} {
		config := servicetest.Configure[Config](t, t.TempDir(), "command: "+c.command)
		_, err := config.Prepare(&servicetest.NewStream("s", 1, config.Placeholders()).Calls(t, c.value)[0])
		if (err != nil) != c.rejected {
			t.Errorf("%s with %s: %v", c.command, c.value, err)
		}
	}
}
