// Package buffer owns a trigger's `buffer` stage: it collects messages under a
// key until a count, a wait or the clock closes the buffer, and reduces them to
// one result. It does no I/O and is handed its time.
package buffer

import (
	"encoding/binary"
	"fmt"
	"time"

	"sluice/internal/expression"
	"sluice/internal/message"
	"sluice/internal/trigger/keyed"
	"sluice/internal/value"
)

// MaxListed is the most messages in a buffer that forwards all. The limit on
// bytes alone would let tiny values make a list too long to read again.
const MaxListed = 1_000_000

// Result is a closed buffer. It is valid only during the call that gives it.
type Result struct {
	Key, Value value.Value
	Count      int
	// Reason is size, wait, clock, late, early, edit or limit.
	Reason string
	// Opened is the start of the window, or else the arrival of the first message.
	Opened int64
	// Note is that of the last message.
	Note []byte
}

// buffer is one open buffer. In the usual case of one field and a short note it
// is a single piece of memory, which matters with many keys.
type buffer struct {
	count  int
	fields []field
	note   []byte
	size   int
	single [1]field
	short  [22]byte
	// stored means that the store has the parts that never change.
	stored bool

	key    []byte // the value, in stored form
	opened int64
	// age is at the Steady time of the first message, and closing at the Wall
	// time at which the window closes.
	age, closing keyed.Timer
}

type entry = keyed.Entry[buffer]

// Counts says what a Stage holds and what it has done.
type Counts struct {
	// Held is the number of messages in open buffers.
	Held int
	// Discarded counts the messages dropped by `others` or `on_edit`.
	Discarded uint64
	// Limited counts the buffers that a limit closed early.
	Limited uint64
}

// Stage holds the open buffers of one trigger.
type Stage struct {
	config *Config
	shape  Shape
	limits keyed.Limits
	note   keyed.Note
	give   func(*Result)

	table         keyed.Table[buffer]
	ages, windows keyed.Queue[buffer]
	cuts          windows
	// patience is the longest that a buffer stays open, or 0.
	patience time.Duration
	bytes    int
	counts   Counts

	collected    []value.Value
	key, scratch []byte
	result       Result
}

// New makes the stage of a checked config. It calls give with each result.
func New(c *Config, limits keyed.Limits, note keyed.Note, give func(*Result)) *Stage {
	s := &Stage{
		config: c, shape: c.shape, limits: limits, note: note, give: give,
		cuts: windows{every: int64(c.Every), zone: c.zone}, patience: c.Wait,
		collected: make([]value.Value, len(c.fields)),
	}
	// A window far in the future, from a device's clock or a step of ours, must
	// not hold its messages until then.
	if limit := 2*c.Every + c.Grace; c.Every > 0 && (c.Wait == 0 || limit < c.Wait) {
		s.patience = limit
	}
	return s
}

// Former makes a stage that can only Read buffers of an earlier config, and End.
func Former(shape Shape, give func(*Result)) *Stage { return &Stage{shape: shape, give: give} }

// Counts gives the present counts.
func (s *Stage) Counts() Counts { return s.counts }

// Add collects the message in scope. After an error nothing has changed.
func (s *Stage) Add(scope *expression.Scope, now message.Stamp) error {
	c := s.config
	key, err := s.evaluate(scope)
	if err != nil {
		return err
	}
	s.key = key.AppendKey(s.key[:0])
	opened, closes := now.Wall, int64(0)
	if c.Every > 0 {
		opened, closes = s.cuts.around(scope.Time)
		closes += int64(c.Grace)
		s.key = binary.BigEndian.AppendUint64(s.key, uint64(opened))
	}
	e := s.table.Get(s.key)
	early, err := s.inspect(scope, e)
	switch {
	case err != nil:
		return err
	case early:
		if e != nil {
			s.end(e, "early", c.Early.Others == "discard")
		}
		s.alone(key, opened, "early")
		return nil
	case c.Every > 0 && closes <= now.Wall:
		s.alone(key, opened, "late")
		return nil
	case e == nil:
		e = s.table.Add(string(s.key))
		e.State.open(&s.shape, key.Append(nil), opened)
		s.ages.Set(e, &e.State.age, now.Steady)
		if c.Every > 0 {
			s.windows.Set(e, &e.State.closing, closes)
		}
	}
	s.collect(&e.State, key)
	s.counts.Held++
	s.measure(e)
	s.table.Touch(e)
	if e.State.count == c.Size {
		s.end(e, "size", false)
	} else if e.State.count == s.limits.Listed && s.shape.has(all) {
		s.counts.Limited++
		s.end(e, "limit", false)
	}
	for s.table.Len() > s.limits.Keys || s.bytes > s.limits.Bytes {
		s.counts.Limited++
		s.end(s.ages.First(), "limit", false)
	}
	return nil
}

// evaluate gives the message's key, and sets s.collected.
func (s *Stage) evaluate(scope *expression.Scope) (key value.Value, err error) {
	if s.config.by != nil {
		if key, err = s.config.by.Eval(scope); err != nil {
			return key, fmt.Errorf("by: %w", err)
		}
	}
	for i, p := range s.config.fields {
		if p == nil {
			s.collected[i] = scope.Value
		} else if s.collected[i], err = p.Eval(scope); err != nil {
			return key, s.inField(i, err)
		}
	}
	return key, nil
}

