package scenario

import (
	"slices"
	"time"

	"sluice/internal/config/testcase"
	"sluice/internal/message"
	"sluice/internal/trigger"
)

// defaultStart is where the clock of a test with no `start` begins.
func defaultStart() time.Time { return time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC) }

// firstMessageTime is the own time of a test's first message, if that goes into a window,
// or else defaultStart.
func (s *suite) firstMessageTime(test *testcase.Config) time.Time {
	start := defaultStart()
	first := slices.IndexFunc(test.Steps, func(s testcase.Step) bool { return s.Publish != nil })
	if first < 0 {
		return start
	}
	p := test.Steps[first].Publish
	m := p.Message()
	for _, i := range s.candidates(m.Topic) {
		if t := &s.config.Triggers[i].Value; t.Input().Takes(p.Connection, &m) {
			start = ownTime(t, m, start)
		}
	}
	return start
}

// ownTime is the `time` that a trigger with windows finds in m.
func ownTime(c *trigger.Config, m message.Message, otherwise time.Time) time.Time {
	if !c.Traits().Windows {
		return otherwise
	}
	var times []time.Time
	probe := trigger.NewLogic(c, trigger.LogicOptions{Trace: func(s trigger.Step) {
		if s.Stage == "time" && s.Name == "" && s.Value != nil {
			times = append(times, s.Value.Time())
		}
	}})
	probe.Advance(message.Stamp{Wall: otherwise.UnixNano()}, ignored{})
	probe.Handle(&m, ignored{})
	if len(times) == 0 {
		return otherwise
	}
	return slices.MinFunc(times, time.Time.Compare)
}

// ignored is a trigger.Output that keeps nothing.
type ignored struct{}

func (ignored) Call(*message.Call, []string) {}
func (ignored) Dead(*message.Call, error)    {}
