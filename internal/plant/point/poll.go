package point

import (
	"context"
	"fmt"

	"sluice/internal/value"
)

// server is what polled points are read from. One goroutine at a time uses it.
type server interface {
	// read fills in the requests' values or errors.
	read(ctx context.Context, requests []*request)
	close()
}

// source is a server with the reads that wait for it. It has at most one poll
// under way and one more request for each point, so a slow server makes no pile.
type source struct {
	server  server
	users   int
	busy    bool
	waiting []*request
}

// request is one read of one point.
type request struct {
	point  *Point
	config *Config
	then   []func(error)

	value value.Value
	err   error
}

func (t *Table) sourceOf(c *Config) *source {
	var key string
	if c.Modbus != nil {
		key = c.Modbus.address
	} else {
		key = c.HTTP.key
	}
	s := t.sources[key]
	if s == nil {
		if s = new(source); c.Modbus != nil {
			s.server = &modbusServer{address: c.Modbus.address}
		} else {
			s.server = &httpServer{config: c.HTTP, client: t.clientFor(c.HTTP)}
		}
		if t.sources == nil {
			t.sources = map[string]*source{}
		}
		t.sources[key] = s
	}
	s.users++
	return s
}

func (t *Table) dropUnusedSources() {
	for key, s := range t.sources {
		if s.users == 0 {
			delete(t.sources, key)
			if !s.busy {
				s.server.close()
			}
		}
	}
}

func (p *Point) want() *request {
	if s := p.source; p.request == nil {
		p.request = &request{point: p, config: p.config}
		if s.waiting = append(s.waiting, p.request); len(s.waiting) == 1 && !s.busy {
			p.table.wanting = append(p.table.wanting, s)
		}
	}
	return p.request
}

// Read asks for a polled or computed point to be read. It calls then with the
// outcome: at once for a computed point, else from Finish.
func (t *Table) Read(name string, then func(error)) {
	if p := t.find(name); p.source != nil {
		r := p.want()
		r.then = append(r.then, then)
	} else {
		p.Wake()
		then(nil)
	}
}

// Together reports whether two points are read from the same server.
func (t *Table) Together(a, b string) bool {
	s := t.find(a).source
	return s != nil && s == t.find(b).source
}

// Poll is the reading of some points from one server.
type Poll struct {
	source   *source
	requests []*request
}

// Polls starts those that are due. Each must be given back to Finish.
func (t *Table) Polls() []*Poll {
	var polls []*Poll
	for _, s := range t.wanting {
		for _, r := range s.waiting {
			if r.point.request == r {
				r.point.request = nil
			}
		}
		polls = append(polls, &Poll{source: s, requests: s.waiting})
		s.busy, s.waiting = true, nil
	}
	t.wanting = t.wanting[:0]
	return polls
}

// Run does the I/O. It may be called from any goroutine.
func (p *Poll) Run(ctx context.Context) { p.source.server.read(ctx, p.requests) }

// Finish takes what the poll has read, and gives the first failure that is news.
// A poll that has not run, or was cut short, leaves the points as they are.
func (t *Table) Finish(poll *Poll, complete bool) (news error) {
	for _, r := range poll.requests {
		switch p := r.point; {
		case !complete || p.config != r.config:
		case r.err != nil:
			if news == nil && p.reading.Load().Error != r.err.Error() {
				news = fmt.Errorf("point %s: %w", p.name, r.err)
			}
			p.degrade(Bad, r.err.Error())
		default:
			p.refresh(r.value, Good, "")
		}
		for _, then := range r.then {
			then(r.err)
		}
	}
	s := poll.source
	if s.busy = false; len(s.waiting) > 0 {
		t.wanting = append(t.wanting, s)
	} else if s.users == 0 {
		s.server.close()
	}
	return news
}

// Close hangs up on all servers. No poll may be under way.
func (t *Table) Close() {
	for _, s := range t.sources {
		s.server.close()
	}
	for _, c := range t.clients {
		c.CloseIdleConnections()
	}
}
