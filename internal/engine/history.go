package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"sluice/internal/config"
	"sluice/internal/message"
	"sluice/internal/service/delivery"
	"sluice/internal/storage/history"
	"sluice/internal/storage/log"
	"sluice/internal/trigger/runner"
)

// searchTime is about the longest that one page of a search takes. It may then be short or empty.
const searchTime = 700 * time.Millisecond

// recorded is the history of one stream of a trigger.
type recorded struct {
	*history.Stream
	trigger *triggerElement
}

// keeps says how long a trigger's messages are kept. One that has left the config goes by the default.
func (a *assembly) keeps(t *triggerElement) time.Duration {
	if t.config == nil {
		return a.config.History.KeepFor(&history.Trigger{})
	}
	return a.config.History.KeepFor(&t.config.History)
}

// named gives the trigger with this name, or all of them in order if it is empty.
func (a *assembly) named(name string) ([]*triggerElement, error) {
	if name != "" {
		t, err := find("trigger", name, a.triggers)
		return []*triggerElement{t}, err
	}
	return slices.SortedFunc(maps.Values(a.triggers), func(a, b *triggerElement) int { return cmp.Compare(a.name, b.name) }), nil
}

// histories opens those of the triggers' streams, on whichever node each runs.
func (e *Engine) histories(ctx context.Context, a *assembly, triggers ...*triggerElement) (all []recorded, err error) {
	for _, t := range triggers {
		for _, p := range t.parts {
			if !p.Evaluates || a.keeps(t) == 0 {
				continue
			}
			var shared *runner.Partition
			if p.Source != "" {
				shared = &runner.Partition{Index: p.Index, Of: p.Of}
			}
			s, err := runner.History(ctx, e.backend(p.Lease != ""), p.Name, cmp.Or(p.Source, p.Name), shared, a.keeps(t))
			if err != nil {
				return nil, err
			}
			all = append(all, recorded{s, t})
		}
	}
	return all, nil
}

// historyOf is histories for the trigger with this name, or for all. It refuses a named one that keeps none.
func (e *Engine) historyOf(ctx context.Context, a *assembly, name string) ([]recorded, error) {
	triggers, err := a.named(name)
	if err != nil {
		return nil, err
	}
	if name != "" && a.keeps(triggers[0]) == 0 {
		return nil, fmt.Errorf("trigger %s keeps no history; remove `history: false` from it or from the config", name)
	}
	return e.histories(ctx, a, triggers...)
}

// HistoryEntry is a recorded message, with the present name of its trigger.
type HistoryEntry struct {
	history.Entry
	Trigger string
}

// HistoryCursor has, by stream, the number of the last message that earlier pages have passed.
type HistoryCursor map[string]uint64

// HistoryPage is a part of a search. Next is nil on the last.
type HistoryPage struct {
	Entries []HistoryEntry
	Next    HistoryCursor
	// Damaged counts the records that could not be read.
	Damaged int
}

// History lists recorded messages in the order of their arrival, of one trigger or of all.
func (e *Engine) History(ctx context.Context, trigger string, q history.Query, after HistoryCursor) (HistoryPage, error) {
	streams, err := e.historyOf(ctx, e.current.Load(), trigger)
	if err != nil {
		return HistoryPage{}, err
	}
	page, parts := HistoryPage{Next: HistoryCursor{}}, make([]history.Page, len(streams))
	limit, deadline := q.Limit, time.Now().Add(searchTime)
	// With many streams, each gives less, so that a page takes bounded memory.
	q.Limit = max(min(limit, 4*limit/max(len(streams), 1)), 2)
	for i, s := range streams {
		share := time.Until(deadline) / time.Duration(len(streams)-i)
		parts[i], err = s.Search(ctx, q, after[s.Name], time.Now().Add(share))
		if err != nil {
			return page, fmt.Errorf("trigger %s: %w", s.trigger.name, err)
		}
		page.Damaged += parts[i].Damaged
	}
	maps.Copy(page.Next, after)
	for len(page.Entries) < limit {
		next := nextInOrder(parts, q.Newest)
		if next < 0 {
			break
		}
		entry := parts[next].Entries[0]
		page.Entries, parts[next].Entries = append(page.Entries, HistoryEntry{entry, streams[next].trigger.name}), parts[next].Entries[1:]
		page.Next[entry.Stream] = entry.Number
	}
	done := true
	for i, part := range parts {
		done = done && part.Done && len(part.Entries) == 0
		if len(part.Entries) == 0 && part.Passed != 0 {
			page.Next[streams[i].Name] = part.Passed
		}
	}
	if done {
		page.Next = nil
	}
	return page, nil
}

// nextInOrder finds the part whose first entry comes next. It gives -1 if there is none, or
// if a part that is not done has run out, since its next entry may come before the others.
func nextInOrder(parts []history.Page, newest bool) int {
	next := -1
	for i := range parts {
		switch entries := parts[i].Entries; {
		case len(entries) == 0 && !parts[i].Done:
			return -1
		case len(entries) > 0 && (next < 0 || entries[0].Time < parts[next].Entries[0].Time != newest):
			next = i
		}
	}
	return next
}

