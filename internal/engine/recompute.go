package engine

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strings"

	"sluice/internal/config"
	"sluice/internal/message"
	"sluice/internal/storage/history"
	"sluice/internal/trigger"
	"sluice/internal/trigger/recompute"
	"sluice/internal/trigger/runner"
	"sluice/internal/trigger/table"
)

// TriggerDiff compares two configs of a trigger on its recorded messages.
type TriggerDiff struct {
	Trigger string
	recompute.Diff
}

// Diff runs the recorded messages of a span through the running config and through another,
// for one trigger or for all. It calls nothing.
func (e *Engine) Diff(ctx context.Context, other *config.Config, name string, span history.Span) (diffs []TriggerDiff, err error) {
	a := e.current.Load()
	streams, err := e.historyOf(ctx, a, name)
	if err != nil {
		return nil, err
	}
	records, err := loadRecords(ctx, e.store)
	if err != nil {
		return nil, err
	}
	ids, tables := a.identities.resolve(other, records), map[string]*table.Table{}
	for _, s := range streams {
		t := s.trigger
		if t.config == nil {
			continue
		}
		if len(diffs) == 0 || diffs[len(diffs)-1].Trigger != t.name {
			diffs = append(diffs, TriggerDiff{Trigger: t.name})
		}
		d := &diffs[len(diffs)-1].Diff
		before, err := e.side(ctx, a, a.config, t.config, s.Name, tables, d)
		if err != nil {
			return nil, err
		}
		before.Services = func(names []string) []string { return names }
		var after recompute.Side
		if c, kept := other.Triggers.Get(ids.name(config.Triggers, t.id)); kept &&
			ids.id(config.Triggers, ids.name(config.Triggers, t.id)) == t.id {
			if after, err = e.side(ctx, a, other, &c, s.Name, tables, d); err != nil {
				return nil, err
			}
			after.Services = renamer(func(name string) string { return a.identities.name(config.Services, ids.id(config.Services, name)) })
			if !slices.Equal(c.Input().Route().Filters, t.config.Input().Route().Filters) {
				after.Takes = func(m *message.Message) bool { return c.Input().Takes("", m) }
				d.Note("what the trigger listens to has changed, and the history has only the messages that it got before")
			}
		}
		if err := d.Compare(ctx, s.Stream, span, before, after); err != nil {
			return nil, fmt.Errorf("trigger %s: %w", t.name, err)
		}
	}
	if name == "" {
		diffs = append(diffs, a.notCompared(other, func(name string) string { return ids.id(config.Triggers, name) })...)
	}
	return diffs, nil
}

// notCompared lists the triggers of another config that have no history, so that a diff
// does not pass for one of the whole config. idOf gives their ids.
func (a *assembly) notCompared(other *config.Config, idOf func(name string) string) (diffs []TriggerDiff) {
	running := map[string]*triggerElement{}
	for _, t := range a.triggers {
		running[t.id] = t
	}
	for _, name := range other.Triggers.Names() {
		d := TriggerDiff{Trigger: name}
		switch t := running[idOf(name)]; {
		case t == nil || t.config == nil:
			d.Note("it is new, so it has no history to compare on")
		case a.keeps(t) == 0:
			d.Note("it keeps no history, so it was not compared")
		default:
			continue
		}
		diffs = append(diffs, d)
	}
	return diffs
}

// renamer gives a function that renames a list of services, and remembers the last list.
func renamer(rename func(string) string) func([]string) []string {
	var last, renamed []string
	return func(names []string) []string {
		if !slices.Equal(names, last) {
			last, renamed = names, make([]string, len(names))
			for i, name := range names {
				renamed[i] = rename(name)
			}
		}
		return renamed
	}
}

func tablesNote(names []string) string {
	return "today's rows are used for the tables " + strings.Join(names, ", ")
}

// side prepares a trigger of cfg for a comparison. A table that is not running is read once, into read.
func (e *Engine) side(
	ctx context.Context, a *assembly, cfg *config.Config, c *trigger.Config, stream string, read map[string]*table.Table, d *recompute.Diff,
) (recompute.Side, error) {
	o, err := e.recordedOptions(ctx, a, cfg, c, stream, read, d)
	return recompute.Side{NewLogic: func() *trigger.Logic { return trigger.NewLogic(c, o) }}, err
}

