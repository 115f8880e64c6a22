// Package reorder owns the `reorder` stage, which holds each key's messages for a while
// and passes them on in the order of their own time.
package reorder

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"slices"
	"sort"
	"time"

	"sluice/internal/expression"
	"sluice/internal/setting"
	"sluice/internal/trigger/keyed"
	"sluice/internal/trigger/stage"
	"sluice/internal/wire"
)

// Config is a `reorder` stage.
type Config struct {
	setting.Place
	By     *setting.Node `yaml:"by" doc:"An expression; the messages of each of its values are sorted apart. Default: all together."`
	Within time.Duration `yaml:"within" required:"true" doc:"Hold a message until its key has sent a time this much later, or for this long."`

	by *expression.Program
}

// Check implements stage.Config.
func (c *Config) Check(k *setting.Checker, at *stage.Place) stage.Traits {
	c.by = at.Compile(k, c.By, expression.Anything)
	keyed.CheckLength(k, c.Place, "within", c.Within, time.Millisecond)
	if !at.Timed {
		k.Errorf(c.Pos(), "reorder sorts messages by their own time; put a time stage before it")
	}
	at.Delay += c.Within
	return stage.Traits{
		Programs: []*expression.Program{c.by}, Once: true, Holds: true,
		Identity: c.By.Fingerprint(), SharesTopics: !at.SplitsTopics(c.by),
	}
}

// New implements stage.Config.
func (c *Config) New(env *stage.Env) stage.Stage { return c.stage(env) }

// Retired implements stage.Retirer.
func (c *Config) Retired(env *stage.Env) stage.Retired {
	env.HoldsMessages()
	return c.stage(env)
}

func (c *Config) stage(env *stage.Env) *Stage {
	return &Stage{config: c, env: env, frame: env.NewFrame()}
}

// held is a message that waits. Its entry's key is its number.
type held struct {
	frame []byte
	time  int64
	// age is at the Listening time of its arrival.
	age  keyed.Timer
	line *keyed.Entry[line]
}

// line is the messages of one key, in order.
type line struct {
	waiting []*keyed.Entry[held]
	// latest is the highest time that the key has sent, and passed that of the last
	// message passed on. Each is 0 until there is one.
	latest, passed int64
	setBack        stage.SetBack
	// idle runs while nothing waits.
	idle keyed.Timer
}

// Stage holds the messages that wait.
type Stage struct {
	config *Config
	env    *stage.Env
	frame  *stage.Frame

	messages keyed.Table[held]
	ages     keyed.Queue[held]
	lines    keyed.Table[line]
	idle     keyed.Queue[line]
	// number is that of the last message, and orders those with the same time.
	number             uint64
	bytes              int
	limited, forgotten uint64

	key []byte // scratch
}

// Handle implements stage.Stage.
func (s *Stage) Handle(f *stage.Frame) {
	key, err := keyed.Key(s.config.by, &f.Scope)
	if err != nil {
		s.env.Fail(f, err)
		return
	}
	s.key = key.AppendKey(s.key[:0])
	e := s.lines.Get(s.key)
	if e == nil {
		e = s.lines.Add(string(s.key))
	}
	l := &e.State
	at := f.Order(l.latest)
	switch late := l.passed != 0 && at < l.passed; {
	case late && f.Replaying():
		s.env.Pass(f)
		return
	case late && l.setBack.Proves(f, l.latest):
		s.pass(e, l.latest)
		l.latest, l.passed = 0, 0
	case late:
		s.lines.Touch(e)
		s.env.Fail(f, fmt.Errorf("the message's time is %s, and one of %s has gone on already; raise within above %v, or replay it to pass it on out of order",
			stage.Stamp(at), stage.Stamp(l.passed), s.config.Within))
		return
	}
	l.setBack = stage.SetBack{}
	s.number++
	m := s.messages.Add(string(binary.BigEndian.AppendUint64(s.key[:0], s.number)))
	m.State = held{frame: s.env.Hold(nil, f), time: at, line: e}
	s.ages.Set(m, &m.State.age, s.env.Now.Listening)
	s.messages.Touch(m)
	s.insert(m)
	if l.latest == 0 || at > l.latest {
		l.latest = at
	}
	s.env.Keeps(keyed.Group(m.Key, 0))
	s.env.Remark(f, "held")
	s.pass(e, l.latest-int64(s.config.Within))
	s.keepLimits()
}

func (s *Stage) insert(m *keyed.Entry[held]) {
	l := &m.State.line.State
	place := sort.Search(len(l.waiting), func(i int) bool {
		other := l.waiting[i]
		return other.State.time > m.State.time || other.State.time == m.State.time && other.Key > m.Key
	})
	l.waiting = slices.Insert(l.waiting, place, m)
	s.idle.Stop(&l.idle)
	s.bytes += len(m.State.frame)
}

