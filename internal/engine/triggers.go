package engine

import (
	"strings"

	"sluice/internal/config"
	"sluice/internal/placement"
	"sluice/internal/trigger"
)

// Mode is whether a trigger runs.
type Mode string

// The modes of a trigger.
const (
	Enabled   Mode = "enabled"
	Disabled  Mode = "disabled"
	Suspended Mode = "suspended"
	Orphaned  Mode = "orphaned"
)

// triggerElement is what a trigger is to do. Its streams do it.
type triggerElement struct {
	// id is what it keeps its data under, and name what users call it now.
	id, name string
	// config is nil for an orphan, which has removed if it is to finish its work.
	config  *trigger.Config
	removed *config.Removed
	record  record
	mode    Mode
	// elsewhere is its run_on, if that is not this node.
	elsewhere string
	// clustered means that its record and new messages are kept in the cluster.
	clustered bool
	// parts are all its streams, on whichever node.
	parts []part
}

// buildTriggers describes each trigger of the config, and each that the store
// or the cluster has from earlier ones.
func (e *Engine) buildTriggers(a *assembly, local map[string]record) {
	shared, nodes := e.nodes.shared()
	a.triggers = map[string]*triggerElement{}
	add := func(id string, clustered bool) *triggerElement {
		t := &triggerElement{id: id, name: a.identities.name(config.Triggers, id), clustered: clustered}
		a.triggers[t.name] = t
		return t
	}
	for id := range local {
		add(id, false)
	}
	for id := range shared {
		add(id, true)
	}
	stages := map[string]string{}
	for i, d := range a.config.Definitions(config.Triggers) {
		c := &a.config.Triggers[i].Value
		add(a.identities.id(config.Triggers, d.Name), a.config.Clustered(c)).config = c
		stages[d.Name] = config.Stages(&a.config.Triggers[i].Value, a.identities.id)
	}
	for name, t := range a.triggers {
		own, hasLocal := local[t.id]
		own = own.withConnections(a.identities.name)
		t.record = own
		if r, ok := shared[t.id]; ok && t.clustered {
			t.record = r.withConnections(a.identities.name)
		}
		if t.config != nil {
			t.record.Stages, t.record.Removed = stages[name], false
		} else if !t.clustered {
			t.record.Removed = true
		}
		t.plan(a.config)

		placed := placement.Trigger{
			ID: t.id, Clustered: t.clustered, Layouts: shared[t.id].Layouts, Local: hasLocal,
			Session: t.record.Session.persistent(), LocalSession: own.Session.persistent(),
		}
		if t.clustered {
			placed.Layouts = t.record.Layouts
		}
		t.parts = placed.Parts(nodes)
	}
}

// plan works out the mode, and brings the record up to date with the config.
func (t *triggerElement) plan(cfg *config.Config) {
	c, r := t.config, &t.record
	t.mode = Orphaned
	if c == nil {
		return
	}
	if r.Off != !c.Enabled || c.Lack() != "" {
		r.Off, r.Mode = !c.Enabled, ""
	}
	switch t.mode = r.Mode; {
	case t.mode != "":
	case r.Off:
		t.mode = Disabled
	default:
		t.mode = Enabled
	}
	if c.RunOn != "" && !strings.EqualFold(c.RunOn, cfg.Node) {
		t.elsewhere = c.RunOn
	}
	r.Backlog, r.DropOldest = int64(c.Backlog.Disk), c.Backlog.WhenFull == "drop_oldest"
	if t.mode == Disabled || t.elsewhere != "" && !t.clustered {
		return
	}
	r.Route = c.Input().Route()
	t.moveSession(cfg)
	if t.clustered {
		now := placement.Layout{Partitions: c.Partitions, Shared: c.Input().Traits().Shared && c.RunOn == "", Events: r.Events}
		r.Layouts = placement.Merge(r.Layouts, now)
	}
}

// paused reports whether its session is to be left with the broker.
func (t *triggerElement) paused() bool {
	return t.mode == Disabled || t.mode == Orphaned || t.elsewhere != ""
}
