package stage

import (
	"errors"
	"fmt"

	"sluice/internal/value"
)

// MaxItems is the most items in a list that is split.
const MaxItems = 100_000

// Every item of a list takes its message along, into calls, buffers and dead letters.
// So that this does not grow with the square of a large message, the items of one are
// detached: they take a short parent in its place, which lacks the long parts that
// nothing reads later.
const (
	// A message is large if it is above largeBytes, and its copies would be above largeCopies.
	largeBytes  = 4 << 10
	largeCopies = 1 << 20
	// maxFanOut bounds what the items of a message take along in all.
	maxFanOut = 64 << 20
)

var (
	errItemsTooCostly = errors.New("the items before this one took all the work that one message may take; " +
		"work out what they have in common once, in each, and not from parent for every item")
	errGap = errors.New("this came from an item of a large message, and the part of parent or payload that is read now " +
		"was not kept with it; read less of them, and replay it")
)

// detachment is what the items of a large message keep in place of the message.
type detachment struct {
	// origin is the item, with the short parent.
	origin origin
	// depth is the length of Frame.items at the item, and outer the detachment around it.
	depth int
	outer *detachment
	// wholeLetters is how many more dead letters may keep the whole message, because
	// their replay would read what the short parent lacks.
	wholeLetters int
}

// keptParent is the parent as it is stored.
func (f *Frame) keptParent() value.Value {
	if d := f.detached; d != nil && d.depth == len(f.items) {
		return d.origin.parent
	}
	return f.Parent
}

// lacks reports whether the stages from e on would read what was not kept with f.
func (e *Env) lacks(f *Frame) bool {
	return f.origin.noPayload && e.reads.payload || e.reads.meetGap(f.Parent)
}

// Split passes on each item as a message of its own. A replay passes only its own item.
func (e *Env) Split(f *Frame, items []value.Value) {
	first, end, depth := 0, len(items), len(f.items)
	if f.replay != nil && depth < len(f.replay.items) {
		first = f.replay.items[depth]
		end = first + 1
	}
	detached, err := e.detach(f, end-first)
	switch {
	case end > len(items):
		e.Fail(f, fmt.Errorf("the list no longer has an item %d", first))
		return
	case err != nil:
		e.Fail(f, err)
		return
	case end == 0:
		e.Filter(f, "no items")
		return
	}
	whole, parent, index, time, caused, outer := f.Value, f.Parent, f.Index, f.Time, f.Caused, f.detached
	state := append([]value.Field(nil), f.State...)
	limit := e.spent() + e.ItemSteps
	for i := first; i < end; i++ {
		f.at, f.Value, f.Parent, f.Index, f.Time, f.Caused, f.Reshaped = e, items[i], whole, i, time, caused, true
		f.items, f.State = append(f.items[:depth], i), append(f.State[:0], state...)
		if detached != nil {
			f.detached, detached.origin.value, detached.origin.index = detached, items[i], i
		}
		if e.spent() > limit {
			e.Fail(f, errItemsTooCostly)
			continue
		}
		e.Show(f, items[i], "")
		e.Pass(f)
	}
	f.Parent, f.Index, f.items, f.detached = parent, index, f.items[:depth], outer
}

func (c *Chain) spent() (steps int64) {
	for _, f := range c.frames {
		steps += f.Spent()
	}
	return steps
}

// detach gives the detachment for n items of f's value, or nil if they need none.
func (e *Env) detach(f *Frame, n int) (*detachment, error) {
	if n < 2 {
		return nil, nil
	}
	m, from := f.Message, &f.origin
	size := len(m.Payload)
	if f.detached != nil {
		size, from = 0, &f.detached.origin
	}
	if from.after != "" {
		size += from.value.Size() + from.parent.Size()
	}
	var d *detachment
	along := size
	if size > max(largeBytes, largeCopies/(n-1)) && !e.readsLater.payload {
		short := shorten(f.Value, e.readsLater.parent, min(largeBytes, maxFanOut/4/n))
		d = &detachment{depth: len(f.items) + 1, outer: f.detached}
		d.origin = origin{after: e.Mark, parent: short, time: f.Time, result: from.result, noPayload: !from.result}
		along = len(short.Append(nil))
		if e.next.reads.payload || e.next.reads.meetGap(short) {
			d.wholeLetters = maxFanOut / size
		}
	}
	along += len(m.Topic) + len(m.Props)
	if along > maxFanOut/n {
		return nil, fmt.Errorf("each of the %d items would take along %d bytes of the message, and the limit is %d MiB in all; "+
			"send them in several messages, or read less of parent, payload and text after the buffer or watch", n, along, maxFanOut>>20)
	}
	return d, nil
}