// recordedOptions gives the options with which a trigger of cfg runs recorded messages.
func (e *Engine) recordedOptions(
	ctx context.Context, a *assembly, cfg *config.Config, c *trigger.Config, stream string, read map[string]*table.Table, d *recompute.Diff,
) (trigger.LogicOptions, error) {
	o, set := cfg.LogicOptions(c), table.Set{}
	o.Stream, o.SameID, o.Points, o.Tables = stream, true, e.plant.points(), set
	names := cfg.TablesOf(c)
	for _, name := range names {
		settings, _ := cfg.Tables.Get(name)
		fingerprint := settings.Fingerprint()
		if running := a.tables[name]; running != nil && running.fingerprint == fingerprint {
			read[fingerprint] = running.Table
		} else if read[fingerprint] == nil {
			rows, err := settings.Read(ctx)
			if err != nil {
				return o, fmt.Errorf("table %s: %w", name, err)
			}
			read[fingerprint] = table.Of(rows)
		}
		set[name] = read[fingerprint]
	}
	if len(names) > 0 {
		d.Note(tablesNote(names))
	}
	return o, nil
}

// replayTo gives a trigger's config for a replay to a service, or says why that cannot be.
func (a *assembly) replayTo(t *triggerElement, service string) (*trigger.Config, error) {
	s, err := find("service", service, a.services)
	switch settings, _ := a.config.Services.Get(service); {
	case err != nil:
		return nil, err
	case t.config == nil:
		return nil, fmt.Errorf("trigger %s is no longer in the config; put it back, then replay", t.name)
	case settings.Traits().Acts || len(settings.Traits().Points) > 0:
		return nil, fmt.Errorf("service %s (%s) acts on equipment or sets points, which old messages must never do; replay to another service", service, s.kind)
	case settings.Traits().Local && a.config.Clustered(t.config) && t.config.RunOn == "":
		return nil, fmt.Errorf("service %s writes to a local file, and trigger %s may run on any node; replay to another service",
			service, t.name)
	}
	c := t.config.AlsoCalling(service)
	if c == nil {
		return nil, fmt.Errorf("trigger %s has only sends, which give different results; replay to one of %v", t.name, t.config.Services())
	}
	return c, nil
}

// recomputer plans replays by the config that is running when each starts or goes on.
func (e *Engine) recomputer(id string) runner.Recomputer {
	return func(service string) (runner.Plan, string, error) {
		a := e.current.Load()
		name := a.identities.name(config.Services, service)
		t, err := find("trigger", a.identities.name(config.Triggers, id), a.triggers)
		if err != nil {
			return runner.Plan{}, "", err
		}
		c, err := a.replayTo(t, name)
		if err != nil {
			return runner.Plan{}, "", err
		}
		plan := runner.Plan{Name: t.name, Config: c, Logic: a.config.LogicOptions(c), ServiceIDs: a.serviceIDs, Services: a.deliveries}
		plan.Logic.Points = e.plant.points()
		plan.Tables, _ = a.tablesOf(a.config, c)
		return plan, name, nil
	}
}

// DryRun counts the results that Recompute would send, as added ones.
func (e *Engine) DryRun(ctx context.Context, name, service string, span history.Span) (d recompute.Diff, err error) {
	a := e.current.Load()
	streams, err := e.historyOf(ctx, a, name)
	if err != nil {
		return d, err
	}
	c, err := a.replayTo(a.triggers[name], service)
	if err != nil {
		return d, err
	}
	only := []string{service}
	for _, s := range streams {
		side, err := e.side(ctx, a, a.config, c, s.Name, map[string]*table.Table{}, &d)
		if err != nil {
			return d, err
		}
		side.Services = func(names []string) []string {
			if slices.Contains(names, service) {
				return only
			}
			return nil
		}
		if err := d.Compare(ctx, s.Stream, span, recompute.Side{}, side); err != nil {
			return d, err
		}
	}
	return d, nil
}

