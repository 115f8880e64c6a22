package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"sluice/internal/config"
	"sluice/internal/storage/log"
	"sluice/internal/trigger/runner"
)

// Letters lists a page of dead letters: this node's own, oldest first, and then
// the cluster's.
func (e *Engine) Letters(ctx context.Context, q log.Query) (letters []log.Letter, err error) {
	a := e.current.Load()
	if q.Trigger != "" {
		if _, err := find("trigger", q.Trigger, a.triggers); err != nil {
			return nil, err
		}
	}
	for _, backend := range e.nodes.backends() {
		letters, err = backend.Letters(ctx, a.stored(q))
		for i := range letters {
			l := &letters[i]
			l.Trigger, l.Service = a.identities.name(config.Triggers, l.Trigger), a.identities.name(config.Services, l.Service)
		}
		if err != nil || len(letters) > 0 {
			return letters, err
		}
	}
	if q.ID != 0 {
		return nil, fmt.Errorf("%w dead letter %d; sluice dead list shows their ids", ErrUnknown, q.ID)
	}
	return nil, nil
}

// stored gives q with ids in place of names, as the letters have them.
func (a *assembly) stored(q log.Query) log.Query {
	q.Trigger, q.Service = a.identities.id(config.Triggers, q.Trigger), a.identities.id(config.Services, q.Service)
	return q
}

// Purge removes dead letters, and says how many.
func (e *Engine) Purge(ctx context.Context, q log.Query) (int64, error) {
	return e.PurgeUntil(ctx, q, nil)
}

// PurgeUntil is Purge, but leaves the letters after a cutoff.
func (e *Engine) PurgeUntil(ctx context.Context, q log.Query, cutoff Cutoff) (total int64, err error) {
	if _, err := e.concerned(ctx, q); err != nil {
		return 0, err
	}
	for i, backend := range e.nodes.backends() {
		if bounded, some := cutoff.bound(e.current.Load().stored(q), i); some {
			purged, failure := backend.Purge(ctx, bounded)
			total, err = total+purged, errors.Join(err, failure)
		}
	}
	return total, err
}

// Replay passes dead letters through the running config, each to the service
// that missed it or, if to is set, to that one. What one trigger refuses to
// replay stays, and does not keep the others from theirs.
func (e *Engine) Replay(ctx context.Context, q log.Query, to string) (runner.Replayed, error) {
	return e.ReplayThrough(ctx, q, "", to)
}

// ReplayThrough is Replay through the trigger named through, in place of each letter's own.
func (e *Engine) ReplayThrough(ctx context.Context, q log.Query, through, to string) (runner.Replayed, error) {
	report, err := e.ReplayWith(ctx, q, ReplayOptions{Through: through, To: to})
	return report.Replayed, err
}

// ReplayOptions are the choices of a replay. Through and To are as in ReplayThrough.
type ReplayOptions struct {
	Through, To string
	Cutoff      Cutoff
	// Wait asks for the outcomes of the calls, which may take a few seconds for each trigger.
	Wait bool
}

// ReplayReport says what came of a replay.
type ReplayReport struct {
	runner.Replayed
	Outcomes []runner.Outcome `json:"outcomes,omitempty" doc:"What became of the calls, if the request had wait."`
}

