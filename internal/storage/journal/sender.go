package journal

import (
	"time"

	"sluice/internal/storage/log"
)

const (
	// From wideWindow messages in flight on, a sender whose window may be full waits no longer
	// than widePatience. That is the least that brokers allow, and their queues overflow quickly.
	wideWindow, widePatience = 10, time.Second
	// mostQueued is how many messages a sender that has fallen silent may be left to queue, going by its recent rate.
	mostQueued = 100
	// A message that follows an acknowledgement within roundTrip may have waited for it.
	roundTrip = 250 * time.Millisecond
	// A window that was seen to be full is taken as known for knownFor times as long as the
	// sender was held up, and at most longestKnown. That bounds what asking again costs it.
	knownFor, longestKnown = 40, time.Minute
)

// Sender says when a peer's acknowledgements are due under commit_every. That is sooner if its
// in-flight window is full, since it then sends nothing more.
//
// No version of MQTT tells the window that a peer really uses, so it is learned. It is at least the
// most that the peer has had in flight. With that many, the peer is waited for only a little longer
// than it usually pauses. If it sends again meanwhile, the window is wider.
//
// A window can also shrink: Mosquitto sends its whole queue after an acknowledgement, and then keeps to
// its window again. So from wideWindow messages on, a silence ends the wait whatever the peer has had in flight.
type Sender struct {
	// Window is the most that the peer may have in flight, or 0 if nothing was agreed.
	Window int

	inFlight, most int
	// last is when a message last came, and pause about the longest recent time between two.
	last  time.Time
	pause time.Duration
	// released is when the peer was acknowledged, if it has sent nothing since, and had is what it had in flight then.
	released time.Time
	had      int
	// began is when the peer was last acknowledged, or else first heard.
	began time.Time
	// eager means that after the release before, its next message came at once.
	eager bool
	// Until knownUntil, most is taken to be the window.
	knownUntil time.Time
}

// Received counts n messages that await an acknowledgement.
func (s *Sender) Received(n int, now time.Time) {
	switch {
	case n == 0:
		return
	case s.last.IsZero():
		s.began = now
	case !s.released.IsZero() && s.had >= s.most:
		s.resumed(now)
	case !s.released.IsZero() && s.released.Sub(s.last) > max(2*s.pause, 8*now.Sub(s.released)):
		// It was held up with fewer in flight than it once had, as some brokers send more when a session resumes.
		s.most, s.knownUntil = s.had, now.Add(longestKnown)
	default:
		s.pause = max(now.Sub(s.last), s.pause-s.pause/8)
	}
	s.inFlight += n
	s.most, s.last, s.released = max(s.most, s.inFlight), now, time.Time{}
}

// resumed judges, by the first message after a release with most in flight, whether the peer had been held up.
func (s *Sender) resumed(now time.Time) {
	silence, delay := s.released.Sub(s.last), now.Sub(s.released)
	eager := delay < min(silence/8, roundTrip)
	if silence > max(delay, s.pause) || eager && (s.eager || s.most >= wideWindow) {
		s.knownUntil, s.pause = now.Add(min(knownFor*silence, longestKnown)), delay
	}
	s.eager, s.pause = eager, max(s.pause, delay)
}

// Acknowledged counts n acknowledgements that were sent.
func (s *Sender) Acknowledged(n int, now time.Time) {
	if n > 0 && s.released.IsZero() {
		s.released, s.began, s.had = now, now, s.inFlight
	}
	s.inFlight -= n
}

// Due gives the time by which to commit, for messages that have waited since a time.
func (s *Sender) Due(since time.Time, commitEvery time.Duration) time.Time {
	due := log.NextMultiple(since, commitEvery)
	if s.inFlight == 0 || s.inFlight < min(s.most, wideWindow) {
		return due
	}
	if early := s.last.Add(s.patience()); early.Before(due) {
		return early
	}
	return due
}

// patience is how long a peer whose window may be full is left silent.
func (s *Sender) patience() time.Duration {
	switch {
	case s.inFlight < s.most:
		gap := s.last.Sub(s.began) / time.Duration(s.inFlight)
		return min(mostQueued*gap, widePatience)
	case s.last.Before(s.knownUntil) || s.Window > 0 && s.inFlight >= s.Window:
		return 0
	case s.most >= wideWindow:
		return min(s.pause*3/2, widePatience)
	}
	return s.pause * 3 / 2
}
