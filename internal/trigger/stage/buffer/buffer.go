// Package buffer owns the `buffer` stage. It collects messages under a key until a
// count, a wait or the clock closes the buffer, and reduces them to one result.
package buffer

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"

	"sluice/internal/expression"
	"sluice/internal/message"
	"sluice/internal/trigger/keyed"
	"sluice/internal/trigger/stage"
	"sluice/internal/value"
)

// maxListed is the most messages in a buffer that forwards all. The limit on
// bytes alone would let tiny values make a list too long to read again.
const maxListed = 1_000_000

// buffer is one open buffer. In the usual case of one field and few saved variables
// it is a single piece of memory, which matters with many keys.
type buffer struct {
	// count is its number of messages, of which an earlier result has covered given.
	count, given int
	fields       []field
	// saved has the variables of the last message, whose time after opened is latest.
	saved  []byte
	latest int64
	size   int
	single [1]field
	short  [22]byte
	// stored means that the store has the parts that never change.
	stored bool
	// again means that the window has had a result.
	again bool
	// group names the buffer in the history.
	group uint32

	key []byte // the value, in stored form
	// span is the window, or has only the arrival of the first message.
	span
	// age is at the Steady time of the first message, and closing at the Wall time at
	// which the window is over. A tracked window may stay open after that.
	age, closing keyed.Timer
	track        *trackEntry
}

type entry = keyed.Entry[buffer]

// Stage holds the open buffers.
type Stage struct {
	config *Config
	env    *stage.Env
	shape  *shape
	frame  *stage.Frame
	cuts   cuts

	table         keyed.Table[buffer]
	ages, windows keyed.Queue[buffer]
	tracks
	// patience is the longest that a buffer stays open, or 0.
	patience int64
	bytes    int
	held     int
	// storedAt is the time of the last state that was read.
	storedAt int64
	// discarded counts the messages that `others` or `on_edit` dropped, and limited the
	// buffers that a limit closed early.
	discarded, limited uint64

	// The fields below are scratch buffers, reused between messages.
	collected    []value.Value
	key, scratch []byte
	sequencer    sequencer
}

// New implements stage.Config.
func (c *Config) New(env *stage.Env) stage.Stage {
	s := &Stage{
		config: c, env: env, frame: env.NewFrame(), cuts: c.cuts, patience: int64(c.Wait), collected: make([]value.Value, len(c.fields)),
	}
	s.initTables()
	s.setShape(&c.shape)
	// After the system clock is set back, a window must not hold its messages until
	// the clock has caught up.
	if limit := 2*c.Every + c.Grace; c.Every > 0 && !c.shape.timed && (c.Wait == 0 || limit < c.Wait) {
		s.patience = int64(limit)
	}
	return s
}

func (s *Stage) setShape(shape *shape) { s.shape, s.sequencer.shape = shape, shape }

// Counts implements stage.Stateful.
func (s *Stage) Counts() stage.Counts {
	c := stage.Counts{Keys: max(s.table.Len(), s.keys.Len()), Buffered: uint64(s.held), Discarded: s.discarded, Forgotten: s.forgotten}
	if limits := s.env.Limits; s.limited > 0 {
		c.Notice = fmt.Sprintf("%s reached its limit of %v in all, or %d listed messages, and closed early; add or shorten wait, or use a `by` with fewer values",
			s.env.Name, limits, cmp.Or(limits.Listed, maxListed))
	} else if s.shed {
		c.Notice = fmt.Sprintf("%s reached its limit of %v for closed windows, so fewer of them can be amended; shorten amend, or use a `by` with fewer values",
			s.env.Name, limits)
	}
	return c
}

var errAmended = errors.New("this is an amended result, and the buffer cannot take back the one that it replaces; " +
	"collect the messages themselves in a trigger of its own, or filter amended results with where")

// Handle implements stage.Stage.
func (s *Stage) Handle(f *stage.Frame) {
	err := s.add(f)
	clear(s.collected)
	if err != nil {
		s.env.Fail(f, err)
	}
}

// add collects f. After an error it is in no buffer.
func (s *Stage) add(f *stage.Frame) error {
	key, err := s.evaluate(f)
	if err != nil {
		return err
	}
	s.key = key.AppendKey(s.key[:0])
	e, to, err := s.locate(f)
	if err != nil {
		return err
	}
	early, err := s.inspect(f, e, to)
	switch {
	case err != nil:
		return err
	case early:
		if e != nil && !e.State.again {
			s.end(e, "early", f.Caused, s.config.Early.Others == "discard")
		}
		s.alone(f, key, to, "early")
		return nil
	case e == nil && s.shape.windowed && !s.shape.tracked() && to.closed+int64(s.config.Grace) <= s.env.Now.Wall:
		// Without `time`, only a replayed dead letter comes after its window.
		s.alone(f, key, to, "late")
		return nil
	case e == nil:
		e = s.open(key.Append(nil), to.span, to.track)
	}
	s.collect(&e.State, f, key, to.at)
	s.held++
	s.changed(e)
	s.closeFull(e, f)
	return nil
}

