package placement

import (
	"fmt"
	"slices"
)

// PlantLease is held by the node that runs the points, topics and pipelines, and the
// triggers on their events.
const PlantLease = "plant"

// SessionLease is that of a trigger's one MQTT session. Every layout with that session
// uses it, so nodes whose configs differ in partitions never fight over the session.
func SessionLease(trigger string) string { return trigger + "/session" }

// Layout is how a trigger is divided among the nodes of a cluster.
type Layout struct {
	Partitions int `json:"partitions"`
	// Shared means a session, a journal and an outbox for every node.
	Shared bool `json:"shared,omitempty"`
	// Events means that the trigger runs on the plant's events.
	Events bool `json:"events,omitempty"`
}

// Merge gives the layouts of both lists, each once, with those of newer last.
func Merge(older []Layout, newer ...Layout) []Layout {
	kept := slices.DeleteFunc(slices.Clone(older), func(l Layout) bool { return slices.Contains(newer, l) })
	return append(kept, newer...)
}

// Part is one stream of a trigger: a runner with its own logs. On a lone node each
// trigger has one part, which is named by its id, and both feeds and evaluates.
type Part struct {
	Name string
	// Lease is the one that it runs under. A part in the node's own store has none.
	Lease string
	// Feeds means that it has the subscription, and Evaluates that it makes calls.
	Feeds, Evaluates bool
	// Drains means that it is from an earlier layout, and only finishes what it has.
	Drains bool
	// OldSession means that it keeps connected a session which the present layout does
	// not use, and unsubscribes that. The broker may have queued messages there, and
	// would go on giving it a share of a shared subscription.
	OldSession bool
	// ClientID is that of the old session, if it is not the trigger's present one.
	ClientID string
	// Home is the node whose session of a shared subscription this part has.
	Home string

	// Partition number Index, of Of, reads the journal of the part named Source. That
	// part lists the partitions as its Readers.
	Source    string
	Index, Of int
	Readers   []string

	// offer is what a node offers in order to get Lease.
	offer Work
}

// HasSession reports whether the part is to be connected to its source.
func (p *Part) HasSession() bool { return p.Feeds || p.OldSession }

// Trigger is what decides how a trigger is placed.
type Trigger struct {
	ID string
	// Clustered means that its new messages are kept in the cluster.
	Clustered bool
	// Layouts are those that it has had there. If Clustered, the last is the present one.
	Layouts []Layout
	// Local means that this node's own store has data of it.
	Local bool
	// Session is its persistent session at a broker, and LocalSession the one that it
	// had on this node before the cluster. The zero value is none.
	Session, LocalSession Session
}

// Session names an MQTT session. An empty ClientID is the connection's default.
type Session struct{ Connection, ClientID string }

// Parts gives all the parts of a trigger, given every node that the cluster has had.
func (t *Trigger) Parts(nodes []string) (parts []Part) {
	if t.Local || !t.Clustered {
		parts = []Part{{Name: t.ID, Feeds: !t.Clustered, Evaluates: true, Drains: t.Clustered}}
	}
	for i, l := range t.Layouts {
		parts = append(parts, l.parts(t.ID, nodes, t.Clustered && i == len(t.Layouts)-1)...)
	}
	if t.Clustered && t.Session.Connection != "" {
		t.markOldSessions(parts)
	}
	return parts
}

func (l Layout) parts(trigger string, nodes []string, present bool) (parts []Part) {
	part := func(suffix string, offer Work) Part {
		return Part{Name: trigger + "/" + suffix, Lease: offer.Name, offer: offer, Feeds: present, Evaluates: true, Drains: !present}
	}
	switch session := (Work{Name: SessionLease(trigger)}); {
	case l.Events:
		return []Part{part("events", Work{Name: PlantLease})}
	case l.Shared:
		for _, node := range nodes {
			p := part(At("shared", node), Work{Name: trigger + "/shared", Each: true})
			p.Lease, p.Home = p.Name, node
			parts = append(parts, p)
		}
		return parts
	case l.Partitions > 1:
		source := part(fmt.Sprint("session_of_", l.Partitions), session)
		source.Evaluates = false
		for i := range l.Partitions {
			suffix := fmt.Sprintf("%d_of_%d", i+1, l.Partitions)
			p := part(suffix, Work{Name: trigger + "/" + suffix, Group: source.Name})
			p.Feeds, p.Source, p.Index, p.Of = false, source.Name, i, l.Partitions
			parts, source.Readers = append(parts, p), append(source.Readers, p.Name)
		}
		return append(parts, source)
	default:
		return []Part{part("whole", session)}
	}
}

// markOldSessions marks the parts whose sessions the present layout does not take over.
func (t *Trigger) markOldSessions(parts []Part) {
	var newest *Part
	for i := range parts {
		p := &parts[i]
		if p.Lease == SessionLease(t.ID) {
			newest = p
		} else {
			p.OldSession = p.Home != "" && !p.Feeds
		}
	}
	if newest != nil {
		newest.OldSession = !newest.Feeds
	}
	if t.LocalSession.Connection == t.Session.Connection && (newest == nil || t.LocalSession != t.Session) {
		parts[0].OldSession, parts[0].ClientID = true, t.LocalSession.ClientID
	}
}

// Leases says which leases a node holds.
type Leases func(name string) bool

// All is the Leases of a lone node.
func All(string) bool { return true }

// Here gives the parts that run on a node which holds these leases.
func (held Leases) Here(parts []Part) []Part {
	return slices.DeleteFunc(slices.Clone(parts), func(p Part) bool { return p.Lease != "" && !held(p.Lease) })
}

// Candidate is a trigger as one node's config has it.
type Candidate struct {
	Parts []Part
	// Elsewhere means that its run_on names another node.
	Elsewhere bool
	// Reluctant means that a node with a newer config is better placed to run it.
	Reluctant bool
}

// Offers gives the work that a node can do.
func Offers(triggers []Candidate) (works []Work) {
	plant := Work{Name: PlantLease}
	for _, t := range triggers {
		first := len(works)
		for _, p := range t.Parts {
			p.offer.Reluctant = t.Reluctant
			switch {
			case p.Lease == PlantLease:
				plant.Reluctant = plant.Reluctant || p.Feeds && t.Elsewhere
			case p.Lease != "" && !t.Elsewhere && !slices.Contains(works[first:], p.offer):
				works = append(works, p.offer)
			}
		}
	}
	return append(works, plant)
}
