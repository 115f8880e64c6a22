package device

import (
	"context"
	"database/sql"
	"math"
	"time"

	"sluice/internal/storage/sqlite"
)

const (
	// keptCommands is how many of a module's commands stay on record.
	keptCommands = 1000
	// sweepRows bounds the rows that one commit removes, since messages wait for it.
	sweepRows = 2000
	// unbounded is more rows than any module has.
	unbounded = math.MaxInt32
)

// series is a module with rows to remove.
type series struct {
	device, module int64
	removed        bool
}

// trimmer removes up to limit rows of a series, and says how many.
type trimmer func(tx *sqlite.Tx, s series, limit int64) (int64, error)

func (h *History) keepSwept(ctx context.Context) {
	for {
		if err := h.sweep(ctx, time.Now()); err != nil && ctx.Err() == nil {
			h.logger.Warn("old readings and commands of devices were not removed", "error", err)
		}
		select {
		case <-ctx.Done():
			return
		case <-h.sweepDue:
		case <-time.After(sweepEvery):
		}
	}
}

// sweep removes what is past its retention or does not fit the disk, and the rows of
// removed devices. It writes nothing if there is none.
func (h *History) sweep(ctx context.Context, now time.Time) error {
	c := h.config()
	// Readings and rollups end at the same time, so that a chart can use either.
	b := bounds{cutoff: now.Add(-c.Retention).Truncate(rollupSpan).UnixNano(), readings: int64(c.Readings), rollups: unbounded}
	err := h.trimHistory(ctx, b)
	if err == nil && h.Used() > h.share() {
		var rows int
		if rows, err = h.mostRows(ctx); err == nil {
			h.logger.Warn("the devices' history takes half of limits.disk, so the oldest of the longest is removed; raise that limit to keep more", "readings_of_a_module", rows)
			b.readings, b.rollups = min(b.readings, int64(rows)), int64(rows)
			err = h.trimHistory(ctx, b)
		}
	}
	if err != nil {
		return err
	}
	return h.sweepAll(ctx, sweepCommands, `SELECT device, module, device NOT IN (SELECT id FROM devices) AS removed FROM device_commands
		GROUP BY device, module HAVING removed OR count(*) > ?`, keptCommands)
}

// bounds is what a module keeps: nothing before cutoff, and at most so many rows.
type bounds struct{ cutoff, readings, rollups int64 }

// trimHistory keeps every module to b, and measures what is left.
func (h *History) trimHistory(ctx context.Context, b bounds) error {
	err := h.sweepAll(ctx, b.sweep, `SELECT device, module, device NOT IN (SELECT id FROM devices) AS removed FROM device_modules m
		WHERE removed OR kept > ?2 OR rolled > ?3
		OR EXISTS (SELECT 1 FROM device_readings WHERE device = m.device AND module = m.module AND time < ?1)
		OR EXISTS (SELECT 1 FROM device_rollups WHERE device = m.device AND module = m.module AND time < ?1)`, b.cutoff, b.readings, b.rollups)
	if err != nil {
		return err
	}
	bytes, err := h.size(ctx, unbounded)
	if err == nil {
		h.used.Store(bytes)
	}
	return err
}

// sweepAll runs a trimmer on each series that a query finds, many to a commit.
func (h *History) sweepAll(ctx context.Context, do trimmer, query string, args ...any) error {
	var due []series
	err := each(ctx, h.store, func(rows *sql.Rows) error {
		var s series
		err := rows.Scan(&s.device, &s.module, &s.removed)
		due = append(due, s)
		return err
	}, query, args...)
	for err == nil && len(due) > 0 && ctx.Err() == nil {
		var done int
		err = h.store.Commit(ctx, func(tx *sqlite.Tx) error {
			// overhead is about what a trimmer costs that finds nothing, in rows.
			const overhead = 20
			done = 0
			for left := int64(sweepRows); left > 0 && done < len(due); done++ {
				rows, err := do(tx, due[done], left)
				if err != nil || rows >= left {
					return err
				}
				left -= rows + overhead
			}
			return nil
		})
		due = due[done:]
	}
	return err
}

func (b bounds) sweep(tx *sqlite.Tx, s series, limit int64) (int64, error) {
	if s.removed {
		b.cutoff = math.MaxInt64
	}
	var kept, rolled, rows int64
	err := tx.QueryRow(`SELECT kept, rolled FROM device_modules WHERE device = ? AND module = ?`, s.device, s.module).Scan(&kept, &rolled)
	// trim removes a table's rows before the cutoff, and then the oldest of too many.
	trim := func(table, key string, have *int64, most int64) {
		remove := func(before, count int64) {
			count = min(count, limit-rows)
			if err == nil && count > 0 {
				count, err = affected(tx.Exec(`DELETE FROM `+table+` WHERE device = ?1 AND module = ?2 AND (`+key+`) IN
					(SELECT `+key+` FROM `+table+` WHERE device = ?1 AND module = ?2 AND time < ?3 ORDER BY `+key+` LIMIT ?4)`, s.device, s.module, before, count))
				*have, rows = *have-count, rows+count
			}
		}
		remove(b.cutoff, limit)
		remove(math.MaxInt64, *have-most)
	}
	trim("device_readings", "time, late", &kept, b.readings)
	trim("device_rollups", "time", &rolled, b.rollups)
	switch {
	case err != nil:
	case s.removed && rows < limit:
		_, err = tx.Exec(`DELETE FROM device_modules WHERE device = ? AND module = ?`, s.device, s.module)
	default:
		_, err = tx.Exec(`UPDATE device_modules SET kept = ?, rolled = ? WHERE device = ? AND module = ?`, kept, rolled, s.device, s.module)
	}
	return rows, err
}

func sweepCommands(tx *sqlite.Tx, s series, limit int64) (int64, error) {
	keep := keptCommands
	if s.removed {
		keep = 0
	}
	return affected(tx.Exec(`DELETE FROM device_commands WHERE id IN
		(SELECT id FROM device_commands WHERE device = ? AND module = ? ORDER BY id DESC LIMIT ? OFFSET ?)`, s.device, s.module, limit, keep))
}

func affected(result sql.Result, err error) (int64, error) {
	if err != nil {
		return 0, err
	}
	return result.RowsAffected()
}