// target is where a message belongs.
type target struct {
	span
	// at is the message's time, for ordering.
	at    int64
	track *trackEntry
}

// locate finds the window of the message, whose key is in s.key, and its buffer if that is open.
func (s *Stage) locate(f *stage.Frame) (*entry, target, error) {
	if s.shape.tracked() {
		return s.locateTracked(f)
	}
	if s.shape.windowed {
		to := target{span: s.cuts.around(f.Time)}
		to.at = to.opened
		return s.table.Get(binary.BigEndian.AppendUint64(s.key, uint64(to.opened))), to, nil
	}
	e, to := s.table.Get(s.key), target{span: span{opened: f.Arrival}}
	var latest int64
	if e != nil {
		to.opened, latest = e.State.opened, e.State.opened+e.State.latest
	}
	to.at = to.opened
	if s.shape.timed {
		to.at = f.Order(latest)
	}
	return e, to, nil
}

// evaluate gives the message's key, and sets s.collected.
func (s *Stage) evaluate(f *stage.Frame) (value.Value, error) {
	key, err := keyed.Key(s.config.by, &f.Scope)
	if err != nil {
		return key, err
	}
	if f.Reason == "amended" {
		return key, errAmended
	}
	for i, p := range s.config.fields {
		if p == nil {
			s.collected[i] = f.Value
		} else if s.collected[i], err = p.Eval(&f.Scope); err != nil {
			return key, s.inField(i, err)
		}
	}
	return key, nil
}

// inspect says whether s.collected is fit for e, which may be nil, and whether
// it goes out early.
func (s *Stage) inspect(f *stage.Frame, e *entry, to target) (early bool, err error) {
	nth := 1
	for i, v := range s.collected {
		var field *field
		if e != nil {
			field, nth = &e.State.fields[i], e.State.count+1
		}
		if err := field.accept(&s.shape.fields[i], v); err != nil {
			return false, s.inField(i, err)
		}
		if field != nil && field.series != nil && !v.IsNull() && !s.sequencer.fits(field.series, to.at-to.opened) {
			return false, fmt.Errorf("the message's time is %s, between readings that have been summed up already; raise grace above %v, or put a reorder stage before the buffer",
				stage.Stamp(to.at), s.config.Grace)
		}
	}
	if s.config.Early == nil {
		return false, nil
	}
	if s.env.Trying {
		nth = s.config.Early.Nth
	}
	return s.config.Early.matches(&f.Scope, s.collected, nth, &s.scratch)
}

func (s *Stage) inField(i int, err error) error {
	if s.shape.named {
		return fmt.Errorf("of.%s: %w", s.shape.fields[i].name, err)
	}
	return fmt.Errorf("of: %w", err)
}

func (b *buffer) open(shape *shape, key []byte, window span) {
	b.key, b.span, b.saved, b.fields = key, window, b.short[:0], b.single[:]
	b.group = keyed.Group(value.Bytes(key).Str(), window.opened)
	if len(shape.fields) != 1 {
		b.fields = make([]field, len(shape.fields))
	}
	for i := range b.fields {
		b.fields[i].open(&shape.fields[i])
	}
}

// open adds an empty buffer, for the key of t or else for s.key.
func (s *Stage) open(key []byte, window span, t *trackEntry) *entry {
	if t != nil {
		s.key = append(s.key[:0], t.Key...)
	}
	if s.shape.windowed {
		s.key = binary.BigEndian.AppendUint64(s.key, uint64(window.opened))
	}
	e := s.table.Add(string(s.key))
	b, now := &e.State, s.env.Now
	b.open(s.shape, key, window)
	s.ages.Set(e, &b.age, now.Steady)
	if s.shape.windowed {
		grace := int64(s.config.Grace) + s.config.delay
		// A window far in the future, from a wrong clock, must not hold its messages until then.
		over := min(window.closed, now.Wall+2*(window.closed-window.opened)) + grace
		if over > now.Wall || !s.shape.timed {
			s.windows.Set(e, &b.closing, over)
		}
	}
	if t != nil {
		s.attach(e, t)
		s.awaitLull(t)
	}
	return e
}

