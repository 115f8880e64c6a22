// Package device owns users and their sensors and actuators: the keys, the
// readings with their history, and the commands. The embedded broker carries
// their traffic and asks the Registry about it.
package device

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"sluice/internal/input/event"
	"sluice/internal/mqtt/broker"
	"sluice/internal/storage/sqlite"
)

const (
	sweepEvery     = 10 * time.Minute
	saveAgainAfter = time.Second
)

// ErrUnknown marks an error about a name or id that nothing has.
var ErrUnknown = errors.New("there is no")

// InvalidError is a request that no other try would cure.
type InvalidError struct{ error }

func invalid(format string, args ...any) error { return InvalidError{fmt.Errorf(format, args...)} }

// Options is what a registry needs from the engine.
type Options struct {
	Store  *sqlite.Store
	Logger *slog.Logger
	// Broker gives the embedded broker, or nil while the config has none.
	Broker func() *broker.Broker
	// Config gives the running config's section.
	Config func() *Config
	// Disk gives the running config's limits.disk.
	Disk func() int64
	// Emit fires an event, and Announce one of a reading that the broker is about
	// to commit. They may call Module, and no other method.
	Emit, Announce func(event.Name, event.Body)
}

// Registry has all users and devices in memory, and their histories and
// commands in the store. It is safe for concurrent use.
type Registry struct {
	store  *sqlite.Store
	logger *slog.Logger
	broker func() *broker.Broker
	config func() *Config
	disk   func() int64

	emit, announce func(event.Name, event.Body)

	// These are read with no lock, by the broker and by expressions.
	users  index[string, User]
	byName index[string, *device]
	byKey  index[digest, *device]

	// editing is held from the check of a change to users or devices until it is
	// in the store and in memory.
	editing sync.Mutex
	// hashing lets one bcrypt run at a time, so that sign-ins leave a core free.
	hashing chan struct{}
	// saving keeps an older state of a command from overwriting a newer one.
	saving sync.Mutex
	// arrived is the time given to the last reading. No two have the same.
	arrived atomic.Int64
	// used is what the last sweep measured, and what has been added since.
	used atomic.Int64
	// These each hold one signal for Run.
	saveDue, sweepDue chan struct{}

	// mu guards what follows, and what changes in a device or a command. It is
	// never held during a commit.
	mu sync.Mutex
	// sorted has the devices by name, and owned how many each user has.
	sorted []*device
	owned  map[string]int
	// connections is by name, since a connection may outlast its device.
	connections map[string]int
	unsaved     map[*command]struct{}
	// saved is closed, and replaced, whenever states of commands are saved.
	saved chan struct{}
}

// Open reads the users, devices and commands from the store.
func Open(ctx context.Context, o Options) (*Registry, error) {
	r := &Registry{
		store: o.Store, logger: o.Logger, broker: o.Broker, config: o.Config, disk: o.Disk, emit: o.Emit, announce: o.Announce,
		hashing: make(chan struct{}, 1), saveDue: make(chan struct{}, 1), sweepDue: make(chan struct{}, 1),
		owned: map[string]int{}, connections: map[string]int{}, unsaved: map[*command]struct{}{}, saved: make(chan struct{}),
	}
	if err := r.load(ctx); err != nil {
		return nil, fmt.Errorf("reading the users and devices: %w", err)
	}
	return r, nil
}

// Run saves the states of commands and removes old history until ctx ends. Stop
// it after the broker, whose last acknowledgements it saves.
func (r *Registry) Run(ctx context.Context) error {
	var sweeper sync.WaitGroup
	defer sweeper.Wait()
	sweeper.Go(func() { r.keepSwept(ctx) })
	for stopping, again := false, (<-chan time.Time)(nil); !stopping; {
		select {
		case <-ctx.Done():
			stopping = true
		case <-r.saveDue:
		case <-again:
		}
		err := r.save(context.WithoutCancel(ctx))
		if err != nil && again == nil {
			r.logger.Warn("the states of commands are not saved; after a restart, some may be sent again", "error", err)
		}
		if again = nil; err != nil {
			again = time.After(saveAgainAfter)
		}
	}
	return nil
}

// index is a sync.Map with types.
type index[K comparable, V any] struct{ entries sync.Map }

func (x *index[K, V]) get(key K) (V, bool) {
	entry, _ := x.entries.Load(key)
	v, ok := entry.(V)
	return v, ok
}

func (x *index[K, V]) set(key K, v V) { x.entries.Store(key, v) }
func (x *index[K, V]) remove(key K)   { x.entries.Delete(key) }
