package watch

import (
	"time"

	"sluice/internal/trigger/stage"
	"sluice/internal/wire"
)

// mostDelay is how late a live message may seem before its clock counts as having been set back.
const mostDelay = int64(time.Minute)

// lead follows a sender's clock that is ahead. Live messages of such a sender count at their
// arrival, but those of a burst all arrive at once, and only their own times say how far apart they are.
type lead struct {
	// by is how far the clock is ahead, going by the least delayed message, or 0.
	by int64
	// sent is the own time of the last message.
	sent int64
}

func (l *lead) append(dst []byte) []byte {
	dst = wire.AppendInt(dst, l.by)
	if l.by == 0 {
		return dst
	}
	return wire.AppendInt(dst, l.sent)
}

func (l *lead) read(r *wire.Reader) {
	*l = lead{by: r.Int()}
	if l.by != 0 {
		l.sent = r.Int()
	}
}

// timeOf gives the key's time at f, which comes at a Listening time.
func (w *watched) timeOf(f *stage.Frame, listening int64) int64 {
	at, ahead := f.Order(w.latest), f.Time-f.Arrival
	if f.Replaying() {
		return at
	}
	step, gap := f.Time-w.lead.sent, listening-w.latestHeard
	w.lead.sent = f.Time
	switch {
	case w.lead.by == 0:
	case ahead > w.lead.by:
		if gap < stage.Lull {
			// The earlier messages of this burst were older than they seemed.
			w.shift(w.lead.by - ahead)
		}
	case w.waited(f, step, gap):
		return max(f.Time-w.lead.by, w.latest)
	case w.lead.by-ahead <= mostDelay && max(ahead, -ahead) > stage.Lull:
		return at
	}
	w.lead.by = 0
	if ahead > stage.Lull {
		w.lead.by = ahead
	}
	return at
}

// waited reports whether f was held up while Sluice was away. Its own time is step after that of
// the message before, and Sluice has listened for gap since that came. The first such message
// follows a time in which Sluice did not listen, and the others come faster than they were made.
func (w *watched) waited(f *stage.Frame, step, gap int64) bool {
	switch {
	case step < 0 || f.Arrival-w.latest-gap <= stage.Lull:
		return false
	case step == 0:
		return gap < stage.Lull
	}
	return !w.behind || step > gap
}
