package buffer

import (
	"math/rand/v2"
	"testing"
	"time"

	"sluice/internal/value"
)

func windowsIn(t *testing.T, name string, every time.Duration) *cuts {
	t.Helper()
	zone, err := value.LoadZone(name)
	if err != nil {
		t.Fatal(err)
	}
	return &cuts{every: int64(every), zone: zone}
}

func TestWindowsFollowTheZonesClock(t *testing.T) {
	t.Parallel()
	const oneDay = 24 * time.Hour
	for _, row := range []struct {
		name, zone string
		every      time.Duration
		at, start  string
		length     time.Duration
	}{
		{"before 1970", "UTC", time.Minute, "1969-12-31T23:59:30Z", "1969-12-31T23:59:00Z", time.Minute},
		{"a half-hour offset", "Asia/Kolkata", time.Hour, "2030-01-01T10:10:00+05:30", "2030-01-01T10:00:00+05:30", time.Hour},
		{"a short day", "Europe/Berlin", oneDay, "2030-03-31T12:00:00+02:00", "2030-03-31T00:00:00+01:00", 23 * time.Hour},
		{"a long day", "Europe/Berlin", oneDay, "2030-10-27T01:00:00+02:00", "2030-10-27T00:00:00+02:00", 25 * time.Hour},
		{"the repeated hour", "Europe/Berlin", time.Hour, "2030-10-27T02:30:00+01:00", "2030-10-27T02:00:00+01:00", time.Hour},
		{"a cut that is skipped", "Europe/Berlin", 2 * time.Hour, "2030-03-31T03:30:00+02:00", "2030-03-31T03:00:00+02:00", time.Hour},
		{"a week", "UTC", 7 * oneDay, "2030-01-03T12:00:00Z", "2029-12-31T00:00:00Z", 7 * oneDay},
	} {
		at, _ := time.Parse(time.RFC3339, row.at)
		want, _ := time.Parse(time.RFC3339, row.start)
		start, end := windowsIn(t, row.zone, row.every).bounds(at.UnixNano())
		if start != want.UnixNano() || time.Duration(end-start) != row.length {
			t.Errorf("%s: %v for %v", row.name, time.Unix(0, start).UTC(), time.Duration(end-start))
		}
	}
}

func TestWindowsCoverTimeWithNoGapOrOverlap(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(1, 2))
	for _, zone := range []string{"Europe/Berlin", "America/Santiago", "America/Havana", "Australia/Lord_Howe"} {
		for _, every := range []time.Duration{100 * time.Minute, 8 * time.Hour, 24 * time.Hour, 7 * 24 * time.Hour} {
			w := windowsIn(t, zone, every)
			// The span takes in the last day of a leap year, where ZoneBounds falls short.
			from := time.Date(2040, 2, 1, 0, 0, 0, 0, time.UTC).UnixNano()
			for start, end := w.bounds(from); start < from+400*day; start, end = end, w.after(end) {
				inside := start + random.Int64N(end-start)
				if w.before(inside) != start || w.after(inside) != end || w.before(end-1) != start || w.before(end) != end {
					t.Fatalf("%s, every %v: the window from %v to %v", zone, every, time.Unix(0, start).UTC(), time.Unix(0, end).UTC())
				}
			}
		}
	}
}

func (w *cuts) bounds(t int64) (start, end int64) {
	s := w.around(t)
	return s.opened, s.closed
}
