package journal_test

import (
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"sluice/internal/storage/journal"
)

// peer is a model sender, on virtual time.
type peer struct {
	// It makes burst messages every gap, and has at most window of them in flight.
	gap           time.Duration
	burst, window int
	// waits means that gap starts at the acknowledgement, as in a loop that publishes and sleeps.
	waits bool
	// resent is how many it sends at the start, whatever its window.
	resent int
	// empties means that an acknowledgement releases its whole queue, as in Mosquitto 2.0.11.
	empties bool
}

// run gives the commits, the messages sent and the longest queue at the peer in ten minutes.
func (p peer) run(seed uint64, commitEvery time.Duration) (commits, sent, queue int) {
	const roundTrip = 2 * time.Millisecond
	random := rand.New(rand.NewPCG(seed, 0))
	var s journal.Sender
	var since, open time.Time
	var queued, inFlight int
	start := time.Unix(1_800_000_000, random.Int64N(int64(time.Minute)))
	s.Received(p.resent, start)
	s.Acknowledged(p.resent, start)
	for now, next := start, start; now.Sub(start) < 10*time.Minute; now = now.Add(roundTrip) {
		for !now.Before(next) && (!p.waits || inFlight+queued == 0) {
			queued, next = queued+p.burst, next.Add(p.gap+time.Duration(random.Int64N(int64(p.gap/50))))
		}
		queue = max(queue, queued)
		n := min(queued, p.window-inFlight)
		if p.empties && inFlight == 0 {
			n = queued
		}
		if n > 0 && !now.Before(open) {
			if inFlight == 0 {
				since = now
			}
			s.Received(n, now)
			queued, inFlight, sent = queued-n, inFlight+n, sent+n
		}
		if inFlight > 0 && !s.Due(since, commitEvery).After(now) {
			s.Acknowledged(inFlight, now)
			commits, inFlight, open = commits+1, 0, now.Add(roundTrip)
			if p.waits {
				next = now.Add(p.gap)
			}
		}
	}
	return commits, sent, queue
}

func TestCommitEverySparesCommitsAndHoldsUpNoSender(t *testing.T) {
	t.Parallel()
	const wide, periods = math.MaxInt, 120
	for name, c := range map[string]struct {
		peer
		commits, queue int
	}{
		"ten a second":                  {peer{gap: 100 * time.Millisecond, burst: 1, window: wide}, periods * 5 / 4, 1},
		"one a second":                  {peer{gap: time.Second, burst: 1, window: wide}, periods * 5 / 4, 1},
		"one in three seconds":          {peer{gap: 3 * time.Second, burst: 1, window: wide}, periods * 5 / 4, 1},
		"bursts":                        {peer{gap: 500 * time.Millisecond, burst: 8, window: wide}, periods * 5 / 4, 8},
		"ten a second, window of 20":    {peer{gap: 100 * time.Millisecond, burst: 1, window: 20}, 6000/20 + periods, 3},
		"a flood, window of 20":         {peer{gap: time.Millisecond, burst: 1, window: 20}, wide, 50},
		"ten a second, window of 1":     {peer{gap: 100 * time.Millisecond, burst: 1, window: 1}, wide, 3},
		"a window that was passed once": {peer{gap: 100 * time.Millisecond, burst: 1, window: 20, resent: 100}, wide, 35},
		"a window that is often passed": {peer{gap: 4 * time.Millisecond, burst: 1, window: 20, resent: 100, empties: true}, wide, 200},
		"a loop that waits":             {peer{gap: time.Second, burst: 1, window: 1, waits: true}, wide, 1},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			for seed := range uint64(4) {
				commits, sent, queue := c.run(seed, 5*time.Second)
				if unhindered := c.burst * int(10*time.Minute/c.gap); commits > c.commits || queue > c.queue || sent < unhindered*9/10 {
					t.Errorf("seed %d: %d commits, a queue of %d, and %d of %d messages sent", seed, commits, queue, sent, unhindered)
				}
			}
		})
	}
}
