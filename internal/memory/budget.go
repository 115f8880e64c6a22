// Package memory owns the process's memory budget, limits.memory. Work whose size
// is chosen by a peer reserves its memory here first, and waits while there is none.
package memory

import (
	"context"
	"math"
	"os"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"golang.org/x/sync/semaphore"
)

// Small is the largest reservation that is granted at once and not counted. So
// ordinary messages never wait behind large ones, and cost no lock.
const Small = 64 << 10

// Memory goes back to the system shrinkAfter the last release of shrinkFrom or more.
const (
	shrinkAfter = 3 * time.Second
	shrinkFrom  = 4 << 20
)

// Budget divides the limit between two pools, and leaves the rest for caches, the
// triggers' state and the garbage collector. The pools are separate because
// received messages may wait for a full backlog, which only evaluation can drain.
// The zero value has no limit.
type Budget struct {
	// Network is for packets and requests that are being read or written.
	Network Pool
	// Evaluation is for decoding and evaluating messages.
	Evaluation Pool

	pacing sync.Once
}

// SetLimit sets the bytes that the whole process should stay within; 0 is
// DefaultLimit. With collector, the garbage collector is told too, unless GOMEMLIMIT
// already does that. It gets three quarters, since it sees neither the program's
// code nor SQLite's memory.
func (b *Budget) SetLimit(bytes int64, collector bool) {
	if bytes == 0 {
		bytes = DefaultLimit()
	}
	if collector && os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(bytes / 4 * 3)
	}
	if collector && os.Getenv("GOGC") == "" {
		b.pacing.Do(func() { pace(usualPercent) })
	}
	b.Network.resize(bytes/4, collector)
	b.Evaluation.resize(bytes/4, collector)
}

// DefaultLimit is half of what the machine or the process's cgroup allows.
func DefaultLimit() int64 {
	allowed := uint64(math.MaxInt64)
	for _, source := range []memlimit.Provider{memlimit.FromSystem, memlimit.FromCgroup} {
		bytes, err := source()
		if err == nil {
			allowed = min(allowed, bytes)
		}
	}
	return int64(allowed / 2)
}

// Pool grants reservations in the order in which they were asked for. A nil or zero
// Pool has no limit. Never wait for a reservation while holding another: two
// goroutines that each hold one and wait for a second can deadlock.
type Pool struct{ current atomic.Pointer[capacity] }

type capacity struct {
	*semaphore.Weighted
	bytes int64
	// shrink returns free memory to the system once large work has ended. An idle
	// process would otherwise keep it for minutes. It is nil without the collector.
	shrink *time.Timer
}

// resize leaves existing reservations with the old capacity, where they run out.
func (p *Pool) resize(bytes int64, collector bool) {
	if p.Size() == bytes {
		return
	}
	c := &capacity{Weighted: semaphore.NewWeighted(bytes), bytes: bytes}
	if collector {
		c.shrink = time.AfterFunc(shrinkAfter, debug.FreeOSMemory)
		c.shrink.Stop()
	}
	p.current.Store(c)
}

// Size is the most that can be reserved at once.
func (p *Pool) Size() int64 {
	if p == nil || p.current.Load() == nil {
		return math.MaxInt64
	}
	return p.current.Load().bytes
}

// Reservation is memory taken from a Pool. The zero value holds none.
type Reservation struct {
	from  *capacity
	bytes int64
}

// Reserve waits until bytes are free, and fails only if ctx ends. Work that is
// larger than the pool waits for all of it, and so runs alone.
func (p *Pool) Reserve(ctx context.Context, bytes int64) (Reservation, error) {
	r := p.reservation(bytes)
	if r.from == nil {
		return r, nil
	}
	err := r.from.Acquire(ctx, r.bytes)
	if err != nil {
		return Reservation{}, err
	}
	return r, nil
}

// TryReserve is Reserve without the wait.
func (p *Pool) TryReserve(bytes int64) (Reservation, bool) {
	r := p.reservation(bytes)
	if r.from != nil && !r.from.TryAcquire(r.bytes) {
		return Reservation{}, false
	}
	return r, true
}

func (p *Pool) reservation(bytes int64) Reservation {
	if bytes <= Small || p == nil || p.current.Load() == nil {
		return Reservation{}
	}
	c := p.current.Load()
	return Reservation{from: c, bytes: min(bytes, c.bytes)}
}

// Release gives the memory back. A second call does nothing.
func (r *Reservation) Release() {
	if r.from != nil {
		r.from.Release(r.bytes)
		if r.from.shrink != nil && r.bytes >= shrinkFrom {
			r.from.shrink.Reset(shrinkAfter)
		}
	}
	*r = Reservation{}
}
