// Package dedupe owns a trigger's `dedupe` stage: it remembers the keys that it
// has seen for a while, so that repeats can be filtered. It does no I/O and is
// handed its time.
package dedupe

import (
	"crypto/sha256"
	"fmt"
	"time"

	"sluice/internal/expression"
	"sluice/internal/message"
	"sluice/internal/setting"
	"sluice/internal/trigger/keyed"
	"sluice/internal/wire"
)

// Config is a trigger's `dedupe`.
type Config struct {
	setting.Place
	By     *setting.Node `yaml:"by" required:"true" doc:"An expression whose value is the same for a message and its repeats."`
	Within time.Duration `yaml:"within" required:"true" doc:"How long after a message its repeats are filtered."`

	by *expression.Program
}

// Check compiles the expression and refuses what cannot work.
func (c *Config) Check(k *setting.Checker, o expression.Options) {
	c.by = expression.Compile(c.By, o, k)
	keyed.CheckLength(k, c.Place, "within", c.Within, time.Millisecond)
}

// Key is the compiled `by`.
func (c *Config) Key() *expression.Program { return c.by }

// entry has a timer at the Steady time of the message that passed.
type entry = keyed.Entry[keyed.Timer]

// Stage holds the keys that one trigger has seen.
type Stage struct {
	config  *Config
	limit   int
	table   keyed.Table[keyed.Timer]
	ages    keyed.Queue[keyed.Timer]
	limited uint64
	key     []byte
}

// New makes the stage of a checked config. It remembers at most limit keys.
func New(c *Config, limit int) *Stage { return &Stage{config: c, limit: limit} }

// Limited counts the keys that the limit made the stage forget early.
func (s *Stage) Limited() uint64 { return s.limited }

// Repeat reports whether the message in scope is a repeat. One whose key is null
// never is.
func (s *Stage) Repeat(scope *expression.Scope, now message.Stamp) (bool, error) {
	key, err := s.config.by.Eval(scope)
	if err != nil {
		return false, fmt.Errorf("by: %w", err)
	}
	if key.IsNull() {
		return false, nil
	}
	// A long key, such as a whole payload, is remembered by its hash.
	if s.key = key.AppendKey(s.key[:0]); len(s.key) >= sha256.Size {
		hash := sha256.Sum256(s.key)
		s.key = append(s.key[:0], hash[:]...)
	}
	s.expire(now)
	if s.table.Get(s.key) != nil {
		return true, nil
	}
	if s.table.Len() >= s.limit {
		oldest := s.ages.First()
		s.release(oldest)
		s.table.Remove(oldest)
		s.limited++
	}
	e := s.table.Add(string(s.key))
	s.ages.Set(e, &e.State, now.Steady)
	s.table.Touch(e)
	return false, nil
}

func (s *Stage) expire(now message.Stamp) {
	for e := s.ages.First(); e != nil && now.Steady-e.State.At >= int64(s.config.Within); e = s.ages.First() {
		s.release(e)
		s.table.Expire(e)
	}
}

func (s *Stage) release(e *entry) { s.ages.Stop(&e.State) }

// Dirty reports whether anything changed since Append.
func (s *Stage) Dirty() bool { return s.table.Dirty() }

// Append adds the changes since the last Append to dst, or else all the keys.
// Times are stored relative to now.
func (s *Stage) Append(dst []byte, whole bool, now message.Stamp) []byte {
	s.expire(now)
	return s.table.Append(dst, whole, func(dst []byte, e *entry) []byte { return e.State.Append(dst, now.Steady) })
}

// Read applies what Append wrote at now.
func (s *Stage) Read(r *wire.Reader, now message.Stamp) {
	s.table.Read(r, s.release, func(e *entry) { s.ages.Read(r, e, &e.State, now.Steady) })
	s.expire(now)
}
