package schedule

import (
	"container/heap"
	"time"

	cron "github.com/netresearch/go-cron"
)

const (
	// ClockStep is the least jump of the system clock after which calendars
	// start anew. After a smaller one they neither skip a time nor repeat one.
	ClockStep = time.Minute
	// ClockCheckEvery is the longest that a calendar goes without reading the system
	// clock, which may be set at any moment.
	ClockCheckEvery = 5 * time.Second
)

// Time is one moment on two clocks.
type Time struct {
	// Wall is Unix nanoseconds, and follows the system clock when that is set.
	Wall int64
	// Steady is the time since the start, and keeps its pace.
	Steady time.Duration
}

// Add gives the moment that is d later on both clocks.
func (t Time) Add(d time.Duration) Time { return Time{t.Wall + int64(d), t.Steady + d} }

// Queue holds timers. Those that are due together ring in the order that they
// were made in.
type Queue struct {
	now          Time
	steady, wall timers
	made         uint64
}

// Timer calls a function from Queue.Advance.
type Timer struct {
	queue *Queue
	ring  func()
	// due is on the wall clock if there is a calendar, else on the steady one.
	due      int64
	period   time.Duration
	calendar *cron.SpecSchedule
	order    uint64
	index    int // in the heap, or -1
}

// NewQueue makes an empty queue.
func NewQueue(now Time) *Queue { return &Queue{now: now} }

// Now is the time that the queue was last advanced to.
func (q *Queue) Now() Time { return q.now }

// Timer makes a timer that is not set.
func (q *Queue) Timer(ring func()) *Timer {
	q.made++
	return &Timer{queue: q, ring: ring, order: q.made, index: -1}
}

// Timers are those of one element.
type Timers []*Timer

// Stop stops them all.
func (ts Timers) Stop() {
	for _, t := range ts {
		t.Stop()
	}
}

// Start calls ring at each of the schedule's times. Periods count from the
// start of the queue, so they do not drift, and elements with the same period
// are due together however late one was added.
func (q *Queue) Start(c *Config, ring func()) Timers {
	var started Timers
	if c.Every > 0 {
		t := q.Timer(ring)
		t.period = c.Every
		started = append(started, t)
	}
	if c.calendar != nil {
		t := q.Timer(ring)
		t.calendar = c.calendar
		started = append(started, t)
	}
	for _, t := range started {
		t.repeat()
	}
	return started
}

// Advance rings each timer that is due at now, once however late it is.
func (q *Queue) Advance(now Time) {
	jump := time.Duration(now.Wall-q.now.Wall) - (now.Steady - q.now.Steady)
	q.now = now
	if jump.Abs() >= ClockStep {
		for _, t := range append(timers(nil), q.wall...) {
			t.Stop()
			t.repeat()
		}
	}
	q.steady.ring(int64(now.Steady))
	q.wall.ring(now.Wall)
}

// Next is how long after Now the first timer is due, if any is set.
func (q *Queue) Next() (wait time.Duration, set bool) {
	if len(q.steady) > 0 {
		wait, set = time.Duration(q.steady[0].due)-q.now.Steady, true
	}
	if len(q.wall) > 0 {
		if until := time.Duration(q.wall[0].due - q.now.Wall); !set || until < wait {
			wait, set = until, true
		}
	}
	return max(wait, 0), set
}

// Sleep is Next for a real clock, which may be set in the meantime.
func (q *Queue) Sleep() (wait time.Duration, set bool) {
	wait, set = q.Next()
	if len(q.wall) > 0 {
		wait = min(wait, ClockCheckEvery)
	}
	return wait, set
}

// Set makes the timer ring once, at this Steady time.
func (t *Timer) Set(at time.Duration) {
	t.Stop()
	t.due = int64(at)
	heap.Push(t.heap(), t)
}

// IsSet reports whether the timer is yet to ring.
func (t *Timer) IsSet() bool { return t != nil && t.index >= 0 }

// Stop keeps the timer from ringing. On a nil timer it does nothing.
func (t *Timer) Stop() {
	if t.IsSet() {
		heap.Remove(t.heap(), t.index)
	}
}

func (t *Timer) repeat() {
	switch now := t.queue.now; {
	case t.period > 0:
		t.Set(now.Steady.Truncate(t.period) + t.period)
	case t.calendar != nil:
		if next := nextTime(t.calendar, time.Unix(0, now.Wall)); !next.IsZero() {
			t.due = next.UnixNano()
			heap.Push(t.heap(), t)
		}
	}
}

func (t *Timer) heap() *timers {
	if t.calendar != nil {
		return &t.queue.wall
	}
	return &t.queue.steady
}

// timers is a heap, with the earliest in front.
type timers []*Timer

func (h *timers) ring(now int64) {
	for len(*h) > 0 && (*h)[0].due <= now {
		t := (*h)[0]
		t.Stop()
		t.repeat()
		t.ring()
	}
}

func (h *timers) Len() int { return len(*h) }

func (h *timers) Less(i, j int) bool {
	a, b := (*h)[i], (*h)[j]
	return a.due < b.due || a.due == b.due && a.order < b.order
}

func (h *timers) Swap(i, j int) {
	s := *h
	s[i], s[j] = s[j], s[i]
	s[i].index, s[j].index = i, j
}

func (h *timers) Push(x any) {
	t, _ := x.(*Timer)
	t.index = len(*h)
	*h = append(*h, t)
}

func (h *timers) Pop() any {
	last := len(*h) - 1
	t := (*h)[last]
	(*h)[last], t.index = nil, -1
	*h = (*h)[:last]
	return t
}
