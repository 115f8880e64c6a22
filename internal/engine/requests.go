package engine

import (
	"context"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"sluice/internal/message"
	"sluice/internal/sleep"
)

const (
	// maxRequests bounds the topics that wait. A request past it is dropped.
	maxRequests = 10_000
	// requestPause is the least time between two requests on one topic. A decoder limits
	// its requests by their messages' arrival, which in a backlog is no limit.
	requestPause = time.Second
	// requestTimeout bounds the wait for the connection and the broker.
	requestTimeout = 10 * time.Second
)

// requests publishes what a trigger's decoder asks of senders, such as a Sparkplug
// rebirth. They are not stored: the decoder asks again until it has its answer.
type requests struct {
	engine              *Engine
	trigger, connection string
	added               chan struct{}
	warnings            rate.Sometimes

	mu sync.Mutex
	// waiting has the latest request for each topic.
	waiting map[string]message.Publication
}

func (e *Engine) newRequests(trigger, connection string) *requests {
	return &requests{
		engine: e, trigger: trigger, connection: connection, added: make(chan struct{}, 1),
		warnings: rate.Sometimes{Interval: time.Minute}, waiting: map[string]message.Publication{},
	}
}

// add never waits.
func (r *requests) add(request message.Publication) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.waiting) < maxRequests {
		r.waiting[request.Topic] = request
	}
	sleep.Wake(r.added)
}

func (r *requests) run(ctx context.Context) error {
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-r.added:
		}
		r.mu.Lock()
		batch := r.waiting
		r.waiting = map[string]message.Publication{}
		r.mu.Unlock()
		for _, request := range batch {
			r.publish(ctx, request)
		}
		sleep.For(ctx, requestPause)
	}
}

func (r *requests) publish(ctx context.Context, request message.Publication) {
	limited, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	if p := r.engine.current.Load().endpoints[r.connection]; p != nil && p.connection != nil {
		_ = p.connection.Ready(limited) // Publish reports a connection that is down.
	}
	err := r.engine.Publish(limited, r.connection, request)
	if err != nil && ctx.Err() == nil {
		r.warnings.Do(func() {
			r.engine.logger.Warn("a request to a sender was not published", "trigger", r.trigger, "topic", request.Topic, "error", err)
		})
	}
}
