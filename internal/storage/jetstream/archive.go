package jetstream

import (
	"context"
	"errors"

	"github.com/nats-io/nats.go/jetstream"

	"sluice/internal/storage/log"
)

// Archive opens a log for reading, as it stands now. It fences nobody.
func (s *Store) Archive(ctx context.Context, name string) (log.Archive, error) {
	return s.Follow(ctx, name)
}

// ReadKept implements log.Archive.
func (l *Log) ReadKept(ctx context.Context, from uint64, limit int) ([]log.Record, error) {
	kept := l.Kept()
	records, err := l.fetchAll(ctx, max(from, kept.First), kept.Next, limit, func(seq uint64, record *log.Record) error {
		err := l.fetch(ctx, seq, record)
		switch {
		case errors.Is(err, jetstream.ErrMsgNotFound): // The log's owner has deleted it since, which is no damage.
			*record, err = log.Record{Seq: seq, Total: record.Total, Data: []byte{}}, nil
		case err != nil && record.Seq != 0 && ctx.Err() == nil && l.store.conn.IsConnected():
			*record, err = log.Record{Seq: seq, Total: record.Total}, nil
		}
		return err
	})
	return records, l.store.Explain(err)
}

// Forget implements log.Archive.
func (l *Log) Forget(seq uint64) {
	if l.Release(seq) {
		l.store.purgeSoon(l)
	}
}

// Erase does nothing, since a stream cannot change a message, and a log may have no gaps.
func (*Log) Erase(context.Context, uint64, uint64) error { return nil }

// Measure implements log.Archive.
func (l *Log) Measure(ctx context.Context) error {
	for _, seq := range []uint64{l.Extent().First, l.Kept().First} {
		if seq == 1 {
			continue
		}
		h, err := l.head(ctx, seq)
		if err != nil {
			return l.store.Explain(err)
		}
		l.Correct(seq, h.start)
	}
	return nil
}

// Forget leaves that to the log's writer.
func (*Follower) Forget(uint64) {}
