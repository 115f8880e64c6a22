package runner

// A message that makes evaluation panic, or that kills the process again and again,
// becomes a dead letter, so that the messages behind it go on.
//
// To count crashes, the runner stores which message it is evaluating. It does so only
// for one that is huge, or was being evaluated at an earlier crash, or is taking long,
// as one does that exhausts memory or the stack. The result of such a message is
// committed at once, which voids the marker. So ordinary messages cost no write, and
// a kill counts against a message only if it comes during that message's evaluation.

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"sluice/internal/message"
)

const (
	// crashLimit is how many crashes in a row make a message a dead letter.
	crashLimit = 3
	// hugePayload is the size from which a message is marked before its evaluation.
	hugePayload = 1 << 20
	// slowAfter is how often the watchdog looks. It marks a message that it sees twice.
	slowAfter = 25 * time.Millisecond
	// lastFatalName holds the last huge message that reached crashLimit in any trigger.
	lastFatalName = "fatal_message"
)

var errFatal = fmt.Errorf("sluice crashed %d times in a row while it evaluated this message; "+
	"if it ran out of memory, give it more or lower limits.message, and then replay the message", crashLimit)

// marker says which message was being evaluated.
type marker struct {
	// Number counts the stream's messages from 1.
	Number uint64 `json:"number"`
	// Tries is how many evaluations of it have begun.
	Tries int `json:"tries"`
}

// fatalMessage spares other triggers that have the same message their own crashes.
type fatalMessage struct {
	Hash []byte `json:"hash"`
	// Until is when it was found fatal. A copy that arrives later gets its own tries.
	Until int64 `json:"until"`
}

func markerName(stream string) string { return Prefix(stream) + "evaluating" }

// loadJSON leaves into as it is if nothing is stored under name.
func (r *Runner) loadJSON(ctx context.Context, name string, into any) error {
	values, err := r.Backend.Metadata(ctx, name)
	if err != nil || values[name] == nil {
		return err
	}
	return json.Unmarshal(values[name], into)
}

// storeJSON ignores a failure, since a backlog must drain on a full disk too.
func (r *Runner) storeJSON(ctx context.Context, name string, value any) {
	data, err := json.Marshal(value)
	if err == nil {
		_ = r.Backend.SetMetadata(ctx, name, data)
	}
}

// crashes gives how many crashes the message with this number has been through.
func (r *Runner) crashes(number uint64) int {
	if r.crashed.Number != number {
		return 0
	}
	return r.crashed.Tries
}

// admit comes before the evaluation of a message that is huge or has been through a
// crash. It stores the marker, or says why the message is a dead letter.
func (e *evaluation) admit(ctx context.Context, number uint64, arrival int64) error {
	hash := sha256.Sum256(e.message.Payload)
	if e.crashes(number) >= crashLimit {
		e.storeJSON(ctx, lastFatalName, fatalMessage{Hash: hash[:], Until: time.Now().UnixNano()})
		return errFatal
	}
	var fatal fatalMessage
	err := e.loadJSON(ctx, lastFatalName, &fatal)
	if err == nil && len(e.message.Payload) >= hugePayload && string(fatal.Hash) == string(hash[:]) && arrival <= fatal.Until {
		return errFatal
	}
	e.watchdog.mark(ctx, number)
	return nil
}

// reject makes the present message a dead letter without evaluating it.
func (e *evaluation) reject(arrival int64, cause error) {
	e.Dead(&message.Call{Time: arrival, Message: e.message, Unchanged: true}, cause)
}

// watchdog stores the marker of a message whose evaluation takes long.
type watchdog struct {
	runner *Runner
	// current is the number of the message that is being evaluated, and 0 between journal records.
	current atomic.Uint64
	// marked is that of the last message that was marked.
	marked atomic.Uint64

	// mu guards the rest, and is held while a marker is written.
	mu    sync.Mutex
	timer *time.Timer
	armed bool
	// seen is what current was at the last look.
	seen uint64
}

// arm starts the watching for one batch of messages.
func (w *watchdog) arm(ctx context.Context) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.armed, w.seen = true, 0
	if w.timer == nil {
		w.timer = time.AfterFunc(slowAfter, func() { w.look(ctx) })
	} else {
		w.timer.Reset(slowAfter)
	}
}

// disarm ends the watching, and waits for a marker that is being written.
func (w *watchdog) disarm() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.armed = false
	w.timer.Stop()
}

func (w *watchdog) look(ctx context.Context) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.armed {
		return
	}
	current := w.current.Load()
	if current != 0 && current == w.seen {
		w.markLocked(ctx, current)
	}
	w.seen = current
	w.timer.Reset(slowAfter)
}

func (w *watchdog) mark(ctx context.Context, number uint64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.markLocked(ctx, number)
}

func (w *watchdog) markLocked(ctx context.Context, number uint64) {
	if w.marked.Swap(number) != number {
		r := w.runner
		r.storeJSON(ctx, markerName(r.Stream), marker{Number: number, Tries: r.crashes(number) + 1})
	}
}

// panicError is a panic in the evaluation. With a number, that message caused it.
type panicError struct {
	value  any
	number uint64
}

func (p *panicError) Error() string {
	return fmt.Sprintf("evaluation failed on a bug in Sluice (%v); please report it, with the stack trace from the log", p.value)
}
