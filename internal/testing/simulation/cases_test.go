//go:build linux

package simulation

import (
	"io"
	"path/filepath"
	"testing"

	"sluice/internal/service/servicetest"
	sqlservice "sluice/internal/service/sql"
	"sluice/internal/storage/log"
	"sluice/internal/storage/sqlite"
)

// These cases need crashes in an order that seeds seldom draw.

// live runs a part of Sluice for one life, and kills that before the part is closed.
func (w *world) live(use func(l *life) io.Closer) {
	l := w.newLife("", 0, 0, true)
	part := use(l)
	l.bury()
	_ = part.Close()
	close(l.stopped)
	w.running.Wait()
}

// killBefore has the life crash just before its next step of a kind.
func (l *life) killBefore(at boundary) { l.do(func() { l.at, l.fuse = at, 1 }) }

func TestWhatTheStoreShowsAfterAKillSurvivesAPowerCut(t *testing.T) {
	t.Run("before a sync", func(t *testing.T) {
		checkStore(t, func(l *life) { l.killBefore(storeSync) })
	})
	t.Run("after a sync that failed", func(t *testing.T) {
		checkStore(t, func(l *life) { l.do(func() { l.failingSyncs = 1 }) })
	})
}

// checkStore lets mishap spoil a commit, and looks at that after a kill and after a power cut.
func checkStore(t *testing.T, mishap func(*life)) {
	w := newWorld(t, 1)
	// records counts those of a log, once use has had it.
	records := func(use func(*life, log.Log)) (n uint64) {
		w.live(func(l *life) io.Closer {
			s, err := sqlite.Open(t.Context(), filepath.Join(l.dir, dataDir))
			must(t, err)
			outbox, err := s.Log(t.Context(), "outbox")
			must(t, err)
			use(l, outbox)
			n = outbox.Extent().Next - 1
			return s
		})
		return n
	}
	records(func(l *life, outbox log.Log) {
		mishap(l)
		_ = outbox.Append(t.Context(), log.Entry{})
	})
	look := func(*life, log.Log) {}
	shown := records(look)
	w.disk.cutPower(w.dice, 0)
	if kept := records(look); shown != 1 || kept != 1 {
		t.Errorf("the store showed %d records, and kept %d", shown, kept)
	}
}

func TestRowsThatAreReportedAsDoneSurviveAPowerCut(t *testing.T) {
	for name, c := range map[string]struct{ ownDatabase, kill bool }{
		"with a rollback journal":    {ownDatabase: true},
		"that a killed process left": {kill: true},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, 1)
			if c.ownDatabase {
				w.makeDatabase()
			}
			calls := servicetest.NewStream("plain", 1, nil).Calls(t, `{"by":"plain","n":[1],"id":"a"}`, `{"by":"plain","n":[2],"id":"b"}`)
			deliver := func(kill bool) {
				w.live(func(l *life) io.Closer {
					config := servicetest.Configure[sqlservice.Config](t, l.dir, `{url: "sqlite:`+sqlFile+`", table: results}`)
					s := sqlservice.New(config, "db", &servicetest.State{})
					if servicetest.Deliver(t, s, calls[:1]); kill {
						l.killBefore(sqlSync)
					}
					if report := s.Deliver(t.Context(), calls[1:]); (report.Err != nil) != kill {
						t.Errorf("the report is %+v", report)
					}
					return s
				})
			}
			if deliver(c.kill); c.kill {
				deliver(false)
			}
			w.disk.cutPower(w.dice, 0)
			if w.readDatabase(); len(w.results["db"]) != 2 {
				t.Errorf("the table has %v", w.results["db"])
			}
		})
	}
}
