package engine

import (
	"context"
	"fmt"
	"sync"
	"time"

	"sluice/internal/config"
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
	// allowed is how long the config lets the queue stand still with nothing wrong.
	allowed time.Duration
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
	for moved := ""; ; {
		select {
		case <-tick.C:
			e.stalls.sample(e.current.Load(), e.ownStreams(), time.Now())
			moved = e.logMovedStore(ctx, moved)
		case <-ctx.Done():
			return nil
		}
	}
}

func (st *stalls) sample(a *assembly, streams []streamStatus, now time.Time) {
	st.mu.Lock()
	defer st.mu.Unlock()
	waiting := map[queue]standstill{}
	for i := range streams {
		streams[i].eachWaiting(func(q queue, _, finished uint64) {
			last, known := st.waiting[q]
			if !known || last.finished != finished {
				last = standstill{finished: finished, since: now}
			}
			last.allowed = a.allowedPause(q)
			waiting[q] = last
		})
	}
	st.waiting = waiting
}

// allowedPause is the time that one call may take, with the wait that its service's rate imposes.
func (a *assembly) allowedPause(q queue) time.Duration {
	if q.service == "" {
		return 0
	}
	service, _ := a.config.Services.Get(a.identities.name(config.Services, q.service))
	pause := service.Delivery.Timeout
	if rate := float64(service.Delivery.Rate); rate > 0 {
		// Every stream may be waiting for its turn at that rate.
		const longest = 365 * 24 * time.Hour
		pause += time.Duration(min(float64(len(a.streams))/rate, longest.Seconds()) * float64(time.Second))
	}
	return pause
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
			const why = "its backlog of %d has not moved for over %s; if the log gives no cause, restart Sluice, which loses nothing"
			s.Stall = health.Of(fmt.Sprintf(why, count, stallAfter)).Blocks()
			return
		}
		d := s.Runner.Services[q.service]
		if limit := stallAfter + last.allowed; d.State && now.Sub(last.since) >= limit {
			const why = "no call has ended for over %s, and %d wait; check what the service is doing, or restart Sluice"
			d.Health = health.Of(fmt.Sprintf(why, limit, count))
		}
		d.Health = d.Blocks()
		s.Runner.Services[q.service] = d
	})
}

// eachWaiting visits the queues of a stream that are not empty, and should be draining.
func (s *streamStatus) eachWaiting(visit func(q queue, count, finished uint64)) {
	r := &s.Runner
	if s.Paused {
		return
	}
	if r.Backlog > 0 {
		visit(queue{stream: s.Stream}, r.Backlog, r.Received-r.Backlog)
	}
	for name, d := range r.Services {
		if d.Pending > 0 {
			visit(queue{s.Stream, name}, d.Pending, d.Calls-d.Pending)
		}
	}
}
