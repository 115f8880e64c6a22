package history

import (
	"slices"
	"testing"

	"sluice/internal/message"
)

func TestAMessageLeadsToItsResultAndThoseThatAmendIt(t *testing.T) {
	// In a record, m is a message of the group, x one of another, and a digit a result of so many messages.
	for name, c := range map[string]struct {
		records []string
		number  uint64
		want    []int // the counts of its results, negative for one that amends
	}{
		"amended twice":        {[]string{"mm2", "xm", "3mm5"}, 1, []int{2, -3, -5}},
		"a latecomer":          {[]string{"mm2m3m4"}, 3, []int{3, -4}},
		"several calls":        {[]string{"mm22", "m33"}, 2, []int{2, 2, -3, -3}},
		"a split window":       {[]string{"m1", "mm2", "m3"}, 1, []int{1}},
		"reordered one by one": {[]string{"mm1", "1m1"}, 1, []int{1}},
	} {
		f := following{number: c.number, open: map[uint32]bool{7: true}, given: map[uint32]int{}, late: map[uint32]int{}}
		var got []int
		var taken uint64
		for _, record := range c.records {
			var in evaluated
			for _, event := range record {
				if group, held := map[rune]uint32{'m': 7, 'x': 8}[event]; held {
					in.messages, taken = append(in.messages, happened{groups: []uint32{group}}), taken+1
				} else {
					in.results = append(in.results, result{len(in.results), message.Source{Group: 7, Count: int(event - '0')}, len(in.messages)})
				}
			}
			in.Mark.Taken = taken
			places, amends := f.results(&in)
			for i, place := range places {
				count := in.results[place].Count
				if amends[i] {
					count = -count
				}
				got = append(got, count)
			}
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: the results are %v, want %v", name, got, c.want)
		}
	}
}
