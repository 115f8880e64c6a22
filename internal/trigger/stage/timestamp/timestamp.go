// Package timestamp owns the `time` stage, which gives a message its own time.
package timestamp

import (
	"fmt"
	"time"

	"sluice/internal/expression"
	"sluice/internal/setting"
	"sluice/internal/trigger/stage"
	"sluice/internal/value"
)

// Config is the expression that gives the time.
type Config struct {
	stage.Expression
	time *expression.Program
}

// Check implements stage.Config.
func (c *Config) Check(k *setting.Checker, at *stage.Place) stage.Traits {
	c.time = at.Compile(k, c.Node, expression.Anything)
	at.Timed = true
	return stage.Traits{Programs: []*expression.Program{c.time}, Reshapes: true}
}

// New implements stage.Config.
func (c *Config) New(env *stage.Env) stage.Stage { return &stamper{env, c.time} }

// Nanoseconds in 64 bits reach from 1678 to 2262, and windows need a margin. These are
// the Unix seconds at which 1900 and 2200 begin.
const earliest, latest = -2208988800, 7258118400

type stamper struct {
	env  *stage.Env
	time *expression.Program
}

func (s *stamper) Handle(f *stage.Frame) {
	if err := s.stamp(f); err != nil {
		s.env.Fail(f, err)
		return
	}
	if s.env.Trace != nil {
		s.env.Show(f, value.UnixNano(f.Time), "")
	}
	s.env.Pass(f)
}

func (s *stamper) stamp(f *stage.Frame) error {
	v, err := s.time.Eval(&f.Scope)
	if err != nil || v.IsNull() {
		return err
	}
	t, err := value.ToTimeIn(v, time.UTC, f.Arrival)
	if err != nil {
		return err
	}
	if t.Unix() < earliest || t.Unix() >= latest {
		return fmt.Errorf("%s is not between the years 1900 and 2199; check the device's clock and the unit of its time",
			t.UTC().Format(time.RFC3339))
	}
	f.SetTime(t.UnixNano())
	return nil
}
