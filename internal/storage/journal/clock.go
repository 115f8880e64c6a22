package journal

import (
	"context"
	"errors"
	"time"

	"sluice/internal/message"
	"sluice/internal/sleep"
	"sluice/internal/storage/log"
)

// The journal looks every clockCheckEvery for a change of the system clock by more
// than clockTolerance.
const (
	clockCheckEvery = 10 * time.Second
	clockTolerance  = time.Second
)

// readingJitter is how far two clocks that run alike may seem to differ, since they are
// read one after the other. Within it the Steady time follows the system clock exactly, so
// that a timer fires at the same time in a replay, which sees other stamps than the live run.
const readingJitter = int64(time.Millisecond)

// leastPause is how long the Listening clock must have stood for its start to be recorded.
const leastPause = int64(100 * time.Millisecond)

// clock makes the stamps of one journal.
type clock struct {
	started time.Time
	// steady and uptime are the Steady time and the machine's uptime at started.
	steady int64
	uptime message.Uptime
	// offset is the Wall time less the Steady time.
	offset int64
	// listened is the Listening time at the Steady time since, when listening last changed.
	listened, since int64
	listening       bool
	// resumed gets a value when the Listening clock runs again after a pause.
	resumed chan struct{}
	// recorded is the stamp of the last record.
	recorded message.Stamp
}

// newClock continues from the last record, so that the time since then counts. The
// machine's uptime measures that time if it has not been rebooted, since the system
// clock may have been set. After a reboot, or on another machine, only the system
// clock can tell.
func newClock(last *message.Sealed, now time.Time, uptime message.Uptime) clock {
	elapsed := now.UnixNano() - last.Stamp.Wall
	if uptime.Boot != 0 && uptime.Boot == last.Uptime.Boot {
		elapsed = int64(uptime.Since - last.Uptime.Since)
	}
	return clock{
		started: now, steady: last.Stamp.Steady + max(elapsed, 0), uptime: uptime,
		offset: last.Stamp.Wall - last.Stamp.Steady, listened: last.Stamp.Listening, since: last.Stamp.Steady,
		recorded: last.Stamp, resumed: make(chan struct{}, 1),
	}
}

func (c *clock) uptimeAt(s message.Stamp) message.Uptime {
	return message.Uptime{Boot: c.uptime.Boot, Since: c.uptime.Since + time.Duration(s.Steady-c.steady)}
}

// changed reports whether the system clock has been set since the last record.
func (c *clock) changed() bool {
	now := c.now()
	drift := time.Duration((now.Wall - c.recorded.Wall) - (now.Steady - c.recorded.Steady))
	return c.recorded.Wall != 0 && drift.Abs() > clockTolerance
}

func (c *clock) now() message.Stamp {
	now := time.Now()
	s := message.Stamp{Wall: now.UnixNano(), Steady: c.steady + int64(now.Sub(c.started)), Listening: c.listened}
	if drift := s.Wall - s.Steady - c.offset; max(drift, -drift) > readingJitter {
		c.offset += drift
	}
	s.Steady = s.Wall - c.offset
	if c.listening {
		s.Listening += max(s.Steady-c.since, 0)
	}
	return s
}

func (c *clock) listen(on bool) {
	if on == c.listening {
		return
	}
	now := c.now()
	if on && c.recorded.Wall != 0 && now.Steady-c.since > leastPause {
		select {
		case c.resumed <- struct{}{}:
		default:
		}
	}
	c.listened, c.since, c.listening = now.Listening, now.Steady, on
}

// RecordResumptions commits the time whenever the source listens again after a pause, until
// ctx ends. Timers wait for a lull from then on, and a replay would otherwise count that from
// the next message. It gives an error only if another node has taken over.
func (j *Journal) RecordResumptions(ctx context.Context) error {
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-j.clock.resumed:
		}
		// A source holds the lock for as long as the disk fails, which must not keep ctx from ending this.
		err := j.tick(ctx, func() bool {
			for !j.writing.TryLock() {
				if !sleep.For(ctx, recheck) {
					return false
				}
			}
			return true
		})
		if errors.Is(err, log.ErrFenced) {
			return err
		}
	}
}

// RecordClockChanges commits the time whenever the system clock has been set, until
// ctx ends. A start after a reboot would otherwise take the change for time that has
// passed. It gives an error only if another node has taken over.
func (j *Journal) RecordClockChanges(ctx context.Context) error {
	ticker := time.NewTicker(clockCheckEvery)
	defer ticker.Stop()
	for running := true; running; {
		select {
		case <-ctx.Done():
			running = false
		case <-ticker.C:
		}
		j.mu.Lock()
		changed := j.clock.changed()
		j.mu.Unlock()
		if !changed {
			continue
		}
		err := j.Tick(ctx)
		if errors.Is(err, log.ErrFenced) {
			return err
		}
	}
	return nil
}
