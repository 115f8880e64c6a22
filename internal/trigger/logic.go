// Package trigger owns what a trigger does to a message: its config, its decoding, and
// its list of stages with their clock and their stored state. It does no I/O and is
// handed its time, so that `run`, `test` and `eval` share it.
package trigger

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"sluice/internal/format"
	"sluice/internal/format/codec"
	"sluice/internal/message"
	"sluice/internal/trigger/stage"
)

// The usual limits on the state of each stage, and on the work for one message's items.
const (
	maxKeys       = 1_000_000
	maxStateBytes = 128 << 20
	maxItemSteps  = 200_000_000
)

// largePayload is the size above which a message is let go of as soon as it is handled.
const largePayload = 64 << 10

// The types that a Logic shares with its stages.
type (
	// LogicOptions is what a Logic needs beside its config.
	LogicOptions = stage.Options
	// Output takes what a Logic makes.
	Output = stage.Output
	// Step is one line of a trace.
	Step = stage.Step
	// OpenBuffer describes an open buffer.
	OpenBuffer = stage.OpenBuffer
)

// Logic is a trigger's stages and their state. It belongs to one goroutine.
type Logic struct {
	config  *Config
	decoder *format.Decoder
	chain   *stage.Chain
	timed   []stage.Timed
	// stateful means that the decoder remembers earlier messages.
	stateful bool
	// arrived is the frame of each message that arrives.
	arrived *stage.Frame

	// chain.Now moves by the differences between stamps, of which seen is the last.
	seen    message.Stamp
	ticking bool
	// arrival is that of the last message.
	arrival int64

	// parts is the state under the present config, and stored what the store has.
	parts  []part
	stored storedParts
	// discarded counts the messages that stages of an earlier config dropped.
	discarded uint64
}

// NewLogic makes the stages of a checked config, with no state.
func NewLogic(cfg *Config, o LogicOptions) *Logic {
	o.Limits.Keys, o.Limits.Bytes = cmp.Or(o.Limits.Keys, maxKeys), cmp.Or(o.Limits.Bytes, maxStateBytes)
	o.ItemSteps = cmp.Or(o.ItemSteps, maxItemSteps)
	stages := make([]stage.Checked, len(cfg.stages))
	for i := range stages {
		stages[i] = cfg.stages[i].Checked
	}
	l := &Logic{config: cfg, chain: stage.NewChain(stages, cfg.To, cfg.Decimal == ",", o)}
	l.stateful = cfg.Decode.Traits().Stateful
	l.chain.Decoding = &cfg.Decoding
	l.arrived = l.chain.NewFrame()
	l.reset()
	return l
}

// reset makes the decoder and the stages anew.
func (l *Logic) reset() {
	l.decoder = l.config.NewDecoder(l.config.Decimal == ",")
	l.chain.Build()
	if l.chain.Seen != nil {
		l.chain.Seen.Reset()
	}
	l.timed, l.parts, l.stored = nil, l.listParts(), storedParts{}
	for _, e := range l.chain.Stages() {
		if timed, ok := e.Stage.(stage.Timed); ok {
			l.timed = append(l.timed, timed)
		}
	}
}

// Observe takes the points that a journal record has for its message number i. It comes
// after Advance, also for a record with no messages, and again before each Handle.
func (l *Logic) Observe(record *message.Sealed, i uint64) {
	l.Skip(i)
	if l.chain.Seen != nil {
		l.chain.Seen.Observe(record.Points(i))
	}
}

// ObservePoints is Observe for points that were captured just now.
func (l *Logic) ObservePoints(points []byte) {
	if l.chain.Seen != nil {
		l.chain.Seen.Observe(points)
	}
}

// Handle takes a message that arrived at the time of the last Advance.
func (l *Logic) Handle(m *message.Message, out Output) {
	l.chain.Out = out
	l.chain.Missing.NextMessage()
	l.arrived.Begin(m, l.nextArrival(), l.chain.Now.Wall)
	l.decode(l.arrived)
	if l.stateful && m.Size == 0 {
		l.followUp(m)
	}
	if len(m.Payload) > largePayload || l.config.Compression != "" {
		l.chain.Release()
	}
}

// followUp does what the decoder has asked for while it decoded m.
func (l *Logic) followUp(m *message.Message) {
	if l.chain.Publish != nil {
		for _, publication := range l.decoder.Publications() {
			l.chain.Publish(publication)
		}
	}
	implied := l.decoder.Implied()
	for i := range implied {
		implied[i].Queued, implied[i].Retained, implied[i].Replayed = m.Queued, m.Retained, m.Replayed
		l.arrived.Begin(&implied[i], l.arrival, l.chain.Now.Wall)
		l.decode(l.arrived)
	}
}

// Replay passes a dead letter through the present config. service, if it is set, is the
// only one to get its calls.
func (l *Logic) Replay(letter *message.Call, service string, out Output) {
	l.chain.Out = out
	l.chain.Replay(l.arrived, letter, service, func() { l.decode(l.arrived) })
	l.chain.Release()
}

func (l *Logic) decode(f *stage.Frame) {
	m := f.Message
	if m.Size > 0 {
		l.chain.Fail(f, fmt.Errorf("the payload has %d bytes, more than limits.message allows, so only its first %d are kept; raise the limit, or send less", m.Size, len(m.Payload)))
		return
	}
	var err error
	f.Value, err = l.decoder.DecodeMessage(m, f.Arrival, f.Replaying())
	if err != nil {
		l.reject(f, err)
		return
	}
	// The payload of a stateful format means nothing alone, so the value stands for it.
	f.Reshaped = l.stateful || l.config.Converts()
	l.chain.Show(f, f.Value, "")
	l.chain.Enter(f)
}

// reject ends a message that the decoder has given no value for.
func (l *Logic) reject(f *stage.Frame, err error) {
	if why, ok := errors.AsType[codec.Ignored](err); ok {
		l.chain.Filtered++
		l.chain.Remark(f, string(why))
		return
	}
	l.chain.Fail(f, err)
}

// Reached is the last stage that the message of the last Handle came to.
func (l *Logic) Reached() string { return l.arrived.Reached() }

// CloseBuffers passes on all that the stages hold. The results of buffers have the given reason.
func (l *Logic) CloseBuffers(reason string, out Output) {
	l.chain.Out = out
	for _, e := range l.chain.Stages() {
		if holder, ok := e.Stage.(stage.Holder); ok {
			holder.Flush(reason)
		}
	}
}

// Start follows the last Restore. If the stages were edited since the state was stored,
// what they held goes on through the present stages. Its calls are dated now; no timer
// moves, since a backlog may follow.
func (l *Logic) Start(now time.Time, out Output) {
	for _, p := range l.stored.parts {
		if resumer, ok := p.state.(stage.Resumer); ok && !p.retired {
			resumer.Resume()
		}
	}
	l.chain.Out, l.chain.Now.Wall = out, now.UnixNano()
	// The later stages end first, so that their successors are ready for what the earlier ones held.
	for _, p := range slices.Backward(l.stored.parts) {
		if retired, ok := p.state.(stage.Retired); ok && p.retired {
			retired.End(p.successor)
			l.discarded += retired.Counts().Discarded
		}
	}
	l.stored.parts = nil
}
