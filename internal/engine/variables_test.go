package engine_test

import (
	"fmt"
	"slices"
	"testing"

	"sluice/internal/engine"
	"sluice/internal/testing/testbed"
	"sluice/internal/trigger/runner"
)

func TestVariablesAreListedFromEveryPartition(t *testing.T) {
	f := newFleet(t)
	const hot = "hot: {partitions: 4, topic: a/+, qos: 2, decode: integer, state: {by: topic, set: {last: value}}, service: out}"
	a, b := f.join("a", hot), f.join("b", hot)
	a.spread("hot", 2)
	var want []string
	for i := range 9 {
		want = append(want, fmt.Sprintf(`"a/%d" {"last":%[1]d}`, i))
		a.publish("plant", fmt.Sprint("a/", i), fmt.Sprint(i))
	}
	b.await("hot", "all keys", func(t engine.TriggerStatus) bool { return len(t.Stages) == 1 && t.Stages[0].Keys == 9 })
	var got []string
	testbed.Eventually(t, "every partition to answer", func() bool {
		got = nil
		for q := (runner.VariablesQuery{Limit: 2}); ; {
			page, err := b.Variables(t.Context(), "hot", q)
			for _, row := range page.Rows {
				got, q.After = append(got, fmt.Sprint(row.Row.Key, " ", row.Row.Variables)), row.Cursor
			}
			if !page.More {
				return err == nil
			}
		}
	})
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
