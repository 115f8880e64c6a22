package memory

import "testing"

func TestOnlyALargeHeapOfPlainBytesIsCollectedSooner(t *testing.T) {
	t.Parallel()
	const mib = 1 << 20
	for _, row := range []struct {
		live, scanned uint64
		want          int
	}{
		{0, 0, 100}, {20 * mib, mib, 100}, {400 * mib, 200 * mib, 100},
		{400 * mib, 50 * mib, 25}, {120 * mib, mib, 20}, {4000 * mib, mib, 10},
	} {
		if got := percentFor(row.live, row.scanned); got != row.want {
			t.Errorf("%+v gives %d", row, got)
		}
	}
}
