package recompute

import (
	"bytes"
	"cmp"
	"context"
	"slices"
	"strings"

	"sluice/internal/message"
	"sluice/internal/storage/history"
	"sluice/internal/storage/log"
	"sluice/internal/trigger"
	"sluice/internal/wire"
)

// The kinds of difference.
const (
	Changed = "changed"
	Added   = "added"
	Removed = "removed"
	Dead    = "dead"
)

// examplesOfAKind is how many examples a Diff has for each kind of difference.
const examplesOfAKind = 3

// Side is one of the two configs of a trigger that are compared.
type Side struct {
	// NewLogic makes its stages. It is nil if the config does not have the trigger.
	NewLogic func() *trigger.Logic
	// Takes reports whether the trigger gets a message. It is nil if it gets all.
	Takes func(*message.Message) bool
	// Services gives the services of a call by the names that are compared, or none if
	// the call does not count.
	Services func(names []string) []string
}

// Diff counts the results of two configs for the same messages.
type Diff struct {
	Messages, Same, Changed, Added, Removed uint64
	// Dead counts the dead letters that only the second config makes.
	Dead     uint64
	Examples []Example
	Notes    []string

	omitted Omitted
}

// Note adds a note, unless the diff has it already.
func (d *Diff) Note(text string) {
	if !slices.Contains(d.Notes, text) {
		d.Notes = append(d.Notes, text)
	}
}

// Example is one difference.
type Example struct {
	Kind string
	// Message is the id of the message that caused it, and is empty for a timer.
	Message string
	// Before and After are nil where a config makes no such call.
	Before, After *Result
	// Error is that of a new dead letter, whose message is in After.
	Error string
}

// Result is a call that a config makes.
type Result struct {
	Time     int64
	Topic    string
	Services []string
	Value    message.Datum
	// Placeholders are the results of the services' templates.
	Placeholders []message.Placeholder
}

// side is a Side at work, with what it has made since the last comparison.
type side struct {
	Side
	logic *trigger.Logic
	in    *Range
	// made has each call's content, and calls where that ends and what else is known of it.
	made    []byte
	calls   []made
	letters []Example
}

type made struct {
	end        int
	time       int64
	key, topic string
}

// Call implements trigger.Output.
func (s *side) Call(c *message.Call, services []string) {
	services = s.Services(services)
	if len(services) == 0 || !s.in.Wants(s.logic, c) {
		return
	}
	s.made = wire.AppendUint(s.made, uint64(len(services)))
	for _, name := range services {
		s.made = wire.AppendString(s.made, name)
	}
	s.made = wire.AppendBytes(append(s.made, byte(c.Value.Form)), c.Value.Data)
	for _, p := range c.Placeholders {
		s.made = wire.AppendBytes(append(s.made, byte(p.Form)), p.Data)
	}
	// The topic of a result is in memory that the next one reuses.
	m := made{len(s.made), c.Time, c.Key, c.Message.Topic}
	if s.logic.Holds() {
		m.key, m.topic = strings.Clone(m.key), strings.Clone(m.topic)
	}
	s.calls = append(s.calls, m)
}

// Dead implements trigger.Output.
func (s *side) Dead(c *message.Call, err error) {
	if s.in.Wants(s.logic, c) {
		value := message.Datum{Form: c.Value.Form, Data: bytes.Clone(c.Value.Data[:min(len(c.Value.Data), 4<<10)])}
		s.letters = append(s.letters, Example{
			Kind: Dead, Error: err.Error(), After: &Result{Time: c.Time, Topic: strings.Clone(c.Message.Topic), Value: value},
		})
	}
}

func (s *side) content(i int) []byte {
	if i == 0 {
		return s.made[:s.calls[0].end]
	}
	return s.made[s.calls[i-1].end:s.calls[i].end]
}

func (s *side) result(i int) *Result {
	r, result := wire.NewReader(bytes.Clone(s.content(i))), &Result{Time: s.calls[i].time, Topic: strings.Clone(s.calls[i].topic)}
	for range r.Count() {
		result.Services = append(result.Services, r.String())
	}
	result.Value = message.Datum{Form: message.Form(r.Byte()), Data: r.Bytes()}
	for r.Len() > 0 {
		result.Placeholders = append(result.Placeholders,
			message.Placeholder{Datum: message.Datum{Form: message.Form(r.Byte()), Data: r.Bytes()}})
	}
	return result
}

