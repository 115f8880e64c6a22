package device

import (
	"testing"
	"time"

	"sluice/internal/clock/clocktest"
)

func TestSettingTheClockChangesNoTTL(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		step, ahead, ttl time.Duration
		expired          bool
	}{
		"forward":               {step: time.Hour, ttl: 30 * time.Minute},
		"back":                  {step: -time.Minute, ttl: time.Second / 2, expired: true},
		"behind after a reboot": {ahead: time.Hour, ttl: time.Minute, expired: true},
	} {
		history, before := clocktest.JustSet(t, c.step)
		caused := before.Add(c.ahead).UnixNano()
		waiting := command{clock: history, caused: caused, expires: caused + int64(c.ttl)}
		if waiting.expired() != c.expired {
			t.Errorf("%s: whether the command has expired is not %t", name, c.expired)
		}
	}
}
