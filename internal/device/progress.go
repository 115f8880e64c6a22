package device

import (
	"cmp"
	"database/sql"
	"slices"
	"time"

	"sluice/internal/clock"
	"sluice/internal/message"
	"sluice/internal/mqtt/broker"
	"sluice/internal/sleep"
	"sluice/internal/value"
)

// maxOpen is how many of a device's commands are followed at once.
const maxOpen = 256

// progress is how far a command has come. It only rises, so news may come in any
// order, and one that was written after all does not stay superseded. The numbers
// are stored. Expiry is not: a queued or unacknowledged command is expired once its
// time is past.
type progress int

const (
	queued progress = iota
	superseded
	// unacknowledged is sent at QoS 1, and so goes again to a board that subscribes.
	unacknowledged
	sent
	delivered
	confirmed
)

type command struct {
	Setting
	id              int64
	device          *device
	source          string
	caused, expires int64
	clock           *clock.History
	// deadline is expires on the monotonic clock, for a command that is being followed.
	deadline time.Time

	progress progress
	updated  int64
	// offered means that the broker has it for a board that is subscribed now.
	offered bool
	// left is when it first went towards a board, or 0.
	left int64
}

// commandQueue is what an actuator has for its commands.
type commandQueue struct {
	// open has the commands that may yet go further, oldest first, and latest the
	// id of each module's last. answered is that of its last confirmed one.
	open             []*command
	latest, answered map[int]int64
	subscribers      []subscriber
}

// subscriber is a board that takes a device's commands.
type subscriber struct {
	peer  broker.Peer
	topic string
	qos   byte
}

const commandColumns = `id, device, module, text, source, caused, expires, progress, updated`

func (cs *Commands) scan(rows *sql.Rows) (c *command, device int64, err error) {
	c = &command{clock: cs.clock}
	err = rows.Scan(&c.id, &device, &c.Module, &c.Text, &c.source, &c.caused, &c.expires, &c.progress, &c.updated)
	if c.progress > superseded {
		c.left = c.updated
	}
	return c, device, err
}

// times gives caused and expires as the system clock is set now.
func (c *command) times() (caused, expires int64) {
	caused = c.clock.Correct(c.caused)
	return caused, caused + c.expires - c.caused
}

func (c *command) expired() bool {
	caused, expires := c.times()
	now := time.Now()
	return now.UnixNano() >= expires || clock.InFuture(caused) || !c.deadline.IsZero() && !now.Before(c.deadline)
}

// outdated reports whether its module has a later command.
func (c *command) outdated() bool { return c.id < c.device.latest[c.Module] }

// due reports whether a board that listens now should get it.
func (c *command) due() bool {
	return (c.progress == queued || c.progress == unacknowledged) && !c.offered && !c.outdated() && !c.expired()
}

func (c *command) describe() Command {
	caused, expires := c.times()
	state, updated := [...]string{Queued, Superseded, Sent, Sent, Delivered, Confirmed}[c.progress], c.updated
	if (c.progress == queued || c.progress == unacknowledged) && c.expired() {
		state, updated = Expired, max(expires, c.updated)
	}
	return Command{
		ID: c.id, State: state, Device: c.device.Name, Module: moduleName(c.Module), Value: c.Text, Source: c.source,
		Caused: moment(caused), Expires: moment(expires), Updated: moment(updated),
	}
}

// The methods from here to subscribe are called with the lock.

func (cs *Commands) advance(c *command, to progress) {
	if to > c.progress && (to != superseded || !c.expired()) {
		c.progress, c.updated = to, time.Now().UnixNano()
		cs.unsaved[c] = struct{}{}
		sleep.Wake(cs.saveDue)
	}
}

