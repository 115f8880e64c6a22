package jetstream

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"sluice/internal/storage/log"
)

// readAhead is how many records of a backlog are asked for at once.
const readAhead = 32

// Log is a log.Log in a stream of its own.
type Log struct {
	*log.View
	store  *Store
	common *common
	name   string
	token  string
	stream jetstream.Stream
	fenced atomic.Bool

	// appending guards seed and floor.
	appending sync.Mutex
	seed      maphash.Seed
	floor     uint64
	// purged is the floor below which the log's chunks are gone.
	purged uint64
}

// Log opens a log as it stands now. One that was opened earlier, here or on
// another node, is fenced as soon as this one appends, and the other way round.
func (s *Store) Log(ctx context.Context, name string) (log.Log, error) {
	l, last, err := s.open(ctx, name)
	if err == nil && last != nil {
		err = l.recover(ctx, last)
	}
	if err != nil {
		return nil, err
	}
	return l, nil
}

func (s *Store) open(ctx context.Context, name string) (l *Log, last *head, err error) {
	l = &Log{store: s, name: name, token: s.token(name), seed: maphash.MakeSeed()}
	if l.common, err = s.prepare(ctx); err != nil {
		return nil, nil, err
	}
	if l.stream, err = s.stream(ctx, "log-"+l.token, l.subject(), jetstream.StreamConfig{
		RePublish: &jetstream.RePublish{Source: l.subject(), Destination: l.committedSubject()},
	}); err != nil {
		return nil, nil, s.Explain(err)
	}
	// The ends are read as messages, since during an election any replica may
	// describe the stream, even one that lags.
	first, err := headOf(l.stream.GetMsg(ctx, 1, jetstream.WithGetMsgSubject(l.subject())))
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		l.View = s.cache.View(1, 0, log.Tail{Next: 1})
		return l, nil, nil
	} else if err == nil {
		last, err = l.last(ctx)
	}
	if err != nil {
		return nil, nil, s.Explain(err)
	}
	l.View, l.floor = s.cache.View(first.tail.Next-1, first.start, last.tail), last.nextFloor()
	return l, last, nil
}

func (l *Log) subject() string { return l.store.subject("log", l.token) }

// committedSubject is where the stream's leader repeats each record once it is committed.
func (l *Log) committedSubject() string { return l.store.subject("news", l.token) }

func (l *Log) last(ctx context.Context) (*head, error) {
	return headOf(l.stream.GetLastMsgForSubject(ctx, l.subject()))
}

func (l *Log) head(ctx context.Context, seq uint64) (*head, error) {
	return headOf(l.stream.GetMsg(ctx, seq))
}

func headOf(stored *jetstream.RawStreamMsg, err error) (*head, error) {
	if err != nil {
		return nil, err
	}
	h, err := parseHead(stored.Data)
	return &h, err
}

func (l *Log) entry(ctx context.Context, h *head) (log.Entry, error) {
	body, err := getBody(ctx, l.common.chunks, h)
	if err != nil {
		return log.Entry{}, err
	}
	return parseEntry(body)
}

// recover applies the dead letters of the last record, if its writer died before it
// had done so. Those of earlier records were applied before the next append.
func (l *Log) recover(ctx context.Context, last *head) error {
	e, err := l.entry(ctx, last)
	if err != nil || len(e.Keep)+len(e.Release) == 0 {
		return l.store.Explain(err)
	}
	applied, err := l.common.metadata.GetLastMsgForSubject(ctx, l.store.appliedSubject(l.token))
	if errors.Is(err, jetstream.ErrMsgNotFound) || err == nil && string(applied.Data) != strconv.FormatUint(last.nonce, 10) {
		err = l.applyLetters(ctx, last.nonce, &e)
	}
	return l.store.Explain(err)
}

// appliedSubject has the nonce of a log's last record whose dead letters have been applied.
func (s *Store) appliedSubject(token string) string { return s.subject("notes", "settled", token) }

// applyLetters adds and removes the dead letters that a committed record names. They
// are in a stream of their own, which cannot be written in the same step.
func (l *Log) applyLetters(ctx context.Context, nonce uint64, e *log.Entry) error {
	if len(e.Keep)+len(e.Release) == 0 {
		return nil
	}
	err := l.store.keep(ctx, nonce, e.Keep)
	if err == nil {
		_, err = l.store.release(ctx, l.common, e.Release)
	}
	if err == nil {
		_, err = l.store.js.Publish(ctx, l.store.appliedSubject(l.token), strconv.AppendUint(nil, nonce, 10))
	}
	if err == nil {
		_, err = l.store.count(ctx, l.common)
	}
	return err
}

