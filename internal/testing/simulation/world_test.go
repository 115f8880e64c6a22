//go:build linux

package simulation

import (
	"context"
	"database/sql"
	"fmt"
	"maps"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"sluice/internal/engine"
	"sluice/internal/storage/log"
)

const (
	// idleTime is longer than any timer in the config or in the store, and in delivery but for the usual progressLag.
	idleTime = 300 * time.Millisecond
	// stuckTime is how long a life may do nothing though work is left.
	stuckTime = 30 * time.Second
	pollTime  = 10 * time.Millisecond
)

// world is all that outlasts a crash: the disk, the peer, and what services were given.
type world struct {
	t        *testing.T
	vfs      *vfs
	plan     plan
	dir      string
	listener net.Listener
	running  sync.WaitGroup
	// fate draws the crashes. It is apart from dice, whose order of use varies.
	fate  *rand.Rand
	lives int
	// edits counts those of the output's path, and killed means that the last crash was a kill.
	edits   int
	killed  bool
	history []string
	figures figures

	mu   sync.Mutex
	dice *rand.Rand
	life *life
	disk *disk
	// sessions are by client id, and listening means that the subscriber has its SUBACK.
	sessions  map[string]*session
	listening bool
	// messages is how many were published. They are numbered from 1.
	messages int
	// results has what took effect at each service, in order, and offered what the
	// Go service was given under each id.
	results map[string][]result
	offered map[string]string
	hooked  map[string]bool
	// readings counts those of the device that were acknowledged, and changed has the events that came.
	readings int
	changed  map[firing]bool
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newWorld(t *testing.T, seed uint64) *world {
	w := &world{
		t: t, vfs: theVFS(), fate: rand.New(rand.NewPCG(seed, 1)), dice: rand.New(rand.NewPCG(seed, 2)), disk: newDisk(), figures: figures{},
		sessions: map[string]*session{}, results: map[string][]result{}, offered: map[string]string{}, hooked: map[string]bool{},
		changed: map[firing]bool{},
	}
	var err error
	w.dir, err = filepath.EvalSymlinks(t.TempDir())
	must(t, err)
	w.listener, err = net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { _ = w.listener.Close() })
	return w
}

// simulate crashes Sluice a number of times, lets it finish its work, and checks the outcome.
func simulate(t *testing.T, seed uint64, crashes int) figures {
	w := newWorld(t, seed)
	if w.plan = newPlan(w.fate); w.plan.ownDatabase {
		w.makeDatabase()
	}
	var accepting sync.WaitGroup
	defer func() {
		// The port stays ours for as long as any life might dial it.
		w.running.Wait()
		_ = w.listener.Close()
		accepting.Wait()
		if t.Failed() {
			t.Logf("to try again: go test ./internal/testing/simulation -seed %d -repeat 20\n%s%s",
				seed, w.life.text, strings.Join(w.history, "\n"))
		}
	}()
	accepting.Go(func() { w.accept(&accepting) })
	if w.plan.device {
		w.addDevice()
	}
	for i := range crashes {
		w.crashOnce(i >= crashes/2)
	}
	w.finish()
	return w.figures
}

// makeDatabase gives the sql service a database as another program leaves it.
func (w *world) makeDatabase() {
	name := filepath.Join(w.dir, "own.db")
	db, err := sql.Open("sqlite", name+"?_pragma=synchronous(OFF)")
	must(w.t, err)
	_, err = db.Exec(`CREATE TABLE results ("by" TEXT, n TEXT, id TEXT)`)
	must(w.t, err)
	must(w.t, db.Close())
	data, err := os.ReadFile(name)
	must(w.t, err)
	w.disk.open(sqlFile, databaseSector).change(0, data)
	w.disk.cutPower(w.dice, 1)
}

// drawCrash picks a boundary that the plan comes to, and one of its first edges.
func (w *world) drawCrash() (at boundary, fuse int) {
	reach := map[boundary]int{
		storeWrite: 300, storeSync: 60, acknowledgement: 60, publication: 40,
		fileWrite: 12, fileSync: 6, fileName: 12, sqlWrite: 60, sqlSync: 16, call: 24,
	}
	choices := []boundary{storeWrite, storeSync, storeSync, storeSync, acknowledgement, acknowledgement}
	for _, of := range []struct {
		service string
		at      []boundary
	}{
		{"archive", []boundary{fileWrite, fileSync, fileName}}, {"db", []boundary{sqlWrite, sqlSync}},
		{"out", []boundary{publication, publication}}, {"hook", []boundary{call}},
	} {
		if w.plan.uses(of.service) {
			choices = append(choices, of.at...)
		}
	}
	if at = oneOf(w.fate, choices...); w.killed && w.fate.IntN(3) == 0 {
		// A kill leaves writes that are seen but not synced. What is done on the
		// strength of those shows only if the next crash comes before a sync.
		return at, 1 + w.fate.IntN(4)
	}
	return at, 1 + w.fate.IntN(reach[at])
}

