package delivery_test

import (
	"log/slog"
	"testing"
	"time"

	"sluice/internal/clock/clocktest"
	"sluice/internal/service"
	"sluice/internal/service/delivery"
)

func TestSettingTheClockChangesNoAge(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		step, maxAge, ahead time.Duration
		want                delivery.Counts
	}{
		"forward":               {step: time.Hour, maxAge: 30 * time.Minute, want: delivery.Counts{Delivered: 1}},
		"back":                  {step: -time.Hour, maxAge: time.Second / 2, want: delivery.Counts{Dead: 1}},
		"behind after a reboot": {ahead: time.Hour, maxAge: time.Minute, want: delivery.Counts{Dead: 1}},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			history, before := clocktest.JustSet(t, c.step)
			r.config.MaxAge = c.maxAge
			r.add(1, before.Add(c.ahead))
			s := delivery.NewService("valve", r.config, service.Traits{Acts: true},
				&picky{bad: func(int) bool { return false }}, slog.New(slog.DiscardHandler))
			s.Clock = history
			r.run(s)
			r.expect(c.want)
		})
	}
}
