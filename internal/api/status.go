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
			return respond(s.shownStatus(), nil)
		})
}

// shownStatus keeps secrets out of the notices, which may quote the error of a dead letter.
func (s *Server) shownStatus() engine.Status {
	status, cfg := s.engine.Status(), s.engine.Config()
	callers := map[string][]string{}
	for name, t := range status.Triggers {
		if t.Notice != "" {
			t.Notice = s.variablesOf(cfg, name).inError(t.Notice)
			status.Triggers[name] = t
		}
		for service := range t.Services {
			callers[service] = append(callers[service], name)
		}
	}
	for name, service := range status.Services {
		if service.Notice != "" {
			service.Notice = s.variablesOf(cfg, callers[name]...).inError(service.Notice)
			status.Services[name] = service
		}
	}
	return status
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
