package broker

import (
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"sluice/internal/mqtt"
)

func TestAScanFindsEveryMatchingTopic(t *testing.T) {
	path := func(levels ...string) *rapid.Generator[string] {
		join := func(chosen []string) string { return strings.Join(chosen, "/") }
		return rapid.Map(rapid.SliceOfN(rapid.SampledFrom(levels), 1, 4), join)
	}
	// "!" sorts before the slash, and "0" right after it.
	names := []string{"", "a", "a!", "a0", "b", "$s"}
	rapid.Check(t, func(t *rapid.T) {
		var r retained
		topics := rapid.SliceOfNDistinct(path(names...), 40, 200, rapid.ID).Draw(t, "topics")
		for _, topic := range topics {
			r.set(topic, &retainedMessage{})
		}
		slices.Sort(topics)
		for _, filter := range rapid.SliceOfN(path(append(names, "+", "+", "#")...), 20, 20).Draw(t, "filters") {
			if mqtt.ValidFilter(filter) != nil {
				continue
			}
			var got []string
			for topic, m := range r.scan(filter, "") {
				if m != nil {
					got = append(got, topic)
				}
			}
			want := slices.DeleteFunc(slices.Clone(topics), func(topic string) bool { return !mqtt.Match(filter, topic) })
			if !slices.Equal(got, want) {
				t.Fatalf("%q finds %q, not %q", filter, got, want)
			}
		}
	})
}
