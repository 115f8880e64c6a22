package broker

import (
	"cmp"
	"context"
	"fmt"

	"sluice/internal/message"
	"sluice/internal/wire"
)

const (
	// partOverhead is about what a part costs besides its bytes.
	partOverhead = 160
)

// blob holds the messages of one batch, once for all the sessions that get any.
type blob struct {
	data []byte
	// batch is the id of the round that made it, or 0 if it needed none.
	batch uint64
	// readers counts the parts in memory, and the writes, that point into data.
	readers int
}

// appendTimed adds m to a blob, with the Unix millisecond at which it expires,
// or 0.
func appendTimed(dst []byte, m *message.Message, expires int64) []byte {
	return m.Append(wire.AppendInt(dst, expires))
}

func readTimed(data []byte, m *message.Message) (expires int64, err error) {
	r := wire.NewReader(data)
	expires = r.Int()
	m.Read(&r)
	return expires, r.Err()
}

// part is one session's share of a batch.
type part struct {
	session *session
	// batch is the id of the round that made it, or 0 if it needed none.
	batch uint64
	blob  *blob
	// picks has, for each message, its distance in the blob from the one before,
	// a byte of flags, any subscription ids, and any shared filter.
	picks []byte
	// offset is that of the last message added, or when reading, taken.
	offset int
	// size is that of the picked messages together.
	size   int64
	stored bool
	// cost is what the part was charged to memory.
	cost int
}

const (
	pickQoS    = 0x03
	pickRetain = 0x04
	pickIDs    = 0x08
	pickShared = 0x10
)

func (p *part) add(offset, size int, t *target) {
	flags := t.qos
	if t.retain {
		flags |= pickRetain
	}
	if len(t.ids) > 0 {
		flags |= pickIDs
	}
	if t.share != "" {
		flags |= pickShared
	}
	p.picks = append(wire.AppendUint(p.picks, uint64(offset-p.offset)), flags)
	if len(t.ids) > 0 {
		p.picks = wire.AppendBytes(p.picks, t.ids)
	}
	if t.share != "" {
		p.picks = wire.AppendString(p.picks, t.share)
	}
	p.offset, p.size = offset, p.size+int64(size)
}

// pick is one entry of a part's picks.
type pick struct {
	distance   int
	flags      byte
	ids, share []byte
}

func readPick(picks []byte) (p pick, rest []byte) {
	r := wire.NewReader(picks)
	p.distance, p.flags = int(r.Uint()), r.Byte()
	if p.flags&pickIDs != 0 {
		p.ids = r.Bytes()
	}
	if p.flags&pickShared != 0 {
		p.share = r.Bytes()
	}
	return p, r.Rest()
}

// partEnd is where a stored part ends. Once the window has passed it, the part's
// row can go.
type partEnd struct {
	batch, end uint64
	size       int64
}

// queue is what waits for a session, in order: the parts in memory, and then
// the stored parts after batch loaded. A stored part may be in memory too.
type queue struct {
	parts  []*part
	memory int
	// loaded and last are the newest stored batch that was put in memory, and
	// the newest that is committed.
	loaded, last uint64
	// done is the newest stored batch that is finished, and base is the number
	// of the first message after it. Reading starts there after a reconnect.
	done, base uint64
	partEnds   []partEnd
	// stored is the size of the messages in unfinished stored parts.
	stored int64
	// Up to batch stale, QoS 0 messages were meant for an earlier connection.
	// Up to batch maybeSent, any message may have been sent before a crash.
	stale, maybeSent uint64

	// loading counts the reads of stored parts that are under way, and dropping is
	// set while a commit may delete some. The two exclude each other.
	loading  int
	dropping bool

	// open and quick are being filled: by the open round, and by a pass.
	open, quick *part
}

func (q *queue) behind() bool { return q.loaded < q.last }

// mustLoad reports whether the next message is on disk only.
func (q *queue) mustLoad() bool { return len(q.parts) == 0 && q.behind() && !q.dropping }

// waiting is what counts toward limits.queue.
func (q *queue) waiting() int64 {
	if q.open != nil {
		return q.stored + q.open.size
	}
	return q.stored
}

// load brings the next stored parts of s into memory. It releases the lock.
func (b *Broker) load(ctx context.Context, s *session) error {
	owner, after, until := s.owner, s.loaded, s.last
	s.loading++
	b.mu.Unlock()
	parts, err := readParts(ctx, b.store.DB(), s.key, after, until)
	b.mu.Lock()
	s.loading--
	if err != nil {
		return fmt.Errorf("reading its queue: %w", err)
	}
	if s.owner != owner {
		return nil
	}
	if len(parts) == 0 {
		s.loaded = until
	}
	for _, p := range parts {
		p.blob = cmp.Or(b.memory.blobs[p.batch], p.blob)
		b.memory.push(s, p)
	}
	return nil
}
