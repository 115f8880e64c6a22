package message

import (
	"encoding/binary"
	"time"

	"sluice/internal/wire"
)

// Stamp is a moment on the three clocks that a trigger reads, in nanoseconds.
// Steady and Listening count only as differences. Either may step back at a
// restart, which a reader takes as no time having passed.
type Stamp struct {
	// Wall is Unix time, and follows the system clock when that is set.
	Wall int64
	// Steady keeps its pace when the system clock is set.
	Steady int64
	// Listening stands still while the trigger is not subscribed.
	Listening int64
}

// Uptime is a moment on the machine's own clock, which cannot be set, and which
// outlasts the process. The zero value means that it is not known.
type Uptime struct {
	// Boot identifies one start of one machine.
	Boot  uint32
	Since time.Duration
}

// A journal record is a header (the stamp, and the size of the messages), the
// messages, the outage, the uptime and the points if the size has their bits, and the
// session. The header has a fixed size so that Seal can fill it in without moving the messages.
const (
	stampSize  = 3 * 8
	headerSize = stampSize + 4
	outageBit  = 1 << 31
	uptimeBit  = 1 << 30
	pointsBit  = 1 << 29
)

// Batch collects the messages of one journal record. The zero value is empty.
type Batch struct {
	// Session is whatever the source of the messages must commit with them,
	// such as QoS 2 packet ids. It is whole, not a change: after a restart the
	// source gets back that of the last record.
	Session []byte
	// Outage is the time since the source was disconnected, or 0 if it has caught
	// up since. The journal sets it.
	Outage time.Duration
	// Held makes Outage count for every message, and not only for those that are Resumed.
	Held bool
	// Uptime is set by the journal too.
	Uptime Uptime

	data  []byte
	count int
	// omitted is the size of the payloads that data lacks.
	omitted int
	draft   wire.Draft
	points  recordedPoints
}

// Add copies m into the batch.
func (b *Batch) Add(m *Message) {
	b.data = m.Append(b.begun())
	b.count++
}

// AddWithoutPayload is Add for a caller that stores the payload apart. The record
// is whole once the payload is inserted at the byte that this gives.
func (b *Batch) AddWithoutPayload(m *Message) (at int) {
	head := m.appendHead(b.begun())
	b.data = m.appendTail(head)
	b.count++
	b.omitted += len(m.Payload)
	return len(head)
}

func (b *Batch) begun() []byte {
	if b.data == nil {
		return append(b.draft.Begin(), make([]byte, headerSize)...)
	}
	return b.data
}

// Len is the number of messages.
func (b *Batch) Len() int { return b.count }

// Size is the number of bytes held.
func (b *Batch) Size() int { return len(b.data) + len(b.points.data) }

// Seal gives up the batch as a record that arrived at now, and leaves it empty
// but for its Session.
func (b *Batch) Seal(now Stamp) []byte {
	record := b.data
	if record == nil {
		record = make([]byte, headerSize, headerSize+len(b.Session))
	}
	binary.BigEndian.PutUint64(record, uint64(now.Wall))
	binary.BigEndian.PutUint64(record[8:], uint64(now.Steady))
	binary.BigEndian.PutUint64(record[16:], uint64(now.Listening))
	size := uint32(len(record) - headerSize + b.omitted)
	if b.Outage > 0 {
		size, record = size|outageBit, wire.AppendUint(record, uint64(b.Outage))
		record = append(record, 0)
		if b.Held {
			record[len(record)-1] = 1
		}
	}
	if b.Uptime.Boot != 0 {
		size |= uptimeBit
		record = wire.AppendUint(wire.AppendUint(record, uint64(b.Uptime.Boot)), uint64(b.Uptime.Since))
	}
	if b.HasPoints() {
		size, record = size|pointsBit, wire.AppendBytes(record, b.points.data)
		b.points = recordedPoints{}
	}
	binary.BigEndian.PutUint32(record[stampSize:], size)
	b.data, b.count, b.omitted = nil, 0, 0
	return b.draft.End(append(record, b.Session...))
}

// Sealed is a journal record, opened for reading.
type Sealed struct {
	Stamp   Stamp
	Session []byte
	Outage  time.Duration
	Held    bool
	Uptime  Uptime

	messages wire.Reader
	points   pointsCursor
}

// Open reads a record that Seal made.
func Open(record []byte) (Sealed, error) {
	if len(record) < headerSize {
		return Sealed{}, wire.ErrDamaged
	}
	field := binary.BigEndian.Uint32(record[stampSize:])
	body, size := record[headerSize:], uint64(field&^(outageBit|uptimeBit|pointsBit))
	if size > uint64(len(body)) {
		return Sealed{}, wire.ErrDamaged
	}
	var outage time.Duration
	var held bool
	rest := wire.NewReader(body[size:])
	if field&outageBit != 0 {
		outage, held = time.Duration(rest.Uint()), rest.Byte() != 0
	}
	var uptime Uptime
	if field&uptimeBit != 0 {
		uptime = Uptime{Boot: uint32(rest.Uint()), Since: time.Duration(rest.Uint())}
	}
	var points pointsCursor
	if field&pointsBit != 0 {
		points.rest = rest.Bytes()
	}
	return Sealed{
		Stamp: Stamp{
			Wall:      int64(binary.BigEndian.Uint64(record)),
			Steady:    int64(binary.BigEndian.Uint64(record[8:])),
			Listening: int64(binary.BigEndian.Uint64(record[16:])),
		},
		Session:  rest.Rest(),
		Outage:   outage,
		Held:     held,
		Uptime:   uptime,
		points:   points,
		messages: wire.NewReader(body[:size]),
	}, rest.Err()
}

// Next sets m to the next message, and reports whether there was one.
func (s *Sealed) Next(m *Message) bool {
	if s.messages.Len() == 0 {
		return false
	}
	m.Read(&s.messages)
	if m.Resumed || s.Held {
		m.Queued = s.Outage
	}
	return s.messages.Err() == nil
}

// Err says whether Next stopped at damage.
func (s *Sealed) Err() error { return s.messages.Err() }
