package cluster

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
	cluster *Cluster
	common  *common
	name    string
	token   string
	stream  jetstream.Stream
	fenced  atomic.Bool

	// appending guards seed and floor.
	appending sync.Mutex
	seed      maphash.Seed
	floor     uint64
	// purged is the floor below which the log's chunks are gone.
	purged uint64
}

// Log opens a log as it stands now. One that was opened earlier, here or on
// another node, is fenced as soon as this one appends, and the other way round.
func (c *Cluster) Log(ctx context.Context, name string) (log.Log, error) {
	l, last, err := c.open(ctx, name)
	if err == nil && last != nil {
		err = l.recover(ctx, last)
	}
	if err != nil {
		return nil, err
	}
	return l, nil
}

func (c *Cluster) open(ctx context.Context, name string) (l *Log, last *head, err error) {
	l = &Log{cluster: c, name: name, token: c.token(name), seed: maphash.MakeSeed()}
	if l.common, err = c.prepare(ctx); err != nil {
		return nil, nil, err
	}
	if l.stream, err = c.stream(ctx, "log-"+l.token, l.subject(), jetstream.StreamConfig{
		RePublish: &jetstream.RePublish{Source: l.subject(), Destination: l.newsSubject()},
	}); err != nil {
		return nil, nil, c.explain(err)
	}
	// The ends are read as messages, since during an election any replica may
	// describe the stream, even one that lags.
	first, err := headOf(l.stream.GetMsg(ctx, 1, jetstream.WithGetMsgSubject(l.subject())))
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		l.View = c.cache.View(1, 0, log.Tail{Next: 1})
		return l, nil, nil
	} else if err == nil {
		last, err = l.last(ctx)
	}
	if err != nil {
		return nil, nil, c.explain(err)
	}
	l.View, l.floor = c.cache.View(first.tail.Next-1, first.start, last.tail), last.nextFloor()
	return l, last, nil
}

func (l *Log) subject() string { return l.cluster.subject("log", l.token) }

// newsSubject is where the stream's leader repeats each record once it is committed.
func (l *Log) newsSubject() string { return l.cluster.subject("news", l.token) }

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
	body, err := gather(ctx, l.common.chunks, h)
	if err != nil {
		return log.Entry{}, err
	}
	return parseEntry(body)
}

// recover settles the dead letters of the last record, if its writer died
// before it had. Those of earlier records were settled before the next append.
func (l *Log) recover(ctx context.Context, last *head) error {
	e, err := l.entry(ctx, last)
	if err != nil || len(e.Keep)+len(e.Release) == 0 {
		return l.cluster.explain(err)
	}
	settled, err := l.common.notes.GetLastMsgForSubject(ctx, l.cluster.settledSubject(l.token))
	if errors.Is(err, jetstream.ErrMsgNotFound) || err == nil && string(settled.Data) != strconv.FormatUint(last.nonce, 10) {
		err = l.settle(ctx, last.nonce, &e)
	}
	return l.cluster.explain(err)
}

// settledSubject has the nonce of a log's last record whose dead letters are settled.
func (c *Cluster) settledSubject(token string) string { return c.subject("notes", "settled", token) }

// settle copies out the dead letters that a committed record holds.
func (l *Log) settle(ctx context.Context, nonce uint64, e *log.Entry) error {
	if len(e.Keep)+len(e.Release) == 0 {
		return nil
	}
	err := l.cluster.keep(ctx, nonce, e.Keep)
	if err == nil {
		_, err = l.cluster.release(ctx, l.common, e.Release)
	}
	if err == nil {
		_, err = l.cluster.js.Publish(ctx, l.cluster.settledSubject(l.token), strconv.AppendUint(nil, nonce, 10))
	}
	if err == nil {
		_, err = l.cluster.count(ctx, l.common)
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
	c, before, body := l.cluster, l.Tail(), l.cluster.marshalEntry(&e)
	h := head{nonce: maphash.Bytes(l.seed, body) + before.Next, start: before.End, tail: before.After(e.Items, len(body)+messageOverhead), floor: l.floor}
	err := c.spill(ctx, &h, c.subject("chunks", l.token), body)
	if err == nil {
		_, err = c.js.Publish(ctx, l.subject(), h.marshal(), jetstream.WithExpectLastSequence(before.Next-1))
	}
	if overtaken(err) {
		err = l.claim(ctx, &h)
	}
	if err == nil {
		err = l.settle(ctx, h.nonce, &e)
	}
	if err != nil {
		return c.explain(err)
	}
	l.floor = h.nextFloor()
	l.Add(e.Data, h.tail)
	return nil
}

// messageOverhead is about what JetStream adds to a record.
const messageOverhead = 128

// claim finds out whose record has the place that h was meant for: that of an
// earlier try whose answer was lost, or a rival's.
func (l *Log) claim(ctx context.Context, h *head) error {
	there, err := l.head(ctx, h.tail.Next-1)
	if err == nil && there.nonce == h.nonce {
		*h = *there
		return nil
	}
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		// Either a rival has trimmed it, or it is not committed yet.
		if there, err = l.last(ctx); errors.Is(err, jetstream.ErrMsgNotFound) && h.start == 0 || err == nil && (there.tail.Next == h.tail.Next-1 || there.nonce == h.nonce) {
			return errUnderWay
		}
	}
	if err != nil && !errors.Is(err, jetstream.ErrMsgNotFound) {
		return err
	}
	return l.fence()
}

func (l *Log) fence() error {
	if !l.fenced.Swap(true) {
		l.cluster.fenced(l.name)
	}
	return fmt.Errorf("log %s: %w", l.name, log.ErrFenced)
}

// Read gives records from memory if the reader is caught up, else from NATS.
func (l *Log) Read(ctx context.Context, from uint64, limit int) ([]log.Record, error) {
	records, from, next := l.Recent(from, limit)
	if len(records) > 0 {
		return records, nil
	}
	for width := uint64(1); from < next && limit > 0; width = min(2*width, readAhead) {
		more := make([]log.Record, min(width, next-from))
		var group errgroup.Group
		for i := range more {
			group.Go(func() error { return l.fetch(ctx, from+uint64(i), &more[i]) })
		}
		if err := group.Wait(); errors.Is(err, jetstream.ErrMsgNotFound) && from >= l.Extent().First {
			// Only a later owner trims what this one still needs.
			return nil, l.fence()
		} else if err != nil {
			return nil, l.cluster.explain(err)
		}
		for i := range more {
			limit -= more[i].Size()
		}
		records, from = append(records, more...), from+uint64(len(more))
	}
	return records, nil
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
