// Package sluice runs Sluice inside a Go program, with Go functions as services.
//
// Load a config, Open an engine with a function for each service of kind `go`,
// and Run it until its context ends. It behaves as `sluice run` does, and the
// sluice command works with it, but signals are left to the program.
package sluice

import (
	"cmp"
	"context"
	"io"
	"log/slog"
	"os"

	"sluice/internal/app"
	"sluice/internal/config"
	"sluice/internal/engine"
	"sluice/internal/message"
	"sluice/internal/service"
)

// Config is a config that has passed every check. It serves one engine.
type Config struct{ checked *config.Config }

// Load reads and checks the config at path. Its error has a line for each
// problem, as `sluice check` prints them.
func Load(path string) (*Config, error) { return wrap(config.Load(path, config.Options{})) }

// Parse is Load for a config in memory. Relative paths start at path's folder.
func Parse(path string, src []byte) (*Config, error) {
	return wrap(config.Parse(path, src, config.Options{}))
}

func wrap(checked *config.Config, err error) (*Config, error) {
	if err != nil {
		return nil, err
	}
	return &Config{checked}, nil
}

// Options has what an engine takes from the program.
type Options struct {
	// Services has a function for each service of kind `go`, by its name.
	Services map[string]Func
	// Logger takes the log. The default is slog.Default().
	Logger *slog.Logger
	// Stdout takes the lines of `log` services. The default is os.Stdout.
	Stdout io.Writer
}

// Engine is a Sluice. Its methods are safe for concurrent use.
type Engine struct{ server *app.App }

// Open locks the data directory and takes the config's ports, so whatever can
// keep Sluice from running fails here. Run releases them.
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
	server, err := app.Open(ctx, cfg.checked, app.Options{Engine: options, Version: "embedded"})
	if err != nil {
		return nil, err
	}
	return &Engine{server}, nil
}

// Run runs the engine until ctx ends, and then returns nil with nothing lost.
// It is called once.
func (e *Engine) Run(ctx context.Context) error { return e.server.Run(ctx) }

// Reload reads the config's files again. If it fails, the old config goes on.
func (e *Engine) Reload(ctx context.Context) error {
	_, err := e.server.Reload(ctx)
	return err
}

// Publish sends a message at QoS 1 and waits for the broker to take it. On the
// connection "local", the embedded broker, it is then on disk.
func (e *Engine) Publish(ctx context.Context, connection, topic string, payload []byte) error {
	return e.server.Engine().Publish(ctx, connection, message.Publication{Topic: topic, Payload: payload, QoS: 1})
}
