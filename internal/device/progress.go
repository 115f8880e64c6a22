package device

import (
	"context"
	"database/sql"
	"slices"
	"time"

	"sluice/internal/mqtt/broker"
	"sluice/internal/sleep"
	"sluice/internal/storage/sqlite"
	"sluice/internal/value"
)

// maxOpen is how many of a device's commands are followed at once.
const maxOpen = 256

// progress is how far a command has come. It only rises, so news may come in any
// order, and one that was written after all does not stay superseded. The numbers
// are stored. Expiry is not: a queued command is expired once its time is past.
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

	progress progress
	updated  int64
	// offered means that the broker has it for a board that is subscribed now.
	offered bool
	// left is when it first went towards a board, or 0.
	left int64
}

const commandColumns = `id, device, module, text, source, caused, expires, progress, updated`

func scanCommand(rows *sql.Rows) (c *command, device int64, err error) {
	c = new(command)
	err = rows.Scan(&c.id, &device, &c.Module, &c.Text, &c.source, &c.caused, &c.expires, &c.progress, &c.updated)
	if c.progress > superseded {
		c.left = c.updated
	}
	return c, device, err
}

func (c *command) expired() bool { return time.Now().UnixNano() >= c.expires }

// outdated reports whether its module has a later command.
func (c *command) outdated() bool { return c.id < c.device.latest[c.Module] }

// due reports whether a board that listens now should get it.
func (c *command) due() bool {
	return (c.progress == queued || c.progress == unacknowledged) && !c.offered && !c.outdated() && !c.expired()
}

func (c *command) describe() Command {
	state, updated := [...]string{Queued, Superseded, Sent, Sent, Delivered, Confirmed}[c.progress], c.updated
	if c.progress == queued && c.expired() {
		state, updated = Expired, max(c.expires, c.updated)
	}
	return Command{
		ID: c.id, State: state, Device: c.device.Name, Module: moduleName(c.Module), Value: c.Text, Source: c.source,
		Caused: moment(c.caused), Expires: moment(c.expires), Updated: moment(updated),
	}
}

// The methods from here to save are called with the lock.

func (r *Registry) advance(c *command, to progress) {
	if to > c.progress && (to != superseded || !c.expired()) {
		c.progress, c.updated = to, time.Now().UnixNano()
		r.unsaved[c] = struct{}{}
		sleep.Wake(r.saveDue)
	}
}

// admit starts to follow a command that is in the store.
func (r *Registry) admit(c *command) {
	d := c.device
	if d.latest == nil {
		d.latest, d.answered = map[int]int64{}, map[int]int64{}
	}
	d.latest[c.Module], d.open = max(d.latest[c.Module], c.id), append(d.open, c)
	r.prune(d)
}

// prune supersedes the outdated commands that have not left, and stops following
// those that can go no further.
func (r *Registry) prune(d *device) {
	surplus := len(d.open) - maxOpen
	d.open = slices.DeleteFunc(d.open, func(c *command) bool {
		if c.outdated() && (c.progress == queued && !c.offered || surplus > 0) {
			r.advance(c, superseded)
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
func (r *Registry) offer(d *device) {
	b := r.broker()
	if b == nil || !r.present(d) {
		return
	}
	for _, c := range d.open {
		if !c.due() {
			continue
		}
		reached := func(p progress) {
			r.mu.Lock()
			defer r.mu.Unlock()
			r.advance(c, p)
			r.offer(d) // the board's connection may have been full
		}
		now := time.Now().UnixNano()
		c.offered = 0 < b.Send(d.forBroker(), broker.Command{
			Payload: []byte(c.Payload(d.Spelling)), Expires: moment(c.expires),
			Sent: func(awaited bool) {
				if awaited {
					reached(unacknowledged)
				} else {
					reached(sent)
				}
			},
			Delivered: func() { reached(delivered) },
		})
		if !c.offered {
			return
		}
		if c.left == 0 {
			c.left = now
		}
	}
}

// takeBack makes due again what earlier connections have not finished. A board
// that restarts subscribes long before its old connection is found to be dead.
func (r *Registry) takeBack(d *device) {
	for _, c := range d.open {
		c.offered = false
	}
	r.prune(d)
}

// collect counts a module's due command as sent, to a board that has asked for it.
func (r *Registry) collect(d *device, module int) {
	for _, c := range d.open {
		if c.Module == module && c.due() {
			c.left = time.Now().UnixNano()
			r.advance(c, sent)
		}
	}
}

// confirm takes a report that arrived at a time as the answer to the last command
// that had left by then with the same value. Earlier ones may never have arrived.
func (r *Registry) confirm(d *device, m module, arrived int64) {
	for _, c := range slices.Backward(d.open) {
		if c.Module == m.number && c.id > d.answered[m.number] && c.left != 0 && c.left <= arrived && value.Equal(valueOf(unescape(c.Text)), m.value) {
			r.advance(c, confirmed)
			break
		}
	}
	r.prune(d)
}

// save commits the progress of commands. What a crash loses of it makes a
// command go out again within its ttl.
func (r *Registry) save(ctx context.Context) error {
	r.saving.Lock()
	defer r.saving.Unlock()
	r.mu.Lock()
	copies := make(map[*command]command, len(r.unsaved))
	for c := range r.unsaved {
		copies[c] = *c
	}
	r.mu.Unlock()
	if len(copies) == 0 {
		return nil
	}
	err := r.store.Commit(ctx, func(tx *sqlite.Tx) error {
		for _, c := range copies {
			if _, err := tx.Exec(`UPDATE device_commands SET progress = ?, updated = ? WHERE id = ?`, int(c.progress), c.updated, c.id); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for c, was := range copies {
		if c.progress == was.progress {
			delete(r.unsaved, c)
		}
	}
	close(r.saved)
	r.saved = make(chan struct{})
	return nil
}
