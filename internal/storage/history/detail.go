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

// amendedWithin is how many messages after a result are searched for one that amends it.
// Nothing records that a window is final, and the rest of the history may be long.
const amendedWithin = 10_000

// Call is one call as it was recorded.
type Call struct {
	message.Call
	// Record is the outbox record that has it, and Services has the ids of those that it is for.
	Record   uint64
	Services []string
	// Members counts the held messages that it is the result of, and is 0 for any other call.
	Members int
	// Amends means that it replaces an earlier result among the calls of a message.
	Amends bool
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

// resultsOf finds the calls of the first result of each group, from a message on, and of
// the results that amend it.
func (s *Stream) resultsOf(ctx context.Context, seq, number uint64, groups []uint32) (calls []Call, err error) {
	f := following{number: number, open: map[uint32]bool{}, given: map[uint32]int{}, late: map[uint32]int{}}
	for _, group := range groups {
		f.open[group] = true
	}
	left := amendedWithin
	for in, err := range s.evaluations(Records(ctx, s.Outbox, seq, s.Outbox.Kept().Next)) {
		if err != nil {
			return nil, err
		}
		if len(f.open) == 0 {
			left -= max(len(in.messages), 1)
		}
		if places, amends := f.results(in); len(places) > 0 {
			more, err := in.calls(s.Name, places)
			if err != nil {
				return nil, err
			}
			for i := range more {
				more[i].Amends = amends[i]
			}
			calls = append(calls, more...)
		}
		if left <= 0 || len(f.open) == 0 && len(calls) >= maxCalls {
			break
		}
	}
	return calls, nil
}

// following follows the groups of one message from record to record.
type following struct {
	number uint64
	// open has the groups with no result yet. Of the others, given counts the messages of the
	// last result, and late those held since.
	open        map[uint32]bool
	given, late map[uint32]int
}

// results gives the places of a record's calls that the message went into, and whether each amends a result.
func (f *following) results(in *evaluated) (places []int, amends []bool) {
	var before result
	counted := 0
	for _, r := range in.results {
		f.countLate(in.messages[counted:r.after])
		counted = r.after
		switch late := f.late[r.Group]; {
		case len(places) > 0 && r.Source == before.Source && r.after == before.after:
			// One result may make several calls, which follow each other.
			amends = append(amends, amends[len(amends)-1])
		case f.open[r.Group] && in.first()+uint64(r.after) > f.number:
			amends = append(amends, false)
		case late > 0 && r.Count == f.given[r.Group]+late:
			// The next part of a split window would count only the messages since.
			amends = append(amends, true)
		default:
			continue
		}
		places, before = append(places, r.place), r
		f.given[r.Group], f.late[r.Group] = r.Count, 0
		delete(f.open, r.Group)
	}
	f.countLate(in.messages[counted:])
	return places, amends
}

func (f *following) countLate(messages []happened) {
	for _, h := range messages {
		for _, group := range h.groups {
			if f.given[group] > 0 {
				f.late[group]++
			}
		}
	}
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
