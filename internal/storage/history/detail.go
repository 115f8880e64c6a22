package history

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"sluice/internal/message"
	"sluice/internal/storage/log"
	"sluice/internal/storage/outbox"
	"sluice/internal/wire"
)

// The most calls that are shown for one message, and messages for one result.
const maxCalls, maxMembers = 1000, 1000

// Call is one call as it was recorded.
type Call struct {
	message.Call
	// Record is the outbox record that has it, and Services has the ids of those that it is for.
	Record   uint64
	Services []string
	// Members counts the held messages that it is the result of, and is 0 for any other call.
	Members int
}

func (e *evaluated) calls(stream string, places []int) ([]Call, error) {
	all, err := e.AppendCalls(nil, stream, "")
	var calls []Call
	for _, place := range places[:min(len(places), maxCalls)] {
		if err != nil || place >= len(all) {
			return nil, wire.ErrDamaged
		}
		c := Call{Call: all[place], Record: e.seq, Services: e.Addressees(place)}
		if i := slices.IndexFunc(e.results, func(r result) bool { return r.place == place }); i >= 0 {
			c.Members = e.results[i].Count
		}
		calls = append(calls, c)
	}
	return calls, err
}

// Message gives one message, with its calls and the results of the buffers that it went into.
func (s *Stream) Message(ctx context.Context, number uint64) (Entry, []Call, error) {
	entries, err := s.entries(ctx, []uint64{number})
	if err == nil && len(entries) == 0 {
		err = fmt.Errorf("message %s:%d %w", s.Name, number, ErrNotKept)
	}
	if err != nil {
		return Entry{}, nil, err
	}
	in, err := s.evaluationOf(ctx, number)
	h := in.of(number)
	if h == nil {
		return entries[0], nil, err
	}
	calls, err := in.calls(s.Name, h.calls)
	if err == nil && len(h.groups) > 0 {
		var results []Call
		results, err = s.resultsOf(ctx, in.seq, number, h.groups)
		calls = append(calls, results...)
	}
	return entries[0], calls, err
}

// resultsOf finds the calls of the first result of each group, from a message on.
func (s *Stream) resultsOf(ctx context.Context, seq, number uint64, groups []uint32) (calls []Call, err error) {
	open := map[uint32]bool{}
	for _, group := range groups {
		open[group] = true
	}
	for in, err := range s.evaluations(Records(ctx, s.Outbox, seq, s.Outbox.Kept().Next)) {
		if err != nil {
			return nil, err
		}
		var places []int
		var before result
		for _, r := range in.results {
			// One result may make several calls, which follow each other.
			if open[r.Group] && in.first()+uint64(r.after) > number || len(places) > 0 && r.Source == before.Source && r.after == before.after {
				places, before = append(places, r.place), r
				delete(open, r.Group)
			}
		}
		if len(places) > 0 {
			more, err := in.calls(s.Name, places)
			calls = append(calls, more...)
			if err != nil || len(open) == 0 {
				return calls, err
			}
		}
	}
	return calls, nil
}

type records = func(yield func(log.Record, error) bool)

// evaluations yields those of the records that can be read.
func (s *Stream) evaluations(from records) func(yield func(*evaluated, error) bool) {
	return func(yield func(*evaluated, error) bool) {
		for r, err := range from {
			if err != nil {
				yield(nil, err)
				return
			}
			if record, err := outbox.Open(r.Data); err == nil && !yield(newEvaluated(record, r.Seq), nil) {
				return
			}
		}
	}
}

// Call finds a call by its id, with the messages that it came from. Of a large buffer it
// gives only the last.
func (s *Stream) Call(ctx context.Context, id message.CallID) (Call, []Entry, error) {
	for r, err := range recordsBackward(ctx, s.Outbox, 1, s.Outbox.Kept().Next) {
		if err != nil {
			return Call{}, nil, err
		}
		record, err := outbox.Open(r.Data)
		place, has := record.Place(id)
		if err != nil || !has {
			continue
		}
		in := newEvaluated(record, r.Seq)
		calls, err := in.calls(s.Name, []int{place})
		if err != nil {
			return Call{}, nil, err
		}
		if s.Purged(calls[0].Time) || calls[0].Time < s.Since() {
			break
		}
		numbers, err := s.sourcesOf(ctx, in, place)
		if err != nil {
			return Call{}, nil, err
		}
		entries, err := s.entries(ctx, numbers)
		return calls[0], entries, err
	}
	return Call{}, nil, fmt.Errorf("call %s %w", id, ErrNotKept)
}