// ReplayWith is Replay with every choice. Its report holds also beside an error.
func (e *Engine) ReplayWith(ctx context.Context, q log.Query, o ReplayOptions) (total ReplayReport, err error) {
	a := e.current.Load()
	var other *triggerElement
	if o.Through != "" {
		if other, err = find("trigger", o.Through, a.triggers); err != nil {
			return total, err
		}
	}
	triggers, err := e.concerned(ctx, q)
	if err != nil {
		return total, err
	}
	for i, backend := range e.nodes.backends() {
		bounded, some := o.Cutoff.bound(a.stored(q), i)
		question := replayQuestion{Query: bounded, To: o.To, Wait: o.Wait}
		last, failure := backend.LastLetter(ctx)
		err = errors.Join(err, failure)
		if last == 0 || !some {
			continue
		}
		if bounded.Until == 0 || bounded.Until > last {
			question.Query.Until = last
		}
		for _, owner := range triggers {
			if backend.Tally(owner.id).Count == 0 {
				continue
			}
			t := cmp.Or(other, owner)
			parts := t.replaying(i > 0)
			if t != owner && len(parts) == 0 {
				err = errors.Join(err, fmt.Errorf("only one of the triggers %s and %s keeps its data in the cluster; "+
					"replay to a trigger on the same connection", owner.name, t.name))
			}
			for _, p := range parts {
				question.Stream, question.Query.Trigger = p.Name, owner.id
				result, failure := ask(ctx, e, p, replayTopic, question, e.replay)
				total.add(result, a.identities)
				err = errors.Join(err, failure)
			}
		}
	}
	return total, err
}

// add takes the report of one stream, which names triggers and services by their ids.
func (r *ReplayReport) add(more ReplayReport, names *identities) {
	r.Replayed.Replayed += more.Replayed.Replayed
	r.Failed += more.Failed
	for _, o := range more.Outcomes {
		o.Trigger, o.Service = names.name(config.Triggers, o.Trigger), names.name(config.Services, o.Service)
		i, found := slices.BinarySearchFunc(r.Outcomes, o, func(a, b runner.Outcome) int {
			return cmp.Or(cmp.Compare(a.Trigger, b.Trigger), cmp.Compare(a.Service, b.Service))
		})
		if !found {
			r.Outcomes = slices.Insert(r.Outcomes, i, o)
			continue
		}
		r.Outcomes[i].Delivered += o.Delivered
		r.Outcomes[i].Rejected += o.Rejected
		r.Outcomes[i].Waiting += o.Waiting
	}
}

// replaying gives the parts that replay a trigger's dead letters in the cluster,
// or on this node: one, or else all the partitions, each for its own topics.
func (t *triggerElement) replaying(clustered bool) (parts []part) {
	for _, p := range t.parts {
		switch {
		case !p.Evaluates || (p.Lease != "") != clustered:
		case p.Index > 0:
			parts = append(parts, p)
		default:
			parts = []part{p}
		}
	}
	return parts
}

type replayQuestion struct {
	Stream string
	Query  log.Query
	To     string
	Wait   bool
}

func (e *Engine) replay(ctx context.Context, q replayQuestion) (result ReplayReport, err error) {
	s, err := e.stream(q.Stream)
	if err != nil {
		return result, err
	}
	if t := s.trigger; t.mode == Orphaned && !s.canDeliver() {
		return result, fmt.Errorf("trigger %s has left the config; put it back, or replay with --to-trigger NAME", t.name)
	}
	if q.Wait {
		result.Replayed, result.Outcomes, err = s.runner.ReplayAndWait(ctx, q.Query, q.To)
	} else {
		result.Replayed, err = s.runner.Replay(ctx, q.Query, q.To)
	}
	if err != nil {
		err = fmt.Errorf("trigger %s: %w", s.trigger.name, err)
	}
	return result, err
}

// concerned gives the triggers that q may pick from, and refuses an unknown name or id.
func (e *Engine) concerned(ctx context.Context, q log.Query) (triggers []*triggerElement, err error) {
	if q.ID != 0 || q.Trigger != "" {
		q.Limit = 1
		letters, err := e.Letters(ctx, q)
		if err != nil || len(letters) == 0 {
			return nil, err
		}
		q.Trigger = letters[0].Trigger
	}
	all := e.current.Load().triggers
	for _, name := range slices.Sorted(maps.Keys(all)) {
		if q.Trigger == "" || q.Trigger == name {
			triggers = append(triggers, all[name])
		}
	}
	return triggers, nil
}
