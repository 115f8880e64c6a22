package message

import (
	"strconv"
	"time"

	"sluice/internal/wire"
)

// CallID names a call for ever, and orders the calls of a run.
type CallID struct {
	// Stream is the outbox that holds the call: its trigger's name, and its
	// partition if there are several.
	Stream string
	// Run is drawn at random whenever a trigger starts, so the calls of a new
	// or restored store never look like ones that a service has had.
	Run uint64
	// N rises within a run. It is 0 for what never became a call.
	N uint64
}

// Append adds the id as users see it to dst.
func (id CallID) Append(dst []byte) []byte {
	dst = append(strconv.AppendUint(dst, id.Run, 36), '-')
	return strconv.AppendUint(dst, id.N, 10)
}

func (id CallID) String() string { return string(id.Append(nil)) }

// Covers reports whether a service whose cursor is at id has had call. One
// cursor for each stream is enough: delivery commits its progress before it
// hands over the first call of another run.
func (id CallID) Covers(call CallID) bool {
	return id.Run == call.Run && call.N <= id.N && id.Stream == call.Stream
}

// Form says how a Datum holds its value.
type Form byte

// The forms of a Datum. Their numbers are stored.
const (
	JSON   Form = iota // compact JSON, for all that is neither text nor bytes
	Text               // a string, as it is
	Bytes              // bytes, as they are
	Failed             // no value: Data is the error of the expression
)

// Datum is the result of an expression, fixed for delivery.
type Datum struct {
	Form Form
	Data []byte
}

// Placeholder is the result of one of a service's expressions, such as a {{ … }} in
// its URL. Only results are stored, under the expression's source, so the
// addresses and credentials around them are read at delivery.
type Placeholder struct {
	Source string
	Datum
}

// Call is what a service gets, and what a dead letter keeps.
type Call struct {
	ID CallID
	// Time is when the call's cause arrived or fell due, in Unix nanoseconds.
	Time int64
	// Age is how old the cause already was at Time, as when its message had waited
	// in the broker. It matters only on the way to equipment.
	Age time.Duration
	// Inherited means that the call already waited when its delivery began, so that its
	// service may have had it before a crash. It is not stored.
	Inherited bool
	// Key is what order holds within: a buffer's key, or else the topic.
	Key string
	// Value is the result of the trigger's last stage.
	Value Datum
	// Unchanged means that no stage reshaped the message.
	Unchanged bool
	// Placeholders has the results for all of the trigger's services, sorted by Source.
	Placeholders []Placeholder
	// Message is the one that caused the call, or a buffer's last.
	Message Message
	// Resume is the trigger's own record of how to make this call again from
	// Message when a dead letter is replayed.
	Resume []byte
}

// Caused is the time from which a command's age counts, in Unix nanoseconds.
func (c *Call) Caused() int64 { return c.Time - int64(c.Age) }

// Body is what a service sends that takes bytes: the payload if no stage
// reshaped it, else bytes and strings as they are and the rest as JSON.
func (c *Call) Body() []byte {
	if c.Unchanged {
		return c.Message.Payload
	}
	return c.Value.Data
}

// Placeholder finds the result of the expression with this source. It is missing if
// the service was edited after the call was made.
func (c *Call) Placeholder(source string) (Datum, bool) {
	placeholders := c.Placeholders
	for len(placeholders) > 8 { // a service that sets a thousand points asks a thousand times
		if half := len(placeholders) / 2; source < placeholders[half].Source {
			placeholders = placeholders[:half]
		} else {
			placeholders = placeholders[half:]
		}
	}
	for i := range placeholders {
		if placeholders[i].Source == source {
			return placeholders[i].Datum, true
		}
	}
	return Datum{}, false
}

const (
	formBits        = 0x03
	unchangedBit    = 0x04
	keyBit          = 0x08
	valueBit        = 0x10
	placeholdersBit = 0x20
	resumeBit       = 0x40
	againBit        = 0x80
)

// Append adds the stored form of c to dst. It leaves out the id, which follows
// from the call's place in its record, and stores the time relative to base.
// With again it also leaves out the message, which is that of the call before.
func (c *Call) Append(dst []byte, base int64, again bool) []byte {
	at := len(dst)
	flags := byte(c.Value.Form)
	if c.Unchanged {
		flags |= unchangedBit
	}
	dst = wire.AppendInt(append(dst, 0), c.Time-base)
	if again {
		flags |= againBit
	} else {
		dst = c.Message.Append(dst)
	}
	if c.Key != c.Message.Topic {
		flags |= keyBit
		dst = wire.AppendString(dst, c.Key)
	}
	if string(c.Value.Data) != string(c.Message.Payload) {
		flags |= valueBit
		dst = wire.AppendBytes(dst, c.Value.Data)
	}
	if c.Age > 0 {
		// The flags are all taken, so a count of no placeholders announces the age.
		dst = wire.AppendUint(wire.AppendUint(dst, 0), uint64(c.Age))
	}
	if len(c.Placeholders) > 0 || c.Age > 0 {
		flags |= placeholdersBit
		dst = wire.AppendUint(dst, uint64(len(c.Placeholders)))
		for _, h := range c.Placeholders {
			dst = wire.AppendBytes(append(wire.AppendString(dst, h.Source), byte(h.Form)), h.Data)
		}
	}
	if len(c.Resume) > 0 {
		flags |= resumeBit
		dst = wire.AppendBytes(dst, c.Resume)
	}
	dst[at] = flags
	return dst
}

// Read sets all of c but its id from the stored form that is next in r, given
// the message of the call before. It reuses the memory of c.Placeholders.
func (c *Call) Read(r *wire.Reader, base int64, before *Message) {
	flags := r.Byte()
	c.Unchanged = flags&unchangedBit != 0
	c.Time = base + r.Int()
	if flags&againBit != 0 {
		c.Message = *before
	} else {
		c.Message.Read(r)
	}
	c.Key = c.Message.Topic
	if flags&keyBit != 0 {
		c.Key = r.String()
	}
	c.Value = Datum{Form: Form(flags & formBits), Data: c.Message.Payload}
	if flags&valueBit != 0 {
		c.Value.Data = r.Bytes()
	}
	c.Placeholders, c.Resume, c.Age, c.Inherited = c.Placeholders[:0], nil, 0, false
	if flags&placeholdersBit != 0 {
		count := r.Count()
		if count == 0 {
			c.Age = time.Duration(r.Uint())
			count = r.Count()
		}
		for range count {
			c.Placeholders = append(c.Placeholders, Placeholder{Source: r.String(), Datum: Datum{Form: Form(r.Byte()), Data: r.Bytes()}})
		}
	}
	if flags&resumeBit != 0 {
		c.Resume = r.Bytes()
	}
}

// Marshal gives the stored form of a call that stands alone, with its id.
func (c *Call) Marshal() []byte {
	dst := wire.AppendString(nil, c.ID.Stream)
	return c.Append(wire.AppendUint(wire.AppendUint(dst, c.ID.Run), c.ID.N), 0, false)
}

// Unmarshal sets c from what Marshal gave.
func (c *Call) Unmarshal(data []byte) error {
	r := wire.NewReader(data)
	c.ID = CallID{Stream: r.String(), Run: r.Uint(), N: r.Uint()}
	c.Read(&r, 0, &Message{})
	return r.Err()
}
