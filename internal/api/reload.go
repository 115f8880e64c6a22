package api

import (
	"context"
	"errors"
	"net/http"

	"github.com/danielgtaylor/huma/v2"

	"sluice/internal/setting"
)

// Reloaded is the result of a reload that was taken.
type Reloaded struct {
	Warnings []setting.Problem `json:"warnings" nullable:"false"`
}

type reloadRequest struct {
	Force bool `query:"force" doc:"Skip the config's tests."`
}

func (s *Server) routeReload(api huma.API) {
	huma.Register(api, operation("reload", http.MethodPost, "/reload", "Read the config again; a bad one changes nothing"),
		func(ctx context.Context, r *reloadRequest) (*body[Reloaded], error) {
			// A client that hangs up must not leave a reload half done.
			warnings, err := s.host.Reload(context.WithoutCancel(ctx), r.Force)
			problems, wrong := errors.AsType[setting.Problems](err)
			if !wrong {
				return respond(Reloaded{append([]setting.Problem{}, warnings...)}, err)
			}
			details := make([]error, len(problems))
			for i, p := range problems {
				details[i] = &huma.ErrorDetail{Location: p.Pos.String(), Message: p.Message}
			}
			return nil, huma.Error422UnprocessableEntity("the config was not reloaded, and the old one still runs", details...)
		})
}
