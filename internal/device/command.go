package device

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"slices"
	"sync"
	"time"

	"sluice/internal/clock"
	"sluice/internal/message"
	"sluice/internal/mqtt/broker"
	"sluice/internal/storage/sqlite"
	"sluice/internal/value"
)

// A command waits for its device for DefaultTTL, or as it says up to MaxTTL.
const (
	DefaultTTL = time.Minute
	MaxTTL     = 30 * 24 * time.Hour
)

// The states of a command.
const (
	Queued     = "queued"
	Sent       = "sent"
	Delivered  = "delivered"
	Confirmed  = "confirmed"
	Expired    = "expired"
	Superseded = "superseded"
)

// Order asks for a command for each of its settings.
type Order struct {
	Device   string
	Settings []Setting
	// Caused is when its cause arrived, from which TTL counts.
	Caused time.Time
	TTL    time.Duration
	// Source says who asked.
	Source string
}

// Command describes one.
type Command struct {
	ID      int64     `json:"id"`
	State   string    `json:"state" enum:"queued,sent,delivered,confirmed,expired,superseded"`
	Device  string    `json:"device"`
	Module  string    `json:"module"`
	Value   string    `json:"value"`
	Source  string    `json:"source" doc:"The user or service that asked for it."`
	Caused  time.Time `json:"caused" doc:"When its cause arrived."`
	Expires time.Time `json:"expires"`
	Updated time.Time `json:"updated" doc:"When it came to this state."`
}

// Reached reports whether the command has come as far as state, which is sent,
// delivered or confirmed.
func (c Command) Reached(state string) bool {
	way := []string{Sent, Delivered, Confirmed}
	return slices.Contains(way[max(slices.Index(way, state), 0):], c.State)
}

// Settled reports whether the command has reached state, or has ended without.
func (c Command) Settled(state string) bool {
	return c.Reached(state) || c.State == Expired || c.State == Superseded
}

// Commands stores the actuators' commands, sends them, and follows their progress.
type Commands struct {
	store  *sqlite.Store
	logger *slog.Logger
	clock  *clock.History
	find   func(name string) (*device, error)
	hide   func(text string) string
	// saving keeps an older state of a command from overwriting a newer one.
	saving  sync.Mutex
	saveDue chan struct{}

	// mu guards what follows, each device's commandQueue, and what changes in a command.
	mu      sync.Mutex
	unsaved map[*command]struct{}
	// saved is closed, and replaced, whenever states of commands are saved.
	saved chan struct{}
}

// Batch is commands that are checked and not yet in the store.
type Batch struct {
	owner    *Commands
	commands []*command
}

// Batch starts an empty one.
func (cs *Commands) Batch() *Batch { return &Batch{owner: cs} }

// Add checks an order, and adds all of its commands or none.
func (b *Batch) Add(o Order) error {
	d, err := b.owner.find(o.Device)
	switch {
	case err != nil:
		return err
	case d.Kind != Actuator:
		return invalid("device %s is a sensor, and only an actuator takes commands", d.Name)
	case o.TTL <= 0 || o.TTL > MaxTTL:
		return invalid("a command's ttl is above 0 and at most 30d")
	}
	for _, s := range o.Settings {
		b.commands = append(b.commands, &command{
			Setting: s, device: d, clock: b.owner.clock, source: o.Source,
			caused: o.Caused.UnixNano(), expires: o.Caused.Add(o.TTL).UnixNano(), updated: time.Now().UnixNano(),
		})
	}
	return nil
}

