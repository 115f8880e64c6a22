package expression

import (
	"strings"
	"time"

	"sluice/internal/format"
	"sluice/internal/message"
	"sluice/internal/value"
)

// Scope holds what expressions read. Its zero value is ready. It belongs to one
// goroutine, which sets the fields that change and evaluates again.
type Scope struct {
	// Message gives payload, topic, props and the like. It may be nil.
	Message *message.Message
	// Value is the variable `value`.
	Value value.Value
	// Now is what now() gives and Time is the variable `time`, in Unix
	// nanoseconds.
	Now, Time int64

	// Parent and Index are set after `each`.
	Parent value.Value
	Index  int
	// Result is set after a buffer or a watch.
	Result
	// State has the variables of the `state` stages that the message has passed.
	State []value.Field
	// ID is the call's.
	ID message.CallID
	// Own has the values of Options.Own, in the same order.
	Own []value.Value

	// DecimalComma makes number() read 18,5.
	DecimalComma bool
	// Decoding, if set, has the charset and compression by which `text` reads the payload.
	Decoding *format.Decoding
	// Points answers for `points.` and `devices.`. If it is nil, all are bad.
	Points Points
	// Topics answers for `topics.`. If it is nil, all are null.
	Topics Topics
	// Tables answers for `tables.`. If it is nil, all rows are null.
	Tables Tables
	// Pins replaces the chain steps that it names.
	Pins map[string]value.Value
	// Trace, if set, is told the value of each chain step.
	Trace func(step string, v value.Value, pinned bool)
	// Missing, if set, counts the fields that messages lack.
	Missing *Missing

	locals []value.Value // chain steps, let, and the # of each predicate
	args   []value.Value // a stack of the arguments of calls under way
	steps  int           // the cost of this evaluation so far
	spent  int64         // the cost of all before it
	extra  int           // what the input's size adds to MaxSteps, once it matters
	// err is the evaluation's first error. What fails gives null, which flows
	// through the operators above it, so only loops need look here.
	err      error
	patterns cache[pricedPattern]
	zones    cache[*time.Location]
}

// Result holds the variables that a buffer or a watch adds. Times are Unix
// nanoseconds, and 0 reads as null.
type Result struct {
	Key    value.Value
	Reason string
	// Last is the variable `message`: the value that the last message had.
	Last value.Value

	Count          int
	Opened, Closed int64

	Previous value.Value
	// Since is when the watched state began, and PreviousSince when the one before did.
	Since, PreviousSince int64
	Repeats              int
}

// Points is how expressions read data points and the modules of devices. The
// values that it gives must never change.
type Points interface {
	Point(name string) Reading
	Module(device, module string) Reading
}

// Topics is how expressions read the attributes of published topics.
type Topics interface {
	// Topic gives an object that never changes.
	Topic(name string) value.Value
}

// Reading is a point's attributes at one moment.
type Reading struct {
	Value value.Value
	// Quality is good, stale or bad.
	Quality string
	// Error and Unit read as null when they are empty.
	Error, Unit string
	// UpdateTime and ChangeTime are Unix nanoseconds; 0 reads as null.
	UpdateTime, ChangeTime int64
	// Setter is the trigger that set the value, and Displaced the last reading that came
	// from anyone else. They are kept only for a point that a trigger both sets and reads.
	Setter    string
	Displaced *Reading
	// Updates counts those of such a point, which tells apart two equal sets at one time.
	// It may fall at a restart.
	Updates uint64
}

// fail keeps the evaluation's first error.
func (s *Scope) fail(err error) value.Value {
	if s.err == nil {
		s.err = err
	}
	return value.Null()
}

// take gives the result of an operation, or keeps its error.
func (s *Scope) take(v value.Value, err error) value.Value {
	if err != nil {
		return s.fail(err)
	}
	return v
}

// cache keeps what is slow to load by name. It starts afresh when it is full,
// since the names may come from messages.
type cache[T any] map[string]T

func (c *cache[T]) get(name string, load func(string) (T, error)) (T, error) {
	const most = 256
	if found, ok := (*c)[name]; ok {
		return found, nil
	}
	name = strings.Clone(name)
	loaded, err := load(name)
	if err != nil {
		return loaded, err
	}
	if *c == nil || len(*c) == most {
		*c = cache[T]{}
	}
	(*c)[name] = loaded
	return loaded, nil
}

// Release drops the values that evaluations have left in s, so that they can be freed.
func (s *Scope) Release() {
	clear(s.locals)
	clear(s.args[:cap(s.args)])
}
