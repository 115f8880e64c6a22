package plant

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"sluice/internal/plant/topic"
	"sluice/internal/sleep"
)

const (
	// retainedKey names the metadata that has topic.Table.Retained.
	retainedKey = "topics/retained"
	// saveRetainedEvery lets the changes of a start collect.
	saveRetainedEvery = time.Second
)

func (p *Plant) restoreRetained(ctx context.Context) error {
	stored, err := p.backend.Metadata(ctx, retainedKey)
	var saved map[string]topic.Retained
	if data := stored[retainedKey]; err == nil && data != nil {
		err = json.Unmarshal(data, &saved)
	}
	if err != nil {
		return fmt.Errorf("reading the list of retained topics: %w", err)
	}
	p.core.topics.Restore(saved)
	return nil
}

func (p *Plant) keepRetained(ctx context.Context) {
	for ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case <-p.retainedChanged:
			p.saveRetained(ctx)
			sleep.For(ctx, saveRetainedEvery)
		}
	}
}

// saveRetained is called by one goroutine at a time.
func (p *Plant) saveRetained(ctx context.Context) {
	p.mu.Lock()
	version := p.core.topics.RetainedVersion()
	if version == p.retainedSaved {
		p.mu.Unlock()
		return
	}
	all := p.core.topics.Retained()
	p.mu.Unlock()
	data, err := json.Marshal(all)
	if err == nil {
		err = p.backend.SetMetadata(ctx, retainedKey, data)
	}
	if err == nil {
		p.retainedSaved = version
	} else if ctx.Err() == nil {
		p.logger.Warn("a topic that is removed while Sluice is stopped would stay retained", "error", err)
	}
}
