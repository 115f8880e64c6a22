package engine

import (
	"slices"
	"testing"

	"sluice/internal/placement"
	"sluice/internal/storage/sqlite"
)

func TestTwoNodesThatChangeOneLayoutKeepBothEntries(t *testing.T) {
	t.Parallel()
	store, err := sqlite.Open(t.Context(), t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	defer store.Close()
	layouts := func(partitions ...int) (r record) {
		for _, n := range partitions {
			r.Layouts = append(r.Layouts, placement.Layout{Partitions: n})
		}
		return r
	}
	suspended := layouts(1, 2)
	suspended.Mode = Suspended
	for _, change := range []struct{ was, now, want record }{
		{layouts(1), layouts(1, 2), layouts(1, 2)},
		{layouts(1), layouts(1, 4), layouts(2, 1, 4)},
		{layouts(1, 2), suspended, layouts(2, 1, 4)},
	} {
		if err := saveRecord(t.Context(), store, "hot", change.was, change.now); err != nil {
			t.Fatal(err)
		}
		stored, err := loadRecords(t.Context(), store)
		if got := stored["hot"]; err != nil || !slices.Equal(got.Layouts, change.want.Layouts) || got.Mode != change.now.Mode {
			t.Fatalf("after %+v the record is %+v, %v", change.now, got, err)
		}
	}
}
