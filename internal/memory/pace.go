package memory

import (
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// By default the heap grows to twice its live size before it is collected, which pays for the
// work of a collection. Plain bytes, such as packed keys and tables, are no such work. So a heap
// that is mostly those grows only by twice its other part, but by at least leastGrowth.
const (
	usualPercent, leastPercent = 100, 10
	leastGrowth                = 24 << 20
)

// pace adjusts the collector, which is at percent, after each collection from now on.
func pace(percent int) {
	runtime.AddCleanup(new([64]byte), func(percent int) {
		samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/heap:bytes"}}
		metrics.Read(samples)
		next := percentFor(samples[0].Value.Uint64(), samples[1].Value.Uint64())
		if next != percent {
			debug.SetGCPercent(next)
		}
		pace(next)
	}, percent)
}

// percentFor takes the live bytes of the heap, and those of them that may hold pointers.
func percentFor(live, scanned uint64) int {
	percent := 100 * max(2*scanned, leastGrowth) / max(live, 1)
	return int(min(max(percent, leastPercent), usualPercent))
}
