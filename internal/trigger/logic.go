// Package trigger owns what a trigger does to a message: its config, and the
// stages from decode to map with their state. It does no I/O and is handed its
// time, so that `run`, `test` and `eval` share it.
package trigger

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"sluice/internal/expression"
	"sluice/internal/format"
	"sluice/internal/message"
	"sluice/internal/trigger/keyed"
	"sluice/internal/trigger/stage/buffer"
	"sluice/internal/trigger/stage/dedupe"
	"sluice/internal/trigger/stage/watch"
	"sluice/internal/value"
)

// The limits on the state of each stateful stage.
const (
	maxKeys       = 1_000_000
	maxStateBytes = 128 << 20
)

// Output takes what a Logic makes. A call is valid only until the method returns.
type Output interface {
	// Call is for all of the trigger's services.
	Call(c *message.Call)
	// Dead takes a dead letter. Its ID.N is 0; Message, Time and Resume say what
	// to replay.
	Dead(c *message.Call, err error)
}

// LogicOptions is what a Logic needs beside its config.
type LogicOptions struct {
	// Stream and Run go into the id of each call.
	Stream string
	Run    uint64
	// Holes are the expressions of all the trigger's services.
	Holes []*expression.Program
	// Points answers for `topics.` too, if it is an expression.Topics.
	Points expression.Points
	// Pins replaces the chain steps that it names. The caller may change it
	// between messages.
	Pins map[string]value.Value
	// Trace, if set, is told what each stage and step gives.
	Trace func(Step)
	// Limits replaces the usual limits on state where it is not zero.
	Limits keyed.Limits
	// ItemSteps likewise replaces the limit on the work for one message's items.
	ItemSteps int64
}

// Logic is a trigger's stages and their state. It belongs to one goroutine.
type Logic struct {
	config  *Config
	options LogicOptions
	decoder *format.Decoder
	missing expression.Missing

	dedupe *dedupe.Stage
	buffer *buffer.Stage
	watch  *watch.Stage
	stored storedStages

	// now is the trigger's own time. Its Steady and Listening never step back:
	// they move by the differences between stamps, of which seen is the last.
	now, seen message.Stamp
	ticking   bool

	// Each stage that makes a message of its own has a frame for it, since the
	// one that caused it is still in use. inHand is the one that a stateful
	// stage is looking at.
	arrived, closed, changed frame
	inHand                   *frame
	// remembered is what is read after a buffer or watch, and must be kept for
	// then. ofItems is what is read anywhere after `each`.
	remembered, ofItems reads
	// holesReadValue means that the result of map is needed as a value.
	holesReadValue bool

	out      Output
	call     message.Call
	scratch  []byte
	calls    uint64
	filtered uint64
	// discarded is by buffers of an earlier config.
	discarded uint64
}

// NewLogic makes the stages of a checked config, with no state.
func NewLogic(cfg *Config, o LogicOptions) *Logic {
	o.Limits = keyed.Limits{Keys: cmp.Or(o.Limits.Keys, maxKeys), Bytes: cmp.Or(o.Limits.Bytes, maxStateBytes), Listed: cmp.Or(o.Limits.Listed, buffer.MaxListed)}
	o.ItemSteps = cmp.Or(o.ItemSteps, maxItemSteps)
	o.Holes = slices.CompactFunc(
		slices.SortedFunc(slices.Values(o.Holes), func(a, b *expression.Program) int { return strings.Compare(a.Source(), b.Source()) }),
		func(a, b *expression.Program) bool { return a.Source() == b.Source() })
	l := &Logic{config: cfg, options: o, decoder: cfg.NewDecoder(cfg.Decimal == ",")}
	topics, _ := o.Points.(expression.Topics)
	for _, f := range []*frame{&l.arrived, &l.closed, &l.changed} {
		f.Scope = expression.Scope{DecimalComma: cfg.Decimal == ",", Points: o.Points, Topics: topics, Pins: o.Pins, Missing: &l.missing}
		if o.Trace != nil {
			f.Trace = func(step string, v value.Value, pinned bool) {
				o.Trace(Step{Stage: f.stage, Name: step, Value: new(v.Clone()), Pinned: pinned})
			}
		}
	}
	later := append(slices.Clone(o.Holes), cfg.mapping)
	if cfg.Buffer != nil && cfg.Watch != nil {
		later = append(later, cfg.Watch.Programs()...)
	}
	if cfg.Buffer != nil || cfg.Watch != nil {
		l.remembered = readsOf(later)
	}
	l.ofItems = readsOf(slices.DeleteFunc(append(cfg.Programs(), o.Holes...), func(p *expression.Program) bool { return p == cfg.each }))
	l.holesReadValue = slices.ContainsFunc(o.Holes, func(p *expression.Program) bool { return p.Uses("value") })
	l.reset()
	return l
}

