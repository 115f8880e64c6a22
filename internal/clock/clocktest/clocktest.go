// Package clocktest makes a clock history for tests, which cannot set the system clock.
package clocktest

import (
	"fmt"
	"testing"
	"time"

	"sluice/internal/clock"
)

// JustSet gives the history of a system clock that was moved by step a moment ago, while
// Sluice was stopped, and what that clock read a second before.
func JustSet(t *testing.T, step time.Duration) (h *clock.History, before time.Time) {
	t.Helper()
	now, uptime := time.Now(), clock.Uptime()
	if uptime.Boot == 0 {
		t.Skip("this system does not tell its uptime")
	}
	saved := fmt.Appendf(nil, `{"boot": %d, "settings": [{"offset": %d}]}`, uptime.Boot, now.Add(-step-uptime.Since).UnixNano())
	return clock.Open(saved, now, uptime), now.Round(0).Add(-step - time.Second)
}
