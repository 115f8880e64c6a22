package script

import (
	"fmt"
	"runtime/metrics"
	"sync"
	"time"

	"github.com/dop251/goja"
)

const (
	maxTime      = 2 * time.Second
	maxMemory    = 64 << 20
	maxCallDepth = 1000
	tick         = 5 * time.Millisecond
)

var (
	errTime      = fmt.Errorf("the script ran past the limit of %v; look for a loop that does not end", maxTime)
	errMemory    = fmt.Errorf("the script took more than the limit of %d MiB; look for a list or a string that keeps growing", maxMemory>>20)
	errCallDepth = fmt.Errorf("the script's calls nest deeper than the limit of %d; look for a function that keeps calling itself", maxCallDepth)
)

// watchdog interrupts a call that overruns. It counts ticks and does not read the
// clock, so that a paused or starved process does not turn good messages into dead letters.
type watchdog struct {
	runtime *goja.Runtime

	mu      sync.Mutex
	timer   *time.Timer
	stopped bool
	ticks   time.Duration
	// leastHeap is the smallest live heap since the first tick. goja does not count a runtime's own memory.
	leastHeap uint64
}

func watch(r *goja.Runtime) *watchdog {
	w := &watchdog{runtime: r, leastHeap: 1 << 62}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.timer = time.AfterFunc(tick, w.look)
	return w
}

func (w *watchdog) look() {
	heap := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(heap)
	live := heap[0].Value.Uint64()
	w.mu.Lock()
	defer w.mu.Unlock()
	w.ticks++
	w.leastHeap = min(w.leastHeap, live)
	switch {
	case w.stopped:
	case live-w.leastHeap > maxMemory:
		w.runtime.Interrupt(errMemory)
	case w.ticks*tick >= maxTime:
		w.runtime.Interrupt(errTime)
	default:
		w.timer.Reset(tick)
	}
}

func (w *watchdog) stop() {
	w.mu.Lock()
	defer w.mu.Unlock()
	// The Go runtime may keep a stopped timer for a while, and must not keep the script's memory with it.
	w.stopped, w.runtime = true, nil
	w.timer.Stop()
}
