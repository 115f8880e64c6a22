package schedule

import (
	"time"

	cron "github.com/netresearch/go-cron"
)

const (
	// searchYears reaches the next 29 February on a given weekday.
	searchYears = 40
	allHours    = 1<<24 - 1
)

// NextOnCalendar is the first time of cron after t, or zero if there is none.
func (c *Config) NextOnCalendar(t time.Time) time.Time { return nextTime(c.calendar, t) }

// nextTime is the first time of the calendar after t, or zero if there is none.
//
// When summer time starts, the library moves a skipped time to the hour after
// the gap. When it ends, the library gives a time in the repeated hour twice.
// That suits a calendar that runs in every hour, which must not pause; one that
// names its hours means each of them once a day.
func nextTime(calendar *cron.SpecSchedule, t time.Time) time.Time {
	for {
		t = calendar.Next(t)
		if t.IsZero() || calendar.Hour&allHours == allHours || !repeated(t.In(calendar.Location)) {
			return t
		}
	}
}

// repeated reports whether the clocks of t's zone have shown this time before.
func repeated(t time.Time) bool {
	change, _ := t.ZoneBounds()
	_, before := change.Add(-time.Nanosecond).Zone()
	_, after := t.Zone()
	return !change.IsZero() && t.Sub(change) < time.Duration(before-after)*time.Second
}