func (s *Stage) collect(b *buffer, f *stage.Frame, key value.Value, at int64) {
	at -= b.opened
	for i, v := range s.collected {
		field, r := &b.fields[i], &s.shape.fields[i]
		field.add(r, v, at)
		if field.series == nil || v.IsNull() {
			continue
		}
		field.series.add(at, v)
		if field.series.crowded() {
			s.sequencer.compact(field.series, r, s.recent(b))
		}
	}
	// One retained or replayed message keeps the whole result from writing to equipment.
	old := b.count > 0 && (f.Message.Retained || f.Message.Replayed || stage.RetainedOrReplayed(b.saved))
	if b.count == 0 || at >= b.latest {
		b.saved, b.latest = s.env.Save(keyed.Reuse(b.saved), f, key), at
	}
	if old {
		stage.MarkReplayed(b.saved)
	}
	b.count++
	s.env.Keeps(b.group)
}

func (s *Stage) changed(e *entry) {
	s.measure(e)
	s.table.Touch(e)
}

// measure brings the count of bytes up to date with e.
func (s *Stage) measure(e *entry) {
	b := &e.State
	size := 2*len(e.Key) + len(b.saved) // the key is held in two forms
	for i := range b.fields {
		size += b.fields[i].size() + len(s.shape.delimiter)*b.count
	}
	s.bytes, b.size = s.bytes+size-b.size, size
}

// closeFull closes e if f has filled it, and the oldest buffers if the stage is past a limit.
func (s *Stage) closeFull(e *entry, f *stage.Frame) {
	b, limits := &e.State, s.env.Limits
	switch {
	case b.count == s.config.Size && !b.again:
		s.end(e, "size", f.Caused, false)
	case s.shape.wanted.has(all) && b.count == cmp.Or(limits.Listed, maxListed):
		s.limited++
		s.end(e, "limit", f.Caused, false)
	default:
		s.env.Remark(f, "collected")
	}
	for s.table.Len() > limits.Keys || s.bytes > limits.Bytes {
		s.limited++
		s.cutShort(s.ages.First(), "limit")
	}
}

// alone gives the message in hand as a buffer of one.
func (s *Stage) alone(f *stage.Frame, key value.Value, to target, reason string) {
	var b buffer
	if !s.shape.windowed {
		to.opened = f.Arrival
	}
	b.open(s.shape, key.Append(nil), to.span)
	s.collect(&b, f, key, to.at)
	s.give(&b, s.reduce(&b, nil), reason, f.Caused)
}

// end takes an open buffer out for good, and gives or discards it.
func (s *Stage) end(e *entry, reason string, caused int64, discard bool) {
	b := &e.State
	s.release(e)
	s.table.Remove(e)
	if discard {
		s.discarded += uint64(b.count - b.given)
	} else {
		s.give(b, s.reduce(b, nil), reason, caused)
	}
}

// cutShort gives a buffer before its time. A window that can be amended stays so.
func (s *Stage) cutShort(e *entry, reason string) {
	if t := e.State.track; t != nil && !s.shape.wanted.has(all) {
		s.finish(t.State.open[0], reason)
	} else {
		s.end(e, reason, s.env.Now.Wall, false)
	}
}

func (s *Stage) release(e *entry) {
	b := &e.State
	s.ages.Stop(&b.age)
	s.windows.Stop(&b.closing)
	s.detach(e)
	s.bytes -= b.size
	s.held -= b.count - b.given
}

// reduce gives a buffer's result. found has an item for each field, if any is sequential.
func (s *Stage) reduce(b *buffer, found []findings) value.Value {
	result := func(i int) value.Value {
		var inField findings
		if found != nil {
			inField = found[i]
		}
		return b.fields[i].result(s.shape, &s.shape.fields[i], &inField)
	}
	if !s.shape.named {
		return result(0)
	}
	results := make([]value.Field, len(b.fields))
	for i := range results {
		results[i] = value.Field{Name: s.shape.fields[i].name, Value: result(i)}
	}
	return value.Object(results)
}

func (s *Stage) give(b *buffer, result value.Value, reason string, caused int64) {
	if s.partialReason == leftOut && s.shape.windowed && b.opened < s.partialUntil {
		s.discarded += uint64(b.count - b.given)
		return
	}
	f := s.frame
	s.env.Load(f, b.saved, keyed.Value(b.key))
	f.Source = message.Source{Group: b.group, Count: b.count}
	f.Reason, f.Count, f.Opened, f.Closed, f.Caused = reason, b.count, b.opened, b.closed, min(caused, f.Arrival)
	if !s.shape.windowed {
		f.Closed = f.Arrival
	} else if b.count == 0 {
		f.Time = b.opened
	}
	s.env.Emit(f, result, func(r *expression.Result) string { return fmt.Sprint("count ", r.Count) })
}

// Flush implements stage.Holder.
func (s *Stage) Flush(reason string) {
	for e := s.ages.First(); e != nil; e = s.ages.First() {
		s.cutShort(e, reason)
	}
}
