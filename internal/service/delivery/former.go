package delivery

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"sluice/internal/message"
	"sluice/internal/service"
	"sluice/internal/sleep"
)

const (
	// formerTimeout bounds each step with a former service, which may be gone for good.
	formerTimeout = 5 * time.Second
	// A step is tried formerTries times, formerPause apart. Giving up on a former doubles
	// the calls that it has, so one sync that fails is no reason to.
	formerTries, formerPause = 5, 50 * time.Millisecond
)

// tryAFewTimes gives the error of the last try, if none succeeds.
func tryAFewTimes(ctx context.Context, step func() error) error {
	for tries := 1; ; tries++ {
		err := step()
		if err == nil || tries == formerTries || !sleep.For(ctx, formerPause) {
			return err
		}
	}
}

// Former opens an exactly-once service as an earlier config had it. After a crash or a
// time-out it may have calls that still count as waiting. The present service cannot
// tell which, if it writes elsewhere or in another format, and would double them.
type Former func(ctx context.Context) (service.Service, error)

// formers are those of one service, newest first.
type formers struct {
	// turn is held by the one delivery that uses them, and guards open. An entry of
	// open is nil once it has failed.
	turn chan struct{}
	open []Former
	// files is held by each try, and exclusively while a former may write the same files.
	files sync.RWMutex
}

// SetFormers gives the service its earlier configs, newest first, before it is used.
func (s *Service) SetFormers(open []Former) {
	if len(open) > 0 {
		s.formers = &formers{turn: make(chan struct{}, 1), open: open}
	}
}

// recoverAndDeliver is deliver for calls that a former service may have had. It lets
// each former finish those that it has, and gives the present service the others.
func (r *round) recoverAndDeliver(ctx context.Context, calls []message.Call) error {
	f := r.service.formers
	select {
	case f.turn <- struct{}{}:
	case <-ctx.Done():
		return ctx.Err()
	}
	defer func() { <-f.turn }()

	deliver := r.deliver
	for i := len(f.open) - 1; i >= 0; i-- {
		if f.open[i] == nil {
			continue
		}
		giveUp := func(cause error) {
			if ctx.Err() == nil {
				f.open[i] = nil
				r.service.logger.Warn("the service was edited, and what it was before cannot say which calls it had; "+
					"those of its last moment may be in both places", "error", cause)
			}
		}
		former, err := f.open[i](ctx)
		if err != nil {
			giveUp(err)
			continue
		}
		defer former.Close() // What it wrote is synced before it counts.
		if keeper, ok := former.(formerKeeper); ok {
			deliver = (&recovery{round: r, former: keeper, giveUp: giveUp, rest: deliver}).deliver
		}
	}
	return deliver(ctx, calls)
}

type formerKeeper interface {
	service.Service
	service.Keeper
}

// recovery divides calls between one former service and the rest, in order.
type recovery struct {
	*round
	// former is nil once it has failed.
	former formerKeeper
	giveUp func(error)
	rest   func(context.Context, []message.Call) error
}

func (r *recovery) deliver(ctx context.Context, calls []message.Call) error {
	for len(calls) > 0 {
		stretch := r.recall(ctx, calls)
		if err := ctx.Err(); err != nil {
			return err
		}
		if !stretch.Taken {
			if err := r.rest(ctx, calls[:stretch.Calls]); err != nil {
				return err
			}
			calls = calls[stretch.Calls:]
			continue
		}
		// The former's cursor is about to pass the calls before these, so those must be durable.
		if err := r.commit(ctx); err != nil {
			return err
		}
		done, err := r.finishTaken(ctx, calls)
		if err != nil {
			r.former = nil
			r.giveUp(err)
		}
		if done > 0 {
			r.finish(calls[:done], nil, nil)
			// A newer target is about to get the later calls, and after a crash would seem to have these too.
			if err := r.commit(ctx); err != nil {
				return err
			}
		}
		calls = calls[done:]
	}
	return nil
}

func (r *recovery) recall(ctx context.Context, calls []message.Call) service.Stretch {
	if r.former != nil {
		ctx, cancel := context.WithTimeout(ctx, formerTimeout)
		defer cancel()
		var stretch service.Stretch
		err := tryAFewTimes(ctx, func() (err error) {
			stretch, err = r.former.Recall(ctx, calls)
			return err
		})
		if err == nil {
			return stretch
		}
		r.former = nil
		r.giveUp(err)
	}
	return service.Stretch{Calls: len(calls)}
}

// finishTaken delivers calls to the former for as long as it may have them, and says
// how many are durable there.
func (r *recovery) finishTaken(ctx context.Context, calls []message.Call) (done int, err error) {
	if present, ok := r.service.kind.(service.Releaser); ok {
		r.service.formers.files.Lock()
		defer r.service.formers.files.Unlock()
		if err := tryAFewTimes(ctx, func() error { return present.Release(ctx) }); err != nil {
			return 0, err
		}
	}
	former := r.former
	for done < len(calls) && err == nil {
		stretch := r.recall(ctx, calls[done:])
		if !stretch.Taken {
			break
		}
		report := deliverToFormer(ctx, former, calls[done:done+stretch.Calls])
		done += report.Done
		if report.Done == 0 {
			err = cmp.Or(report.Err, errors.New("it reported neither progress nor an error"))
		}
	}
	if writer, ok := former.(service.Releaser); ok {
		if failure := tryAFewTimes(r.working, func() error { return writer.Release(r.working) }); failure != nil {
			return 0, errors.Join(err, failure)
		}
	}
	return done, err
}

// deliverToFormer tries again during an outage, for up to formerTimeout, since the former's
// connection may not be up yet just after a start.
func deliverToFormer(ctx context.Context, former service.Service, calls []message.Call) message.Report {
	ctx, cancel := context.WithTimeout(ctx, formerTimeout)
	defer cancel()
	for {
		report := former.Deliver(ctx, calls)
		if report.Err == nil || report.Done > 0 || message.Sort(report.Err).Severity != message.IsOutage ||
			!sleep.For(ctx, formerPause) {
			return report
		}
	}
}
