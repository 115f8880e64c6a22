package trigger

import (
	"slices"
	"time"

	"sluice/internal/message"
	"sluice/internal/trigger/stage"
)

// This file has what running recorded messages again needs of a Logic.

// Stateful reports whether results depend on earlier messages.
func (l *Logic) Stateful() bool { return len(l.parts) > 0 }

// Holds reports whether a stage has deadlines.
func (l *Logic) Holds() bool { return len(l.timed) > 0 }

// Source says which held messages the call that is being made comes from.
func (l *Logic) Source() message.Source { return l.chain.Source }

// Closed is the end of the buffer that the call or dead letter being made comes from, or 0.
func (l *Logic) Closed() int64 { return l.chain.Closed }

// StartAmid is Start in the middle of a trigger's history, at a Unix time. A stage for
// which nothing was restored has missed the earlier messages, and leaves out the results
// that those belong to. It reports whether every stage was restored.
func (l *Logic) StartAmid(now int64) (whole bool) {
	missed := slices.DeleteFunc(slices.Clone(l.parts), func(p part) bool {
		return slices.ContainsFunc(l.stored.parts, func(stored part) bool { return stored.label == p.label && !stored.retired })
	})
	l.Start(time.Unix(0, now), Discard{})
	l.discarded = 0
	for _, p := range missed {
		if s, ok := p.state.(stage.Joiner); ok {
			s.JoinAt(now)
		}
	}
	return len(missed) == 0
}

// Compact lets the stages pack their keys, in a logic whose state is never stored. They do
// that only once their changes have been taken, which is not worth the time for few keys.
func (l *Logic) Compact() {
	const few = 1 << 14
	if !slices.ContainsFunc(l.parts, func(p part) bool { return p.state.Counts().Keys > few }) {
		return
	}
	for unused := []byte(nil); l.Dirty(); {
		unused = l.AppendState(unused[:0], false)
	}
}

// Discard is an Output that keeps nothing.
type Discard struct{}

// Call implements Output.
func (Discard) Call(*message.Call, []string) {}

// Dead implements Output.
func (Discard) Dead(*message.Call, error) {}

// AlsoCalling gives the config with one more service for what its last stage gives, unless
// it calls that service already. It gives nil for a trigger that only has sends.
func (c *Config) AlsoCalling(service string) *Config {
	if slices.Contains(c.Services(), service) {
		return c
	}
	if len(c.To) == 0 {
		return nil
	}
	also := *c
	also.To = append(slices.Clip(c.To), service)
	return &also
}
