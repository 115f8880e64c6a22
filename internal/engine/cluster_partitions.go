package engine

import (
	"context"
	"time"

	"sluice/internal/trigger/runner"
)

// leadEvery is how often the holder of a partitioned journal trims it, and
// tells the time to partitions that have timers.
const leadEvery = 250 * time.Millisecond

// lead runs the part of a partitioned trigger that has the session.
func (c *clusterSide) lead(ctx context.Context, s *stream) {
	timed := s.trigger.mode == Enabled && !s.Drains && s.trigger.config.Traits().Holds
	journal := s.runner.Journal()
	defer stop(newTasks(ctx).start(journal.RecordClockChanges))
	ticker := time.NewTicker(leadEvery)
	defer ticker.Stop()
	for seen := uint64(0); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		if timed && journal.Log().Extent().Next == seen && journal.Tick(ctx) != nil {
			return
		}
		seen = journal.Log().Extent().Next
		if s.runner.Position().Next < seen {
			if slowest, err := c.slowest(ctx, s.Readers); err == nil {
				s.runner.Passed(slowest)
			}
		}
	}
}

func (c *clusterSide) slowest(ctx context.Context, readers []string) (slowest runner.Position, err error) {
	ctx, cancel := context.WithTimeout(ctx, askTime)
	defer cancel()
	for i, name := range readers {
		p, err := ask(ctx, c.engine, part{Lease: name}, positionTopic, name, c.engine.position)
		if err != nil {
			return p, err
		}
		if i == 0 {
			slowest = p
		}
		slowest = runner.Position{Next: min(slowest.Next, p.Next), Taken: min(slowest.Taken, p.Taken)}
	}
	return slowest, nil
}

func (e *Engine) position(_ context.Context, stream string) (runner.Position, error) {
	s, err := e.stream(stream)
	if err != nil {
		return runner.Position{}, err
	}
	return s.runner.Position(), nil
}