// HistoryDetail is a message with its calls, or a call with its messages.
type HistoryDetail struct {
	Trigger  string
	Messages []history.Entry
	Calls    []RecordedCall
}

// RecordedCall is a call, and what became of it at each of its services.
type RecordedCall struct {
	history.Call
	Deliveries []CallDelivery
}

// CallDelivery is what became of a call at one service.
type CallDelivery struct {
	Service string `json:"service"`
	State   string `json:"state" enum:"waiting,delivered,dead,delivered or discarded"`
	Error   string `json:"error,omitempty" doc:"Why it became a dead letter."`
}

// HistoryDetail finds a message or a call by its id.
func (e *Engine) HistoryDetail(ctx context.Context, id string) (HistoryDetail, error) {
	a := e.current.Load()
	stream, number, isMessage := history.ParseID(id)
	triggers, _ := a.named("") // no name, no error
	if isMessage {
		triggers = slices.DeleteFunc(triggers, func(t *triggerElement) bool {
			return !slices.ContainsFunc(t.parts, func(p part) bool { return p.Name == stream })
		})
	}
	streams, err := e.histories(ctx, a, triggers...)
	if err != nil {
		return HistoryDetail{}, err
	}
	for _, s := range streams {
		detail, calls := HistoryDetail{Trigger: s.trigger.name}, make([]history.Call, 1)
		switch callID, isCall := parseCallID(id); {
		case isMessage && s.Name == stream:
			detail.Messages = make([]history.Entry, 1)
			detail.Messages[0], calls, err = s.Message(ctx, number)
		case isCall:
			calls[0], detail.Messages, err = s.Call(ctx, callID)
		default:
			continue
		}
		if errors.Is(err, history.ErrNotKept) {
			continue
		} else if err == nil {
			detail.Calls, err = a.withDeliveries(ctx, s.Stream, calls)
		}
		return detail, err
	}
	return HistoryDetail{}, fmt.Errorf("%w message or call %q in the history; `sluice history` lists what is kept", ErrUnknown, id)
}

func parseCallID(text string) (id message.CallID, ok bool) {
	run, n, _ := strings.Cut(text, "-")
	var runErr, nErr error
	id.Run, runErr = strconv.ParseUint(run, 36, 64)
	id.N, nErr = strconv.ParseUint(n, 10, 64)
	return id, runErr == nil && nErr == nil
}

func (a *assembly) withDeliveries(ctx context.Context, s *history.Stream, calls []history.Call) (all []RecordedCall, err error) {
	type progress struct {
		finished func(uint64, message.CallID) bool
		dropped  bool
	}
	byService := map[string]progress{}
	for _, c := range calls {
		for _, service := range c.Services {
			if _, read := byService[service]; read {
				continue
			}
			var p progress
			p.finished, p.dropped, err = a.finished(ctx, s, service)
			if err != nil {
				return nil, err
			}
			byService[service] = p
		}
	}
	// The failures are read last, since they are written after the progress.
	failures, err := s.Failures(ctx, calls)
	for _, c := range calls {
		call := RecordedCall{Call: c}
		for _, service := range c.Services {
			d := CallDelivery{Service: a.identities.name(config.Services, service), State: "delivered"}
			switch cause, failed := failures[history.Addressed{Run: c.ID.Run, N: c.ID.N, Service: service}]; {
			case failed:
				d.State, d.Error = "dead", cause
			case !byService[service].finished(c.Record, c.ID):
				d.State = "waiting"
			case byService[service].dropped:
				d.State = "delivered or discarded"
			}
			call.Deliveries = append(call.Deliveries, d)
		}
		all = append(all, call)
	}
	return all, err
}

// finished is delivery.Finished for one of a stream's services.
func (a *assembly) finished(ctx context.Context, s *history.Stream, service string) (func(uint64, message.CallID) bool, bool, error) {
	if here := a.streams[s.Name]; here != nil && a.config.Cluster == nil {
		if d := here.runner.Delivery(service); d != nil {
			test, dropped := d.Finished()
			return test, dropped, nil
		}
	}
	committed, err := s.Backend.Archive(ctx, runner.ProgressName(s.Name, service))
	if err != nil {
		return nil, false, err
	}
	return delivery.Finished(ctx, committed)
}

// MessageOf gives the id under which the history has a dead letter's message or, for a
// buffer's result, its call. It is empty if the history has neither.
func (e *Engine) MessageOf(ctx context.Context, letter *log.Letter, c *message.Call) (id string, err error) {
	a := e.current.Load()
	t := a.triggers[letter.Trigger]
	if t == nil {
		return "", nil
	}
	streams, err := e.histories(ctx, a, t)
	for _, s := range streams {
		if err == nil && id == "" {
			id, err = s.At(ctx, c.Time, c.Message.Topic)
		}
	}
	if id == "" && c.ID.N > 0 && len(streams) > 0 && c.Time >= streams[0].Since() {
		id = c.ID.String()
	}
	return id, err
}
