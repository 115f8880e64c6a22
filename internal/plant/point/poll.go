package point

import (
	"context"
	"fmt"

	"sluice/internal/health"
	"sluice/internal/plant/source"
)

// request is one read of one point.
type request struct {
	point  *Point
	config *Config
	then   []func(error)
}

func (p *Point) requestRead() *request {
	if s := p.server; p.request == nil {
		p.request = &request{point: p, config: p.config}
		s.waiting = append(s.waiting, p.request)
		if len(s.waiting) == 1 && !s.polling {
			p.table.pollsDue = append(p.table.pollsDue, s)
		}
	}
	return p.request
}

// Read asks for a polled or computed point to be read. It calls then with the
// outcome: at once for a computed point, else from Finish.
func (t *Table) Read(name string, then func(error)) {
	if p := t.find(name); p.server != nil {
		r := p.requestRead()
		r.then = append(r.then, then)
	} else {
		p.Wake()
		then(nil)
	}
}

// Together reports whether two points are read from the same server.
func (t *Table) Together(a, b string) bool {
	s := t.find(a).server
	return s != nil && s == t.find(b).server
}

// Poll is the reading of some points from one server.
type Poll struct {
	server   *server
	client   source.Client
	requests []*request
	samples  []source.Sample
	failure  error
}

// Polls starts those that are due. Each must be given back to Finish.
func (t *Table) Polls() []*Poll {
	var polls []*Poll
	for _, s := range t.pollsDue {
		for _, r := range s.waiting {
			if r.point.request == r {
				r.point.request = nil
			}
		}
		polls = append(polls, &Poll{server: s, client: t.acquire(s), requests: s.waiting, samples: make([]source.Sample, len(s.waiting))})
		s.polling, s.waiting = true, nil
	}
	t.pollsDue = t.pollsDue[:0]
	return polls
}

// Run does the I/O. It may be called from any goroutine.
func (p *Poll) Run(ctx context.Context) {
	addresses := make([]source.Address, len(p.requests))
	for i, r := range p.requests {
		addresses[i] = r.config.address
	}
	p.failure = p.client.Read(ctx, addresses, p.samples)
	for i := range p.samples {
		if s := &p.samples[i]; s.Err == nil && s.Value.IsNull() {
			s.Err = p.failure
		}
	}
}

// Finish takes what the poll has read, and gives the first failure that is new.
// A poll that has not run, or was cut short, leaves the points as they are.
func (t *Table) Finish(poll *Poll, complete bool) (newFailure error) {
	for i, r := range poll.requests {
		p, sample := r.point, &poll.samples[i]
		if complete && p.config == r.config {
			if newFailure == nil && sample.Err != nil && p.reading.Load().Error != sample.Err.Error() {
				newFailure = fmt.Errorf("point %s: %w", p.name, sample.Err)
			}
			p.take(sample)
		}
		for _, then := range r.then {
			then(sample.Err)
		}
	}
	s := poll.server
	s.polling = false
	if complete {
		s.health = health.OfError(poll.failure)
	}
	if len(s.waiting) > 0 {
		t.pollsDue = append(t.pollsDue, s)
	}
	t.release(s)
	return newFailure
}

// take applies what a server says of the point.
func (p *Point) take(s *source.Sample) {
	switch {
	case s.Err != nil:
		p.degrade(Bad, s.Err.Error())
	case s.Uncertain != "":
		p.refreshAt(s.Time, "", s.Value, Stale, s.Uncertain)
	default:
		p.refreshAt(s.Time, "", s.Value, Good, "")
	}
}
