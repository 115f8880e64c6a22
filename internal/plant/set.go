package plant

import (
	"cmp"
	"context"
	"time"

	"sluice/internal/input"
	"sluice/internal/plant/point"
)

// patience is how long after a batch has gone out a source of values still waits
// for the broker's answer. A broker that is slower holds up nobody: its topics
// keep only their latest value.
const patience = time.Second

// receipt is for values that have been set, and may not be on disk yet.
type receipt struct {
	saver    *point.Saver
	commits  map[*feed]*input.Commit
	readings []*point.Reading
}

// Wait returns nil once the values, and the events that they caused for
// triggers, would survive a power cut. After an error it may be called again.
//
// The events go first. A crash between the two leaves the old value, so setting
// the new one again repeats its events; the other way round it would lose them.
func (r *receipt) Wait(ctx context.Context) error {
	if err := r.waitForEvents(ctx); err != nil {
		return err
	}
	return r.saver.Save(ctx, r.readings)
}

func (r *receipt) waitForEvents(ctx context.Context) error {
	for _, commit := range r.commits {
		if err := commit.Wait(ctx); err != nil {
			return err
		}
	}
	return nil
}

// Change lets steps set points, each call of set being one step, and gives the
// Wait of their receipt. That must succeed before the caller changes any more,
// which is what bounds the events that wait for a journal.
func (p *Plant) Change(ctx context.Context, steps func(set func([]point.Assignment) error)) (wait func(context.Context) error) {
	p.awaitBrokers(ctx)
	r := &receipt{saver: p.saver}
	p.step(func() {
		p.receipt = r
		defer func() { p.receipt = nil }()
		steps(func(values []point.Assignment) (err error) {
			r.readings, err = p.core.points.Set(r.readings, values, point.FromOutside)
			p.core.settle()
			return err
		})
	})
	return r.Wait
}

// awaitBrokers keeps a burst of values from outrunning a broker that works.
func (p *Plant) awaitBrokers(ctx context.Context) {
	for ctx.Err() == nil {
		p.mu.Lock()
		b, answered := p.core.topics.Crowded(), p.answered
		p.mu.Unlock()
		if b == nil {
			return
		}
		select {
		case <-answered:
		case <-ctx.Done():
		case <-time.After(b.Started + patience - p.now().Steady):
			return
		}
	}
}

// setAll is for a caller that cannot be relied on to come back for its receipt.
func (p *Plant) setAll(ctx context.Context, steps [][]point.Assignment) (refusal error) {
	select {
	case p.outside <- struct{}{}:
		defer func() { <-p.outside }()
	case <-ctx.Done():
		return ctx.Err()
	}
	// Setting a value again fires nothing, so a retry must wait for the events
	// of the try that gave up.
	if err := p.settleOwed(ctx); err != nil {
		return err
	}
	p.owed = p.Change(ctx, func(set func([]point.Assignment) error) {
		for i := 0; i < len(steps) && refusal == nil; i++ {
			refusal = set(steps[i])
		}
	})
	return cmp.Or(p.settleOwed(ctx), refusal)
}

func (p *Plant) settleOwed(ctx context.Context) error {
	if p.owed != nil {
		if err := p.owed(ctx); err != nil {
			return p.checkFence(err)
		}
	}
	p.owed = nil
	return nil
}
