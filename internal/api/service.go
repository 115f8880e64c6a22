package api

import (
	"context"
	"net/http"

	"github.com/danielgtaylor/huma/v2"

	"sluice/internal/engine"
)

type skipRequest struct {
	Name    string `path:"name"`
	Trigger string `query:"trigger" doc:"Whose queue. By default, the one with the oldest call that fails."`
}

func (s *Server) routeServices(api huma.API) {
	const summary = "Make the call at the head of a service's queue a dead letter"
	huma.Register(api, operation("skip-call", http.MethodPost, "/services/{name}/skip", summary),
		func(ctx context.Context, r *skipRequest) (*body[engine.Skipped], error) {
			return respond(s.engine.SkipCall(ctx, r.Name, r.Trigger))
		})
}
