package connection

import (
	"cmp"
	"fmt"
	"hash/fnv"
	"slices"
	"strings"

	"sluice/internal/mqtt"
)

// A broker may send one copy of a message for each subscription that matches
// it, and a trigger must run once. Copies cannot be told from repeats by their
// content, so overlaps are dealt with when subscribing:
//
//   - Where the broker has subscription ids, each copy names its subscription,
//     and a trigger takes the copy of its first filter that matches. An edit
//     changes every id, so what was queued before is judged by the old filters.
//   - Elsewhere, filters that overlap are subscribed to as one that covers them,
//     and matched here.

// formerLimit is how many edits back a queued message still finds its trigger.
const formerLimit = 8

// request is one subscription at the broker.
type request struct {
	via string
	qos byte
	id  uint32
}

// route is how one of a trigger's filters is subscribed to.
type route struct {
	// filter is as the trigger has it, and pattern the same without $share.
	filter, pattern string
	request
	granted byte
	// held means that the broker has confirmed the subscription.
	held bool
	// seen means that it did so once, so that the retained messages have been sent.
	seen bool
	// repeat means that any retained message from now on has been here before.
	repeat bool

	// The fields below describe the present link, and are not stored.
	asked, live bool
	refusal     string
}

func newRoute(filter string, r request) route {
	_, pattern := mqtt.SplitShare(filter)
	return route{filter: filter, pattern: pattern, request: r}
}

func shared(filter string) bool {
	group, _ := mqtt.SplitShare(filter)
	return group != ""
}

// inOrder sorts both the SUBSCRIBE packets and a member's routes. So a copy of a
// message is dropped only in favour of a subscription that is already in place.
func inOrder(a, b string) int {
	return cmp.Or(cmp.Compare(flags(shared(a)), flags(shared(b))), cmp.Compare(a, b))
}

func overlap(a, b string) bool {
	_, a = mqtt.SplitShare(a)
	_, b = mqtt.SplitShare(b)
	return mqtt.Overlap(a, b)
}

// widen gives the narrowest filter that covers two that overlap.
func widen(a, b string) string {
	x, y := strings.Split(a, "/"), strings.Split(b, "/")
	for i := range max(len(x), len(y)) {
		if i == len(x) || i == len(y) || x[i] == "#" || y[i] == "#" {
			return strings.Join(append(x[:i], "#"), "/")
		}
		if x[i] != y[i] {
			x[i] = "+"
		}
	}
	return strings.Join(x, "/")
}

// merge covers filters with ones that do not overlap. It leaves alone what is
// shared, since a wider filter would take messages from the group, and makes
// none that the broker has refused.
func merge(filters []string, refused map[string]bool) (merged []string) {
	fixed := func(filter string) bool { return shared(filter) || refused[filter] }
	for _, filter := range filters {
		for i := 0; i < len(merged) && !fixed(filter); i++ {
			if fixed(merged[i]) || !mqtt.Overlap(filter, merged[i]) {
				continue
			}
			if wide := widen(filter, merged[i]); !refused[wide] {
				filter, merged, i = wide, slices.Delete(merged, i, i+1), -1
			}
		}
		merged = append(merged, filter)
	}
	return merged
}

// plan gives the subscription for each filter of the members.
func plan(members []*member, tagged, several bool, refused map[string]bool) map[string]*request {
	var filters []string
	digest := fnv.New32a()
	for _, m := range members {
		filters = append(filters, m.sub.Filters...)
		_, _ = fmt.Fprintf(digest, "%q%q", m.sub.Trigger, m.sub.Filters)
	}
	slices.SortFunc(filters, inOrder)
	filters = slices.Compact(filters)

	vias := filters
	if !tagged {
		vias = merge(filters, refused)
	}
	requests := make([]request, len(vias))
	tagged = tagged && (several || overlapping(filters))
	for i, via := range vias {
		requests[i].via = via
		if tagged {
			requests[i].id = (digest.Sum32()+uint32(i))%mqtt.MaxLength + 1
		}
	}
	chosen := make(map[string]*request, len(filters))
	for _, filter := range filters {
		i := slices.Index(vias, filter)
		if i < 0 {
			i = slices.IndexFunc(vias, func(via string) bool { return !refused[via] && mqtt.Covers(via, filter) })
		}
		chosen[filter] = &requests[i]
	}
	for _, m := range members {
		for _, filter := range m.sub.Filters {
			chosen[filter].qos = max(chosen[filter].qos, m.sub.QoS)
		}
	}
	return chosen
}

