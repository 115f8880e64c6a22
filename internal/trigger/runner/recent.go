package runner

import (
	"bytes"
	"slices"
	"strings"
	"time"

	"golang.org/x/time/rate"

	"sluice/internal/message"
)

// The bounds of the sample of recent messages.
const (
	// RecentKept is how many are kept, and so how many of a burst are taken.
	RecentKept    = 20
	recentRate    = 4 // a second
	recentPayload = 2 << 10
	recentPart    = 512 // bytes of a topic, properties, a value or an error
)

// Sample is a recent message, and what the trigger made of it.
type Sample struct {
	Time time.Time
	// Message has its Size set if the payload was cut.
	Message message.Message
	// Stage is the last that it reached.
	Stage string
	Calls int
	// Value is that of the first call, unless that is long.
	Value *message.Datum
	// Error is that of the first dead letter.
	Error string
}

// recent is a runner's sample. It is guarded by thinking.
type recent struct {
	samples []Sample
	allowed *rate.Limiter
}

// handleSampled is Handle for a message that may be due for the sample, and
// reports whether it was.
func (e *evaluation) handleSampled(arrival int64) bool {
	r := &e.recent
	if r.allowed == nil {
		r.allowed = rate.NewLimiter(recentRate, RecentKept)
	}
	if !r.allowed.Allow() {
		e.evaluate(e.logic, &e.message, e)
		return false
	}
	m := e.message.Cut(recentPayload)
	m.Topic = clip(m.Topic)
	if len(m.Props) > recentPart {
		m.Props = nil
	}
	m.Payload, m.Props = bytes.Clone(m.Payload), bytes.Clone(m.Props)
	if len(r.samples) == RecentKept {
		r.samples = slices.Delete(r.samples, 0, 1)
	}
	r.samples = append(r.samples, Sample{Time: time.Unix(0, arrival).UTC(), Message: m})
	s := &r.samples[len(r.samples)-1]
	e.evaluate(e.logic, &e.message, sampling{e, s})
	s.Stage = e.logic.Reached()
	return true
}

// sampling is an evaluation's Output while it records what a message causes.
type sampling struct {
	to     *evaluation
	sample *Sample
}

func (s sampling) Call(c *message.Call, services []string) {
	if s.sample.Calls++; s.sample.Calls == 1 && len(c.Value.Data) <= recentPart {
		s.sample.Value = &message.Datum{Form: c.Value.Form, Data: bytes.Clone(c.Value.Data)}
	}
	s.to.Call(c, services)
}

func (s sampling) Dead(c *message.Call, cause error) {
	if s.sample.Error == "" {
		s.sample.Error = clip(cause.Error())
	}
	s.to.Dead(c, cause)
}

func clip(text string) string { return strings.Clone(text[:min(len(text), recentPart)]) }

// Recent gives a sample of the last messages that were evaluated, oldest first.
func (r *Runner) Recent() []Sample {
	r.thinking.Lock()
	defer r.thinking.Unlock()
	return slices.Clone(r.recent.samples)
}
