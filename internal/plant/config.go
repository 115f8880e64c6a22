// Package plant joins points, topics and pipelines by their events. Its core
// does no I/O and is handed its time; Plant runs that against the clock, the
// disk, servers and brokers, and Simulation runs it on virtual time.
package plant

import (
	"slices"
	"strings"

	"sluice/internal/input/event"
	"sluice/internal/plant/pipeline"
	"sluice/internal/plant/point"
	"sluice/internal/plant/topic"
	"sluice/internal/schedule"
	"sluice/internal/setting"
)

// Config is the sections servers, points, topics and pipelines.
type Config struct {
	Servers   setting.Map[point.Server]    `yaml:"servers" doc:"The controllers and gateways that points are read from and written to."`
	Points    setting.Map[point.Config]    `yaml:"points" doc:"Data points: present values that are set, polled or computed."`
	Topics    setting.Map[topic.Config]    `yaml:"topics" doc:"MQTT topics that Sluice publishes, on timers and events."`
	Pipelines setting.Map[pipeline.Config] `yaml:"pipelines" doc:"Tasks that run in order, on timers and events."`

	connections []topic.Connection
}

// Check validates and compiles the sections, and the lifetimes of all the
// config's connections.
func (c *Config) Check(k *setting.Checker, connections []topic.Connection) {
	c.connections = connections
	servers := point.CheckServers(k, c.Servers)
	readable := make(map[string]bool, len(c.Points))
	for i := range c.Points {
		c.Points[i].Value.Check(k, servers)
		readable[c.Points[i].Name] = !c.Points[i].Value.Settable()
	}
	inPipeline := map[event.Element]bool{}
	for i := range c.Pipelines {
		p := &c.Pipelines[i]
		p.Value.Check(k, p.Name, func(point string) bool { return readable[point] })
		for _, task := range p.Value.Tasks() {
			inPipeline[task] = true
		}
	}
	for i := range c.Points {
		p := &c.Points[i]
		if p.Value.Polled() && !p.Value.Subscribed() && p.Value.Schedule.Empty() &&
			!inPipeline[event.Element{Kind: event.Points, Name: p.Name}] {
			k.Warnf(p.Pos, "point %s is read only once, at the start; add every, cron or on, or read it in a pipeline", p.Name)
		}
	}
	topic.Check(k, c.Topics, connections, func(name string) bool { return inPipeline[event.Element{Kind: event.Topics, Name: name}] })
	c.checkCycles(k)
}

// CheckCluster refuses what cannot move between the nodes of a cluster.
func (c *Config) CheckCluster(k *setting.Checker) {
	for i := range c.Points {
		if p := &c.Points[i]; p.Value.Local() {
			k.Errorf(p.Pos, "in a cluster the points move between nodes, and only one machine has the serial line of point %s; "+
				"reach it through a gateway, or from a Sluice of its own", p.Name)
			return
		}
	}
}

// Events lists those that the elements listen to.
func (c *Config) Events() (names []event.Name) {
	for i := range c.Points {
		names = append(names, c.Points[i].Value.Schedule.Events()...)
	}
	for i := range c.Topics {
		names = append(names, c.Topics[i].Value.Schedule.Events()...)
	}
	for i := range c.Pipelines {
		names = append(names, c.Pipelines[i].Value.Schedule.Events()...)
	}
	return names
}

// causes is a graph of the elements, each with those that set it to work.
type causes struct {
	of    map[event.Element][]event.Element
	pos   map[event.Element]setting.Pos
	order []event.Element
}

func (g *causes) add(e event.Element, pos setting.Pos, s *schedule.Config) {
	g.order, g.pos[e] = append(g.order, e), pos
	for _, name := range s.Events() {
		g.of[e] = append(g.of[e], name.Element)
	}
}

// checkCycles refuses elements that would keep each other busy for ever.
func (c *Config) checkCycles(k *setting.Checker) {
	g := causes{of: map[event.Element][]event.Element{}, pos: map[event.Element]setting.Pos{}}
	for i := range c.Points {
		p := &c.Points[i]
		e := event.Element{Kind: event.Points, Name: p.Name}
		g.add(e, p.Pos, &p.Value.Schedule)
		for _, input := range p.Value.Inputs() {
			g.of[e] = append(g.of[e], event.Element{Kind: event.Points, Name: input})
		}
	}
	for i := range c.Topics {
		t := &c.Topics[i]
		g.add(event.Element{Kind: event.Topics, Name: t.Name}, t.Pos, &t.Value.Schedule)
	}
	for i := range c.Pipelines {
		p := &c.Pipelines[i]
		e := event.Element{Kind: event.Pipelines, Name: p.Name}
		g.add(e, p.Pos, &p.Value.Schedule)
		for _, task := range p.Value.Tasks() {
			g.of[task] = append(g.of[task], e)
		}
	}
	if cycle := g.cycle(); cycle != nil {
		names := make([]string, len(cycle))
		for i, e := range cycle {
			names[i] = e.String()
		}
		k.Errorf(g.pos[cycle[0]], "these set each other off in a cycle: %s; take one of them out of its compute, on or run",
			strings.Join(names, " → "))
	}
}

// cycle finds one, from cause to effect and back to the first, or is nil.
func (g *causes) cycle() []event.Element {
	var path []event.Element
	onPath := make(map[event.Element]bool, len(g.order)) // false once it is cleared
	var visit func(e event.Element) bool
	visit = func(e event.Element) bool {
		if again, seen := onPath[e]; seen {
			if again {
				path = append(path[slices.Index(path, e):], e)
			}
			return again
		}
		path, onPath[e] = append(path, e), true
		if slices.ContainsFunc(g.of[e], visit) {
			return true
		}
		path, onPath[e] = path[:len(path)-1], false
		return false
	}
	if !slices.ContainsFunc(g.order, visit) {
		return nil
	}
	slices.Reverse(path)
	return path
}
