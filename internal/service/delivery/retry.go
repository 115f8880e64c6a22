package delivery

import (
	"context"
	"errors"
	"time"

	"github.com/cenkalti/backoff/v5"
	"golang.org/x/sync/errgroup"

	"sluice/internal/message"
	"sluice/internal/sleep"
)

// longestRetryAfter bounds the wait that a far end may ask for.
const longestRetryAfter = time.Hour

// deliver returns once all calls are finished, or ctx has ended. With
// concurrency it deals them into lanes, keeping those of one key in one lane.
func (r *round) deliver(ctx context.Context, calls []message.Call) error {
	width := min(r.service.config.Concurrency, len(calls))
	if width <= 1 {
		return r.inOrder(ctx, calls)
	}
	lanes, laneOf := make([][]message.Call, width), map[string]int{}
	for i := range calls {
		lane, ok := laneOf[calls[i].Key]
		if !ok {
			lane = len(laneOf) % width
			laneOf[calls[i].Key] = lane
		}
		if lanes[lane] == nil {
			lanes[lane] = make([]message.Call, 0, len(calls)/width+8)
		}
		lanes[lane] = append(lanes[lane], calls[i])
	}
	group, ctx := errgroup.WithContext(ctx)
	for _, lane := range lanes {
		group.Go(func() error { return r.inOrder(ctx, lane) })
	}
	return group.Wait()
}

// inOrder finishes calls one after another, however long that takes.
func (r *round) inOrder(ctx context.Context, calls []message.Call) error {
	s := r.service
	waits := backoff.ExponentialBackOff{
		InitialInterval: s.config.Retry.Delay, MaxInterval: s.config.Retry.MaxDelay, Multiplier: 2, RandomizationFactor: 0.25,
	}
	// width shrinks while a batch that fails as a whole is searched for the call
	// to blame, or keeps timing out. faults and timeOuts count those of the first call.
	width, faults, timeOuts := len(calls), 0, 0
	var failed error
	// unsure means that the service could not say which calls it has.
	var unsure bool
	for len(calls) > 0 {
		began, tried := time.Now(), 0
		report, due := s.screen(ctx, calls, min(width, len(calls)), failed)
		if due > 0 {
			var err error
			if tried, err = s.admit(ctx, due); err != nil {
				return err
			}
			report = s.try(ctx, r.working, calls[:tried])
		}
		if report.Done > 0 {
			faults, timeOuts, width = 0, 0, min(2*width, len(calls))
			waits.Reset()
		}

		var wait time.Duration
		if failed = report.Err; failed != nil {
			switch failure := message.Sort(failed); {
			case r.working.Err() != nil:
				// We cut the try short, so its failure says nothing of the call.
			case failure.Severity != message.IsOutage && s.traits.Whole && tried-report.Done > 1:
				width = (tried - report.Done) / 2
			case failure.Severity == message.IsOutage, failure.Severity == message.IsFault && faults < s.config.Retry.Attempts:
				if failure.Severity == message.IsFault {
					faults++
				} else if s.traits.Whole && tried > 1 && errors.Is(failed, context.DeadlineExceeded) {
					// The first retry is the same request, so the far end can spot a repeat.
					if timeOuts++; timeOuts > 1 {
						width = tried / 2
					}
				}
				wait = max(waits.NextBackOff(), min(failure.RetryAfter, longestRetryAfter))
			default:
				report.Refused = append(report.Refused, message.Refusal{Index: report.Done, Err: failed})
				report.Done++
				faults, failed = 0, nil
				waits.Reset()
			}
		}
		if report.Done > 0 {
			if r.finish(calls[:report.Done], report.Refused) {
				if err := r.commit(ctx); err != nil {
					return err
				}
			}
			calls = calls[report.Done:]
		}
		if ctx.Err() != nil && len(calls) > 0 {
			return ctx.Err()
		}
		if tried > 0 || failed != nil || unsure {
			r.note(s, failed)
		}
		if wait > 0 && s.config.MaxAge > 0 && message.Sort(failed).RetryAfter == 0 {
			if expires := time.Unix(0, calls[0].Time).Add(s.config.MaxAge); expires.After(began) {
				wait = min(wait, time.Until(expires))
			}
		}
		unsure = tried == 0 && failed != nil
		sleep.For(ctx, wait)
	}
	return nil
}
