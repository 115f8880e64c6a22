// Package sluice runs Sluice inside a Go program, with Go functions as services.
//
// Load a config, Open an engine with a function for each service of kind `go`,
// and Run it until its context ends or it is closed. It behaves as `sluice run`
// does, but signals are left to the program, and it serves the console and the
// HTTP API only if the config has a `console` section.
package sluice

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"log/slog"
	"os"

	"sluice/internal/app"
	"sluice/internal/config"
	"sluice/internal/engine"
	"sluice/internal/health"
	"sluice/internal/message"
	"sluice/internal/service"
)

// Config is a config that has passed every check. It serves one engine.
type Config struct {
	checked *config.Config
	// read is how a reload reads it again.
	read config.Options
}

// Load reads and checks the config at path. Its error has a line for each
// problem, as `sluice check` prints them.
func Load(path string) (*Config, error) { return load(path, config.Options{}) }

// Parse is Load for a config in memory. No file need be at path, but relative
// paths start at its folder.
func Parse(path string, src []byte) (*Config, error) {
	return load(path, config.Options{Drafts: map[string][]byte{path: bytes.Clone(src)}})
}

func load(path string, read config.Options) (*Config, error) {
	checked, err := config.Load(path, read)
	if err != nil {
		return nil, err
	}
	return &Config{checked, read}, nil
}

// Options has what an engine takes from the program.
type Options struct {
	// Services has a function for each service of kind `go`, by its name.
	Services map[string]Func
	// Logger takes the log. The default is slog.Default().
	Logger *slog.Logger
	// Stdout takes the lines of `log` services. The default is os.Stdout.
	Stdout io.Writer
	// SkipTests lets Reload and ReloadFrom take a config whose tests fail.
	SkipTests bool
}

// Engine is a Sluice. Its methods are safe for concurrent use.
type Engine struct {
	app       *app.App
	skipTests bool
}

// Open locks the data directory and takes the config's ports, so whatever can
// keep Sluice from running fails here. Follow it with Run or Close.
func Open(ctx context.Context, cfg *Config, o Options) (*Engine, error) {
	options := engine.Options{
		Logger:   cmp.Or(o.Logger, slog.Default()),
		Stdout:   cmp.Or[io.Writer](o.Stdout, os.Stdout),
		Services: map[string]service.Service{},
	}
	for name, f := range o.Services {
		if f != nil {
			options.Services[name] = function{f}
		}
	}
	opened, err := app.Open(ctx, cfg.checked, app.Options{
		Engine: options, Config: cfg.read, Version: "embedded",
		NoConsole: cfg.checked.Place.Node().Get("console") == nil,
	})
	if err != nil {
		return nil, err
	}
	return &Engine{opened, o.SkipTests}, nil
}

// Run runs the engine until ctx ends or Close is called, and then returns nil with
// nothing lost and everything released. It is called once.
func (e *Engine) Run(ctx context.Context) error { return e.app.Run(ctx) }

// Close stops the engine if it runs, and returns once its ports and its data
// directory are free. It may be called more than once, but not from a Func.
func (e *Engine) Close() error { return e.app.Close() }

// Status is every element, its state and why, as `sluice status --json` prints it.
// Its field Problems lists all that is wrong now.
type Status = engine.Status

// Problem is something that is wrong now: its Kind, the element's Name, and an Error
// with the cause and the remedy. It is Blocking if it keeps the engine from being ready.
type Problem = health.Problem

// Status describes the engine as it is now.
func (e *Engine) Status() Status { return e.app.Engine().Status() }

// Ready reports what /readyz does: that the engine runs, every enabled trigger is
// subscribed, no publisher is held up, and acknowledged work is moving.
func (e *Engine) Ready() bool { return e.app.Ready() }

// WaitReady waits until the engine is Ready. If ctx ends or the engine stops first,
// the error says what was in the way.
func (e *Engine) WaitReady(ctx context.Context) error { return e.app.WaitReady(ctx) }

// Reload reads the config again, runs its tests, and changes to it. Of a config from
// Parse, it reads only the files that it names. If it fails, the old config goes on.
func (e *Engine) Reload(ctx context.Context) error {
	_, err := e.app.Reload(ctx, e.skipTests)
	return err
}

// ReloadFrom is Reload for another config, such as one from Parse.
func (e *Engine) ReloadFrom(ctx context.Context, cfg *Config) error {
	return e.app.Replace(ctx, cfg.checked, cfg.read, e.skipTests)
}

// Publish sends a message at QoS 1 and waits for the broker to take it. On the
// connection "local", the embedded broker, it is then on disk.
func (e *Engine) Publish(ctx context.Context, connection, topic string, payload []byte) error {
	return e.app.Engine().Publish(ctx, connection, message.Publication{Topic: topic, Payload: payload, QoS: 1})
}