type recomputeQuestion struct {
	Stream, Service string
	Span            history.Span
	// Change is false if only the state is asked for.
	Change bool
}

// Recompute starts a replay of a trigger's recorded messages in a span, to one service.
func (e *Engine) Recompute(ctx context.Context, name, service string, span history.Span) (runner.Recomputation, error) {
	a := e.current.Load()
	_, err := e.historyOf(ctx, a, name)
	if err == nil {
		_, err = a.replayTo(a.triggers[name], service)
	}
	if err != nil {
		return runner.Recomputation{}, err
	}
	// Otherwise the streams that have finished their share would start again, and only the others refuse.
	latest, err := e.Recomputation(ctx, name)
	if err == nil && latest.State == runner.Running {
		err = fmt.Errorf("trigger %s: %w", name, runner.ErrReplaying)
	}
	if err != nil {
		return runner.Recomputation{}, err
	}
	e.logger.Info("a replay is asked for", "trigger", name, "service", service)
	return e.recomputation(ctx, name, recomputeQuestion{Service: a.identities.id(config.Services, service), Span: span, Change: true})
}

// CancelRecomputation ends a trigger's replay. What it has delivered stays so.
func (e *Engine) CancelRecomputation(ctx context.Context, name string) (runner.Recomputation, error) {
	return e.recomputation(ctx, name, recomputeQuestion{Change: true})
}

// Recomputation describes a trigger's latest replay.
func (e *Engine) Recomputation(ctx context.Context, name string) (runner.Recomputation, error) {
	return e.recomputation(ctx, name, recomputeQuestion{})
}

// recomputation asks each of a trigger's streams, and sums up their answers.
func (e *Engine) recomputation(ctx context.Context, name string, q recomputeQuestion) (sum runner.Recomputation, err error) {
	a := e.current.Load()
	t, err := find("trigger", name, a.triggers)
	if err != nil {
		return sum, err
	}
	var messages, evaluated float64
	for _, p := range t.parts {
		if !p.Evaluates {
			continue
		}
		q.Stream = p.Name
		one, err := ask(ctx, e, p, recomputeTopic, q, e.recomputeHere)
		if err != nil {
			return sum, fmt.Errorf("trigger %s: %w", name, err)
		}
		if sum.State != runner.Running && one.State != "" && (sum.State == "" || one.State != runner.Done) {
			sum.State, sum.Service, sum.Started = one.State, a.identities.name(config.Services, one.Service), one.Started
		}
		// Each partition goes through the whole of the journal that they share.
		readers := float64(max(p.Of, 1))
		messages, evaluated = messages+float64(one.Messages)/readers, evaluated+float64(one.Evaluated)/readers
		sum.Calls += one.Calls
		sum.Add(one.Omitted)
		sum.Delivered, sum.Dead, sum.Failed = sum.Delivered+one.Delivered, sum.Dead+one.Dead, sum.Failed+one.Failed
		sum.Error, sum.Notes = cmp.Or(sum.Error, one.Error), slices.Compact(append(sum.Notes, one.Notes...))
	}
	sum.Messages, sum.Evaluated = uint64(math.Round(messages)), uint64(math.Round(evaluated))
	sum.Notes = append(sum.Notes, sum.Omitted.Notes()...)
	if t.config != nil && sum.State != "" && len(a.config.TablesOf(t.config)) > 0 {
		sum.Notes = append(sum.Notes, tablesNote(a.config.TablesOf(t.config)))
	}
	return sum, nil
}

func (e *Engine) recomputeHere(ctx context.Context, q recomputeQuestion) (runner.Recomputation, error) {
	s, err := e.stream(q.Stream)
	if err == nil && q.Change {
		err = s.runner.Recompute(ctx, q.Service, q.Span)
	}
	if err != nil {
		return runner.Recomputation{}, err
	}
	state := s.runner.Recomputation()
	if state.State == runner.Running && s.plan.Recomputer == nil {
		state.Error = "the trigger is not running; enable or resume it, or cancel the replay"
	}
	return state, nil
}
