package engine

import (
	"fmt"

	"sluice/internal/placement"
)

// plantWork is the lease of the node that runs the points, topics and pipelines,
// and the triggers on their events.
const plantWork = "plant"

// layout is how a trigger is laid out over a cluster.
type layout struct {
	Partitions int `json:"partitions"`
	// Shared means a session, a journal and an outbox for every node.
	Shared bool `json:"shared,omitempty"`
	Events bool `json:"events,omitempty"`
}

// part is one stream of a trigger. On a lone node each trigger has just one,
// which has the trigger's id as its name, and both feeds and evaluates.
type part struct {
	name string
	// work is the lease that it runs under, and offer what a node offers to get
	// it. Both are empty for a part in this node's own store.
	work  string
	offer placement.Work
	// feeds means that it has the subscription, and evaluates that it makes calls.
	feeds, evaluates bool
	// last means that it only drains.
	last bool
	// lingers means that it keeps a session which the present layout has no use
	// for, with no subscription. The broker may have queued messages there, and
	// would go on giving it a share of a shared subscription.
	lingers bool
	// clientID is that of such a session, if it is not the trigger's present one.
	clientID string
	// home is the node whose session of a shared subscription it has.
	home string

	// A partition reads the journal of the part named source, which lists it
	// among its readers.
	source    string
	index, of int
	readers   []string
}

func (l layout) parts(trigger string, nodes []string, present bool) []part {
	one := func(suffix, group string) part {
		name := trigger + "/" + suffix
		return part{name: name, work: name, offer: placement.Work{Name: name, Group: group}, feeds: present, evaluates: true, last: !present}
	}
	sole := func(suffix string) part {
		p := one(suffix, "")
		p.work, p.offer.Name = sessionWork(trigger), sessionWork(trigger)
		return p
	}
	var parts []part
	switch {
	case l.Events:
		p := one("events", "")
		p.work, p.offer = plantWork, placement.Work{}
		parts = append(parts, p)
	case l.Shared:
		for _, node := range nodes {
			p := one("shared", "")
			p.name, p.home, p.offer.Each = placement.At(p.name, node), node, true
			p.work = p.name
			parts = append(parts, p)
		}
	case l.Partitions > 1:
		session := sole(fmt.Sprint("session_of_", l.Partitions))
		for i := range l.Partitions {
			p := one(fmt.Sprintf("%d_of_%d", i+1, l.Partitions), session.name)
			p.feeds, p.source, p.index, p.of = false, session.name, i, l.Partitions
			parts, session.readers = append(parts, p), append(session.readers, p.name)
		}
		session.evaluates = false
		parts = append(parts, session)
	default:
		parts = append(parts, sole("whole"))
	}
	return parts
}

// sessionWork is the lease of a trigger's one session. All layouts that have that
// session share it, so nodes whose configs differ in partitions never fight over it.
func sessionWork(trigger string) string { return trigger + "/session" }

// linger marks the parts whose sessions the present layout does not take over.
// own is what this node's store says of the trigger from before the cluster.
func (t *triggerElement) linger(own session) {
	if !t.clustered || t.record.Session.Connection == "" || t.record.Session.Clean {
		return
	}
	var sole *part
	for i := range t.parts {
		if p := &t.parts[i]; p.work == sessionWork(t.id) {
			sole = p
		} else {
			p.lingers = p.home != "" && !p.feeds
		}
	}
	if sole != nil {
		sole.lingers = !sole.feeds
	}
	if own.Connection == t.record.Session.Connection && !own.Clean && (sole == nil || own.ClientID != t.record.Session.ClientID) {
		t.parts[0].lingers, t.parts[0].clientID = true, own.ClientID
	}
}

// hasSession reports whether the part is to be connected to its source.
func (p *part) hasSession() bool { return p.feeds || p.lingers }
