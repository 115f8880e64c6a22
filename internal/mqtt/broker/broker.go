// Package broker owns the embedded MQTT broker: its listeners, who may use them,
// the sessions and their queues, retained messages, and the feeding of local
// triggers.
//
// One lock guards routing and sessions, and is taken once for each batch and
// never held over I/O. A message that nothing durable wants goes straight to its
// subscribers. Any other joins the open round, with all that depends on it; one
// goroutine commits each round as one transaction while the next one fills.
package broker

import (
	"cmp"
	"context"
	"crypto/sha256"
	"crypto/tls"
	"fmt"
	"log/slog"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"

	"sluice/internal/memory"
	"sluice/internal/message"
	"sluice/internal/mqtt"
	"sluice/internal/setting"
	"sluice/internal/storage/journal"
	"sluice/internal/storage/sqlite"
)

// stopTime is how long the last commit may take when Run ends.
const stopTime = 2500 * time.Millisecond

// Options is what the broker is given besides its config.
type Options struct {
	// Store must also hold the journals of the local triggers.
	Store *sqlite.Store
	// Logger may be nil.
	Logger *slog.Logger
	// MaxMessage is limits.message, in bytes. The default is 16 MiB.
	MaxMessage int
	// Full says why nothing more may be stored, or is nil. It is called under the
	// broker's lock, so it must be cheap. It may be nil.
	Full func() error
	// Stored is the bytes that count toward limits.disk. It may be nil.
	Stored func() int64
	// Memory is where large packets reserve their memory. With nil there is no limit.
	Memory  *memory.Pool
	Devices Devices
	// Events may be nil.
	Events Events
	// HTTP is what http and https listeners serve. With nil they answer 404.
	HTTP http.Handler
}

// Broker is the embedded broker.
type Broker struct {
	store      *sqlite.Store
	log        *slog.Logger
	maxMessage int
	full       func() error
	stored     func() int64
	pool       *memory.Pool
	devices    Devices
	events     Events
	http       http.Handler

	current     atomic.Pointer[Config]
	certificate atomic.Pointer[tls.Config]
	connections admissions
	// arriving is the memory reserved for packets that are not yet whole, and
	// spooled the size of those in temporary files.
	arriving atomic.Int64
	spooled  *semaphore.Weighted
	// queued is the size of the queues' rows.
	queued      atomic.Int64
	passwords   passwords
	warnings    *rate.Limiter
	readBuffers mqtt.Buffers
	writers     sync.Pool
	tasks       sync.WaitGroup
	// started and stopped are closed when Run begins, and when its ctx ends.
	started, stopped chan struct{}
	// due tells the committer that the open round is waited for.
	due chan struct{}
	// updating and subscribing let one Update and one Subscribe run at a time.
	updating, subscribing sync.Mutex
	// replaying lets one writer at a time advance a replay.
	replaying sync.Mutex

	mu              sync.Mutex
	begun, stopping bool
	listeners       []*listener
	clients         map[*client]struct{}
	// stalled are the clients with held messages, and busy counts those that keep
	// a large read buffer.
	stalled map[*client]struct{}
	busy    int

	sessions       map[string]*session
	lastKey        int64
	filters        filters
	retained       retained
	replays        map[*replay]struct{}
	replaysStarted uint64
	triggers       map[*journal.Journal]*trigger
	// known has the filters that each trigger has been subscribed to before.
	known map[string][]string
	// cursors has the last QoS 2 call of each stream that was published.
	cursors map[string]message.CallID

	open *round
	// unsaved sessions join a round when the lazy timer fires.
	unsaved map[*session]struct{}
	lazy    *time.Timer
	failure error
	// memory is what the queues hold.
	memory int
	// blobs has the stored batches that are in memory, by id.
	blobs map[uint64]*blob

	// These are reused by every pass; passes and routed count passes and messages.
	quick          batch
	targets        []target
	passes, routed uint64
	counts         Counts
}

