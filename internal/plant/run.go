package plant

import (
	"context"
	"errors"
	"math"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"sluice/internal/plant/point"
	"sluice/internal/plant/topic"
	"sluice/internal/sleep"
	"sluice/internal/storage/log"
)

const (
	// stopWait is how long a stop waits for brokers, and then again for the disk.
	stopWait = time.Second
	// savePolledEvery spares the disk: a polled value that no trigger hears of is read
	// again at the start, so its saved one only has to be recent.
	savePolledEvery = 10 * time.Second
	// warnEvery is the least time between two warnings of one kind, so that many
	// failing elements do not flood the log.
	warnEvery = 10 * time.Second
)

// run is the I/O of a running plant. It has a goroutine for each server that is
// being polled, each batch under way and each feed, and none for an element.
type run struct {
	// At a stop these end in order: polls and writes, then publications, then feeds.
	polling, sending, feeding context.Context
	work                      sync.WaitGroup
	batches                   int

	// heard is what keepHeard saves next. keeping means that it runs. saving is nil unless
	// it is busy with earlier values, and is closed when it has finished with those.
	heard   *heard
	keeping bool
	saving  chan struct{}

	pollFailed, sendFailed, saveFailed rate.Sometimes
}

// Run keeps time, polls, publishes and journals events until ctx ends. It then
// publishes what is left, so the connections should stop after it. It fails only
// if another node has taken over.
func (p *Plant) Run(ctx context.Context) error {
	ctx, stopPolling := context.WithCancel(ctx)
	sending, stopSending := context.WithCancel(context.WithoutCancel(ctx))
	feeding, stopFeeding := context.WithCancel(context.WithoutCancel(ctx))
	r := &run{
		polling: ctx, sending: sending, feeding: feeding,
		pollFailed: rate.Sometimes{Interval: warnEvery}, sendFailed: rate.Sometimes{Interval: warnEvery},
		saveFailed: rate.Sometimes{Interval: warnEvery}, heard: newHeard(),
	}
	p.step(func() {
		p.run = r
		for _, f := range p.feeds {
			r.feed(f)
		}
	})
	r.work.Go(func() { p.keepPolled(ctx, r) })
	r.work.Go(func() { p.keepRetained(ctx) })
	failure := p.keepTime(ctx)

	stopPolling()
	p.drain(r)
	stopSending()
	stopFeeding()
	r.work.Wait()

	p.mu.Lock()
	clients := p.core.points.RetireAll()
	all := p.core.points.Readings(func(c *point.Config) bool { return c.Compute == nil })
	p.mu.Unlock()
	for _, client := range clients {
		r.work.Go(client.Close)
	}
	r.work.Wait()
	p.core.points.Environment.Close()
	saving, cancel := context.WithTimeout(context.WithoutCancel(ctx), stopWait)
	defer cancel()
	p.saveRetained(saving)
	if err := errors.Join(p.savePolled(saving), p.saver.SaveTimes(saving, all)); err != nil {
		p.logger.Warn("polled points will start from older values", "error", err)
	}
	return failure
}

func (p *Plant) keepTime(ctx context.Context) error {
	timer := time.NewTimer(math.MaxInt64)
	defer timer.Stop()
	for {
		p.step(func() { p.alarm = math.MaxInt64 })
		// The step above has just signalled rearm; drop that signal, as the timer is set below.
		select {
		case <-p.rearm:
		default:
		}
		p.mu.Lock()
		timer.Reset(p.alarm - p.now().Steady)
		p.mu.Unlock()
		select {
		case <-ctx.Done():
			return nil
		case <-p.fenced:
			return log.ErrFenced
		case <-timer.C:
		case <-p.rearm:
		}
	}
}

// dispatch starts the I/O that the core asks for. The lock is held.
func (p *Plant) dispatch() {
	r := p.run
	if r == nil {
		return
	}
	for batches := p.core.batches(); len(batches) > 0; batches = p.core.batches() {
		for _, b := range batches {
			through := p.publishers[b.Connection]
			r.batches++
			r.work.Go(func() { p.send(r, through, b) })
		}
	}
	if len(r.heard.values) > 0 && !r.keeping {
		r.keeping = true
		r.work.Go(func() { p.keepHeard(r) })
	}
	if r.polling.Err() == nil {
		for _, poll := range p.core.points.Polls() {
			r.work.Go(func() { p.poll(r, poll) })
		}
		for _, s := range p.core.points.Subscriptions(r.polling) {
			r.work.Go(func() { p.subscribe(r, s) })
		}
		for _, client := range p.core.points.Retired() {
			r.work.Go(client.Close)
		}
	}
	if wait, set := p.core.timers.Sleep(); set && p.core.timers.Now().Steady+wait < p.alarm {
		p.alarm = p.core.timers.Now().Steady + wait
		sleep.Wake(p.rearm)
	}
}

func (p *Plant) send(r *run, through Publisher, b *topic.Batch) {
	report := through.Publish(r.sending, b.Publications)
	var failure error
	p.step(func() {
		r.batches--
		failure = p.core.topics.Finish(b, report)
		close(p.answered)
		p.answered = make(chan struct{})
	})
	sleep.Wake(p.retainedChanged)
	if failure != nil && r.sending.Err() == nil {
		r.sendFailed.Do(func() { p.logger.Warn("a topic was not published", "error", failure) })
	}
}

func (p *Plant) poll(r *run, poll *point.Poll) {
	poll.Run(r.polling)
	var failure error
	p.stepFromServer(r, func() { failure = p.core.points.Finish(poll, r.polling.Err() == nil) })
	sleep.Wake(p.polled)
	if failure != nil {
		r.pollFailed.Do(func() { p.logger.Warn("a point could not be read", "error", failure) })
	}
}

// drain waits up to stopWait for the brokers to take the last values. After it, no
// more I/O is started.
func (p *Plant) drain(r *run) {
	timeout := time.After(stopWait)
	p.step(p.core.topics.EndPauses)
	for late := false; ; {
		p.mu.Lock()
		if late || r.batches == 0 {
			p.run = nil
			p.mu.Unlock()
			return
		}
		answered := p.answered
		p.mu.Unlock()
		select {
		case <-answered:
		case <-timeout:
			late = true
		}
	}
}

func (p *Plant) keepPolled(ctx context.Context, r *run) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-p.polled:
		}
		p.step(func() { p.core.points.AddPolled(r.heard.values) })
		select {
		case <-ctx.Done():
			return
		case <-time.After(savePolledEvery):
		}
	}
}

func (p *Plant) savePolled(ctx context.Context) error {
	p.mu.Lock()
	readings := p.core.points.Readings((*point.Config).Polled)
	p.mu.Unlock()
	return p.checkFence(p.saver.Save(ctx, readings))
}

// checkFence ends Run if err says that another node has taken over.
func (p *Plant) checkFence(err error) error {
	if errors.Is(err, log.ErrFenced) {
		sleep.Wake(p.fenced)
	}
	return err
}
