package watch

import (
	"time"

	"sluice/internal/expression"
	"sluice/internal/setting"
	"sluice/internal/trigger/keyed"
)

// Config is a trigger's `watch`.
type Config struct {
	setting.Place
	By     *setting.Node `yaml:"by" doc:"An expression; each of its values is watched apart. Default: the buffer's key, or else one in all."`
	Of     *setting.Node `yaml:"of" doc:"The state that is watched; a null keeps the last one. Default: value."`
	For    time.Duration `yaml:"for" doc:"How long a new state must hold before it is passed on."`
	Silent time.Duration `yaml:"silent" doc:"Also report a key that has had no message for this long, and its return."`

	by, of *expression.Program
}

// Check compiles the expressions and refuses what cannot work.
func (c *Config) Check(k *setting.Checker, o expression.Options) {
	c.by, c.of = expression.Compile(c.By, o, k), expression.Compile(c.Of, o, k)
	keyed.CheckLength(k, c.Place, "for", c.For, 0)
	keyed.CheckLength(k, c.Place, "silent", c.Silent, time.Millisecond)
}

// Key is the compiled `by`, or nil.
func (c *Config) Key() *expression.Program { return c.by }

// Programs lists the compiled expressions. Those that are not set are nil.
func (c *Config) Programs() []*expression.Program { return []*expression.Program{c.by, c.of} }
