package api

import (
	"context"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"sluice/internal/engine"
	"sluice/internal/message"
	"sluice/internal/phrase"
	"sluice/internal/storage/log"
	"sluice/internal/trigger/runner"
	"sluice/internal/value"
)

const excerptBytes = 200

// Letter is a dead letter as a listing shows it.
type Letter struct {
	ID      uint64    `json:"id"`
	Trigger string    `json:"trigger"`
	Service string    `json:"service" doc:"The service that missed the call; empty if the trigger itself failed."`
	Time    time.Time `json:"time"`
	Topic   string    `json:"topic"`
	Error   string    `json:"error"`
	Excerpt Excerpt   `json:"excerpt" doc:"The first 200 bytes of its payload."`
}

// WholeLetter is a dead letter with what it keeps.
type WholeLetter struct {
	Letter
	Message Message      `json:"message" doc:"The message that caused it, or a buffer's last."`
	History string       `json:"history,omitempty" doc:"The id under which the history has its message or its call, if it does."`
	Call    string       `json:"call,omitempty" doc:"The id of the call, if it came to one."`
	Value   *value.Value `json:"value,omitempty" doc:"The value of the call."`
}

// Selection picks dead letters. Its fields narrow each other.
type Selection struct {
	ID      uint64 `json:"id,omitempty"`
	Trigger string `json:"trigger,omitempty"`
	Service string `json:"service,omitempty"`
	Text    string `json:"text,omitempty" doc:"A part of the error, the topic or the payload, in any letter case."`
	All     bool   `json:"all,omitempty" doc:"Needed if no other field is given."`
}

// Resolve keeps an empty request from meaning every dead letter.
func (p *Selection) Resolve(huma.Context) []error {
	if *p == (Selection{}) {
		return []error{&huma.ErrorDetail{Location: "body", Message: "no dead letters are named; give id, trigger, service, text or all"}}
	}
	return nil
}

func (p *Selection) query() log.Query {
	return log.Query{ID: p.ID, Trigger: p.Trigger, Service: p.Service, Text: p.Text}
}

// Replay asks for dead letters to pass through the running config again.
type Replay struct {
	Selection
	To        string        `json:"to,omitempty" doc:"A service to call in place of the one that missed the call."`
	ToTrigger string        `json:"to_trigger,omitempty" doc:"A trigger to pass them through in place of their own, which may have left the config."`
	Cutoff    engine.Cutoff `json:"cutoff,omitempty" doc:"From a count. Later letters are left alone."`
	Wait      bool          `json:"wait,omitempty" doc:"Wait a few seconds for the services, and say what became of the calls. What a trigger refuses is then listed, and is no error."`
}

// Replayed is the result of a replay.
type Replayed struct {
	engine.ReplayReport
	Refused []string `json:"refused,omitempty" doc:"Why some letters were not replayed, and are kept."`
}

// Purge asks for dead letters to be removed.
type Purge struct {
	Selection
	Cutoff engine.Cutoff `json:"cutoff,omitempty" doc:"From a count. Later letters are left alone."`
}

// Purged is the result of a purge.
type Purged struct {
	Purged int64 `json:"purged"`
}

type lettersRequest struct {
	Trigger string `query:"trigger"`
	Service string `query:"service"`
	Text    string `query:"text" doc:"A part of the error, the topic or the payload, in any letter case."`
	After   uint64 `query:"after" doc:"The next of the page before."`
	Limit   int    `query:"limit" default:"100" minimum:"1" maximum:"1000"`
}

type letterRequest struct {
	ID uint64 `path:"id" minimum:"1"`
}

