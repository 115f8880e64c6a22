package engine_test

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"sluice/internal/value"
)

func TestCallsThatStandStillBlockReadiness(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		s := newSite(t, "")
		s.start(`
points: {level: {}, unset: {}}
triggers:
  changes: {on: points.level.changed, service: out}
  unused: {on: points.unset.changed, service: out, enabled: false}
services: {out: {go: {}}}
`)
		after := func(wait time.Duration, ready bool, problems string) {
			t.Helper()
			time.Sleep(wait)
			if got := fmt.Sprint(s.Status().Problems); s.Ready() != ready || got != problems {
				t.Errorf("ready is %v, and the problems are %s; want %v and %s", s.Ready(), got, ready, problems)
			}
		}
		after(time.Second, true, "[]")
		s.out.setDown(true)
		check(t, s.SetPoint(t.Context(), "level", value.Int(1)))
		after(20*time.Second, true, "[service out: the collector is down]")
		after(15*time.Second, false, "[service out: the collector is down]")
		s.out.setDown(false)
		after(2*time.Minute, true, "[]")
	})
}
