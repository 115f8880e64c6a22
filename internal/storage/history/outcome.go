package history

import (
	"encoding/binary"
	"slices"

	"sluice/internal/message"
	"sluice/internal/wire"
)

// An outbox record lists what happened while it was made, in order. Each event is a
// number with one of these in its low bits, and a stage in the others. The stages are
// numbered as their names come in the record.
const (
	eventEnd    = iota // a message is done, and the stage is the last that it reached
	eventCall          // the record's next call is made
	eventResult        // the same for a call that comes from held messages; a group and a count follow
	eventHeld          // the stage holds the message; a group follows
	eventDead          // a dead letter is made; its error follows
	eventTimers        // what came before was caused by no message
	eventName          // a stage's name follows

	eventBits = 3
)

// longestError bounds what is kept of a dead letter's error.
const longestError = 400

// Recorder collects the events of one outbox record. The zero value is empty.
type Recorder struct {
	data  []byte
	names []string
	// open means that there are events since the last message or timer ended.
	open bool
}

func (r *Recorder) add(event uint64, stage string) {
	number := slices.Index(r.names, stage)
	if number < 0 {
		number, r.names = len(r.names), append(r.names, stage)
		r.data = wire.AppendString(append(r.data, eventName), stage)
	}
	r.data = wire.AppendUint(r.data, uint64(number)<<eventBits|event)
}

// Call records that a call was added to the record. source says which held messages it
// comes from, if any.
func (r *Recorder) Call(source message.Source) {
	r.open = true
	if source.Count == 0 {
		r.data = append(r.data, eventCall)
		return
	}
	r.data = wire.AppendUint(binary.BigEndian.AppendUint32(append(r.data, eventResult), source.Group), uint64(source.Count))
}

// Held records that a stage holds the present message in a group.
func (r *Recorder) Held(stage string, group uint32) {
	r.add(eventHeld, stage)
	r.data, r.open = binary.BigEndian.AppendUint32(r.data, group), true
}

// Dead records a dead letter.
func (r *Recorder) Dead(cause string) {
	r.data, r.open = wire.AppendString(append(r.data, eventDead), cause[:min(len(cause), longestError)]), true
}

// End records that the present message is done, at the last stage that it reached.
func (r *Recorder) End(stage string) {
	r.add(eventEnd, stage)
	r.open = false
}

// EndOther records that the events since the last message belong to none.
func (r *Recorder) EndOther() {
	if r.open {
		r.data, r.open = append(r.data, eventTimers), false
	}
}

// Size is the number of bytes held.
func (r *Recorder) Size() int { return len(r.data) }

// Take gives the events, which are valid until the next is recorded, and starts afresh.
func (r *Recorder) Take() []byte {
	events := r.data
	*r = Recorder{data: events[:0], names: r.names[:0]}
	return events
}

// happened is the events of one message.
type happened struct {
	stage, failure string
	// calls are the places in the record of those that it made itself.
	calls  []int
	groups []uint32
}

// result is a call that comes from held messages.
type result struct {
	place int
	message.Source
	// after counts the record's messages that were done or in hand when it was made.
	after int
}

// events is those of one record.
type events struct {
	messages []happened
	results  []result
}

func parseEvents(data []byte) (all events, err error) {
	var names []string
	var current happened
	calls, unclaimed := 0, 0
	r := wire.NewReader(data)
	group := func() uint32 { return binary.BigEndian.Uint32([]byte{r.Byte(), r.Byte(), r.Byte(), r.Byte()}) }
	for r.Len() > 0 {
		code := r.Uint()
		var stage string
		if number := code >> eventBits; number < uint64(len(names)) {
			stage = names[number]
		}
		switch code & (1<<eventBits - 1) {
		case eventName:
			names = append(names, r.String())
		case eventCall:
			current.calls = append(current.calls, calls)
			calls++
		case eventResult:
			all.results = append(all.results, result{calls, message.Source{Group: group(), Count: int(r.Uint())}, len(all.messages)})
			calls++
		case eventHeld:
			current.stage, current.groups = stage, append(current.groups, group())
		case eventDead:
			if cause := r.String(); current.failure == "" {
				current.failure = cause
			}
		case eventEnd:
			for i := range all.results[unclaimed:] {
				all.results[unclaimed+i].after++
			}
			if len(current.groups) == 0 {
				current.stage = stage
			}
			all.messages, current, unclaimed = append(all.messages, current), happened{}, len(all.results)
		case eventTimers:
			current, unclaimed = happened{}, len(all.results)
		default:
			return events{}, wire.ErrDamaged
		}
	}
	return all, r.Err()
}
