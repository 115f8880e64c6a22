package device

import (
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"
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

// Users has the accounts of those who own devices.
type Users struct {
	store *sqlite.Store
	// editing is the registry's.
	editing *sync.Mutex
	// hashing lets one bcrypt run at a time, so that sign-ins leave a core free.
	hashing chan struct{}
	byName  index[string, User]

	mu sync.Mutex
	// owned counts each user's devices.
	owned map[string]int
}

func (us *Users) has(name string) bool {
	_, ok := us.byName.get(name)
	return ok
}

func (us *Users) count(name string, devices int) {
	us.mu.Lock()
	defer us.mu.Unlock()
	us.owned[name] += devices
}

func (us *Users) forget(name string) {
	us.mu.Lock()
	defer us.mu.Unlock()
	us.byName.remove(name)
	delete(us.owned, name)
}

// Add makes a user, whose name must differ from all others in more than letter case.
func (us *Users) Add(ctx context.Context, name, password string) error {
	if !userName.MatchString(name) {
		return invalid("a user's name is up to 64 letters, digits and _ . @ -, and starts with a letter or a digit")
	}
	return us.put(ctx, name, password, func(_ bool, users int) error {
		for other := range us.owned { // it changes only under editing
			if strings.EqualFold(other, name) {
				return fmt.Errorf("there is already a user named %q; choose another name", other)
			}
		}
		if users >= maxUsers {
			return fmt.Errorf("there are %d users, which is the limit; remove one first", maxUsers)
		}
		return nil
	})
}

// SetPassword replaces a user's password.
func (us *Users) SetPassword(ctx context.Context, name, password string) error {
	return us.put(ctx, name, password, func(exists bool, _ int) error {
		if !exists {
			return unknownUser(name)
		}
		return nil
	})
}

func (us *Users) put(ctx context.Context, name, password string, check func(exists bool, users int) error) error {
	if len(password) < shortestPassword || len(password) > longestPassword {
		return invalid("a password has %d to %d bytes", shortestPassword, longestPassword)
	}
	u := User{Name: name}
	err := us.whileHashing(ctx, func() (err error) {
		u.hash, err = bcrypt.GenerateFromPassword([]byte(password), bcrypt.DefaultCost)
		return err
	})
	if err != nil {
		return err
	}
	us.editing.Lock()
	defer us.editing.Unlock()
	owned, exists := us.owned[name] // it changes only under editing
	if err := check(exists, len(us.owned)); err != nil {
		return err
	}
	u.PasswordSet = moment(time.Now().UnixNano())
	if err := exec(ctx, us.store, `INSERT OR REPLACE INTO device_users VALUES (?, ?, ?)`, name, u.hash,
		u.PasswordSet.UnixNano()); err != nil {
		return err
	}
	us.mu.Lock()
	defer us.mu.Unlock()
	us.owned[name] = owned
	us.byName.set(name, u)
	return nil
}

func (us *Users) whileHashing(ctx context.Context, work func() error) error {
	select {
	case us.hashing <- struct{}{}:
		defer func() { <-us.hashing }()
		return work()
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Verify gives the user that has this name and password. It is slow on purpose.
func (us *Users) Verify(ctx context.Context, name, password string) (User, bool) {
	u, exists := us.Get(name)
	if !exists {
		u.hash = []byte(nobodysHash)
	}
	err := us.whileHashing(ctx, func() error { return bcrypt.CompareHashAndPassword(u.hash, []byte(password)) })
	if err != nil || !exists || len(password) > longestPassword {
		return User{}, false
	}
	return u, true
}

// Get finds a user by name.
func (us *Users) Get(name string) (User, bool) {
	us.mu.Lock()
	defer us.mu.Unlock()
	u, ok := us.byName.get(name)
	u.Devices = us.owned[name]
	return u, ok
}

// Find is Get, with an error for an unknown name.
func (us *Users) Find(name string) (User, error) {
	u, ok := us.Get(name)
	if !ok {
		return u, unknownUser(name)
	}
	return u, nil
}

// All gives all users by name.
func (us *Users) All() map[string]User {
	us.mu.Lock()
	names := slices.Collect(maps.Keys(us.owned))
	us.mu.Unlock()
	users := make(map[string]User, len(names))
	for _, name := range names {
		if u, ok := us.Get(name); ok {
			users[name] = u
		}
	}
	return users
}

func unknownUser(name string) error {
	return fmt.Errorf("%w user named %q; `sluice user list` shows them, and `sluice user add` makes one", ErrUnknown, name)
}
