package engine

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"sluice/internal/config"
	"sluice/internal/placement"
	"sluice/internal/sleep"
	"sluice/internal/storage/jetstream"
	"sluice/internal/storage/log"
	"sluice/internal/trigger/runner"
)

const (
	// retryEvery is the wait after the cluster could not be read or written.
	retryEvery = 500 * time.Millisecond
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
	// reopening names the fenced logs whose triggers reconcile is to stop.
	reopening []string

	mu sync.Mutex
	// fenced names the logs that have met another writer since the last reconcile.
	fenced  []string
	failure error
	// counted has what was last heard of each stream, and problems of each node.
	counted  map[string]streamStatus
	problems map[string]string
}

func (e *Engine) joinCluster(cfg *config.Config) (err error) {
	c := &clusterSide{engine: e, wake: make(chan struct{}, 1), counted: map[string]streamStatus{}, problems: map[string]string{}}
	c.Store, err = jetstream.Connect(cfg.Cluster, cfg.Node, e.logger, c.fence)
	if err != nil {
		return err
	}
	c.member = placement.Join(c.Store, cfg.Node, e.logger)
	e.cluster, e.nodes = c, c
	return c.answer()
}

func (c *clusterSide) backends() []log.Backend       { return []log.Backend{c.engine.store, c.Store} }
func (c *clusterSide) membership() *placement.Member { return c.member }
func (c *clusterSide) holds(lease string) bool       { return c.held[lease] }

func (c *clusterSide) start(tasks *tasks) (freeze, leave func()) {
	member, follower := tasks.start(c.member.Run), tasks.start(c.follow)
	var hangUp *time.Timer
	freeze = func() {
		hangUp = time.AfterFunc(hangUpAfter, c.HangUp)
		stop(follower)
	}
	return freeze, func() {
		stop(member)
		hangUp.Stop()
	}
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

// place leaves out the cluster's parts of a trigger that has a fenced log, so that
// they stop, and are then opened anew.
func (c *clusterSide) place(t *triggerElement) []part {
	fenced := slices.ContainsFunc(c.reopening, func(name string) bool { return strings.HasPrefix(name, runner.Prefix(t.id)) })
	return placement.Leases(func(lease string) bool { return c.holds(lease) && !fenced }).Here(t.parts)
}

func (c *clusterSide) shared() (map[string]record, []string) {
	nodes, _ := c.member.Nodes()
	return c.records, slices.Sorted(maps.Keys(nodes))
}

// retryLater records why some work could not be taken up, so that it is tried again.
func (c *clusterSide) retryLater(err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.failure = err
}

// follow follows the leases and the records until ctx ends.
func (c *clusterSide) follow(ctx context.Context) error {
	for {
		var retry <-chan time.Time
		if !c.reconcile(ctx) {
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

// reconcile brings the engine in line with the cluster, and reports whether it is.
func (c *clusterSide) reconcile(ctx context.Context) bool {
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
	c.markReplaced(e.current.Load())
	c.mu.Lock()
	c.reopening, c.fenced, c.failure = append(c.reopening, c.fenced...), nil, err
	c.mu.Unlock()
	err = e.apply(ctx, e.Config())
	if err == nil && len(c.reopening) > 0 {
		// The streams that would fence the logs again have stopped only now.
		c.reopening = nil
		err = e.apply(ctx, e.Config())
	}
	if err != nil {
		c.retryLater(err)
		return false
	}
	c.member.Doing(c.held)
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.failure == nil && len(e.current.Load().awaitingReplacement()) == 0
}

func (a *assembly) awaitingReplacement() []*stream {
	return slices.DeleteFunc(slices.Collect(maps.Values(a.streams)),
		func(s *stream) bool { return !s.OldSession || s.replaced || !s.trigger.shouldListen() })
}

// markReplaced marks the streams with old sessions whose triggers are subscribed anew.
func (c *clusterSide) markReplaced(a *assembly) {
	waiting := a.awaitingReplacement()
	if len(waiting) == 0 {
		return
	}
	statuses := c.engine.streamStatuses()
	for _, s := range waiting {
		s.replaced = slices.ContainsFunc(s.trigger.parts, func(p part) bool {
			other := statuses[s.trigger.id][p.Name]
			return p.Feeds && other.Node != "" && other.Source.Listening
		})
	}
}

// applied tells the cluster what this node can do under a.
func (c *clusterSide) applied(a *assembly) {
	if c.saved != a.config {
		sleep.Wake(c.wake)
		return
	}
	var triggers []placement.Candidate
	for _, name := range slices.Sorted(maps.Keys(a.triggers)) {
		t := a.triggers[name]
		triggers = append(triggers, placement.Candidate{
			Parts: t.parts, Elsewhere: t.elsewhere != "", Reluctant: t.mode == Orphaned || c.superseded(t),
		})
	}
	c.member.Offer(a.config.SharedFingerprint(), placement.Offers(triggers))
}

// superseded reports whether a later config has given a trigger `$share`, or taken
// it away. Each config's sessions get every message, so this node leaves the whole
// trigger to those that have the later one.
func (c *clusterSide) superseded(t *triggerElement) bool {
	ours, latest := t.record.Layouts, c.records[t.id].Layouts
	return t.clustered && len(ours) > 0 && len(latest) > 0 && ours[len(ours)-1].Shared != latest[len(latest)-1].Shared
}

// failing is why this node cannot do its part in the cluster, or nil.
func (c *clusterSide) failing() error {
	if _, err := c.member.Nodes(); err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.failure
}
