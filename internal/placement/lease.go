package placement

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"time"

	"sluice/internal/sleep"
	"sluice/internal/storage/jetstream"
)

// Held gives the work that this node is to do, and the version of the store's
// metadata. The node keeps those leases, and its earlier ones, until Doing leaves
// them out. A node that is cut off gets no work: it would never hear that its leases
// have moved, and would keep taking the MQTT sessions from their new holders.
func (m *Member) Held() (works map[string]bool, metadata uint64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	works = map[string]bool{}
	m.idle = m.mustIdle()
	for name, l := range m.table.Leases {
		if l.Holder == m.self.Node && l.To == "" && !m.idle {
			works[name], m.working[name] = true, true
		}
	}
	return works, m.metadata
}

// Doing says that all work but this has stopped, and may be handed over.
func (m *Member) Doing(works map[string]bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !maps.Equal(m.working, works) {
		m.working = maps.Clone(works)
		sleep.Wake(m.wake)
	}
}

// Holder names the node that holds a work, or is empty.
func (m *Member) Holder(work string) string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.table.Leases[work].Holder
}

// whileHeld gives the node that holds a work, which may be none, and a context
// that ends once another does.
func (m *Member) whileHeld(ctx context.Context, work string) (holder string, while context.Context, cancel func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	while, end := context.WithCancel(ctx)
	if m.tenures[work] == nil {
		m.tenures[work] = &tenure{}
		m.tenures[work].ctx, m.tenures[work].end = context.WithCancel(context.Background())
	}
	release := context.AfterFunc(m.tenures[work].ctx, end)
	return m.table.Leases[work].Holder, while, func() {
		release()
		end()
	}
}

// tenure is a context that lasts for as long as a lease stays with one holder.
type tenure struct {
	ctx context.Context
	end func()
}

// mustIdle reports whether this node must do no work, whatever leases it holds.
func (m *Member) mustIdle() bool { return m.cutOff() || m.clashing() || m.waiting }

// cutOff reports whether others may have taken this node for dead. If its heartbeats
// come back but no leader answers, its NATS server is cut off from the others.
func (m *Member) cutOff() bool {
	return m.lapsed || time.Since(m.echoed) > lapseAfter || time.Since(m.led) > leaderlessAfter
}

// followMetadata learns the version of the store's metadata. That needs a leader of
// JetStream, which reading the leases does not, so it has its own goroutine.
func (m *Member) followMetadata(ctx context.Context) error {
	version, err := m.store.MetadataVersion(ctx)
	if err != nil {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.led = time.Now()
	if version != m.metadata {
		m.metadata = version
		sleep.Wake(m.Changed)
	}
	return nil
}

func (m *Member) clashing() bool { return time.Since(m.clash) < deafAfter }

// syncLeases reads the leases, and writes what this node has to change in them.
func (m *Member) syncLeases(ctx context.Context) error {
	read, err := m.store.ReadLeases(ctx)
	if err != nil {
		return err
	}
	// Only this goroutine changes the table, so it reads that without the lock.
	stored := m.table
	if read.Revision > m.revision {
		stored, m.written = table{}, read.Written
		err = json.Unmarshal(read.Data, &stored)
	}
	if err != nil {
		return fmt.Errorf("reading the leases: %w", err)
	}
	// A replica that lags gives an older table. A table that was written later and yet
	// has a lower revision is from new streams, so all that this node knows is void.
	m.lost = m.lost || read.Written.After(m.written)
	if m.lost || read.Revision == 0 && m.revision > 0 {
		return jetstream.ErrLost
	}
	next, err := m.adopt(stored, read.Revision)
	if next == nil {
		return err
	}
	data, err := json.Marshal(next)
	if err != nil {
		return err
	}
	// If another node wrote first, its Notify makes this one read again.
	swapped, err := m.store.SwapLeases(ctx, data, read.Revision)
	if swapped || err != nil {
		m.Notify()
	}
	return err
}

// adopt takes a table that was read, and gives the one to write, if any.
func (m *Member) adopt(stored table, revision uint64) (*table, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.clashing() {
		return nil, fmt.Errorf("another running Sluice is also named %s; give each node its own name with the key node", m.self.Node)
	}
	listened := m.echoed.Sub(m.listening)
	if time.Since(m.echoed) > deafAfter {
		listened = 0
	}
	// A replica that lags may answer with an older table. And a node that is new
	// or back first listens for a while, to know the others and be known.
	if revision < m.revision || m.lapsed && listened < beatEvery*3/2 {
		return nil, nil
	}
	if revision != m.revision || m.lapsed {
		sleep.Wake(m.Changed)
	}
	for work, t := range m.tenures {
		if stored.Leases[work].Holder != m.table.Leases[work].Holder {
			t.end()
			delete(m.tenures, work)
		}
	}
	m.table, m.revision, m.lapsed = stored, revision, false

	offers := map[string][]Work{m.self.Node: m.self.Offers}
	dead := func(node string) bool {
		b := m.others[node]
		return node != m.self.Node && (b.Gone || min(listened, time.Since(b.heard)) >= deadAfter)
	}
	informed := listened > 0
	for node, b := range m.others {
		if !dead(node) {
			offers[node], informed = b.Offers, informed && !b.lacksOffers()
		}
	}
	next := table{Leases: maps.Clone(stored.Leases), Nodes: stored.Nodes, Down: stored.Down}
	// One node plans, so that two which see different members do not undo each other.
	if informed && slices.Min(slices.Collect(maps.Keys(offers))) == m.self.Node {
		next = spread(stored, offers, dead)
	}
	for name, l := range next.Leases {
		if l.Holder == m.self.Node && l.To != "" && !m.working[name] && stored.Leases[name] == l {
			next.Leases[name] = lease{Holder: l.To}
		}
	}
	if reflect.DeepEqual(next, stored) {
		return nil, nil
	}
	return &next, nil
}
