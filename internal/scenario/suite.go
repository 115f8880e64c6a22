package scenario

import (
	"context"
	"maps"
	"slices"
	"sync"

	"sluice/internal/config"
	"sluice/internal/input"
	"sluice/internal/mqtt"
	"sluice/internal/trigger"
	"sluice/internal/trigger/table"
	"sluice/internal/trigger/view"
)

// suite is what the worlds of one config share. It is worked out once, so that a test
// costs only as much as the triggers that it reaches.
type suite struct {
	config *config.Config
	// These hold the enabled triggers, as indexes of config.Triggers. Each is in either
	// byFilter, onEvents or onTimers.
	byName             map[string]int
	byFilter           mqtt.Tree[[]int]
	onEvents, onTimers []int

	services map[string]*config.Service
	prepared map[int]preparedTrigger
	// chainSteps names the steps of the enabled triggers' chains.
	chainSteps func() []string
	// files reads each table that is a file, once.
	files map[string]func() (*table.Rows, error)
}

// preparedTrigger is what a trigger's Logic needs of the rest of the config.
type preparedTrigger struct {
	options trigger.LogicOptions
	view    *view.Plan
}

// newSuite takes the triggers that included picks as enabled.
func newSuite(cfg *config.Config, included func(name string, t *trigger.Config) bool) *suite {
	s := &suite{
		config: cfg, byName: map[string]int{}, services: map[string]*config.Service{},
		prepared: map[int]preparedTrigger{}, files: map[string]func() (*table.Rows, error){},
	}
	for i := range cfg.Triggers {
		if t := &cfg.Triggers[i]; included(t.Name, &t.Value) {
			s.byName[t.Name] = i
			s.route(i, &t.Value)
		}
	}
	for i := range cfg.Services {
		s.services[cfg.Services[i].Name] = &cfg.Services[i].Value
	}
	for i := range cfg.Tables {
		if t := &cfg.Tables[i].Value; t.IsFile() {
			s.files[cfg.Tables[i].Name] = sync.OnceValues(func() (*table.Rows, error) { return t.Read(context.Background()) })
		}
	}
	s.chainSteps = sync.OnceValue(s.listChainSteps)
	return s
}

func (s *suite) route(i int, t *trigger.Config) {
	if _, timed := t.Input().(input.Timer); timed {
		s.onTimers = append(s.onTimers, i)
		return
	}
	if t.Input().Route().Events {
		s.onEvents = append(s.onEvents, i)
		return
	}
	for _, filter := range t.Input().Route().Filters {
		_, filter = mqtt.SplitShare(filter)
		others, _ := s.byFilter.Get(filter)
		s.byFilter.Set(filter, append(others, i))
	}
}

// candidates lists, in the config's order, the triggers that may take a message on topic.
func (s *suite) candidates(topic string) []int {
	found := slices.Clone(s.onEvents)
	s.byFilter.Match(topic, func(triggers []int) { found = append(found, triggers...) })
	slices.Sort(found)
	return slices.Compact(found)
}

func (s *suite) prepare(i int) preparedTrigger {
	p, done := s.prepared[i]
	if !done {
		t := &s.config.Triggers[i].Value
		p = preparedTrigger{s.config.LogicOptions(t), s.config.View(t)}
		s.prepared[i] = p
	}
	return p
}

func (s *suite) listChainSteps() (steps []string) {
	for i := range maps.Values(s.byName) {
		for _, p := range s.config.Programs(&s.config.Triggers[i].Value) {
			steps = append(steps, p.Steps()...)
		}
	}
	slices.Sort(steps)
	return slices.Compact(steps)
}