// inspect says whether s.collected is fit for e, which may be nil, and whether
// it goes out early.
func (s *Stage) inspect(scope *expression.Scope, e *entry) (early bool, err error) {
	nth := 1
	for i, v := range s.collected {
		var f *field
		if e != nil {
			f, nth = &e.State.fields[i], e.State.count+1
		}
		if err := f.accept(&s.shape, v); err != nil {
			return false, s.inField(i, err)
		}
	}
	if s.config.Early == nil {
		return false, nil
	}
	return s.config.Early.matches(scope, s.collected, nth, &s.scratch)
}

func (s *Stage) inField(i int, err error) error {
	if len(s.shape.fields) > 0 {
		return fmt.Errorf("of.%s: %w", s.shape.fields[i], err)
	}
	return fmt.Errorf("of: %w", err)
}

func (b *buffer) open(shape *Shape, key []byte, opened int64) {
	b.key, b.opened, b.note, b.fields = key, opened, b.short[:0], b.single[:]
	if len(shape.fields) > 1 {
		b.fields = make([]field, len(shape.fields))
	}
}

func (s *Stage) collect(b *buffer, key value.Value) {
	for i, v := range s.collected {
		b.fields[i].add(&s.shape, v)
	}
	b.count++
	b.note = s.note(keyed.Reuse(b.note), key)
}

// measure brings the count of bytes up to date with e.
func (s *Stage) measure(e *entry) {
	b := &e.State
	size := 2*len(e.Key) + len(b.note) // the key is held in two forms
	for i := range b.fields {
		size += b.fields[i].size() + len(s.shape.delimiter)*b.count
	}
	s.bytes, b.size = s.bytes+size-b.size, size
}

// alone gives the message in hand as a buffer of one.
func (s *Stage) alone(key value.Value, opened int64, reason string) {
	var b buffer
	b.open(&s.shape, key.Append(nil), opened)
	s.collect(&b, key)
	s.close(&b, reason)
}

// end takes an open buffer out, and gives or discards it.
func (s *Stage) end(e *entry, reason string, discard bool) {
	s.release(e)
	s.table.Remove(e)
	if discard {
		s.counts.Discarded += uint64(e.State.count)
	} else {
		s.close(&e.State, reason)
	}
}

func (s *Stage) release(e *entry) {
	s.ages.Stop(&e.State.age)
	s.windows.Stop(&e.State.closing)
	s.bytes -= e.State.size
	s.counts.Held -= e.State.count
}

func (s *Stage) close(b *buffer, reason string) {
	s.result = Result{Key: keyed.Value(b.key), Count: b.count, Reason: reason, Opened: b.opened, Note: b.note}
	if len(s.shape.fields) == 0 {
		s.result.Value = b.fields[0].result(&s.shape)
	} else {
		results := make([]value.Field, len(b.fields))
		for i, name := range s.shape.fields {
			results[i] = value.Field{Name: name, Value: b.fields[i].result(&s.shape)}
		}
		s.result.Value = value.Object(results)
	}
	s.give(&s.result)
	s.result = Result{}
}

// End gives or discards every open buffer, oldest first.
func (s *Stage) End(reason string, discard bool) {
	for e := s.ages.First(); e != nil; e = s.ages.First() {
		s.end(e, reason, discard)
	}
}

// Wait is the time from now until a buffer is due, which is negative if one is
// overdue, or keyed.Never.
func (s *Stage) Wait(now message.Stamp) int64 {
	return min(s.byWindow(s.windows.First(), now), s.byAge(s.ages.First(), now))
}

// Fire closes the buffer that Wait(now) spoke of.
func (s *Stage) Fire(now message.Stamp) {
	window, oldest := s.windows.First(), s.ages.First()
	switch {
	case s.byWindow(window, now) <= s.byAge(oldest, now):
		s.end(window, "clock", false)
	case s.patience == s.config.Wait:
		s.end(oldest, "wait", false)
	default:
		s.end(oldest, "clock", false)
	}
}

func (s *Stage) byWindow(e *entry, now message.Stamp) int64 {
	if e == nil || !e.State.closing.Running() {
		return keyed.Never
	}
	return e.State.closing.At - now.Wall
}

func (s *Stage) byAge(e *entry, now message.Stamp) int64 {
	if e == nil || s.patience == 0 {
		return keyed.Never
	}
	return e.State.age.At + int64(s.patience) - now.Steady
}

// Open describes an open buffer.
type Open struct {
	Key   value.Value `json:"key"`
	Count int         `json:"count"`
	// Size is the count at which it closes, or 0.
	Size   int       `json:"size,omitempty"`
	Bytes  int       `json:"bytes"`
	Opened time.Time `json:"opened"`
	// SecondsLeft is the time until it closes, or nil if only its size closes it.
	SecondsLeft *float64 `json:"seconds_left"`
}

// Open lists the oldest open buffers.
func (s *Stage) Open(limit int, now message.Stamp) []Open {
	list := []Open{}
	for _, e := range s.ages.Earliest(limit) {
		b := &e.State
		open := Open{Key: keyed.Value(b.key).Clone(), Count: b.count, Size: s.config.Size, Bytes: b.size, Opened: time.Unix(0, b.opened).UTC()}
		if wait := min(s.byWindow(e, now), s.byAge(e, now)); wait != keyed.Never {
			open.SecondsLeft = new(time.Duration(max(wait, 0)).Seconds())
		}
		list = append(list, open)
	}
	return list
}
