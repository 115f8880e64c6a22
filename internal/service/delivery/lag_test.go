package delivery_test

import (
	"context"
	"log/slog"
	"sync"
	"testing"
	"time"

	"sluice/internal/message"
	"sluice/internal/service"
	"sluice/internal/service/delivery"
	"sluice/internal/storage/log"
	"sluice/internal/testing/testbed"
)

// If a crash came first, and an edit removed the service, its delivered calls would become dead letters.
func TestAnExactlyOncePublishersProgressIsNotPutOff(t *testing.T) {
	r := newRig(t)
	r.store.SetPace(log.Pace{Defers: true, ProgressLag: 1000 * time.Hour})
	d, err := delivery.Open(t.Context(), delivery.Options{
		Trigger: "hot", Stream: "hot", Service: "erp", Outbox: r.outbox, Progress: r.progress, Moved: func() {},
	})
	check(t, err)
	traits := service.Traits{Ordered: true, ExactlyOnce: true, Publishes: &service.Publishing{}}
	kind := oneByOne(func(*message.Call) error { return nil })
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	defer running.Wait()
	defer cancel()
	running.Go(func() {
		_ = d.Run(ctx, delivery.NewService("erp", r.config, traits, kind, slog.New(slog.DiscardHandler)))
	})
	r.add(3, time.Now())
	testbed.Eventually(t, "the progress to be committed", func() bool {
		_, needed := d.Needs(3)
		return !needed
	})
}
