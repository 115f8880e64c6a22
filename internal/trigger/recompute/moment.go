package recompute

import (
	"cmp"
	"context"
	"math"
	"time"

	"sluice/internal/message"
	"sluice/internal/storage/history"
	"sluice/internal/trigger"
)

// Moment is a trigger's logic with the state, the points and the time that a recorded message met.
type Moment struct {
	Logic *trigger.Logic
	Time  time.Time
	// Notes says what may differ from then.
	Notes []string
}

// Before runs a stream's history up to the message with this number, and stops ahead of it.
func Before(ctx context.Context, s *history.Stream, number uint64, newLogic func() *trigger.Logic) (*Moment, error) {
	entry, _, err := s.Message(ctx, number)
	if err != nil {
		return nil, err
	}
	r, logics, err := Start(ctx, s, history.Span{From: entry.Time, Until: math.MaxInt64}, newLogic)
	if err != nil {
		return nil, err
	}
	logic, m := logics[0], new(message.Message)
	var omitted Omitted
	for seq := r.Journal; seq < r.End; {
		records, gaps, err := r.Read(ctx, s, seq, 256<<10)
		if err = cmp.Or(err, ctx.Err()); err != nil {
			return nil, err
		}
		omitted.Gaps = omitted.Gaps || gaps
		for _, record := range records {
			batch, _ := message.Open(record.Data) // Read has opened it
			first, skip := record.Total+1, uint64(0)
			for counting := batch; counting.Next(m); {
				first--
			}
			if record.Seq == r.Journal {
				skip = r.Skip
			}
			logic.Advance(batch.Stamp, discard{})
			logic.Observe(&batch, skip)
			for i := uint64(0); batch.Next(m); i++ {
				if i < skip || !s.Has(m.Topic) {
					continue
				}
				logic.Observe(&batch, i)
				switch {
				case first+i == number:
					return &Moment{logic, time.Unix(0, entry.Time), append(r.Notes, omitted.Notes()...)}, nil
				case first+i > number:
					return nil, history.ErrNotKept
				}
				logic.Handle(m, discard{})
			}
			seq = record.Seq + 1
		}
		logic.Compact()
	}
	return nil, history.ErrNotKept
}

// discard is the output for messages that only restore state.
type discard struct{}

func (discard) Call(*message.Call, []string) {}
func (discard) Dead(*message.Call, error)    {}
