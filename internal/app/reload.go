package app

import (
	"context"
	"fmt"

	"sluice/internal/config"
	"sluice/internal/scenario"
	"sluice/internal/setting"
)

// ConfigOptions says how the running config was read.
func (a *App) ConfigOptions() config.Options { return *a.configOptions.Load() }

// Reload reads the config again, runs its tests unless force is set, and changes to
// it. If that fails, the old config goes on, and the status and the log say why.
func (a *App) Reload(ctx context.Context, force bool) (warnings setting.Problems, err error) {
	a.reloading.Lock()
	defer a.reloading.Unlock()
	cfg, err := config.Load(a.engine.Config().Files[0], a.ConfigOptions())
	if err != nil {
		return nil, a.refuse(err)
	}
	return cfg.Warnings, a.change(ctx, cfg, force)
}

// Replace is Reload for a config that the caller has read with o. Later reloads read that one.
func (a *App) Replace(ctx context.Context, cfg *config.Config, o config.Options, force bool) error {
	a.reloading.Lock()
	defer a.reloading.Unlock()
	err := a.change(ctx, cfg, force)
	if err == nil {
		a.configOptions.Store(&o)
	}
	return err
}

func (a *App) change(ctx context.Context, cfg *config.Config, force bool) (err error) {
	if !force {
		err = runTests(cfg)
	}
	if err == nil {
		err = a.engine.Reload(ctx, cfg)
	}
	if err != nil {
		return a.refuse(err)
	}
	a.logWarnings(cfg)
	a.logger.Info("the config is reloaded", "hash", cfg.Hash())
	return nil
}

// runTests gives a problem for each test that fails. It leaves out the values that
// the test saw, which may hold a secret, since the problem goes to the log and the status.
func runTests(cfg *config.Config) error {
	var failed setting.Problems
	for i, result := range scenario.Run(cfg) {
		if !result.Passed {
			const text = "the test %q fails at step %d; `sluice test` shows why, and `sluice reload --force` skips the tests"
			failed = append(failed, setting.Problem{
				Pos: cfg.Tests[i].Pos(), Message: fmt.Sprintf(text, result.Name, result.Failure.Step),
			})
		}
	}
	if len(failed) == 0 {
		return nil
	}
	return failed
}

func (a *App) refuse(cause error) error {
	a.engine.Refuse(cause)
	a.logger.Error("the config was not reloaded, and the old one still runs", "error", cause)
	return cause
}

func (a *App) logWarnings(cfg *config.Config) {
	for _, w := range cfg.Warnings {
		a.logger.Warn(w.Message, "at", w.Pos.String())
	}
}
