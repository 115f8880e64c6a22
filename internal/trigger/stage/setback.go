package stage

import (
	"time"

	"sluice/internal/wire"
)

const (
	// leastSetBack is the smallest step that SetBack looks for. A clock catches up with a smaller one by itself.
	leastSetBack = int64(time.Minute)
	// setBackProof is how long a key's messages must keep their distance from their arrival.
	setBackProof = int64(10 * time.Second)
)

// SetBack tells a sender's clock that was set back from old messages that come late. Stored
// messages come faster than they were made, or between present ones. The messages of a
// clock that was set back are all equally old when they arrive. The zero value suspects nothing,
// and a message that is in order resets it to that.
type SetBack struct {
	// age is how old the first of such messages was, or 0, and arrival is when it came.
	age, arrival int64
}

// Proves takes a message from before its key's latest time, and reports whether the
// key's time must start again from it.
func (b *SetBack) Proves(f *Frame, latest int64) bool {
	age := f.Arrival - f.Time
	switch {
	case f.Replaying():
	case b.age != 0 && max(age-b.age, b.age-age) <= Lull:
		return f.Arrival-b.arrival >= setBackProof
	case latest-f.Time > leastSetBack:
		*b = SetBack{age: age, arrival: f.Arrival}
	}
	return false
}

// Append adds b to dst in stored form.
func (b *SetBack) Append(dst []byte) []byte {
	return wire.AppendInt(wire.AppendInt(dst, b.age), b.arrival)
}

// Read reads what Append wrote.
func (b *SetBack) Read(r *wire.Reader) { b.age, b.arrival = r.Int(), r.Int() }
