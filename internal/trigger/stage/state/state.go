// Package state owns the `state` stage, which keeps variables for each key and
// updates them in message order.
package state

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/expr-lang/expr/parser/utils"

	"sluice/internal/expression"
	"sluice/internal/setting"
	"sluice/internal/trigger/keyed"
	"sluice/internal/trigger/stage"
	"sluice/internal/value"
	"sluice/internal/wire"
)

// Config is a `state` stage.
type Config struct {
	setting.Place
	By     *setting.Node              `yaml:"by" doc:"An expression; each of its values has its own variables. Default: one set in all."`
	Set    setting.Map[*setting.Node] `yaml:"set" required:"true" doc:"The variables, each with the expression for its new value, run in order. A null leaves a variable as it is."`
	Expire time.Duration              `yaml:"expire" doc:"Forget a key that has had no message for this long while Sluice was connected."`

	by       *expression.Program
	names    []string
	programs []*expression.Program
}

// Check implements stage.Config.
func (c *Config) Check(k *setting.Checker, at *stage.Place) stage.Traits {
	keyed.CheckLength(k, c.Place, "expire", c.Expire, time.Millisecond)
	c.by = at.Compile(k, c.By, expression.Anything)
	c.names, c.programs = c.Set.Names(), nil
	if c.Has("set") && len(c.Set) == 0 {
		k.Errorf(c.At("set"), "set names no variable; write one such as {total: \"(state.total ?? 0) + value.n\"}")
	}
	at.Vars, at.State = at.Vars|expression.StateVars, slices.Concat(at.State, c.names)
	for _, variable := range c.Set {
		if !utils.IsValidIdentifier(variable.Name) {
			k.Errorf(variable.Pos, "an expression could not name the variable %q; use letters, digits and _", variable.Name)
		}
		c.programs = append(c.programs, at.Compile(k, variable.Value, expression.Anything))
	}
	return stage.Traits{
		Programs: append([]*expression.Program{c.by}, c.programs...), Once: true,
		Identity: c.By.Fingerprint(), Signs: c.names, SharesTopics: !at.SplitsTopics(c.by),
	}
}

// New implements stage.Config.
func (c *Config) New(env *stage.Env) stage.Stage {
	s := &Stage{config: c, env: env}
	s.table.Init(env.Limits, keyed.Packing[variables]{Pack: pack, Unpack: unpack})
	s.table.Order(&s.idle, func(v *variables) *keyed.Timer { return &v.heard })
	return s
}

// maxBytes bounds the variables of one key, which are stored whole at each change.
const maxBytes = 1 << 20

type variables struct {
	// values holds the stored form of each variable, in the order of Config.names.
	values []byte
	// heard is at the Listening time of the last message. It runs only with `expire`.
	heard keyed.Timer
}

type entry = keyed.Entry[variables]

func pack(dst []byte, e *entry) []byte {
	if size(e) > keyed.LargestPacked {
		return nil
	}
	return append(dst, e.State.values...)
}

func unpack(packed []byte, e *entry, _ bool) { e.State.values = packed }

// Stage holds the variables of each key.
type Stage struct {
	config *Config
	env    *stage.Env
	table  keyed.Table[variables]
	idle   keyed.Queue[variables]
	bytes  int
	full   bool
	// storedNames are the variables of the stored state, if an edit has changed them.
	storedNames []string

	// key and scratch are reused between messages.
	key, scratch []byte
}

// Handle implements stage.Stage. After an error nothing has changed.
func (s *Stage) Handle(f *stage.Frame) {
	if err := s.update(f); err != nil {
		s.env.Fail(f, err)
		return
	}
	if s.env.Trace != nil {
		s.env.Show(f, value.Object(f.State), "")
	}
	s.env.Pass(f)
}

func (s *Stage) update(f *stage.Frame) error {
	c := s.config
	key, err := keyed.Key(c.by, &f.Scope)
	if err != nil {
		return err
	}
	s.key = key.AppendKey(s.key[:0])
	s.expire()
	e := s.table.Get(s.key)
	var before []byte
	if e != nil {
		before = e.State.values
	}
	s.load(f, before)
	changed := false
	for i, p := range c.programs {
		v, err := p.Eval(&f.Scope)
		if err != nil {
			return fmt.Errorf("set.%s: %w", c.names[i], err)
		}
		if !v.IsNull() {
			f.SetState(c.names[i], v)
			changed = true
		}
	}
	if changed {
		if e, err = s.store(f, e); err != nil {
			return err
		}
	}
	if e != nil && c.Expire > 0 {
		s.idle.Set(e, &e.State.heard, s.env.Now.Listening)
		s.table.Touch(e)
	}
	return nil
}

// load gives f the variables in values, which it then points into.
func (s *Stage) load(f *stage.Frame, values []byte) {
	r := wire.NewReader(values)
	for _, name := range s.config.names {
		v, _ := value.Read(&r) // null for a key that has no variables yet
		if values == nil {
			v = s.env.InitialState[name]
		}
		f.SetState(name, v)
	}
}

