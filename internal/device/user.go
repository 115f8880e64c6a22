package device

import (
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"time"

	"golang.org/x/crypto/bcrypt"

	"sluice/internal/storage/sqlite"
)

const (
	maxUsers         = 10_000
	shortestPassword = 8
	// longestPassword is all that bcrypt reads.
	longestPassword = 72
	// nobodysHash is compared for an unknown name, so that the time of a refusal
	// does not tell which names exist.
	nobodysHash = "$2a$10$......................................................"
)

// A user's name is a level of a topic and of a path.
var userName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.@-]{0,63}$`)

// User is somebody who owns devices.
type User struct {
	Name        string    `json:"name"`
	Devices     int       `json:"devices" doc:"How many the user owns."`
	PasswordSet time.Time `json:"password_set"`

	hash []byte
}

// AddUser makes a user.
func (r *Registry) AddUser(ctx context.Context, name, password string) error {
	if !userName.MatchString(name) {
		return invalid("a user's name is up to 64 letters, digits and _ . @ -, and starts with a letter or a digit")
	}
	return r.putUser(ctx, name, password, func(exists bool, users int) error {
		switch {
		case exists:
			return fmt.Errorf("there is already a user named %q; choose another name", name)
		case users >= maxUsers:
			return fmt.Errorf("there are %d users, which is the limit; remove one first", maxUsers)
		}
		return nil
	})
}

// SetPassword replaces a user's password.
func (r *Registry) SetPassword(ctx context.Context, name, password string) error {
	return r.putUser(ctx, name, password, func(exists bool, _ int) error {
		if !exists {
			return unknownUser(name)
		}
		return nil
	})
}

func (r *Registry) putUser(ctx context.Context, name, password string, check func(exists bool, users int) error) error {
	if len(password) < shortestPassword || len(password) > longestPassword {
		return invalid("a password has %d to %d bytes", shortestPassword, longestPassword)
	}
	u := User{Name: name}
	err := r.whileHashing(ctx, func() (err error) {
		u.hash, err = bcrypt.GenerateFromPassword([]byte(password), bcrypt.DefaultCost)
		return err
	})
	if err != nil {
		return err
	}
	r.editing.Lock()
	defer r.editing.Unlock()
	owned, exists := r.owned[name] // it changes only under editing
	if err := check(exists, len(r.owned)); err != nil {
		return err
	}
	u.PasswordSet = moment(time.Now().UnixNano())
	if err := r.exec(ctx, `INSERT OR REPLACE INTO device_users VALUES (?, ?, ?)`, name, u.hash, u.PasswordSet.UnixNano()); err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.owned[name] = owned
	r.users.set(name, u)
	return nil
}

func (r *Registry) whileHashing(ctx context.Context, work func() error) error {
	select {
	case r.hashing <- struct{}{}:
		defer func() { <-r.hashing }()
		return work()
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Verify gives the user that has this name and password. It is slow on purpose.
func (r *Registry) Verify(ctx context.Context, name, password string) (User, bool) {
	u, exists := r.User(name)
	if !exists {
		u.hash = []byte(nobodysHash)
	}
	err := r.whileHashing(ctx, func() error { return bcrypt.CompareHashAndPassword(u.hash, []byte(password)) })
	if err != nil || !exists || len(password) > longestPassword {
		return User{}, false
	}
	return u, true
}

// User finds a user by name.
func (r *Registry) User(name string) (User, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	u, ok := r.users.get(name)
	u.Devices = r.owned[name]
	return u, ok
}

// Users gives all users by name.
func (r *Registry) Users() map[string]User {
	r.mu.Lock()
	names := slices.Collect(maps.Keys(r.owned))
	r.mu.Unlock()
	users := make(map[string]User, len(names))
	for _, name := range names {
		if u, ok := r.User(name); ok {
			users[name] = u
		}
	}
	return users
}

// RemoveUser removes a user and their devices, and says how many those were.
func (r *Registry) RemoveUser(ctx context.Context, name string) (devices int, err error) {
	r.editing.Lock()
	defer r.editing.Unlock()
	if !r.HasUser(name) {
		return 0, unknownUser(name)
	}
	err = r.store.Commit(ctx, func(tx *sqlite.Tx) error {
		_, err := tx.Exec(`DELETE FROM devices WHERE user = ?`, name)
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
	devices = r.owned[name]
	r.withdraw(func(d *device) bool { return d.User == name })
	r.users.remove(name)
	delete(r.owned, name)
	return devices, nil
}

func unknownUser(name string) error {
	return fmt.Errorf("%w user named %q; `sluice user list` shows them, and `sluice user add` makes one", ErrUnknown, name)
}
