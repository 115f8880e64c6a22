package buffer

import (
	"time"

	"sluice/internal/schedule"
)

const (
	day  = int64(24 * time.Hour)
	week = 7 * day
)

// cuts finds the window around a time, by a calendar or by a length. By a length, it
// cuts wherever the clock of a zone reads a multiple of every, or jumps over one. So
// a day is a calendar day however long summer time makes it, and an hour that is
// repeated is two windows.
type cuts struct {
	calendar *schedule.Config
	every    int64
	zone     *time.Location
	// recent are the windows last worked out, and oldest is the one to replace next.
	recent [4]span
	oldest int
}

// span is the time from opened up to, but not including, closed.
type span struct{ opened, closed int64 }

// around gives the window that holds the Unix time t.
func (w *cuts) around(t int64) span {
	for _, s := range w.recent {
		if t >= s.opened && t < s.closed {
			return s
		}
	}
	var s span
	if w.calendar != nil {
		before, after := w.calendar.Around(time.Unix(0, t))
		s = span{before.UnixNano(), after.UnixNano()}
	} else {
		s = span{w.before(t), w.after(t)}
	}
	w.recent[w.oldest], w.oldest = s, (w.oldest+1)%len(w.recent)
	return s
}

// before finds the last cut at or before t.
func (w *cuts) before(t int64) int64 {
	for {
		cut := t - w.phase(t)
		change, _ := time.Unix(0, t).In(w.zone).ZoneBounds()
		if change.IsZero() || change.Before(time.Unix(0, cut)) {
			return cut
		}
		t = change.UnixNano()
		if w.cutAtChange(t) {
			return t
		}
		t--
	}
}

// after finds the first cut after t.
func (w *cuts) after(t int64) int64 {
	for {
		cut := t - w.phase(t) + w.every
		_, change := time.Unix(0, t).In(w.zone).ZoneBounds()
		if !change.After(time.Unix(0, t)) || change.After(time.Unix(0, cut)) {
			return cut
		}
		t = change.UnixNano()
		if w.cutAtChange(t) {
			return t
		}
	}
}

// cutAtChange reports whether a window starts at t, where the offset changes.
func (w *cuts) cutAtChange(t int64) bool {
	return w.phase(t) == 0 || w.local(t)-w.phase(t) != w.local(t-1)-w.phase(t-1)
}

func (w *cuts) local(t int64) int64 {
	_, offset := time.Unix(0, t).In(w.zone).Zone()
	return t + int64(offset)*int64(time.Second)
}

// phase is how far the zone's clock is past a multiple of every.
func (w *cuts) phase(t int64) int64 {
	local := w.local(t)
	if w.every%week == 0 {
		local -= 4 * day // weeks start on Monday, and Unix time on a Thursday
	}
	return (local%w.every + w.every) % w.every
}
