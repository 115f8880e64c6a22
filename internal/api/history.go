package api

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"math"
	"net/http"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/danielgtaylor/huma/v2"

	"sluice/internal/engine"
	"sluice/internal/message"
	"sluice/internal/mqtt"
	"sluice/internal/scenario"
	"sluice/internal/setting"
	"sluice/internal/storage/history"
	"sluice/internal/value"
)

// listedPayload is how much of each payload a listing has.
const listedPayload = 64 << 10

// Recorded is a message of the history.
type Recorded struct {
	ID      string    `json:"id"`
	Time    time.Time `json:"time" doc:"Its arrival."`
	Trigger string    `json:"trigger"`
	Message
	Outcome string `json:"outcome" enum:"waiting,filtered,buffered,called,dead,unknown"`
	Stage   string `json:"stage,omitempty" doc:"The stage that filtered it or keeps it."`
	Error   string `json:"error,omitempty" doc:"That of its first dead letter."`
}

// HistoryPage is a Page of the history. It may be short or empty and still have a next.
type HistoryPage struct {
	Page[Recorded]
	Damaged int `json:"damaged,omitempty" doc:"Records that could not be read, whose messages are missing."`
}

// RecordedCall is a call of the history.
type RecordedCall struct {
	ID         string                `json:"id"`
	Time       time.Time             `json:"time"`
	Value      *value.Value          `json:"value"`
	Members    int                   `json:"members,omitempty" doc:"How many held messages it is the result of. Its own id leads to them."`
	Amends     bool                  `json:"amends,omitempty" doc:"Among the calls of a message: it replaces an earlier result of the same window."`
	Deliveries []engine.CallDelivery `json:"deliveries"`
}

// Way is a message with its calls. For the id of a call, it is that call with its messages.
type Way struct {
	Recorded
	Calls    []RecordedCall `json:"calls" nullable:"false"`
	Messages []Recorded     `json:"messages,omitempty" doc:"For the id of a call: the messages that it came from, or the last thousand. The other fields are the last one's."`
	Test     string         `json:"test,omitempty" doc:"The message as an entry for tests, by the running config."`
}

// Period is a time range.
type Period struct {
	From  string `json:"from,omitempty" query:"from" doc:"A time, a date, or an age such as 2h. Default: the start of the history."`
	Until string `json:"until,omitempty" query:"until" doc:"The same, for the first moment that is left out. Default: now."`
}

func (p *Period) span() (span history.Span, err error) {
	span.Until = math.MaxInt64
	now := time.Now()
	for _, end := range []struct {
		name, text string
		at         *int64
	}{{"from", p.From, &span.From}, {"until", p.Until, &span.Until}} {
		if end.text == "" {
			continue
		}
		t, err := value.ToTime(value.String(end.text))
		if age, notAge := setting.ParseDuration(strings.TrimPrefix(end.text, "-")); notAge == nil {
			t, err = now.Add(-age), nil
		}
		if err != nil || t.Year() < 1971 || t.Year() > 2199 {
			return span, huma.Error422UnprocessableEntity(fmt.Sprintf(
				"%s is %q; write a time such as 2030-01-01T03:12:00+01:00, a date such as 2030-01-01, or an age such as 2h", end.name, end.text))
		}
		*end.at = t.UnixNano()
	}
	if span.From >= span.Until {
		return span, huma.Error422UnprocessableEntity("from is not before until; an age counts back from now, so from is the greater one")
	}
	return span, nil
}

type searchRequest struct {
	Period
	Trigger string `query:"trigger"`
	Topic   string `query:"topic" doc:"A topic filter."`
	Text    string `query:"text" doc:"A part of the topic or the payload, in any letter case."`
	Newest  bool   `query:"newest" doc:"Lists the newest first."`
	After   string `query:"after" doc:"The next of the page before."`
	Limit   int    `query:"limit" default:"100" minimum:"1" maximum:"1000"`
}

type wayRequest struct {
	ID string `query:"id" required:"true" doc:"That of a message, or of a call."`
}

// HistoryPurge picks the messages to remove from the history.
type HistoryPurge struct {
	Period
	Trigger string `json:"trigger,omitempty"`
	All     bool   `json:"all,omitempty" doc:"Needed if no other field is given."`
}

