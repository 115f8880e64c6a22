package plant

import (
	"context"
	"time"

	"sluice/internal/message"
	"sluice/internal/plant/point"
	"sluice/internal/plant/source"
	"sluice/internal/sleep"
)

// journalWait is how long a subscription waits for its events to be committed.
const journalWait = 2 * time.Second

// receiver applies what one subscription reports.
type receiver struct {
	plant        *Plant
	run          *run
	subscription *point.Subscription
	// uncommitted is nil unless events are still waiting for a journal.
	uncommitted *pendingCommit
}

func (p *Plant) subscribe(r *run, s *point.Subscription) {
	s.Run(&receiver{plant: p, run: r, subscription: s})
	p.step(func() { p.core.points.Unsubscribed(s) })
}

// Update waits for the triggers' journals, so a burst costs no event. A journal that
// stays full must not freeze the points, so its events are then dropped as a poll's are.
func (r *receiver) Update(changes []source.Change) {
	p := r.plant
	p.awaitBrokers(r.run.polling)
	var events *pendingCommit
	if r.awaitEvents(time.Millisecond) {
		events = new(pendingCommit)
	}
	p.stepFromServer(r.run, func() {
		p.pending = events
		for len(changes) > 0 {
			cause := message.Cause{Time: p.core.timers.Now().Wall - int64(changes[0].Age)}
			p.core.because(cause, func() { changes = p.core.points.Take(r.subscription, changes) })
		}
		p.pending = nil
	})
	sleep.Wake(p.polled)
	if events != nil {
		r.uncommitted = events
		r.awaitEvents(journalWait)
	}
}

// awaitEvents reports whether all the events so far are committed.
func (r *receiver) awaitEvents(limit time.Duration) bool {
	if r.uncommitted != nil {
		ctx, cancel := context.WithTimeout(r.run.polling, limit)
		defer cancel()
		if r.uncommitted.waitForEvents(ctx) == nil {
			r.uncommitted = nil
		}
	}
	return r.uncommitted == nil
}

func (r *receiver) Health(err error) {
	p, changed := r.plant, false
	p.step(func() { changed = p.core.points.TakeHealth(r.subscription, err) })
	if changed && err != nil {
		r.run.pollFailed.Do(func() { p.logger.Warn("a server's points could not be read", "error", err) })
	}
}
