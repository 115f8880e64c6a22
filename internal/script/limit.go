package script

import (
	"fmt"
	"math"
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
	errCallDepth = fmt.Errorf("the script's calls nest deeper than the limit of %d; look for a function that keeps calling itself",
		maxCallDepth)
)

// watchdog interrupts a call that overruns. It counts ticks and does not read the
// clock, so that a paused or starved process does not turn good messages into dead letters.
type watchdog struct {
	mu      sync.Mutex
	runtime *goja.Runtime // nil between calls
	timer   *time.Timer
	// ticking means that the timer is set. A frozen runtime leaves it so between calls, which saves time.
	ticking bool
	elapsed time.Duration
	// leastHeap is the smallest live heap since the first tick. goja does not count a runtime's own memory.
	leastHeap uint64
}

func (w *watchdog) start(r *goja.Runtime) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.runtime, w.elapsed, w.leastHeap = r, 0, math.MaxUint64
	if !w.ticking {
		w.ticking, w.timer = true, time.AfterFunc(tick, w.look)
	}
}

func (w *watchdog) look() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.ticking = w.runtime != nil
	if !w.ticking {
		return
	}
	heap := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(heap)
	live := heap[0].Value.Uint64()
	w.elapsed += tick
	w.leastHeap = min(w.leastHeap, live)
	if live-w.leastHeap > maxMemory {
		w.runtime.Interrupt(errMemory)
	} else if w.elapsed >= maxTime {
		w.runtime.Interrupt(errTime)
	}
	w.timer.Reset(tick)
}

// stop ends the watch over a call. If no other call is likely to follow, it also stops the timer.
func (w *watchdog) stop(last bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.runtime = nil
	if last && w.timer.Stop() {
		w.ticking = false
	}
}
