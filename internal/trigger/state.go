package trigger

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"slices"
	"strings"

	"sluice/internal/format/codec"
	"sluice/internal/message"
	"sluice/internal/setting"
	"sluice/internal/trigger/stage"
	"sluice/internal/wire"
)

// A stored state is one of these bytes, the clock, if it is whole the labels of its parts and the marks
// of all stages, and then each part with its length. The numbers below 3 are those of format 1.
const (
	wholeState   = 3
	changedState = 4
)

// label says whose a part of the state is.
type label struct {
	// mark is that of a stage, or else a name. identity is a digest of stage.Traits.Identity.
	mark, identity string
}

func (b label) kind() string {
	kind, _, _ := strings.Cut(stage.MarkedName(b.mark), " ")
	return kind
}

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return string(sum[:12])
}

// part is the state of one stage, or of the decoder.
type part struct {
	label
	// state is nil for a stored part that nothing takes.
	state stage.Stateful
	// env is set for a present stage.
	env *stage.Env
	// retired means that it is of an earlier config, and only has to pass on what it holds.
	retired bool
	// successor is the new stage that takes a retired one's place, or nil.
	successor stage.Stage
}

// storedParts describes what the store has.
type storedParts struct {
	// parts are in the store's order. They are needed only until Start.
	parts []part
	// current means that the store has this config's labels, and stale that it has another's.
	current, stale bool
}

func (l *Logic) listParts() (parts []part) {
	if state := l.decoder.State(); state != nil {
		parts = append(parts, part{label: label{mark: "decode", identity: digest(l.config.Decode.Name())}, state: decoderState{state}})
	}
	if seen := l.chain.Seen; seen != nil && seen.HasState() {
		parts = append(parts, part{label: label{mark: "points"}, state: seen})
	}
	for _, e := range l.chain.Stages() {
		if state, ok := e.Stage.(stage.Stateful); ok {
			parts = append(parts, part{label: label{e.Mark, digest(e.Traits.Identity)}, state: state, env: e})
		}
	}
	return parts
}

// decoderState stores a decoder's state as that of a stage is stored.
type decoderState struct{ codec.State }

func (d decoderState) Read(r *wire.Reader, _ bool) { d.State.Read(r) }
func (decoderState) Counts() stage.Counts          { return stage.Counts{} }

// Restore takes a whole state, or a change to the one before it.
func (l *Logic) Restore(state []byte) error {
	if len(state) == 0 {
		return nil
	}
	r := wire.NewReader(state)
	kind := r.Byte()
	now := &l.chain.Now
	now.Stamp, l.seen, l.ticking = readStamp(&r), readStamp(&r), true
	switch {
	case kind > changedState:
		return errors.New("the stored state of the trigger's stages is from a newer Sluice; run that version")
	case kind < wholeState:
		return l.restore1(&r, kind)
	}
	now.Resumed, l.arrival = now.Listening-r.Int(), now.Wall+r.Int()
	if kind == wholeState {
		labels := make([]label, r.Count())
		for i := range labels {
			labels[i] = label{strings.Clone(r.String()), r.String()}
		}
		outline := make([]string, r.Count())
		for i := range outline {
			outline[i] = r.String()
		}
		l.assign(labels, outline)
	} else if !l.stored.current && !l.stored.stale {
		return wire.ErrDamaged
	}
	for _, p := range l.stored.parts {
		size := binary.LittleEndian.Uint32([]byte{r.Byte(), r.Byte(), r.Byte(), r.Byte()})
		rest := r.Rest()
		if r.Err() != nil || uint64(size) > uint64(len(rest)) {
			return wire.ErrDamaged
		}
		own := wire.NewReader(rest[:size])
		if p.state != nil {
			p.state.Read(&own, kind == wholeState)
		}
		if err := own.Err(); err != nil {
			return err
		}
		r = wire.NewReader(rest[size:])
	}
	return r.Err()
}

