package api

import (
	"context"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/sse"
	"golang.org/x/time/rate"

	"sluice/internal/message"
	"sluice/internal/mqtt"
)

const (
	publishTimeout = 30 * time.Second
	// maxPublish fits a payload of the default limit, in base64.
	maxPublish = 24 << 20

	// A sampled stream's burst is for the retained messages that open it.
	sampleRate, sampleBurst, samplePayload = 200, 5000, 4 << 10
	// Heartbeats keep a proxy from ending a quiet stream, and show its reader that it lives.
	heartbeat, sampleHeartbeat = 15 * time.Second, time.Second
)

// Failure is the last event of a stream that could not go on.
type Failure struct {
	Error string `json:"error"`
}

// Skipped counts the messages that a sampled stream has left out so far.
// It is that stream's heartbeat.
type Skipped struct {
	Count uint64 `json:"count"`
}

type publishRequest struct {
	Name string `path:"name"`
	Body Message
}

type listenRequest struct {
	Name   string `path:"name"`
	Filter string `query:"filter" required:"true"`
	QoS    byte   `query:"qos" maximum:"2"`
	Sample bool   `query:"sample" doc:"Send at most 200 messages a second after the first 5,000, and 4 KiB of each payload."`
}

// Resolve refuses a bad filter while there is still a status code to say so.
func (r *listenRequest) Resolve(huma.Context) []error {
	if err := mqtt.ValidFilter(r.Filter); err != nil {
		return []error{&huma.ErrorDetail{Location: "query.filter", Message: err.Error()}}
	}
	return nil
}

func (s *Server) routeMessages(api huma.API) {
	const route = "/connections/{name}/messages"
	publish := operation("publish", http.MethodPost, route, "Publish a message, and wait for its acknowledgement")
	publish.MaxBodyBytes, publish.BodyReadTimeout = maxPublish, publishTimeout
	huma.Register(api, publish, func(ctx context.Context, r *publishRequest) (*struct{}, error) {
		p, err := r.Body.Publication()
		if err != nil {
			return nil, huma.Error422UnprocessableEntity(err.Error())
		}
		ctx, cancel := context.WithTimeout(ctx, publishTimeout)
		defer cancel()
		return nil, refusal(s.engine.Publish(ctx, r.Name, p))
	})
	sse.Register(api, operation("listen", http.MethodGet, route, "Stream the messages that match a filter"),
		map[string]any{"message": Message{}, "skipped": Skipped{}, "failure": Failure{}}, s.stream)
}

// stream writes from the subscription's own goroutine, so a slow reader queues
// nothing here. One that stalls is dropped by the sender's write time-out.
func (s *Server) stream(ctx context.Context, r *listenRequest, sender sse.Sender) {
	ctx, cancel := context.WithCancel(ctx)
	var sending sync.Mutex
	send := func(m sse.Message) {
		sending.Lock()
		defer sending.Unlock()
		if ctx.Err() == nil && sender(m) != nil {
			cancel()
		}
	}
	var skipped atomic.Uint64
	var beating sync.WaitGroup
	defer beating.Wait()
	defer cancel()
	beating.Go(func() {
		if r.Sample {
			beat(ctx, sampleHeartbeat, func() { send(sse.Message{Data: Skipped{skipped.Load()}}) })
		} else {
			beat(ctx, heartbeat, func() { send(sse.Message{Comment: "alive"}) })
		}
	})

	allowed := rate.NewLimiter(sampleRate, sampleBurst)
	err := s.engine.Listen(ctx, r.Name, r.Filter, r.QoS, func(m *message.Message) {
		switch {
		case !r.Sample:
			send(sse.Message{Data: MessageOf(m)})
		case allowed.Allow():
			cut := m.Cut(samplePayload)
			send(sse.Message{Data: MessageOf(&cut)})
		default:
			skipped.Add(1)
		}
	})
	if err != nil {
		send(sse.Message{Data: Failure{err.Error()}})
	}
}

func beat(ctx context.Context, every time.Duration, do func()) {
	tick := time.NewTicker(every)
	defer tick.Stop()
	for {
		select {
		case <-tick.C:
			do()
		case <-ctx.Done():
			return
		}
	}
}
