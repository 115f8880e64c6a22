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

	"sluice/internal/clock"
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
	// Clock may be nil.
	Clock *clock.History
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

// Registry has the devices and their keys, and a part for each other job. It is safe
// for concurrent use.
//
// Locks are taken in this order: editing, mu, then Users.mu or Commands.mu, then the
// broker's. Commands.saving comes before Commands.mu. Only editing and saving are
// held during a commit.
type Registry struct {
	Users    *Users
	History  *History
	Commands *Commands
	Boards   Boards

	options Options
	// These are read with no lock, by the broker and by expressions.
	byName index[string, *device]
	byKey  index[digest, *device]
	// arrived is the time given to the last reading. No two have the same.
	arrived atomic.Int64

	// editing is held from the check of a change to users or devices until it is
	// in the store and in memory.
	editing sync.Mutex
	// mu guards sorted, and what changes in a device apart from its commands.
	mu sync.Mutex
	// sorted has the devices by name.
	sorted []*device
}

// Open reads the users, devices and commands from the store.
func Open(ctx context.Context, o Options) (*Registry, error) {
	r := &Registry{options: o}
	r.Users = &Users{store: o.Store, editing: &r.editing, hashing: make(chan struct{}, 1), owned: map[string]int{}}
	r.History = &History{
		store: o.Store, logger: o.Logger, config: o.Config, disk: o.Disk, findModule: r.findModule,
		sweepDue: make(chan struct{}, 1),
	}
	r.Commands = &Commands{
		store: o.Store, logger: o.Logger, clock: o.Clock, find: r.find, hide: r.hide,
		saveDue: make(chan struct{}, 1), unsaved: map[*command]struct{}{}, saved: make(chan struct{}),
	}
	r.Boards = Boards{r}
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
	sweeper.Go(func() { r.History.keepSwept(ctx) })
	r.Commands.keepSaved(ctx)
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
