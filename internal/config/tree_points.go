package config

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"sluice/internal/expression"
	"sluice/internal/message"
	"sluice/internal/plant/point"
	"sluice/internal/setting"
	"sluice/internal/trigger"
	"sluice/internal/trigger/view"
)

// LogicOptions gives what the config says of a trigger's services and of the points that it reads.
func (c *Config) LogicOptions(t *trigger.Config) trigger.LogicOptions {
	o := trigger.LogicOptions{Services: c.Callees(t)}
	if plan := c.View(t); plan != nil {
		o.View = plan.New
	}
	return o
}

// View is the plan of what a trigger reads besides its messages, or nil if that is nothing.
func (c *Config) View(t *trigger.Config) *view.Plan {
	programs, names := c.Programs(t), c.pointsSetBy(t)
	setters := map[string]func(*message.Call) ([]point.Assignment, error){}
	for _, name := range t.Services() {
		if s, ok := c.Services.Get(name); ok && len(s.Traits().Points) > 0 {
			kind := s.Kind()
			setters[name] = func(call *message.Call) ([]point.Assignment, error) {
				prepared, err := kind.Prepare(call)
				return prepared.Points, err
			}
		}
	}
	return view.NewPlan(view.Trigger{
		Programs: programs, Timed: c.timersReadPoints(t), Setters: setters, Sets: names.has,
		Point:     func(name string) *point.Config { return c.points[name] },
		AllPoints: c.Place.Node().Get("points"),
	})
}

// timersReadPoints reports whether a trigger may read points when no message has come.
func (c *Config) timersReadPoints(t *trigger.Config) bool {
	programs, holds := t.LaterPrograms()
	if !holds {
		return false
	}
	for _, s := range c.Callees(t) {
		programs = append(programs, s.Placeholders...)
	}
	return view.NewPlan(view.Trigger{Programs: programs, Point: func(string) *point.Config { return nil }}) != nil
}

// pointNames is the names under the `set` of some services.
type pointNames struct {
	fixed     map[string]bool
	templates []string
}

func (c *Config) pointsSetBy(t *trigger.Config) pointNames {
	names := pointNames{fixed: map[string]bool{}}
	for _, service := range t.Services() {
		s, _ := c.Services.Get(service)
		for _, name := range s.Traits().Points {
			if strings.Contains(name, "{{") {
				names.templates = append(names.templates, name)
			} else {
				names.fixed[name] = true
			}
		}
	}
	return names
}

func (n pointNames) has(name string) bool {
	return n.fixed[name] || slices.ContainsFunc(n.templates, func(template string) bool { return point.MayName(template, name) })
}

// checkPointReads finds the triggers whose results depend on the order of two sessions,
// which MQTT does not give.
func (c *Config) checkPointReads(k *setting.Checker) {
	c.points = make(map[string]*point.Config, len(c.Plant.Points))
	for i := range c.Plant.Points {
		c.points[c.Plant.Points[i].Name] = &c.Plant.Points[i].Value
	}
	if len(c.points) == 0 {
		return
	}
	setters := map[int]pointNames{}
	for i := range c.Triggers {
		t := &c.Triggers[i].Value
		if names := c.pointsSetBy(t); len(names.fixed)+len(names.templates) > 0 {
			setters[i] = names
			c.checkOwnPoints(k, t)
			c.checkOwnWrites(k, t)
		}
	}
	order := slices.Sorted(maps.Keys(setters))
	for i := 0; i < len(c.Triggers) && len(order) > 0; i++ {
		c.checkJoin(k, i, order, setters)
	}
}

func (c *Config) checkOwnPoints(k *setting.Checker, t *trigger.Config) {
	own := c.View(t).Own()
	for _, name := range own {
		c.points[name].MarkReadBack()
	}
	spread := t.Partitions > 1 || t.Input().Traits().Shared && t.RunOn == ""
	if len(own) > 0 && c.Cluster != nil && c.Clustered(t) && spread {
		k.Errorf(t.Pos(), "this trigger reads the point %s and sets it, which needs its messages in one order; "+
			"remove its partitions or $share, or keep the value in a state stage", own[0])
	}
}

// checkOwnWrites refuses a write whose value is worked out from the point that it goes to. A write
// can fail, so a trigger sees only what the server has reported, and not its own writes since.
func (c *Config) checkOwnWrites(k *setting.Checker, t *trigger.Config) {
	for _, name := range t.Services() {
		s, ok := c.Services.Get(name)
		if !ok {
			continue
		}
		writer, ok := s.Kind().(interface{ Writes() []expression.Field })
		if !ok {
			continue
		}
		for _, w := range writer.Writes() {
			if slices.Contains(c.rootsOf(view.Origins(w.Program, t.Replacements()), (*point.Config).Polled), w.Name) {
				k.Errorf(w.Program.Pos(), "the value for point %[1]s is worked out from that point, which shows a write only once its server "+
					"reports it, so messages in a burst would all start from the same value; keep the value in a state stage, as in "+
					"stages: [{state: {set: {n: (state.n ?? points.%[1]s.value) + value}}}], and write state.n", w.Name)
			}
		}
	}
}

// checkJoin warns once of a trigger on topics that reads a point which another such trigger sets.
func (c *Config) checkJoin(k *setting.Checker, reader int, order []int, setters map[int]pointNames) {
	t := &c.Triggers[reader].Value
	if !t.Enabled || len(t.Topic) == 0 {
		return
	}
	for _, program := range c.Programs(t) {
		for _, name := range c.rootsOf(program.Points(), (*point.Config).Settable) {
			for _, i := range order {
				if other := &c.Triggers[i]; i != reader && other.Value.Enabled && len(other.Value.Topic) > 0 && setters[i].has(name) {
					k.Warnf(program.Pos(), "%s", joinWarning(name, other.Name, other.Value.Topic, t.Topic))
					return
				}
			}
		}
	}
}

// rootsOf gives the points that match, among these and those that they are computed from.
func (c *Config) rootsOf(names []string, matches func(*point.Config) bool) (roots []string) {
	seen := map[string]bool{}
	for names = slices.Clone(names); len(names) > 0; names = names[1:] {
		p := c.points[names[0]]
		if p == nil || seen[names[0]] {
			continue
		}
		seen[names[0]] = true
		if matches(p) {
			roots = append(roots, names[0])
		}
		names = append(names, p.Inputs()...)
	}
	return roots
}

func joinWarning(name, setter string, setterTopics, readerTopics []string) string {
	topics := slices.Concat(setterTopics, slices.DeleteFunc(slices.Clone(readerTopics),
		func(f string) bool { return slices.Contains(setterTopics, f) }))
	return fmt.Sprintf("trigger %[2]s sets the point %[1]s, and MQTT gives no order between two triggers, so after a stop or in a burst "+
		"this may read an older or a newer value; where the order matters, use one trigger with topic: [%[3]s] and "+
		"stages: [{state: {set: {%[1]s: 'IS_UPDATE ? NEW_VALUE : nil'}}}, {where: not IS_UPDATE}], and read state.%[1]s",
		name, setter, strings.Join(topics, ", "))
}