// Compare adds to d the differences between two configs, for the messages of a stream in a span.
func (d *Diff) Compare(ctx context.Context, s *history.Stream, span history.Span, before, after Side) error {
	sides := [2]*side{{Side: before}, {Side: after}}
	var running []*side
	var makers []func() *trigger.Logic
	for _, one := range sides {
		if one.NewLogic != nil {
			running, makers = append(running, one), append(makers, one.NewLogic)
		}
	}
	r, logics, err := Start(ctx, s, span, makers...)
	if err != nil {
		return err
	}
	for i, one := range running {
		one.logic, one.in = logics[i], &r
	}
	var omitted Omitted
	for seq, entry := r.Journal, (history.Entry{Stream: s.Name}); seq <= r.End; {
		records, gaps, err := r.Read(ctx, s, seq, 256<<10)
		if err = cmp.Or(err, ctx.Err()); err != nil {
			return err
		}
		omitted.Gaps = omitted.Gaps || gaps
		for _, record := range records {
			skip := uint64(0)
			if record.Seq == r.Journal {
				skip = r.Skip
			}
			d.feed(s, &r, record, skip, running, sides, &entry)
			seq = record.Seq + 1
		}
		for _, l := range logics {
			l.Compact()
		}
	}
	counts := running[len(running)-1].logic.Counts()
	omitted.Incomplete, omitted.Open = counts.Discarded, counts.Buffered
	// The notes with the sums of the trigger's earlier streams give way to those with the new sums.
	d.Notes = slices.DeleteFunc(d.Notes, func(note string) bool { return slices.Contains(d.omitted.Notes(), note) })
	d.omitted.Add(omitted)
	for _, note := range slices.Concat(r.Notes, d.omitted.Notes()) {
		d.Note(note)
	}
	return nil
}

// feed hands one journal record to both sides, as a runner does, and compares after each step.
func (d *Diff) feed(s *history.Stream, r *Range, record log.Record, skip uint64, running []*side, sides [2]*side, entry *history.Entry) {
	batch, _ := message.Open(record.Data) // Read has opened it
	for _, one := range running {
		one.logic.Advance(batch.Stamp, one)
		one.logic.Observe(&batch, skip)
	}
	d.settle(sides[0], sides[1], nil)
	counting, m := batch, &entry.Message
	for entry.Number = record.Total; counting.Next(m); {
		entry.Number--
	}
	for i := uint64(0); batch.Next(m); i++ {
		entry.Number++
		if i < skip || !s.Has(m.Topic) {
			continue
		}
		for _, one := range running {
			one.logic.Observe(&batch, i)
			if one.Takes == nil || one.Takes(m) {
				one.logic.Handle(m, one)
			}
		}
		if r.Has(batch.Stamp.Wall + int64(i)) {
			d.Messages++
		}
		d.settle(sides[0], sides[1], entry)
	}
}

// settle compares what the sides have made in one step. cause is nil if time has passed.
func (d *Diff) settle(before, after *side, cause *history.Entry) {
	if len(before.calls) == len(after.calls) && bytes.Equal(before.made, after.made) {
		d.Same += uint64(len(after.calls))
	} else {
		d.pair(before, after, cause)
	}
	for _, letter := range after.letters[min(len(before.letters), len(after.letters)):] {
		d.count(&d.Dead, cause, func() Example { return letter })
	}
	for _, s := range [...]*side{before, after} {
		s.made, s.calls, s.letters = s.made[:0], s.calls[:0], s.letters[:0]
	}
}

// pair matches calls that are the same, and then the others in their order, those of one key first.
func (d *Diff) pair(before, after *side, cause *history.Entry) {
	partners, taken := slices.Repeat([]int{-1}, len(after.calls)), make([]bool, len(before.calls))
	match := func(by func(s *side, i int) string) {
		free := map[string][]int{}
		for i := range before.calls {
			if !taken[i] {
				free[by(before, i)] = append(free[by(before, i)], i)
			}
		}
		for i := range after.calls {
			if candidates := free[by(after, i)]; partners[i] < 0 && len(candidates) > 0 {
				partners[i], taken[candidates[0]], free[by(after, i)] = candidates[0], true, candidates[1:]
			}
		}
	}
	if len(before.calls) == 1 && len(after.calls) == 1 {
		partners[0], taken[0] = 0, true
	} else if len(before.calls) > 0 && len(after.calls) > 0 {
		match(func(s *side, i int) string { return string(s.content(i)) })
		match(func(s *side, i int) string { return s.calls[i].key })
	}
	for i, partner := range partners {
		switch {
		case partner < 0:
			d.count(&d.Added, cause, func() Example { return Example{Kind: Added, After: after.result(i)} })
		case bytes.Equal(before.content(partner), after.content(i)):
			d.Same++
		default:
			d.count(&d.Changed, cause, func() Example { return Example{Kind: Changed, Before: before.result(partner), After: after.result(i)} })
		}
	}
	for i := range before.calls {
		if !taken[i] {
			d.count(&d.Removed, cause, func() Example { return Example{Kind: Removed, Before: before.result(i)} })
		}
	}
}

func (d *Diff) count(counter *uint64, cause *history.Entry, example func() Example) {
	*counter++
	if *counter > examplesOfAKind {
		return
	}
	e := example()
	if cause != nil {
		e.Message = cause.ID()
	}
	d.Examples = append(d.Examples, e)
}
