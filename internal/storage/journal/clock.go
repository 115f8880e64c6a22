package journal

import (
	"context"
	"errors"
	"time"

	"sluice/internal/message"
	"sluice/internal/storage/log"
)

// The journal looks every clockCheckEvery for a change of the system clock by more
// than clockTolerance.
const (
	clockCheckEvery = 10 * time.Second
	clockTolerance  = time.Second
)

// clock makes the stamps of one journal.
type clock struct {
	started time.Time
	// steady and uptime are the Steady time and the machine's uptime at started.
	steady int64
	uptime message.Uptime
	// listened is the Listening time at since, when listening last changed.
	listened  int64
	since     time.Time
	listening bool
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
		listened: last.Stamp.Listening, recorded: last.Stamp,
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
