package connection

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"sluice/internal/message"
	"sluice/internal/mqtt"
	"sluice/internal/storage/log"
	"sluice/internal/wire"
)

// publishState is what makes QoS 2 publishing exactly-once across a crash. A call at
// or before its stream's cursor is in flight, was refused, or is delivered.
//
// Each record of its log holds the publications that are new since the last,
// and all the rest of the state. The log is trimmed to the oldest in flight.
type publishState struct {
	// log is nil if there is no store, and until open has given it.
	log  log.Log
	open Opener
	// edition is that of Options.
	edition string
	loaded  bool
	// dirty means that something must be committed before the next write.
	dirty bool
	// failure is why the log cannot be written now.
	failure error

	clientID, broker string
	cursors          map[string]message.CallID
	refusals         map[message.CallID]string
	// calls gives the packet ids of the calls in flight.
	calls     map[message.CallID]uint16
	keptBytes int
}

// Opener opens a log as it stands now.
type Opener func(context.Context) (log.Log, error)

func newPublishState() publishState {
	return publishState{cursors: map[string]message.CallID{}, refusals: map[message.CallID]string{}, calls: map[message.CallID]uint16{}}
}

// completeMark ends a record that lists every packet id that the broker holds. In a
// restored copy of the store the mark no longer matches, since the edition differs.
func (l *publishState) completeMark() []byte { return wire.AppendString(nil, l.edition) }

// kept is a QoS 2 publication that is held until its PUBCOMP.
type kept struct {
	message.Publication
	// seq is the record that holds it, or 0.
	seq uint64
	// again means that the broker may have had it.
	again bool
	// parked means that the broker hangs up on it or on a call before it, so that
	// it is sent only when it is handed over again.
	parked bool
	// abandoned means that it was given up, and that only its id is left to free.
	abandoned bool
}

func keep(p *message.Publication) *kept {
	k := &kept{Publication: *p}
	k.Topic, k.Call.Stream = strings.Clone(p.Topic), strings.Clone(p.Call.Stream)
	k.Payload, k.Props = bytes.Clone(p.Payload), bytes.Clone(p.Props)
	return k
}

func (k *kept) size() int { return len(k.Topic) + len(k.Payload) + len(k.Props) }

// enter records a new flight.
func (l *publishState) enter(id uint16, k *kept) {
	l.dirty, l.keptBytes = true, l.keptBytes+k.size()
	if k.Call.N != 0 {
		l.calls[k.Call], l.cursors[k.Call.Stream] = id, k.Call
	}
}

// removeFlight records the end of a flight, with its rejection if it has one.
func (l *publishState) removeFlight(k *kept, rejection error) {
	l.dirty, l.keptBytes = true, l.keptBytes-k.size()
	delete(l.calls, k.Call)
	if rejection != nil && k.Call.N != 0 {
		l.refusals[k.Call] = rejection.Error()
	}
}

func appendCall(dst []byte, id message.CallID) []byte {
	return wire.AppendUint(wire.AppendUint(wire.AppendString(dst, id.Stream), id.Run), id.N)
}

func readCall(r *wire.Reader) message.CallID {
	return message.CallID{Stream: strings.Clone(r.String()), Run: r.Uint(), N: r.Uint()}
}

// commit makes the state durable if it has changed. Only the sender calls it,
// or the session between links.
func (o *outbound) commit(ctx context.Context) error {
	mu := &o.s.mu
	mu.Lock()
	defer mu.Unlock()
	if !o.dirty || o.log == nil {
		o.dirty = false
		return nil
	}
	seq := o.log.Extent().Next
	record, added, oldest := o.record(seq)
	o.dirty = false

	mu.Unlock()
	err := log.Insist(ctx, o.log, log.Entry{Data: record, Urgent: true}, func(err error) {
		mu.Lock()
		defer mu.Unlock()
		o.failure = err
	})
	mu.Lock()

	if err != nil {
		o.dirty = true
		return fmt.Errorf("storing the session: %w", err)
	}
	for _, k := range added {
		k.seq = seq
	}
	o.log.Trim(oldest)
	return nil
}

