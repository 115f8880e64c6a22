package jetstream

import (
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const leasesKey = "table"

// Conn is for the messages between nodes, which are not stored.
func (s *Store) Conn() *nats.Conn { return s.conn }

// Subject gives the subject with these parts, among those of this cluster.
func (s *Store) Subject(parts ...string) string {
	tokens := make([]string, len(parts))
	for i, part := range parts {
		tokens[i] = s.token(part)
	}
	return s.subject(tokens...)
}

// Leases is the stored table of leases. Its Revision is 0 if there is none.
type Leases struct {
	Data     []byte
	Revision uint64
	Written  time.Time
}

// ReadLeases may be answered by a replica that lags, and so give an older table.
func (s *Store) ReadLeases(ctx context.Context) (Leases, error) {
	common, err := s.prepare(ctx)
	if err != nil {
		return Leases{}, err
	}
	entry, err := common.leases.Get(ctx, leasesKey)
	if errors.Is(err, jetstream.ErrKeyNotFound) {
		return Leases{}, nil
	} else if err != nil {
		return Leases{}, s.Explain(err)
	}
	return Leases{Data: entry.Value(), Revision: entry.Revision(), Written: entry.Created()}, nil
}

// SwapLeases replaces the table of leases if it still has this revision.
func (s *Store) SwapLeases(ctx context.Context, data []byte, revision uint64) (swapped bool, _ error) {
	common, err := s.prepare(ctx)
	if err != nil {
		return false, err
	}
	_, err = common.leases.Update(ctx, leasesKey, data, revision)
	if conflicted(err) {
		return false, nil
	}
	return err == nil, s.Explain(err)
}
