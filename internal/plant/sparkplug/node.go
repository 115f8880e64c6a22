package sparkplug

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"sluice/internal/expression"
	"sluice/internal/format/sparkplug/payload"
	"sluice/internal/health"
	"sluice/internal/message"
	"sluice/internal/mqtt/connection"
	"sluice/internal/sleep"
	"sluice/internal/storage/log"
	"sluice/internal/value"
)

// The pauses between sessions. One that has lasted longer than the longest starts them anew.
const firstPause, longestPause = 100 * time.Millisecond, 10 * time.Second

var errNotRunning = errors.New("it is not running")

// Broker is a connection, or the embedded broker.
type Broker interface {
	RunSolo(ctx context.Context, solo *connection.Solo) (url int, err error)
}

// Points is the plant.
type Points interface {
	Point(name string) expression.Reading
	// BetweenSteps calls read while no point changes.
	BetweenSteps(read func())
	// SetAsked returns once the point's server has confirmed the value.
	SetAsked(ctx context.Context, cause string, asked time.Time, name string, v value.Value) error
}

// Options is what a node needs beside its config.
type Options struct {
	Name   string
	Broker Broker
	// URLs is how many brokers the connection may choose from.
	URLs   int
	Points Points
	// Backend keeps the last bdSeq.
	Backend log.Backend
	Logger  *slog.Logger
}

// Status is what `sluice status` shows of a node. Its State means that it is online.
type Status struct {
	health.Health
	Notice          string `json:"notice,omitempty" doc:"Why its latest command was refused, if it was."`
	Metrics         int    `json:"metrics"`
	Births          uint64 `json:"births"`
	Changes         uint64 `json:"changes" doc:"The values that it has published in NDATA."`
	Skipped         uint64 `json:"skipped" doc:"The values that a later one replaced, because the broker was too slow."`
	Commands        uint64 `json:"commands" doc:"The values that hosts have written."`
	CommandsRefused uint64 `json:"commands_refused"`
}

// Node is one edge node at work.
type Node struct {
	Options
	config   *Config
	metrics  []*metric
	byName   map[string]*metric
	commands chan command
	warnings rate.Sometimes
	// wake holds a signal that the fields under mu have changed.
	wake chan struct{}

	mu sync.Mutex
	// online is set from a birth to the end of its session.
	online, rebirthWanted bool
	queue                 queue
	host                  host
	status                Status
}

// New makes a node from a checked config. It does nothing until Run.
func New(config *Config, o Options) *Node {
	o.Logger = o.Logger.With("sparkplug", o.Name)
	n := &Node{
		Options: o, config: config, byName: map[string]*metric{}, commands: make(chan command, maxCommands),
		warnings: rate.Sometimes{First: 10, Interval: 10 * time.Second}, wake: make(chan struct{}, 1),
		status: Status{Health: health.Of("it is connecting"), Metrics: len(config.points)},
	}
	for _, p := range config.points {
		m := newMetric(p)
		n.metrics, n.byName[p.name] = append(n.metrics, m), m
	}
	return n
}

// Status never waits for the network.
func (n *Node) Status() Status {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.status
}

// Changed takes a point's reading when its value or quality has changed. It never waits.
func (n *Node) Changed(name string, r *expression.Reading) {
	m := n.byName[name]
	if m == nil {
		return
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if !n.online {
		return
	}
	if replaced := n.queue.add(m, r); replaced {
		n.status.Skipped++
	}
	sleep.Wake(n.wake)
}

// Run keeps the node online until ctx ends, and then publishes its death.
func (n *Node) Run(ctx context.Context) {
	defer n.goOffline(errNotRunning)
	var writing sync.WaitGroup
	defer writing.Wait()
	writing.Go(func() { n.writeAll(ctx) })
	pauses := sleep.Backoff{First: firstPause, Longest: longestPause}
	for url := 0; ; {
		began, s := time.Now(), &session{Node: n}
		var err error
		url, err = n.Broker.RunSolo(ctx, s.solo(url))
		if ctx.Err() != nil {
			return
		}
		n.goOffline(err)
		_, hostOffline := errors.AsType[*hostError](err)
		if hostOffline {
			url++ // operational-behavior-edge-node-termination-host-offline-reconnect
		}
		if hostOffline || time.Since(began) > longestPause {
			pauses.Reset()
		}
		if !sleep.For(ctx, pauses.Next()) {
			return
		}
	}
}

func (n *Node) goOffline(why error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.online = false
	n.queue.take()
	level := slog.LevelWarn
	if _, waiting := errors.AsType[*hostError](why); waiting || errors.Is(why, errNotRunning) {
		level = slog.LevelInfo
	}
	if why.Error() != n.status.Error {
		n.Logger.Log(context.Background(), level, "the edge node is offline", "reason", why)
	}
	n.status.Health = health.OfError(why)
}

// receive takes a message from the broker, and never waits.
func (n *Node) receive(m *message.Message) {
	if m.Topic == n.config.topic(payload.NCMD) {
		n.receiveCommand(m)
	} else {
		n.receiveState(m)
	}
	sleep.Wake(n.wake)
}

// nextBdSeq gives 0 the first time, and then counts up, across restarts too
// (topics-nbirth-bdseq-increment). 255 is followed by 0.
func (n *Node) nextBdSeq(ctx context.Context) (uint8, error) {
	name := fmt.Sprintf("sparkplug/%s/%s/bdseq", n.config.Group, n.config.Node)
	stored, err := n.Backend.UpdateMetadata(ctx, name, func(last []byte) ([]byte, error) {
		if len(last) == 0 {
			return []byte{0}, nil
		}
		return []byte{last[0] + 1}, nil
	})
	if err != nil {
		return 0, fmt.Errorf("storing bdSeq: %w", err)
	}
	return stored[0], nil
}
