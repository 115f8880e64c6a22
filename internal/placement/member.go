// Package placement decides which node runs what. A Member sends heartbeats and keeps
// the table of leases, from which the functions in layout.go say which parts of each
// trigger run on this node. A lone node holds every lease.
//
// A lease only elects a node. What keeps a former holder from writing is the log,
// which refuses an append that does not follow its last record.
package placement

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"sluice/internal/sleep"
	"sluice/internal/storage/jetstream"
	"sluice/internal/storage/log"
)

const (
	// beatEvery is how often a node sends a heartbeat, and reads the leases.
	beatEvery = 500 * time.Millisecond
	// deadAfter is the silence after which a node's work is taken over.
	deadAfter = 4 * time.Second
	// A node hears its own heartbeats. After a gap of deafAfter in those, it takes no
	// other node for dead, because it was itself cut off or paused.
	deafAfter = 3 * beatEvery
	// After a gap of lapseAfter in its own heartbeats, a node stops its work, which
	// is before the others take it.
	lapseAfter = deadAfter - 2*beatEvery
	// leaderlessAfter is longer than an election, which JetStream begins after 4 to 9 s.
	leaderlessAfter = 12 * time.Second
	// retiredAfter is how long a dead node stays listed.
	retiredAfter = 24 * time.Hour
)

// beat is a heartbeat, which every node sends to all.
type beat struct {
	Node     string    `json:"node"`
	Instance string    `json:"instance"`
	Started  time.Time `json:"started"`
	// Format is the newest jetstream.Format that it reads. Format 1 sends none.
	Format int `json:"format"`
	// Config is the fingerprint of the config that it runs.
	Config string `json:"config"`
	// Digest is a hash of Offers. Most nodes offer the same, so Offers is sent only
	// when it changes, or when another node names this one in its Wants.
	Digest string   `json:"digest,omitempty"`
	Offers []Work   `json:"offers,omitempty"`
	Wants  []string `json:"wants,omitempty"`
	// Gone is set in its last beat, once it has stopped all its work.
	Gone bool `json:"gone,omitempty"`

	heard time.Time
}

// lacksOffers reports whether only the hash of the node's offers is known.
func (b *beat) lacksOffers() bool { return b.Digest != "" && b.Offers == nil }

func (b *beat) live() bool { return !b.Gone && time.Since(b.heard) < deadAfter }

func (b *beat) outdated() bool { return b.live() && b.Format < jetstream.Format }

// Member is this node's part in the cluster.
type Member struct {
	store  *jetstream.Store
	node   string
	logger *slog.Logger
	packer log.Packer
	// open ends at Close, and with it the goroutines in answering.
	open      context.Context
	close     func()
	answering sync.WaitGroup

	// Changed holds a signal when Held may give something new.
	Changed chan struct{}
	// wake holds a signal to read the leases, and reread one to read the metadata.
	wake, reread chan struct{}

	mu   sync.Mutex
	self beat
	// offers is what this node can do. While waiting, self offers none of it, because a
	// node with an older format is running, which could not read what this one writes.
	offers  []Work
	waiting bool
	others  map[string]beat
	// listening is since when this node has heard its own heartbeats without a gap,
	// and echoed is when it heard the last.
	listening, echoed time.Time
	// led is when a leader of JetStream last answered.
	led time.Time
	// lapsed means that table was read before a gap in this node's own heartbeats.
	// idle is what mustIdle said at the last call of Held.
	lapsed, idle bool
	// clash is when an older process with our name was last heard.
	clash    time.Time
	table    table
	revision uint64
	metadata uint64
	// written is the time of the newest table. lost means that NATS has lost the
	// streams, and lasts until a restart. Only syncLeases uses these two.
	written time.Time
	lost    bool
	// working is what this node may be doing, and so must not hand over.
	working map[string]bool
	tenures map[string]*tenure
	// failure is why the leases or the metadata could not be read when last tried.
	failure, leasesFailure, metadataFailure error
}

