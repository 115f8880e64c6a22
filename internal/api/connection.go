package api

import (
	"context"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/sse"

	"sluice/internal/message"
	"sluice/internal/mqtt"
)

const (
	publishTimeout = 30 * time.Second
	// maxPublish fits a payload of the default limit, in base64.
	maxPublish = 24 << 20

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
	Error string `json:"error,omitempty" doc:"Why the broker is not heard just now."`
}

type publishRequest struct {
	Name string `path:"name"`
	Body Message
}

type listenRequest struct {
	Name   string `path:"name"`
	Filter string `query:"filter" required:"true"`
	QoS    byte   `query:"qos" maximum:"2"`
	Sample bool   `query:"sample" doc:"Send each topic's first message, and 200 others a second. Past 1 MiB a second, payloads are cut to 4 KiB."`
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
	sample := newSampler()
	var unheard atomic.Value
	unheard.Store("")
	var beating sync.WaitGroup
	defer beating.Wait()
	defer cancel()
	beating.Go(func() {
		if r.Sample {
			beat(ctx, sampleHeartbeat, func() {
				why, _ := unheard.Load().(string)
				send(sse.Message{Data: Skipped{sample.skipped.Load(), why}})
			})
		} else {
			beat(ctx, heartbeat, func() { send(sse.Message{Comment: "alive"}) })
		}
	})

	got := func(m *message.Message) {
		if !r.Sample {
			send(sse.Message{Data: MessageOf(m)})
		} else if kept, ok := sample.take(m); ok {
			send(sse.Message{Data: MessageOf(&kept)})
		}
	}
	err := s.engine.Watch(ctx, r.Name, r.Filter, r.QoS, got, func(why string) { unheard.Store(why) })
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
