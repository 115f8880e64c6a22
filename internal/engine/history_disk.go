package engine

import (
	"context"
	"fmt"
	"time"

	"sluice/internal/sleep"
	"sluice/internal/storage/history"
)

const (
	// historyMargin is the free disk that history leaves alone, so that it has given way
	// long before a backlog would wait.
	historyMargin = 256 << 20
	// trimHistoryEvery is how often the history's limits are checked, and trimHistoryPause
	// the wait between two steps of deleting.
	trimHistoryEvery, trimHistoryPause = 250 * time.Millisecond, 25 * time.Millisecond
)

// historyUsed gives the disk that the history of each of this node's streams takes, and the sum.
func (a *assembly) historyUsed() (each []int64, sum int64) {
	for _, s := range a.streams {
		used := s.runner.HistoryUsed()
		each, sum = append(each, used), sum+used
	}
	return each, sum
}

// historyBudget is the disk that history may take now, when it takes used.
func (e *Engine) historyBudget(ctx context.Context, a *assembly, used int64) int64 {
	budget := min(int64(a.config.History.Disk), int64(a.config.Limits.Disk)-e.used(a))
	if free, err := e.store.Free(); err == nil && free < historyMargin {
		reusable, _ := e.store.Reusable(ctx) // It is 0 on an error.
		budget = min(budget, used+int64(free)+reusable-historyMargin)
	}
	return max(budget, 0)
}

// trimHistory keeps the history within its limits until ctx ends.
func (e *Engine) trimHistory(ctx context.Context) error {
	var failed string
	for pause := trimHistoryEvery; sleep.For(ctx, pause); {
		a := e.current.Load()
		each, used := a.historyUsed()
		pause = trimHistoryEvery
		if used == 0 {
			continue
		}
		allowed := history.Shares(each, e.historyBudget(ctx, a, used))
		for _, s := range a.streams {
			more, err := s.runner.TrimHistory(ctx, allowed)
			if more {
				pause = trimHistoryPause
			}
			if err != nil && ctx.Err() == nil && err.Error() != failed {
				failed = err.Error()
				e.logger.Warn("old history could not be deleted", "trigger", s.trigger.name, "error", err)
			}
		}
	}
	return nil
}

type purgeQuestion struct {
	Stream string
	Span   history.Span
}

// PurgeHistory removes the messages that arrived in a span from the history of one trigger, or of all.
func (e *Engine) PurgeHistory(ctx context.Context, trigger string, span history.Span) error {
	triggers, err := e.current.Load().named(trigger)
	if err != nil {
		return err
	}
	span.Until = min(span.Until, time.Now().UnixNano())
	for _, t := range triggers {
		for _, p := range t.parts {
			if _, err := ask(ctx, e, p, purgeTopic, purgeQuestion{p.Name, span}, e.purgeHistory); err != nil {
				return fmt.Errorf("trigger %s: %w", t.name, err)
			}
		}
	}
	return nil
}

func (e *Engine) purgeHistory(ctx context.Context, q purgeQuestion) (struct{}, error) {
	s, err := e.stream(q.Stream)
	if err != nil {
		return struct{}{}, err
	}
	return struct{}{}, s.runner.PurgeHistory(ctx, q.Span)
}
