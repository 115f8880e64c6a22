// Package app owns the life of a Sluice process: it opens the engine and the HTTP
// API, runs them, reloads the config, and stops them in order.
package app

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"sluice/internal/api"
	"sluice/internal/config"
	"sluice/internal/engine"
)

const readyPoll = 10 * time.Millisecond

// Options has what an App takes from the program around it.
type Options struct {
	Engine engine.Options
	// Config is how the config was read. A reload reads it the same way.
	Config  config.Options
	Version string
	// NoConsole leaves out the HTTP API and the console, so that no port is taken for them.
	NoConsole bool
}

// App is an engine with its HTTP API. Its methods are safe for concurrent use.
type App struct {
	engine *engine.Engine
	// api is nil with Options.NoConsole.
	api    *api.Server
	logger *slog.Logger

	// reloading keeps an older reading of the files from replacing a newer one.
	// It is taken before any lock of the engine.
	reloading     sync.Mutex
	configOptions atomic.Pointer[config.Options]

	// claimed is done by the first of Run and Close, which then releases everything.
	claimed sync.Once
	// running is set while Run runs the engine.
	running atomic.Bool
	// closing ends when Close is called, and closed once everything is released.
	closing    context.Context
	startClose context.CancelFunc
	closed     chan struct{}
}

// Open builds the engine of cfg and takes the ports, but starts nothing. Follow
// it with Run or Close.
func Open(ctx context.Context, cfg *config.Config, o Options) (*App, error) {
	// The engine comes first, since it holds the lock on the data directory.
	e, err := engine.New(ctx, cfg, o.Engine)
	if err != nil {
		return nil, err
	}
	a := &App{engine: e, logger: cmp.Or(o.Engine.Logger, slog.New(slog.DiscardHandler)), closed: make(chan struct{})}
	a.configOptions.Store(&o.Config)
	if !o.NoConsole {
		a.api, err = api.Listen(ctx, a, o.Version, a.logger)
		if err != nil {
			return nil, errors.Join(err, e.Close())
		}
	}
	a.closing, a.startClose = context.WithCancel(context.Background())
	a.logWarnings(cfg)
	return a, nil
}

// Engine is the one that the App runs.
func (a *App) Engine() *engine.Engine { return a.engine }

// API is nil with Options.NoConsole.
func (a *App) API() *api.Server { return a.api }

// Run runs the engine and serves HTTP until ctx ends, Close is called, or either fails.
func (a *App) Run(ctx context.Context) error {
	if !a.claim() {
		return errors.New("this Sluice has run or is closed; open a new one")
	}
	defer close(a.closed)
	a.running.Store(true)
	defer a.running.Store(false)
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(a.closing, cancel)()
	if a.api == nil {
		return a.engine.Run(ctx)
	}

	// The engine outlives the requests. It also keeps the data directory locked until
	// the API has removed its address file, which therefore is never the next Sluice's.
	engineCtx, stopEngine := context.WithCancel(context.WithoutCancel(ctx))
	served := make(chan error, 1)
	go func() {
		defer stopEngine()
		served <- a.api.Serve(ctx)
	}()
	err := a.engine.Run(engineCtx)
	cancel()
	return errors.Join(err, <-served)
}

// Ready reports whether the engine runs, and nothing blocks it.
func (a *App) Ready() bool { return a.running.Load() && a.engine.Ready() }

// WaitReady waits until Ready. If it gives up, the error lists what blocks the engine.
func (a *App) WaitReady(ctx context.Context) error {
	tick := time.NewTicker(readyPoll)
	defer tick.Stop()
	for !a.Ready() {
		select {
		case <-tick.C:
		case <-a.closed:
			return errors.New("sluice has stopped")
		case <-ctx.Done():
			causes := []error{fmt.Errorf("sluice is not ready: %w", ctx.Err())}
			for _, p := range a.engine.Status().Problems {
				if p.Blocking {
					causes = append(causes, errors.New(p.String()))
				}
			}
			return errors.Join(causes...)
		}
	}
	return nil
}

// Close ends Run if it was called, and returns once the ports and the data
// directory are released.
func (a *App) Close() error {
	a.startClose()
	if !a.claim() {
		<-a.closed
		return nil
	}
	defer close(a.closed)
	if a.api != nil {
		a.api.Close()
	}
	return a.engine.Close()
}

// claim reports whether this is the first call of Run or Close.
func (a *App) claim() (first bool) {
	a.claimed.Do(func() { first = true })
	return first
}
