package journal

import (
	"time"

	"sluice/internal/message"
)

// clock makes the stamps of one journal.
type clock struct {
	started time.Time
	// steady is the Steady time at started. It is the wall time then, so that
	// the time for which Sluice was stopped counts.
	steady int64
	// listened is the Listening time at since, when listening last changed.
	listened  int64
	since     time.Time
	listening bool
}

func newClock(last message.Stamp) clock {
	now := time.Now()
	return clock{started: now, steady: max(now.UnixNano(), last.Steady), listened: last.Listening}
}

func (c *clock) now() message.Stamp {
	now := time.Now()
	s := message.Stamp{Wall: now.UnixNano(), Steady: c.steady + int64(now.Sub(c.started)), Listening: c.listened}
	if c.listening {
		s.Listening += int64(now.Sub(c.since))
	}
	return s
}

func (c *clock) listen(on bool) {
	if on != c.listening {
		c.listened, c.since, c.listening = c.now().Listening, time.Now(), on
	}
}
