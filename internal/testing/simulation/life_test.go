//go:build linux

package simulation

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"time"

	"sluice/internal/config"
	"sluice/internal/engine"
	"sluice/internal/service"
)

// boundary is a kind of step that the world can see, and crash Sluice before or after.
type boundary string

const (
	storeWrite      boundary = "store write"
	storeSync       boundary = "store sync"
	acknowledgement boundary = "acknowledgement"
	publication     boundary = "publication"
	fileWrite       boundary = "file write"
	fileSync        boundary = "file sync"
	fileName        boundary = "file name"
	sqlWrite        boundary = "sql write"
	sqlSync         boundary = "sql sync"
	call            boundary = "go call"
	// idle is where a life crashes that did not come to its boundary.
	idle boundary = "idle"
)

// syncTime is how long a sync takes, so that what does not wait for it overtakes it.
const syncTime = 200 * time.Microsecond

// life is one process, from its start to its crash. A goroutine cannot be killed,
// so the engine winds down afterwards, in a folder of its own. From the crash on,
// all its steps fail and nothing that it does reaches the world.
type life struct {
	*world
	name, dir string
	// text is its config.
	text    string
	mended  bool
	crashed chan struct{}
	engine  *engine.Engine
	// stop ends the engine, and stopped closes once it has.
	stop    context.CancelFunc
	stopped chan struct{}

	// The world's lock guards the rest.
	// fuse is how many more edges of steps of the kind at may pass. Each has two.
	at   boundary
	fuse int
	dead bool
	// failingSyncs is that of the plan, once the engine has been made.
	failingSyncs float64
	// steps tells whether it is still at work.
	steps int
	// allowance is how many more messages are published in this life.
	allowance int
	links     []net.Conn
}

// do runs effect on the world, and reports whether the life is still alive to.
func (l *life) do(effect func()) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.dead {
		effect()
	}
	return !l.dead
}

// step is do at a boundary: the crash may come just before effect, or just after.
func (l *life) step(at boundary, effect func()) bool {
	return l.do(func() {
		l.steps++
		if l.burn(at); !l.dead {
			effect()
			l.burn(at)
		}
	})
}

// sync reports whether n was synced, and the life is still alive.
func (l *life) sync(at boundary, n *inode) bool {
	time.Sleep(syncTime)
	failed := false
	alive := l.step(at, func() {
		if failed = at != sqlSync && l.dice.Float64() < l.failingSyncs; failed {
			l.figures["failed syncs"]++
			n.failSync()
		} else {
			n.sync()
		}
	})
	return alive && !failed
}

func (l *life) burn(at boundary) {
	if at == l.at {
		if l.fuse--; l.fuse == 0 {
			l.crash(at)
		}
	}
}

// crash ends the life. What it had sent and the peer has not read is lost.
func (l *life) crash(at boundary) {
	l.at, l.dead = at, true
	for _, s := range l.sessions {
		s.link = nil
	}
	close(l.crashed)
}

// restoredAt is the Unix time that a restored file has until it is written.
const restoredAt = 1

// restore copies the databases from the model disk to real files.
func (w *world) restore(dir string) {
	must(w.t, os.MkdirAll(filepath.Join(dir, dataDir), 0o700))
	must(w.t, os.MkdirAll(filepath.Join(dir, sqlDir), 0o700))
	for name, n := range w.disk.names {
		if !filepath.IsAbs(name) {
			must(w.t, os.WriteFile(filepath.Join(dir, name), n.data, 0o600))
			must(w.t, os.Chtimes(filepath.Join(dir, name), time.Time{}, time.Unix(restoredAt, 0)))
		}
	}
}

// newLife prepares a life that is to crash at an edge of a boundary, or never.
func (w *world) newLife(at boundary, fuse, allowance int, mended bool) *life {
	w.lives++
	l := &life{
		world: w, name: fmt.Sprint("life", w.lives), mended: mended, at: at, fuse: fuse, allowance: allowance,
		crashed: make(chan struct{}), stop: func() {}, stopped: make(chan struct{}),
	}
	l.dir, l.text = filepath.Join(w.dir, l.name), l.config()
	w.restore(l.dir)
	w.vfs.lives.Store(l.dir, l)
	w.mu.Lock()
	defer w.mu.Unlock()
	w.life = l
	return l
}

// start runs the engine, unless the crash comes while it is being made.
func (l *life) start() {
	cfg, err := config.Parse(filepath.Join(l.dir, "sluice.yaml"), []byte(l.text), config.Options{})
	must(l.t, err)
	ctx, stop := context.WithCancel(context.Background())
	l.stop = stop
	services := map[string]service.Service{"hook": hook{l}, "changes": changes{l}}
	if l.engine, err = engine.New(ctx, cfg, engine.Options{Disk: files{l}, Services: services, ProgressLag: l.plan.progressLag}); err != nil {
		close(l.stopped)
		if l.do(func() {}) {
			l.t.Fatalf("%s does not start: %v", l.name, err)
		}
		return
	}
	l.do(func() {
		if l.fuse > 0 { // The last life has a sound disk.
			l.failingSyncs = l.plan.failingSyncs
		}
	})
	if l.plan.localIn || l.plan.localOut {
		address := strings.TrimPrefix(l.engine.Status().Connections[config.Local].URL, "mqtt://")
		for id, needed := range map[string]bool{publisher: l.plan.localIn, subscriber: l.plan.localOut} {
			if needed {
				l.join(id, address)
			}
		}
	}
	go func() {
		defer close(l.stopped)
		if err := l.engine.Run(ctx); err != nil {
			l.do(func() { l.t.Errorf("%s ended with: %v", l.name, err) })
		}
	}()
}

// acknowledged reports whether all the life's messages are published and answered.
func (l *life) acknowledged() (all bool) {
	l.do(func() { all = l.allowance == 0 && l.waiting() == 0 })
	return all
}

// stalled gives a function that reports whether there was no step for patience.
func (l *life) stalled(patience time.Duration) func() bool {
	steps, since := 0, time.Now()
	return func() bool {
		l.do(func() {
			if steps != l.steps {
				steps, since = l.steps, time.Now()
			}
		})
		return time.Since(since) > patience
	}
}

// bury ends the life if it is not over, and clears it away in the background.
func (l *life) bury() {
	l.do(func() { l.crash(idle) })
	l.stop()
	for _, link := range l.links {
		hangUp(link)
	}
	l.running.Go(func() {
		<-l.stopped
		l.vfs.lives.Delete(l.dir)
		_ = os.RemoveAll(l.dir) // The test's own clean-up reports what is left.
	})
}