// record makes record seq, and says which is the oldest that it depends on.
func (o *outbound) record(seq uint64) (record []byte, added []*kept, oldest uint64) {
	var flying, released mqtt.IDSet
	oldest = seq
	for id, f := range o.window.All() {
		k := f.Value.kept
		if k == nil {
			continue
		}
		flying.Add(id)
		if f.Awaits == mqtt.PUBCOMP {
			released.Add(id)
		}
		if k.seq != 0 {
			oldest = min(oldest, k.seq)
			continue
		}
		packet := packetOf(&k.Publication)
		record = packet.Message.Append(appendCall(wire.AppendUint(record, uint64(id)), k.Call))
		added = append(added, k)
	}
	record = released.Append(flying.Append(append(record, 0)))
	record = wire.AppendString(wire.AppendString(record, o.clientID), o.broker)
	record = wire.AppendUint(record, uint64(len(o.cursors)))
	for _, cursor := range o.cursors {
		record = appendCall(record, cursor)
	}
	record = wire.AppendUint(record, uint64(len(o.refusals)))
	for call, reason := range o.refusals {
		record = wire.AppendString(appendCall(record, call), reason)
	}
	if !o.unknownIDs.possible {
		record = append(record, o.completeMark()...)
	}
	return record, added, oldest
}

// Cursor gives the last call of a stream that was sent at QoS 2. It needs no
// link, but the connection must have begun to run.
func (c *Connection) Cursor(_ context.Context, stream string) (message.CallID, error) {
	s := c.main
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.out.log != nil && !s.out.loaded {
		return message.CallID{}, s.problem
	}
	return s.out.cursors[stream], nil
}

// stored is a flight that was read from the log, with its place there.
type stored struct {
	id    uint16
	place int
	kept  *kept
}

// load reads the log, the first time that it is called.
func (o *outbound) load(ctx context.Context) error {
	if o.open != nil && o.log == nil {
		opened, err := o.open(ctx)
		if err != nil {
			return fmt.Errorf("reading the stored session: %w", err)
		}
		o.s.mu.Lock()
		o.log = opened
		o.s.mu.Unlock()
	}
	if o.loaded || o.log == nil {
		return nil
	}
	flights := map[uint16]stored{}
	var state wire.Reader
	extent := o.log.Extent()
	for next, place := extent.First, 0; next < extent.Next; {
		records, err := o.log.Read(ctx, next, 1<<20)
		if err == nil && len(records) == 0 {
			err = wire.ErrDamaged
		}
		if err != nil {
			return fmt.Errorf("reading the stored session: %w", err)
		}
		for _, record := range records {
			state, next = wire.NewReader(record.Data), record.Seq+1
			for id := uint16(state.Uint()); id != 0; id = uint16(state.Uint()) {
				var m message.Message
				call := readCall(&state)
				m.Read(&state)
				k := keep(&message.Publication{Topic: m.Topic, Payload: m.Payload, Props: m.Props, QoS: 2, Retain: m.Retained, Call: call})
				k.seq, place = record.Seq, place+1
				flights[id] = stored{id, place, k}
			}
		}
	}
	if extent.Next > 1 {
		if err := o.restore(&state, flights); err != nil {
			return fmt.Errorf("reading the stored session: %w", err)
		}
	}
	o.s.mu.Lock()
	defer o.s.mu.Unlock()
	o.loaded = true
	return nil
}

// restore takes the state of the last record, and the flights that it names.
func (o *outbound) restore(state *wire.Reader, flights map[uint16]stored) error {
	var flying, released mqtt.IDSet
	flying.Read(state)
	released.Read(state)
	o.s.mu.Lock()
	defer o.s.mu.Unlock()
	o.clientID, o.broker = strings.Clone(state.String()), strings.Clone(state.String())
	for range state.Count() {
		cursor := readCall(state)
		o.cursors[cursor.Stream] = cursor
	}
	for range state.Count() {
		call := readCall(state)
		o.refusals[call] = strings.Clone(state.String())
	}
	o.unknownIDs.possible = !bytes.Equal(state.Rest(), o.completeMark())
	maps.DeleteFunc(flights, func(id uint16, _ stored) bool { return !flying.Has(id) })
	if state.Err() != nil || len(flights) != flying.Len() {
		return wire.ErrDamaged
	}
	for _, f := range slices.SortedFunc(maps.Values(flights), func(a, b stored) int { return cmp.Compare(a.place, b.place) }) {
		awaits := mqtt.PUBREC
		if released.Has(f.id) {
			awaits = mqtt.PUBCOMP
		}
		o.window.Restore(f.id, awaits, flight{kept: f.kept})
		o.keptBytes += f.kept.size()
		if f.kept.Call.N != 0 && o.refusals[f.kept.Call] == "" {
			o.calls[f.kept.Call] = f.id
		}
	}
	return nil
}