// store keeps f's variables in e, or in a new entry if e is nil.
func (s *Stage) store(f *stage.Frame, e *entry) (*entry, error) {
	s.scratch = keyed.Reuse(s.scratch)
	all := value.Object(f.State)
	for _, name := range s.config.names {
		v, _ := all.Get(name)
		s.scratch = v.Append(s.scratch)
	}
	growth, limits := len(s.key)+len(s.scratch), s.env.Limits
	if e != nil {
		if bytes.Equal(e.State.values, s.scratch) {
			return e, nil
		}
		growth -= size(e)
	}
	if len(s.scratch) > maxBytes {
		return nil, fmt.Errorf("the variables of one key would take %d bytes, and the limit is %v; keep less in them",
			len(s.scratch), setting.Size(maxBytes))
	}
	s.full = growth > 0 && s.bytes+growth > limits.Bytes || e == nil && s.table.Len() >= limits.Keys
	if s.full {
		return nil, fmt.Errorf("the state is at its limit of %v; set expire, or use a `by` with fewer values", limits)
	}
	if e == nil {
		e = s.table.Add(string(s.key))
	}
	s.bytes += growth
	e.State.values = append(keyed.Reuse(e.State.values), s.scratch...)
	s.table.Touch(e)
	s.load(f, e.State.values)
	return e, nil
}

func size(e *entry) int { return len(e.Key) + len(e.State.values) }

func (s *Stage) expire() {
	for e := s.idle.First(); e != nil && s.env.Now.Listening-e.State.heard.At >= int64(s.config.Expire); e = s.idle.First() {
		s.release(e)
		s.table.Remove(e)
	}
}

func (s *Stage) release(e *entry) {
	s.idle.Stop(&e.State.heard)
	s.bytes -= size(e)
}

// Counts implements stage.Stateful.
func (s *Stage) Counts() stage.Counts {
	c := stage.Counts{Keys: s.table.Len()}
	if s.full {
		c.Notice = fmt.Sprintf("%s is at its limit of %v, so messages with new keys are dead letters; set expire, or use a `by` with fewer values", s.env.Name, s.env.Limits)
	}
	return c
}

// Names implements stage.Keeper.
func (s *Stage) Names() []string { return s.config.names }

// Variables implements stage.Keeper.
func (s *Stage) Variables(yield func(key, variables value.Value) bool) {
	for e := range s.table.All() {
		if e.State.heard.Running() && s.env.Now.Listening-e.State.heard.At >= int64(s.config.Expire) {
			continue
		}
		var f stage.Frame
		s.load(&f, e.State.values)
		if !yield(value.FromKey(e.Key), value.Object(f.State)) {
			return
		}
	}
}

// SetVariables implements stage.Keeper.
func (s *Stage) SetVariables(key, variables value.Value) (taken []string, err error) {
	var f stage.Frame
	s.key = key.AppendKey(s.key[:0])
	e := s.table.Get(s.key)
	s.load(&f, nil)
	if e != nil {
		s.load(&f, e.State.values)
	}
	for _, variable := range variables.Fields() {
		if slices.Contains(s.config.names, variable.Name) {
			f.SetState(variable.Name, variable.Value)
			taken = append(taken, variable.Name)
		}
	}
	if len(taken) > 0 {
		_, err = s.store(&f, e)
	}
	return taken, err
}

// Dirty implements stage.Stateful.
func (s *Stage) Dirty() bool { return s.table.Dirty() }

// Append implements stage.Stateful.
func (s *Stage) Append(dst []byte, whole bool) []byte {
	s.expire()
	if whole {
		dst = wire.AppendString(dst, strings.Join(s.config.names, " "))
	}
	defer s.table.Compact(s.bytes)
	return s.table.Append(dst, whole, func(dst []byte, e *entry, _ bool) []byte {
		return e.State.heard.Append(wire.AppendBytes(dst, e.State.values), s.env.Now.Listening)
	})
}

// Read implements stage.Stateful.
func (s *Stage) Read(r *wire.Reader, whole bool) {
	if whole {
		if names := strings.Fields(strings.Clone(r.String())); !slices.Equal(names, s.config.names) {
			s.storedNames = names
		}
	}
	s.table.Read(r, s.release, func(e *entry) {
		if e.State.values != nil {
			s.bytes -= size(e)
		}
		e.State.values = s.rearrange(r.Bytes())
		s.bytes += size(e)
		s.idle.Read(r, e, &e.State.heard, s.env.Now.Listening)
		if s.config.Expire == 0 {
			s.idle.Stop(&e.State.heard)
		} else if !e.State.heard.Running() {
			s.idle.Set(e, &e.State.heard, s.env.Now.Listening)
		}
	})
	s.table.Compact(s.bytes)
}

// rearrange copies stored variables, into the order of the present config.
func (s *Stage) rearrange(stored []byte) []byte {
	if s.storedNames == nil {
		return append([]byte{}, stored...)
	}
	values, r := make([]value.Value, len(s.config.names)), wire.NewReader(stored)
	for _, name := range s.storedNames {
		v, _ := value.Read(&r) // a damaged variable is null
		if i := slices.Index(s.config.names, name); i >= 0 {
			values[i] = v
		}
	}
	var arranged []byte
	for _, v := range values {
		arranged = v.Append(arranged)
	}
	return arranged
}
