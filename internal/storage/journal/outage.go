package journal

import (
	"context"
	"time"

	"sluice/internal/message"
)

const (
	// lull is the silence which shows that a resumed session has nothing more queued.
	lull = 2 * time.Second
	// Steady traffic never has a lull. So an outage also ends once the journal has
	// waited for messages for as long, in all, as the outage lasted, within these bounds.
	leastCatchUp, mostCatchUp = 10 * time.Second, time.Minute
	// heartbeatEvery bounds how much earlier than a kill the outage is taken to begin.
	heartbeatEvery = 5 * time.Second
)

// outage is the time from a disconnection until the sender has caught up. MQTT
// does not say how long a message was queued, so any that arrives on a resumed
// session during an outage may be as old as the disconnection.
type outage struct {
	// began is the Steady time of the disconnection, or 0 if there is no outage.
	began int64
	// quietSince is the Listening time from which no message has come, and waited
	// sums the earlier gaps between messages.
	quietSince, waited int64
	// held means that it was Sluice that took no messages, so those of any session may have waited.
	held bool
}

// begin records a disconnection. One that interrupts the catching up keeps the earlier date.
func (o *outage) begin(now message.Stamp, ago time.Duration) {
	began := now.Steady - max(int64(ago), int64(o.age(now)))
	*o = outage{began: began, quietSince: now.Listening, held: o.held && o.began != 0}
}

// hold records that Sluice has taken no messages since a time ago, although it was connected.
func (o *outage) hold(now message.Stamp, ago time.Duration) {
	o.begin(now, ago)
	o.held = true
}

// noticeStandstill begins an outage if heartbeats are missing, as after a failing disk
// or a frozen process.
func (j *Journal) noticeStandstill(now message.Stamp) {
	gap := time.Duration(now.Listening - max(j.clock.recorded.Listening, j.beatingSince))
	if j.beating && gap > 3*heartbeatEvery {
		j.outage.hold(now, gap)
	}
}

func (j *Journal) setBeating(on bool) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.beating, j.beatingSince = on, j.clock.now().Listening
}

// age is the time since the disconnection, or 0 once the sender has caught up.
func (o *outage) age(now message.Stamp) time.Duration {
	age, gap := time.Duration(now.Steady-o.began), time.Duration(now.Listening-o.quietSince)
	waited := time.Duration(o.waited) + gap
	if o.began == 0 || gap >= lull || waited >= min(max(age-waited, leastCatchUp), mostCatchUp) {
		o.began = 0
		return 0
	}
	return age
}

// committed records a commit between two Listening times. Its own length is no silence.
func (o *outage) committed(from, until int64, messages int) {
	if messages > 0 {
		o.waited, o.quietSince = o.waited+max(from-o.quietSince, 0), from
	}
	o.quietSince += until - from
}

// Backdate is for a source that knows how late its next messages are. Those that
// have Resumed set get it as their Queued.
func (j *Journal) Backdate(late time.Duration) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.outage = outage{}
	j.outage.begin(j.clock.now(), late)
}

// SessionBusy says that messages for other journals came on this one's session,
// which therefore has had no lull.
func (j *Journal) SessionBusy() {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.outage.began == 0 {
		return
	}
	if now := j.clock.now(); j.outage.age(now) > 0 {
		j.outage.committed(now.Listening, now.Listening, 1)
	}
}

// Heartbeat commits the time every few seconds while nothing else is committed,
// until ctx ends. After a restart an outage dates from the last record, which
// without this may be as old as the last message.
func (j *Journal) Heartbeat(ctx context.Context) {
	j.setBeating(true)
	defer j.setBeating(false)
	ticker := time.NewTicker(heartbeatEvery)
	defer ticker.Stop()
	for seen := uint64(0); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		if j.Source().Listening && j.Next() == seen && j.Tick(ctx) != nil {
			return
		}
		seen = j.Next()
	}
}
