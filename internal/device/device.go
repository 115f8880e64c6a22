package device

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"sluice/internal/mqtt"
	"sluice/internal/sleep"
	"sluice/internal/storage/sqlite"
)

const maxDevices = 100_000

// The kinds of device.
const (
	Sensor   = "sensor"
	Actuator = "actuator"
)

// The spellings of a module in a command, as in m1=1 and module1=1.
const (
	Short = "m"
	Long  = "module"
)

// A device's name is a word in expressions, as an element's is.
var deviceName = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9_]{0,63}$`)

// CheckName says why a device cannot have this name.
func CheckName(name string) error {
	if !deviceName.MatchString(name) {
		return invalid("a device's name is up to 64 letters, digits and _, and starts with a letter, so that expressions can read devices.NAME.m1")
	}
	return nil
}

// Spec is what is fixed when a device is made.
type Spec struct {
	Name     string `json:"name"`
	User     string `json:"user"`
	Kind     string `json:"kind" doc:"sensor or actuator."`
	Spelling string `json:"spelling,omitempty" doc:"How a command names a module: m (the default) or module."`
}

type device struct {
	Spec
	id int64
	// modules has what is committed. newest also has what is being committed, so
	// that a trigger which a reading wakes never finds the value before it.
	modules, newest modules

	digest digest
	online bool
	// seen is when its board last did anything.
	seen int64
	// polling is set while an HTTP request keeps it online.
	polling *time.Timer
	// problem is what was wrong with its last reading.
	problem string
	// descriptions are by the module's name.
	descriptions map[string]Description
	// connections are those that have used its key.
	connections []*connection
	// commandQueue is guarded by the lock of Commands.
	commandQueue
}

// Add makes a device with a new key.
func (r *Registry) Add(ctx context.Context, s Spec) (Access, error) {
	s.Kind, s.Spelling = strings.ToLower(s.Kind), cmp.Or(strings.ToLower(s.Spelling), Short)
	r.editing.Lock()
	defer r.editing.Unlock()
	if err := r.checkNew(s); err != nil {
		return Access{}, err
	}
	key := newKey()
	d := &device{Spec: s, digest: digestOf(key)}
	err := r.options.Store.Commit(ctx, func(tx *sqlite.Tx) error {
		return tx.QueryRow(`INSERT INTO devices (name, user, kind, spelling, digest) VALUES (?, ?, ?, ?, ?) RETURNING id`,
			s.Name, s.User, s.Kind, s.Spelling, d.digest[:]).Scan(&d.id)
	})
	if err != nil {
		return Access{}, err
	}
	r.mu.Lock()
	r.enter(d)
	r.mu.Unlock()
	return r.access(d, key), nil
}

func (r *Registry) checkNew(s Spec) error {
	_, taken := r.byName.get(s.Name)
	switch {
	case s.Kind != Sensor && s.Kind != Actuator:
		return invalid("a device's kind is sensor or actuator")
	case s.Spelling != Short && s.Spelling != Long:
		return invalid("a device's spelling is m, for m1=1, or module, for module1=1")
	case !r.Users.has(s.User):
		return unknownUser(s.User)
	case taken:
		return fmt.Errorf("there is already a device named %q; names are shared by all users, so choose another", s.Name)
	case len(r.sorted) >= maxDevices: // it changes only under editing
		return fmt.Errorf("there are %d devices, which is the limit; remove one first", maxDevices)
	}
	return CheckName(s.Name)
}

// place is where a device of this name is, or belongs, in sorted.
func (r *Registry) place(name string) (int, bool) {
	return slices.BinarySearchFunc(r.sorted, name, func(d *device, name string) int { return strings.Compare(d.Name, name) })
}

func (r *Registry) enter(d *device) {
	at, _ := r.place(d.Name)
	r.sorted = slices.Insert(r.sorted, at, d)
	r.Users.count(d.User, 1)
	r.byName.set(d.Name, d)
	r.byKey.set(d.digest, d)
}

// RotateKey gives a device a new key, and closes the connections that used the old.
func (r *Registry) RotateKey(ctx context.Context, name string) (Access, error) {
	r.editing.Lock()
	defer r.editing.Unlock()
	d, err := r.find(name)
	if err != nil {
		return Access{}, err
	}
	key := newKey()
	sum := digestOf(key)
	if err := exec(ctx, r.options.Store, `UPDATE devices SET digest = ? WHERE id = ?`, sum[:], d.id); err != nil {
		return Access{}, err
	}
	r.mu.Lock()
	r.cutOff(d)
	d.digest = sum
	r.byKey.set(sum, d)
	r.mu.Unlock()
	return r.access(d, key), nil
}

// Remove removes a device with its history and commands.
func (r *Registry) Remove(ctx context.Context, name string) error {
	r.editing.Lock()
	defer r.editing.Unlock()
	d, err := r.find(name)
	if err == nil {
		err = r.options.Store.Commit(ctx, func(tx *sqlite.Tx) error { return deleteDevices(tx, `id = ?`, d.id) })
	}
	if err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.withdraw(func(other *device) bool { return other == d })
	return nil
}

// RemoveUser removes a user and their devices, and says how many those were.
func (r *Registry) RemoveUser(ctx context.Context, name string) (devices int, err error) {
	r.editing.Lock()
	defer r.editing.Unlock()
	if !r.Users.has(name) {
		return 0, unknownUser(name)
	}
	err = r.options.Store.Commit(ctx, func(tx *sqlite.Tx) error {
		err := deleteDevices(tx, `user = ?`, name)
		if err == nil {
			_, err = tx.Exec(`DELETE FROM device_users WHERE name = ?`, name)
		}
		return err
	})
	if err != nil {
		return 0, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	user, _ := r.Users.Get(name)
	r.withdraw(func(d *device) bool { return d.User == name })
	r.Users.forget(name)
	return user.Devices, nil
}

// deleteDevices leaves the devices' readings and commands to the next sweep.
func deleteDevices(tx *sqlite.Tx, condition string, argument any) error {
	_, err := tx.Exec(`DELETE FROM device_descriptions WHERE device IN (SELECT id FROM devices WHERE `+condition+`)`, argument)
	if err == nil {
		_, err = tx.Exec(`DELETE FROM devices WHERE `+condition, argument)
	}
	return err
}

// withdraw takes devices that have left the store out of memory.
func (r *Registry) withdraw(gone func(*device) bool) {
	r.sorted = slices.DeleteFunc(r.sorted, func(d *device) bool {
		if !gone(d) {
			return false
		}
		r.cutOff(d)
		r.byName.remove(d.Name)
		r.Users.count(d.User, -1)
		r.Boards.checkOnline(d)
		for _, m := range d.newest.all() {
			d.announce(m.number, m.reading(), r.Module(d.Name, moduleName(m.number)), r.options.Emit)
		}
		return true
	})
	sleep.Wake(r.History.sweepDue)
}

func (r *Registry) cutOff(d *device) {
	r.byKey.remove(d.digest)
	for _, c := range d.connections {
		c.peer.Close(refusal(mqtt.NotAuthorized, "the key of device %s was withdrawn", d.Name))
	}
}

// present reports whether d has not been removed.
func (r *Registry) present(d *device) bool {
	now, _ := r.byName.get(d.Name)
	return now == d
}

// Owner gives the user of a device, or "" if there is no such device.
func (r *Registry) Owner(name string) string {
	if d, ok := r.byName.get(name); ok {
		return d.User
	}
	return ""
}

func (r *Registry) find(name string) (*device, error) {
	if d, ok := r.byName.get(name); ok {
		return d, nil
	}
	if d, isKey := r.withKey(name); isKey {
		return nil, fmt.Errorf("%w device of that name; it is the key of %s, so use that name", ErrUnknown, d.Name)
	}
	return nil, Unknown(r.hide(name))
}

// Unknown is the error about a device that does not exist.
func Unknown(name string) error {
	return fmt.Errorf("%w device named %.64q; `sluice device list` shows them, and `sluice device add` makes one", ErrUnknown, name)
}
