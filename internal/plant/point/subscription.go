package point

import (
	"context"

	"sluice/internal/health"
	"sluice/internal/plant/source"
)

// Subscription is one run of a server's subscription, for a fixed list of points.
type Subscription struct {
	// Stop ends it.
	Stop context.CancelFunc

	ctx       context.Context
	server    *server
	client    source.Subscriber
	points    []*Point
	addresses []source.Address
}

// Subscriptions starts those that are due. Each must be given back to Unsubscribed.
func (t *Table) Subscriptions(ctx context.Context) (started []*Subscription) {
	if !t.subscribing {
		return nil
	}
	t.subscribing = false
	for _, s := range t.servers {
		if s.subscription != nil || len(s.subscribed) == 0 {
			continue
		}
		sub := &Subscription{server: s, client: t.acquire(s).(source.Subscriber), points: s.subscribed}
		sub.ctx, sub.Stop = context.WithCancel(ctx)
		for _, p := range sub.points {
			sub.addresses = append(sub.addresses, p.config.address)
		}
		s.subscription, s.resubscribe = sub, false
		started = append(started, sub)
	}
	return started
}

// Run does the I/O until the subscription is stopped. It may be called from any goroutine.
func (s *Subscription) Run(to source.Receiver) {
	s.client.Subscribe(s.ctx, s.addresses, to)
	<-s.ctx.Done()
}

// Unsubscribed takes back a subscription whose Run has returned.
func (t *Table) Unsubscribed(sub *Subscription) {
	sub.server.subscription, t.subscribing = nil, true
	t.release(sub.server)
}

// current gives the point at an index, or nil if a reload has removed or changed it.
func (s *Subscription) current(i int) *Point {
	if p := s.points[i]; p.config != nil && p.config.address == s.addresses[i] {
		return p
	}
	return nil
}

// Take applies changes until a point would get its second or their Age differs, and gives the
// rest. The caller settles in between, so that computed points and topics see every value.
func (t *Table) Take(sub *Subscription, changes []source.Change) (rest []source.Change) {
	before := t.version
	for i := range changes {
		p := sub.current(changes[i].Index)
		if p == nil {
			continue
		}
		if p.reading.Load().version > before || changes[i].Age != changes[0].Age {
			return changes[i:]
		}
		p.take(&changes[i].Sample)
	}
	return nil
}

// TakeHealth applies what a subscription says of its server, and reports whether that is new.
func (t *Table) TakeHealth(sub *Subscription, err error) (changed bool) {
	if sub.ctx.Err() != nil {
		return false
	}
	was := sub.server.health
	sub.server.health = health.OfError(err)
	for i := range sub.points {
		if p := sub.current(i); p != nil && err != nil {
			p.degrade(Bad, err.Error())
		}
	}
	return was != sub.server.health
}
