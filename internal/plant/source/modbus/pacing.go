package modbus

import "time"

const (
	// A server that has answered within recently is not suspected of needing a longer
	// settle, so that one dead unit does not slow the others down.
	recently = 30 * time.Second
	// The pause that is found out doubles from leastPause to longestPause. It halves
	// after relaxAfter answers in a row, since a frame may just have been lost.
	leastPause   = 50 * time.Millisecond
	longestPause = 800 * time.Millisecond
	relaxAfter   = 500
	// carefulPause comes before a request that is not tried again after a time-out.
	carefulPause = 250 * time.Millisecond
)

// pacing finds out how slowly a server must be spoken to. Some ignore the requests in
// a connection's first second, and some a request that closely follows an answer. After
// a time-out that either could explain, a read is tried once more, and if that is
// answered, the longer wait is kept.
type pacing struct {
	settle, pause           time.Duration
	settleFixed, pauseFixed bool

	lastAnswer time.Time
	// settleTrials counts the longer settles that were tried, and streak the answers
	// since the pause last changed.
	settleTrials, streak int
	// pauseEnough means that a request was answered after no more than the pause.
	pauseEnough bool
	// silent marks the units whose last request had no answer.
	silent [256]bool
}

// waits are those for one request.
type waits struct{ settle, pause time.Duration }

func (p *pacing) next(unit uint8, write bool) waits {
	w := waits{p.settle, p.pause}
	if !p.pauseFixed && (p.silent[unit] || write && !p.pauseEnough) {
		w.pause = max(w.pause, carefulPause)
	}
	return w
}

// slower gives longer waits for a request that timed out, if they could help. fresh means
// that it was a connection's first, and gap is the time from the last answer to it.
func (p *pacing) slower(unit uint8, fresh bool, gap time.Duration) (w waits, worthTrying bool) {
	w = waits{p.settle, p.pause}
	switch {
	case fresh && !p.settleFixed && gap > recently:
		trials := [...]time.Duration{1500 * time.Millisecond, 3 * time.Second, 5 * time.Second}
		w.settle = trials[p.settleTrials%len(trials)]
		p.settleTrials++
		return w, true
	case !fresh && !p.pauseFixed && !p.silent[unit] && gap < longestPause:
		w.pause = min(max(2*p.pause, leastPause), longestPause)
		return w, true
	}
	return w, false
}

// keep takes the longer waits with which a request was answered.
func (p *pacing) keep(w waits) {
	p.settle, p.pause, p.streak, p.pauseEnough = w.settle, w.pause, 0, false
}

func (p *pacing) answered(unit uint8, fresh bool, gap time.Duration) {
	p.lastAnswer, p.silent[unit], p.settleTrials = time.Now(), false, 0
	p.pauseEnough = p.pauseEnough || !fresh && gap < p.pause+leastPause/2
	p.streak++
	if p.streak >= relaxAfter && p.pause > 0 && !p.pauseFixed {
		p.keep(waits{p.settle, (p.pause / 2).Truncate(leastPause)})
	}
}
