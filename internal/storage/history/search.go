package history

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"sluice/internal/message"
	"sluice/internal/mqtt"
	"sluice/internal/storage/outbox"
)

// The outcomes of a message.
const (
	Waiting  = "waiting"
	Filtered = "filtered"
	Buffered = "buffered"
	Called   = "called"
	Dead     = "dead"
	// Unknown is for a message that a full backlog dropped, or whose outcome was not recorded.
	Unknown = "unknown"
)

// pageBytes bounds the payloads of one page.
const pageBytes = 4 << 20

// Entry is one message, and what became of it.
type Entry struct {
	Stream string
	Number uint64
	// Time is its arrival, in Unix nanoseconds.
	Time    int64
	Message message.Message
	// Points are those that were recorded with it.
	Points  []byte
	Outcome string
	// Stage is the one that held it back or keeps it, and Error that of its first dead letter.
	Stage, Error string
}

// ID names the message for users.
func (e *Entry) ID() string { return e.Stream + ":" + strconv.FormatUint(e.Number, 10) }

// ParseID reads what Entry.ID gives.
func ParseID(id string) (stream string, number uint64, ok bool) {
	stream, digits, _ := strings.Cut(id, ":")
	number, err := strconv.ParseUint(digits, 10, 64)
	return stream, number, err == nil && number > 0
}

// Query picks messages.
type Query struct {
	Span
	// Topic is a filter, and Text a part of the topic or payload in any letter case.
	Topic, Text string
	// Newest lists the newest first.
	Newest bool
	Limit  int
}

// Page is a part of what a query picks.
type Page struct {
	Entries []Entry
	// Passed is the number of the last message that was looked at, and Done says that no more follow.
	Passed uint64
	Done   bool
	// Damaged counts the records that could not be read.
	Damaged int
}

func (q *Query) matcher() func(*message.Message) bool {
	caseless := regexp.MustCompile("(?i)" + regexp.QuoteMeta(strings.ToValidUTF8(q.Text, "\ufffd")))
	text, ascii := []byte(strings.ToLower(q.Text)), !strings.ContainsFunc(q.Text, func(r rune) bool { return r > 127 })
	var lowered []byte
	contains := func(in []byte) bool {
		if !ascii {
			return caseless.Match(in)
		}
		// This is many times faster than the pattern.
		lowered = append(lowered[:0], in...)
		for i, c := range lowered {
			if c-'A' < 26 {
				lowered[i] = c | 0x20
			}
		}
		return bytes.Contains(lowered, text)
	}
	return func(m *message.Message) bool {
		return (q.Topic == "" || mqtt.Match(q.Topic, m.Topic)) && (q.Text == "" || contains(m.Payload) || contains([]byte(m.Topic)))
	}
}

// Search lists the messages that q picks, past the one with the number passed if that is
// not 0. It ends the page early at the deadline.
func (s *Stream) Search(ctx context.Context, q Query, passed uint64, deadline time.Time) (Page, error) {
	page := Page{Passed: passed}
	q.From = max(q.From, s.Since())
	from, until, err := s.bounds(ctx, &q, passed)
	if err != nil {
		return page, err
	}
	records, matches, size := Records(ctx, s.Journal, from, until), q.matcher(), 0
	if q.Newest {
		records = recordsBackward(ctx, s.Journal, from, until)
	}
	page.Done = true
	for r, err := range records {
		if err != nil {
			return page, err
		}
		found, count, err := s.pick(r.Data, r.Total, func(e *Entry) bool { return q.Has(e.Time) && matches(&e.Message) })
		if err != nil && !errors.Is(err, errErased) {
			page.Damaged++
		}
		last := r.Total
		if q.Newest {
			slices.Reverse(found)
			last = r.Total - count + 1
		}
		for _, e := range found {
			if passed != 0 && (q.Newest && e.Number >= passed || !q.Newest && e.Number <= passed) {
				continue
			}
			page.Entries, size = append(page.Entries, e.clone()), size+len(e.Message.Payload)
			if len(page.Entries) == q.Limit || size > pageBytes {
				page.Passed, page.Done = e.Number, false
				return page, s.addOutcomes(ctx, page.Entries)
			}
		}
		if count > 0 && last != passed {
			page.Passed = last
			if time.Now().After(deadline) {
				page.Done = false
				break
			}
		}
	}
	return page, s.addOutcomes(ctx, page.Entries)
}

// bounds gives the journal records that a page may come from.
func (s *Stream) bounds(ctx context.Context, q *Query, passed uint64) (from, until uint64, err error) {
	from, _, err = s.JournalFrom(ctx, q.From)
	until = s.Journal.Kept().Next
	if err == nil && q.Until < time.Now().UnixNano() {
		until, err = s.JournalAt(ctx, q.Until)
	}
	if err != nil || passed == 0 {
		return from, until, err
	}
	at, err := s.journalWith(ctx, passed)
	if q.Newest {
		return from, min(until, at+1), err
	}
	return max(from, at), until, err
}

var errErased = errors.New("the record was purged")

