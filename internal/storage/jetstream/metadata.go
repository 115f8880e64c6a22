package jetstream

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"strings"
	"sync"

	"github.com/nats-io/nats.go/jetstream"

	"sluice/internal/wire"
)

// updateTries bounds the retries of UpdateMetadata when other nodes write the same name.
const updateTries = 32

// metadataCache is this node's copy of the metadata. That is kept in a plain stream,
// because for a key-value bucket any replica answers, even one that lags.
type metadataCache struct {
	mu sync.Mutex
	// version is the last message read. It changes whenever a value does.
	version uint64
	values  map[string][]byte
}

// readMetadata gives the values whose names start with prefix, and the version of
// all, after it has fetched what is new from the stream's leader.
func (s *Store) readMetadata(ctx context.Context, prefix string) (map[string][]byte, uint64, error) {
	common, err := s.prepare(ctx)
	if err != nil {
		return nil, 0, err
	}
	cache := &s.metadataCache
	cache.mu.Lock()
	defer cache.mu.Unlock()
	for {
		stored, err := common.metadata.GetMsg(ctx, cache.version+1, jetstream.WithGetMsgSubject(s.valueSubject("*")))
		if errors.Is(err, jetstream.ErrMsgNotFound) {
			break
		} else if err != nil {
			return nil, 0, s.Explain(err)
		}
		name, value := parseValue(stored.Data)
		if value == nil {
			delete(cache.values, name)
		} else {
			cache.values[name] = value
		}
		cache.version = stored.Sequence
	}
	values := maps.Clone(cache.values)
	maps.DeleteFunc(values, func(name string, _ []byte) bool { return !strings.HasPrefix(name, prefix) })
	return values, cache.version, nil
}

// MetadataVersion changes whenever a value does. Only the stream's leader answers.
func (s *Store) MetadataVersion(ctx context.Context) (uint64, error) {
	_, version, err := s.readMetadata(ctx, "")
	return version, err
}

func (s *Store) valueSubject(token string) string { return s.subject("notes", "note", token) }

// Metadata gives every metadata value whose name starts with prefix.
func (s *Store) Metadata(ctx context.Context, prefix string) (map[string][]byte, error) {
	values, _, err := s.readMetadata(ctx, prefix)
	return values, err
}

// SetMetadata durably stores a value; nil removes it.
func (s *Store) SetMetadata(ctx context.Context, name string, value []byte) error {
	if _, err := s.prepare(ctx); err != nil {
		return err
	}
	return s.Explain(s.writeValue(ctx, name, value))
}

// writeValue leaves a removed value's name behind, so that other nodes see it go.
func (s *Store) writeValue(ctx context.Context, name string, value []byte, options ...jetstream.PublishOpt) error {
	var present uint64
	if value != nil {
		present = 1
	}
	data := append(wire.AppendUint(wire.AppendString(nil, name), present), value...)
	_, err := s.js.Publish(ctx, s.valueSubject(s.token(name)), data, options...)
	return err
}

// UpdateMetadata replaces a value with what change makes of it, and gives the result.
// If another node writes in between, change is called again with that node's value.
func (s *Store) UpdateMetadata(ctx context.Context, name string, change func(stored []byte) ([]byte, error)) ([]byte, error) {
	common, err := s.prepare(ctx)
	if err != nil {
		return nil, err
	}
	for range updateTries {
		var stored []byte
		var seq uint64
		last, err := common.metadata.GetLastMsgForSubject(ctx, s.valueSubject(s.token(name)))
		if err == nil {
			seq = last.Sequence
			_, stored = parseValue(last.Data)
		} else if !errors.Is(err, jetstream.ErrMsgNotFound) {
			return nil, s.Explain(err)
		}
		value, err := change(stored)
		if err != nil || bytes.Equal(value, stored) {
			return value, err
		}
		err = s.writeValue(ctx, name, value, jetstream.WithExpectLastSequencePerSubject(seq))
		if !conflicted(err) {
			return value, s.Explain(err)
		}
	}
	return nil, errReplicating
}

// Agree stores value unless the name has one, and gives the one that is stored.
func (s *Store) Agree(ctx context.Context, name string, value []byte) ([]byte, error) {
	return s.UpdateMetadata(ctx, name, func(stored []byte) ([]byte, error) {
		if stored != nil {
			return stored, nil
		}
		return value, nil
	})
}

// parseValue gives a nil value for one that was removed.
func parseValue(data []byte) (name string, value []byte) {
	r := wire.NewReader(data)
	name = r.String()
	if r.Uint() == 0 {
		return name, nil
	}
	return name, append([]byte{}, r.Rest()...)
}
