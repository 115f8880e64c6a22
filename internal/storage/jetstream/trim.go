package jetstream

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// purgeEvery is how often trimmed records are purged and dead letters counted.
const purgeEvery = time.Second

// Trim hides the records before seq at once, and purges them soon.
func (l *Log) Trim(seq uint64) {
	if freed, exact := l.Hide(seq); freed > 0 || !exact {
		l.store.purgeSoon(l)
	}
}

func (s *Store) purgeSoon(l *Log) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.trims[l] = struct{}{}
}

func (s *Store) purgeLoop() {
	ticker := time.NewTicker(purgeEvery)
	defer ticker.Stop()
	for {
		select {
		case <-s.ctx.Done():
			return
		case <-ticker.C:
		}
		// Other nodes add and remove dead letters too.
		if _, err := s.LastLetter(s.ctx); err != nil {
			continue
		}
		s.mu.Lock()
		logs := s.trims
		s.trims = map[*Log]struct{}{}
		s.mu.Unlock()
		for l := range logs {
			if err := l.purge(s.ctx); err != nil && !errors.Is(err, jetstream.ErrMsgNotFound) && !errors.Is(err, jetstream.ErrStreamNotFound) {
				s.purgeSoon(l)
			}
		}
	}
}

// purge is safe for an owner that has been replaced, too: what it had finished
// with, its successor has no need of.
func (l *Log) purge(ctx context.Context) error {
	if err := l.Measure(ctx); err != nil {
		return err
	}
	first := l.Kept().First
	h, err := l.head(ctx, first)
	if err != nil {
		return err
	}
	if err := l.stream.Purge(ctx, jetstream.WithPurgeSequence(first)); err != nil {
		return err
	}
	if h.floor <= l.purged {
		return nil
	}
	err = l.common.chunks.Purge(ctx, jetstream.WithPurgeSubject(l.store.subject("chunks", l.token)), jetstream.WithPurgeSequence(h.floor))
	if err == nil {
		l.purged = h.floor
	}
	return err
}

// Drop removes every log and metadata value whose name starts with prefix. That is no single
// step here, so the newest log goes first: one that holds a position in another
// was made after it, and would skip the records of a new one if it were left.
func (s *Store) Drop(ctx context.Context, prefix string) error {
	common, err := s.prepare(ctx)
	if err != nil {
		return err
	}
	tokens, err := s.newestFirst(ctx, prefix)
	for _, token := range tokens {
		if err == nil {
			err = s.js.DeleteStream(ctx, s.streamName("log-"+token))
		}
		if err == nil {
			err = errors.Join(common.chunks.Purge(ctx, jetstream.WithPurgeSubject(s.subject("chunks", token))),
				common.metadata.Purge(ctx, jetstream.WithPurgeSubject(s.appliedSubject(token))))
		}
	}
	if err != nil {
		return s.Explain(err)
	}
	values, err := s.Metadata(ctx, prefix)
	for name := range values {
		err = errors.Join(err, s.SetMetadata(ctx, name, nil))
	}
	return err
}

// newestFirst gives the tokens of the logs whose names start with prefix.
func (s *Store) newestFirst(ctx context.Context, prefix string) (tokens []string, _ error) {
	names := s.js.StreamNames(ctx, jetstream.WithStreamListSubject(s.subject("log", "*")))
	for name := range names.Name() {
		if token := strings.TrimPrefix(name, s.streamName("log-")); strings.HasPrefix(token, s.token(prefix)) {
			tokens = append(tokens, token)
		}
	}
	made := map[string]time.Time{}
	for _, token := range tokens {
		stream, err := s.js.Stream(ctx, s.streamName("log-"+token))
		if err != nil {
			return nil, err
		}
		made[token] = stream.CachedInfo().Created
	}
	slices.SortFunc(tokens, func(a, b string) int { return made[b].Compare(made[a]) })
	return tokens, names.Err()
}
