package api

import (
	"context"
	"net/http"

	"github.com/danielgtaylor/huma/v2"

	"sluice/internal/engine"
	"sluice/internal/trigger"
)

// Trigger is a trigger's status with its name.
type Trigger struct {
	Name string `json:"name"`
	engine.TriggerStatus
}

type controlRequest struct {
	Name   string `path:"name"`
	Action string `path:"action" enum:"enable,disable,suspend,resume,forget"`
}

type buffersRequest struct {
	Name  string `path:"name"`
	Limit int    `query:"limit" default:"100" minimum:"1" maximum:"1000"`
}

func (s *Server) routeTriggers(api huma.API) {
	huma.Register(api, operation("list-triggers", http.MethodGet, "/triggers", "List the triggers"),
		func(_ context.Context, r *pageRequest) (*body[Page[Trigger]], error) {
			return pageOf(s.engine.Status().Triggers, r, func(name string, t engine.TriggerStatus) Trigger { return Trigger{name, t} }), nil
		})
	huma.Register(api, operation("control-trigger", http.MethodPost, "/triggers/{name}/{action}",
		"Enable, disable, suspend, resume or forget a trigger"),
		func(ctx context.Context, r *controlRequest) (*struct{}, error) {
			return nil, refusal(s.engine.Control(ctx, r.Name, r.Action))
		})
	huma.Register(api, operation("list-buffers", http.MethodGet, "/triggers/{name}/buffers", "List a trigger's open buffers"),
		func(_ context.Context, r *buffersRequest) (*body[[]trigger.OpenBuffer], error) {
			open, err := s.engine.OpenBuffers(r.Name, r.Limit)
			return respond(append([]trigger.OpenBuffer{}, open...), err)
		})
}
