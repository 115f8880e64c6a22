package engine

import (
	"context"
	"slices"

	"sluice/internal/trigger/runner"
)

// Recent gives a sample of a trigger's last messages, newest first.
func (e *Engine) Recent(ctx context.Context, name string) (samples []runner.Sample, err error) {
	t, err := find("trigger", name, e.current.Load().triggers)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, askTime)
	defer cancel()
	for _, p := range t.parts {
		// A part that is between two nodes has none to show.
		more, _ := ask(ctx, e, p, recentTopic, p.Name, e.recent)
		samples = append(samples, more...)
	}
	slices.SortStableFunc(samples, func(a, b runner.Sample) int { return a.Time.Compare(b.Time) })
	slices.Reverse(samples)
	return samples[:min(len(samples), runner.RecentKept)], nil
}

func (e *Engine) recent(_ context.Context, stream string) ([]runner.Sample, error) {
	s, err := e.stream(stream)
	if err != nil {
		return nil, err
	}
	return s.runner.Recent(), nil
}