// Join makes this node a member, which takes part once it runs.
func Join(store *jetstream.Store, node string, logger *slog.Logger) *Member {
	m := &Member{
		store: store, node: node, logger: logger,
		Changed: make(chan struct{}, 1), wake: make(chan struct{}, 1), reread: make(chan struct{}, 1),
		others: map[string]beat{}, working: map[string]bool{}, tenures: map[string]*tenure{}, lapsed: true,
		self:    beat{Node: node, Instance: rand.Text(), Started: time.Now(), Format: jetstream.Format},
		failure: fmt.Errorf("node %s has not reached NATS yet", node),
	}
	m.open, m.close = context.WithCancel(context.Background())
	return m
}

// Close stops answering other nodes, and waits for the answers that are under way.
func (m *Member) Close() {
	m.close()
	m.answering.Wait()
}

// Offer says what this node can do, under the config with this fingerprint.
func (m *Member) Offer(config string, works []Work) {
	m.mu.Lock()
	m.self.Config, m.offers = config, slices.Clone(works)
	m.mu.Unlock()
	m.advertise()
}

// advertise tells the other nodes if what this one offers has changed.
func (m *Member) advertise() {
	m.mu.Lock()
	m.waiting = slices.ContainsFunc(slices.Collect(maps.Values(m.others)), func(b beat) bool { return b.outdated() })
	works := []Work{}
	if !m.waiting {
		works = append(works, m.offers...)
	}
	changed := m.self.Config != "" && (m.self.Digest == "" || !slices.Equal(m.self.Offers, works))
	if changed {
		digest := sha256.Sum256(fmt.Appendf(nil, "%v", works))
		m.self.Digest, m.self.Offers = hex.EncodeToString(digest[:8]), works
	}
	m.mu.Unlock()
	if changed {
		m.sendBeat(true)
		sleep.Wake(m.wake)
	}
}

// Run keeps this node known and the leases current until ctx ends, by when its
// work must have stopped. It then hands that over.
func (m *Member) Run(ctx context.Context) error {
	subscription, err := m.store.Conn().Subscribe(m.store.Subject("beat"), m.receiveBeat)
	if err != nil {
		return m.store.Explain(err)
	}
	var beating sync.WaitGroup
	beating.Go(func() {
		// Beats have their own goroutine, since JetStream may be slow to answer.
		for ticker := time.Tick(beatEvery); ctx.Err() == nil; {
			m.advertise()
			m.sendBeat(false)
			select {
			case <-ticker:
			case <-ctx.Done():
			}
			m.readSoon()
			m.mu.Lock()
			if m.idle != m.mustIdle() {
				sleep.Wake(m.Changed)
			}
			m.mu.Unlock()
		}
	})
	beating.Go(func() { m.repeat(ctx, m.reread, m.followMetadata, &m.metadataFailure) })
	m.repeat(ctx, m.wake, m.syncLeases, &m.leasesFailure)
	beating.Wait()
	m.mu.Lock()
	m.self.Gone = true
	m.mu.Unlock()
	m.sendBeat(false)
	// If this is lost, the others notice the silence.
	_ = m.store.Conn().FlushTimeout(time.Second)
	_ = subscription.Unsubscribe()
	return nil
}

// repeat does a step at each signal, and keeps its outcome in failure.
func (m *Member) repeat(ctx context.Context, due chan struct{}, step func(context.Context) error, failure *error) {
	for {
		select {
		case <-due:
		case <-ctx.Done():
			return
		}
		if err := step(ctx); ctx.Err() == nil {
			m.setFailure(failure, err)
		}
	}
}

func (m *Member) readSoon() {
	sleep.Wake(m.wake)
	sleep.Wake(m.reread)
}

