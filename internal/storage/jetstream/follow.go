package jetstream

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"sluice/internal/storage/log"
)

const (
	// pendingBytes bounds the announced records that wait for a follower. More are
	// dropped, and then read from the stream.
	pendingBytes = 8 * chunkBytes
	// pollEvery is the silence after which a follower asks the stream.
	pollEvery = time.Second
)

// Follower reads a log that another node may be writing.
type Follower struct {
	*Log
	failure atomic.Pointer[error]
}

// Follow opens a log for reading. It grows while Run runs.
func (s *Store) Follow(ctx context.Context, name string) (*Follower, error) {
	l, _, err := s.open(ctx, name)
	if err != nil {
		return nil, err
	}
	return &Follower{Log: l}, nil
}

// Append refuses.
func (*Follower) Append(context.Context, log.Entry) error {
	return errors.New("a follower cannot append")
}

// Trim frees only this node's memory. The writer trims for all readers.
func (f *Follower) Trim(seq uint64) { f.Hide(seq) }

// Failure says why the follower cannot learn of new records, or is nil, as it is for no follower.
func (f *Follower) Failure() error {
	if f == nil || f.failure.Load() == nil {
		return nil
	}
	return f.store.Explain(*f.failure.Load())
}

// Run takes in new records until ctx ends, and gives no error. The stream's leader
// announces each record, but an announcement may be lost, and subscribing to them
// may fail. So the follower also polls the stream, and subscribes again.
func (f *Follower) Run(ctx context.Context) error {
	for ctx.Err() == nil {
		err := f.listen(ctx)
		err = errors.Join(err, f.poll(ctx))
		if ctx.Err() == nil {
			f.failure.Store(&err)
		}
		select {
		case <-ctx.Done():
		case <-time.After(pollEvery):
		}
	}
	return nil
}

// listen takes in records until ctx ends or the subscription fails.
func (f *Follower) listen(ctx context.Context) error {
	announced, err := f.store.conn.SubscribeSync(f.committedSubject())
	if err != nil {
		return err
	}
	defer announced.Unsubscribe() //nolint:errcheck // It fails only if the connection is closed.
	err = announced.SetPendingLimits(-1, pendingBytes)
	if err != nil {
		return err
	}
	for outcome := f.poll(ctx); ctx.Err() == nil; {
		f.failure.Store(new(outcome))
		waiting, cancel := context.WithTimeout(ctx, pollEvery)
		msg, err := announced.NextMsgWithContext(waiting)
		cancel()
		switch {
		case err == nil:
			outcome = f.take(ctx, msg.Data)
		case errors.Is(err, context.DeadlineExceeded), errors.Is(err, nats.ErrSlowConsumer):
			outcome = f.poll(ctx)
		default:
			return err
		}
	}
	return nil
}

// poll takes the last record, if there is a new one.
func (f *Follower) poll(ctx context.Context) error {
	_, err := f.stream.GetMsg(ctx, f.Tail().Next, jetstream.WithGetMsgSubject(f.subject()))
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return nil
	} else if err != nil {
		return err
	}
	last, err := f.stream.GetLastMsgForSubject(ctx, f.subject())
	if err != nil {
		return err
	}
	return f.take(ctx, last.Data)
}

// take adds a record to the view. After a gap the view has only this one, and Read
// fetches the others.
func (f *Follower) take(ctx context.Context, data []byte) error {
	h, err := parseHead(data)
	if err != nil || h.tail.Next <= f.Tail().Next {
		return err
	}
	e, err := f.entry(ctx, &h)
	if err == nil {
		f.Add(e.Data, h.tail)
	}
	return err
}
