package delivery_test

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"sluice/internal/message"
	"sluice/internal/service"
	"sluice/internal/service/delivery"
	"sluice/internal/testing/testbed"
)

// keeper is a service whose cursor stands still, and that can be out of reach.
type keeper struct {
	scripted
	at   message.CallID
	down atomic.Bool
}

func (k *keeper) Recall(_ context.Context, calls []message.Call) (service.Stretch, error) {
	if k.down.Load() {
		return service.Stretch{}, errors.New("no route")
	}
	return service.Against(k.at, calls), nil
}

func TestMaxAgeGivesUpNoCallThatTheServiceHas(t *testing.T) {
	r := newRig(t)
	r.config.MaxAge, r.traits.Ordered = time.Hour, true
	r.add(4, time.Now().Add(-2*time.Hour))
	k := &keeper{at: message.CallID{Stream: "hot", Run: 1, N: 2}, scripted: oneByOne(func(*message.Call) error { return nil })}
	k.down.Store(true)
	s := r.start(k)
	testbed.Eventually(t, "the outage to show", func() bool { return s.Failure() == "no route" })
	k.down.Store(false)
	if dead, _ := r.expect(delivery.Counts{Delivered: 2, Dead: 2}); !slices.Equal(dead, []int{3, 4}) || s.Failure() != "" {
		t.Errorf("the dead letters are %v, and the failure %q", dead, s.Failure())
	}
}

func TestLaterCallsDoNotStandInForOneThatWaits(t *testing.T) {
	r := newRig(t)
	r.config.Concurrency = 2
	r.add(1, time.Now())
	r.add(1, time.Now())
	r.start(oneByOne(func(c *message.Call) error {
		if number(c) == 1 {
			return errors.New("outage")
		}
		return nil
	}))
	testbed.Eventually(t, "the second call", func() bool { return r.delivery.Status().Delivered == 1 })
	r.stop()
	if next, needed := r.delivery.Needs(1); !needed || next != 1 {
		t.Errorf("the first record may be trimmed: %d, %t", next, needed)
	}
}
