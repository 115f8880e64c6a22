package api

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"path/filepath"
	"slices"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"sluice/internal/config"
	"sluice/internal/setting"
	"sluice/internal/storage/history"
	"sluice/internal/trigger/recompute"
	"sluice/internal/trigger/runner"
	"sluice/internal/value"
)

// DiffRequest asks what another config would make of the recorded messages.
type DiffRequest struct {
	Period
	Trigger string `json:"trigger,omitempty"`
	File    string `json:"file,omitempty" doc:"The absolute path of a config on Sluice's machine. Default: the running config's own file."`
}

// Diff compares two configs of one trigger.
type Diff struct {
	Trigger  string    `json:"trigger"`
	Messages uint64    `json:"messages" doc:"Recorded messages in the range."`
	Same     uint64    `json:"same"`
	Changed  uint64    `json:"changed"`
	Added    uint64    `json:"added"`
	Removed  uint64    `json:"removed"`
	Dead     uint64    `json:"dead" doc:"Dead letters that only the other config makes."`
	Examples []Example `json:"examples" nullable:"false"`
	Notes    []string  `json:"notes,omitempty"`
}

// Example is one difference.
type Example struct {
	Kind    string    `json:"kind" enum:"changed,added,removed,dead"`
	Message string    `json:"message,omitempty" doc:"The id of the message that caused it, unless a timer did."`
	Time    time.Time `json:"time"`
	Topic   string    `json:"topic"`
	Before  *Result   `json:"before,omitempty"`
	After   *Result   `json:"after,omitempty"`
	Error   string    `json:"error,omitempty"`
}

// Result is a call that a config would make.
type Result struct {
	Services []string       `json:"services"`
	Value    *value.Value   `json:"value"`
	Filled   []*value.Value `json:"filled,omitempty" doc:"What the expressions in the services' templates give."`
}

// ReplayRequest asks for a trigger's recorded messages to be run again.
type ReplayRequest struct {
	Period
	To string `json:"to" minLength:"1" doc:"The only service that gets the results."`
}

type replayRequest struct {
	Name string `path:"name"`
	Body ReplayRequest
}

type triggerRequest struct {
	Name string `path:"name"`
}

func (s *Server) routeRecompute(api huma.API) {
	const replay = "/history/replays/{name}"
	huma.Register(api, operation("diff", http.MethodPost, "/history/diff",
		"Compare the running config with the one on disk, on recorded messages"), s.diffFile)
	huma.Register(api, operation("start-replay", http.MethodPost, replay, "Run a trigger's recorded messages again, to one service"),
		func(ctx context.Context, r *replayRequest) (*body[runner.Recomputation], error) {
			span, err := r.Body.span()
			if err != nil {
				return nil, err
			}
			return s.recomputation(r.Name)(s.engine.Recompute(ctx, r.Name, r.Body.To, span))
		})
	huma.Register(api, operation("try-replay", http.MethodPost, replay+"/try", "Count what a replay would send, as added results"),
		func(ctx context.Context, r *replayRequest) (*body[Diff], error) {
			span, err := r.Body.span()
			if err != nil {
				return nil, err
			}
			d, err := s.engine.DryRun(ctx, r.Name, r.Body.To, span)
			vs := s.variablesOf(s.engine.Config(), r.Name)
			return respond(diffOf(r.Name, &d, vs, vs), err)
		})
	huma.Register(api, operation("get-replay", http.MethodGet, replay, "Show the progress of a trigger's latest replay"),
		func(ctx context.Context, r *triggerRequest) (*body[runner.Recomputation], error) {
			return s.recomputation(r.Name)(s.engine.Recomputation(ctx, r.Name))
		})
	huma.Register(api, operation("cancel-replay", http.MethodDelete, replay, "Cancel a trigger's replay"),
		func(ctx context.Context, r *triggerRequest) (*body[runner.Recomputation], error) {
			return s.recomputation(r.Name)(s.engine.CancelRecomputation(ctx, r.Name))
		})
}

// recomputation gives the function that makes a response of the state of a trigger's replay.
func (s *Server) recomputation(trigger string) func(runner.Recomputation, error) (*body[runner.Recomputation], error) {
	return func(state runner.Recomputation, err error) (*body[runner.Recomputation], error) {
		state.Error = s.variablesOf(s.engine.Config(), trigger).inError(state.Error)
		return respond(state, err)
	}
}

func (s *Server) diffFile(ctx context.Context, r *body[DiffRequest]) (*body[[]Diff], error) {
	span, err := r.Body.span()
	if err != nil {
		return nil, err
	}
	path := s.engine.Config().Files[0]
	if file := r.Body.File; file != "" && !slices.Contains([]string{".yaml", ".yml"}, filepath.Ext(file)) {
		return nil, huma.Error422UnprocessableEntity("a config to compare with ends in .yaml or .yml; rename it")
	} else if file != "" {
		path = file
	}
	other, err := config.Load(path, s.host.ConfigOptions())
	if problems, ok := errors.AsType[setting.Problems](err); ok {
		// The problems themselves may quote a secret.
		return nil, huma.Error422UnprocessableEntity(problems[0].Pos.String() + " has a mistake; `sluice check` says which")
	} else if err != nil {
		return nil, huma.Error422UnprocessableEntity(err.Error())
	}
	return respond(s.diff(ctx, other, r.Body.Trigger, span))
}

// diff compares the running config with another.
func (s *Server) diff(ctx context.Context, other *config.Config, trigger string, span history.Span) ([]Diff, error) {
	found, err := s.engine.Diff(ctx, other, trigger, span)
	diffs := make([]Diff, len(found))
	for i := range found {
		name, theirs := found[i].Trigger, other.Triggers.Names()
		if slices.Contains(theirs, name) {
			theirs = []string{name} // else it may have been renamed to any of them
		}
		diffs[i] = diffOf(name, &found[i].Diff, s.variablesOf(s.engine.Config(), name), s.variablesOf(other, theirs...))
	}
	return diffs, err
}

func diffOf(trigger string, d *recompute.Diff, before, after variables) Diff {
	out := Diff{trigger, d.Messages, d.Same, d.Changed, d.Added, d.Removed, d.Dead, []Example{}, d.Notes}
	for _, e := range d.Examples {
		either := cmp.Or(e.After, e.Before)
		example := Example{
			Kind: e.Kind, Message: e.Message, Time: time.Unix(0, either.Time).UTC(), Topic: either.Topic, Error: after.inError(e.Error),
		}
		if e.Kind != recompute.Dead {
			example.Before, example.After = resultOf(e.Before, before), resultOf(e.After, after)
		}
		out.Examples = append(out.Examples, example)
	}
	return out
}

func resultOf(r *recompute.Result, vs variables) *Result {
	if r == nil {
		return nil
	}
	result := &Result{Services: r.Services, Value: vs.inDatum(r.Value)}
	for _, p := range r.Placeholders {
		if !vs.withholds() {
			result.Filled = append(result.Filled, vs.inDatum(p.Datum))
		}
	}
	return result
}
