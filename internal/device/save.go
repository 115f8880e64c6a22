package device

import (
	"context"
	"time"

	"sluice/internal/storage/sqlite"
)

// keepSaved saves the progress of commands as it is made, and once more when ctx ends.
func (cs *Commands) keepSaved(ctx context.Context) {
	var again <-chan time.Time
	for stopping := false; !stopping; {
		select {
		case <-ctx.Done():
			stopping = true
		case <-cs.saveDue:
		case <-again:
		}
		err := cs.save(context.WithoutCancel(ctx))
		if err != nil && again == nil {
			cs.logger.Warn("the states of commands are not saved; after a restart, some may be sent again", "error", err)
		}
		again = nil
		if err != nil {
			again = time.After(saveAgainAfter)
		}
	}
}

// save commits the progress of commands. What a crash loses of it makes a
// command go out again within its ttl.
func (cs *Commands) save(ctx context.Context) error {
	cs.saving.Lock()
	defer cs.saving.Unlock()
	cs.mu.Lock()
	copies := make(map[*command]command, len(cs.unsaved))
	for c := range cs.unsaved {
		copies[c] = *c
	}
	cs.mu.Unlock()
	if len(copies) == 0 {
		return nil
	}
	err := cs.store.Commit(ctx, func(tx *sqlite.Tx) error {
		for _, c := range copies {
			if _, err := tx.Exec(`UPDATE device_commands SET progress = ?, updated = ? WHERE id = ?`, int(c.progress),
				c.updated, c.id); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	cs.mu.Lock()
	defer cs.mu.Unlock()
	for c, was := range copies {
		if c.progress == was.progress {
			delete(cs.unsaved, c)
		}
	}
	close(cs.saved)
	cs.saved = make(chan struct{})
	return nil
}
