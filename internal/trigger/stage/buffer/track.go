package buffer

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"sluice/internal/trigger/keyed"
	"sluice/internal/trigger/stage"
	"sluice/internal/wire"
)

// amendedWindows is how many of a key's closed windows can be amended by default.
const amendedWindows = 16

// track follows one key from window to window. Keys have tracks if their messages can
// be late, or if a forward needs the reading before the window.
type track struct {
	// open are the key's open windows, and closed those that can be amended. Both are
	// in the order of their time. An open window is in both if it has had a result.
	open   []*entry
	closed []closedWindow
	// unstored lists the starts of the closed windows that have changed since Append.
	unstored []int64
	// floor is the end of the last window that can no longer be amended, or 0, and
	// base has the readings with which that ended.
	floor int64
	base  []byte
	// edited is the latest time of the messages that an edit has dropped from the key's windows, or 0.
	edited int64
	size   int
	// floorStored spares writing floor, base and edited with each message.
	floorStored bool

	// latest is the highest time that the key has sent, and heard the Listening time
	// of its last message. waiting is the Listening time since which a window that is
	// over has waited for the key to move on.
	latest, heard, waiting int64
	// lull runs while one waits. idle orders the keys by when a window last closed.
	lull, idle keyed.Timer
}

type trackEntry = keyed.Entry[track]

// closedWindow is a window that has had its result.
type closedWindow struct {
	span
	// data is the readings with which it ended, a digest of its result, and its content.
	data []byte
}

func (w *closedWindow) parts() (readings []byte, digest uint64, content wire.Reader) {
	r := wire.NewReader(w.data)
	readings, digest = r.Bytes(), r.Uint()
	return readings, digest, r
}

// tracks is the part of a Stage that holds them.
type tracks struct {
	keys        keyed.Table[track]
	lulls, idle keyed.Queue[track]
	trackBytes  int
	// forgottenUntil is the end of the last window of any key that a limit removed.
	forgottenUntil int64
	forgotten      uint64
	// shed means that a limit has removed closed windows.
	shed bool
	// A window that began before partialUntil may have had messages that this stage never saw, and
	// partialReason says why. After an edit, each track says which of its windows are partial.
	partialUntil  int64
	partialReason string
}

// closedAt gives the place among the closed windows for one that starts at opened.
func (t *track) closedAt(opened int64) (place int, found bool) {
	return slices.BinarySearchFunc(t.closed, opened, func(w closedWindow, at int64) int { return cmp.Compare(w.opened, at) })
}

func (t *track) openAt(opened int64) (place int, found bool) {
	return slices.BinarySearchFunc(t.open, opened, func(e *entry, at int64) int { return cmp.Compare(e.State.opened, at) })
}

func (s *Stage) attach(e *entry, t *trackEntry) {
	place, _ := t.State.openAt(e.State.opened)
	t.State.open, e.State.track = slices.Insert(t.State.open, place, e), t
}

func (s *Stage) detach(e *entry) {
	if t := e.State.track; t != nil {
		place, _ := t.State.openAt(e.State.opened)
		t.State.open = slices.Delete(t.State.open, place, place+1)
	}
}

// locateTracked is locate for keys with tracks. A message closes the windows of its key
// that are over and that its time is beyond, and opens its own again if that has closed.
func (s *Stage) locateTracked(f *stage.Frame) (*entry, target, error) {
	t := s.keys.Get(s.key)
	if t == nil {
		t = s.newTrack()
	}
	k := &t.State
	to := target{at: f.Time, track: t}
	if stage.FellBack(f.Time, k.latest) || s.shape.wanted&sequential != 0 && s.farAhead(f) {
		to.at = f.Arrival
	}
	to.span = s.cuts.around(to.at)
	if order := min(to.at, f.Arrival); k.latest == 0 || order > k.latest {
		k.latest = order
	}
	k.heard = s.env.Now.Listening
	s.keys.Touch(t)
	s.finishBefore(t, to.at)

	if place, found := k.openAt(to.opened); found {
		return k.open[place], to, nil
	}
	switch kept := k.floor == 0 || to.opened >= k.floor; {
	case kept && k.amendable(to.opened) || s.shape.wanted.has(all):
		return s.reopen(t, to.span), to, nil
	case kept || s.partialReason == "edit" && to.opened < s.partialUntil:
		return nil, to, fmt.Errorf("the message's time is %s, and an edit of the trigger has ended that window, so its result cannot be amended; "+
			"sluice replay works the window out again from the history, with this message", stage.Stamp(to.at))
	default:
		return nil, to, fmt.Errorf("the message's time is %s, and only the windows from %s on can still be amended; set amend to at least %v, so that the next such message is taken",
			stage.Stamp(to.at), stage.Stamp(k.floor), time.Duration(k.latest-to.opened).Round(time.Second))
	}
}

