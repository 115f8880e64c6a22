package http

import (
	"sync"
	"time"

	"sluice/internal/message"
)

const (
	// longestWork is how long a server may be working on a request whose answer never came.
	longestWork = 10 * time.Minute
	// workBeforeStart is how long it may be working on a request of the Sluice that ran before this one.
	workBeforeStart = time.Minute
	// maxRetries bounds the calls whose failed tries are remembered.
	maxRetries = 4096
)

// tries is what is known of the earlier tries of a request. A 409 is a conflict
// on the first try. On a retry it says that the server is still working on the
// same Idempotency-Key (draft-ietf-httpapi-idempotency-key-header, Error Handling).
type tries struct {
	// calls is how many calls the last try held, or 0 if there was none.
	calls int
	// runningUntil is how long the server may still be working on a try.
	runningUntil time.Time
}

func (t tries) mayBeRunning() bool { return time.Now().Before(t.runningUntil) }

// unanswered records a try whose outcome is unknown.
func (t *tries) unanswered() { t.runningUntil = time.Now().Add(longestWork) }

// retries remembers the failed tries of each request, by its first call.
type retries struct {
	started time.Time

	mu   sync.Mutex
	past map[callNumber]tries
}

// callNumber is a call's id without the stream's name, which is only valid during a Deliver.
type callNumber struct{ run, n uint64 }

func (r *retries) of(call *message.Call) tries {
	r.mu.Lock()
	defer r.mu.Unlock()
	t, known := r.past[callNumber{call.ID.Run, call.ID.N}]
	if !known && call.Time < r.started.UnixNano() {
		t.runningUntil = r.started.Add(workBeforeStart)
	}
	return t
}

// failed records a try of this many calls that ended in code, which is 0 if no response came.
func (r *retries) failed(first message.CallID, t tries, calls, code int) {
	t.calls = calls
	if code == 0 || isCutOff(code) {
		t.unanswered()
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	// Calls that delivery gave up stay behind until the map is full.
	if r.past == nil || len(r.past) >= maxRetries {
		r.past = map[callNumber]tries{}
	}
	r.past[callNumber{first.Run, first.N}] = t
}

func (r *retries) forget(first message.CallID) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.past, callNumber{first.Run, first.N})
}
