package delivery

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"sluice/internal/message"
	"sluice/internal/sleep"
)

// longestRetryAfter bounds the wait that a far end may ask for.
const longestRetryAfter = time.Hour

// deliver returns once all calls are finished, or ctx has ended. With
// concurrency it splits them into lanes, keeping those of one key in one lane.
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

// lane is the retry state of calls that are delivered one after another.
type lane struct {
	// width is the most calls for the next try. It shrinks while a batch that fails
	// as a whole is searched for the call to blame, or keeps timing out.
	width int
	// searched is how many calls from the front are left of a batch that kept failing.
	searched int
	waits    sleep.Backoff
	// refused is set while the last finished call of a key is one that a probe proved bad. A
	// next one that fails alike is probed past at once, or one bad device would slow all others.
	refused struct{ key, symptom string }
	head
}

// head is what has happened to a lane's first call.
type head struct {
	faults, timeOuts int
	// symptoms counts the outages that may be the call's own, and probes the times
	// that there was a later call to try.
	symptoms, probes int
	// overtaken is the symptom that the call had just before a later one succeeded.
	overtaken string
}

// inOrder finishes calls one after another, however long that takes.
func (r *round) inOrder(ctx context.Context, calls []message.Call) error {
	s := r.service
	l := lane{width: len(calls), waits: sleep.Backoff{First: s.config.Retry.Delay, Longest: s.config.Retry.MaxDelay}}
	var failed error
	// unsure means that the service could not say which calls it has.
	var unsure bool
	for len(calls) > 0 {
		began, tried := time.Now(), 0
		report, due := s.screen(ctx, calls, min(l.width, len(calls)), failed)
		var reply *message.Message
		if due > 0 {
			var err error
			if tried, err = s.admit(ctx, due); err != nil {
				return err
			}
			report, reply = r.try(ctx, calls[:tried])
		}
		if report.Done > 0 {
			l.width = min(2*l.width, len(calls))
			l.advance(report.Done)
			if l.refused.symptom != "" && slices.ContainsFunc(calls[:report.Done], func(c message.Call) bool { return c.Key == l.refused.key }) {
				l.refused.symptom = ""
			}
		}

		var wait time.Duration
		// The failure of a try that Sluice cut short says nothing about the call.
		failed = report.Err
		if failed != nil && r.trying.Err() == nil {
			var cause error
			wait, cause = l.judge(s, failed, calls[report.Done].Key, tried-report.Done)
			if cause != nil {
				report.Refused = append(report.Refused, message.Refusal{Index: report.Done, Err: cause})
				report.Done++
				failed = nil
				l.advance(1)
			}
		}
		if report.Done > 0 {
			if r.finish(calls[:report.Done], report.Refused, reply) {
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
			r.report(s, failed)
		}
		if wait > 0 && l.symptoms > s.config.Retry.Attempts && s.mayProbe(failed) {
			if id, ok := r.probe(ctx, calls, &l.head); ok {
				calls = slices.DeleteFunc(slices.Clone(calls), func(c message.Call) bool { return c.ID == id })
				l.overtaken, wait = message.Sort(failed).Symptom, 0
			}
		}
		if wait > 0 && s.config.MaxAge > 0 && message.Sort(failed).RetryAfter == 0 {
			if expires := time.Unix(0, s.born(&calls[0])).Add(s.config.MaxAge); expires.After(began) {
				wait = min(wait, time.Until(expires))
			}
		}
		unsure = tried == 0 && failed != nil
		sleep.For(ctx, wait)
	}
	return nil
}

// advance moves past n calls that are finished.
func (l *lane) advance(n int) {
	l.head, l.searched = head{}, max(l.searched-n, 0)
	l.waits.Reset()
}

// judge decides what follows the failure of a try that left n calls unfinished:
// another try after wait, or, if cause is set, a dead letter of the first call, which has key.
func (l *lane) judge(s *Service, failed error, key string, n int) (wait time.Duration, cause error) {
	failure, attempts := message.Sort(failed), s.config.Retry.Attempts
	batch := s.traits.Whole && n > 1
	switch {
	case batch && failure.Severity != message.IsOutage:
		l.width = n / 2
		return 0, nil
	case failure.Severity == message.IsRejection, failure.Severity == message.IsFault && l.faults >= attempts:
		return 0, failed
	case failure.Severity == message.IsFault:
		l.faults++
	case !s.mayProbe(failed):
	case failure.Symptom == l.overtaken:
		l.refused.key, l.refused.symptom = key, failure.Symptom
		return 0, fmt.Errorf("this call keeps failing, while a later one was delivered: %w", failed)
	case batch && (l.symptoms >= attempts || l.searched > 0):
		l.width, l.searched, l.symptoms = n/2, max(l.searched, n), 0
		return 0, nil
	case key == l.refused.key && failure.Symptom == l.refused.symptom:
		l.symptoms = max(l.symptoms, attempts) + 1
	default:
		l.symptoms++
	}
	if batch && errors.Is(failed, context.DeadlineExceeded) {
		// The first retry is the same request, so the far end can spot a repeat.
		l.timeOuts++
		if l.timeOuts > 1 {
			l.width = n / 2
		}
	}
	l.overtaken = ""
	return max(l.waits.Next(), min(failure.RetryAfter, longestRetryAfter)), nil
}
