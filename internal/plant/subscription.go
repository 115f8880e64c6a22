package plant

import (
	"sluice/internal/plant/point"
	"sluice/internal/plant/source"
	"sluice/internal/sleep"
)

// receiver applies what one subscription reports.
type receiver struct {
	plant        *Plant
	run          *run
	subscription *point.Subscription
}

func (p *Plant) subscribe(r *run, s *point.Subscription) {
	s.Run(&receiver{p, r, s})
	p.step(func() { p.core.points.Unsubscribed(s) })
}

// Update waits for the triggers' journals, so a full one slows the subscription
// down and costs no event.
func (r *receiver) Update(changes []source.Change) {
	p, events := r.plant, new(receipt)
	p.awaitBrokers(r.run.polling)
	p.step(func() {
		p.receipt = events
		for len(changes) > 0 {
			changes = p.core.points.Take(r.subscription, changes)
			p.core.settle()
		}
		p.receipt = nil
	})
	sleep.Wake(p.polled)
	_ = events.waitForEvents(r.run.polling) // the feed keeps them, and its trigger's status has the error
}

func (r *receiver) Health(err error) {
	p, changed := r.plant, false
	p.step(func() { changed = p.core.points.TakeHealth(r.subscription, err) })
	if changed && err != nil {
		r.run.pollFailed.Do(func() { p.logger.Warn("a server's points could not be read", "error", err) })
	}
}
