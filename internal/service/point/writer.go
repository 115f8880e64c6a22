package point

import (
	"context"
	"errors"
	"fmt"
	"time"

	"sluice/internal/message"
	"sluice/internal/plant/point"
	"sluice/internal/plant/source"
	"sluice/internal/service"
)

// writer is the service when some of its points may be writable. It takes one call at a
// time: first the writes, and once they are confirmed, the call's other points.
type writer struct {
	*Service
	id, name string
}

// writes picks the values that go to servers, or says why the call must not write them.
func (c *Config) writes(call *message.Call, values []point.Assignment) (writes []point.Assignment, err error) {
	for _, a := range values {
		if c.writable[a.Name] {
			writes = append(writes, a)
		}
	}
	switch {
	case len(writes) == 0:
		return nil, nil
	case call.Message.Retained:
		err = errors.New("a retained message may be of any age, so it never writes to equipment; publish the value again")
	case call.Message.Replayed:
		err = errors.New("a replay never writes to equipment, nor does a buffer with a retained or replayed message in it, " +
			"or the event of a set that a restart may have repeated; send a new message, or use `sluice point set`")
	case call.Age > c.maxAge:
		err = fmt.Errorf("its message was older than max_age (%s) when it arrived; send a new one, and check the sender's clock", c.maxAge)
	}
	if err != nil {
		return nil, fmt.Errorf("point %s was not written: %w", writes[0].Name, err)
	}
	for _, a := range values {
		if err := point.CheckAssignment(c.points[a.Name], a, false); err != nil {
			return nil, err
		}
	}
	return writes, nil
}

// Deliver stops at a rejection, so that its dead letter commits before the next write.
func (w *writer) Deliver(ctx context.Context, calls []message.Call) message.Report {
	for i := range calls {
		if err := w.write(ctx, &calls[i]); err != nil {
			return message.Report{Done: i, Err: err}
		}
		switch report := w.Service.Deliver(ctx, calls[i:i+1]); {
		case report.Err != nil:
			return message.Report{Done: i, Err: report.Err}
		case len(report.Refused) > 0:
			return message.Report{Done: i, Err: report.Refused[0].Err}
		}
	}
	return message.Report{Done: len(calls)}
}

func (w *writer) write(ctx context.Context, call *message.Call) error {
	values, err := w.assigner.Assignments(call)
	if err == nil {
		values, err = w.assigner.config.writes(call, values)
	}
	if err != nil {
		return message.Rejection(err)
	}
	if len(values) == 0 {
		return nil
	}
	caused := time.Unix(0, call.Caused())
	err = w.plant.Write(ctx, point.Command{
		Values: values, Service: w.id, Call: call.ID, Caused: caused, Deadline: caused.Add(w.assigner.config.maxAge),
		Cause: fmt.Sprintf("service %s, call %s, topic %s", w.name, call.ID, call.Message.Topic),
	})
	if err != nil && !errors.Is(err, source.ErrNotSent) {
		return message.Rejection(err)
	}
	return err
}

// Recall implements service.Keeper, so that a call that was written just before a crash
// does not become a dead letter that says it was too old.
func (w *writer) Recall(ctx context.Context, calls []message.Call) (service.Stretch, error) {
	last, err := w.plant.LastWrite(ctx, w.id, calls[0].ID.Stream)
	return service.Against(last, calls), err
}
