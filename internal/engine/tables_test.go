package engine_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"sluice/internal/engine"
)

func TestATriggerWaitsForItsTableAndFeedsEachServiceItsOwnCalls(t *testing.T) {
	t.Parallel()
	const config = `
tables: {assets: {file: assets.csv, key: id}}
services: {out: {go: {}}, odd: {file: {path: odd.txt}}}
triggers:
  lines:
    topic: a
    decode: integer
    stages:
      - send: {to: odd, when: value % 2 == 1}
      - map: tables.assets[value].line ?? "unknown"
    service: out`
	s := newSite(t, "")
	s.start(local + config)
	s.publish("local", "a", "1", "2", "3")
	s.await("lines", "the reason", func(t engine.TriggerStatus) bool {
		return t.Backlog == 3 && strings.Contains(t.Error, "first copy of table assets")
	})
	check(t, os.WriteFile(filepath.Join(s.dir, "assets.csv"), []byte("id,line\n1,north\n2,south\n"), 0o600))
	s.expect("north", "south", "unknown")
	s.await("lines", "each service's calls", func(t engine.TriggerStatus) bool {
		return t.State && t.Services["odd"].Delivered == 2 && t.Services["odd"].Pending == 0 && t.Services["out"].Delivered == 3
	})

	check(t, os.Remove(filepath.Join(s.dir, "assets.csv")))
	s.start(local + config)
	s.publish("local", "a", "2")
	s.expect("north", "south", "unknown", "south")
	if status := s.Status().Tables["assets"]; status.State || status.Rows != 2 {
		t.Errorf("the table's status is %+v", status)
	}
}