// pick gives the stream's messages in a journal record that are wanted, and counts all
// of the record's. total is the number of its last. They point into the record.
func (s *Stream) pick(record []byte, total uint64, wanted func(*Entry) bool) (found []Entry, count uint64, err error) {
	if record != nil && len(record) == 0 {
		return nil, 0, errErased
	}
	batch, err := message.Open(record)
	if err != nil {
		return nil, 0, err
	}
	hidden := s.Purged(batch.Stamp.Wall)
	for e := (Entry{Stream: s.Name}); batch.Next(&e.Message); count++ {
		e.Number, e.Time = count, batch.Stamp.Wall+int64(count)
		if !hidden && wanted(&e) && s.Has(e.Message.Topic) {
			e.Points = batch.Points(count)
			found = append(found, e)
		}
	}
	for i := range found {
		found[i].Number += total - count + 1
	}
	return found, count, batch.Err()
}

func (e Entry) clone() Entry {
	m := &e.Message
	m.Topic, m.Payload, m.Props, e.Points = strings.Clone(m.Topic), bytes.Clone(m.Payload), bytes.Clone(m.Props), bytes.Clone(e.Points)
	return e
}

// ErrNotKept marks the error for a message or a call that the history does not have.
var ErrNotKept = errors.New("is not in the history")

// entries reads the messages with these numbers, which rise. It leaves out those that are gone.
func (s *Stream) entries(ctx context.Context, numbers []uint64) (entries []Entry, err error) {
	since := s.Since()
	for len(numbers) > 0 {
		seq, err := s.journalWith(ctx, numbers[0])
		if err != nil {
			return nil, err
		}
		reached := numbers[0]
		for r, err := range Records(ctx, s.Journal, seq, seq+1) {
			if err != nil {
				return nil, err
			}
			found, _, _ := s.pick(r.Data, r.Total, func(e *Entry) bool { return e.Time >= since }) // a damaged record has none
			for _, e := range found {
				if _, wanted := slices.BinarySearch(numbers, e.Number); wanted {
					entries = append(entries, e.clone())
				}
			}
			reached = max(reached, r.Total)
		}
		next, _ := slices.BinarySearch(numbers, reached+1)
		numbers = numbers[next:]
	}
	return entries, s.addOutcomes(ctx, entries)
}

// evaluated is an outbox record with its events.
type evaluated struct {
	outbox.Record
	events
	seq uint64
}

func newEvaluated(record outbox.Record, seq uint64) *evaluated {
	e := &evaluated{Record: record, seq: seq}
	e.events, _ = parseEvents(record.Events) // damaged events are none
	return e
}

// first is the number of the record's first message.
func (e *evaluated) first() uint64 { return e.Mark.Taken - uint64(len(e.messages)) + 1 }

// of gives the events of a message, or nil if they are not in the record.
func (e *evaluated) of(number uint64) *happened {
	if e == nil || number < e.first() || number > e.Mark.Taken {
		return nil
	}
	return &e.messages[number-e.first()]
}

// evaluationOf finds the record that a message was evaluated in, or nil if it still waits.
func (s *Stream) evaluationOf(ctx context.Context, number uint64) (*evaluated, error) {
	seq, err := s.OutboxAt(ctx, func(m *outbox.Mark) bool { return m.Taken >= number })
	if err != nil {
		return nil, err
	}
	record, seq, err := s.outboxRecord(ctx, seq)
	if err != nil || seq == 0 {
		return nil, err
	}
	return newEvaluated(record, seq), nil
}

func (s *Stream) addOutcomes(ctx context.Context, entries []Entry) (err error) {
	var in *evaluated
	waitingFrom := ^uint64(0)
	for i := range entries {
		e := &entries[i]
		if in.of(e.Number) == nil && e.Number < waitingFrom {
			if in, err = s.evaluationNear(ctx, in, e.Number); err != nil {
				return fmt.Errorf("reading what became of message %s: %w", e.ID(), err)
			}
		}
		switch h := in.of(e.Number); {
		case in == nil || e.Number >= waitingFrom:
			e.Outcome, waitingFrom = Waiting, min(waitingFrom, e.Number)
		case h == nil:
			e.Outcome = Unknown
		default:
			h.describe(e, in)
		}
	}
	return nil
}

// evaluationNear is evaluationOf, and first tries the record beside one that was just used.
func (s *Stream) evaluationNear(ctx context.Context, near *evaluated, number uint64) (*evaluated, error) {
	if near != nil {
		seq := near.seq + 1
		if number <= near.Mark.Taken {
			seq = near.seq - 1
		}
		record, seq, err := s.outboxRecord(ctx, seq)
		if beside := newEvaluated(record, seq); err != nil || beside.of(number) != nil {
			return beside, err
		}
	}
	return s.evaluationOf(ctx, number)
}

func (h *happened) describe(e *Entry, in *evaluated) {
	closed := slices.ContainsFunc(in.results, func(r result) bool {
		return in.first()+uint64(r.after)-1 == e.Number && slices.Contains(h.groups, r.Group)
	})
	e.Stage, e.Error = strings.Clone(h.stage), strings.ToValidUTF8(strings.Clone(h.failure), "")
	switch {
	case h.failure != "":
		e.Outcome = Dead
	case len(h.calls) > 0 || closed:
		e.Outcome = Called
	case len(h.groups) > 0:
		e.Outcome = Buffered
	default:
		e.Outcome = Filtered
	}
}
