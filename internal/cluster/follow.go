package cluster

import (
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"sluice/internal/storage/log"
)

const (
	// newsBytes bounds the news that wait for a follower. More are dropped.
	newsBytes   = 8 * chunkBytes
	newsSilence = time.Second
)

// Follower reads a log that another node may be writing.
type Follower struct{ *Log }

// Follow opens a log for reading. It grows while Run runs.
func (c *Cluster) Follow(ctx context.Context, name string) (*Follower, error) {
	l, _, err := c.open(ctx, name)
	if err != nil {
		return nil, err
	}
	return &Follower{l}, nil
}

// Append refuses.
func (*Follower) Append(context.Context, log.Entry) error {
	return errors.New("a follower cannot append")
}

// Trim frees only this node's memory. The writer trims for all readers.
func (f *Follower) Trim(seq uint64) { f.Hide(seq) }

// Run takes in new records until ctx ends. News of one may be lost, so after a
// second without any it asks the stream.
func (f *Follower) Run(ctx context.Context) error {
	news, err := f.cluster.conn.SubscribeSync(f.newsSubject())
	if err == nil {
		defer news.Unsubscribe() //nolint:errcheck // It fails only if the connection is closed.
		err = news.SetPendingLimits(-1, newsBytes)
	}
	if err != nil {
		return f.cluster.explain(err)
	}
	f.catchUp(ctx)
	for ctx.Err() == nil {
		waiting, cancel := context.WithTimeout(ctx, newsSilence)
		if msg, err := news.NextMsgWithContext(waiting); err != nil {
			if !errors.Is(err, nats.ErrSlowConsumer) {
				<-waiting.Done()
			}
			f.catchUp(ctx)
		} else if h, err := parseHead(msg.Data); err == nil {
			f.take(ctx, &h)
		}
		cancel()
	}
	return nil
}

// catchUp takes the last record, if there is a new one. What fails here is done
// again after the next silence.
func (f *Follower) catchUp(ctx context.Context) {
	if _, err := f.stream.GetMsg(ctx, f.Tail().Next, jetstream.WithGetMsgSubject(f.subject())); err != nil {
		return
	}
	if last, err := f.last(ctx); err == nil {
		f.take(ctx, last)
	}
}

// take adds a record. After a gap the view has just this one, and Read fetches
// the others.
func (f *Follower) take(ctx context.Context, h *head) {
	if h.tail.Next <= f.Tail().Next {
		return
	}
	if e, err := f.entry(ctx, h); err == nil {
		f.Add(e.Data, h.tail)
	}
}
