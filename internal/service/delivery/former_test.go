package delivery_test

import (
	"context"
	"errors"
	"log/slog"
	"testing"
	"time"

	"sluice/internal/message"
	"sluice/internal/service"
	"sluice/internal/service/delivery"
	"sluice/internal/storage/log"
)

// formerService has the calls up to its cursor.
type formerService struct {
	cursor message.CallID
	// failures is how many times Recall fails before it answers.
	failures int
}

func (k *formerService) Close() error { return nil }

func (k *formerService) Recall(_ context.Context, calls []message.Call) (service.Stretch, error) {
	if k.failures > 0 {
		k.failures--
		return service.Stretch{}, errors.New("the sync failed")
	}
	return service.Against(k.cursor, calls), nil
}

func (k *formerService) Deliver(_ context.Context, calls []message.Call) message.Report {
	return message.Report{Done: len(calls)}
}

func (r *rig) startEdited(former *formerService, present service.Service) {
	s := delivery.NewService("erp", r.config, r.traits, present, slog.New(slog.DiscardHandler))
	s.SetFormers([]delivery.Former{func(context.Context) (service.Service, error) { return former, nil }})
	r.run(s)
}

func TestAFormerIsAskedAgainAfterAFailure(t *testing.T) {
	r := newRig(t)
	r.add(3, time.Now())
	var got []int
	r.startEdited(&formerService{cursor: message.CallID{Stream: "hot", Run: 1, N: 2}, failures: 1}, oneByOne(func(c *message.Call) error {
		got = append(got, number(c))
		return nil
	}))
	r.expect(delivery.Counts{Delivered: 3})
	if len(got) != 1 || got[0] != 3 {
		t.Errorf("the edited service got %v, and its former had all but 3", got)
	}
}

func TestAFormersCallsAreCommittedBeforeTheEditedServiceGetsAny(t *testing.T) {
	r := newRig(t)
	r.traits.ExactlyOnce = true
	r.store.SetPace(log.Pace{Defers: true})
	r.add(3, time.Now())
	uncommitted := make(chan bool, 1)
	r.startEdited(&formerService{cursor: message.CallID{Stream: "hot", Run: 1, N: 2}}, oneByOne(func(*message.Call) error {
		stored, err := delivery.Open(t.Context(), delivery.Options{Outbox: r.outbox, Progress: r.progress})
		uncommitted <- err != nil || stored.Status().Delivered < 2
		return nil
	}))
	if <-uncommitted {
		t.Error("a crash now would leave the former's calls waiting")
	}
}