// assign starts afresh, and decides which stage reads each stored part. outline has the marks of all
// the stages that there were. An edit may have added or removed stages, and so renumbered the others. A
// part therefore goes to the stage of its identity that is most like its own. A part that is left over is
// retired, and the stage most like it among those left over succeeds it.
func (l *Logic) assign(labels []label, outline []string) {
	l.reset()
	stored, free := make([]part, len(labels)), slices.Clone(l.parts)
	for _, keeps := range []bool{true, false} {
		for least := stage.SameConfig; least >= stage.SameKind; least-- {
			for i, was := range labels {
				at := slices.IndexFunc(free, func(p part) bool {
					return (p.identity == was.identity) == keeps && stage.Liken(was.mark, p.mark) >= least
				})
				if at >= 0 && stored[i].state == nil {
					stored[i] = free[at]
					free = slices.Delete(free, at, at+1)
				}
			}
		}
	}
	for i, was := range labels {
		if taker := stored[i]; taker.state == nil || taker.identity != was.identity {
			stored[i] = l.retire(was, outline, taker.env)
		}
	}
	same := slices.Equal(outline, l.outline()) && slices.EqualFunc(labels, l.parts, func(was label, is part) bool { return was == is.label })
	l.stored = storedParts{parts: stored, current: same, stale: !same}
}

// outline lists the marks of the stages.
func (l *Logic) outline() (marks []string) {
	for _, e := range l.chain.Stages() {
		marks = append(marks, e.Mark)
	}
	return marks
}

// retire gives the part for a stored state that no stage of the present config takes.
func (l *Logic) retire(was label, outline []string, successor *stage.Env) part {
	p := part{label: was, retired: true}
	if successor != nil {
		p.successor = successor.Stage
	}
	if kind, ok := setting.NewKind[stage.Retirer, Kinds](was.kind()); ok {
		p.state = kind.Retired(l.chain.Removed(was.mark, outline, successor))
	}
	return p
}

// Dirty reports whether AppendState has anything to add.
func (l *Logic) Dirty() bool {
	return l.stored.stale || slices.ContainsFunc(l.parts, func(p part) bool { return p.state.Dirty() })
}

// AppendState adds the changes since the last AppendState to dst, or the whole
// state. The first for a config is always whole, and replaces all before it. A
// trigger with no state adds nothing, except once to void that of an earlier config.
//
// Of a large whole state it adds only the first piece. The logic is then still Dirty, and the
// other pieces must be taken as changes before it is given anything else to do.
func (l *Logic) AppendState(dst []byte, whole bool) []byte {
	if len(l.parts) == 0 && !l.stored.stale {
		return dst
	}
	whole = whole || !l.stored.current
	l.stored.current, l.stored.stale = true, false
	kind, now := byte(changedState), l.chain.Now
	if whole {
		kind = wholeState
	}
	dst = appendStamp(appendStamp(append(dst, kind), now.Stamp), l.seen)
	dst = wire.AppendInt(wire.AppendInt(dst, now.Listening-now.Resumed), l.arrival-now.Wall)
	if whole {
		dst = wire.AppendUint(dst, uint64(len(l.parts)))
		for _, p := range l.parts {
			dst = wire.AppendString(wire.AppendString(dst, p.mark), p.identity)
		}
		dst = wire.AppendUint(dst, uint64(len(l.chain.Stages())))
		for _, mark := range l.outline() {
			dst = wire.AppendString(dst, mark)
		}
	}
	for _, p := range l.parts {
		at := len(dst)
		dst = p.state.Append(append(dst, 0, 0, 0, 0), whole)
		binary.LittleEndian.PutUint32(dst[at:], uint32(len(dst)-at-4))
	}
	return dst
}

func appendStamp(dst []byte, s message.Stamp) []byte {
	return wire.AppendInt(wire.AppendInt(wire.AppendInt(dst, s.Wall), s.Steady), s.Listening)
}

func readStamp(r *wire.Reader) message.Stamp {
	return message.Stamp{Wall: r.Int(), Steady: r.Int(), Listening: r.Int()}
}
