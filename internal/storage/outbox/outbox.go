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
	// Base is the outbox record with which the trigger's latest whole state begins.
	Base uint64
	// Floor is an outbox record before which none was needed any more.
	Floor uint64
	// Failed counts the messages that failed in a replay, which makes no dead letters.
	Failed uint64

	Filtered, Discarded, Forgotten, Buffered, Calls uint64
	// Services has every service that the trigger ever made a call for.
	Services []Account
}

// Account counts a trigger's calls for one service.
type Account struct {
	Service string
	// Calls counts each call once, and Queued again each time it is replayed.
	Calls, Queued uint64
	// Addressed means that the record has calls for this service. If they are not all
	// of its calls, only has a bit for each.
	Addressed bool
	only      []byte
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

// Open gives the account of a service, and adds it if it is new.
func (m *Mark) Open(service string) *Account {
	i := slices.IndexFunc(m.Services, func(a Account) bool { return a.Service == service })
	if i < 0 {
		i, m.Services = len(m.Services), append(slices.Clip(m.Services), Account{Service: service})
	}
	return &m.Services[i]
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
	// stretches says who gets each call.
	stretches []stretch
	draft     wire.Draft
}

// stretch is calls that follow each other and are addressed alike.
type stretch struct {
	calls int
	Address
}

// Address says who gets a call.
type Address struct {
	Services []string
	// Replayed means that the services were counted for this call when it was first made.
	Replayed bool
}

// Add copies c, whose id follows that of the call before. again means that its
// message is that call's too.
func (b *Builder) Add(c *message.Call, to Address, again bool) {
	if b.count == 0 {
		b.data, b.first, b.time, again = b.draft.Begin(), c.ID, c.Time, false
	}
	b.data = c.Append(b.data, b.time, again)
	b.count++
	if last := len(b.stretches) - 1; last >= 0 && b.stretches[last].Replayed == to.Replayed &&
		slices.Equal(b.stretches[last].Services, to.Services) {
		b.stretches[last].calls++
	} else {
		b.stretches = append(b.stretches, stretch{1, to})
	}
}

// address counts the record's calls in m, and marks each account with those that are
// its service's. It leaves alone the accounts that an earlier copy of m has.
func (b *Builder) address(m *Mark) {
	m.Services = slices.Clone(m.Services)
	for i := range m.Services {
		m.Services[i].Addressed, m.Services[i].only = false, nil
	}
	first := 0
	for _, s := range b.stretches {
		fresh := uint64(s.calls)
		if s.Replayed {
			fresh = 0
		}
		m.Calls += fresh
		for _, service := range s.Services {
			a := m.Open(service)
			a.Addressed, a.Calls, a.Queued = true, a.Calls+fresh, a.Queued+uint64(s.calls)
			if a.only == nil && len(b.stretches) > 1 {
				a.only = make([]byte, (b.count+7)/8)
			}
			for i := first; i < first+s.calls && a.only != nil; i++ {
				a.only[i/8] |= 1 << (i % 8)
			}
		}
		first += s.calls
	}
}

// How an account is addressed, as it is stored.
const (
	noCalls = iota
	allCalls
	someCalls
)

// Len is the number of calls.
func (b *Builder) Len() int { return b.count }

// Size is the number of bytes held.
func (b *Builder) Size() int { return len(b.data) }

// Seal gives up the record, counts its calls in m, and leaves the builder empty.
// state appends the trigger's state, or the changes to it.
func (b *Builder) Seal(m *Mark, events []byte, state func(dst []byte) []byte) []byte {
	b.address(m)
	data, trailer := b.data, len(b.data)
	for _, n := range [...]uint64{
		uint64(b.count), b.first.Run, b.first.N, uint64(b.time),
		m.Journal, m.Skip, m.Taken, m.Base, m.Filtered, m.Discarded, m.Forgotten, m.Buffered, m.Calls, uint64(len(m.Services)),
	} {
		data = wire.AppendUint(data, n)
	}
	for _, a := range m.Services {
		data = wire.AppendUint(wire.AppendUint(wire.AppendString(data, a.Service), a.Calls), a.Queued)
		switch {
		case a.only != nil:
			data = wire.AppendBytes(append(data, someCalls), a.only)
		case a.Addressed:
			data = append(data, allCalls)
		default:
			data = append(data, noCalls)
		}
	}
	data = wire.AppendBytes(wire.AppendUint(wire.AppendUint(data, m.Floor), m.Failed), events)
	data = binary.BigEndian.AppendUint32(state(data), uint32(trailer)|eventsBit)
	*b = Builder{draft: b.draft, stretches: b.stretches[:0]}
	return b.draft.End(data)
}

// Piece makes a record that has only a piece of a large whole state. Such records come just
// before the one that has the last piece. m is the mark of the record before them.
func Piece(m Mark, state []byte) []byte {
	data := new(Builder).Seal(&m, nil, func(dst []byte) []byte { return append(slices.Grow(dst, len(state)+4), state...) })
	data[len(data)-4] |= pieceBit >> 24
	return data
}

// These are bits in the trailer's offset.
const (
	// eventsBit means that Floor, Failed and the events follow the accounts. A record of
	// format 1 has none of them.
	eventsBit = 1 << 31
	pieceBit  = 1 << 30
)

// Record is an outbox record, opened for reading.
type Record struct {
	Mark Mark
	// State is the trigger's whole state, or its first piece, if this record is a Base. Else
	// it is the changes since the record before.
	State []byte
	// Piece means that the record has nothing but a piece of a whole state. That counts only
	// if a later record has the first such piece as its Base.
	Piece bool
	// Events says what became of each message; package history reads and writes them.
	Events []byte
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
	if end < 0 {
		return Record{}, wire.ErrDamaged
	}
	bits := binary.BigEndian.Uint32(data[end:])
	trailer := bits &^ (eventsBit | pieceBit)
	if uint64(trailer) > uint64(end) {
		return Record{}, wire.ErrDamaged
	}
	r := wire.NewReader(data[trailer:end])
	record := Record{
		calls: data[:trailer], Len: int(min(r.Uint(), uint64(trailer))), Run: r.Uint(), first: r.Uint(), time: int64(r.Uint()),
		Mark: Mark{
			Journal: r.Uint(), Skip: r.Uint(), Taken: r.Uint(), Base: r.Uint(),
			Filtered: r.Uint(), Discarded: r.Uint(), Forgotten: r.Uint(), Buffered: r.Uint(), Calls: r.Uint(),
		},
	}
	for range r.Count() {
		a := Account{Service: string(r.Bytes()), Calls: r.Uint(), Queued: r.Uint()}
		addressed := r.Byte()
		a.Addressed = addressed != noCalls
		if addressed == someCalls {
			a.only = r.Bytes()
		}
		record.Mark.Services = append(record.Mark.Services, a)
	}
	if bits&eventsBit != 0 {
		record.Mark.Floor, record.Mark.Failed, record.Events = r.Uint(), r.Uint(), r.Bytes()
	}
	record.State, record.Piece = r.Rest(), bits&pieceBit != 0
	return record, r.Err()
}

// AppendCalls adds the record's calls for a service to dst, as calls of stream. With no
// service it adds them all.
func (r *Record) AppendCalls(dst []message.Call, stream, service string) ([]message.Call, error) {
	account := r.Mark.Account(service)
	if service != "" && !account.Addressed {
		return dst, nil
	}
	next := len(dst)
	dst = slices.Grow(dst, r.Len)[:next+r.Len]
	reader, before := wire.NewReader(r.calls), &message.Message{}
	for i := range r.Len {
		c := &dst[next]
		c.ID = message.CallID{Stream: stream, Run: r.Run, N: r.first + uint64(i)}
		c.Read(&reader, r.time, before)
		before = &c.Message
		if service == "" || account.has(i) {
			next++
		}
	}
	clear(dst[next:])
	return dst[:next], reader.Err()
}

// has reports whether the record's call at this place is for the account's service.
func (a *Account) has(place int) bool {
	return a.Addressed && (a.only == nil || place/8 < len(a.only) && a.only[place/8]&(1<<(place%8)) != 0)
}

// Addressees gives the services of the record's call at this place.
func (r *Record) Addressees(place int) (services []string) {
	for i := range r.Mark.Services {
		if a := &r.Mark.Services[i]; a.has(place) {
			services = append(services, a.Service)
		}
	}
	return services
}

// Place finds a call among those of the record.
func (r *Record) Place(id message.CallID) (place int, found bool) {
	return int(id.N - r.first), id.Run == r.Run && id.N-r.first < uint64(r.Len)
}
