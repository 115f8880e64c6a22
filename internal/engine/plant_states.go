package engine

import (
	"context"
	"slices"
	"time"

	"sluice/internal/input/event"
)

// statePoll is how often the elements whose `state.changed` somebody listens to
// are looked at.
const statePoll = 200 * time.Millisecond

// watchStates fires `state.changed` for connections, triggers and services. Each
// starts as not working, so the first event says that it works. It also fires `dead`.
func (s *plantSide) watchStates(ctx context.Context) error {
	var works map[event.Element]bool
	for {
		var poll <-chan time.Time
		if len(works) > 0 || s.engine.Config().HearsDeadLetters() {
			poll = time.After(statePoll)
		}
		select {
		case <-ctx.Done():
			return nil
		case <-s.changed:
			works = s.watched(works)
		case <-poll:
		}
		// A store that fails shows in the status, and the next poll tries again.
		_ = s.engine.announceDeadLetters(ctx)
		for element, was := range works {
			if now := s.engine.state(element); now.State != was {
				works[element] = now.State
				s.plant.Emit(element.Event(event.StateChanged), &now)
			}
		}
	}
}

// watched gives the elements to look at, with what was last said of each.
func (s *plantSide) watched(last map[event.Element]bool) map[event.Element]bool {
	cfg, works := s.engine.Config(), map[event.Element]bool{}
	for _, name := range slices.Concat(cfg.Plant.Events(), cfg.Events()) {
		if kind := name.Element.Kind; name.What == event.StateChanged &&
			(kind == event.Connections || kind == event.Triggers || kind == event.Services) {
			works[name.Element] = last[name.Element]
		}
	}
	return works
}

func (e *Engine) state(of event.Element) event.State {
	a := e.current.Load()
	if p := a.endpoints[of.Name]; p != nil && of.Kind == event.Connections {
		s := p.status()
		return event.State{State: s.State, Error: s.Error}
	}
	if t := a.triggers[of.Name]; t != nil && of.Kind == event.Triggers {
		s := e.triggerStatus(a, t, e.streamStatuses()[t.name])
		return event.State{State: s.State, Error: s.Error}
	}
	if service := a.services[of.Name]; service != nil && of.Kind == event.Services {
		s := service.status()
		return event.State{State: s.State, Error: s.Error}
	}
	return event.State{}
}
