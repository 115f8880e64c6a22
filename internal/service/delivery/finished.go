package delivery

import (
	"context"
	"math"

	"sluice/internal/message"
	"sluice/internal/storage/history"
	"sluice/internal/storage/log"
)

// Finished reads a service's progress as it was last committed, on any node. It gives a
// test for whether a call in an outbox record no longer waits, and says whether a full
// backlog has ever dropped one of the service's calls.
func Finished(ctx context.Context, committed log.Archive) (test func(record uint64, id message.CallID) bool, dropped bool, err error) {
	var p progress
	for last, err := range history.Records(ctx, committed, committed.Kept().Next-1, math.MaxUint64) {
		if err == nil {
			err = p.unmarshal(last.Data)
		}
		if err != nil {
			return nil, false, err
		}
	}
	return p.passed, p.Discarded > 0, nil
}

// Finished is that function for a delivery on this node. It also knows of the calls that
// were delivered since the last commit, unless a dead letter is among them.
func (d *Delivery) Finished() (test func(record uint64, id message.CallID) bool, dropped bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	p := d.progress.clone()
	if p.Dead > d.committed.Dead {
		p = d.committed.clone()
	}
	return p.passed, p.Discarded > 0
}

func (p *progress) passed(record uint64, id message.CallID) bool {
	return record < p.next || p.finished(id)
}