// Append returns once most replicas have the record.
func (l *Log) Append(ctx context.Context, e log.Entry) error {
	l.appending.Lock()
	defer l.appending.Unlock()
	if l.fenced.Load() {
		return log.ErrFenced
	}
	// Each request has its own time limit, and the outcome is needed even at a stop.
	ctx = context.WithoutCancel(ctx)
	s, before, body := l.store, l.Tail(), l.store.marshalEntry(&e)
	h := head{
		nonce: maphash.Bytes(l.seed, body) + before.Next, start: before.End,
		tail: before.After(e.Items, len(body)+messageOverhead), floor: l.floor,
	}
	err := s.putBody(ctx, &h, s.subject("chunks", l.token), body)
	if err == nil {
		_, err = s.js.Publish(ctx, l.subject(), h.marshal(), jetstream.WithExpectLastSequence(before.Next-1))
	}
	if conflicted(err) {
		err = l.resolveConflict(ctx, &h)
	}
	if err == nil {
		err = l.applyLetters(ctx, h.nonce, &e)
	}
	if err != nil {
		return s.Explain(err)
	}
	l.floor = h.nextFloor()
	l.Add(e.Data, h.tail)
	return nil
}

// messageOverhead is about what JetStream adds to a record.
const messageOverhead = 128

// resolveConflict finds out which record has the sequence number that h was meant to
// get: an earlier try of the same append whose answer was lost, or another node's.
func (l *Log) resolveConflict(ctx context.Context, h *head) error {
	there, err := l.head(ctx, h.tail.Next-1)
	if err == nil && there.nonce == h.nonce {
		*h = *there
		return nil
	}
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		// Either another node has trimmed it, or it is not committed yet.
		if there, err = l.last(ctx); errors.Is(err, jetstream.ErrMsgNotFound) && h.start == 0 || err == nil &&
			(there.tail.Next == h.tail.Next-1 || there.nonce == h.nonce) {
			return errReplicating
		}
	}
	if err != nil && !errors.Is(err, jetstream.ErrMsgNotFound) {
		return err
	}
	return l.fence()
}

func (l *Log) fence() error {
	if !l.fenced.Swap(true) {
		l.store.fenced(l.name)
	}
	return fmt.Errorf("log %s: %w", l.name, log.ErrFenced)
}

// Read gives records from memory if the reader is caught up, else from NATS.
func (l *Log) Read(ctx context.Context, from uint64, limit int) ([]log.Record, error) {
	records, from, next := l.Recent(from, limit)
	if len(records) > 0 {
		return records, nil
	}
	records, err := l.fetchAll(ctx, from, next, limit, func(seq uint64, record *log.Record) error { return l.fetch(ctx, seq, record) })
	if errors.Is(err, jetstream.ErrMsgNotFound) && from >= l.Extent().First {
		// Only a later owner trims what this one still needs.
		return nil, l.fence()
	}
	return records, l.store.Explain(err)
}

// fetchAll fetches records side by side, until they pass limit bytes.
func (l *Log) fetchAll(ctx context.Context, from, next uint64, limit int, fetch func(uint64, *log.Record) error) (records []log.Record, _ error) {
	for width := uint64(1); from < next && limit > 0 && ctx.Err() == nil; width = min(2*width, readAhead) {
		more := make([]log.Record, min(width, next-from))
		var group errgroup.Group
		for i := range more {
			group.Go(func() error { return fetch(from+uint64(i), &more[i]) })
		}
		if err := group.Wait(); err != nil {
			return nil, err
		}
		for i := range more {
			limit -= more[i].Size()
		}
		records, from = append(records, more...), from+uint64(len(more))
	}
	return records, ctx.Err()
}

func (l *Log) fetch(ctx context.Context, seq uint64, record *log.Record) error {
	h, err := l.head(ctx, seq)
	if err != nil {
		return err
	}
	e, err := l.entry(ctx, h)
	*record = log.Record{Seq: seq, Total: h.tail.Total, Data: e.Data}
	return err
}
