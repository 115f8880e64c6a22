package journal

import (
	"bytes"
	"context"
	"errors"
	"time"

	"golang.org/x/time/rate"

	"sluice/internal/message"
	"sluice/internal/storage/log"
)

const (
	// pointsCheckEvery is how often RecordPointChanges looks.
	pointsCheckEvery = 100 * time.Millisecond
	// Points that keep changing are committed once a second, after a burst of pointsBurst.
	pointsBurst = 10
	// mostPointRecords is the length of a journal from which changes are no longer recorded
	// alone. Records with no message do not count as backlog, so no quota would bound them.
	mostPointRecords = 100_000
)

// Points captures what a trigger reads besides its messages. Each record has a capture,
// so that a message gives the same result however long it waits.
type Points struct {
	// Capture gives new bytes each time.
	Capture func() []byte
	// BetweenSteps calls read while no point changes.
	BetweenSteps func(read func())
	// Timed means that the trigger also reads points when no message has come.
	Timed bool
}

// SetPoints says what to record from now on. With nil it is nothing.
func (j *Journal) SetPoints(p *Points) { j.points.Store(p) }

// Points is what was last set.
func (j *Journal) Points() *Points { return j.points.Load() }

// CapturePoints gives what a record would have now, or nil.
func (j *Journal) CapturePoints() []byte {
	p := j.Points()
	if p == nil {
		return nil
	}
	var points []byte
	p.BetweenSteps(func() { points = p.Capture() })
	return points
}

// addPoints completes a batch whose source has not captured the points itself.
func (j *Journal) addPoints(b *message.Batch) []byte {
	if !b.HasPoints() {
		if points := j.CapturePoints(); points != nil {
			b.SetPoints(points)
		}
	}
	return b.LastPoints()
}

// RecordPointChanges commits a record when the points have changed since the last, if the
// trigger's timers read them. It ends with ctx, or with an error if another node has taken over.
// For a trigger that is not evaluating, it does so only while messages can arrive.
func (j *Journal) RecordPointChanges(ctx context.Context, evaluating bool) error {
	if p := j.Points(); p == nil || !p.Timed {
		return nil
	}
	allowed, ticker := rate.NewLimiter(1, pointsBurst), time.NewTicker(pointsCheckEvery)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-ticker.C:
		}
		j.mu.Lock()
		recorded, listening := j.recordedPoints, j.source.Listening
		j.mu.Unlock()
		if extent := j.log.Extent(); !evaluating && !listening || extent.Next-extent.First >= mostPointRecords {
			continue
		}
		if bytes.Equal(recorded, j.CapturePoints()) || j.Full() != nil || !allowed.Allow() {
			continue
		}
		err := j.Tick(ctx)
		if errors.Is(err, log.ErrFenced) {
			return err
		}
	}
}
