package broker

import (
	"sluice/internal/message"
	"sluice/internal/storage/journal"
	"sluice/internal/storage/log"
)

// effectMark says that a batch's messages, from one on, arrived after so many of the round's effects.
type effectMark struct{ message, effects int }

// pointReader is a round's batch for a trigger that reads points. Effects change the modules of
// devices, and each message must see those that arrived before it or with it. So such a batch is
// sealed only after the effects have run.
type pointReader struct {
	journal *journal.Journal
	batch   message.Batch
	insets  []log.Inset
	marks   []effectMark
}

// markEffects comes before a message is added to the batch of t, in a round that has effects.
func (t *trigger) markEffects(effects int) {
	if n := len(t.marks); (n == 0 || t.marks[n-1].effects < effects) && t.Journal.Points() != nil {
		t.marks = append(t.marks, effectMark{t.batch.Len(), effects})
	}
}

// takeForPoints moves the batch of t, which has marks, out of the open round.
func (t *trigger) takeForPoints() *pointReader {
	reader := &pointReader{t.Journal, t.batch, t.insets, t.marks}
	if reader.marks[0].message > 0 {
		reader.marks = append([]effectMark{{}}, reader.marks...)
	}
	t.batch, t.insets, t.marks = message.Batch{}, nil, nil
	return reader
}

// runEffects calls Before of each effect, and seals the batches that waited for that.
func (r *round) runEffects() {
	r.capturePoints(0)
	for i, effect := range r.effects {
		if effect.Before != nil {
			effect.Before()
		}
		r.capturePoints(i + 1)
	}
	for _, reader := range r.pointReaders {
		r.sealBatch(reader.journal, &reader.batch, reader.insets)
	}
}

// capturePoints records the points for the messages that arrived after that many effects.
func (r *round) capturePoints(effects int) {
	for _, reader := range r.pointReaders {
		if len(reader.marks) == 0 || reader.marks[0].effects != effects {
			continue
		}
		if points := reader.journal.CapturePoints(); points != nil {
			reader.batch.SetPointsFrom(reader.marks[0].message, points)
		}
		reader.marks = reader.marks[1:]
	}
}
