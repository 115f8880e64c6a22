// Package pipeline owns pipelines: tasks that run in order, on timers and
// events. It does no I/O and is handed its time.
package pipeline

import (
	"strings"

	"sluice/internal/input/event"
	"sluice/internal/schedule"
	"sluice/internal/setting"
)

// Config is one pipeline.
type Config struct {
	setting.Place
	Run      []string        `yaml:"run" required:"true" doc:"The tasks, in order: points.NAME.read and topics.NAME.publish."`
	Schedule schedule.Config `yaml:",inline"`

	tasks []event.Element
}

// Check validates the pipeline. readable says whether a point has a source.
func (c *Config) Check(k *setting.Checker, name string, readable func(point string) bool) {
	c.Schedule.Check(k, c.Place)
	if c.Schedule.Empty() {
		k.Warnf(c.Pos(), "pipeline %s: %s", name, unscheduled)
	}
	c.tasks = nil
	for i, text := range c.Run {
		pos := c.AtItem("run", i)
		kind, rest, _ := strings.Cut(strings.TrimSpace(text), ".")
		element, verb, _ := strings.Cut(rest, ".")
		task := event.Element{Kind: event.Kind(kind), Name: element}
		switch reads := task.Kind == event.Points && verb == "read"; {
		case !reads && (task.Kind != event.Topics || verb != "publish"):
			k.Errorf(pos, "%q is not a task; write points.NAME.read or topics.NAME.publish", text)
		case !task.Declared(k, pos):
		case reads && !readable(element):
			k.Errorf(pos, "point %s has nothing to be read from; give it modbus, http or compute, or remove this task", element)
		default:
			c.tasks = append(c.tasks, task)
		}
	}
}

const unscheduled = "nothing schedules it, so it never runs; add every, cron or on"

// Tasks are the points that it reads and the topics that it publishes.
func (c *Config) Tasks() []event.Element { return c.tasks }
