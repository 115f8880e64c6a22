package point

import (
	"context"
	"slices"

	"sluice/internal/message"
	"sluice/internal/plant/point"
	"sluice/internal/service"
)

// Service sets points. Its traits keep two deliveries from running at once.
type Service struct {
	plant    service.Points
	assigner *Assigner
	// unsaved has, for a stream, the calls that have taken effect but are not on
	// disk. Their retry waits for that, and does not set them again.
	unsaved map[string]*delivery
}

type delivery struct {
	first  message.CallID
	report message.Report
	wait   func(context.Context) error
}

// New makes the service from a checked config.
func New(c *Config, plant service.Points) *Service {
	return &Service{plant: plant, assigner: c.Assigner(), unsaved: map[string]*delivery{}}
}

// Deliver sets each call's points in one step.
func (s *Service) Deliver(ctx context.Context, calls []message.Call) message.Report {
	for stream := calls[0].ID.Stream; ; {
		d := s.unsaved[stream]
		if d == nil {
			d = s.set(ctx, calls)
			s.unsaved[stream] = d
		}
		if err := d.wait(ctx); err != nil {
			return message.Report{Err: err}
		}
		delete(s.unsaved, stream)
		if d.first == calls[0].ID && d.report.Done <= len(calls) {
			return d.report
		}
	}
}

func (s *Service) set(ctx context.Context, calls []message.Call) *delivery {
	d := &delivery{first: calls[0].ID, report: message.Report{Done: len(calls)}}
	d.wait = s.plant.Change(ctx, func(set func([]point.Assignment) error) {
		for i := range calls {
			values, err := s.assigner.Assignments(&calls[i])
			if writable := s.assigner.config.writable; len(writable) > 0 {
				// The writer has sent these already.
				values = slices.DeleteFunc(values, func(a point.Assignment) bool { return writable[a.Name] })
			}
			if err == nil {
				err = set(values)
			}
			if err != nil {
				d.report.Refused = append(d.report.Refused, message.Refusal{Index: i, Err: message.Rejection(err)})
			}
		}
	})
	return d
}

// Close has nothing to release.
func (*Service) Close() error { return nil }
