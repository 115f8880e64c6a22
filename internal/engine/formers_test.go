package engine_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"sluice/internal/engine"
	"sluice/internal/testing/testbed"
)

func TestAFormerDatabaseIsAskedWithThePasswordThatWasSpelledOut(t *testing.T) {
	t.Parallel()
	postgres, s := testbed.StartPostgres(t), newSite(t, "")
	postgres.Query(t, "CREATE DATABASE other")
	config := func(url string) string {
		return local + fmt.Sprintf("triggers: {hot: {topic: a, decode: integer, service: db}}\n"+
			"services: {db: {sql: {url: %q, table: t}}}", url)
	}
	delivered := func(n uint64) {
		s.await("hot", "the calls", func(t engine.TriggerStatus) bool { return t.Services["db"].Delivered == n })
	}
	// The store is put back to a moment when the calls were made, and not yet known to be delivered.
	postgres.Query(t, "CREATE TABLE t (value int); CREATE TABLE sluice_cursors (wrong int)")
	s.start(config(postgres.URL))
	s.publish("local", "a", "1", "2")
	s.await("hot", "the calls", func(t engine.TriggerStatus) bool { return t.Calls == 2 })
	backup := filepath.Join(s.dir, "backup")
	check(t, s.Backup(t.Context(), backup, false))
	postgres.Query(t, "DROP TABLE sluice_cursors")
	delivered(2)
	s.stop()
	check(t, os.Rename(backup, filepath.Join(s.Config().DataDir, "sluice.db")))

	s.start(config(strings.Replace(postgres.URL, "/postgres?", "/other?", 1)))
	s.publish("local", "a", "3")
	delivered(3)
	first := postgres.Query(t, "SELECT sum(value) FROM t")
	postgres.URL = strings.Replace(postgres.URL, "/postgres?", "/other?", 1)
	if second := postgres.Query(t, "SELECT sum(value) FROM t"); first != "3" || second != "3" {
		t.Errorf("the old database sums to %s, and the new one to %s", first, second)
	}
}
