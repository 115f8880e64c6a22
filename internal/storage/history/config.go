// Package history owns the record of each message and of what became of it. It writes
// no message again: the history of a stream is the part of its journal and its outbox
// that the trigger has finished with, kept for a while.
package history

import (
	"time"

	"sluice/internal/setting"
)

// Config is the `history` section.
type Config struct {
	setting.Place
	Keep time.Duration `yaml:"keep" default:"24h" doc:"How long messages are kept."`
	Disk setting.Size  `yaml:"disk" default:"1GiB" doc:"The most disk that the history of all triggers may take. The longest gives way first."`
}

// Decode takes a mapping, or true or false.
func (c *Config) Decode(n *setting.Node, k *setting.Checker) {
	if !switchedOn(n, c, k) {
		c.Keep = 0
	}
}

// Trigger is a trigger's `history`.
type Trigger struct {
	setting.Place
	Keep time.Duration `yaml:"keep" doc:"How long this trigger's messages are kept. Default: history.keep."`

	off bool
}

// Decode takes a mapping, or true or false.
func (t *Trigger) Decode(n *setting.Node, k *setting.Checker) { t.off = !switchedOn(n, t, k) }

func switchedOn[T Config | Trigger](n *setting.Node, into *T, k *setting.Checker) (on bool) {
	if n.Kind != setting.Scalar {
		setting.Decode(n, into, k)
		return true
	}
	setting.Decode(n, &on, k)
	return on
}

// KeepFor says how long a trigger's messages are kept, which is 0 if they are not.
func (c *Config) KeepFor(t *Trigger) time.Duration {
	switch {
	case t.off || c.Disk == 0:
		return 0
	case t.Has("keep"):
		return t.Keep
	}
	return c.Keep
}