func (s *Stage) remove(m *keyed.Entry[held]) {
	l := &m.State.line.State
	if l.waiting[0] == m {
		l.waiting[0], l.waiting = nil, l.waiting[1:]
	} else {
		l.waiting = slices.DeleteFunc(l.waiting, func(other *keyed.Entry[held]) bool { return other == m })
	}
	s.ages.Stop(&m.State.age)
	s.bytes -= len(m.State.frame)
}

// pass passes on a key's messages up to and including a time.
func (s *Stage) pass(e *keyed.Entry[line], until int64) {
	l := &e.State
	for len(l.waiting) > 0 && l.waiting[0].State.time <= until {
		m := l.waiting[0]
		s.remove(m)
		s.messages.Remove(m)
		l.passed = m.State.time
		s.env.Continue(s.frame, m.State.frame, keyed.Group(m.Key, 0))
	}
	if len(l.waiting) == 0 {
		l.waiting = nil
		s.idle.Set(e, &l.idle, s.env.Now.Listening)
	}
	s.lines.Touch(e)
}

func (s *Stage) passOldest() {
	oldest := &s.ages.First().State
	s.pass(oldest.line, oldest.time)
}

func (s *Stage) keepLimits() {
	limits := s.env.Limits
	for s.messages.Len() > limits.Keys || s.bytes > limits.Bytes {
		s.limited++
		s.passOldest()
	}
	for s.lines.Len() > limits.Keys && s.idle.First() != nil {
		e := s.idle.First()
		s.idle.Stop(&e.State.idle)
		s.lines.Remove(e)
		s.forgotten++
	}
}

// Wait implements stage.Timed.
func (s *Stage) Wait(now stage.Clock) int64 {
	if m := s.ages.First(); m != nil {
		return now.Until(m.State.age.At + int64(s.config.Within))
	}
	return stage.Never
}

// Fire implements stage.Timed.
func (s *Stage) Fire(stage.Clock) { s.passOldest() }

// Flush implements stage.Holder.
func (s *Stage) Flush(string) {
	for s.ages.First() != nil {
		s.passOldest()
	}
}

// End implements stage.Retired.
func (s *Stage) End(stage.Stage) { s.Flush("edit") }

// Counts implements stage.Stateful.
func (s *Stage) Counts() stage.Counts {
	c := stage.Counts{Keys: s.lines.Len(), Buffered: uint64(s.messages.Len()), Forgotten: s.forgotten}
	if s.limited > 0 {
		c.Notice = fmt.Sprintf("%s reached its limit of %d messages or %v, and passed some on early; shorten within",
			s.env.Name, s.env.Limits.Keys, setting.Size(s.env.Limits.Bytes))
	}
	return c
}

// Dirty implements stage.Stateful.
func (s *Stage) Dirty() bool { return s.messages.Dirty() || s.lines.Dirty() }

// Append implements stage.Stateful.
func (s *Stage) Append(dst []byte, whole bool) []byte {
	now := s.env.Now
	dst = s.lines.Append(wire.AppendUint(dst, s.number), whole, func(dst []byte, e *keyed.Entry[line], _ bool) []byte {
		l := &e.State
		dst = l.setBack.Append(dst)
		return l.idle.Append(wire.AppendInt(wire.AppendInt(dst, l.latest-now.Wall), l.passed-l.latest), now.Listening)
	})
	return s.messages.Append(dst, whole, func(dst []byte, m *keyed.Entry[held], _ bool) []byte {
		h := &m.State
		dst = wire.AppendInt(wire.AppendBytes(wire.AppendString(dst, h.line.Key), h.frame), h.time-now.Wall)
		return h.age.Append(dst, now.Listening)
	})
}

// Read implements stage.Stateful.
func (s *Stage) Read(r *wire.Reader, _ bool) {
	now := s.env.Now
	s.number = r.Uint()
	s.lines.Read(r, func(e *keyed.Entry[line]) { s.idle.Stop(&e.State.idle) }, func(e *keyed.Entry[line]) {
		l := &e.State
		l.setBack.Read(r)
		l.latest = now.Wall + r.Int()
		l.passed = l.latest + r.Int()
		s.idle.Read(r, e, &l.idle, now.Listening)
	})
	s.messages.Read(r, s.remove, func(m *keyed.Entry[held]) {
		if m.State.line != nil {
			s.remove(m)
		}
		key := r.Bytes()
		m.State = held{line: s.lines.Get(key), frame: bytes.Clone(r.Bytes()), time: now.Wall + r.Int()}
		if m.State.line == nil {
			m.State.line = s.lines.Add(string(key))
		}
		s.ages.Read(r, m, &m.State.age, now.Listening)
		s.insert(m)
	})
}
