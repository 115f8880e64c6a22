package buffer

import "time"

const (
	day  = int64(24 * time.Hour)
	week = 7 * day
)

// windows cuts time wherever the clock of a zone reads a multiple of every, or
// jumps over one. So a day is a calendar day however long summer time makes it,
// and an hour that is repeated is two windows.
type windows struct {
	every int64
	zone  *time.Location
	// start and end are of the window last asked for.
	start, end int64
}

// around gives the window that holds the Unix time t.
func (w *windows) around(t int64) (start, end int64) {
	if t < w.start || t >= w.end {
		w.start, w.end = w.before(t), w.after(t)
	}
	return w.start, w.end
}

// before finds the last cut at or before t.
func (w *windows) before(t int64) int64 {
	for {
		cut := t - w.phase(t)
		change, _ := time.Unix(0, t).In(w.zone).ZoneBounds()
		if change.IsZero() || change.Before(time.Unix(0, cut)) {
			return cut
		}
		if t = change.UnixNano(); w.cutAtChange(t) {
			return t
		}
		t--
	}
}

// after finds the first cut after t.
func (w *windows) after(t int64) int64 {
	for {
		cut := t - w.phase(t) + w.every
		_, change := time.Unix(0, t).In(w.zone).ZoneBounds()
		if !change.After(time.Unix(0, t)) || change.After(time.Unix(0, cut)) {
			return cut
		}
		if t = change.UnixNano(); w.cutAtChange(t) {
			return t
		}
	}
}

// cutAtChange reports whether a window starts at t, where the offset changes.
func (w *windows) cutAtChange(t int64) bool {
	return w.phase(t) == 0 || w.local(t)-w.phase(t) != w.local(t-1)-w.phase(t-1)
}

func (w *windows) local(t int64) int64 {
	_, offset := time.Unix(0, t).In(w.zone).Zone()
	return t + int64(offset)*int64(time.Second)
}

// phase is how far the zone's clock is past a multiple of every.
func (w *windows) phase(t int64) int64 {
	local := w.local(t)
	if w.every%week == 0 {
		local -= 4 * day // weeks start on Monday, and Unix time on a Thursday
	}
	return (local%w.every + w.every) % w.every
}
