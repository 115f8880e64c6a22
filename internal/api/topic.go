package api

import (
	"context"
	"net/http"

	"github.com/danielgtaylor/huma/v2"

	"sluice/internal/plant/topic"
)

// Topic is a topic's status with its last payload.
type Topic struct {
	topic.Status
	Last *Excerpt `json:"last,omitempty" doc:"The first 4 KiB of what it last published."`
}

func (s *Server) routeTopics(api huma.API) {
	huma.Register(api, operation("get-topic", http.MethodGet, "/topics/{name}", "Show a topic with its last payload"),
		func(ctx context.Context, r *nameRequest) (*body[Topic], error) {
			status, last, err := s.engine.Topic(ctx, r.Name)
			shown := Topic{Status: status}
			if last != nil {
				shown.Last = new(excerptOf(last, len(last.Payload)))
			}
			return respond(shown, err)
		})
}
