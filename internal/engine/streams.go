package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"sluice/internal/config"
	"sluice/internal/input"
	"sluice/internal/mqtt/connection"
	"sluice/internal/placement"
	"sluice/internal/service/delivery"
	"sluice/internal/storage/jetstream"
	"sluice/internal/storage/journal"
	"sluice/internal/storage/log"
	"sluice/internal/trigger/runner"
	"sluice/internal/trigger/view"
)

// stream is a part of a trigger that this node runs.
type stream struct {
	running
	part
	trigger  *triggerElement
	runner   *runner.Runner
	follower *jetstream.Follower
	plan     runner.Plan
	// view is nil unless the trigger reads points.
	view *view.Plan
	// replaced is set on a stream with an old session once the present layout's streams
	// are subscribed. Until then it keeps its subscription, or messages would find none.
	replaced bool
	// feed takes the messages that are posted to it. acts means that it calls equipment.
	feed atomic.Pointer[input.Feed]
	acts bool
	// outlets are by connection, and their ledgers by its id. Only a cluster has them.
	outlets map[string]*connection.Connection
	ledgers map[string]log.Log
	// fingerprint and services are what it must be restarted for, if they change.
	fingerprint string
	services    map[string]*serviceElement
}

// stream finds one that this node runs.
func (e *Engine) stream(name string) (*stream, error) {
	a := e.current.Load()
	if s := a.streams[name]; s != nil {
		return s, nil
	}
	return nil, unavailable{fmt.Errorf("%s is not running on node %s just now; try again in a moment", name, a.config.Node)}
}

// buildStreams opens the parts that this node is to run. One in the cluster that
// cannot be opened is left out, and tried again later.
func (e *Engine) buildStreams(ctx context.Context, old, next *assembly) error {
	next.streams = map[string]*stream{}
	var mu sync.Mutex
	var opening errgroup.Group
	opening.SetLimit(16)
	for _, t := range next.triggers {
		for _, p := range e.nodes.place(t) {
			opening.Go(func() error {
				s, was := &stream{part: p, trigger: t}, old.streams[p.Name]
				var err error
				if was != nil {
					s.runner, s.follower, s.ledgers = was.runner, was.follower, maps.Clone(was.ledgers)
				} else {
					err = e.openStream(ctx, s)
				}
				if err == nil {
					e.planStream(s, next)
					err = e.planOutlets(ctx, s, next)
				}
				if err != nil && p.Lease != "" {
					e.cluster.retryLater(err)
					return nil
				} else if err != nil {
					return err
				}
				if was != nil && was.fingerprint == s.fingerprint && len(left(was.services, s.services)) == 0 {
					s = was
				}
				mu.Lock()
				defer mu.Unlock()
				next.streams[p.Name] = s
				return nil
			})
		}
	}
	return opening.Wait()
}

func (e *Engine) openStream(ctx context.Context, s *stream) (err error) {
	o := runner.Options{
		Trigger: s.trigger.id, Stream: s.Name, Backend: e.backend(s.Lease != ""), FreeSpace: e.freeSpace,
		Memory: &e.memory.Evaluation, Logger: e.logger,
	}
	if s.Source != "" {
		if s.follower, err = e.cluster.Follow(ctx, runner.JournalName(s.Source)); err != nil {
			return err
		}
		o.Partition = &runner.Partition{Journal: s.follower, Index: s.Index, Of: s.Of}
	}
	s.runner, err = runner.Open(ctx, o)
	return err
}

func (e *Engine) planStream(s *stream, a *assembly) {
	t := s.trigger
	s.plan = runner.Plan{
		Name: t.name, Last: s.Drains,
		Backlog: runner.Backlog{Disk: t.record.Backlog, DropOldest: t.record.DropOldest && s.Evaluates, History: a.keeps(t)},
	}
	s.acts = a.acts(t)
	s.fingerprint = fmt.Sprintf("%s %v %#v %v %v %v", t.name, t.mode, t.record, s.part, s.acts, a.keeps(t))
	cfg, c := a.config, t.config
	if c != nil {
		s.view = cfg.View(c)
		s.fingerprint += c.Fingerprint() + s.view.Fingerprint()
	}
	switch {
	case !s.Evaluates:
		return
	case t.removed != nil:
		cfg, c = t.removed.Config, t.removed.Trigger
		s.plan.Last, s.plan.Removed, s.plan.Failure = true, true, t.removed.Err
		s.plan.Stragglers = a.stragglers(t)
		s.fingerprint += fmt.Sprint(c.Fingerprint(), t.removed.Err)
	case t.mode != Enabled || t.elsewhere != "" && !s.Drains:
		return
	}
	s.plan.Config, s.plan.ServiceIDs = c, a.serviceIDs
	s.plan.Logic = cfg.LogicOptions(c)
	s.plan.Logic.Points = e.plant.points()
	s.plan.Recomputer = e.recomputer(t.id)
	var tables string
	s.plan.Tables, tables = a.tablesOf(cfg, c)
	s.fingerprint += tables
	s.services = map[string]*serviceElement{}
	for _, name := range c.Services() {
		s.services[name] = a.services[name]
	}
	// Calls may still wait for a service that it no longer names.
	for id := range s.runner.Status().Services {
		name := a.identities.name(config.Services, id)
		s.services[name] = a.services[name]
	}
}

