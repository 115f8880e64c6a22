package journal

import (
	"cmp"
	"time"
)

// Subscription is what a trigger asks of a connection or the embedded broker.
type Subscription struct {
	// Trigger is the trigger's id, which a rename does not change. Name is what users
	// call it now, if that differs.
	Trigger, Name string
	Filters       []string
	QoS           byte
	// Retained is "new", "always" or "ignore".
	Retained string
	// ClientID, if set, is used in place of the derived one.
	ClientID string
	// Paused is set for a disabled or orphaned trigger. One with a session of
	// its own is disconnected, and the broker keeps its messages. One that
	// shares a session, or is on the embedded broker, goes on journaling.
	Paused  bool
	Journal *Journal
	// Earlier are journals that had the same session, and that nothing feeds now.
	// What they remember of it moves to Journal before the session connects.
	Earlier []*Journal
}

// Label names the trigger in errors and in the log.
func (s Subscription) Label() string { return cmp.Or(s.Name, s.Trigger) }

// Source is the state of whatever feeds a journal, as that reports it.
type Source struct {
	// Listening means that messages can arrive.
	Listening bool
	// Error is why none can, or why some cannot, with the remedy. The trigger
	// is ready when it is Listening and has no Error.
	Error string
	// GrantedQoS is the lowest that the broker granted.
	GrantedQoS byte
	// SessionsLost counts the times that the broker had forgotten the session.
	SessionsLost uint64
	// Notice says what the source cannot promise, though it works.
	Notice string
	// Silence is how long a link had been dead before the source noticed.
	Silence time.Duration
}

// SetSource is called by the source whenever its state changes.
func (j *Journal) SetSource(s Source) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.source.Listening && !s.Listening {
		j.outage.begin(j.clock.now(), s.Silence)
	}
	j.source = s
	j.clock.listen(s.Listening && j.waiting == 0)
}

// Source is what was last set.
func (j *Journal) Source() Source {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.source
}
