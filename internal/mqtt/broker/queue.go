package broker

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"sluice/internal/message"
	"sluice/internal/mqtt"
	"sluice/internal/wire"
)

const (
	// Past either of these, more messages for a session go to disk.
	sessionMemory = 4 << 20
	brokerMemory  = 64 << 20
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

// pin counts a reader of a blob. While a stored blob has any, sessions that load its
// batch share it.
func (b *Broker) pin(shared *blob) {
	shared.readers++
	if shared.readers == 1 {
		b.memory += len(shared.data)
		if shared.batch != 0 {
			b.blobs[shared.batch] = shared
		}
	}
}

func (b *Broker) unpin(shared *blob) {
	shared.readers--
	if shared.readers == 0 {
		b.memory -= len(shared.data)
		delete(b.blobs, shared.batch)
	}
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

func expired(expires int64) bool { return expires != 0 && time.Now().UnixMilli() >= expires }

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

// mark is where a stored part ends. Once the window has passed it, the part's
// row can go.
type mark struct {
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
	marks      []mark
	// stored is the size of the messages in unfinished stored parts.
	stored int64
	// Up to batch stale, QoS 0 messages were meant for an earlier connection.
	// Up to batch doubt, any message may have been sent before a crash.
	stale, doubt uint64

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

// inMemory reports whether a new part for s can be kept in memory.
func (b *Broker) inMemory(s *session) bool {
	return s.owner != nil && !s.behind() && (s.memory == 0 || s.memory < sessionMemory && b.memory < brokerMemory)
}

func (b *Broker) push(s *session, p *part) {
	b.pin(p.blob)
	p.offset, p.cost = 0, len(p.picks)+partOverhead
	b.memory += p.cost
	s.memory += p.cost + len(p.blob.data)
	s.parts = append(s.parts, p)
	if p.stored {
		s.loaded = p.batch
	}
}

func (b *Broker) pop(s *session) {
	p := s.parts[0]
	s.parts[0], s.parts = nil, s.parts[1:]
	b.unpin(p.blob)
	b.memory -= p.cost
	s.memory -= p.cost + len(p.blob.data)
}

// rewind frees the queue's memory, and makes it start again from what is stored.
func (b *Broker) rewind(s *session) {
	for len(s.parts) > 0 {
		b.pop(s)
	}
	s.parts, s.marks, s.loaded, s.loans, s.lent = nil, nil, s.done, nil, 0
	s.window.next, s.window.flying = s.base, 0
}

// load brings the next stored parts of s into memory. It lets go of the lock.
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
		p.blob = cmp.Or(b.blobs[p.batch], p.blob)
		b.push(s, p)
	}
	return nil
}

// delivery is the next thing to send to a session's client.
type delivery struct {
	mqtt.Publish
	// release means a PUBREL for ID: the client already has the message.
	release bool
	expires int64
	ids     mqtt.Properties
	share   []byte
	blob    *blob
}

// take sets d to the next delivery in memory, if there is one and fewer than
// quota are in flight. The caller calls settle when it has taken enough.
func (b *Broker) take(s *session, quota int, d *delivery) bool {
	for len(s.parts) > 0 {
		p := s.parts[0]
		picked, rest := readPick(p.picks)
		offset, qos := p.offset+picked.distance, picked.flags&pickQoS
		if qos > 0 && !s.mayFly(quota) {
			return false
		}
		d.ids, d.share, d.blob = picked.ids, picked.share, p.blob
		var err error
		d.expires, err = readTimed(p.blob.data[min(uint(offset), uint(len(p.blob.data))):], &d.Message)
		d.QoS, d.Retained, d.Duplicate, d.ID, d.release = qos, picked.flags&pickRetain != 0, false, 0, false
		if err != nil {
			b.warn("a queued message is lost", "client", s.label, "error", err)
		}
		send := b.number(s, p.batch, d, err == nil)
		if send && s.lends && qos == 1 && d.share != nil {
			s.lend(d)
		}
		p.offset, p.picks = offset, rest
		if len(p.picks) == 0 {
			s.finishReading(p)
			b.pop(s)
		}
		if send {
			return true
		}
	}
	return false
}

// number gives d its place in the window, and reports whether it is to be sent.
func (b *Broker) number(s *session, batch uint64, d *delivery, whole bool) bool {
	awaits, sent := s.window.upcoming()
	if d.QoS == 0 {
		awaits, sent = finished, batch != 0 && batch <= s.stale
	} else {
		d.ID, d.Duplicate = packetID(s.window.next), sent || batch != 0 && batch <= s.doubt
		d.release = awaits == mqtt.PUBCOMP
	}
	send := whole && (!sent || awaits != finished)
	// The client may hold the id of a QoS 2 message that it was sent, so that one
	// has to run its course (MQTT-4.3.3-7).
	if send && expired(d.expires) && (d.QoS < 2 || !d.Duplicate) {
		b.counts.Expired++
		send = false
	}
	switch {
	case d.QoS == 0:
	case !send:
		s.window.pass(finished)
	case sent:
		s.window.pass(awaits)
	default:
		s.window.pass(mqtt.FirstAnswer(d.QoS))
	}
	return send
}

// mayFly reports whether the next numbered message may be sent. An id comes
// round again only once the store knows that its last use is over.
func (s *session) mayFly(quota int) bool {
	w := &s.window
	return w.flying < quota && s.lent < sessionMemory && w.next < w.oldest+widest && (!s.persistent() || w.next < s.savedOldest+packetIDs)
}

func (s *session) finishReading(p *part) {
	if !p.stored {
		return
	}
	if n := len(s.marks); n > 0 && s.marks[n-1].end == s.window.next {
		s.marks[n-1].batch = p.batch
		s.marks[n-1].size += p.size
		return
	}
	s.marks = append(s.marks, mark{batch: p.batch, end: s.window.next, size: p.size})
}

// settle lets go of the stored parts that are finished. That is written down
// soon, not at once: a crash before then costs a QoS 1 duplicate, never a loss.
func (b *Broker) settle(s *session) {
	s.forgetLoans()
	for len(s.marks) > 0 && s.marks[0].end <= s.window.oldest {
		m := s.marks[0]
		s.marks, s.done, s.base, s.stored = s.marks[1:], m.batch, m.end, s.stored-m.size
	}
	s.noteProgress()
	switch {
	case s.persistent() && s.window.oldest-s.savedOldest > widest/2:
		b.save(s)
	case s.done != s.savedDone, s.persistent() && s.window.oldest != s.savedOldest:
		b.saveSoon(s)
	}
}
