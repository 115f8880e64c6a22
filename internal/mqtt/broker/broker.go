// Package broker owns the embedded MQTT broker: its listeners, who may use them,
// the sessions and their queues, retained messages, and the feeding of local
// triggers.
//
// A client's packets from one read are a pass, which is routed in one hold of
// Broker.mu. That lock is never held over I/O. A message that needs no disk goes
// straight to its subscribers. Any other joins the open round, which is a group
// commit: the committer writes it as one transaction while the next round fills.
//
// Locks are taken in this order: first any of listeners.updating, triggers.subscribing,
// replays.turn or the device registry's locks; then Broker.mu; then admissions.mu or a
// journal's lock. The locks of passwords are taken with no other.
package broker

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"log/slog"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"

	"sluice/internal/clock"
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
	// Clock keeps a change of the system clock out of expiries. It may be nil.
	Clock *clock.History
	// Events may be nil.
	Events Events
	// HTTP is what http and https listeners serve. With nil they answer 404.
	HTTP http.Handler
}

// Broker is the embedded broker. Each of its parts has one job, and a file of that name.
type Broker struct {
	store      *sqlite.Store
	clock      *clock.History
	log        *slog.Logger
	maxMessage int
	full       func() error
	devices    Devices
	events     Events

	current     atomic.Pointer[Config]
	listeners   listeners
	poller      poller
	passwords   passwords
	large       largePackets
	committer   committer
	warnings    *rate.Limiter
	readBuffers mqtt.Buffers
	writers     sync.Pool
	tasks       sync.WaitGroup
	// started and stopped are closed when Run begins, and when its ctx ends.
	started, stopped chan struct{}

	// mu guards the fields below, and all sessions and clients.
	mu              sync.Mutex
	begun, stopping bool
	clients         map[*client]struct{}
	// holding are the clients with held messages, and busy counts those that keep
	// a large read buffer.
	holding map[*client]struct{}
	busy    int

	sessions sessions
	router   router
	retained retained
	replays  replays
	triggers triggers
	rounds   rounds
	memory   queueMemory
	// cursors has the last QoS 2 call of each stream that was published.
	cursors map[string]message.CallID
	counts  Counts
}

// New reads the broker's state from the store and binds its listeners, which
// Run or Close releases. config must have passed Check, and is not changed.
func New(ctx context.Context, config *Config, o Options) (*Broker, error) {
	b := &Broker{
		store: o.Store, log: cmp.Or(o.Logger, slog.New(slog.DiscardHandler)), maxMessage: cmp.Or(o.MaxMessage, 16<<20),
		clock: o.Clock, full: o.Full, devices: o.Devices, events: o.Events, warnings: rate.NewLimiter(1, 30),
		passwords: passwords{proven: map[setting.Secret][sha256.Size]byte{}, failures: map[attempt]failures{}},
		large:     largePackets{pool: o.Memory, spooled: semaphore.NewWeighted(maxSpooled)},
		started:   make(chan struct{}), stopped: make(chan struct{}),
		clients: map[*client]struct{}{}, holding: map[*client]struct{}{}, cursors: map[string]message.CallID{},
		retained: retained{clock: o.Clock, expiring: map[*retainedMessage]struct{}{}},
		memory:   queueMemory{blobs: map[uint64]*blob{}},
	}
	b.listeners = listeners{broker: b, http: o.HTTP}
	b.committer = committer{broker: b, stored: o.Stored}
	b.sessions = sessions{broker: b, byID: map[string]*session{}}
	b.router = router{broker: b, passes: 1}
	b.replays = replays{broker: b, active: map[*replay]struct{}{}}
	b.triggers = triggers{broker: b, known: map[string][]string{}}
	b.rounds = rounds{mu: &b.mu, due: make(chan struct{}, 1), unsaved: map[*session]struct{}{}}
	if b.full == nil {
		b.full = func() error { return nil }
	}
	if b.listeners.http == nil {
		b.listeners.http = http.NotFoundHandler()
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
	if err := b.poller.open(); err != nil {
		b.stop()
		b.mu.Unlock()
		return fmt.Errorf("broker: %w; check the limit on open files", err)
	}
	b.tasks.Go(func() { b.poller.run(&b.mu) })
	b.begun = true
	b.triggers.start()
	b.enforce()
	for _, l := range b.listeners.all {
		b.listeners.start(l)
	}
	b.mu.Unlock()
	close(b.started)

	commits, stopCommits := context.WithCancel(context.WithoutCancel(ctx))
	defer stopCommits()
	b.tasks.Go(func() { b.committer.run(commits) })
	<-ctx.Done()

	b.mu.Lock()
	b.stop()
	last := b.rounds.saveAll()
	b.mu.Unlock()
	b.poller.close()
	timeout := time.AfterFunc(stopTime, stopCommits)
	defer timeout.Stop()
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
	b.listeners.close(b.listeners.all)
	for _, s := range b.sessions.byID {
		s.stopTimer()
	}
	b.rounds.stop()
	for j := range b.triggers.byJournal {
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
	b.mu.Lock()
	if b.stopping {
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
