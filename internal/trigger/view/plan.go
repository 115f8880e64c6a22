// Package view owns how a trigger sees points, the modules of devices and the attributes
// of topics. Its journal records them with each batch of messages, and the trigger reads
// that record, with its own earlier sets applied. So a backlog changes no result.
package view

import (
	"fmt"
	"slices"

	"sluice/internal/expression"
	"sluice/internal/message"
	"sluice/internal/plant/point"
	"sluice/internal/setting"
	"sluice/internal/storage/journal"
	"sluice/internal/wire"
)

// The kinds of thing that a trigger reads. These numbers are stored.
const (
	aPoint byte = iota
	aModule
	aTopic
)

// key names one thing that a trigger reads.
type key struct {
	kind         byte
	name, module string
}

func (k key) append(dst []byte) []byte {
	return wire.AppendString(wire.AppendString(append(dst, k.kind), k.name), k.module)
}

func readKey(r *wire.Reader) key { return key{r.Byte(), r.String(), r.String()} }

// read gives its present reading. That of a topic has the attributes as its value.
func (k key) read(live expression.Points) expression.Reading {
	topics, hasTopics := live.(expression.Topics)
	switch {
	case k.kind == aTopic && hasTopics:
		return expression.Reading{Value: topics.Topic(k.name)}
	case k.kind == aTopic || live == nil:
		return expression.Reading{Quality: point.Bad}
	case k.kind == aModule:
		return live.Module(k.name, k.module)
	}
	return live.Point(k.name)
}

// Trigger describes a trigger to NewPlan.
type Trigger struct {
	// Programs are its expressions, with those of its services.
	Programs []*expression.Program
	// Timed means that it reads some of that after a stage that holds messages.
	Timed bool
	// Point finds a point's config, or gives nil.
	Point func(name string) *point.Config
	// AllPoints is the `points` section.
	AllPoints *setting.Node
	// Sets reports whether one of its services may set a point.
	Sets func(name string) bool
	// Setters gives, for each such service, what a call sets.
	Setters map[string]func(*message.Call) ([]point.Assignment, error)
}

// Plan is what a trigger reads, and which of that it changes itself. A nil Plan is that of
// a trigger that reads nothing.
type Plan struct {
	trigger Trigger
	items   []item
	index   map[key]int
}

// item is one thing that a trigger reads.
type item struct {
	key
	// config is set for a point.
	config *point.Config
	// own means that the trigger sets the point, and derived that the point is computed
	// from one that the trigger sets.
	own, derived bool
}

// NewPlan gives nil for a trigger that reads nothing.
func NewPlan(t Trigger) *Plan {
	p := &Plan{trigger: t, index: map[key]int{}}
	for _, program := range t.Programs {
		p.addReads(program)
	}
	if len(p.items) == 0 {
		return nil
	}
	return p
}

func (p *Plan) addReads(program *expression.Program) {
	for _, name := range program.Points() {
		p.add(key{kind: aPoint, name: name})
	}
	for _, m := range program.Modules() {
		p.add(key{aModule, m.Device, m.Name})
	}
	for _, name := range program.Topics() {
		p.add(key{kind: aTopic, name: name})
	}
}

func (p *Plan) add(k key) {
	if _, has := p.index[k]; has {
		return
	}
	it := item{key: k}
	if k.kind == aPoint {
		it.config = p.trigger.Point(k.name)
		it.own = p.sets(k.name)
		it.derived = !it.own && p.follows(k.name, map[string]bool{})
	}
	p.index[k], p.items = len(p.items), append(p.items, it)
	if it.derived {
		p.addReads(it.config.Computation())
	}
}

// sets leaves out a point with a source, whose readings come from there.
func (p *Plan) sets(name string) bool {
	c := p.trigger.Point(name)
	return c != nil && !c.Polled() && c.Compute == nil && p.trigger.Sets(name)
}

// follows reports whether a point is computed, at any remove, from one that the trigger sets.
func (p *Plan) follows(name string, visited map[string]bool) bool {
	c := p.trigger.Point(name)
	if c == nil || visited[name] || len(p.trigger.Setters) == 0 {
		return false
	}
	visited[name] = true
	return slices.ContainsFunc(c.Inputs(), func(input string) bool { return p.sets(input) || p.follows(input, visited) })
}

// Own lists the points that the trigger both reads and sets.
func (p *Plan) Own() (names []string) {
	for i := 0; p != nil && i < len(p.items); i++ {
		if p.items[i].own {
			names = append(names, p.items[i].name)
		}
	}
	return names
}

// Fingerprint changes when the trigger must be restarted with a new plan.
func (p *Plan) Fingerprint() string {
	if p == nil {
		return ""
	}
	var parts []string
	for _, it := range p.items {
		parts = append(parts, fmt.Sprint(it.key))
	}
	if len(p.Own()) > 0 {
		parts = append(parts, p.trigger.AllPoints.Fingerprint()) // any point may refuse a set
	}
	slices.Sort(parts)
	return fmt.Sprint(parts)
}

// Capture gives the present readings of all that the trigger reads.
func (p *Plan) Capture(live expression.Points) []byte {
	if p == nil {
		return nil
	}
	const usualSize = 48
	data := make([]byte, 0, usualSize*len(p.items))
	for i := range p.items {
		r := p.items[i].read(live)
		data = point.AppendReading(p.items[i].append(data), &r)
	}
	return data
}

// Recorder is what the trigger's journal needs to capture the readings.
func (p *Plan) Recorder(live expression.Points, betweenSteps func(read func())) *journal.Points {
	if p == nil {
		return nil
	}
	return &journal.Points{Capture: func() []byte { return p.Capture(live) }, BetweenSteps: betweenSteps, Timed: p.trigger.Timed}
}
