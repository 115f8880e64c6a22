package plant

import (
	"cmp"
	"context"
	"time"

	"sluice/internal/plant/point"
)

// brokerWait is how long, from the sending of a batch, a set may wait for the broker's
// answer. A slower broker holds up no set: its topics keep only their latest value.
const brokerWait = time.Second

// waiter is the commit of some events.
type waiter interface {
	Wait(ctx context.Context) error
}

// pendingCommit has values that have been set, and their events, which may not be on disk yet.
type pendingCommit struct {
	saver    *point.Saver
	commits  map[*feed]waiter
	readings []*point.Reading
}

// Wait returns nil once the values, and the events that they caused for
// triggers, would survive a power cut. After an error it may be called again.
//
// The events go first. A crash between the two leaves the old value, so setting
// the new one again repeats its events; the other way round it would lose them.
func (r *pendingCommit) Wait(ctx context.Context) error {
	if err := r.waitForEvents(ctx); err != nil {
		return err
	}
	return r.saver.Save(ctx, r.readings)
}

func (r *pendingCommit) waitForEvents(ctx context.Context) error {
	for _, commit := range r.commits {
		if err := commit.Wait(ctx); err != nil {
			return err
		}
	}
	return nil
}

// Change lets steps set points, each call of set being one step, and gives the
// Wait of their pendingCommit. That must succeed before the caller changes any more,
// which is what bounds the events that wait for a journal.
func (p *Plant) Change(ctx context.Context, steps func(set func([]point.Assignment) error)) (wait func(context.Context) error) {
	p.awaitBrokers(ctx)
	r := &pendingCommit{saver: p.saver}
	p.step(func() {
		p.pending = r
		defer func() { p.pending = nil }()
		steps(func(values []point.Assignment) (err error) {
			r.readings, err = p.core.set(r.readings, values, point.FromOutside)
			return err
		})
	})
	return r.Wait
}

// awaitBrokers keeps a burst of values from outrunning a broker that works.
func (p *Plant) awaitBrokers(ctx context.Context) {
	for ctx.Err() == nil {
		p.mu.Lock()
		b, answered := p.core.topics.Congested(), p.answered
		p.mu.Unlock()
		if b == nil {
			return
		}
		select {
		case <-answered:
		case <-ctx.Done():
		case <-time.After(b.Started + brokerWait - p.now().Steady):
			return
		}
	}
}

// setAll sets points for a caller that may give up before the commit, such as the API.
// The next caller then waits for that commit first.
func (p *Plant) setAll(ctx context.Context, steps [][]point.Assignment) (refusal error) {
	select {
	case p.setTurn <- struct{}{}:
		defer func() { <-p.setTurn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	// Setting a value again fires nothing, so a retry must wait for the events
	// of the try that gave up.
	if err := p.finishEarlierSet(ctx); err != nil {
		return err
	}
	p.unfinishedSet = p.Change(ctx, func(set func([]point.Assignment) error) {
		for i := 0; i < len(steps) && refusal == nil; i++ {
			refusal = set(steps[i])
		}
	})
	return cmp.Or(p.finishEarlierSet(ctx), refusal)
}

func (p *Plant) finishEarlierSet(ctx context.Context) error {
	if p.unfinishedSet != nil {
		if err := p.unfinishedSet(ctx); err != nil {
			return p.checkFence(err)
		}
	}
	p.unfinishedSet = nil
	return nil
}