func overlapping(filters []string) bool {
	for i, a := range filters {
		if slices.ContainsFunc(filters[:i], func(b string) bool { return overlap(a, b) }) {
			return true
		}
	}
	return false
}

// follow gives the member the routes of a plan, keeping what is known of them.
func (m *member) follow(chosen map[string]*request, several bool) {
	filters := slices.Compact(slices.SortedFunc(slices.Values(m.sub.Filters), inOrder))
	routes := make([]route, len(filters))
	for i, filter := range filters {
		r := newRoute(filter, *chosen[filter])
		if at, ok := slices.BinarySearchFunc(m.routes, filter, func(r route, f string) int { return inOrder(r.filter, f) }); ok {
			old := m.routes[at]
			r.seen, r.repeat = old.seen, old.repeat
			if old.via == r.via && old.qos == r.qos {
				r.held, r.granted, r.live, r.refusal = old.held, old.granted, old.live, old.refusal
				r.asked = old.asked && old.id == r.id
			}
		}
		routes[i] = r
	}
	same := func(other []route) bool {
		return slices.EqualFunc(routes, other, func(a, b route) bool { return a.filter == b.filter && a.request == b.request })
	}
	if !same(m.routes) {
		m.stale = m.subscriptions()
		if len(m.routes) > 0 && (several || m.routes[0].id != 0) {
			m.former = slices.Insert(slices.DeleteFunc(m.former, same), 0, m.routes)
			m.former = m.former[:min(len(m.former), formerLimit)]
		}
	}
	m.routes, m.touched = routes, true
}

// claim is a member's answer to a message. A higher one outweighs a lower.
type claim byte

const (
	foreign claim = iota // not from any of its subscriptions
	surplus              // from one, but another copy or no copy is wanted
	old                  // a retained message that it has had, or ignores
	wanted
)

func (m *member) claimOn(r *route, p *mqtt.Publish) claim {
	if p.Retained && (m.sub.Retained == "ignore" || r.repeat && m.sub.Retained != "always") {
		return old
	}
	return wanted
}

// claimByID judges a copy by the routes that its subscription ids belong to.
func (m *member) claimByID(p *mqtt.Publish, ids []uint32) claim {
	c := m.claimAmong(m.routes, p, ids)
	for _, routes := range m.former {
		c = max(c, m.claimAmong(routes, p, ids))
	}
	return c
}

func (m *member) claimAmong(routes []route, p *mqtt.Publish, ids []uint32) claim {
	for i := range routes {
		if r := &routes[i]; slices.Contains(ids, r.id) {
			for j := range i {
				if first := &routes[j]; first.held && first.standsFor(r) && mqtt.Match(first.pattern, p.Topic) {
					return surplus
				}
			}
			return m.claimOn(r, p)
		}
	}
	return foreign
}

// standsFor reports whether the copy for r makes that for other needless. The
// copy for a shared filter may go elsewhere, but then to one of the same group.
func (r *route) standsFor(other *route) bool {
	group, _ := mqtt.SplitShare(r.filter)
	otherGroup, _ := mqtt.SplitShare(other.filter)
	return group == "" || group == otherGroup
}

// claimByTopic judges a message by routes' filters alone.
func (m *member) claimByTopic(routes []route, p *mqtt.Publish) (c claim) {
	for i := range routes {
		switch r := &routes[i]; {
		case mqtt.Match(r.pattern, p.Topic):
			c = max(c, m.claimOn(r, p))
		case r.via != r.filter && mqtt.Match(r.via, p.Topic):
			c = max(c, surplus)
		}
	}
	return c
}
