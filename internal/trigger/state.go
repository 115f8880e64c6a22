package trigger

import (
	"errors"
	"strconv"
	"time"

	"sluice/internal/message"
	"sluice/internal/trigger/keyed"
	"sluice/internal/trigger/stage/buffer"
	"sluice/internal/trigger/stage/dedupe"
	"sluice/internal/trigger/stage/watch"
	"sluice/internal/wire"
)

// A stored state is one of these bytes, the clock, a heading if it is whole, and
// then a part for each stateful stage that the heading names.
const (
	wholeState   = 1
	changedState = 2
)

// heading says which config a state came from. A field is empty if its stage
// was not there.
type heading struct {
	// buffer covers all the stages, since any edit ends the open buffers. The
	// others cover only what gives the stage's keys and states their meaning.
	dedupe, buffer, watch string
}

func (c *Config) heading() heading {
	var h heading
	if c.Dedupe != nil {
		h.dedupe = c.Dedupe.By.Fingerprint()
	}
	if c.Buffer != nil {
		h.buffer = c.DecodingFingerprint() + c.Decimal
		for _, stage := range []string{"each", "time", "where", "dedupe", "buffer", "watch", "map"} {
			h.buffer += " " + c.Node().Get(stage).Fingerprint()
		}
	}
	if w := c.Watch; w != nil {
		h.watch = w.By.Fingerprint() + " " + w.Of.Fingerprint() + " " + strconv.FormatBool(w.Silent > 0)
	}
	return h
}

// storedStages are the stages that the store has a part for. Each is the
// trigger's own, or a stand-in if the config has changed.
type storedStages struct {
	dedupe *dedupe.Stage
	buffer *buffer.Stage
	watch  *watch.Stage
	// discard is the `on_edit` of the stored buffers.
	discard bool
	// current means that the store has this config's heading, and stale that it
	// has another's.
	current, stale bool
}

// Restore takes a whole state, or a change to the one before it.
func (l *Logic) Restore(state []byte) error {
	if len(state) == 0 {
		return nil
	}
	r := wire.NewReader(state)
	kind := r.Byte()
	l.now, l.seen, l.ticking = readStamp(&r), readStamp(&r), true
	switch {
	case kind == wholeState:
		l.reset()
		l.readHeading(&r)
	case kind != changedState:
		return errors.New("the stored state of the trigger's stages is from a newer Sluice; run that version")
	case !l.stored.current && !l.stored.stale:
		return wire.ErrDamaged
	}
	s := &l.stored
	if s.dedupe != nil {
		s.dedupe.Read(&r, l.now)
	}
	if s.buffer != nil {
		s.buffer.Read(&r, l.now)
	}
	if s.watch != nil {
		s.watch.Read(&r, l.now)
	}
	return r.Err()
}

func (l *Logic) readHeading(r *wire.Reader) {
	was, is := heading{dedupe: r.String(), buffer: r.String(), watch: r.String()}, l.config.heading()
	s := storedStages{dedupe: l.dedupe, buffer: l.buffer, watch: l.watch, current: was == is, stale: was != is}
	if was.dedupe == "" {
		s.dedupe = nil
	} else if was.dedupe != is.dedupe {
		s.dedupe = dedupe.New(&dedupe.Config{}, 0)
	}
	if was.buffer == "" {
		s.buffer = nil
	} else if shape := buffer.ReadShape(r); was.buffer != is.buffer {
		s.buffer, s.discard = buffer.Former(shape, l.afterBuffer), shape.Discard
	}
	if was.watch == "" {
		s.watch = nil
	} else if was.watch != is.watch {
		s.watch = watch.New(&watch.Config{}, keyed.Limits{}, nil, nil)
	}
	l.stored = s
}

// Start follows the last Restore. If the stages were edited since the state was
// stored, it ends the open buffers as `on_edit` says: each is reduced as its own
// config asked, and goes on through the present watch and map. Their calls
// are dated now; no timer moves, since a backlog may follow.
func (l *Logic) Start(now time.Time, out Output) {
	l.out, l.now.Wall = out, now.UnixNano()
	s := l.stored
	l.stored = storedStages{current: s.current, stale: s.stale}
	if s.buffer == nil || s.buffer == l.buffer {
		return
	}
	if c := l.config.Buffer; c != nil {
		s.discard = c.Shape().Discard
	}
	s.buffer.End("edit", s.discard)
	l.discarded += s.buffer.Counts().Discarded
}

// Dirty reports whether the state has changed since AppendState.
func (l *Logic) Dirty() bool {
	return l.stored.stale || l.dedupe != nil && l.dedupe.Dirty() || l.buffer != nil && l.buffer.Dirty() || l.watch != nil && l.watch.Dirty()
}

// AppendState adds the changes since the last AppendState to dst, or the whole
// state. The first for a config is always whole, and replaces all before it. A
// trigger with no stateful stage adds nothing, except once to void the state of
// an earlier config.
func (l *Logic) AppendState(dst []byte, whole bool) []byte {
	stateless := l.dedupe == nil && l.buffer == nil && l.watch == nil
	if stateless && !l.stored.stale {
		return dst
	}
	whole = whole || !l.stored.current
	l.stored.current, l.stored.stale = true, false
	kind := byte(changedState)
	if whole {
		kind = wholeState
	}
	dst = appendStamp(appendStamp(append(dst, kind), l.now), l.seen)
	if whole {
		h := l.config.heading()
		dst = wire.AppendString(wire.AppendString(wire.AppendString(dst, h.dedupe), h.buffer), h.watch)
		if l.buffer != nil {
			shape := l.config.Buffer.Shape()
			dst = shape.Append(dst)
		}
	}
	if l.dedupe != nil {
		dst = l.dedupe.Append(dst, whole, l.now)
	}
	if l.buffer != nil {
		dst = l.buffer.Append(dst, whole, l.now)
	}
	if l.watch != nil {
		dst = l.watch.Append(dst, whole, l.now)
	}
	return dst
}

func appendStamp(dst []byte, s message.Stamp) []byte {
	return wire.AppendInt(wire.AppendInt(wire.AppendInt(dst, s.Wall), s.Steady), s.Listening)
}

func readStamp(r *wire.Reader) message.Stamp {
	return message.Stamp{Wall: r.Int(), Steady: r.Int(), Listening: r.Int()}
}
