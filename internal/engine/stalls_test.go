package engine_test

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"sluice/internal/engine"
	"sluice/internal/message"
	"sluice/internal/service"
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
		check(t, s.SetPointBy(t.Context(), "a test", "level", value.Int(1)))
		after(20*time.Second, true, "[service out: the collector is down]")
		after(15*time.Second, false, "[service out: the collector is down]")
		s.out.setDown(false)
		after(2*time.Minute, true, "[]")
	})
}

// stuck is a service that ignores its time-out until it is closed.
type stuck chan struct{}

func (stuck) Close() error { return nil }

func (s stuck) Deliver(context.Context, []message.Call) message.Report {
	<-s
	return message.Report{Done: 1}
}

func TestCallsThatStandStillWithNoErrorAreAProblemUnlessARateHoldsThem(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		hung, out := make(stuck), &collector{}
		e, err := engine.New(t.Context(), newSite(t, "").parse(`
points: {level: {}}
triggers: {changes: {on: points.level.changed, service: [hung, slow]}}
services: {hung: {go: {}, timeout: 10s}, slow: {go: {}, rate: 1/h}}
`), engine.Options{Services: map[string]service.Service{"hung": hung, "slow": out}})
		check(t, err)
		ended := make(chan error)
		go func() { ended <- e.Run(t.Context()) }()
		t.Cleanup(func() { check(t, <-ended) })
		defer close(hung)
		time.Sleep(time.Second)
		for level := range int64(3) {
			check(t, e.SetPointBy(t.Context(), "a test", "level", value.Int(level)))
		}
		time.Sleep(2 * time.Minute)
		if s := e.Status(); e.Ready() || len(s.Problems) != 1 || s.Problems[0].Name != "hung" || s.Services["slow"].Pending == 0 {
			t.Errorf("ready is %v, with the problems %v and the services %+v", e.Ready(), s.Problems, s.Services)
		}
	})
}
