package log

import (
	"context"
	"errors"
	"time"

	"sluice/internal/sleep"
)

// insistPause is the wait between tries at a disk that is full or failing.
const insistPause = 250 * time.Millisecond

// Insist appends e, and tries again until that works, ctx ends or the log is
// fenced. It tells report of each failure, and gives it nil when they are over.
func Insist(ctx context.Context, l Log, e Entry, report func(error)) error {
	return Retry(ctx, func() error { return l.Append(ctx, e) }, report)
}

// Retry is Insist for any commit.
func Retry(ctx context.Context, commit func() error, report func(error)) error {
	for failed := false; ; failed = true {
		err := commit()
		if err == nil || errors.Is(err, ErrFenced) {
			if failed {
				report(nil)
			}
			return err
		}
		report(err)
		if !sleep.For(ctx, insistPause) {
			report(nil)
			return errors.Join(ctx.Err(), err)
		}
	}
}
