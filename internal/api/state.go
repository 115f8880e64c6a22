package api

import (
	"context"
	"crypto/rand"
	"net/http"

	"github.com/danielgtaylor/huma/v2"

	"sluice/internal/trigger/runner"
	"sluice/internal/value"
)

type stateRequest struct {
	Name  string `path:"name"`
	Key   string `query:"key" doc:"List only the keys that have this text."`
	After string `query:"after" doc:"The next of the page before."`
	Limit int    `query:"limit" default:"100" minimum:"1" maximum:"1000"`
}

func (s *Server) routeState(api huma.API) {
	salt := rand.Text()
	huma.Register(api, operation("list-state", http.MethodGet, "/triggers/{name}/state", "List the variables of a trigger's state stages"),
		func(ctx context.Context, r *stateRequest) (*body[Page[runner.Variables]], error) {
			vs := s.variablesOf(s.engine.Config(), r.Name)
			q := runner.VariablesQuery{After: r.After, Limit: r.Limit, Key: r.Key}
			if vs.results != "" && r.Key != "" {
				return nil, huma.Error422UnprocessableEntity("the keys may be made from a secret, so they cannot be searched; leave key out")
			}
			if vs.pattern != nil {
				q.Salt = salt // or next would show a key as it is
			}
			found, err := s.engine.Variables(ctx, r.Name, q)
			page := Page[runner.Variables]{Items: []runner.Variables{}}
			for _, row := range found.Rows {
				row.Row.Key, row.Row.Variables = vs.shown(row.Row.Key), vs.shown(row.Row.Variables)
				page.Items = append(page.Items, row.Row)
				if found.More {
					page.Next = row.Cursor
				}
			}
			return respond(page, err)
		})
}

// shown is inValue for a value that is always there.
func (vs variables) shown(v value.Value) value.Value {
	if shown := vs.inValue(&v); shown != nil {
		return *shown
	}
	return value.Null()
}