func (s *Server) routeDead(api huma.API) {
	huma.Register(api, operation("list-dead", http.MethodGet, "/dead", "List dead letters, oldest first"),
		func(ctx context.Context, r *lettersRequest) (*body[Page[Letter]], error) {
			return respond(s.letters(ctx, log.Query{Trigger: r.Trigger, Service: r.Service, Text: r.Text, After: r.After, Limit: r.Limit}))
		})
	huma.Register(api, operation("get-dead", http.MethodGet, "/dead/{id}", "Show a dead letter with its message"),
		func(ctx context.Context, r *letterRequest) (*body[WholeLetter], error) {
			return respond(s.letter(ctx, r.ID))
		})
	huma.Register(api, operation("replay-dead", http.MethodPost, "/dead/replay", "Replay dead letters through the running config"),
		func(ctx context.Context, r *body[Replay]) (*body[Replayed], error) {
			return respond(s.replay(ctx, &r.Body))
		})
	huma.Register(api, operation("count-dead", http.MethodPost, "/dead/count", "Count the dead letters that a purge or a replay would take"),
		func(ctx context.Context, r *body[Selection]) (*body[engine.LetterCount], error) {
			return respond(s.engine.CountLetters(ctx, r.Body.query()))
		})
	huma.Register(api, operation("purge-dead", http.MethodPost, "/dead/purge", "Remove dead letters for good"),
		func(ctx context.Context, r *body[Purge]) (*body[Purged], error) {
			count, err := s.engine.PurgeUntil(ctx, r.Body.query(), r.Body.Cutoff)
			return respond(Purged{count}, err)
		})
}

// replay never hides what it did behind the error of a trigger that refused.
func (s *Server) replay(ctx context.Context, r *Replay) (Replayed, error) {
	options := engine.ReplayOptions{Through: r.ToTrigger, To: r.To, Cutoff: r.Cutoff, Wait: r.Wait}
	report, err := s.engine.ReplayWith(ctx, r.query(), options)
	switch {
	case err == nil || report.Replayed == (runner.Replayed{}):
		return Replayed{ReplayReport: report}, err
	case r.Wait:
		return Replayed{report, strings.Split(err.Error(), "\n")}, nil
	}
	return Replayed{}, fmt.Errorf("%s passed and %d failed again, but others were not replayed: %w",
		phrase.Count(report.Replayed.Replayed, "dead letter"), report.Failed, err)
}

func (s *Server) letters(ctx context.Context, q log.Query) (Page[Letter], error) {
	page := Page[Letter]{Items: []Letter{}}
	letters, err := s.engine.Letters(ctx, q)
	if err != nil || len(letters) == 0 {
		return page, err
	}
	byTrigger := map[string]variables{}
	for _, l := range letters {
		if _, known := byTrigger[l.Trigger]; !known {
			byTrigger[l.Trigger] = s.variablesOf(s.engine.Config(), l.Trigger)
		}
		page.Items = append(page.Items, letterOf(l, byTrigger[l.Trigger]))
	}
	// A page of large letters is short, so its length does not show the end.
	q.After, q.Limit = letters[len(letters)-1].ID, 1
	more, err := s.engine.Letters(ctx, q)
	if len(more) > 0 {
		page.Next = strconv.FormatUint(q.After, 10)
	}
	return page, err
}

func (s *Server) letter(ctx context.Context, id uint64) (WholeLetter, error) {
	letters, err := s.engine.Letters(ctx, log.Query{ID: id})
	if err != nil {
		return WholeLetter{}, err
	}
	if len(letters) == 0 {
		return WholeLetter{}, fmt.Errorf("dead letter %d has just been removed", id)
	}
	var call message.Call
	if err := call.Unmarshal(letters[0].Call); err != nil {
		return WholeLetter{}, fmt.Errorf("dead letter %d: %w", id, err)
	}
	vs := s.variablesOf(s.engine.Config(), letters[0].Trigger)
	whole := WholeLetter{Letter: letterOf(letters[0], vs), Message: MessageOf(&call.Message)}
	if whole.History, err = s.engine.MessageOf(ctx, &letters[0], &call); err != nil {
		return WholeLetter{}, err
	}
	if call.ID.N != 0 {
		whole.Call = call.ID.String()
	}
	if v, err := value.FromDatum(call.Value); err == nil && whole.Service != "" {
		whole.Value = vs.inValue(&v)
	}
	return whole, nil
}

func letterOf(l log.Letter, vs variables) Letter {
	shown := Letter{ID: l.ID, Trigger: l.Trigger, Service: l.Service, Time: l.Time, Topic: l.Topic, Error: vs.inError(l.Error)}
	var call message.Call
	if call.Unmarshal(l.Call) == nil {
		shown.Excerpt = excerptOf(&call.Message, excerptBytes)
	}
	return shown
}
