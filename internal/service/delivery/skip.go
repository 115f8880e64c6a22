package delivery

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"sluice/internal/message"
)

// Head describes the call at the head of a delivery's queue. ID.N is 0 if none waits.
type Head struct {
	ID    message.CallID
	Time  time.Time
	Topic string
	// Error is why it waits, or empty if it has not failed yet.
	Error string
}

// skip asks the read loop to give up a call.
type skip struct {
	Head
	done chan error
}

var errNotHead = errors.New("the call is no longer at the head of the queue, so nothing was skipped; see sluice status")

// Head gives the call that the others wait behind.
func (d *Delivery) Head() Head {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.head()
}

func (d *Delivery) head() Head {
	i := slices.IndexFunc(d.current, func(c message.Call) bool { return !d.progress.finished(c.ID) })
	if i < 0 {
		return Head{}
	}
	c := &d.current[i]
	return Head{ID: c.ID, Time: time.Unix(0, c.Time), Topic: c.Message.Topic, Error: d.status.Error}
}

// Skip makes the call with this id a dead letter, if it is still the head. It cuts
// short a try that is under way, and returns once the letter is committed.
func (d *Delivery) Skip(ctx context.Context, id message.CallID) error {
	d.mu.Lock()
	request := &skip{Head: d.head(), done: make(chan error, 1)}
	if request.ID != id || id.N == 0 || d.skip != nil {
		d.mu.Unlock()
		return errNotHead
	}
	d.skip = request
	d.interrupt()
	d.abort()
	d.mu.Unlock()
	select {
	case err := <-request.done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// release lets go of the current calls, once no lane works on them, and answers a
// request to skip one. The error is that of the commit.
func (r *round) release(ctx context.Context) error {
	r.mu.Lock()
	request, calls := r.skip, r.current
	var head Head
	if request != nil {
		head = r.head()
	}
	r.skip, r.current = nil, nil
	r.mu.Unlock()
	if request == nil {
		return nil
	}
	if head.ID != request.ID {
		request.done <- errNotHead
		return nil
	}
	call := calls[slices.IndexFunc(calls, func(c message.Call) bool { return c.ID == head.ID }):][:1]
	switch stretch, err := r.service.recall(ctx, call); {
	case err != nil:
		request.done <- fmt.Errorf("the service cannot say whether it has the call, so a replay might double it: %w", err)
		return nil
	case stretch.Taken:
		request.done <- errors.New("the service may have the call already, so a replay would double it; it is finished once the service works")
		return nil
	}
	cause := "skipped by an operator"
	if request.Error != "" {
		cause += ", after: " + request.Error
	}
	r.finish(call, []message.Refusal{{Err: errors.New(cause)}}, nil)
	r.report(r.service, nil)
	err := r.commit(ctx)
	request.done <- err
	return err
}
