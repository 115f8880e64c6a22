package engine

import (
	"context"
	"fmt"
	"sync"
	"time"

	"sluice/internal/health"
)

const (
	// stallAfter is how long acknowledged work may stand still before that blocks
	// readiness. A shorter outage of a service is what the backlog is there for.
	stallAfter  = 30 * time.Second
	stallSample = 2 * time.Second
)

// queue is a stream's calls for one service, or with no service its backlog of messages.
type queue struct{ stream, service string }

// standstill is a queue's count of finished items, and since when it has had that count.
type standstill struct {
	finished uint64
	since    time.Time
}

// stalls finds acknowledged work that is not moving, whatever the cause. It goes by
// the counts alone, so it also catches a cause that no element reports.
type stalls struct {
	mu sync.Mutex
	// waiting has the queues that were not empty at the last sample.
	waiting map[queue]standstill
}

// watchStalls samples the queues of this node's streams until ctx ends.
func (e *Engine) watchStalls(ctx context.Context) error {
	tick := time.NewTicker(stallSample)
	defer tick.Stop()
	for {
		select {
		case <-tick.C:
			e.stalls.sample(e.ownStreams(), time.Now())
		case <-ctx.Done():
			return nil
		}
	}
}

func (st *stalls) sample(streams []streamStatus, now time.Time) {
	st.mu.Lock()
	defer st.mu.Unlock()
	waiting := map[queue]standstill{}
	for i := range streams {
		streams[i].eachWaiting(func(q queue, _, finished uint64) {
			last, known := st.waiting[q]
			if !known || last.finished != finished {
				last = standstill{finished, now}
			}
			waiting[q] = last
		})
	}
	st.waiting = waiting
}

// mark makes each queue of s that has stalled a blocking problem in s.
func (st *stalls) mark(s *streamStatus, now time.Time) {
	st.mu.Lock()
	defer st.mu.Unlock()
	s.Stall = health.Of("")
	s.eachWaiting(func(q queue, count, finished uint64) {
		last, known := st.waiting[q]
		if !known || last.finished != finished || now.Sub(last.since) < stallAfter {
			return
		}
		if q.service == "" {
			const why = "its backlog of %d has not moved for over %s; the log may say why"
			s.Stall = health.Of(fmt.Sprintf(why, count, stallAfter)).Blocks()
			return
		}
		// Calls that wait with no error are held by the service's rate or batch, as configured.
		d := s.Runner.Services[q.service]
		d.Health = d.Blocks()
		s.Runner.Services[q.service] = d
	})
}

// eachWaiting visits the queues of a stream that are not empty, and should be draining.
func (s *streamStatus) eachWaiting(visit func(q queue, count, finished uint64)) {
	r := &s.Runner
	if r.Backlog > 0 && !s.Paused {
		visit(queue{stream: s.Stream}, r.Backlog, r.Received-r.Backlog)
	}
	for name, d := range r.Services {
		if d.Pending > 0 {
			visit(queue{s.Stream, name}, d.Pending, d.Calls-d.Pending)
		}
	}
}
