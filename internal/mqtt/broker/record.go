package broker

import (
	"cmp"
	"strconv"
	"time"

	"sluice/internal/message"
	"sluice/internal/wire"
)

// record is the stored form of a session, as one round writes it.
type record struct {
	session *session
	// setup is nil if it has not changed. Both are nil for a session with no row,
	// which only has finished parts to remove.
	setup, progress []byte
	oldest, done    uint64
	trim            bool
}

func (s *session) record() record {
	r := record{session: s, oldest: s.window.oldest, done: s.done, trim: s.done != s.savedDone}
	if s.kept() {
		if s.edited {
			r.setup = s.appendSetup(nil)
		}
		r.progress, s.recorded, s.edited = s.appendProgress(nil), true, false
	}
	return r
}

// appendSetup adds what changes when a client connects, subscribes or leaves.
func (s *session) appendSetup(dst []byte) []byte {
	var left int64
	if !s.left.IsZero() {
		left = s.left.UnixMilli()
	}
	dst = wire.AppendString(wire.AppendString(wire.AppendString(dst, s.id), s.user), s.label)
	dst = wire.AppendInt(wire.AppendUint(dst, uint64(s.expiry)), left)
	dst = wire.AppendUint(dst, uint64(len(s.subscriptions)))
	for _, sub := range s.subscriptions {
		dst = wire.AppendUint(append(wire.AppendString(dst, sub.Filter), sub.Options()), uint64(sub.id))
	}
	if s.will != nil || s.lastingWill != nil {
		dst = appendWill(dst, s.will)
	}
	if s.lastingWill != nil {
		dst = appendWill(dst, s.lastingWill)
	}
	return dst
}

// appendWill adds a message with no topic for nil.
func appendWill(dst []byte, will *message.Publication) []byte {
	m := messageOf(cmp.Or(will, &message.Publication{}))
	return m.Append(dst)
}

// readWill gives nil at the end of the record too.
func readWill(r *wire.Reader) *message.Publication {
	var m message.Message
	if r.Len() > 0 {
		m.Read(r)
	}
	if m.Topic == "" {
		return nil
	}
	return &message.Publication{Topic: m.Topic, Payload: m.Payload, Props: m.Props, QoS: m.QoS, Retain: m.Retained}
}

// appendProgress adds what changes as messages pass.
func (s *session) appendProgress(dst []byte) []byte {
	for _, n := range []uint64{s.done, s.base, s.maybeSent, s.window.oldest, uint64(len(s.window.awaiting))} {
		dst = wire.AppendUint(dst, n)
	}
	for _, awaits := range s.window.awaiting {
		dst = append(dst, byte(awaits))
	}
	dst = wire.AppendUint(s.unreleased.Append(dst), s.dropped)
	for _, r := range s.replays {
		dst = wire.AppendString(wire.AppendString(dst, r.Filter), r.from)
	}
	return dst
}

// restore brings back a session from its row. last is its newest stored batch.
func (ss *sessions) restore(key int64, setup, progress []byte, last uint64) (*session, error) {
	b := ss.broker
	r := wire.NewReader(progress)
	s := &session{key: key, recorded: true}
	s.done, s.base, s.maybeSent, s.window.oldest = r.Uint(), r.Uint(), r.Uint(), r.Uint()
	for _, awaits := range r.Bytes() {
		s.window.awaiting = append(s.window.awaiting, awaited(awaits))
	}
	s.unreleased.Read(&r)
	// In format 1, the record ends here.
	if r.Len() > 0 {
		s.dropped = r.Uint()
	}
	replays := map[string]string{}
	for r.Len() > 0 && r.Err() == nil {
		filter := r.String()
		replays[filter] = r.String()
	}
	if r.Err() != nil {
		return nil, r.Err()
	}
	s.savedOldest, s.savedDone, s.last = s.window.oldest, s.done, max(last, s.done)
	b.memory.rewind(s)

	r = wire.NewReader(setup)
	s.id, s.user, s.label, s.expiry = r.String(), r.String(), r.String(), uint32(r.Uint())
	left := r.Int()
	for range r.Count() {
		sub := &subscription{session: s}
		sub.Filter = r.String()
		sub.SetOptions(r.Byte())
		sub.id = uint32(r.Uint())
		b.router.subscribe(sub)
		if from, unfinished := replays[sub.Filter]; unfinished {
			b.replays.start(sub, from)
		}
	}
	s.will = readWill(&r)
	s.lastingWill = readWill(&r)
	// A session that never left was connected at a crash. Nobody knows when that
	// was, or how much of its queue had gone out.
	s.left, s.edited = time.Unix(0, b.clock.Correct(time.UnixMilli(left).UnixNano())), left == 0
	if s.edited {
		s.left, s.maybeSent = time.Now(), s.last
	}
	ss.byID[s.id] = s
	return s, r.Err()
}

// quoted is a client id as logs show it.
func quoted(id string) string {
	const most = 64
	if len(id) > most {
		id = id[:most] + "…"
	}
	return strconv.Quote(id)
}
