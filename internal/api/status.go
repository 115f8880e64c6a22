package api

import (
	"context"
	"io"
	"net/http"

	"github.com/danielgtaylor/huma/v2"

	"sluice/internal/engine"
)

func (s *Server) routeStatus(api huma.API) {
	huma.Register(api, operation("get-status", http.MethodGet, "/status", "Every element, its state and why"),
		func(context.Context, *struct{}) (*body[engine.Status], error) {
			return respond(s.engine.Status(), nil)
		})
}

func (*Server) alive(w http.ResponseWriter, _ *http.Request) {
	_, _ = io.WriteString(w, "ok\n")
}

// ready names no element, since anyone may ask.
func (s *Server) ready(w http.ResponseWriter, r *http.Request) {
	if !s.engine.Ready() {
		http.Error(w, "messages are not taken, or acknowledged work is not moving; sluice status says why", http.StatusServiceUnavailable)
		return
	}
	s.alive(w, r)
}