// reset makes the stateful stages anew.
func (l *Logic) reset() {
	c, limits := l.config, l.options.Limits
	if c.Dedupe != nil {
		l.dedupe = dedupe.New(c.Dedupe, limits.Keys)
	}
	if c.Buffer != nil {
		l.buffer = buffer.New(c.Buffer, limits, l.note, l.afterBuffer)
	}
	if c.Watch != nil {
		l.watch = watch.New(c.Watch, limits, l.note, l.afterWatch)
	}
	l.stored = storedStages{}
}

// Advance moves the clock to now, and fires what falls due on the way, in order
// and each at its own time.
func (l *Logic) Advance(now message.Stamp, out Output) {
	l.out = out
	if !l.ticking {
		l.now, l.seen, l.ticking = now, now, true
	}
	end := l.own(now)
	for {
		byBuffer, byWatch := l.waits(end)
		wait := min(byBuffer, byWatch)
		if wait > 0 {
			break
		}
		ago := min(-wait, end.Steady-l.now.Steady)
		l.now = message.Stamp{Wall: end.Wall - ago, Steady: end.Steady - ago, Listening: max(end.Listening-ago, l.now.Listening)}
		if byBuffer <= byWatch {
			l.buffer.Fire(end)
		} else {
			l.watch.Fire(end)
		}
	}
	l.now, l.seen = end, now
}

func (l *Logic) waits(now message.Stamp) (byBuffer, byWatch int64) {
	byBuffer, byWatch = keyed.Never, keyed.Never
	if l.buffer != nil {
		byBuffer = l.buffer.Wait(now)
	}
	if l.watch != nil {
		byWatch = l.watch.Wait(now)
	}
	return byBuffer, byWatch
}

// own gives the trigger's time at a stamp that it has not yet been handed.
func (l *Logic) own(now message.Stamp) message.Stamp {
	return message.Stamp{
		Wall:      now.Wall,
		Steady:    l.now.Steady + max(now.Steady-l.seen.Steady, 0),
		Listening: l.now.Listening + max(now.Listening-l.seen.Listening, 0),
	}
}

// Due is the time from now until Advance next has work, if it ever has. It takes
// all three clocks to run on, and none to be set.
func (l *Logic) Due(now message.Stamp) (wait time.Duration, ok bool) {
	byBuffer, byWatch := l.waits(l.own(now))
	due := min(byBuffer, byWatch)
	if due == keyed.Never {
		return 0, false
	}
	return time.Duration(max(due, 0)), true
}

// Counts is what a Logic holds, and has done since it was made.
type Counts struct {
	// Filtered counts what `where`, `dedupe` and `watch` held back, and empty
	// lists in `each`. Discarded counts what `others` and `on_edit` dropped.
	Filtered, Discarded uint64
	// Forgotten counts the keys that a limit made `dedupe` or `watch` forget.
	Forgotten uint64
	// Buffered is the number of messages in open buffers.
	Buffered uint64
	// Notice says which limits on state have been reached, if any.
	Notice string
	// Missing lists the fields that messages keep lacking.
	Missing []expression.MissingField
}

// Counts gives the present counts.
func (l *Logic) Counts() Counts {
	c := Counts{Filtered: l.filtered, Discarded: l.discarded, Missing: l.missing.Fields()}
	var notices []string
	limits := l.options.Limits
	if l.dedupe != nil && l.dedupe.Limited() > 0 {
		c.Forgotten += l.dedupe.Limited()
		notices = append(notices, fmt.Sprintf("dedupe reached its limit of %d keys and forgot the oldest early; shorten within", limits.Keys))
	}
	if l.buffer != nil {
		held := l.buffer.Counts()
		c.Buffered, c.Discarded = uint64(held.Held), c.Discarded+held.Discarded
		if held.Limited > 0 {
			notices = append(notices, fmt.Sprintf("buffer reached its limit of %v in all, or %d listed messages, and closed early; add or shorten wait, or use a `by` with fewer values", limits, limits.Listed))
		}
	}
	if l.watch != nil && l.watch.Limited() > 0 {
		c.Forgotten += l.watch.Limited()
		notices = append(notices, fmt.Sprintf("watch reached its limit of %v and forgot the keys longest unheard; use a `by` with fewer values", limits))
	}
	c.Notice = strings.Join(notices, "; ")
	return c
}

// OpenBuffer describes an open buffer.
type OpenBuffer = buffer.Open

// OpenBuffers lists the oldest open buffers, with the time that each has left at now.
func (l *Logic) OpenBuffers(limit int, now message.Stamp) []OpenBuffer {
	if l.buffer == nil {
		return []OpenBuffer{}
	}
	return l.buffer.Open(limit, l.own(now))
}

// CloseBuffers closes the open buffers as if they were full, so that `eval` can
// show what the later stages make of a single message.
func (l *Logic) CloseBuffers(out Output) {
	if l.out = out; l.buffer != nil {
		l.buffer.End("size", false)
	}
}
