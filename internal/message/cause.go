package message

import "sluice/internal/wire"

// Cause is what an event inherits from the message that led to it. The rules for commands
// to equipment then hold however many points, replies and triggers lie between the two.
type Cause struct {
	// Time is when the first message was made, in Unix nanoseconds, or 0 if it is not known.
	Time               int64
	Retained, Replayed bool
}

// Cause is what the events of the call's effects inherit.
func (c *Call) Cause() Cause {
	return Cause{Time: c.Caused(), Retained: c.Message.Retained, Replayed: c.Message.Replayed}
}

// Inherit marks an event as an effect of cause.
func (m *Message) Inherit(cause Cause) {
	m.Caused, m.Retained, m.Replayed = cause.Time, cause.Retained, cause.Replayed
}

// Append adds c to dst, for another node.
func (c Cause) Append(dst []byte) []byte {
	var flags byte
	if c.Retained {
		flags |= retainedBit
	}
	if c.Replayed {
		flags |= replayedBit
	}
	return wire.AppendInt(append(dst, flags), c.Time)
}

// Read sets c from what Append wrote.
func (c *Cause) Read(r *wire.Reader) {
	flags := r.Byte()
	*c = Cause{Time: r.Int(), Retained: flags&retainedBit != 0, Replayed: flags&replayedBit != 0}
}

// RetainedOrReplayed reports whether a message in stored form is either.
func RetainedOrReplayed(stored []byte) bool { return stored[0]&(retainedBit|replayedBit) != 0 }

// MarkReplayed sets Replayed in a message's stored form.
func MarkReplayed(stored []byte) { stored[0] |= replayedBit }
