// Package message owns what travels through Sluice: the message that arrives,
// the call that a service gets, the publication that goes out, and the report
// of what became of them. It also owns their stored form.
//
// Decoded strings and slices point into the record that they came from, which
// is never changed. Whoever keeps one for long clones it, to free the record.
package message

import (
	"time"
	"unicode/utf8"

	"sluice/internal/wire"
)

// Message is one MQTT application message, as it arrived.
type Message struct {
	Topic   string
	Payload []byte
	// Props holds the MQTT 5 properties in wire form, without their length.
	Props []byte
	// Size is set only when the payload was above limits.message. It is the
	// true size, and Payload holds just the first bytes.
	Size      int
	QoS       byte
	Retained  bool
	Duplicate bool
	// Resumed means that it came on a session that its sender had kept over a
	// disconnection, and so may have been queued there.
	Resumed bool
	// Replayed means that it comes from a dead letter. The mark stays with it in a
	// buffer, so that no call that it leads to writes to equipment.
	Replayed bool
	// Queued is how long before its arrival it may have been sent: the time since
	// the disconnection, if it came before the resumed session's first lull. It is
	// stored once for a journal record, and Sealed.Next sets it.
	Queued time.Duration
	// Caused is set for an event: the time of its first cause, in Unix nanoseconds.
	Caused int64
}

const (
	qosBits      = 0x03
	retainedBit  = 0x04
	duplicateBit = 0x08
	propsBit     = 0x10
	sizeBit      = 0x20
	resumedBit   = 0x40
	replayedBit  = 0x80
)

// Append adds the stored form of m to dst.
func (m *Message) Append(dst []byte) []byte {
	return m.appendTail(append(m.appendHead(dst), m.Payload...))
}

// appendHead appends what comes before the payload's bytes.
func (m *Message) appendHead(dst []byte) []byte {
	flags := m.QoS & qosBits
	if m.Retained {
		flags |= retainedBit
	}
	if m.Duplicate {
		flags |= duplicateBit
	}
	if m.Resumed {
		flags |= resumedBit
	}
	if m.Replayed {
		flags |= replayedBit
	}
	if len(m.Props) > 0 {
		flags |= propsBit
	}
	if m.Size > 0 || m.Caused != 0 {
		flags |= sizeBit
	}
	dst = append(dst, flags)
	dst = wire.AppendString(dst, m.Topic)
	return wire.AppendUint(dst, uint64(len(m.Payload)))
}

// appendTail appends what comes after the payload.
func (m *Message) appendTail(dst []byte) []byte {
	if len(m.Props) > 0 {
		dst = wire.AppendBytes(dst, m.Props)
	}
	if m.Caused != 0 {
		// The flags are all taken, so a size of 0 announces the time.
		dst = wire.AppendInt(wire.AppendUint(dst, 0), m.Caused)
	}
	if m.Size > 0 || m.Caused != 0 {
		dst = wire.AppendUint(dst, uint64(m.Size))
	}
	return dst
}

// Read sets m from the stored form that is next in r.
func (m *Message) Read(r *wire.Reader) {
	flags := r.Byte()
	m.QoS = flags & qosBits
	m.Retained = flags&retainedBit != 0
	m.Duplicate = flags&duplicateBit != 0
	m.Resumed, m.Queued = flags&resumedBit != 0, 0
	m.Replayed = flags&replayedBit != 0
	m.Topic = r.String()
	m.Payload = r.Bytes()
	m.Props, m.Size, m.Caused = nil, 0, 0
	if flags&propsBit != 0 {
		m.Props = r.Bytes()
	}
	if flags&sizeBit != 0 {
		m.Size = int(r.Uint())
		if m.Size == 0 {
			m.Caused = r.Int()
			m.Size = int(r.Uint())
		}
	}
}

// Cut gives m with at most limit bytes of its payload, to be shown. Text stays
// text, since no character is split.
func (m *Message) Cut(limit int) Message {
	cut := *m
	if len(m.Payload) > limit {
		end := limit
		for end > max(0, limit-utf8.UTFMax) && !utf8.RuneStart(m.Payload[end]) {
			end--
		}
		cut.Size, cut.Payload = max(m.Size, len(m.Payload)), m.Payload[:end]
	}
	return cut
}