// New reads the broker's state from the store and binds its listeners, which
// Run or Close releases. config must have passed Check, and is not changed.
func New(ctx context.Context, config *Config, o Options) (*Broker, error) {
	b := &Broker{
		store: o.Store, log: cmp.Or(o.Logger, slog.New(slog.DiscardHandler)), maxMessage: cmp.Or(o.MaxMessage, 16<<20),
		full: o.Full, devices: o.Devices, events: o.Events, http: o.HTTP,
		passwords: passwords{proven: map[setting.Secret][sha256.Size]byte{}, failures: map[attempt]failures{}},
		warnings:  rate.NewLimiter(1, 30),
		started:   make(chan struct{}), stopped: make(chan struct{}), due: make(chan struct{}, 1),
		clients: map[*client]struct{}{}, stalled: map[*client]struct{}{},
		sessions: map[string]*session{}, unsaved: map[*session]struct{}{},
		retained: retained{expiring: map[*retainedMessage]struct{}{}},
		known:    map[string][]string{}, cursors: map[string]message.CallID{},
		stored: o.Stored, pool: o.Memory, spooled: semaphore.NewWeighted(maxSpooled),
		replays: map[*replay]struct{}{}, blobs: map[uint64]*blob{},
		passes: 1,
	}
	if b.full == nil {
		b.full = func() error { return nil }
	}
	if b.http == nil {
		b.http = http.NotFoundHandler()
	}
	b.store.RemoveTemps()
	if err := b.recover(ctx); err != nil {
		return nil, err
	}
	if err := b.Update(ctx, config); err != nil {
		return nil, err
	}
	return b, nil
}

func (b *Broker) config() *Config { return b.current.Load() }

// Run serves until ctx ends, and then commits and acknowledges what it has read.
// It may be called once.
func (b *Broker) Run(ctx context.Context) error {
	b.mu.Lock()
	if b.begun || b.stopping {
		b.mu.Unlock()
		return errStopped
	}
	b.begun = true
	b.startTriggers()
	b.enforce()
	for _, l := range b.listeners {
		b.start(l)
	}
	b.mu.Unlock()
	close(b.started)

	commits, stopCommits := context.WithCancel(context.WithoutCancel(ctx))
	defer stopCommits()
	b.tasks.Go(func() { b.commitRounds(commits) })
	<-ctx.Done()

	b.mu.Lock()
	b.stop()
	last := b.saveAll()
	b.mu.Unlock()
	patience := time.AfterFunc(stopTime, stopCommits)
	defer patience.Stop()
	<-last.done
	stopCommits()
	b.tasks.Wait()
	if last.err != nil {
		return fmt.Errorf("broker: the last changes were not stored, and nothing among them was acknowledged: %w", last.err)
	}
	return nil
}

// Close releases the listeners of a broker that is never run.
func (b *Broker) Close() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.begun && !b.stopping {
		b.stop()
	}
}

func (b *Broker) stop() {
	b.stopping = true
	close(b.stopped)
	b.closeListeners(b.listeners)
	for _, s := range b.sessions {
		s.stopTimer()
	}
	if b.lazy != nil {
		b.lazy.Stop()
	}
	for j := range b.triggers {
		j.SetSource(journal.Source{Error: errStopped.Error()})
	}
}

func (b *Broker) running() bool { return b.begun && !b.stopping }

// lockRunning waits for Run to begin, and takes the lock unless it has ended.
func (b *Broker) lockRunning(ctx context.Context) error {
	select {
	case <-b.started:
	case <-b.stopped:
	case <-ctx.Done():
		return ctx.Err()
	}
	if b.mu.Lock(); b.stopping {
		b.mu.Unlock()
		return errStopped
	}
	return nil
}

// warn logs what a client caused, at a rate that no client can raise.
func (b *Broker) warn(text string, args ...any) {
	if b.warnings.Allow() {
		b.log.Warn(text, args...)
	}
}
