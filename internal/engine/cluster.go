package engine

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"sluice/internal/config"
	"sluice/internal/placement"
	"sluice/internal/sleep"
	"sluice/internal/storage/jetstream"
	"sluice/internal/trigger/runner"
)

const (
	// retryEvery is the wait after the cluster could not be read or written.
	retryEvery = 500 * time.Millisecond
	// leadEvery is how often the holder of a partitioned journal trims it, and
	// tells the time to partitions that have timers.
	leadEvery = 250 * time.Millisecond
	// hangUpAfter is how long a stop waits for a NATS that does not answer.
	hangUpAfter = 6 * time.Second
)

// clusterSide makes the engine run the work that this node holds.
type clusterSide struct {
	*jetstream.Store
	engine *Engine
	member *placement.Member
	wake   chan struct{}

	// These are guarded by the engine's changing. records is nil until NATS has
	// answered. saved is the config whose records and client ids are in the cluster.
	records map[string]record
	version uint64
	saved   *config.Config
	held    map[string]bool
	// reopening names the fenced logs whose triggers this look is to stop.
	reopening []string

	mu sync.Mutex
	// fenced names the logs that have met another writer since the last look.
	fenced  []string
	failure error
	// counted has what was last heard of each stream, and problems of each node.
	counted  map[string]streamStatus
	problems map[string]string
}

