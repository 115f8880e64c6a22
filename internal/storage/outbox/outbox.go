// Package outbox owns the record in which a trigger commits all that a batch of
// messages caused: the calls, the changes to its state, its counts and its
// place in the journal. The trigger writes these records, and delivery reads
// them for each service.
package outbox

import (
	"encoding/binary"
	"slices"

	"sluice/internal/message"
	"sluice/internal/wire"
)

// Mark is where a trigger stands after a record. The last record's is all that
// a restart needs, besides the state.
type Mark struct {
	// Journal is the next record to read, and Skip how many of its messages are
	// done. Taken counts all messages that are done.
	Journal, Skip, Taken uint64
	// Base is the latest outbox record that holds the trigger's whole state.
	Base uint64

	Filtered, Discarded, Forgotten, Buffered, Calls uint64
	// Services has every service that the trigger ever made a call for.
	Services []Account
}

// Account counts a trigger's calls for one service.
type Account struct {
	Service string
	// Calls counts each call once, and Queued again each time it is replayed.
	Calls, Queued uint64
	// Addressed means that the record's calls are for this service.
	Addressed bool
}

// Account finds a service's account, which is empty if it has had no calls.
func (m *Mark) Account(service string) Account {
	for _, a := range m.Services {
		if a.Service == service {
			return a
		}
	}
	return Account{Service: service}
}

// Address gives a record's calls to services. Of queued calls, fresh are not
// replays. It leaves alone the accounts that an earlier copy of m has.
func (m *Mark) Address(services []string, queued, fresh uint64) {
	m.Services = slices.Clone(m.Services)
	for _, name := range services {
		if !slices.ContainsFunc(m.Services, func(a Account) bool { return a.Service == name }) {
			m.Services = append(m.Services, Account{Service: name})
		}
	}
	for i := range m.Services {
		a := &m.Services[i]
		if a.Addressed = slices.Contains(services, a.Service); a.Addressed {
			a.Calls += fresh
			a.Queued += queued
		}
	}
}

// Builder collects the calls of one record. The zero value is empty.
//
// A record is its calls, then the trailer, then the trailer's offset, so that
// nothing has to be moved when it is sealed.
type Builder struct {
	data  []byte
	count int
	first message.CallID
	time  int64
	draft wire.Draft
}

// Add copies c, whose id follows that of the call before. again means that its
// message is that call's too.
func (b *Builder) Add(c *message.Call, again bool) {
	if b.count == 0 {
		b.data, b.first, b.time, again = b.draft.Begin(), c.ID, c.Time, false
	}
	b.data = c.Append(b.data, b.time, again)
	b.count++
}

// Len is the number of calls.
func (b *Builder) Len() int { return b.count }

// Size is the number of bytes held.
func (b *Builder) Size() int { return len(b.data) }

// Seal gives up the record and leaves the builder empty. state appends the
// trigger's state, or the changes to it.
func (b *Builder) Seal(m *Mark, state func(dst []byte) []byte) []byte {
	data, trailer := b.data, len(b.data)
	for _, n := range [...]uint64{
		uint64(b.count), b.first.Run, b.first.N, uint64(b.time),
		m.Journal, m.Skip, m.Taken, m.Base, m.Filtered, m.Discarded, m.Forgotten, m.Buffered, m.Calls, uint64(len(m.Services)),
	} {
		data = wire.AppendUint(data, n)
	}
	for _, a := range m.Services {
		data = wire.AppendUint(wire.AppendUint(wire.AppendString(data, a.Service), a.Calls), a.Queued)
		if data = append(data, 0); a.Addressed {
			data[len(data)-1] = 1
		}
	}
	data = binary.BigEndian.AppendUint32(state(data), uint32(trailer))
	*b = Builder{draft: b.draft}
	return b.draft.End(data)
}

// Record is an outbox record, opened for reading.
type Record struct {
	Mark Mark
	// State is the trigger's whole state if this record is the Mark's Base, and
	// else the changes since the record before.
	State []byte
	// Run is that of all its calls, and Len their number.
	Run uint64
	Len int

	first uint64
	time  int64
	calls []byte
}

// Open reads a record that Seal made.
func Open(data []byte) (Record, error) {
	end := len(data) - 4
	if end < 0 || uint64(binary.BigEndian.Uint32(data[end:])) > uint64(end) {
		return Record{}, wire.ErrDamaged
	}
	trailer := binary.BigEndian.Uint32(data[end:])
	r := wire.NewReader(data[trailer:end])
	record := Record{
		calls: data[:trailer], Len: int(min(r.Uint(), uint64(trailer))), Run: r.Uint(), first: r.Uint(), time: int64(r.Uint()),
		Mark: Mark{
			Journal: r.Uint(), Skip: r.Uint(), Taken: r.Uint(), Base: r.Uint(),
			Filtered: r.Uint(), Discarded: r.Uint(), Forgotten: r.Uint(), Buffered: r.Uint(), Calls: r.Uint(),
		},
	}
	for range r.Count() {
		a := Account{Service: string(r.Bytes()), Calls: r.Uint(), Queued: r.Uint(), Addressed: r.Byte() != 0}
		record.Mark.Services = append(record.Mark.Services, a)
	}
	record.State = r.Rest()
	return record, r.Err()
}

// AppendCalls adds the record's calls to dst, as calls of stream.
func (r *Record) AppendCalls(dst []message.Call, stream string) ([]message.Call, error) {
	from := len(dst)
	dst = slices.Grow(dst, r.Len)[:from+r.Len]
	reader, before := wire.NewReader(r.calls), &message.Message{}
	for i := range r.Len {
		c := &dst[from+i]
		c.ID = message.CallID{Stream: stream, Run: r.Run, N: r.first + uint64(i)}
		c.Read(&reader, r.time, before)
		before = &c.Message
	}
	return dst, reader.Err()
}
