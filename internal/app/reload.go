package app

import (
	"context"

	"sluice/internal/config"
	"sluice/internal/setting"
)

// ConfigOptions says how the running config was read.
func (a *App) ConfigOptions() config.Options { return *a.configOptions.Load() }

// Reload reads the config's files again and changes to them. If that fails, the
// old config goes on, and the status and the log say why.
func (a *App) Reload(ctx context.Context) (warnings setting.Problems, err error) {
	a.reloading.Lock()
	defer a.reloading.Unlock()
	cfg, err := config.Load(a.engine.Config().Files[0], a.ConfigOptions())
	if err != nil {
		a.engine.Refuse(err)
	} else {
		err = a.engine.Reload(ctx, cfg)
	}
	if err != nil {
		a.logger.Error("the config was not reloaded, and the old one still runs", "error", err)
		return nil, err
	}
	a.logWarnings(cfg)
	a.logger.Info("the config is reloaded")
	return cfg.Warnings, nil
}

func (a *App) logWarnings(cfg *config.Config) {
	for _, w := range cfg.Warnings {
		a.logger.Warn(w.Message, "at", w.Pos.String())
	}
}
