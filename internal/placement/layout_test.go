package placement

import (
	"maps"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestALoneNodeRunsEachTriggerWhole(t *testing.T) {
	t.Parallel()
	here := Leases(All).Here((&Trigger{ID: "hot"}).Parts(nil))
	if len(here) != 1 || here[0].Name != "hot" || !here[0].Feeds || !here[0].Evaluates || here[0].Drains {
		t.Errorf("it runs %+v", here)
	}
}

func TestEveryPartOfEveryLayoutRunsOnExactlyOneNode(t *testing.T) {
	t.Parallel()
	layouts := []Layout{{Partitions: 1}, {Partitions: 2}, {Partitions: 5}, {Shared: true}, {Events: true}}
	rapid.Check(t, func(t *rapid.T) {
		nodes := []string{"a", "b", "c"}
		trigger := Trigger{ID: "hot", Clustered: true, Session: Session{Connection: "plant"}}
		for _, l := range rapid.SliceOfN(rapid.SampledFrom(layouts), 1, 6).Draw(t, "edits") {
			trigger.Layouts = Merge(trigger.Layouts, l)
		}
		parts, offers := trigger.Parts(nodes), map[string][]Work{}
		for _, node := range nodes[:rapid.IntRange(1, 3).Draw(t, "live")] {
			offers[node] = Offers([]Candidate{{Parts: parts}})
		}
		leases := spread(table{Nodes: nodes}, offers, func(node string) bool { return offers[node] == nil }).Leases
		runs := map[string]int{}
		for node := range offers {
			for _, p := range Leases(func(name string) bool { return leases[name].Holder == node }).Here(parts) {
				runs[p.Name]++
			}
		}
		if len(runs) != len(parts) || slices.Max(slices.Collect(maps.Values(runs))) != 1 {
			t.Fatalf("of %d parts these run: %v", len(parts), runs)
		}
		if !slices.ContainsFunc(parts, func(p Part) bool { return p.Feeds }) {
			t.Fatalf("no part has the subscription: %+v", parts)
		}
	})
}
