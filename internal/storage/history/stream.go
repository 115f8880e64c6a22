package history

import (
	"cmp"
	"context"
	"encoding/json"
	"iter"
	"slices"
	"time"

	"sluice/internal/message"
	"sluice/internal/storage/log"
	"sluice/internal/storage/outbox"
)

// readBytes is about how much of a log is in memory at once.
const readBytes = 256 << 10

// Stream is the history of one stream of a trigger. Its messages are numbered from 1, as
// its journal counts them.
type Stream struct {
	// Name is the stream's, and Prefix starts the names of its logs and metadata.
	Name, Prefix    string
	Backend         log.Backend
	Journal, Outbox log.Archive
	// Has picks the stream's topics, if it shares its journal.
	Has func(topic string) bool
	// Keep is how long messages are kept. Older ones are not read, even if still stored.
	Keep time.Duration

	purged []Span
	// oldest is the arrival of the journal's record number oldestSeq.
	oldest    int64
	oldestSeq uint64
}

// Span is the Unix times in nanoseconds from From up to, but not including, Until.
type Span struct {
	From  int64 `json:"from"`
	Until int64 `json:"until"`
}

// Has reports whether the span holds a time.
func (s Span) Has(t int64) bool { return t >= s.From && t < s.Until }

func (s *Stream) purgedName() string { return s.Prefix + "purged" }

// Load reads which times were purged. It comes before any reading.
func (s *Stream) Load(ctx context.Context) error {
	values, err := s.Backend.Metadata(ctx, s.purgedName())
	if err != nil || values[s.purgedName()] == nil {
		return err
	}
	return json.Unmarshal(values[s.purgedName()], &s.purged)
}

// Since is the earliest arrival that is kept.
func (s *Stream) Since() int64 { return time.Now().Add(-s.Keep).UnixNano() }

// Purged reports whether the messages that arrived at t have been purged.
func (s *Stream) Purged(t int64) bool {
	return slices.ContainsFunc(s.purged, func(purged Span) bool { return purged.Has(t) })
}

// Records yields those of an archive from one number up to, but not including, another.
func Records(ctx context.Context, a log.Archive, from, until uint64) iter.Seq2[log.Record, error] {
	return func(yield func(log.Record, error) bool) {
		for limit := 1; from < until; limit = min(limit*64, readBytes) {
			records, err := a.ReadKept(ctx, from, limit)
			if err == nil {
				err = ctx.Err()
			}
			if err != nil {
				yield(log.Record{}, err)
			}
			if err != nil || len(records) == 0 {
				return
			}
			for _, r := range records {
				if r.Seq >= until || !yield(r, nil) {
					return
				}
				from = r.Seq + 1
			}
		}
	}
}

// recordsBackward is Records, newest first.
func recordsBackward(ctx context.Context, a log.Archive, from, until uint64) iter.Seq2[log.Record, error] {
	return func(yield func(log.Record, error) bool) {
		for width := uint64(1); until > max(from, a.Kept().First); {
			start, size := until-min(width, until-from), 0
			var records []log.Record
			for r, err := range Records(ctx, a, start, until) {
				if err != nil {
					yield(r, err)
					return
				}
				records, size = append(records, r), size+r.Size()
			}
			for _, r := range slices.Backward(records) {
				if !yield(r, nil) {
					return
				}
			}
			until, width = start, min(2*width, 64, max(width*readBytes/uint64(size+1), 1))
		}
	}
}

// find gives the number of the first record that has been reached, by a test that turns
// from false to true once. It passes over records that the test cannot read.
func find(ctx context.Context, a log.Archive, reached func(log.Record) (yes, readable bool)) (uint64, error) {
	kept := a.Kept()
	low, high := kept.First, kept.Next
	for low < high {
		middle, next := low+(high-low)/2, uint64(0)
		for r, err := range Records(ctx, a, middle, high) {
			if err != nil {
				return 0, err
			}
			if yes, readable := reached(r); readable {
				if !yes {
					next = r.Seq + 1
				}
				break
			}
		}
		if next == 0 {
			high = middle
		} else {
			low = next
		}
	}
	return low, nil
}

// JournalAt gives the first journal record that arrived at t or later.
func (s *Stream) JournalAt(ctx context.Context, t int64) (uint64, error) {
	return find(ctx, s.Journal, func(r log.Record) (bool, bool) {
		batch, err := message.Open(r.Data)
		return batch.Stamp.Wall >= t, err == nil
	})
}

// JournalFrom gives the first journal record that has a message of t or later. Each message
// of a record arrives a nanosecond after the one before, so the record may have begun before
// t. began is that time, or else t.
func (s *Stream) JournalFrom(ctx context.Context, t int64) (seq uint64, began int64, err error) {
	seq, err = s.JournalAt(ctx, t)
	if err != nil || seq <= s.Journal.Kept().First {
		return seq, t, err
	}
	for r, err := range Records(ctx, s.Journal, seq-1, seq) {
		if err != nil {
			return 0, 0, err
		}
		batch, _ := message.Open(r.Data) // a damaged record has no messages
		for m, arrival := new(message.Message), batch.Stamp.Wall; batch.Next(m); arrival++ {
			if arrival >= t {
				return r.Seq, batch.Stamp.Wall, nil
			}
		}
	}
	return seq, t, nil
}

// Oldest gives the first journal record that is neither too old nor purged.
func (s *Stream) Oldest(ctx context.Context) (seq uint64, err error) {
	seq, err = s.JournalAt(ctx, s.Since())
	for _, purged := range slices.SortedFunc(slices.Values(s.purged), func(a, b Span) int { return cmp.Compare(a.From, b.From) }) {
		var from, until uint64
		if err == nil {
			from, err = s.JournalAt(ctx, purged.From)
		}
		if err == nil && from <= seq {
			until, err = s.JournalAt(ctx, purged.Until)
		}
		seq = max(seq, until)
	}
	return seq, err
}

// journalWith gives the journal record that has a message.
func (s *Stream) journalWith(ctx context.Context, number uint64) (uint64, error) {
	return find(ctx, s.Journal, func(r log.Record) (bool, bool) { return r.Total >= number, r.Total > 0 || len(r.Data) > 0 })
}

// OutboxAt gives the first outbox record whose mark passes a test.
func (s *Stream) OutboxAt(ctx context.Context, reached func(*outbox.Mark) bool) (uint64, error) {
	return find(ctx, s.Outbox, func(r log.Record) (bool, bool) {
		record, err := outbox.Open(r.Data)
		return reached(&record.Mark), err == nil
	})
}

// outboxRecord reads the first readable record from seq on. Its number is 0 if there is none.
func (s *Stream) outboxRecord(ctx context.Context, seq uint64) (outbox.Record, uint64, error) {
	for r, err := range Records(ctx, s.Outbox, seq, s.Outbox.Kept().Next) {
		if err != nil {
			return outbox.Record{}, 0, err
		}
		if record, err := outbox.Open(r.Data); err == nil {
			return record, r.Seq, nil
		}
	}
	return outbox.Record{}, 0, nil
}
