package delivery

import (
	"context"
	"fmt"
	"slices"
	"time"

	"sluice/internal/clock"
	"sluice/internal/message"
	"sluice/internal/service"
)

// screen says how many calls from the front are due for a try, up to width. If
// none is, the report refuses those that are past max_age, or says why it cannot.
// failed is the error of the last try.
func (s *Service) screen(ctx context.Context, calls []message.Call, width int, failed error) (report message.Report, due int) {
	if s.traits.Batch > 0 {
		width = min(width, s.traits.Batch)
	}
	if s.config.MaxAge == 0 {
		return report, width
	}
	oldest := time.Now().Add(-s.config.MaxAge).UnixNano()
	expired := s.born(&calls[0]) < oldest
	if !expired {
		calls = calls[:width]
	}
	if i := slices.IndexFunc(calls, func(c message.Call) bool { return s.born(&c) < oldest != expired }); i >= 0 {
		calls = calls[:i]
	}
	if !expired {
		return report, len(calls)
	}

	stretch, err := s.recall(ctx, calls)
	if err != nil {
		return message.Report{Err: err}, 0
	}
	if stretch.Taken {
		return report, min(width, stretch.Calls)
	}
	cause := fmt.Errorf("the call waited longer than max_age (%s)", s.config.MaxAge)
	if failed != nil {
		cause = fmt.Errorf("%w: %w", cause, failed)
	}
	for ; report.Done < stretch.Calls; report.Done++ {
		report.Refused = append(report.Refused, message.Refusal{Index: report.Done, Err: cause})
	}
	return report, 0
}

// born is the time from which max_age counts.
func (s *Service) born(c *message.Call) int64 {
	if !s.traits.Acts {
		return s.Clock.Correct(c.Time)
	}
	caused := s.Clock.Correct(c.Caused())
	if clock.InFuture(caused) {
		return 0 // A call of unknown age must switch nothing.
	}
	return caused
}

func (s *Service) expired(c *message.Call) bool {
	return s.config.MaxAge > 0 && time.Since(time.Unix(0, s.born(c))) > s.config.MaxAge
}

// recall asks a service that keeps a cursor which of calls it may have.
func (s *Service) recall(ctx context.Context, calls []message.Call) (service.Stretch, error) {
	keeper, ok := s.kind.(service.Keeper)
	if !ok {
		return service.Stretch{Calls: len(calls)}, nil
	}
	ctx, cancel := context.WithTimeout(ctx, s.config.Timeout)
	defer cancel()
	return keeper.Recall(ctx, calls)
}
