package api

import (
	"cmp"
	"context"
	"net/http"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"sluice/internal/scenario"
)

// Recent is a message that a trigger has had, and what became of it.
type Recent struct {
	Time    time.Time `json:"time"`
	Message Message   `json:"message"`
	Outcome string    `json:"outcome"`
	Stage   string    `json:"stage"`
	Error   string    `json:"error,omitempty"`
}

// Trial is a message to try a trigger on.
type Trial struct {
	Message Message  `json:"message" doc:"An empty topic stands for one that the trigger listens to."`
	Pins    []string `json:"pins,omitempty" doc:"Steps of chains to fix, each as STEP=VALUE."`
	State   []string `json:"state,omitempty" doc:"Variables of state stages, each as NAME=VALUE."`
	Points  []string `json:"points,omitempty" doc:"Values of points, each as NAME=VALUE."`
	Rows    []string `json:"rows,omitempty" doc:"Rows of tables, each as NAME=JSON."`
}

type recentRequest struct {
	Name string `path:"name"`
}

type tryRequest struct {
	Name string `path:"name"`
	Body Trial
}

func (s *Server) routeTry(api huma.API) {
	huma.Register(api, operation("list-recent", http.MethodGet, "/triggers/{name}/recent", "A sample of a trigger's last messages, newest first"),
		func(ctx context.Context, r *recentRequest) (*body[[]Recent], error) {
			page, err := s.history(ctx, &searchRequest{Trigger: r.Name, Newest: true, Limit: 20})
			if err != nil {
				return nil, err
			}
			recent := []Recent{}
			for _, m := range page.Body.Items {
				recent = append(recent, Recent{m.Time, m.Message, m.Outcome, m.Stage, m.Error})
			}
			return respond(recent, nil)
		})
	huma.Register(api, operation("try-trigger", http.MethodPost, "/triggers/{name}/try", "Show what a trigger makes of a message; no service is called"),
		func(_ context.Context, r *tryRequest) (*body[*scenario.Evaluation], error) {
			e, err := s.try(r.Name, r.Body)
			if err != nil {
				return nil, huma.Error422UnprocessableEntity(err.Error())
			}
			return respond(e, nil)
		})
}

func (s *Server) try(name string, t Trial) (*scenario.Evaluation, error) {
	given, err := scenario.ParseGiven(t.Pins, t.State, t.Points, t.Rows)
	if err != nil {
		return nil, err
	}
	topic := t.Message.Topic
	t.Message.Topic = cmp.Or(topic, "any")
	p, err := t.Message.Publication()
	if err != nil {
		return nil, err
	}
	now := time.Now().Truncate(time.Second)
	cfg := s.engine.Config()
	e, err := scenario.Eval(cfg, name, scenario.Input{Topic: topic, Payload: p.Payload, Props: p.Props, Given: given, Now: now})
	if err == nil {
		s.variablesOf(cfg, name).inEvaluation(e)
	}
	return e, err
}
