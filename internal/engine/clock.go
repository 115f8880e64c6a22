package engine

import (
	"context"
	"time"

	"sluice/internal/clock"
)

// clockName is that of the clock's history in the metadata.
const clockName = "clock"

func (e *Engine) openClock(ctx context.Context) error {
	saved, err := e.store.Metadata(ctx, clockName)
	now := time.Now()
	e.clock = clock.Open(saved[clockName], now, clock.UptimeAt(now))
	return err
}

func (e *Engine) watchClock(ctx context.Context) error {
	e.clock.Run(ctx, func(ctx context.Context, history []byte) error {
		return e.store.SetMetadata(ctx, clockName, history)
	})
	return nil
}
