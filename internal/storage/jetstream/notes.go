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

// updateTries bounds the retries of UpdateNote when other nodes write the same name.
const updateTries = 32

// noteCache is this node's copy of the notes. They are a plain stream and not a
// key-value bucket, which any replica answers for, even one that lags.
type noteCache struct {
	mu sync.Mutex
	// version is the last message read. It changes whenever a note does.
	version uint64
	notes   map[string][]byte
}

// readNotes gives the notes whose names start with prefix, and the version of
// all, after it has fetched what is new from the stream's leader.
func (s *Store) readNotes(ctx context.Context, prefix string) (map[string][]byte, uint64, error) {
	common, err := s.prepare(ctx)
	if err != nil {
		return nil, 0, err
	}
	book := &s.noteCache
	book.mu.Lock()
	defer book.mu.Unlock()
	for {
		stored, err := common.notes.GetMsg(ctx, book.version+1, jetstream.WithGetMsgSubject(s.noteSubject("*")))
		if errors.Is(err, jetstream.ErrMsgNotFound) {
			break
		} else if err != nil {
			return nil, 0, s.Explain(err)
		}
		name, value := parseNote(stored.Data)
		if value == nil {
			delete(book.notes, name)
		} else {
			book.notes[name] = value
		}
		book.version = stored.Sequence
	}
	notes := maps.Clone(book.notes)
	maps.DeleteFunc(notes, func(name string, _ []byte) bool { return !strings.HasPrefix(name, prefix) })
	return notes, book.version, nil
}

// NotesVersion changes whenever a value does. Only the stream's leader answers.
func (s *Store) NotesVersion(ctx context.Context) (uint64, error) {
	_, version, err := s.readNotes(ctx, "")
	return version, err
}

func (s *Store) noteSubject(token string) string { return s.subject("notes", "note", token) }

// Notes gives every note whose name starts with prefix.
func (s *Store) Notes(ctx context.Context, prefix string) (map[string][]byte, error) {
	notes, _, err := s.readNotes(ctx, prefix)
	return notes, err
}

// SetNote durably stores a value; nil removes it.
func (s *Store) SetNote(ctx context.Context, name string, value []byte) error {
	if _, err := s.prepare(ctx); err != nil {
		return err
	}
	return s.Explain(s.writeNote(ctx, name, value))
}

// writeNote leaves a removed note's name behind, so that other nodes see it go.
func (s *Store) writeNote(ctx context.Context, name string, value []byte, options ...jetstream.PublishOpt) error {
	var present uint64
	if value != nil {
		present = 1
	}
	data := append(wire.AppendUint(wire.AppendString(nil, name), present), value...)
	_, err := s.js.Publish(ctx, s.noteSubject(s.token(name)), data, options...)
	return err
}

// UpdateNote replaces a value with what change makes of it, and gives the result.
// If another node writes in between, change is called again with that node's value.
func (s *Store) UpdateNote(ctx context.Context, name string, change func(stored []byte) ([]byte, error)) ([]byte, error) {
	common, err := s.prepare(ctx)
	if err != nil {
		return nil, err
	}
	for range updateTries {
		var stored []byte
		var seq uint64
		last, err := common.notes.GetLastMsgForSubject(ctx, s.noteSubject(s.token(name)))
		if err == nil {
			seq = last.Sequence
			_, stored = parseNote(last.Data)
		} else if !errors.Is(err, jetstream.ErrMsgNotFound) {
			return nil, s.Explain(err)
		}
		value, err := change(stored)
		if err != nil || bytes.Equal(value, stored) {
			return value, err
		}
		err = s.writeNote(ctx, name, value, jetstream.WithExpectLastSequencePerSubject(seq))
		if !conflicted(err) {
			return value, s.Explain(err)
		}
	}
	return nil, errReplicating
}

// Agree stores value unless the name has one, and gives the one that is stored.
func (s *Store) Agree(ctx context.Context, name string, value []byte) ([]byte, error) {
	return s.UpdateNote(ctx, name, func(stored []byte) ([]byte, error) {
		if stored != nil {
			return stored, nil
		}
		return value, nil
	})
}

// parseNote gives a nil value for one that was removed.
func parseNote(data []byte) (name string, value []byte) {
	r := wire.NewReader(data)
	name = r.String()
	if r.Uint() == 0 {
		return name, nil
	}
	return name, append([]byte{}, r.Rest()...)
}
