package connection

import (
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"sluice/internal/mqtt"
	"sluice/internal/setting"
	"sluice/internal/storage/journal"
	"sluice/internal/testing/testbed"
)

func path(levels ...string) *rapid.Generator[string] {
	return rapid.Map(rapid.SliceOfN(rapid.SampledFrom(levels), 1, 3), func(all []string) string {
		if i := slices.Index(all, "#"); i >= 0 {
			all = all[:i+1]
		}
		return strings.Join(all, "/")
	})
}

// The model is a broker that sends a copy for each subscription.
func TestEachTriggerTakesOneCopy(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		var members []*member
		for _, name := range numbers(rapid.IntRange(1, 3).Draw(t, "triggers")) {
			filters := rapid.SliceOfN(path("a", "b", "+", "#"), 1, 4).Draw(t, "filters")
			members = append(members, &member{sub: journal.Subscription{Trigger: name, Filters: filters}})
		}
		tagged := rapid.Bool().Draw(t, "subscription ids")
		chosen, requests := plan(members, tagged, len(members) > 1, nil), map[request]bool{}
		for _, m := range members {
			m.follow(chosen, len(members) > 1)
			for i := range m.routes {
				m.routes[i].held, requests[m.routes[i].request] = true, true
			}
			m.sessionRecord = recall(m.append(nil))
		}
		for _, topic := range rapid.SliceOfN(path("a", "b", "c"), 10, 10).Draw(t, "topics") {
			for _, m := range members {
				took, p := 0, msg(1, 1, topic, "")
				for r := range requests {
					if mqtt.Match(r.via, topic) && (r.id != 0 && m.claimByID(p, []uint32{r.id}) == wanted || r.id == 0 && m.claimByTopic(m.routes, p) == wanted) {
						took++
					}
				}
				if matches := slices.ContainsFunc(m.sub.Filters, func(f string) bool { return mqtt.Match(f, topic) }); took != int(flags(matches)) {
					t.Fatalf("%v took %d copies of %s from %v", m.sub.Filters, took, topic, requests)
				}
			}
		}
	})
}

func FuzzRecall(f *testing.F) {
	m := sessionRecord{clientID: "edge", routes: []route{newRoute("a/b", request{via: "a/+", id: 9})}, stale: []string{"c"}}
	m.taken.ids.Add(7)
	f.Add(m.append(nil))
	f.Fuzz(func(t *testing.T, stored []byte) {
		once := new(recall(stored)).append(nil)
		equal(t, new(recall(once)).append(nil), once)
	})
}

func TestSharedFiltersOfOneGroupGiveOneCopy(t *testing.T) {
	b, m := newBed(t), testbed.StartMosquitto(t)
	hot := b.trigger("hot", 1, "$share/g/a/+/c", "$share/g/a/b/+")
	b.run("url: "+m.URL, Options{}, hot)
	b.ready(hot)
	for _, topic := range []string{"a/b/c", "a/b/x", "a/x/c"} {
		m.Pub("-q", "1", "-t", topic, "-m", topic)
	}
	b.has(hot, "a/b/c", "a/b/x", "a/x/c")
}

func TestCheckNamesOverlapsThatGiveTwoCopies(t *testing.T) {
	t.Parallel()
	for _, row := range []struct {
		version, filters string
		warns            bool
	}{
		{"auto", "$share/g/a/+ $share/h/a/b", true},
		{"auto", "$share/g/a/+ $share/h/b/+", false},
		{"auto", "$share/g/a/+ $share/g/a/b a/#", false},
		{"3.1.1", "$share/g/a/+ a/#", true},
		{"3.1.1", "a/+ a/#", false},
	} {
		k := setting.NewChecker("")
		(&Config{Version: row.version}).CheckFilters(k, strings.Fields(row.filters), setting.Pos{})
		if warns := len(k.Warnings()) > 0; warns != row.warns {
			t.Errorf("%s on %s: got %v", row.filters, row.version, k.Warnings())
		}
	}
}