// admit starts to follow a command that is in the store.
func (cs *Commands) admit(c *command) {
	d := c.device
	_, expires := c.times()
	c.deadline = time.Now().Add(time.Until(time.Unix(0, expires)))
	// One that a late message made, and that has expired, must not supersede a fresher one.
	fresher := func(other *command) bool { return other.Module == c.Module && other.caused > c.caused }
	if c.progress == queued && c.expired() && slices.ContainsFunc(d.open, fresher) {
		return
	}
	if d.latest == nil {
		d.latest, d.answered = map[int]int64{}, map[int]int64{}
	}
	d.latest[c.Module], d.open = max(d.latest[c.Module], c.id), append(d.open, c)
	cs.prune(d)
}

// prune supersedes the outdated commands that have not left, and stops following
// those that can go no further.
func (cs *Commands) prune(d *device) {
	surplus := len(d.open) - maxOpen
	d.open = slices.DeleteFunc(d.open, func(c *command) bool {
		if c.outdated() && (c.progress == queued && !c.offered || surplus > 0) {
			cs.advance(c, superseded)
			surplus--
			return true
		}
		if c.progress == confirmed {
			d.answered[c.Module] = max(d.answered[c.Module], c.id)
		}
		return c.progress == confirmed || c.outdated() && c.expired()
	})
}

// offer gives the due commands to the boards that subscribe, if there are any.
func (cs *Commands) offer(d *device) {
	for _, c := range d.open {
		if !c.due() {
			continue
		}
		now, payload := time.Now().UnixNano(), c.Payload(d.Spelling)
		// A command may hand a board its next key.
		seen := &message.Message{Topic: d.topic(commandPrefix), Payload: []byte(cs.hide(payload)), QoS: 1}
		for _, s := range d.subscribers {
			written := sent
			if s.qos > 0 {
				written = unacknowledged
			}
			taken := s.peer.Send(&broker.Direct{
				Topic: s.topic, Payload: []byte(payload), QoS: s.qos, Expires: c.deadline, ForTriggers: seen,
				Written: func() { cs.reached(c, written) }, Acknowledged: func() { cs.reached(c, delivered) },
			})
			if taken {
				c.offered, seen = true, nil
			}
		}
		if !c.offered {
			return
		}
		c.left = cmp.Or(c.left, now)
	}
}

// takeBack makes due again what earlier connections have not finished. A board
// that restarts subscribes long before its old connection is found to be dead.
func (cs *Commands) takeBack(d *device) {
	for _, c := range d.open {
		c.offered = false
	}
	cs.prune(d)
}

// subscribe gives s the device's commands, in place of its connection's earlier subscription.
func (cs *Commands) subscribe(d *device, s subscriber) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	d.removeSubscriber(s.peer)
	d.subscribers = append(d.subscribers, s)
	cs.takeBack(d)
	cs.offer(d)
}

func (cs *Commands) unsubscribe(d *device, peer broker.Peer) (found bool) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	found = d.removeSubscriber(peer)
	if len(d.subscribers) == 0 {
		cs.takeBack(d)
	}
	return found
}

func (q *commandQueue) removeSubscriber(peer broker.Peer) (found bool) {
	before := len(q.subscribers)
	q.subscribers = slices.DeleteFunc(q.subscribers, func(s subscriber) bool { return s.peer == peer })
	return len(q.subscribers) < before
}

// reached takes news of a command from a board's connection.
func (cs *Commands) reached(c *command, p progress) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	cs.advance(c, p)
	cs.offer(c.device) // The connection's queue may have been full.
}

// collect counts a module's due command as sent, to a board that has asked for it.
func (cs *Commands) collect(d *device, module int) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	for _, c := range d.open {
		if c.Module == module && c.due() {
			c.left = time.Now().UnixNano()
			cs.advance(c, sent)
		}
	}
}

// confirm takes a report that arrived at a time as the answer to the last command
// that had left by then with the same value. Earlier ones may never have arrived.
func (cs *Commands) confirm(d *device, m module, arrived int64) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	for _, c := range slices.Backward(d.open) {
		if c.Module == m.number && c.id > d.answered[m.number] && c.left != 0 && c.left <= arrived &&
			value.Equal(valueOf(unescape(c.Text)), m.value) {
			cs.advance(c, confirmed)
			break
		}
	}
	cs.prune(d)
}
