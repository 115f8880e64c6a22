package engine

import (
	"context"
	"errors"
	"fmt"

	"sluice/internal/config"
	"sluice/internal/input/webhook"
	"sluice/internal/service/delivery"
	"sluice/internal/storage/log"
)

// assembly is the elements of one config. An element that a change leaves
// alone is the same pointer in the next assembly, and goes on running.
type assembly struct {
	config *config.Config
	// identities gives the ids under which the elements keep their data.
	identities *identities
	endpoints  map[string]*endpointElement
	// publishing names the connections that have a session for Publish.
	publishing map[string]bool
	services   map[string]*serviceElement
	// serviceIDs has the id of each service that has been renamed.
	serviceIDs map[string]string
	// deliveries has every service by its id, also those that have left the config.
	deliveries map[string]*delivery.Service
	// targets are the services' by id, and storedTargets what the store had before.
	targets, storedTargets map[string]targets
	triggers               map[string]*triggerElement
	// webhooks is nil unless a trigger has one. It serves routes.
	webhooks *webhookElement
	routes   *webhook.Routes
	tables   map[string]*tableElement
	// edgeNodes are the Sparkplug edge nodes that this node runs.
	edgeNodes map[string]*edgeElement
	// streams are the parts of the triggers that this node runs.
	streams map[string]*stream
}

// Reload changes to cfg, and restarts only the elements that differ. If it
// fails, the running config stays.
func (e *Engine) Reload(ctx context.Context, cfg *config.Config) error {
	e.changing.Lock()
	defer e.changing.Unlock()
	var err error
	if p := e.NeedsRestart(cfg); p != nil {
		err = fmt.Errorf("%s: %s", p.Pos, p.Message)
	} else {
		err = e.nodes.prepare(ctx, cfg)
	}
	if err == nil {
		err = e.apply(ctx, cfg)
	}
	e.Refuse(err)
	return err
}

// Refuse shows in the status why a new config was not taken. nil clears that.
func (e *Engine) Refuse(cause error) { e.refused.Store(&cause) }

// apply does all that can fail, and then swaps. The caller holds changing.
func (e *Engine) apply(ctx context.Context, cfg *config.Config) error {
	if e.closed {
		return errStopped
	}
	old, next := e.current.Load(), &assembly{config: cfg}
	records, err := loadRecords(ctx, e.store)
	var stored *identities
	if err == nil {
		stored, err = loadIdentities(ctx, e.store)
	}
	if err == nil {
		next.identities = stored.resolve(cfg, records)
		err = e.planTargets(ctx, next)
	}
	if err == nil {
		err = e.buildServices(ctx, old, next)
	}
	if err == nil {
		err = e.buildEndpoints(ctx, old, next)
	}
	if err == nil {
		e.buildTables(old, next)
		e.buildEdgeNodes(old, next)
		e.buildTriggers(next, records)
		next.compileRemoved(old)
		err = e.buildStreams(ctx, old, next)
	}
	if err == nil {
		err = e.buildWebhooks(ctx, old, next)
	}
	if err == nil {
		err = updateBroker(ctx, old, next)
	}
	if err == nil {
		if err = e.remember(ctx, old, next, stored, records); err != nil && old.config != nil {
			err = errors.Join(err, updateBroker(ctx, next, old))
		}
	}
	if err != nil {
		return errors.Join(err, next.release(old), e.restoreWebhooks(ctx, old))
	}
	next.deliveries = e.deliveryServices(old, next)
	e.logChanges(stored, next.identities)
	e.swap(old, next)
	e.nodes.applied(next)
	return nil
}

// remember stores what the next start must know of a. The identities go first, since
// all the rest is stored under them.
func (e *Engine) remember(ctx context.Context, old, a *assembly, stored *identities, records map[string]record) error {
	if err := a.identities.save(ctx, e.store, stored); err != nil {
		return err
	}
	if err := e.saveTargets(ctx, a, old.config == nil); err != nil {
		return err
	}
	return saveRecords(ctx, e.store, a.records(false), records)
}

func (e *Engine) swap(old, next *assembly) {
	stop(tasksOf(left(old.edgeNodes, next.edgeNodes))...)
	stop(tasksOf(left(old.streams, next.streams))...)
	stop(tasksOf(left(old.tables, next.tables))...)
	stop(tasksOf(left(old.endpoints, next.endpoints))...)
	if err := old.release(next); err != nil {
		e.logger.Warn("an element of the old config did not close cleanly", "error", err)
	}
	e.current.Store(next)
	// In a cluster a later commit may go to another store, and so would not include what is deferred in this one.
	e.store.SetPace(log.Pace{Defers: next.config.Cluster == nil, CommitEvery: next.config.CommitEvery, ProgressLag: e.options.ProgressLag})
	e.memory.SetLimit(int64(next.config.Limits.Memory), e.options.OwnsProcess)
	e.subscribe(old, next)
	e.setPublishing(next)
	if e.tasks != nil {
		e.start(next)
	}
}

// start starts the elements that are not running yet.
func (e *Engine) start(a *assembly) {
	e.startTables(a)
	e.startWebhooks(a)
	e.startEdgeNodes(a)
	for name, p := range a.endpoints {
		if p.task != nil {
			continue
		}
		p.task = e.tasks.start(p.Run)
		if p.broker != nil {
			e.plant.connect(name, p, true)
		}
	}
	for _, s := range a.streams {
		if s.task == nil {
			s.task = e.tasks.start(func(ctx context.Context) error { return e.runStream(ctx, s, a.deliveries) })
		}
	}
}

// release closes the elements of a that kept does not have. None is running.
func (a *assembly) release(kept *assembly) error {
	if a.webhooks != kept.webhooks {
		a.webhooks.close()
	}
	var errs []error
	for name, s := range left(a.services, kept.services) {
		if err := s.Close(); err != nil {
			errs = append(errs, fmt.Errorf("service %s: %w", name, err))
		}
	}
	for _, p := range left(a.endpoints, kept.endpoints) {
		p.close()
	}
	return errors.Join(errs...)
}

// busy reports whether any trigger has work that it is able to do.
func (a *assembly) busy() bool {
	for _, s := range a.streams {
		if s.plan.Config == nil {
			continue
		}
		status := s.runner.Status()
		if status.Backlog > 0 && status.Failure == "" {
			return true
		}
		for _, d := range status.Services {
			if d.Pending > 0 && d.State {
				return true
			}
		}
	}
	return false
}
