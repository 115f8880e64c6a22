package schedule

import "time"

// Around gives the last time of the calendar at or before t, and the first after it.
// The config must have a checked cron.
func (c *Config) Around(t time.Time) (before, after time.Time) {
	const longest = searchYears * 366 * 24 * time.Hour
	after = nextTime(c.calendar, t)
	if after.IsZero() {
		after = t.Add(longest)
	}
	// A calendar can only be searched forwards. The search goes back in growing steps
	// to where there is a time, and then halves the distance.
	reaches := func(from time.Time) bool {
		next := nextTime(c.calendar, from)
		return !next.IsZero() && !next.After(t)
	}
	back := time.Second
	for ; !reaches(t.Add(-back)); back *= 2 {
		if back > longest {
			return t.Add(-longest), after
		}
	}
	for step := back / 4; step >= time.Second; step /= 2 {
		if reaches(t.Add(step - back)) {
			back -= step
		}
	}
	before = nextTime(c.calendar, t.Add(-back))
	for reaches(before) {
		before = nextTime(c.calendar, before)
	}
	return before, after
}