// sendBeat sends a heartbeat.
func (m *Member) sendBeat(withOffers bool) {
	m.mu.Lock()
	b := m.self
	for node, other := range m.others {
		if other.lacksOffers() && time.Since(other.heard) < deafAfter {
			b.Wants = append(b.Wants, node)
		}
	}
	m.mu.Unlock()
	if !withOffers {
		b.Offers = nil
	}
	if data, err := json.Marshal(b); err == nil {
		// A heartbeat that is lost shows as a gap when this node listens for its own.
		_ = m.store.Conn().Publish(m.store.Subject("beat"), data)
	}
}

// receiveBeat takes a heartbeat, or the empty message of Notify.
func (m *Member) receiveBeat(msg *nats.Msg) {
	var b beat
	if json.Unmarshal(msg.Data, &b) != nil {
		m.readSoon()
		return
	}
	b.heard = time.Now()
	m.mu.Lock()
	known := m.others[b.Node]
	switch b.Digest {
	case m.self.Digest:
		b.Offers = m.self.Offers
	case known.Digest:
		if b.Offers == nil {
			b.Offers = known.Offers
		}
	}
	switch {
	case b.Instance == m.self.Instance:
		if b.heard.Sub(m.echoed) > deafAfter {
			m.listening = b.heard
		}
		m.lapsed = m.lapsed || b.heard.Sub(m.echoed) > lapseAfter
		m.echoed, known = b.heard, b
	case b.Node == m.self.Node:
		known = b
		if b.Started.Before(m.self.Started) {
			m.clash = b.heard
		}
	case known.Instance == b.Instance || b.Started.Before(known.Started) || known.Gone || b.heard.Sub(known.heard) > deafAfter:
		m.others[b.Node] = b
	default:
		// A second process with the name of a live node.
		known = b
	}
	m.mu.Unlock()
	if known.Instance != b.Instance || b.Gone {
		m.advertise()
	}
	if wanted := slices.Contains(b.Wants, m.node); wanted || known.Instance != b.Instance {
		m.sendBeat(wanted)
	}
	if known.Instance != b.Instance || b.Gone || known.Digest != b.Digest || known.lacksOffers() != b.lacksOffers() {
		sleep.Wake(m.wake)
	}
}

// Notify asks every node to read the leases and the metadata now.
func (m *Member) Notify() { _ = m.store.Conn().Publish(m.store.Subject("beat"), nil) }

func (m *Member) setFailure(failure *error, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	*failure = err
	err = cmp.Or(m.metadataFailure, m.leasesFailure)
	if err != nil && (m.failure == nil || m.revision == 0 && m.failure.Error() != err.Error()) {
		m.logger.Warn("the cluster is out of reach", "error", err)
	} else if err == nil && m.failure != nil {
		m.logger.Info("in the cluster", "node", m.self.Node)
	}
	m.failure = err
}

// Node is the state of one member, as this one sees it.
type Node struct {
	Live bool
	// Retired means that it has been down for so long that nobody waits for it.
	Retired bool
	// Outdated means that it runs a Sluice with an older format, and so has all the work.
	Outdated bool
	// Config is the fingerprint of the config that it runs.
	Config string
	Holds  []string
}

// Nodes lists every node that the cluster has had, and says why this one cannot
// take part, if so.
func (m *Member) Nodes() (map[string]Node, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	nodes := map[string]Node{}
	for _, name := range m.table.Nodes {
		nodes[name] = Node{}
	}
	nodes[m.self.Node] = Node{Live: true, Config: m.self.Config}
	for name, b := range m.others {
		nodes[name] = Node{Live: b.live(), Outdated: b.outdated(), Config: b.Config}
	}
	for name, since := range m.table.Down {
		if !nodes[name].Live && time.Since(time.Unix(since, 0)) > retiredAfter {
			nodes[name] = Node{Retired: true}
		}
	}
	for _, work := range slices.Sorted(maps.Keys(m.table.Leases)) {
		holder := m.table.Leases[work].Holder
		node := nodes[holder]
		node.Holds = append(node.Holds, work)
		nodes[holder] = node
	}
	return nodes, m.failure
}
