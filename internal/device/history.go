package device

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"sync/atomic"
	"time"

	"sluice/internal/storage/sqlite"
	"sluice/internal/value"
)

// rollupSpan is the time that one row of device_rollups sums up. A year has
// 52,560 of them, however often a board reports.
const rollupSpan = 10 * time.Minute

// History reads the modules' past readings, and keeps them within their limits.
type History struct {
	store      *sqlite.Store
	logger     *slog.Logger
	config     func() *Config
	disk       func() int64
	findModule func(name, module string) (*device, int, error)
	// used is what the last sweep measured, and what has been added since.
	used     atomic.Int64
	sweepDue chan struct{}
}

// Chart is a module's numbers over time.
type Chart struct {
	Step    float64  `json:"step_seconds" doc:"The length of a bucket."`
	Buckets []Bucket `json:"buckets" nullable:"false" doc:"Oldest first. One with no numbers is left out."`
	Before  *Number  `json:"before,omitempty" doc:"The last number before the first bucket's time, if it is kept."`
}

// Bucket sums up the numbers from its time until a step later.
type Bucket struct {
	Time    time.Time `json:"time"`
	Count   int64     `json:"count"`
	Minimum float64   `json:"minimum"`
	Average float64   `json:"average"`
	Maximum float64   `json:"maximum"`
	Last    *Number   `json:"last,omitempty" doc:"Its last number, unless only the ten-minute summaries are kept of that time."`
}

// Number is a reading that is a number.
type Number struct {
	Time  time.Time `json:"time"`
	Value float64   `json:"value"`
}

// lastNumberQuery selects a module's last number from one time until another.
const lastNumberQuery = `SELECT time, number FROM device_readings
	WHERE device = ? AND module = ? AND time >= ? AND time < ? AND number IS NOT NULL ORDER BY time DESC, late DESC LIMIT 1`

// scanNumber gives nil if there is no row.
func scanNumber(row *sql.Row) (*Number, error) {
	var at int64
	var number float64
	err := row.Scan(&at, &number)
	if errors.Is(err, sql.ErrNoRows) {
		return nil, nil
	}
	return &Number{moment(at), number}, err
}

// Chart sums up a module's history in about as many buckets as asked for. They
// start at multiples of the step, so the first may begin before from.
func (h *History) Chart(ctx context.Context, name, module string, from, to time.Time, buckets int) (Chart, error) {
	d, number, err := h.findModule(name, module)
	if err != nil {
		return Chart{}, err
	}
	if !from.Before(to) || from.Year() < 1970 || to.Year() >= 2100 {
		return Chart{}, invalid("from must be before to, and both between 1970 and 2100")
	}
	step := roundUp(to.Sub(from)/time.Duration(buckets), time.Second)
	rolled := step > rollupSpan/4
	if !rolled {
		if rolled, err = h.thinned(ctx, d, number, from); err != nil {
			return Chart{}, err
		}
	}
	sums, table := `count(number), min(number), avg(number), max(number)`, `device_readings`
	if rolled {
		step = roundUp(step, rollupSpan)
		sums, table = `sum(count), min(low), sum(total) / sum(count), max(high)`, `device_rollups`
	}
	// A query for each bucket reads its rows in the key's order. GROUP BY would sort them all.
	bucket, err := h.store.DB().PrepareContext(ctx,
		`SELECT `+sums+` FROM `+table+` WHERE device = ? AND module = ? AND time >= ? AND time < ?`)
	if err != nil {
		return Chart{}, err
	}
	defer bucket.Close()
	last, err := h.store.DB().PrepareContext(ctx, lastNumberQuery)
	if err != nil {
		return Chart{}, err
	}
	defer last.Close()
	chart := Chart{Step: step.Seconds(), Buckets: []Bucket{}}
	first := from.UnixNano() / int64(step) * int64(step)
	chart.Before, err = scanNumber(last.QueryRowContext(ctx, d.id, number, 0, first))
	for start := first; start < to.UnixNano() && err == nil; start += int64(step) {
		var count sql.Null[int64]
		var low, mean, high sql.Null[float64]
		end := min(start+int64(step), to.UnixNano())
		err = bucket.QueryRowContext(ctx, d.id, number, start, end).Scan(&count, &low, &mean, &high)
		if err == nil && count.V > 0 {
			b := Bucket{Time: time.Unix(0, start).UTC(), Count: count.V, Minimum: low.V, Average: mean.V, Maximum: high.V}
			b.Last, err = scanNumber(last.QueryRowContext(ctx, d.id, number, start, end))
			chart.Buckets = append(chart.Buckets, b)
		}
	}
	return chart, err
}

func roundUp(d, unit time.Duration) time.Duration { return max((d + unit - 1).Truncate(unit), unit) }

// thinned reports whether there are times after from of which only rollups are left.
func (h *History) thinned(ctx context.Context, d *device, number int, from time.Time) (thinned bool, err error) {
	err = h.store.DB().QueryRowContext(ctx, `SELECT EXISTS (SELECT 1 FROM device_rollups WHERE device = ?1 AND module = ?2 AND time > ?3 - ?4
		AND time <= (SELECT min(time) FROM device_readings WHERE device = ?1 AND module = ?2) - ?4)`,
		d.id, number, from.UnixNano(), int64(rollupSpan)).Scan(&thinned)
	return thinned, err
}

// Record is one reading in a module's history.
type Record struct {
	Time  time.Time   `json:"time"`
	Value value.Value `json:"value"`
	Text  string      `json:"text" doc:"The value as the board wrote it."`

	late int64
}

// Mark is what Records takes to go on after this one.
func (r Record) Mark() string { return fmt.Sprintf("%d_%d", r.Time.UnixNano(), r.late) }

// Records lists up to limit readings of a module, newest first, from the one
// after a mark if that is not empty.
func (h *History) Records(ctx context.Context, name, module, mark string, limit int) ([]Record, error) {
	return h.RecordsBetween(ctx, name, module, time.Time{}, time.Time{}, mark, limit)
}

// RecordsBetween is Records from one time until another. A zero time sets no bound.
func (h *History) RecordsBetween(ctx context.Context, name, module string, from, to time.Time, mark string, limit int) ([]Record, error) {
	d, number, err := h.findModule(name, module)
	if err != nil {
		return nil, err
	}
	// Sub saturates, where UnixNano would overflow.
	since, before, late := int64(from.Sub(time.Unix(0, 0))), int64(math.MaxInt64), int64(math.MinInt64)
	if !to.IsZero() {
		before = int64(to.Sub(time.Unix(0, 0)))
	}
	if _, err := fmt.Sscanf(mark, "%d_%d", &before, &late); err != nil && mark != "" {
		return nil, invalid("after is not the next of a page of readings; leave it out for the first page")
	}
	records := []Record{}
	err = each(ctx, h.store, func(rows *sql.Rows) error {
		var record Record
		var at int64
		err := rows.Scan(&at, &record.late, &record.Text)
		record.Time, record.Value = moment(at), valueOf(record.Text)
		records = append(records, record)
		return err
	}, `SELECT time, late, text FROM device_readings WHERE device = ? AND module = ? AND time >= ? AND (time, late) < (?, ?)
		ORDER BY time DESC, late DESC LIMIT ?`,
		d.id, number, since, before, late, limit)
	return records, err
}
