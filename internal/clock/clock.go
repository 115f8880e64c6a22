// Package clock tells the age of a stored time, although the system clock may have been
// set since it was read, as on a board with no battery that gets the time after its start.
package clock

import (
	"context"
	"encoding/json"
	"slices"
	"sync"
	"time"

	"sluice/internal/message"
)

const (
	// A change of the system clock above tolerance is noticed within checkEvery.
	tolerance  = 2 * time.Second
	checkEvery = time.Second
	// maxSettings is how many are remembered.
	maxSettings = 16
	// mostAhead is how far a time may be in the future, as from another node, and still tell an age.
	mostAhead = 2 * time.Minute
)

// History has the settings that the system clock has had since the machine started.
// A nil History knows of no change.
type History struct {
	mu     sync.Mutex
	stored stored
	// checked is when the present setting was last confirmed, at the uptime checkedAt.
	checked   time.Time
	checkedAt time.Duration
	unsaved   bool
}

type stored struct {
	Boot uint32 `json:"boot"`
	// Settings ends with the present one.
	Settings []setting `json:"settings"`
}

// setting is a stretch of uptime during which the system clock was not set.
type setting struct {
	// Offset is the system time less the uptime, in nanoseconds.
	Offset int64 `json:"offset"`
	// From and Until are uptimes. The present setting has no Until.
	From  time.Duration `json:"from,omitempty"`
	Until time.Duration `json:"until,omitempty"`
}

// UptimeAt is Uptime for a reading of the clock just now. A time with no monotonic
// reading is not the machine's but a test's, and has none.
func UptimeAt(now time.Time) message.Uptime {
	if now == now.Round(0) { //nolint:staticcheck // Equal would ignore the monotonic reading.
		return message.Uptime{}
	}
	return Uptime()
}

// Open continues from what Run last saved, which may be nothing. It gives nil if uptime is not known.
func Open(saved []byte, now time.Time, uptime message.Uptime) *History {
	if uptime.Boot == 0 {
		return nil
	}
	h := &History{checkedAt: uptime.Since}
	err := json.Unmarshal(saved, &h.stored)
	if err != nil || h.stored.Boot != uptime.Boot || len(h.stored.Settings) == 0 {
		first := setting{Offset: now.UnixNano() - int64(uptime.Since)}
		h.stored, h.unsaved = stored{Boot: uptime.Boot, Settings: []setting{first}}, true
	}
	h.observe(now, uptime.Since)
	return h
}

func (h *History) present() *setting { return &h.stored.Settings[len(h.stored.Settings)-1] }

func (h *History) observe(now time.Time, uptime time.Duration) {
	offset := now.UnixNano() - int64(uptime)
	if time.Duration(offset-h.present().Offset).Abs() > tolerance {
		h.present().Until = uptime
		all := append(h.stored.Settings, setting{Offset: offset, From: h.checkedAt})
		h.stored.Settings, h.unsaved = all[max(len(all)-maxSettings, 0):], true
	}
	h.checked, h.checkedAt = now, uptime
}

// check notices a change at once. Go's monotonic clock is cheaper to read than the
// uptime, but stops while the machine sleeps, so it only says when to look.
func (h *History) check(now time.Time) {
	passed := now.Sub(h.checked)
	if passed >= checkEvery || (time.Duration(now.UnixNano()-h.checked.UnixNano())-passed).Abs() > tolerance {
		h.observe(now, Uptime().Since)
	}
}

// Correct takes a past reading of the system clock, in Unix nanoseconds, and gives
// that moment as the clock is set now.
func (h *History) Correct(t int64) int64 {
	if h == nil {
		return t
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.check(time.Now())
	for _, s := range slices.Backward(h.stored.Settings) {
		until := s.Until
		if until == 0 {
			until = h.checkedAt + checkEvery + tolerance
		}
		if at := time.Duration(t - s.Offset); s.From <= at && at <= until {
			return t + h.present().Offset - s.Offset
		}
	}
	return t
}

// LongestStep is the most that Correct adds to a time.
func (h *History) LongestStep() (step time.Duration) {
	if h == nil {
		return 0
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, s := range h.stored.Settings {
		step = max(step, time.Duration(h.present().Offset-s.Offset))
	}
	return step
}

// InFuture reports whether a corrected time cannot be a past one. Its age is then
// unknown: the machine has started with its clock behind, and has not yet been told the time.
func InFuture(t int64) bool { return time.Until(time.Unix(0, t)) > mostAhead }

// Run watches the system clock until ctx ends, and saves the history whenever that changes.
func (h *History) Run(ctx context.Context, save func(context.Context, []byte) error) {
	if h == nil {
		return
	}
	ticker := time.NewTicker(checkEvery)
	defer ticker.Stop()
	for running := true; ; {
		h.saveChanges(context.WithoutCancel(ctx), save)
		if !running {
			return
		}
		select {
		case <-ctx.Done():
			running = false
		case <-ticker.C:
		}
	}
}

// saveChanges leaves what it cannot save for the next time.
func (h *History) saveChanges(ctx context.Context, save func(context.Context, []byte) error) {
	h.mu.Lock()
	h.check(time.Now())
	var data []byte
	if h.unsaved {
		data, _ = json.Marshal(h.stored) // Numbers always marshal.
		h.unsaved = false
	}
	h.mu.Unlock()
	if data != nil && save(ctx, data) != nil {
		h.mu.Lock()
		h.unsaved = true
		h.mu.Unlock()
	}
}
