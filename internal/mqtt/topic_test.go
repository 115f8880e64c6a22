package mqtt

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestValidity(t *testing.T) {
	for text, want := range map[string][2]bool{ // as a topic, and as a filter
		"a": {true, true}, "/": {true, true}, "é b/$": {true, true}, "$share": {true, true},
		"#": {false, true}, "+/a/+/#": {false, true}, "$share/g/#": {false, true},
		"$share/g": {true, false}, "$share//a": {true, false}, "$share/g/": {true, false},
		"": {}, "a#": {}, "#/a": {}, "a/b+": {}, "$share/+/a": {}, "a\n": {}, "\u0085": {}, "\uffff": {}, "\xff": {},
		strings.Repeat("a", MaxString+1): {},
	} {
		if got := [2]bool{ValidTopic(text) == nil, ValidFilter(text) == nil}; got != want {
			t.Errorf("%.20q: got %v", text, got)
		}
	}
}

// plainMatch is section 4.7 of the specification, level by level.
func plainMatch(filter, topic string) bool {
	f, t := strings.Split(filter, "/"), strings.Split(topic, "/")
	if topic[0] == '$' && (f[0] == "+" || f[0] == "#") {
		return false
	}
	for i, level := range f {
		if level == "#" {
			return true
		}
		if i == len(t) || level != "+" && level != t[i] {
			return false
		}
	}
	return len(f) == len(t)
}

// paths gives all that up to depth of these levels make, and that valid allows.
func paths(depth int, valid func(string) error, levels ...string) []string {
	all := slices.Clone(levels)
	for last := levels; depth > 1; depth-- {
		var longer []string
		for _, path := range last {
			for _, level := range levels {
				longer = append(longer, path+"/"+level)
			}
		}
		all, last = append(all, longer...), longer
	}
	return slices.DeleteFunc(all, func(path string) bool { return valid(path) != nil })
}

func TestEveryShortFilterAgainstEveryShortTopic(t *testing.T) {
	// An empty level never stands alone, since no topic is empty.
	filters := slices.DeleteFunc(paths(3, ValidFilter, "a", "$s", "", "+", "#"), func(f string) bool { return f == "/#" })
	topics := paths(4, ValidTopic, "a", "ab", "$s", "")
	matches := map[string][]bool{}
	for _, filter := range filters {
		for _, topic := range topics {
			want := plainMatch(filter, topic)
			if matches[filter] = append(matches[filter], want); Match(filter, topic) != want {
				t.Fatalf("Match(%q, %q) is not %v", filter, topic, want)
			}
		}
	}
	for a, inA := range matches {
		for b, inB := range matches {
			overlap, covers := false, true
			for i := range topics {
				overlap, covers = overlap || inA[i] && inB[i], covers && (inA[i] || !inB[i])
			}
			if Overlap(a, b) != overlap || Covers(a, b) != covers {
				t.Fatalf("%q and %q: want overlap %v and covers %v", a, b, overlap, covers)
			}
		}
	}
}

func TestTreeAgreesWithAMap(t *testing.T) {
	filters, topics := paths(3, ValidFilter, "a", "$s", "", "+", "#"), paths(3, ValidTopic, "a", "b", "$s", "")
	rapid.Check(t, func(t *rapid.T) {
		keys, probes := filters, topics
		var tree Tree[string]
		model := map[string]bool{}
		for _, key := range rapid.SliceOfN(rapid.SampledFrom(keys), 0, 60).Draw(t, "toggled") {
			if _, has := tree.Get(key); has != model[key] {
				t.Fatalf("Get(%q) is %v", key, has)
			} else if has {
				tree.Delete(key)
				delete(model, key)
			} else {
				tree.Set(key, key)
				model[key] = true
			}
		}
		for _, probe := range probes {
			var got []string
			visit := func(key string) { got = append(got, key) }
			tree.Match(probe, visit)
			want := slices.DeleteFunc(slices.Sorted(maps.Keys(model)), func(key string) bool {
				return !plainMatch(key, probe)
			})
			if slices.Sort(got); !slices.Equal(got, want) || tree.Len() != len(model) {
				t.Fatalf("%q finds %q, not %q", probe, got, want)
			}
		}
		for key := range model {
			tree.Delete(key)
		}
		if len(tree.root.children) > 0 {
			t.Fatal("empty levels are left")
		}
	})
}

func FuzzMatch(f *testing.F) {
	f.Add("a/+/#", "a/b")
	f.Add("#", "$SYS")
	f.Fuzz(func(t *testing.T, filter, topic string) {
		if ValidFilter(filter) != nil || ValidTopic(topic) != nil {
			return
		}
		var tree Tree[bool]
		tree.Set(filter, true)
		want, found := plainMatch(filter, topic), false
		tree.Match(topic, func(bool) { found = true })
		if got := [4]bool{Match(filter, topic), Overlap(filter, topic), Covers(filter, topic), found}; got != [4]bool{want, want, want, want} {
			t.Fatalf("got %v, want %v", got, want)
		}
	})
}
