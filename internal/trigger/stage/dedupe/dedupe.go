// Package dedupe owns a trigger's `dedupe` stage: it remembers the keys that it
// has seen for a while, so that repeats can be filtered.
package dedupe

import (
	"crypto/sha256"
	"fmt"
	"time"

	"sluice/internal/expression"
	"sluice/internal/setting"
	"sluice/internal/trigger/keyed"
	"sluice/internal/trigger/stage"
	"sluice/internal/wire"
)

// Config is a trigger's `dedupe`.
type Config struct {
	setting.Place
	By     *setting.Node `yaml:"by" required:"true" doc:"An expression whose value is the same for a message and its repeats."`
	Within time.Duration `yaml:"within" required:"true" doc:"How long after a message its repeats are filtered."`

	by *expression.Program
}

// Check implements stage.Config.
func (c *Config) Check(k *setting.Checker, at *stage.Place) stage.Traits {
	c.by = at.Compile(k, c.By, expression.Anything)
	keyed.CheckLength(k, c.Place, "within", c.Within, time.Millisecond)
	return stage.Traits{
		Programs: []*expression.Program{c.by}, Once: true, Filters: true,
		Identity: c.By.Fingerprint(), SharesTopics: !at.SplitsTopics(c.by),
	}
}

// New implements stage.Config.
func (c *Config) New(env *stage.Env) stage.Stage {
	s := &Stage{config: c, env: env}
	s.table.Init(env.Limits, keyed.Packing[keyed.Timer]{
		Pack:   func(dst []byte, _ *entry) []byte { return dst },
		Unpack: func([]byte, *entry, bool) {},
	})
	s.table.Order(&s.ages, func(t *keyed.Timer) *keyed.Timer { return t })
	return s
}

// entry has a timer at the Steady time of the message that passed.
type entry = keyed.Entry[keyed.Timer]

// Stage holds the keys that one trigger has seen.
type Stage struct {
	config  *Config
	env     *stage.Env
	table   keyed.Table[keyed.Timer]
	ages    keyed.Queue[keyed.Timer]
	limited uint64
	key     []byte
}

// Counts implements stage.Stateful.
func (s *Stage) Counts() stage.Counts {
	c := stage.Counts{Keys: s.table.Len(), Forgotten: s.limited}
	if s.limited > 0 {
		c.Notice = fmt.Sprintf("%s reached its limit of %d keys and forgot the oldest early; shorten within", s.env.Name, s.env.Limits.Keys)
	}
	return c
}

// Handle implements stage.Stage.
func (s *Stage) Handle(f *stage.Frame) {
	repeat, err := s.repeat(f)
	s.env.Admit(f, !repeat, err, "filtered as a repeat")
}

// repeat reports whether f is a repeat. A message whose key is null never is.
func (s *Stage) repeat(f *stage.Frame) (bool, error) {
	key, err := keyed.Key(s.config.by, &f.Scope)
	if err != nil {
		return false, err
	}
	if key.IsNull() {
		return false, nil
	}
	// A long key, such as a whole payload, is remembered by its hash.
	s.key = key.AppendKey(s.key[:0])
	if len(s.key) >= sha256.Size {
		hash := sha256.Sum256(s.key)
		s.key = append(s.key[:0], hash[:]...)
	}
	s.expire()
	if s.table.Get(s.key) != nil {
		return true, nil
	}
	if s.table.Len() >= s.env.Limits.Keys {
		oldest := s.ages.First()
		s.release(oldest)
		s.table.Remove(oldest)
		s.limited++
	}
	e := s.table.Add(string(s.key))
	s.ages.Set(e, &e.State, s.env.Now.Steady)
	s.table.Touch(e)
	return false, nil
}

func (s *Stage) expire() {
	for e := s.ages.First(); e != nil && s.env.Now.Steady-e.State.At >= int64(s.config.Within); e = s.ages.First() {
		s.release(e)
		s.table.Expire(e)
	}
}

func (s *Stage) release(e *entry) { s.ages.Stop(&e.State) }

// Dirty implements stage.Stateful.
func (s *Stage) Dirty() bool { return s.table.Dirty() }

// Append implements stage.Stateful.
func (s *Stage) Append(dst []byte, whole bool) []byte {
	s.expire()
	defer s.table.Compact(0)
	return s.table.Append(dst, whole, func(dst []byte, e *entry, _ bool) []byte { return e.State.Append(dst, s.env.Now.Steady) })
}

// Read implements stage.Stateful.
func (s *Stage) Read(r *wire.Reader, _ bool) {
	s.table.Read(r, s.release, func(e *entry) { s.ages.Read(r, e, &e.State, s.env.Now.Steady) })
	s.expire()
	s.table.Compact(0)
}