func newClusterSide(e *Engine, cfg *config.Config) (*clusterSide, error) {
	c := &clusterSide{engine: e, wake: make(chan struct{}, 1), counted: map[string]streamStatus{}, problems: map[string]string{}}
	var err error
	if c.Store, err = jetstream.Connect(cfg.Cluster, cfg.Node, e.logger, c.fence); err != nil {
		return nil, err
	}
	c.member = placement.Join(c.Store, cfg.Node, e.logger)
	if err := c.answer(); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

// Close ends the connection to NATS, and the answering of other nodes.
func (c *clusterSide) Close() {
	c.Store.Close()
	c.member.Close()
}

func (c *clusterSide) fence(name string) {
	c.engine.logger.Warn("another node has written here, so this one starts over from what that stored", "log", name)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.fenced = append(c.fenced, name)
	sleep.Wake(c.wake)
}

// stale reports whether this node's view of a trigger's logs is out of date.
func (c *clusterSide) stale(t *triggerElement) bool {
	return slices.ContainsFunc(c.reopening, func(name string) bool { return strings.HasPrefix(name, runner.Prefix(t.id)) })
}

func (c *clusterSide) holds(work string) bool { return c.held[work] }

func (c *clusterSide) nodes() []string {
	nodes, _ := c.member.Nodes()
	return slices.Sorted(maps.Keys(nodes))
}

// setBack records why some work could not be taken up, so that it is tried again.
func (c *clusterSide) setBack(err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.failure = err
}

// keepUp follows the leases and the records until ctx ends.
func (c *clusterSide) keepUp(ctx context.Context) error {
	for {
		var retry <-chan time.Time
		if !c.look(ctx) {
			retry = time.After(retryEvery)
		}
		select {
		case <-c.member.Changed:
		case <-c.wake:
		case <-retry:
		case <-ctx.Done():
			return nil
		}
	}
}

// look brings the engine in line with the cluster, and reports whether it is.
func (c *clusterSide) look(ctx context.Context) bool {
	e := c.engine
	e.changing.Lock()
	defer e.changing.Unlock()
	held, version := c.member.Held()
	var err error
	if c.records == nil || version != c.version || c.saved != e.Config() {
		if err = c.load(ctx); err == nil {
			c.version, err = version, c.agree(ctx)
		}
	}
	if c.records != nil && c.saved != nil {
		c.held = held
	}
	c.relieve(e.current.Load())
	c.mu.Lock()
	c.reopening, c.fenced, c.failure = append(c.reopening, c.fenced...), nil, err
	c.mu.Unlock()
	err = e.apply(ctx, e.Config())
	if err == nil && len(c.reopening) > 0 {
		// Only now has all stopped that would fence the logs again as they open.
		c.reopening = nil
		err = e.apply(ctx, e.Config())
	}
	if err != nil {
		c.setBack(err)
		return false
	}
	c.member.Doing(c.held)
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.failure == nil && len(e.current.Load().unrelieved()) == 0
}

func (a *assembly) unrelieved() []*stream {
	return slices.DeleteFunc(slices.Collect(maps.Values(a.streams)), func(s *stream) bool { return !s.lingers || s.relieved || !s.trigger.awaited() })
}

// relieve marks the lingering streams whose triggers are subscribed anew.
func (c *clusterSide) relieve(a *assembly) {
	waiting := a.unrelieved()
	if len(waiting) == 0 {
		return
	}
	statuses := c.engine.streamStatuses()
	for _, s := range waiting {
		s.relieved = slices.ContainsFunc(s.trigger.parts, func(p part) bool {
			other := statuses[s.trigger.id][p.name]
			return p.feeds && other.Node != "" && other.Source.Listening
		})
	}
}

func (c *clusterSide) load(ctx context.Context) error {
	records, err := loadRecords(ctx, c.Store)
	if err == nil {
		c.records = records
	}
	return err
}

// agree shares the identities, records and default client ids of a new config. That is done
// once, or two nodes whose configs differ would keep overwriting each other.
func (c *clusterSide) agree(ctx context.Context) error {
	e, a := c.engine, &assembly{config: c.engine.Config()}
	if c.saved == a.config {
		return nil
	}
	var err error
	if a.identities, err = c.agreeOnIdentities(ctx, a.config); err != nil {
		return err
	}
	for _, name := range a.config.Connections.Names() {
		if err := c.agreeOnClientID(ctx, a.identities.id(config.Connections, name)); err != nil {
			return err
		}
	}
	local, err := loadRecords(ctx, e.store)
	if err != nil {
		return err
	}
	e.buildTriggers(a, local)
	for _, t := range a.triggers {
		t.record.Removed = t.config == nil
	}
	if err := saveRecords(ctx, c.Store, a.records(true), c.records); err != nil {
		return err
	}
	c.records, c.saved = a.records(true), a.config
	c.member.Notify()
	return c.load(ctx)
}

// agreeOnIdentities changes the cluster's identities to those of cfg, and makes them this
// node's. A cluster that has none starts from the node's own.
func (c *clusterSide) agreeOnIdentities(ctx context.Context, cfg *config.Config) (agreed *identities, err error) {
	own, err := loadIdentities(ctx, c.engine.store)
	if err != nil {
		return nil, err
	}
	_, err = c.UpdateNote(ctx, identitiesNote, func(stored []byte) ([]byte, error) {
		if stored == nil {
			stored = own.stored
		}
		shared, err := parseIdentities(stored)
		if err != nil {
			return nil, err
		}
		agreed = shared.resolve(cfg, c.records)
		return json.Marshal(agreed.sections)
	})
	if err != nil {
		return nil, err
	}
	return agreed, agreed.save(ctx, c.engine.store, own)
}

// agreeOnNewConnections goes before a reload. A trigger that this node holds would
// otherwise subscribe under the node's own default id, and leave that session behind.
func (c *clusterSide) agreeOnNewConnections(ctx context.Context, cfg *config.Config) error {
	running := c.engine.current.Load()
	next := running.identities.resolve(cfg, nil)
	for _, name := range cfg.Connections.Names() {
		id := next.id(config.Connections, name)
		if running.endpoints[running.identities.name(config.Connections, id)] != nil {
			continue
		}
		if err := c.agreeOnClientID(ctx, id); err != nil {
			return fmt.Errorf("connection %s is new, and the nodes must agree on its client id: %w", name, err)
		}
	}
	return nil
}

func (c *clusterSide) agreeOnClientID(ctx context.Context, connection string) error {
	own, err := c.engine.clientID(ctx, connection)
	if err != nil {
		return err
	}
	agreed, err := c.Agree(ctx, clientIDNote(connection), []byte(own))
	if err != nil || string(agreed) == own {
		return err
	}
	return c.engine.giveUpClientID(ctx, connection, own, agreed)
}

// giveUpClientID takes the cluster's default client id for a connection. Sessions
// from before the cluster are noted with this node's own, so that they drain.
func (e *Engine) giveUpClientID(ctx context.Context, connection, own string, agreed []byte) error {
	records, err := loadRecords(ctx, e.store)
	for name, r := range records {
		if r.Session.Connection == connection && r.Session.ClientID == "" {
			r.Session.ClientID = own + "_" + name
			err = errors.Join(err, saveRecord(ctx, e.store, name, r))
		}
	}
	if err != nil {
		return err
	}
	return e.store.SetNote(ctx, clientIDNote(connection), agreed)
}

// offer tells the cluster what this node can do under a.
func (c *clusterSide) offer(a *assembly) {
	if c.saved != a.config {
		sleep.Wake(c.wake)
		return
	}
	var works []placement.Work
	plant := placement.Work{Name: plantWork}
	for _, name := range slices.Sorted(maps.Keys(a.triggers)) {
		t, first := a.triggers[name], len(works)
		for _, p := range t.parts {
			p.offer.Reluctant = t.mode == Orphaned || c.superseded(t)
			switch {
			case p.work == plantWork:
				plant.Reluctant = plant.Reluctant || p.feeds && t.elsewhere != ""
			case p.work != "" && t.elsewhere == "" && !slices.Contains(works[first:], p.offer):
				works = append(works, p.offer)
			}
		}
	}
	c.member.Offer(a.config.SharedFingerprint(), append(works, plant))
}

// superseded reports whether a later config has given a trigger `$share`, or taken
// it away. Each config's sessions get every message, so this node leaves the whole
// trigger to those that have the later one.
func (c *clusterSide) superseded(t *triggerElement) bool {
	ours, latest := t.record.Layouts, c.records[t.id].Layouts
	return t.clustered && len(ours) > 0 && len(latest) > 0 && ours[len(ours)-1].Shared != latest[len(latest)-1].Shared
}

// lead runs the part of a partitioned trigger that has the session.
func (c *clusterSide) lead(ctx context.Context, s *stream) {
	timed := s.trigger.mode == Enabled && !s.last && (s.trigger.config.Buffer != nil || s.trigger.config.Watch != nil)
	ticker := time.NewTicker(leadEvery)
	defer ticker.Stop()
	for seen := uint64(0); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		journal := s.runner.Journal()
		if timed && journal.Log().Extent().Next == seen && journal.Tick(ctx) != nil {
			return
		}
		if seen = journal.Log().Extent().Next; s.runner.Position().Next < seen {
			if slowest, err := c.slowest(ctx, s.readers); err == nil {
				s.runner.Passed(slowest)
			}
		}
	}
}

func (c *clusterSide) slowest(ctx context.Context, readers []string) (slowest runner.Position, err error) {
	ctx, cancel := context.WithTimeout(ctx, askTime)
	defer cancel()
	for i, name := range readers {
		p, err := ask(ctx, c.engine, part{name: name, work: name}, positionTopic, name, c.engine.position)
		if err != nil {
			return p, err
		}
		if i == 0 {
			slowest = p
		}
		slowest = runner.Position{Next: min(slowest.Next, p.Next), Taken: min(slowest.Taken, p.Taken)}
	}
	return slowest, nil
}

func (e *Engine) position(_ context.Context, stream string) (runner.Position, error) {
	s, err := e.stream(stream)
	if err != nil {
		return runner.Position{}, err
	}
	return s.runner.Position(), nil
}

// trouble is why this node cannot do its part in the cluster, or nil.
func (c *clusterSide) trouble() error {
	if _, err := c.member.Nodes(); err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.failure
}
