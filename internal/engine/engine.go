// Package engine owns the assembly: it builds the elements of a config, joins
// them to each other and to the store, runs them, and swaps those that a reload
// changes. The CLI, the console and the Go API all work through it.
package engine

import (
	"cmp"
	"context"
	"errors"
	"io"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"sluice/internal/clock"
	"sluice/internal/config"
	"sluice/internal/device"
	"sluice/internal/memory"
	"sluice/internal/service"
	"sluice/internal/storage/sqlite"
)

// lastCalls is how long a stop waits for what has already arrived to be
// delivered. What is left is safe on disk, and goes out after the next start.
const lastCalls = 500 * time.Millisecond

// ErrUnavailable marks an error that may pass by itself, such as that of a broker
// which is down.
var ErrUnavailable = errors.New("not available now")

// unavailable gives an error that mark, and keeps its words.
type unavailable struct{ error }

func (u unavailable) Unwrap() []error { return []error{u.error, ErrUnavailable} }

var errStopped = unavailable{errors.New("sluice is not running")}

// Options has what an engine takes from the program around it.
type Options struct {
	Logger *slog.Logger
	// Stdout takes the lines of `log` services.
	Stdout io.Writer
	// Services are those of kind `go`, by name.
	Services map[string]service.Service
	// Disk is what `file` services write to. The default is the real one.
	Disk service.Disk
	// ProgressLag is that of log.Pace. The simulation shortens it, since its processes live for less than a second.
	ProgressLag time.Duration
	// OwnsProcess lets limits.memory steer the garbage collector, which a program
	// that embeds Sluice decides for itself.
	OwnsProcess bool
}

// Engine runs one config at a time. Its methods are safe for concurrent use.
type Engine struct {
	options Options
	logger  *slog.Logger
	store   *sqlite.Store
	clock   *clock.History
	// newStore means that this start has made the store.
	newStore bool
	nodes    nodes
	// cluster is the nodes, if they are a cluster. Only what has a lease uses it.
	cluster *clusterSide
	plant   *plantSide
	devices *device.Registry
	space   space
	memory  memory.Budget
	stalls  stalls

	// current is replaced whole by each change, so readers need no lock.
	current atomic.Pointer[assembly]
	// refused is why the last reload changed nothing.
	refused atomic.Pointer[error]

	// changing is held for every change, and guards the elements' tasks.
	changing sync.Mutex
	// tasks is nil before Run and after it.
	tasks  *tasks
	closed bool
}

// New opens the store and builds the elements of cfg, but starts none. All
// that can keep Sluice from running fails here. Follow it with Run or Close.
func New(ctx context.Context, cfg *config.Config, o Options) (*Engine, error) {
	o.Logger = cmp.Or(o.Logger, slog.New(slog.DiscardHandler))
	o.Stdout = cmp.Or(o.Stdout, io.Discard)
	if err := checkDataDir(cfg, o.Logger); err != nil {
		return nil, err
	}
	newStore := !sqlite.Exists(cfg.DataDir)
	s, err := sqlite.Open(ctx, cfg.DataDir)
	if err != nil {
		return nil, err
	}
	e := &Engine{options: o, logger: o.Logger, store: s, nodes: loneNode{s}, newStore: newStore}
	e.current.Store(&assembly{})
	err = e.openClock(ctx)
	if err == nil && cfg.Cluster != nil {
		err = e.joinCluster(cfg)
	}
	if err == nil {
		e.devices, err = e.openDevices(ctx)
	}
	if err == nil {
		e.plant, err = newPlantSide(ctx, e, cfg)
	}
	if err == nil {
		err = e.apply(ctx, cfg)
	}
	if err != nil {
		return nil, errors.Join(err, e.Close())
	}
	rememberDataDir(cfg, o.Logger)
	return e, nil
}

// Config is the one that is running.
func (e *Engine) Config() *config.Config { return e.current.Load().config }

// Run runs the elements until ctx ends, stops them within 10 s with nothing
// lost, and closes the engine.
func (e *Engine) Run(ctx context.Context) error {
	e.changing.Lock()
	if e.tasks != nil || e.closed {
		e.changing.Unlock()
		return errors.New("an engine runs only once")
	}
	if e.newStore {
		e.logger.Info("the data directory had no store, so this start begins a new one", "data_dir", e.Config().DataDir)
	}
	tasks := newTasks(ctx)
	e.tasks = tasks
	e.start(e.current.Load())
	plant, devices := tasks.start(e.plant.run), tasks.start(e.devices.Run)
	stalls, trimming := tasks.start(e.watchStalls), tasks.start(e.trimHistory)
	clockChanges := tasks.start(e.watchClock)
	freezeLeases, leave := e.nodes.start(tasks)
	e.changing.Unlock()

	var failure error
	select {
	case <-ctx.Done():
	case failure = <-tasks.failed:
	}

	freezeLeases()
	stop(stalls, trimming)
	e.changing.Lock()
	a := e.current.Load()
	a.webhooks.close()
	for deadline := time.Now().Add(lastCalls); a.busy() && time.Now().Before(deadline); {
		time.Sleep(5 * time.Millisecond)
	}
	// Deliveries may need the plant and the connections to finish a call.
	stop(tasksOf(a.streams)...)
	stop(tasksOf(a.tables)...)
	stop(tasksOf(a.edgeNodes)...)
	stop(plant)
	stop(tasksOf(a.endpoints)...)
	stop(devices, clockChanges)
	// Leaving last hands over only work that has stopped.
	leave()
	e.tasks = nil
	e.changing.Unlock()
	return errors.Join(failure, e.Close())
}

// Close releases the ports and the data directory of an engine that is not
// running.
func (e *Engine) Close() error {
	e.changing.Lock()
	defer e.changing.Unlock()
	if e.closed || e.tasks != nil {
		return nil
	}
	e.closed = true
	err := e.current.Load().release(&assembly{})
	e.nodes.Close()
	return errors.Join(err, e.store.Close())
}

// Backup writes a consistent copy of the store to a new file, with the history if that is asked for.
func (e *Engine) Backup(ctx context.Context, path string, history bool) error {
	return e.store.Backup(ctx, path, history)
}