// sourcesOf gives the numbers of the messages that made a call, in order.
func (s *Stream) sourcesOf(ctx context.Context, made *evaluated, place int) (numbers []uint64, err error) {
	at := slices.IndexFunc(made.results, func(r result) bool { return r.place == place })
	if at < 0 {
		if i := slices.IndexFunc(made.messages, func(h happened) bool { return slices.Contains(h.calls, place) }); i >= 0 {
			numbers = append(numbers, made.first()+uint64(i))
		}
		return numbers, nil
	}
	r := made.results[at]
	left := r.Count
	for in, err := range s.evaluations(recordsBackward(ctx, s.Outbox, 1, made.seq+1)) {
		if err != nil {
			return nil, err
		}
		messages := in.messages
		if in.seq == made.seq {
			messages = messages[:r.after]
		}
		for i, h := range slices.Backward(messages) {
			// A message with `each` may have put several items into the group.
			items := len(h.groups) - len(slices.DeleteFunc(h.groups, func(group uint32) bool { return group == r.Group }))
			if items > 0 && left > 0 && len(numbers) < maxMembers {
				numbers, left = append(numbers, in.first()+uint64(i)), left-items
			}
		}
		if left <= 0 || len(numbers) == maxMembers {
			break
		}
	}
	slices.Reverse(numbers)
	return numbers, nil
}

// At finds the message that arrived at a time on a topic, as a dead letter names it.
func (s *Stream) At(ctx context.Context, arrival int64, topic string) (id string, err error) {
	page, err := s.Search(ctx, Query{Span: Span{arrival, arrival + 1}}, 0, farFuture())
	if len(page.Entries) == 0 || page.Entries[0].Message.Topic != topic {
		return "", err
	}
	return page.Entries[0].ID(), err
}

// GivenUpName names the log of the calls that a stream's services did not get. Their dead
// letters can be replayed or purged, and the history must still know.
func GivenUpName(prefix string) string { return prefix + "given-up" }

// GivenUp makes the record of that log for some dead letters.
func GivenUp(letters []log.Letter) []byte {
	record := wire.AppendInt(nil, letters[0].Time.UnixNano())
	for _, l := range letters {
		var c message.Call
		if c.Unmarshal(l.Call) == nil {
			record = wire.AppendString(wire.AppendUint(wire.AppendUint(record, c.ID.Run), c.ID.N), l.Service)
			record = wire.AppendString(record, l.Error[:min(len(l.Error), longestError)])
		}
	}
	return record
}

// Addressed is one call at one service.
type Addressed struct {
	Run, N  uint64
	Service string
}

// Failures gives the errors of those of the calls that became dead letters.
func (s *Stream) Failures(ctx context.Context, calls []Call) (map[Addressed]string, error) {
	failures, wanted, earliest := map[Addressed]string{}, map[message.CallID]bool{}, farFuture().UnixNano()
	for i := range calls {
		wanted[calls[i].ID], earliest = true, min(earliest, calls[i].Time)
	}
	givenUp, err := s.Backend.Archive(ctx, GivenUpName(s.Prefix))
	if err != nil {
		return nil, err
	}
	from, err := givenUpAt(ctx, givenUp, earliest)
	if err != nil {
		return nil, err
	}
	for stored, err := range Records(ctx, givenUp, from, givenUp.Kept().Next) {
		if err != nil {
			return nil, err
		}
		r := wire.NewReader(stored.Data)
		for r.Int(); r.Len() > 0; {
			a, cause := Addressed{r.Uint(), r.Uint(), r.String()}, r.String()
			if wanted[message.CallID{Stream: s.Name, Run: a.Run, N: a.N}] {
				failures[a] = strings.ToValidUTF8(cause, "")
			}
		}
	}
	return failures, nil
}

func givenUpAt(ctx context.Context, givenUp log.Archive, t int64) (uint64, error) {
	return find(ctx, givenUp, func(stored log.Record) (bool, bool) {
		r := wire.NewReader(stored.Data)
		return r.Int() >= t, r.Err() == nil
	})
}
