package broker

import (
	"slices"
	"strings"

	"sluice/internal/mqtt"
)

// subscription is one filter of a session or of a trigger.
type subscription struct {
	mqtt.Subscription
	// id is the MQTT 5 subscription identifier, or 0.
	id      uint32
	session *session
	trigger *trigger
	// index is its place among the members of its group.
	index int
}

// group is the subscriptions that share a filter and a $share name. The plain
// subscriptions to a filter are a group too, each of whose members gets a copy.
type group struct {
	name    string
	members []*subscription
	turn    int
}

// filters finds the subscriptions that match a topic.
type filters struct {
	tree mqtt.Tree[[]*group]
	// excess is the sum of the subscriptions' excessSize.
	excess int
}

// maxExcess is the memory that unusually long or deep filters may take together.
const maxExcess = 64 << 20

// excessSize is about the memory that a filter takes beyond an ordinary one's.
func excessSize(filter string) int {
	const ordinaryLevels, ordinaryBytes, levelSize = 12, 256, 350
	return max(strings.Count(filter, "/")+1-ordinaryLevels, 0)*levelSize + max(len(filter)-ordinaryBytes, 0)*2
}

func (f *filters) find(filter string) (groups []*group, at int, name, rest string) {
	name, rest = mqtt.SplitShare(filter)
	groups, _ = f.tree.Get(rest)
	return groups, slices.IndexFunc(groups, func(g *group) bool { return g.name == name }), name, rest
}

func (f *filters) add(sub *subscription) {
	f.excess += excessSize(sub.Filter)
	groups, at, name, rest := f.find(sub.Filter)
	if at < 0 {
		at, groups = len(groups), append(groups, &group{name: name})
		f.tree.Set(rest, groups)
	}
	g := groups[at]
	sub.index, g.members = len(g.members), append(g.members, sub)
}

func (f *filters) remove(sub *subscription) {
	f.excess -= excessSize(sub.Filter)
	groups, at, _, rest := f.find(sub.Filter)
	g := groups[at]
	last := len(g.members) - 1
	g.members[sub.index], g.members[last].index = g.members[last], sub.index
	g.members[last], g.members = nil, g.members[:last]
	switch {
	case last > 0:
	case len(groups) == 1:
		f.tree.Delete(rest)
	default:
		f.tree.Set(rest, slices.Delete(groups, at, at+1))
	}
}

// subscribe adds sub to its session, in place of any with the same filter.
func (rt *router) subscribe(sub *subscription) (isNew bool) {
	s := sub.session
	isNew = !rt.unsubscribe(s, sub.Filter)
	if s.subscriptions == nil {
		s.subscriptions = map[string]*subscription{}
	}
	s.subscriptions[sub.Filter], s.edited = sub, true
	rt.filters.add(sub)
	return isNew
}

func (rt *router) unsubscribe(s *session, filter string) (found bool) {
	sub, found := s.subscriptions[filter]
	if found {
		delete(s.subscriptions, filter)
		rt.filters.remove(sub)
		rt.broker.replays.end(sub)
		s.edited = true
	}
	return found
}
