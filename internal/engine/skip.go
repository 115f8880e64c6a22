package engine

import (
	"context"
	"fmt"
	"time"

	"sluice/internal/config"
	"sluice/internal/message"
	"sluice/internal/service/delivery"
)

// Skipped describes the call that SkipCall made a dead letter.
type Skipped struct {
	Trigger string    `json:"trigger"`
	ID      string    `json:"id"`
	Topic   string    `json:"topic"`
	Time    time.Time `json:"time" doc:"When its cause arrived."`
	Error   string    `json:"error" doc:"Why it was waiting."`
}

// SkipCall makes the call at the head of a service's queue a dead letter. Each trigger
// has a queue of its own. Unless trigger names one, it takes the oldest head of
// those that fail, or else of all.
func (e *Engine) SkipCall(ctx context.Context, service, trigger string) (Skipped, error) {
	a := e.current.Load()
	if _, err := find("service", service, a.services); err != nil {
		return Skipped{}, err
	}
	if _, err := find("trigger", trigger, a.triggers); err != nil && trigger != "" {
		return Skipped{}, err
	}
	id := a.identities.id(config.Services, service)
	var first delivery.Head
	var owner string
	var holder part
	for name, t := range a.triggers {
		for _, p := range t.parts {
			if !p.Evaluates || trigger != "" && trigger != name {
				continue
			}
			// A part that is between two nodes has no call to skip.
			head, _ := ask(ctx, e, p, skipTopic, skipQuestion{Stream: p.Name, Service: id}, e.skip)
			if head.ID.N > 0 && (owner == "" || blocksMore(head, first)) {
				first, owner, holder = head, name, p
			}
		}
	}
	if owner == "" {
		return Skipped{}, fmt.Errorf("no call is being tried at service %s, so there is none to skip", service)
	}
	_, err := ask(ctx, e, holder, skipTopic, skipQuestion{Stream: holder.Name, Service: id, ID: first.ID}, e.skip)
	return Skipped{Trigger: owner, ID: first.ID.String(), Topic: first.Topic, Time: first.Time, Error: first.Error}, err
}

func blocksMore(a, b delivery.Head) bool {
	if failing := a.Error != ""; failing != (b.Error != "") {
		return failing
	}
	return a.Time.Before(b.Time)
}

// skipQuestion asks for the head of a queue, and with an ID also to skip that call.
type skipQuestion struct {
	Stream, Service string
	ID              message.CallID
}

func (e *Engine) skip(ctx context.Context, q skipQuestion) (delivery.Head, error) {
	s, err := e.stream(q.Stream)
	if err != nil {
		return delivery.Head{}, err
	}
	switch d := s.runner.Delivery(q.Service); {
	case d == nil:
		return delivery.Head{}, fmt.Errorf("trigger %s has made no call to service %s", s.trigger.name, q.Service)
	case q.ID.N == 0:
		return d.Head(), nil
	default:
		return delivery.Head{}, d.Skip(ctx, q.ID)
	}
}