func (b *Batch) store(tx *sqlite.Tx) error {
	for _, c := range b.commands {
		result, err := tx.Exec(`INSERT INTO device_commands VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)`,
			c.device.id, c.Module, c.Text, c.source, c.caused, c.expires, int(queued), c.updated)
		if err == nil {
			c.id, err = result.LastInsertId()
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// start sends the commands, which are in the store now.
func (b *Batch) start() {
	cs := b.owner
	cs.mu.Lock()
	defer cs.mu.Unlock()
	for _, c := range b.commands {
		cs.admit(c)
		cs.offer(c.device)
	}
}

// Commit stores the commands together with a service's cursor, and sends them.
func (b *Batch) Commit(ctx context.Context, service string, cursor message.CallID) error {
	err := b.owner.store.Commit(ctx, func(tx *sqlite.Tx) error {
		_, err := tx.Exec(`INSERT OR REPLACE INTO device_cursors VALUES (?, ?, ?, ?)`, service, cursor.Stream,
			int64(cursor.Run), int64(cursor.N))
		if err != nil {
			return err
		}
		return b.store(tx)
	})
	if err == nil {
		b.start()
	}
	return err
}

// Cursor is the last call of a stream whose commands a service has committed.
func (cs *Commands) Cursor(ctx context.Context, service, stream string) (message.CallID, error) {
	var run, n int64
	err := cs.store.DB().QueryRowContext(ctx, `SELECT run, n FROM device_cursors WHERE service = ? AND stream = ?`,
		service, stream).Scan(&run, &n)
	if errors.Is(err, sql.ErrNoRows) {
		err = nil
	}
	return message.CallID{Stream: stream, Run: uint64(run), N: uint64(n)}, err
}

// Send stores one command and sends it.
func (cs *Commands) Send(ctx context.Context, name, module string, v value.Value, ttl time.Duration, source string) (Command, error) {
	number, err := ParseModule(module)
	if err != nil {
		return Command{}, err
	}
	s, err := NewSetting(number, v)
	b := cs.Batch()
	if err == nil {
		err = b.Add(Order{Device: name, Settings: []Setting{s}, Caused: time.Now(), TTL: ttl, Source: source})
	}
	if err == nil {
		err = cs.store.Commit(ctx, b.store)
	}
	if err != nil {
		return Command{}, err
	}
	b.start()
	cs.mu.Lock()
	defer cs.mu.Unlock()
	return b.commands[0].describe(), nil
}

// published takes a publication on an actuator's topic as commands. Triggers see
// them when they are sent.
func (cs *Commands) published(to *device, payload string) (broker.Effect, error) {
	p, err := parseReport(payload)
	for i := 0; err == nil && i < len(p.settings); i++ {
		p.settings[i], err = NewSetting(p.settings[i].Module, value.String(p.settings[i].Text))
	}
	b := cs.Batch()
	if err == nil {
		err = b.Add(Order{Device: to.Name, Settings: p.settings, Caused: time.Now(), TTL: DefaultTTL, Source: "a publication"})
	}
	if err != nil {
		return broker.Effect{}, err
	}
	return broker.Effect{Unseen: true, Store: b.store, Done: b.start}, nil
}

// List gives up to limit of a device's commands, newest first, from the one
// before an id if that is not 0.
func (cs *Commands) List(ctx context.Context, name string, before int64, limit int) ([]Command, error) {
	if before == 0 {
		before = math.MaxInt64
	}
	return cs.query(ctx, name, `id < ? ORDER BY id DESC LIMIT ?`, before, limit)
}

// query saves first, so that it shows no state that a crash could take back.
func (cs *Commands) query(ctx context.Context, name, condition string, args ...any) ([]Command, error) {
	d, err := cs.find(name)
	if err == nil {
		err = cs.save(ctx)
	}
	if err != nil {
		return nil, err
	}
	list := []Command{}
	err = each(ctx, cs.store, func(rows *sql.Rows) error {
		c, _, err := cs.scan(rows)
		c.device = d
		list = append(list, c.describe())
		return err
	}, `SELECT `+commandColumns+` FROM device_commands WHERE device = ? AND `+condition, append([]any{d.id}, args...)...)
	return list, err
}

// Await describes a command once it has reached a state or has ended, or after
// wait at the latest.
func (cs *Commands) Await(ctx context.Context, name string, id int64, state string, wait time.Duration) (Command, error) {
	for deadline := time.Now().Add(wait); ; {
		cs.mu.Lock()
		saved := cs.saved
		cs.mu.Unlock()
		found, err := cs.query(ctx, name, `id = ?`, id)
		if err != nil {
			return Command{}, err
		}
		if len(found) == 0 {
			return Command{}, fmt.Errorf("%w command %d for device %s; `sluice command list %[3]s` shows them", ErrUnknown, id, name)
		}
		c, left := found[0], time.Until(deadline)
		if c.Settled(state) || left <= 0 {
			return c, nil
		}
		if ttl := time.Until(c.Expires); ttl > 0 || c.State == Queued {
			left = min(left, ttl)
		}
		select {
		case <-saved:
		case <-time.After(left):
		case <-ctx.Done():
			return Command{}, ctx.Err()
		}
	}
}