func (e *Engine) runStream(ctx context.Context, s *stream, services map[string]*delivery.Service) error {
	helpers := newTasks(ctx)
	defer stop(s.startInput(helpers)...)
	if !s.Evaluates {
		e.cluster.lead(ctx, s)
		return nil
	}
	var running []*task
	if s.follower != nil {
		running = append(running, helpers.start(s.follower.Run))
	}
	for _, outlet := range s.outlets {
		running = append(running, helpers.start(outlet.Run))
	}
	defer stop(running...)
	plan := s.plan
	plan.Services = services
	if plan.Config != nil && plan.Config.Decode.Traits().Publishes {
		requests := e.newRequests(s.trigger.name, plan.Config.Connection)
		plan.Logic.Publish = requests.add
		defer stop(helpers.start(requests.run))
	}
	// The cluster has been told of a fenced log, and has the stream opened anew.
	if err := s.runner.Run(ctx, plan); !errors.Is(err, log.ErrFenced) {
		return err
	}
	return nil
}

func (s *stream) subscription(a *assembly) journal.Subscription {
	t := s.trigger
	sub := journal.Subscription{
		Trigger: t.id, Name: t.name, Filters: t.record.Filters, QoS: t.record.QoS, Retained: t.record.Retained, ClientID: t.record.ClientID,
		Paused: t.paused(), Journal: s.runner.Journal(),
	}
	if through := a.endpoints[t.record.Connection]; through != nil && (s.Home != "" || s.OldSession) {
		sub.Trigger, sub.ClientID = s.Name, cmp.Or(s.ClientID, sub.ClientID, through.clientID+"_"+t.id)
	}
	switch {
	case s.Home != "":
		sub.ClientID += "_" + s.Home
	case s.Lease == placement.SessionLease(t.id):
		for _, p := range t.parts {
			if other := a.streams[p.Name]; other != nil && !p.HasSession() && (p.Lease == s.Lease || p.Lease == "") {
				sub.Earlier = append(sub.Earlier, other.runner.Journal())
			}
		}
	}
	if t.record.Removed && !a.hasOwnSession(t) {
		// Its journal would fill, and then hold up the publishers and the other triggers.
		sub.Filters = nil
	}
	if s.OldSession {
		sub.Filters, sub.Paused = nil, !s.replaced || t.mode == Disabled || t.mode == Orphaned
	}
	return sub
}

// origin is what writes a trigger's journal.
type origin struct{ input, connection string }

func (s *stream) origin() origin { return origin{s.trigger.record.Input, s.trigger.record.Connection} }

// subscribe tells each endpoint of its triggers. A journal has one writer, so a
// trigger that moves leaves its old endpoint before it joins the new one.
func (e *Engine) subscribe(old, next *assembly) {
	moved := map[string]bool{}
	for name, s := range next.streams {
		s.runner.SetBacklog(s.plan.Backlog)
		s.runner.Journal().SetPoints(s.view.Recorder(e.plant.points(), e.plant.plant.BetweenSteps))
		if was := old.streams[name]; was != nil && was.origin() != s.origin() {
			moved[name] = true
		}
	}
	tell := func(except map[string]bool) {
		var onEvents []journal.Subscription
		byConnection := map[string][]journal.Subscription{}
		for _, name := range slices.Sorted(maps.Keys(next.streams)) {
			s := next.streams[name]
			switch route := &s.trigger.record.Route; {
			case !s.HasSession() || len(route.Filters) == 0 || except[name]:
			case route.Events:
				onEvents = append(onEvents, s.subscription(next))
			case route.Connection != "":
				byConnection[route.Connection] = append(byConnection[route.Connection], s.subscription(next))
			}
		}
		e.plant.configure(next, onEvents)
		for name, p := range next.endpoints {
			p.Subscribe(byConnection[name])
		}
	}
	if len(moved) > 0 {
		tell(moved)
	}
	tell(nil)
}
