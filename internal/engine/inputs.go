package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"sluice/internal/input"
	"sluice/internal/message"
	"sluice/internal/sleep"
)

const (
	// postTime bounds the wait for a posted message's commit.
	postTime = 30 * time.Second
	// handoverTime is how long a posted message waits for a stream that a reload restarts.
	handoverTime = 2 * time.Second
)

// startInput starts what writes a stream's journal, besides a connection or the plant.
func (s *stream) startInput(helpers *tasks) (running []*task) {
	t, j := s.trigger, s.runner.Journal()
	if !s.Feeds || t.config == nil {
		return nil
	}
	start := func(run func(context.Context)) {
		running = append(running, helpers.start(func(ctx context.Context) error {
			run(ctx)
			return nil
		}))
	}
	switch timer, timed := t.config.Input().(input.Timer); {
	case !t.shouldListen():
	case timed:
		start(func(ctx context.Context) { timer.Run(ctx, j) })
	case t.config.Input().Traits().Posted:
		feed := input.NewFeed(j)
		s.feed.Store(feed)
		start(feed.Run)
	case s.acts && t.config.Input().Traits().Session:
		start(j.Heartbeat)
	}
	return running
}

// acts reports whether a trigger calls a service that acts on equipment, or one whose
// events may lead to such a call.
func (a *assembly) acts(t *triggerElement) bool {
	return t.config != nil && slices.ContainsFunc(t.config.Services(), func(name string) bool {
		s, _ := a.config.Services.Get(name)
		return s.Traits().Acts || s.Traits().HasEvents() && a.anyActs()
	})
}

// anyActs reports whether any service acts on equipment.
func (a *assembly) anyActs() bool {
	return slices.ContainsFunc(a.config.Services.Names(), func(name string) bool {
		s, _ := a.config.Services.Get(name)
		return s.Traits().Acts
	})
}

// post returns nil once m is in a trigger's journal, on whichever node that is written.
func (e *Engine) post(ctx context.Context, trigger string, m *message.Message) error {
	t := e.current.Load().triggers[trigger]
	if t == nil || !t.shouldListen() {
		return fmt.Errorf("trigger %s is not running here; see `sluice status`", trigger)
	}
	ctx, cancel := context.WithTimeout(ctx, postTime)
	defer cancel()
	for _, p := range t.parts {
		if p.Feeds {
			_, err := ask(ctx, e, p, postTopic, postQuestion{Stream: p.Name, Message: m}, e.postHere)
			return err
		}
	}
	return input.ErrClosed
}

type postQuestion struct {
	Stream  string
	Message *message.Message
}

func (e *Engine) postHere(ctx context.Context, q postQuestion) (struct{}, error) {
	for deadline := time.Now().Add(handoverTime); ; {
		err := input.ErrClosed
		if s := e.current.Load().streams[q.Stream]; s != nil && s.feed.Load() != nil {
			err = s.feed.Load().Post(ctx, q.Message)
		}
		if !errors.Is(err, input.ErrClosed) || time.Now().After(deadline) || !sleep.For(ctx, 5*time.Millisecond) {
			return struct{}{}, err
		}
	}
}
