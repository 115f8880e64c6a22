package recompute_test

import (
	"context"
	"testing"

	"sluice/internal/message"
	"sluice/internal/storage/history"
	"sluice/internal/storage/log"
	"sluice/internal/trigger/recompute"
)

// trimmed is a journal that has given up its records before first.
type trimmed struct {
	log.Archive
	first uint64
}

func (j trimmed) ReadKept(_ context.Context, from uint64, _ int) ([]log.Record, error) {
	return []log.Record{{Seq: max(from, j.first), Data: new(message.Batch).Seal(message.Stamp{})}}, nil
}

func TestARangeEndsThoughTheHistoryIsDeletedUnderIt(t *testing.T) {
	r := recompute.Range{Journal: 1, End: 5}
	for first, want := range map[uint64]uint64{1: 1, 3: 3, 5: 5, 6: 5, 100: 5} {
		records, gaps, err := r.Read(t.Context(), &history.Stream{Journal: trimmed{first: first}}, 1, 1)
		if err != nil || len(records) != 1 || records[0].Seq != want || gaps != (first > 1) {
			t.Errorf("with the history starting at %d: %v, gaps %v, error %v", first, records, gaps, err)
		}
	}
}
