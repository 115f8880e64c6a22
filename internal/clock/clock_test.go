package clock_test

import (
	"context"
	"testing"
	"time"

	"sluice/internal/clock"
	"sluice/internal/clock/clocktest"
)

func TestATimeKeepsItsAgeWhenTheClockIsSet(t *testing.T) {
	for _, step := range []time.Duration{time.Hour, -time.Hour, 10 * time.Second, 50 * 365 * 24 * time.Hour} {
		h, before := clocktest.JustSet(t, step)
		var saved []byte
		stopped, stop := context.WithCancel(t.Context())
		stop()
		h.Run(stopped, func(_ context.Context, data []byte) error {
			saved = data
			return nil
		})
		restarted := clock.Open(saved, time.Now(), clock.Uptime())
		for _, h := range []*clock.History{h, restarted} {
			if moved := time.Duration(h.Correct(before.UnixNano()) - before.UnixNano()); moved != step {
				t.Errorf("a step of %v moved an earlier time by %v", step, moved)
			}
			beforeBoot := time.Now().Add(-step.Abs() - clock.Uptime().Since - time.Minute)
			for _, same := range []int64{time.Now().UnixNano(), beforeBoot.UnixNano()} {
				if h.Correct(same) != same {
					t.Errorf("a step of %v moved the time %v", step, time.Unix(0, same))
				}
			}
		}
		otherBoot := clock.Uptime()
		otherBoot.Boot += 2
		if clock.Open(saved, time.Now(), otherBoot).Correct(before.UnixNano()) != before.UnixNano() {
			t.Error("a step of an earlier boot still counts")
		}
	}
}
