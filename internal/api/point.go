package api

import (
	"context"
	"net/http"

	"github.com/danielgtaylor/huma/v2"

	"sluice/internal/plant/point"
	"sluice/internal/value"
)

// Point is a point's reading with its name.
type Point struct {
	Name string `json:"name"`
	point.Status
}

// Setting is a new value for a point.
type Setting struct {
	Value value.Value `json:"value"`
}

type pointRequest struct {
	Name string `path:"name"`
}

type setRequest struct {
	Name string `path:"name"`
	Body Setting

	cause string
}

// Resolve words who is setting the point, for the log of writes.
func (r *setRequest) Resolve(ctx huma.Context) []error {
	r.cause = callerOf(ctx.Context()).String() + " at " + ctx.RemoteAddr()
	return nil
}

func (s *Server) routePoints(api huma.API) {
	huma.Register(api, operation("list-points", http.MethodGet, "/points", "List the points"),
		func(_ context.Context, r *pageRequest) (*body[Page[Point]], error) {
			return pageOf(s.engine.Status().Points, r, func(name string, p point.Status) Point { return Point{name, p} }), nil
		})
	huma.Register(api, operation("get-point", http.MethodGet, "/points/{name}", "Read a point"),
		func(_ context.Context, r *pointRequest) (*body[Point], error) {
			status, err := s.engine.Point(r.Name)
			return respond(Point{r.Name, status}, err)
		})
	huma.Register(api, operation("set-point", http.MethodPut, "/points/{name}", "Set a point's value, or write it to its server"),
		func(ctx context.Context, r *setRequest) (*struct{}, error) {
			return nil, refusal(s.engine.SetPointBy(ctx, r.cause, r.Name, r.Body.Value))
		})
}
