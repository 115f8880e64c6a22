package api

import (
	"context"
	"net/http"
	"strconv"

	"github.com/danielgtaylor/huma/v2"

	"sluice/internal/mqtt/broker"
)

type brokerSessionsRequest struct {
	After int64 `query:"after" minimum:"0" doc:"The next of the page before."`
	Limit int   `query:"limit" default:"100" minimum:"1" maximum:"1000"`
}

type brokerSessionRequest struct {
	ID int64 `path:"id"`
}

func (s *Server) routeBroker(api huma.API) {
	huma.Register(api, operation("list-broker-sessions", http.MethodGet, "/broker/sessions",
		"List the sessions of the embedded broker's clients"),
		func(_ context.Context, r *brokerSessionsRequest) (*body[Page[broker.Session]], error) {
			sessions, err := s.engine.BrokerSessions(r.After, r.Limit+1)
			return respond(cut(sessions, r.Limit, func(s broker.Session) string { return strconv.FormatInt(s.ID, 10) }), err)
		})
	huma.Register(api, operation("end-broker-session", http.MethodDelete, "/broker/sessions/{id}", "End a session, and discard its queue"),
		func(ctx context.Context, r *brokerSessionRequest) (*body[broker.Session], error) {
			return respond(s.engine.EndBrokerSession(ctx, r.ID))
		})
}
