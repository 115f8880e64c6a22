package watch

import (
	"strconv"
	"time"

	"sluice/internal/expression"
	"sluice/internal/setting"
	"sluice/internal/trigger/keyed"
	"sluice/internal/trigger/stage"
	"sluice/internal/value"
)

// Config is a `watch` stage.
type Config struct {
	setting.Place
	By     *setting.Node `yaml:"by" doc:"An expression; each of its values is watched apart. Default: the buffer's key, or else one in all."`
	Of     *setting.Node `yaml:"of" doc:"The state that is watched; a null keeps the last one. Default: value."`
	Raise  *setting.Node `yaml:"raise" doc:"In place of of: a condition that turns the state true."`
	Clear  *setting.Node `yaml:"clear" doc:"A condition that turns the state false. Default: raise is false."`
	For    time.Duration `yaml:"for" doc:"How long a new state must hold before it is passed on."`
	Repeat time.Duration `yaml:"repeat" doc:"Report a true state again at this interval."`
	Silent time.Duration `yaml:"silent" doc:"Also report a key that has had no message for this long, and its return."`

	by, of, raise, clear *expression.Program
	// timed means that `for` and `repeat` follow the messages' own time, and reduced
	// that the messages are an earlier stage's results.
	timed, reduced bool
	// delay is how long earlier stages may hold a message back.
	delay int64
}

// Check implements stage.Config.
func (c *Config) Check(k *setting.Checker, at *stage.Place) stage.Traits {
	c.by, c.of = at.Compile(k, c.By, expression.Anything), at.Compile(k, c.Of, expression.Anything)
	c.raise, c.clear = at.Compile(k, c.Raise, expression.Condition), at.Compile(k, c.Clear, expression.Condition)
	c.timed, c.reduced, c.delay = at.Timed, at.Reduced, int64(at.Delay)
	keyed.CheckLength(k, c.Place, "for", c.For, 0)
	keyed.CheckLength(k, c.Place, "repeat", c.Repeat, time.Millisecond)
	keyed.CheckLength(k, c.Place, "silent", c.Silent, time.Millisecond)
	switch {
	case c.Raise != nil && c.Of != nil:
		k.Errorf(c.At("raise"), "raise and clear take the place of `of`; remove one or the other")
	case c.Clear != nil && c.Raise == nil:
		k.Errorf(c.At("clear"), "clear needs raise, the condition that turns the state true; add it")
	case c.Repeat > 0 && c.of != nil:
		if kind, known := c.of.Kind(); known && kind != value.KindBool {
			k.Errorf(c.At("repeat"), "repeat reports a state that is true, and `of` gives %s; watch a condition", kind)
		}
	}
	of := c.Of.Fingerprint()
	if c.Raise != nil {
		of = "raise" // an edited threshold leaves a raised alarm raised
	}
	if c.By != nil {
		at.ByTopic = at.SplitsTopics(c.by)
	}
	at.Reshape(expression.WatchVars)
	at.Reduced = true
	return stage.Traits{
		Programs: []*expression.Program{c.by, c.of, c.raise, c.clear},
		Once:     true, Filters: true, Holds: true, TakesResults: true, SharesTopics: !at.ByTopic,
		Identity: c.By.Fingerprint() + " " + of + " " + strconv.FormatBool(c.Silent > 0),
	}
}

// New implements stage.Config.
func (c *Config) New(env *stage.Env) stage.Stage {
	s := &Stage{config: c, env: env, frame: env.NewFrame()}
	s.table.Init(env.Limits, keyed.Packing[watched]{Pack: pack, Unpack: unpack})
	s.table.Order(&s.deadlines, func(w *watched) *keyed.Timer { return &w.due })
	s.table.Order(&s.heard, func(w *watched) *keyed.Timer { return &w.heard })
	s.table.Order(&s.silence, func(w *watched) *keyed.Timer { return &w.quiet })
	return s
}
