package command

import (
	"context"

	"sluice/internal/device"
	"sluice/internal/message"
	"sluice/internal/service"
)

// Service makes commands. A call is done once its commands are in the store.
type Service struct {
	config   *Config
	name     string
	registry *device.Registry
}

// New makes the service from a checked config.
func New(c *Config, name string, registry *device.Registry) *Service {
	return &Service{config: c, name: name, registry: registry}
}

// Deliver commits the calls' commands with a cursor, so that a call that comes
// again makes none.
func (s *Service) Deliver(ctx context.Context, calls []message.Call) message.Report {
	cursor, err := s.registry.Commands.Cursor(ctx, s.name, calls[0].ID.Stream)
	if err != nil {
		return message.Report{Err: err}
	}
	var report message.Report
	batch, last := s.registry.Commands.Batch(), cursor
	for ; report.Done < len(calls); report.Done++ {
		call := &calls[report.Done]
		if cursor.Covers(call.ID) {
			continue
		}
		order, err := s.config.Order(call)
		order.Source = "service " + s.name
		if err == nil && len(order.Settings) > 0 {
			err = batch.Add(order)
		}
		if err != nil {
			report.Err = message.Rejection(err)
			break
		}
		last = call.ID
	}
	if last != cursor {
		if err := batch.Commit(ctx, s.name, last); err != nil {
			return message.Report{Err: err}
		}
	}
	return report
}

// Recall implements service.Keeper.
func (s *Service) Recall(ctx context.Context, calls []message.Call) (service.Stretch, error) {
	cursor, err := s.registry.Commands.Cursor(ctx, s.name, calls[0].ID.Stream)
	return service.Against(cursor, calls), err
}

// Close has nothing to release.
func (*Service) Close() error { return nil }
