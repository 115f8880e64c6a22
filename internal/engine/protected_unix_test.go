//go:build unix

package engine_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"sluice/internal/engine"
)

func TestAMessageCannotChooseAFileThatIsNotTheServices(t *testing.T) {
	t.Parallel()
	const text = `
include: [conf.d/*.yaml]
broker: {listen: ["mqtt://127.0.0.1:0"]}
connections:
  far: {url: "mqtts://127.0.0.1:1", enabled: false, username: u, password_file: out/password, tls: {ca: out/ca.pem}}
triggers:
  loose: {connection: local, topic: "loose/#", service: loose}
  own: {connection: local, topic: "own/#", service: own}
services:
  loose: {file: {path: "{{ topic[6:] }}", format: raw}}
  own: {file: {path: "out/{{ topic[4:] }}", format: raw}}
  rows: {sql: {url: "sqlite:out/rows.db", table: t}}
  script: {exec: {command: [./run]}}
  python: {exec: {command: [python3, out/job.py]}}
`
	s := newSite(t, "")
	at := func(name string) string { return filepath.Join(s.dir, name) }
	check(t, os.Mkdir(at("out"), 0o700))
	kept := []string{"run", "notes.txt", "out/password", "out/job.py"}
	for _, name := range append(kept, "out/earlier") {
		check(t, os.WriteFile(at(name), []byte("old\n"), 0o600))
	}
	check(t, os.Symlink("..", at("out/up")))
	check(t, os.Symlink("../conf.d/later.yaml", at("out/dangling")))
	check(t, os.Link(at("run"), at("out/twin")))

	refused := strings.Fields(`loose/run loose/RUN loose/notes.txt loose/conf.d/new.yaml loose/Conf.D/new.YAML loose/conf.d
		loose/conf.d/a.yaml/b loose/sluice.yaml loose/sluice-data/x loose/json.py loose/.profile loose/out/earlier own/password
		own/ca.pem own/job.py own/rows.db own/rows.db-wal own/up/run own/up/notes.txt own/dangling own/twin`)
	dead := len(refused)
	send := func(topics ...string) {
		t.Helper()
		for _, topic := range topics {
			s.publish("local", topic, "new")
		}
		for _, name := range []string{"loose", "own"} {
			s.await(name, "all calls to finish", func(ts engine.TriggerStatus) bool { return ts.Backlog == 0 && ts.Services[name].Pending == 0 })
		}
		if all := s.Status().Triggers; int(all["loose"].Dead+all["own"].Dead) != dead {
			t.Errorf("after %v: %d and %d dead letters, want %d in all", topics, all["loose"].Dead, all["own"].Dead, dead)
		}
	}
	s.start(text)
	s.ready()
	send(append(refused, "loose/made", "own/earlier")...)
	s.start(text)
	s.ready()
	send("loose/made")
	// A reload protects a file that the service has open.
	s.reload(text + "  later: {exec: {command: [./made]}}\n")
	dead++
	send("loose/made")

	want := map[string]string{"made": "new new", "out/earlier": "old new", "conf.d/later.yaml": "", "out/ca.pem": ""}
	for _, name := range kept {
		want[name] = "old"
	}
	for name, lines := range want {
		if got := strings.Join(s.lines(name), " "); got != lines {
			t.Errorf("%s has %q, want %q", name, got, lines)
		}
	}
}
