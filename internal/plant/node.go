package plant

import (
	"context"
	"crypto/rand"
	"sync"
	"sync/atomic"
	"time"

	"sluice/internal/expression"
	"sluice/internal/input/event"
	"sluice/internal/plant/point"
	"sluice/internal/plant/topic"
	"sluice/internal/schedule"
	"sluice/internal/sleep"
	"sluice/internal/storage/journal"
	"sluice/internal/value"
)

// reopenAfter is the pause before a node tries again at a plant that has failed.
const reopenAfter = 500 * time.Millisecond

// Node is the plant as one node of a cluster sees it. The holder, which is the node
// with the plant's lease, runs a Plant. The others mirror its readings and send it their sets.
// Its methods are those of Plant.
type Node struct {
	options Options
	holder  Holder
	held    atomic.Pointer[held]
	// mirror is never run. Its Point is read without the lock.
	mirror *core
	// topics is a copy of the holder's.
	topics atomic.Pointer[map[string]topic.Status]

	// mu guards the mirror, and what a new Plant must be told.
	mu     sync.Mutex
	config *Config
	subs   []journal.Subscription
	links  map[string]link
	// loads counts the reloads, after each of which the mirror starts anew.
	loads uint64
}

// held is the Plant that runs while this node has the lease. term is drawn at random each
// time, so that a mirror can tell a new holder from the old one.
type held struct {
	*Plant
	term string
}

type link struct {
	through Publisher
	peer    topic.Peer
}

// NewNode makes a node that does not have the lease yet.
func NewNode(config *Config, o Options, holder Holder) *Node {
	n := &Node{options: o, holder: holder, mirror: newCore(schedule.Time{}, o.ID, o.Modules), links: map[string]link{}}
	n.topics.Store(new(map[string]topic.Status))
	n.Reload(config)
	return n
}

// Hold runs the plant on this node until ctx ends.
func (n *Node) Hold(ctx context.Context) error {
	for warned := false; ; warned = true {
		err := n.hold(ctx)
		if ctx.Err() != nil {
			return nil
		}
		if !warned {
			n.options.Logger.Warn("the points and topics are waiting to start", "error", err)
		}
		sleep.For(ctx, reopenAfter)
	}
}

func (n *Node) hold(ctx context.Context) error {
	n.mu.Lock()
	config := n.config
	n.mu.Unlock()
	p, err := Open(ctx, config, n.options)
	if err != nil {
		return err
	}
	n.mu.Lock()
	p.Reload(n.config)
	p.Subscribe(n.subs)
	for connection, l := range n.links {
		p.Connect(connection, l.through, true, l.peer)
	}
	n.held.Store(&held{Plant: p, term: rand.Text()})
	n.mu.Unlock()
	defer n.held.Store(nil)
	return p.Run(ctx)
}

// tell records a change for any later Plant, and passes it to the present one, if any.
func (n *Node) tell(record func(), pass func(*Plant)) {
	n.mu.Lock()
	record()
	h := n.held.Load()
	n.mu.Unlock()
	if h != nil {
		pass(h.Plant)
	}
}

// Reload takes a new checked config.
func (n *Node) Reload(config *Config) {
	n.tell(func() {
		n.config = config
		n.loads++
		n.mirror.points.Load(config.Points, nil)
	}, func(p *Plant) { p.Reload(config) })
}

// Subscribe takes the triggers on this node that have `on`.
func (n *Node) Subscribe(subs []journal.Subscription) {
	n.tell(func() { n.subs = subs }, func(p *Plant) { p.Subscribe(subs) })
}

// Connect says that a connection has come up or gone down.
func (n *Node) Connect(connection string, through Publisher, up bool, peer topic.Peer) {
	n.tell(func() {
		if up {
			n.links[connection] = link{through, peer}
		} else if n.links[connection].through == through {
			delete(n.links, connection)
		}
	}, func(p *Plant) { p.Connect(connection, through, up, peer) })
}

// Describe updates a connection's address and error.
func (n *Node) Describe(connection string, peer topic.Peer) {
	if h := n.held.Load(); h != nil {
		h.Describe(connection, peer)
	}
}

// Emit fires an event, if this node is the holder.
func (n *Node) Emit(name event.Name, body event.Body) {
	if h := n.held.Load(); h != nil {
		h.Emit(name, body)
	}
}

// Point answers for points.NAME.
func (n *Node) Point(name string) expression.Reading {
	if h := n.held.Load(); h != nil {
		return h.core.Point(name)
	}
	return n.mirror.Point(name)
}

// Module answers for devices.NAME.MODULE, which are this node's own.
func (n *Node) Module(device, module string) expression.Reading {
	return n.mirror.Module(device, module)
}

// Topic answers for topics.NAME.
func (n *Node) Topic(name string) value.Value {
	if h := n.held.Load(); h != nil {
		return h.core.Topic(name)
	}
	if s, ok := (*n.topics.Load())[name]; ok {
		return s.Value()
	}
	return value.Null()
}

// BetweenSteps calls read while no point changes.
func (n *Node) BetweenSteps(read func()) {
	if h := n.held.Load(); h != nil {
		h.BetweenSteps(read)
		return
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	read()
}

// Get describes one point.
func (n *Node) Get(name string) (point.Status, error) {
	if h := n.held.Load(); h != nil {
		return h.Get(name)
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.mirror.points.Get(name)
}

// Change only collects the steps. They take effect in wait, on whichever node is
// the holder by then.
func (n *Node) Change(_ context.Context, steps func(set func([]point.Assignment) error)) (wait func(context.Context) error) {
	var parts [][]byte
	n.mu.Lock()
	defer n.mu.Unlock()
	steps(func(values []point.Assignment) (err error) {
		if len(parts) == 0 || len(parts[len(parts)-1]) > point.MaxShared {
			parts = append(parts, nil)
		}
		part := &parts[len(parts)-1]
		*part, err = n.mirror.points.AppendStep(*part, values)
		return err
	})
	return func(ctx context.Context) error {
		for ; len(parts) > 0; parts = parts[1:] {
			if err := n.send(ctx, parts[0]); err != nil {
				return err
			}
		}
		return nil
	}
}
