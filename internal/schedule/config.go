// Package schedule owns when a topic, a pipeline or a poll is due: the keys
// every, cron, zone and on, and the one queue that holds all their timers. It
// is handed its time, and has no goroutine.
package schedule

import (
	"cmp"
	"strings"
	"time"

	cron "github.com/netresearch/go-cron"

	"sluice/internal/input/event"
	"sluice/internal/setting"
	"sluice/internal/value"
)

// minEvery keeps a slip such as 1ms for 1m from taking a whole core.
const minEvery = 10 * time.Millisecond

// Config is any mix of a period, a calendar and events.
type Config struct {
	Every time.Duration `yaml:"every" doc:"A period, at least 10ms. It keeps its length when the system clock is set."`
	Cron  string        `yaml:"cron" doc:"Times on the calendar: minute, hour, day, month and weekday, with seconds in front if there are six fields; or @hourly, @daily, @weekly, @monthly, @yearly."`
	Zone  string        `yaml:"zone" doc:"The time zone of cron, such as Europe/Berlin. The default is UTC."`
	On    []string      `yaml:"on" doc:"Events, such as points.boiler_temp.changed."`

	calendar *cron.SpecSchedule
	events   []event.Name
}

// Check validates the schedule of the element that stands at place.
func (c *Config) Check(k *setting.Checker, place setting.Place) {
	if place.Has("every") && c.Every < minEvery {
		k.Errorf(place.At("every"), "every is %v; make it %v or longer", c.Every, minEvery)
	}
	if place.Has("cron") {
		c.checkCron(k, place)
	} else if place.Has("zone") {
		k.Errorf(place.At("zone"), "zone only applies to cron; add cron, or remove zone")
	}
	c.events = nil
	for i, text := range c.On {
		switch name, ok := event.Check(k, text, place.AtItem("on", i)); {
		case !ok:
		case name.OfCall():
			k.Errorf(place.AtItem("on", i), "only a trigger can listen to %s; have one set a point, and listen to that", name)
		default:
			c.events = append(c.events, name.Expand(k)...)
		}
	}
}

func (c *Config) checkCron(k *setting.Checker, place setting.Place) {
	zone, err := value.LoadZone(cmp.Or(c.Zone, "UTC"))
	if err != nil {
		k.Errorf(place.At("zone"), "unknown time zone %q; use a name such as Europe/Berlin or UTC", c.Zone)
		return
	}
	text := strings.TrimSpace(c.Cron)
	if strings.Contains(text, "TZ=") {
		k.Errorf(place.At("cron"), "cron names a time zone; put that in zone")
		return
	}
	// As in crontab(5), a day matches if either the day or the weekday does.
	parsed, err := cron.MustNewParser(cron.SecondOptional | cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow |
		cron.Descriptor | cron.Extended | cron.DowOrDom | cron.StepWildcard | cron.StrictDays).WithMaxSearchYears(searchYears).Parse(text)
	if err != nil {
		k.Errorf(place.At("cron"), `cron %q: %v; write minute, hour, day, month and weekday, as in "30 2 * * *"`, c.Cron, err)
		return
	}
	calendar, ok := parsed.(*cron.SpecSchedule)
	if !ok {
		k.Errorf(place.At("cron"), "cron %q is not a time on the calendar; for a period, use every", c.Cron)
		return
	}
	calendar.Location = zone
	c.calendar = calendar
}

// Events are those of On.
func (c *Config) Events() []event.Name { return c.events }

// Timed reports whether there is a period or a calendar.
func (c *Config) Timed() bool { return c.Every > 0 || c.Cron != "" }

// Empty reports whether the element is never due by this schedule.
func (c *Config) Empty() bool { return !c.Timed() && len(c.On) == 0 }

// Listen wakes l at each of the events.
func (c *Config) Listen(bus *event.Bus, l event.Listener) {
	for _, name := range c.events {
		bus.Listen(name, l)
	}
}
