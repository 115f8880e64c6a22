package api

import (
	"context"
	"encoding/json"
	"maps"
	"net/http"
	"slices"

	"github.com/danielgtaylor/huma/v2"

	"sluice/internal/config"
	"sluice/internal/config/rewrite"
	"sluice/internal/expression"
	"sluice/internal/scenario"
	"sluice/internal/setting"
	"sluice/internal/trigger"
)

// Vocabulary is what forms and completion know of the config.
type Vocabulary struct {
	Schema    json.RawMessage `json:"schema" doc:"The config's JSON Schema."`
	Stages    []string        `json:"stages" doc:"The kinds of stage, in the order in which they run as keys of a trigger."`
	Services  []string        `json:"services" doc:"The kinds of service."`
	Variables []string        `json:"variables" doc:"The variables of expressions."`
}

// Composition is a trigger to write into a draft. In its JSON, each single value is a string.
type Composition struct {
	Draft
	Name     string                     `json:"name" minLength:"1"`
	Trigger  json.RawMessage            `json:"trigger,omitempty" doc:"Its keys. Without them, the trigger stays as the draft has it."`
	Services map[string]json.RawMessage `json:"services,omitempty" doc:"Services to write too, by name."`
	Messages []Message                  `json:"messages,omitempty" maxItems:"10" doc:"Messages to try it on, each alone."`
	Test     bool                       `json:"test,omitempty" doc:"Also write a test, of the first message that makes a call, or else of the first."`
}

// Composed is a draft with a trigger written into it.
type Composed struct {
	Text     string                 `json:"text"`
	Trigger  json.RawMessage        `json:"trigger,omitempty" doc:"The trigger as the draft had it before, if it had."`
	Problems []setting.Problem      `json:"problems" nullable:"false"`
	Results  []*scenario.Evaluation `json:"results,omitempty" doc:"One for each message, if the config is valid."`
}

type composeRequest struct {
	File    string `query:"file" doc:"One of the config's files. Default: the main one."`
	IfMatch string `header:"If-Match" required:"true" doc:"The ETag of the reading that was edited."`
	Body    Composition
}

func (s *Server) routeCompose(api huma.API) {
	huma.Register(api, operation("get-vocabulary", http.MethodGet, "/config/vocabulary", "The config's schema, kinds and variables"),
		func(context.Context, *struct{}) (*body[Vocabulary], error) {
			schema, err := config.Schema()
			stages, services := setting.KindNames[trigger.Kinds](), setting.KindNames[config.ServiceKinds]()
			return respond(Vocabulary{schema, stages, services, expression.VariableNames()}, err)
		})
	compose := operation("compose-trigger", http.MethodPost, "/config/compose", "Write a trigger into a draft, and try it; nothing is saved")
	compose.MaxBodyBytes = 2 * setting.MaxFileSize
	huma.Register(api, compose, func(ctx context.Context, r *composeRequest) (*body[Composed], error) {
		edits, err := s.edits(r.File, r.IfMatch, r.Body.Draft)
		if err != nil {
			return nil, err
		}
		composed, err := s.compose(ctx, edits, &r.Body)
		if err != nil {
			return nil, huma.Error422UnprocessableEntity(err.Error())
		}
		return respond(composed, nil)
	})
}

// compose writes into the first of the edits.
func (s *Server) compose(ctx context.Context, edits []*edit, c *Composition) (out Composed, err error) {
	e := edits[0]
	if _, err := secretNodes(e.path, e.draft); err != nil {
		return out, err
	}
	out.Trigger, err = rewrite.Get(e.draft, "triggers", c.Name)
	if err == nil && c.Trigger != nil {
		e.draft, err = rewrite.Set(e.draft, "triggers", c.Name, c.Trigger)
	}
	for _, name := range slices.Sorted(maps.Keys(c.Services)) {
		if err == nil {
			e.draft, err = rewrite.Set(e.draft, "services", name, c.Services[name])
		}
	}
	if err != nil {
		return out, err
	}
	cfg, problems := s.load(edits)
	out.Text, out.Problems = e.draft, problems
	if cfg == nil || len(c.Messages) == 0 {
		return out, nil
	}
	for _, m := range c.Messages {
		result, err := s.try(ctx, cfg, c.Name, Trial{Message: m})
		if err != nil {
			return out, err
		}
		out.Results = append(out.Results, result)
	}
	if c.Test {
		calling := slices.IndexFunc(out.Results, func(e *scenario.Evaluation) bool { return e.Calls > 0 })
		out.Text, err = rewrite.SetTest(out.Text, out.Results[max(calling, 0)].Test)
	}
	return out, err
}
