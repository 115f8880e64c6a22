package api

import (
	"cmp"
	"context"
	"net/http"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"sluice/internal/config"
	"sluice/internal/scenario"
	"sluice/internal/trigger"
	"sluice/internal/trigger/recompute"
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
	ID      string   `json:"id,omitempty" doc:"That of a recorded message of this trigger. The trial then has the state, points and time which that one met."`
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
	huma.Register(api, operation("list-recent", http.MethodGet, "/triggers/{name}/recent",
		"A sample of a trigger's last messages, newest first"),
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
	huma.Register(api, operation("try-trigger", http.MethodPost, "/triggers/{name}/try",
		"Show what a trigger makes of a message; no service is called"),
		func(ctx context.Context, r *tryRequest) (*body[*scenario.Evaluation], error) {
			e, err := s.try(ctx, s.engine.Config(), r.Name, r.Body)
			if err != nil {
				return nil, huma.Error422UnprocessableEntity(err.Error())
			}
			return respond(e, nil)
		})
}

func (s *Server) try(ctx context.Context, cfg *config.Config, name string, t Trial) (*scenario.Evaluation, error) {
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
	in := scenario.Input{
		Topic: topic, Payload: p.Payload, Props: p.Props, Retained: p.Retain, Given: given, Now: time.Now().Truncate(time.Second),
	}
	if t.ID != "" || p.QoS > 0 {
		in.QoS = &p.QoS
	}
	var e *scenario.Evaluation
	if t.ID == "" {
		e, err = scenario.Eval(cfg, name, in)
	} else {
		e, err = scenario.EvalRecorded(cfg, name, in, func(adjust func(*trigger.LogicOptions)) (*recompute.Moment, error) {
			return s.engine.MomentBefore(ctx, name, t.ID, adjust)
		})
	}
	if err == nil {
		s.variablesOf(cfg, name).inEvaluation(e)
	}
	return e, err
}
