package sql

import (
	"context"
	"encoding/json"
	"slices"
	"strings"

	"sluice/internal/storage/log"
)

const (
	// cursorTable has a row for each service, stream and run. Runs are random, so
	// installations that share a database never share a row.
	cursorTable = "sluice_cursors"

	createCursors = `CREATE TABLE IF NOT EXISTS ` + cursorTable +
		` (service TEXT NOT NULL, stream TEXT NOT NULL, run BIGINT NOT NULL, n BIGINT NOT NULL, PRIMARY KEY (service, stream, run))`
	// lockCursor makes a second writer of a stream wait, and then see what the first did.
	lockCursor   = `INSERT INTO ` + cursorTable + ` (service, stream, run, n) VALUES ($1, $2, $3, 0)` + orReadCursor
	orReadCursor = ` ON CONFLICT (service, stream, run) DO UPDATE SET n = ` + cursorTable + `.n RETURNING n`
	moveCursor   = `UPDATE ` + cursorTable + ` SET n = $4` + whereCursor
	// recycleCursor needs no right to delete.
	recycleCursor = `UPDATE ` + cursorTable + ` SET run = $4, n = 0` + whereCursor
	whereCursor   = ` WHERE service = $1 AND stream = $2 AND run = $3`

	// keptRuns is how many cursors of a stream stay in the database. Delivery has
	// finished a run before it starts the next, so one would do. The others protect
	// against a node that was paused, or a recent backup that is restored.
	keptRuns = 4
)

// cursor names a row of cursorTable.
type cursor struct {
	service, stream string
	run             int64
}

// recentRuns remembers which rows of cursorTable this node has written, since the
// others may belong to another installation.
type recentRuns struct {
	log log.Log
	// byStream lists the oldest run first. It is nil until the log has been read.
	byStream map[string][]int64
}

// add records the run of c, and gives a cursor that is no longer needed, if there is one.
// A failure of the store only leaves a row behind, and must not hold up delivery.
func (r *recentRuns) add(ctx context.Context, c cursor) (old cursor, has bool) {
	if r.byStream == nil {
		last, err := log.Last(ctx, r.log)
		if err != nil {
			return old, false
		}
		r.byStream = map[string][]int64{}
		_ = json.Unmarshal(last.Data, &r.byStream) // A new log has no record.
	}
	runs := r.byStream[c.stream]
	if slices.Contains(runs, c.run) {
		return old, false
	}
	if len(runs) >= keptRuns {
		old, has, runs = cursor{c.service, c.stream, runs[0]}, true, runs[1:]
	}
	r.byStream[strings.Clone(c.stream)] = append(runs, c.run)
	data, err := json.Marshal(r.byStream)
	if err == nil && r.log.Append(ctx, log.Entry{Data: data}) == nil {
		r.log.Trim(r.log.Extent().Next - 1)
	}
	return old, has
}
