package api

import (
	"cmp"
	"context"
	"net/http"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"sluice/internal/scenario"
	"sluice/internal/trigger/runner"
	"sluice/internal/value"
)

// Recent is a message that a trigger has had, and what became of it.
type Recent struct {
	Time    time.Time    `json:"time"`
	Message Message      `json:"message"`
	Outcome string       `json:"outcome" enum:"called,filtered,buffered,dead"`
	Stage   string       `json:"stage" doc:"The last that it reached."`
	Calls   int          `json:"calls"`
	Value   *value.Value `json:"value,omitempty" doc:"That of its first call, unless that is long."`
	Error   string       `json:"error,omitempty"`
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
			samples, err := s.engine.Recent(ctx, r.Name)
			recent := make([]Recent, len(samples))
			vs := s.variablesOf(s.engine.Config(), r.Name)
			for i := range samples {
				recent[i] = recentOf(&samples[i], vs)
			}
			return respond(recent, err)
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

func recentOf(s *runner.Sample, vs variables) Recent {
	r := Recent{Time: s.Time, Message: MessageOf(&s.Message), Outcome: "filtered", Stage: s.Stage, Calls: s.Calls, Error: vs.inError(s.Error)}
	switch {
	case s.Error != "":
		r.Outcome = "dead"
	case s.Calls > 0:
		r.Outcome = "called"
	case s.Stage == "buffer":
		r.Outcome = "buffered"
	}
	if s.Value != nil {
		if v, err := value.FromDatum(*s.Value); err == nil && v.Kind() != value.KindBytes {
			r.Value = vs.inValue(&v)
		}
	}
	return r
}