// farAhead reports whether a message's time is too far ahead of its arrival to be a
// clock's drift. Such a reading would stand among the true readings of that time.
func (s *Stage) farAhead(f *stage.Frame) bool {
	ahead := f.Time - f.Arrival
	if ahead <= int64(time.Minute) {
		return false
	}
	now := s.cuts.around(f.Arrival)
	return ahead > now.closed-now.opened+int64(s.config.Grace)
}

func (s *Stage) newTrack() *trackEntry {
	limits := s.env.Limits
	for tries := 2; tries > 0 && s.keys.Len() > 0 && (s.keys.Len() >= limits.Keys || s.trackBytes > limits.Bytes); tries-- {
		s.forget(s.idle.First())
	}
	t := s.keys.Add(string(s.key))
	t.State.floor = s.forgottenUntil
	s.idle.Set(t, &t.State.idle, s.env.Now.Listening)
	s.measureTrack(t, len(t.Key))
	return t
}

// forget removes a track to make space, unless it has open windows.
func (s *Stage) forget(t *trackEntry) {
	if k := &t.State; len(k.open) > 0 {
		s.idle.Set(t, &k.idle, s.env.Now.Listening)
		s.keys.Touch(t)
		return
	}
	if closed := t.State.closed; len(closed) > 0 {
		s.forgottenUntil = max(s.forgottenUntil, min(closed[len(closed)-1].closed, s.env.Now.Wall))
	}
	s.releaseTrack(t)
	s.keys.Remove(t)
	s.forgotten++
	s.shed = true
}

func (s *Stage) releaseTrack(t *trackEntry) {
	s.lulls.Stop(&t.State.lull)
	s.idle.Stop(&t.State.idle)
	s.trackBytes -= t.State.size
}

func (s *Stage) measureTrack(t *trackEntry, growth int) {
	t.State.size += growth
	s.trackBytes += growth
}

// reopen opens a window that has had a result, with what it held then. It gives nil for any other.
func (s *Stage) reopen(t *trackEntry, window span) *entry {
	k := &t.State
	place, found := k.closedAt(window.opened)
	if !found && (k.floor == 0 || window.opened >= k.floor) {
		return nil
	}
	var content wire.Reader
	if found {
		_, _, content = k.closed[place].parts()
	}
	key := slices.Clone(content.Bytes())
	if len(key) == 0 {
		key = keyed.Stored(t.Key)
	}
	e := s.open(key, window, t)
	b := &e.State
	if content.Len() > 0 {
		b.readContent(&content, s.shape)
	}
	b.again, b.given = true, b.count
	s.changed(e)
	return e
}

// recent is the time, from the start of b, after which readings may still come out of order.
func (s *Stage) recent(b *buffer) int64 {
	return b.track.State.latest - int64(s.config.Grace) - b.opened
}

// over is called when Sluice's clock has passed the end of a tracked window.
func (s *Stage) over(e *entry) {
	t := e.State.track
	s.windows.Stop(&e.State.closing)
	if !s.shape.timed {
		s.finish(e, "clock")
		return
	}
	e.State.stored = false // so that the stopped timer is stored
	s.table.Touch(e)
	s.finishBefore(t, t.State.latest)
	s.awaitLull(t)
}

// firstOver gives the key's earliest window that is over, or nil.
func (t *track) firstOver() *entry {
	for _, e := range t.open {
		if !e.State.closing.Running() {
			return e
		}
	}
	return nil
}

// finishBefore closes the key's windows that are over, and whose grace has ended by a time that it sent.
func (s *Stage) finishBefore(t *trackEntry, sent int64) {
	for e := t.State.firstOver(); e != nil && e.State.closed+int64(s.config.Grace) <= sent; e = t.State.firstOver() {
		s.finish(e, "clock")
		t.State.waiting = s.env.Now.Listening
	}
}

// awaitLull starts the key's timer if one of its windows is over.
func (s *Stage) awaitLull(t *trackEntry) {
	if k := &t.State; !k.lull.Running() && k.firstOver() != nil {
		k.waiting = s.env.Now.Listening
		s.lulls.Set(t, &k.lull, k.heard+stage.Lull)
		s.keys.Touch(t)
	}
}

// lulled closes one window of a key that may have gone quiet. The timer is not moved
// with each message, so it may have to be set again. A key whose clock stands still
// never moves on and may never be quiet, so the wait has a limit.
func (s *Stage) lulled(t *trackEntry) {
	k := &t.State
	s.keys.Touch(t)
	e := k.firstOver()
	if e == nil {
		s.lulls.Stop(&k.lull)
		return
	}
	longest := max(2*(e.State.closed-e.State.opened)+int64(s.config.Grace), int64(time.Minute))
	if due := min(k.heard+stage.Lull, k.waiting+longest); due > k.lull.At {
		s.lulls.Set(t, &k.lull, due)
		return
	}
	s.finish(e, "clock")
	if k.firstOver() == nil {
		s.lulls.Stop(&k.lull)
	}
}
