package engine

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"sluice/internal/setting"
	"sluice/internal/storage/log"
	"sluice/internal/trigger"
	"sluice/internal/trigger/runner"
)

// ErrUnknown marks an error about a name or id that nothing has.
var ErrUnknown = errors.New("there is no")

func find[E any](kind, name string, elements map[string]E) (E, error) {
	element, ok := elements[name]
	if !ok {
		return element, fmt.Errorf("%w %s named %q; %s", ErrUnknown, kind, name,
			setting.Suggest(name, slices.Sorted(maps.Keys(elements)), "the config has none"))
	}
	return element, nil
}

// Control does one of enable, disable, suspend, resume and forget to a trigger.
// The result is kept across restarts.
func (e *Engine) Control(ctx context.Context, name, action string) error {
	e.changing.Lock()
	defer e.changing.Unlock()
	t, err := find("trigger", name, e.current.Load().triggers)
	if err != nil {
		return err
	}
	if action == "forget" {
		return e.forget(ctx, t)
	}
	r := t.record
	r.Mode = map[string]Mode{"enable": Enabled, "resume": Enabled, "disable": Disabled, "suspend": Suspended}[action]
	switch {
	case r.Mode == "":
		return fmt.Errorf("%w action %q; use enable, disable, suspend, resume or forget", ErrUnknown, action)
	case t.mode == Orphaned && r.Mode == Disabled:
		return fmt.Errorf("trigger %s is no longer in the config; put it back, or forget it", name)
	case t.mode == Disabled && (action == "resume" || action == "suspend"):
		return fmt.Errorf("trigger %s is disabled; enable it first", name)
	case r.Mode != Disabled && t.config != nil && t.config.Lack() != "":
		return fmt.Errorf("trigger %s %s", name, t.config.Lack())
	}
	if err := e.changeRecord(ctx, t, r); err != nil {
		return err
	}
	e.logger.Info("the trigger is "+string(r.Mode), "trigger", name)
	return nil
}

// refresh applies the running config anew, after a change of the records.
func (e *Engine) refresh(ctx context.Context, clustered bool) error {
	if clustered {
		if err := e.nodes.recordsChanged(ctx); err != nil {
			return err
		}
	}
	return e.apply(ctx, e.Config())
}

// forget ends an orphan's sessions and removes its data. Of a trigger in the
// config it ends only the sessions that it has moved away from.
func (e *Engine) forget(ctx context.Context, t *triggerElement) error {
	old := e.current.Load()
	if t.mode != Orphaned && len(old.abandoned(t)) == 0 {
		return fmt.Errorf("trigger %s is in the config; remove it there and reload, then forget it", t.name)
	}
	if t.clustered {
		if node := e.nodes.status(old).differing(); node != "" {
			return fmt.Errorf("node %s runs another config, which may still have trigger %s; give all nodes the same one first", node, t.name)
		}
	}
	if err := old.endAbandoned(ctx, t); err != nil {
		return err
	}
	if r := t.record; t.mode != Orphaned {
		r.Left = nil
		if err := e.changeRecord(ctx, t, r); err != nil {
			return err
		}
		e.logger.Info("the trigger's earlier sessions are forgotten", "trigger", t.name)
		return nil
	}
	if err := e.endSessions(ctx, old, t); err != nil {
		return fmt.Errorf("trigger %s: its session could not be ended: %w", t.name, err)
	}
	next := *old
	next.triggers, next.streams = maps.Clone(old.triggers), maps.Clone(old.streams)
	delete(next.triggers, t.name)
	maps.DeleteFunc(next.streams, func(_ string, s *stream) bool { return s.trigger.name == t.name })
	e.swap(old, &next)

	ctx = context.WithoutCancel(ctx)
	for _, backend := range e.nodes.backends() {
		if _, err := backend.Purge(ctx, log.Query{Trigger: t.id}); err != nil {
			return err
		}
		if err := backend.Drop(ctx, runner.Prefix(t.id)); err != nil {
			return err
		}
		// The record goes last, so that after a crash here the orphan shows again.
		if err := backend.SetMetadata(ctx, recordPrefix+t.id, nil); err != nil {
			return err
		}
	}
	e.logger.Info("the trigger is forgotten", "trigger", t.name)
	return e.refresh(ctx, true)
}

func (e *Engine) endSessions(ctx context.Context, a *assembly, t *triggerElement) error {
	if t.record.Session.Connection != "" && a.inUse(t, t.record.Session) {
		return nil
	}
	through := a.endpoints[t.record.Connection]
	for _, p := range t.parts {
		if through == nil || !p.HasSession() || len(t.record.Filters) == 0 {
			continue
		}
		s := a.streams[p.Name]
		if s == nil {
			// Another node holds it, but has no session open for an orphan.
			s = &stream{part: p, trigger: t}
			if err := e.openStream(ctx, s); err != nil {
				return err
			}
		}
		if err := through.Forget(ctx, s.subscription(a)); err != nil {
			return err
		}
	}
	return nil
}

// OpenBuffers lists up to limit of a trigger's open buffers.
func (e *Engine) OpenBuffers(name string, limit int) (open []trigger.OpenBuffer, err error) {
	t, err := find("trigger", name, e.current.Load().triggers)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(context.Background(), askTime)
	defer cancel()
	for _, p := range t.parts {
		if len(open) < limit {
			// A part that is between two nodes has none to show.
			more, _ := ask(ctx, e, p, buffersTopic, buffersQuestion{Stream: p.Name, Limit: limit - len(open)}, e.openBuffers)
			open = append(open, more...)
		}
	}
	return open, nil
}

type buffersQuestion struct {
	Stream string
	Limit  int
}

func (e *Engine) openBuffers(_ context.Context, q buffersQuestion) ([]trigger.OpenBuffer, error) {
	s, err := e.stream(q.Stream)
	if err != nil {
		return nil, err
	}
	return s.runner.OpenBuffers(q.Limit), nil
}
