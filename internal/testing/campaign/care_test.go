//go:build linux

package campaign_test

import (
	"crypto/rand"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"sluice/internal/mqtt"
	"sluice/internal/storage/sqlite"
	"sluice/internal/testing/testbed"
)

// The services remember more calls than the restored store has made. None may
// take a new call for one of those.
func TestARestoredBackupSkipsNoCall(t *testing.T) {
	heavy(t)
	s := newSite(t, siteOptions{version: "5", perSecond: 2000})
	s.hook.down.Store(true)
	s.outside.limit.Store(math.MaxInt32)
	s.await("calls to wait", func() bool { return s.status().Services["hook"].Pending > 300 })
	before := int64(s.status().Services["hook"].Pending)
	s.sluice.Command("backup", "copy.db")
	s.outside.pause()
	last := s.outside.acknowledged.Load() + 500
	s.outside.feed(t, last)
	arrived := func() bool {
		return s.filed() == last && slices.ContainsFunc(s.cloud.all(), func(r row) bool { return r.N == last }) &&
			s.status().Services["lite"].Pending+s.status().Services["postgres"].Pending+s.status().Services["mariadb"].Pending == 0
	}
	s.await("the calls after the backup", arrived)
	s.sluice.Stop()

	must(t, os.RemoveAll(s.sluice.Data))
	must(t, os.Mkdir(s.sluice.Data, 0o700))
	must(t, os.Rename(s.path("copy.db"), filepath.Join(s.sluice.Data, sqlite.File)))
	restored := last
	last += 500
	s.outside.feed(t, last) // The broker keeps these in the session that the backup names.
	s.hook.down.Store(false)
	s.sluice.Start()
	s.await("the calls after the restore", func() bool { return arrived() && s.status().Services["hook"].Pending == 0 })
	s.sluice.Stop()

	for where, rows := range map[string][]row{
		"the file":          lines[row](t, s.path("exact.jsonl")),
		"SQLite":            table(t, "sqlite", s.path("readings.db"), "SELECT n, id FROM readings ORDER BY rowid"),
		"PostgreSQL":        table(t, "pgx", s.postgres.URL, "SELECT n, id FROM readings ORDER BY arrival"),
		"MariaDB":           s.inMariaDB(),
		"the second broker": s.cloud.all(),
	} {
		s.once(where+", less repeats,", firsts(numbers(rows)), last, func(int64) bool { return true })
	}
	// The calls that waited in the lost store alone are gone with it.
	s.gaps = []span{{before, restored}}
	s.once("the endpoint", numbers(s.hook.all()), last, func(int64) bool { return true })
}

// crashed is a Sluice that was killed with the messages 1 to n acknowledged and
// not evaluated, and a backup from before them as copy.db.
func crashed(t *testing.T, n int64) *testbed.Sluice {
	t.Helper()
	s := testbed.StartSluice(t, `
broker: {listen: ["mqtt://127.0.0.1:0"]}
triggers:
  held: {topic: in, decode: json, map: {n: value.n}, service: archive}
services: {archive: {file: {path: out.jsonl}}}`)
	s.Command("trigger", "suspend", "held")
	s.Command("backup", "copy.db")
	f, url := startFeeder(t, 1, 20_000), status(s).Connections["local"].URL
	f.url.Store(&url)
	f.feed(t, n)
	s.Kill()
	return s
}

func TestRunStartsWithAllThatWasAcknowledgedAfterATornWrite(t *testing.T) {
	t.Parallel()
	s := crashed(t, 200)
	// The next commit got as far as the middle of its first page.
	const frame = 24 + 4096
	path := filepath.Join(s.Data, sqlite.File+"-wal")
	wal := read(t, path)
	must(t, os.WriteFile(path, []byte(wal+wal[len(wal)-frame:][:frame/2]+strings.Repeat("\x00", frame)), 0o600))
	s.Start()
	s.WaitReady()
	s.Command("trigger", "resume", "held")
	testbed.Eventually(t, "the calls", func() bool { return status(s).Services["archive"].Delivered >= 200 })
	if got := numbers(lines[row](t, filepath.Join(s.Dir, "out.jsonl"))); !slices.Equal(got, upTo(200)) {
		t.Errorf("the file has %v", got)
	}
}