func (s *Server) routeHistory(api huma.API) {
	huma.Register(api, operation("list-history", http.MethodGet, "/history",
		"List recorded messages, in the order of their arrival"), s.history)
	huma.Register(api, operation("get-history", http.MethodGet, "/history/message", "Show a recorded message or call, and what became of it"),
		func(ctx context.Context, r *wayRequest) (*body[Way], error) { return respond(s.way(ctx, r.ID)) })
	huma.Register(api, operation("purge-history", http.MethodPost, "/history/purge", "Remove recorded messages for good"),
		func(ctx context.Context, r *body[HistoryPurge]) (*struct{}, error) {
			span, err := r.Body.span()
			if r.Body == (HistoryPurge{}) {
				err = huma.Error422UnprocessableEntity("no messages are named; give trigger, from, until or all")
			}
			if err != nil {
				return nil, err
			}
			return nil, refusal(s.engine.PurgeHistory(ctx, r.Body.Trigger, span))
		})
}

func (s *Server) history(ctx context.Context, r *searchRequest) (*body[HistoryPage], error) {
	span, err := r.span()
	if err != nil {
		return nil, err
	}
	var after engine.HistoryCursor
	if r.After != "" {
		if decoded, err := base64.RawURLEncoding.DecodeString(r.After); err != nil || json.Unmarshal(decoded, &after) != nil {
			return nil, huma.Error422UnprocessableEntity("after is not the next of a page; leave it out to start again")
		}
	}
	if err := mqtt.ValidFilter(r.Topic); err != nil && r.Topic != "" {
		return nil, huma.Error422UnprocessableEntity(err.Error())
	}
	found, err := s.engine.History(ctx, r.Trigger,
		history.Query{Span: span, Topic: r.Topic, Text: r.Text, Newest: r.Newest, Limit: r.Limit}, after)
	page := HistoryPage{Page: Page[Recorded]{Items: []Recorded{}}, Damaged: found.Damaged}
	byTrigger := map[string]variables{}
	for i := range found.Entries {
		e := &found.Entries[i]
		if _, known := byTrigger[e.Trigger]; !known {
			byTrigger[e.Trigger] = s.variablesOf(s.engine.Config(), e.Trigger)
		}
		e.Message = e.Message.Cut(listedPayload)
		page.Items = append(page.Items, recordedOf(&e.Entry, e.Trigger, byTrigger[e.Trigger]))
	}
	if found.Next != nil {
		encoded, _ := json.Marshal(found.Next) // a map of numbers cannot fail
		page.Next = base64.RawURLEncoding.EncodeToString(encoded)
	}
	return respond(page, err)
}

func recordedOf(e *history.Entry, trigger string, vs variables) Recorded {
	r := Recorded{
		ID: e.ID(), Time: time.Unix(0, e.Time).UTC(), Trigger: trigger, Message: MessageOf(&e.Message), Outcome: e.Outcome,
		Error: vs.inError(e.Error),
	}
	if e.Outcome == history.Filtered || e.Outcome == history.Buffered {
		r.Stage = e.Stage
	}
	return r
}

// inDatum gives a stored value as it may be shown.
func (vs variables) inDatum(d message.Datum) *value.Value {
	v, err := value.FromDatum(d)
	if err != nil {
		return nil
	}
	if v.Kind() == value.KindBytes && utf8.Valid(d.Data) {
		v = value.String(string(d.Data))
	}
	return vs.inValue(&v)
}

func (s *Server) way(ctx context.Context, id string) (Way, error) {
	detail, err := s.engine.HistoryDetail(ctx, id)
	if err != nil {
		return Way{}, err
	}
	cfg := s.engine.Config()
	way, vs := Way{Recorded: Recorded{Trigger: detail.Trigger}, Calls: []RecordedCall{}}, s.variablesOf(cfg, detail.Trigger)
	for _, c := range detail.Calls {
		for i := range c.Deliveries {
			c.Deliveries[i].Error = vs.inError(c.Deliveries[i].Error)
		}
		way.Calls = append(way.Calls, RecordedCall{c.ID.String(), time.Unix(0, c.Time).UTC(), vs.inDatum(c.Value), c.Members, c.Amends, c.Deliveries})
	}
	for i := range detail.Messages {
		e := &detail.Messages[i]
		way.Recorded = recordedOf(e, detail.Trigger, vs)
		if way.ID != id {
			e.Message = e.Message.Cut(4 << 10)
			way.Messages = append(way.Messages, recordedOf(e, detail.Trigger, vs))
			continue
		}
		m := &e.Message
		in := scenario.Input{Topic: m.Topic, Payload: m.Payload, Props: m.Props, QoS: &m.QoS, Retained: m.Retained, Now: way.Time}
		// A trigger that has left the config has no test.
		if tried, err := scenario.Eval(cfg, detail.Trigger, in); err == nil {
			vs.inEvaluation(tried)
			way.Test = tried.Test
		}
	}
	return way, nil
}
