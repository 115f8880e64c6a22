package trigger

import (
	"time"

	"sluice/internal/message"
	"sluice/internal/trigger/stage"
)

const (
	// leastGap is how far the Listening clock must fall behind for the trigger to count
	// as having been away.
	leastGap = int64(250 * time.Millisecond)
	// clockSetBack is the step back from which arrival times follow the system clock.
	clockSetBack = int64(time.Minute)
	// mostFired bounds the deadlines that are met between two commits, since each leaves
	// its key unpacked until it is stored.
	mostFired = 1 << 13
)

// nextArrival gives each message a later time than the one before, although a whole
// batch has one stamp.
func (l *Logic) nextArrival() int64 {
	l.arrival++
	if now := l.chain.Now.Wall; now > l.arrival || l.arrival-now > clockSetBack {
		l.arrival = now
	}
	return l.arrival
}

// Skip says that n messages of the present batch came before the next, whoever handled them.
func (l *Logic) Skip(n uint64) { l.arrival = max(l.arrival, l.chain.Now.Wall+int64(n)-1) }

// Bounded is an Output that can ask for a pause.
type Bounded interface {
	// Full reports whether what it has taken should be stored before more comes.
	Full() bool
}

// Advance moves the clock to now, and fires what falls due on the way, in order and each
// at its own time. If out is Bounded it may stop early, and reports whether it reached now.
// If it did not, what it has done should be stored before it goes on.
func (l *Logic) Advance(now message.Stamp, out Output) (reached bool) {
	c := l.chain
	c.Out = out
	if !l.ticking {
		c.Now, l.seen, l.ticking = stage.Clock{Stamp: now, Resumed: now.Listening - stage.Lull}, now, true
	}
	bounded, _ := out.(Bounded)
	end := l.own(now)
	c.Now.Resumed = end.Resumed
	for fired := 0; ; fired++ {
		first, wait := l.firstDue(end)
		if wait > 0 {
			c.Now, l.seen = end, now
			return true
		}
		if fired > 0 && bounded != nil && (fired == mostFired || bounded.Full()) {
			l.seen = message.Stamp{
				Wall: c.Now.Wall, Steady: now.Steady - (end.Steady - c.Now.Steady), Listening: now.Listening - (end.Listening - c.Now.Listening),
			}
			return false
		}
		ago := min(-wait, end.Steady-c.Now.Steady)
		c.Now.Stamp = message.Stamp{Wall: end.Wall - ago, Steady: end.Steady - ago, Listening: max(end.Listening-ago, c.Now.Listening)}
		first.Fire(end)
	}
}

// firstDue finds the stage with the earliest deadline. On a tie, that is the earlier stage.
func (l *Logic) firstDue(now stage.Clock) (first stage.Timed, wait int64) {
	wait = stage.Never
	for _, s := range l.timed {
		if w := s.Wait(now); w < wait {
			first, wait = s, w
		}
	}
	return first, wait
}

// own gives the trigger's time at a stamp that it has not yet been handed.
func (l *Logic) own(now message.Stamp) stage.Clock {
	own := l.chain.Now
	passed, listened := max(now.Steady-l.seen.Steady, 0), max(now.Listening-l.seen.Listening, 0)
	own.Stamp = message.Stamp{Wall: now.Wall, Steady: own.Steady + passed, Listening: own.Listening + listened}
	if passed-listened > leastGap {
		own.Resumed = own.Listening
	}
	return own
}

// Due is the time from now until Advance next has work, if it ever has. It takes
// all three clocks to run on, and none to be set.
func (l *Logic) Due(now message.Stamp) (wait time.Duration, ok bool) {
	own := l.own(now)
	_, due := l.firstDue(own)
	if due == stage.Never {
		return 0, false
	}
	if own.Resumed != l.chain.Now.Resumed {
		// Advance must see that the trigger was away, or the lull after that never begins.
		return 0, true
	}
	return time.Duration(max(due, 0)), true
}