func (w *world) crashOnce(mended bool) {
	at, fuse := w.drawCrash()
	replayAt, powerCut, keep := w.fate.IntN(8), w.fate.Float64() < w.plan.powerCuts, oneOf(w.fate, 0, 0, 0.5, 0.9, 0.99, 1)
	l := w.newLife(at, fuse, 24, mended)
	func() {
		defer l.bury()
		l.start()
		rests, stuck := l.stalled(idleTime), l.stalled(stuckTime)
		for polls := 0; l.engine != nil && (!rests() || !l.acknowledged()); polls++ {
			if stuck() {
				w.t.Fatalf("%s takes no more messages: %+v", l.name, l.engine.Status().Triggers)
			}
			if w.plan.device && polls > 0 && polls <= readingsPerLife {
				l.report()
			}
			if polls == replayAt {
				l.replay()
			}
			select {
			case <-l.crashed:
				return
			case <-time.After(pollTime << min(polls/4, 2)):
			}
		}
	}()

	w.mu.Lock()
	defer w.mu.Unlock()
	kind := "kill"
	if w.killed = !powerCut; powerCut {
		kind = fmt.Sprintf("power cut that keeps %v", keep)
		w.figures["power cuts"]++
		w.figures["power cuts that lost data"] += min(1, w.disk.cutPower(w.dice, keep))
	}
	w.figures["crashes"]++
	w.figures["crashes at: "+string(l.at)]++
	w.history = append(w.history, fmt.Sprintf("%s: %s, at %s (edge %d), after message %d", l.name, kind, l.at, fuse, w.messages))
	if w.plan.meddling {
		w.meddle()
	}
}

// meddle does to the output what an operator or logrotate may do while Sluice is down.
func (w *world) meddle() {
	switch w.fate.IntN(4) {
	case 0:
		w.edits++
		w.history = append(w.history, "a fixed path is edited")
	case 1:
		for _, name := range slices.Sorted(maps.Keys(w.disk.names)) {
			if filepath.Ext(name) == ".jsonl" {
				w.disk.move(name, fmt.Sprint(name, ".", w.lives))
			}
		}
		w.history = append(w.history, "the output is renamed")
	}
}

// untilCrash gives a context that ends with the life.
func (l *life) untilCrash() (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(context.Background())
	go func() {
		select {
		case <-l.crashed:
			cancel()
		case <-ctx.Done():
		}
	}()
	return ctx, cancel
}

// replay replays all dead letters, as an operator would.
func (l *life) replay() {
	ctx, cancel := l.untilCrash()
	defer cancel()
	replayed, err := l.engine.Replay(ctx, log.Query{}, "")
	l.do(func() {
		if l.figures["dead letters replayed"] += replayed.Replayed; err != nil {
			l.t.Errorf("%s cannot replay: %v", l.name, err)
		}
	})
}

// finish lets a last life do all that is left and stop, cuts the power, and checks.
func (w *world) finish() {
	l := w.newLife("", 0, cycle-w.messages%cycle, true)
	defer l.bury()
	l.start()
	var status engine.Status
	for stalled := l.stalled(stuckTime); ; time.Sleep(2 * pollTime) {
		acknowledged := l.acknowledged()
		if status = l.engine.Status(); acknowledged && l.settled(&status) {
			break
		}
		if stalled() {
			w.t.Errorf("the work is not done, and nothing moves: %+v", status.Triggers)
			break
		}
	}
	l.stop()
	<-l.stopped
	l.do(func() {
		l.crash(idle)
		w.disk.cutPower(w.dice, 0)
	})
	w.check(&status)
}

// settled reports whether nothing is under way. It replays any dead letters.
func (l *life) settled(status *engine.Status) bool {
	for _, t := range status.Triggers {
		if t.Dead > 0 {
			l.replay()
			return false
		}
		for _, d := range t.Services {
			if d.Pending+d.Dead > 0 {
				return false
			}
		}
		if t.Backlog+t.Buffered > 0 {
			return false
		}
	}
	var published int
	l.do(func() { published = len(l.results["out"]) })
	return published >= int(status.Services["out"].Delivered) && len(l.missingChanges()) == 0
}
