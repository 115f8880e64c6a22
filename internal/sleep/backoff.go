package sleep

import (
	"math/rand/v2"
	"time"
)

// Backoff gives the waits between tries: First, then twice as long each time up
// to Longest. Each is moved by up to a quarter, so that peers do not retry in step.
type Backoff struct {
	First, Longest time.Duration
	last           time.Duration
}

// Next gives the wait after one more failure.
func (b *Backoff) Next() time.Duration {
	b.last = min(max(b.First, 2*b.last), b.Longest)
	return time.Duration(float64(b.last) * (0.75 + rand.Float64()/2))
}

// Reset starts again from First.
func (b *Backoff) Reset() { b.last = 0 }
