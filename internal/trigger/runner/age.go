package runner

import (
	"context"
	"time"

	"sluice/internal/message"
)

// BacklogAge is how long the oldest message that is not yet evaluated has waited.
// Unlike Status, it may read from disk.
func (r *Runner) BacklogAge(ctx context.Context) (time.Duration, error) {
	r.mu.Lock()
	next, taken := r.mark.Journal, r.mark.Taken
	r.mu.Unlock()
	for journal := r.journal.Log(); taken < journal.Extent().Total; {
		records, err := journal.Read(ctx, next, 1)
		if err != nil || len(records) == 0 {
			return 0, err
		}
		// A record may hold no message, but only a tick or QoS 2 state.
		next = records[0].Seq + 1
		if records[0].Total > taken {
			batch, err := message.Open(records[0].Data)
			now, _ := r.journal.Quiet(0)
			return max(0, time.Duration(now.Steady-batch.Stamp.Steady)), err
		}
	}
	return 0, nil
}
