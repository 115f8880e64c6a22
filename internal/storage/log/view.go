package log

import "sync"

const (
	// cacheBytes bounds the records that all of a backend's logs keep in memory.
	// Past it the oldest go, and a reader that still wants them asks the backend.
	// Large records may take up to largeCacheBytes, so that fewRecords are at hand.
	cacheBytes, largeCacheBytes = 1 << 20, 12 << 20
	fewRecords                  = 14
	// behindBytes is how much that one reader has passed is kept for the others.
	behindBytes = 256 << 10
	// recordOverhead is about what holding a record costs beyond its data.
	recordOverhead = 64
)

// Cache is the memory that the views of one backend share. The zero value is
// ready for use.
type Cache struct {
	// mu guards the views too.
	mu sync.Mutex
	// order lists the records by age. One that was trimmed is freed at once, but
	// counts here until its turn comes.
	order []turn
	bytes int
}

type turn struct {
	view  *View
	seq   uint64
	bytes int
}

// Tail is the end of a log.
type Tail struct {
	// Next is the sequence number of the next record.
	Next uint64
	// Total and End sum the items and the stored bytes of all records before it.
	Total uint64
	End   int64
}

// After gives the tail behind one more record.
func (t Tail) After(items, storedBytes int) Tail {
	return Tail{Next: t.Next + 1, Total: t.Total + uint64(items), End: t.End + int64(storedBytes)}
}

// View is what a backend knows of one log without asking its storage: the
// extent, and the newest records, which a reader that keeps up gets from here.
type View struct {
	cache *Cache
	tail  Tail
	// first is the oldest record that readers get, and start the bytes before it.
	first uint64
	start int64
	// kept and keptStart are the same for the archive. They follow first unless keeping is set.
	kept      uint64
	keptStart int64
	keeping   bool
	recent    []recent
	added     int64
	grown     chan struct{}
}

type recent struct {
	Record
	// start and offset are the bytes before it, as stored and in memory.
	start, offset int64
}

// View begins the view of a log whose first record follows start bytes.
func (c *Cache) View(first uint64, start int64, tail Tail) *View {
	return &View{cache: c, first: first, start: start, kept: first, keptStart: start, tail: tail}
}

// Tail gives the end of the log.
func (v *View) Tail() Tail {
	v.cache.mu.Lock()
	defer v.cache.mu.Unlock()
	return v.tail
}

// Add adds a committed record, and the tail that follows it.
func (v *View) Add(data []byte, after Tail) {
	c := v.cache
	c.mu.Lock()
	defer c.mu.Unlock()
	record := Record{Seq: after.Next - 1, Total: after.Total, Data: data}
	if record.Seq != v.tail.Next {
		v.forget(record.Seq)
	}
	v.recent, v.tail = append(v.recent, recent{record, v.tail.End, v.added}), after
	v.added += int64(record.Size())
	v.wakeReaders()
	bytes := cap(data) + 2*recordOverhead
	c.order = append(c.order, turn{v, record.Seq, bytes})
	for c.bytes += bytes; c.bytes > largeCacheBytes || c.bytes > cacheBytes && len(c.order) > fewRecords; c.order = c.order[1:] {
		c.order[0].view.forget(c.order[0].seq + 1)
		c.bytes -= c.order[0].bytes
		c.order[0].view = nil
	}
}

// AddUncached is Add for a record that readers must get from storage.
func (v *View) AddUncached(after Tail) {
	v.cache.mu.Lock()
	defer v.cache.mu.Unlock()
	v.forget(after.Next)
	v.tail = after
	v.wakeReaders()
}

func (v *View) wakeReaders() {
	if v.grown != nil {
		close(v.grown)
		v.grown = nil
	}
}

// forget frees the records before seq.
func (v *View) forget(seq uint64) {
	if len(v.recent) > 0 && seq > v.recent[0].Seq {
		n := min(seq-v.recent[0].Seq, uint64(len(v.recent)))
		clear(v.recent[:n])
		v.recent = v.recent[n:]
	}
}

// Recent answers a Read from memory if it can. If it gives no records, those
// from first up to next, if any, are to be read from storage.
func (v *View) Recent(from uint64, limit int) (records []Record, first, next uint64) {
	v.cache.mu.Lock()
	defer v.cache.mu.Unlock()
	from = max(from, v.first)
	if len(v.recent) > 0 && from >= v.recent[0].Seq {
		if at := from - v.recent[0].Seq; at < uint64(len(v.recent)) {
			for passed := v.recent[at].offset; passed-v.recent[0].offset > behindBytes; {
				v.forget(v.recent[0].Seq + 1)
			}
		}
		for i := from - v.recent[0].Seq; i < uint64(len(v.recent)) && limit > 0; i++ {
			records = append(records, v.recent[i].Record)
			limit -= v.recent[i].Size()
		}
	}
	return records, from, v.tail.Next
}

// Size is what a record counts for toward the limit of a Read.
func (r *Record) Size() int { return len(r.Data) + recordOverhead }

// Hide takes the records before seq from readers, as Trim asks, and says how
// many stored bytes that frees, which is none if they are kept. Unless that is exact, the backend is to Correct
// it once it has deleted them.
func (v *View) Hide(seq uint64) (freed int64, exact bool) {
	v.cache.mu.Lock()
	defer v.cache.mu.Unlock()
	seq = min(seq, v.tail.Next-1)
	if seq <= v.first {
		return 0, true
	}
	v.forget(seq)
	exact = len(v.recent) > 0 && v.recent[0].Seq == seq
	if exact {
		freed = v.recent[0].start - v.start
	} else {
		freed = int64(float64(seq-v.first) / float64(v.tail.Next-v.first) * float64(v.tail.End-v.start))
	}
	follows := !v.keeping && v.kept == v.first
	v.first, v.start = seq, v.start+freed
	if !follows {
		return 0, exact
	}
	v.kept, v.keptStart = v.first, v.start
	return freed, exact
}

// Correct sets the bytes before a record, if that is the first of the log or of its archive.
func (v *View) Correct(seq uint64, start int64) {
	v.cache.mu.Lock()
	defer v.cache.mu.Unlock()
	if v.first == seq {
		v.start = start
	}
	if v.kept == seq {
		v.keptStart = start
	}
}

// Grown is that of Log.
func (v *View) Grown(seq uint64) <-chan struct{} {
	v.cache.mu.Lock()
	defer v.cache.mu.Unlock()
	if seq < v.tail.Next {
		closed := make(chan struct{})
		close(closed)
		return closed
	}
	if v.grown == nil {
		v.grown = make(chan struct{})
	}
	return v.grown
}

// Extent is that of Log.
func (v *View) Extent() Extent {
	v.cache.mu.Lock()
	defer v.cache.mu.Unlock()
	return Extent{First: v.first, Next: v.tail.Next, Total: v.tail.Total, Bytes: v.tail.End - v.start}
}
