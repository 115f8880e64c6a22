package delivery_test

import (
	"context"
	"testing"
	"time"

	"sluice/internal/message"
)

// The spacing is longer than the test, so a batch that waited for it would never come.
func TestOnlyALargeBatchThatLeavesNoBacklogIsFollowedByAPause(t *testing.T) {
	r := newRig(t)
	r.traits.Spacing = time.Hour
	batches := make(chan int, 100)
	await := func(calls int) {
		t.Helper()
		for calls > 0 {
			select {
			case n := <-batches:
				calls -= n
			case <-time.After(time.Minute):
				t.Fatalf("%d calls are still waiting", calls)
			}
		}
	}
	service := scripted(func(_ context.Context, calls []message.Call) message.Report {
		batches <- len(calls)
		return message.Report{Done: len(calls)}
	})
	r.start(service)
	for range 3 {
		r.add(10, time.Now())
		await(10)
	}
	r.stop()
	for range 5 {
		r.add(10_000, time.Now())
	}
	r.start(service)
	await(50_000)

	r.add(1, time.Now())
	select {
	case <-batches:
		t.Error("a call came during the pause")
	case <-time.After(20 * time.Millisecond):
	}
	r.start(service) // A stop ends the pause.
	await(1)
}
