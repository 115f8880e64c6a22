package device

import (
	"strings"

	"sluice/internal/expression"
	"sluice/internal/input/event"
)

// Simulation stands for the registry in `sluice test`. Every device exists, and
// has had the readings that the test has published.
type Simulation struct{ devices map[string]*device }

// Module answers for devices.NAME.MODULE in expressions.
func (s *Simulation) Module(name, module string) expression.Reading {
	number, err := ParseModule(module)
	if err != nil {
		return bad(err.Error())
	}
	return s.device(name).newest.reading(number)
}

func (s *Simulation) device(name string) *device {
	if s.devices == nil {
		s.devices = map[string]*device{}
	}
	if s.devices[name] == nil {
		s.devices[name] = &device{Spec: Spec{Name: name}}
	}
	return s.devices[name]
}

// Publish takes a message on publish/USER/NAME as that device's reading at a
// time, and reports whether it is one.
func (s *Simulation) Publish(topic string, payload []byte, now int64, emit func(event.Name, event.Body)) bool {
	prefix, _, name := splitTopic(topic)
	p, err := parseReport(string(payload))
	if prefix != readingPrefix || name == "" || strings.Contains(name, "/") || err != nil {
		return false
	}
	d := s.device(name)
	modules := make([]module, len(p.settings))
	for i, setting := range p.settings {
		modules[i] = d.newest.next(setting, now)
	}
	d.update(modules, emit)
	return true
}
