package config

import (
	"slices"

	"sluice/internal/input/event"
	"sluice/internal/setting"
	"sluice/internal/trigger"
)

// checkEvents checks the `on` of a trigger.
func (c *Config) checkEvents(k *setting.Checker, t *trigger.Config) {
	for i, text := range t.Input().Traits().Events {
		pos := t.AtItem("on", i)
		name, ok := event.Check(k, text, pos)
		if !ok {
			continue
		}
		c.events = append(c.events, name.Expand(k)...)
		if name.OfCall() && c.Cluster != nil {
			k.Errorf(pos, "a cluster cannot commit a `%s` event together with its cause, which may be on another node; "+
				"run this trigger and its source on a Sluice of their own", name.What)
		}
		if s, named := c.Services.Get(name.Element.Name); named && name.What == event.Replied {
			s.checkReplies(k, pos, "this event")
		}
	}
}

// Events lists what the triggers listen to, with a name for each element that a * stands for.
func (c *Config) Events() []event.Name { return c.events }

// HearsReplies reports whether a trigger listens to the replies of a service.
func (c *Config) HearsReplies(service string) bool {
	s, _ := c.Services.Get(service)
	return s.Traits().Replies && slices.Contains(c.events, event.Element{Kind: event.Services, Name: service}.Event(event.Replied))
}

// HearsDeadLetters reports whether a trigger listens to the dead letters of any trigger.
func (c *Config) HearsDeadLetters() bool {
	return slices.ContainsFunc(c.events, func(name event.Name) bool { return name.What == event.Dead })
}