// starts reports whether Sluice comes up, or else waits for it to end.
func starts(t *testing.T, s *testbed.Sluice) bool {
	t.Helper()
	s.Start()
	testbed.Eventually(t, "sluice to end or start", func() bool { return !s.Running() || strings.Contains(s.Log(), "sluice is running") })
	return s.Running()
}

func TestRunRefusesAStoreThatItCannotTrustAndLeavesItAlone(t *testing.T) {
	t.Parallel()
	original := crashed(t, 200)
	db, wal := read(t, filepath.Join(original.Data, sqlite.File)), read(t, filepath.Join(original.Data, sqlite.File+"-wal"))
	backup := read(t, filepath.Join(original.Dir, "copy.db"))
	const page, formatAt = 4096, 63
	for name, c := range map[string]struct{ db, wal, want string }{
		"a newer format":                 {backup[:formatAt] + string(rune(sqlite.Format+1)) + backup[formatAt+1:], "", "has format " + strconv.Itoa(sqlite.Format+1)},
		"a page of zeros":                {backup[:2*page] + strings.Repeat("\x00", page) + backup[3*page:], "", "is damaged"},
		"a copy that broke off":          {backup[:len(backup)-page], "", "is damaged"},
		"text":                           {strings.Repeat("no database\n", 500), "", "is damaged"},
		"an emptied file, after a crash": {"", wal, "is damaged"},
		"a backup beside another's -wal": {backup, wal, "sluice.db-wal beside it"},
		"a hole in the -wal":             {db, wal[:page] + strings.Repeat("\x00", page) + wal[2*page:], "is damaged"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := testbed.NewSluice(t, "")
			files := map[string]string{filepath.Join(s.Data, sqlite.File): c.db, filepath.Join(s.Data, sqlite.File+"-wal"): c.wal}
			must(t, os.Mkdir(s.Data, 0o700))
			for path, content := range files {
				must(t, os.WriteFile(path, []byte(content), 0o600))
			}
			if starts(t, s) || !strings.Contains(s.Log(), c.want) || strings.Count(s.Log(), "\n") != 1 {
				t.Errorf("got %q, want one line with %q", s.Log(), c.want)
			}
			for path, content := range files {
				if read(t, path) != content {
					t.Errorf("%s was changed", filepath.Base(path))
				}
			}
		})
	}
}

func TestADamagedMessageHoldsItsTriggerAndIsNeverDelivered(t *testing.T) {
	t.Parallel()
	s := crashed(t, 0)
	s.Start()
	s.WaitReady()
	// It is too random to be compressed, and too large to be read at a start.
	large := make([]byte, 100_000)
	_, _ = rand.Read(large)
	client, _ := dial(t, s, mqtt.Connect{ClientID: "sender", Clean: true})
	client.tell("in", string(large), payload(1))
	s.Stop() // This leaves the whole store in one file.
	path := filepath.Join(s.Data, sqlite.File)
	db := read(t, path)
	for _, at := range []int{50_000, 50_100} { // One may lie across two pages.
		db = strings.Replace(db, string(large[at:][:16]), "a spot of damage", 1)
	}
	must(t, os.WriteFile(path, []byte(db), 0o600))
	s.Start()
	s.WaitReady()
	s.Command("trigger", "resume", "held")
	testbed.Eventually(t, "the status to say why", func() bool { return strings.Contains(status(s).Triggers["held"].Error, "is damaged") })
	if got := read(t, filepath.Join(s.Dir, "out.jsonl")); got != "" {
		t.Errorf("the file has %q", got)
	}
}
