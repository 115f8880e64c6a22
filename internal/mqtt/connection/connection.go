// Package connection owns Sluice's side of a link to an outside MQTT broker: the
// sessions that fill the triggers' journals, and the one that publishes.
//
// It ties the protocol to the store. An acknowledgement leaves only after the
// commit that holds its message, and each step of QoS 2, in either direction,
// only after the commit of the state that it depends on.
package connection

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"hash/maphash"
	"log/slog"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"

	"sluice/internal/memory"
	"sluice/internal/message"
	"sluice/internal/mqtt"
	"sluice/internal/storage/journal"
	"sluice/internal/storage/log"
)

var errUnused = errors.New("nothing in the config publishes through this connection")

// Options is what a connection needs besides its Config.
type Options struct {
	Name string
	// ClientID is used if the config has none. See NewClientID.
	ClientID string
	// MessageLimit is limits.message, or 0 for none.
	MessageLimit int
	// Memory is where large messages reserve their memory. With nil there is no limit.
	Memory *memory.Pool
	// Log keeps the QoS 2 state of publishing. Without one, that state lasts only
	// as long as the process.
	Log log.Log
	// Edition tells a restored copy of Log from the one that it was copied from.
	Edition string
	Logger  *slog.Logger
	// Will is published by the broker if Sluice vanishes, and by a clean stop.
	Will *message.Publication
	// Publishes says whether Publish will be called.
	Publishes bool
	// Passing is for a command that runs beside the engine. It publishes in a clean
	// session under a new client id, with no will, and even if the config is disabled.
	Passing bool
	// Contested means that another node may have taken over the logs. A commit then
	// goes before each CONNECT, so that one which was paused evicts no successor.
	Contested bool
	// OnChange is called in turn with true and false as the publishing session comes
	// and goes. It should return soon, and must not wait for a call that stops the
	// session: Subscribe, SetPublishing or Forget.
	OnChange func(up bool)
}

// Connection is one entry of `connections`, at work.
type Connection struct {
	config  *Config
	options Options
	// main has the plain client id. It publishes, and with single_session is shared.
	main *session

	// changing is held while sessions start and stop, which can take seconds.
	changing sync.Mutex
	// running is the context of Run, or nil.
	running context.Context
	subs    []journal.Subscription

	mu sync.Mutex
	// own holds the sessions that triggers have to themselves, by trigger.
	own map[string]*session
	// needsMain says whether the main session should be connected. It and own
	// change only under both mutexes.
	needsMain bool
	// hadSolo means that RunSolo has been called.
	hadSolo bool
	// past sums the counts of those that have ended.
	past Counts
}

// NewClientID makes a client id that no one else has. It is short, so that with
// a trigger's name it is often within the 23 characters that all brokers take.
func NewClientID() string { return "sluice" + strings.ToLower(rand.Text()[:8]) }

// New makes a connection from a checked config. It does nothing until Run.
func New(config *Config, options Options) *Connection {
	if options.Logger == nil {
		options.Logger = slog.New(slog.DiscardHandler)
	}
	options.ClientID = cmp.Or(config.ClientID, options.ClientID, NewClientID())
	if options.Passing {
		options.ClientID, options.Will, options.Log, options.Publishes = NewClientID(), nil, nil, true
	}
	c := &Connection{config: config, options: options, own: map[string]*session{}}
	c.main = c.newSession(options.ClientID, config.CleanSession || options.Passing)
	c.main.several = true
	c.keepPublishStateIn(nil)
	if options.OnChange != nil {
		c.main.onChange = options.OnChange
	}
	c.SetPublishing(options.Publishes, options.Will, "", nil)
	return c
}

// SetPublishing replaces those two Options, and adds suffix to the client id that
// publishes. It restarts that session alone, and only if it must; the old will is
// published first. If nodes take that id in turn, shared has its QoS 2 state in
// place of Options.Log. It is opened anew each time that the id comes here.
func (c *Connection) SetPublishing(publishes bool, will *message.Publication, suffix string, shared Opener) {
	c.changing.Lock()
	defer c.changing.Unlock()
	s, clientID := c.main, c.options.ClientID+suffix
	needed := publishes || will != nil || c.config.SingleSession
	moves := (shared == nil) != (s.out.open == nil)
	if !needed || moves || clientID != s.clientID || !reflect.DeepEqual(will, s.will) {
		s.stop(nil)
		s.mu.Lock()
		if moves {
			c.keepPublishStateIn(shared)
		}
		s.clientID, s.will, s.logger = clientID, will, c.logger(clientID)
		s.mu.Unlock()
	}
	switch {
	case !c.enabled():
	case !needed:
		s.setProblem(errUnused, false)
	case s.halt == nil:
		s.setProblem(errStarting, false)
	}
	c.mu.Lock()
	c.needsMain = needed
	c.mu.Unlock()
	c.apply(c.subs)
}

// keepPublishStateIn has the main session, which is not running, start from what shared
// holds, or else Options.Log.
func (c *Connection) keepPublishStateIn(shared Opener) {
	o := &c.main.out
	o.publishState, o.window, o.unreported, o.unknownIDs = newPublishState(), mqtt.Window[flight]{}, unreportedCalls{}, unknownIDs{}
	o.open = shared
	if shared == nil {
		o.log, o.edition = c.options.Log, c.options.Edition
	}
}

func (c *Connection) logger(clientID string) *slog.Logger {
	return c.options.Logger.With("connection", c.options.Name, "client_id", clientID)
}

func (c *Connection) enabled() bool { return c.config.Enabled || c.options.Passing }

func (c *Connection) newSession(clientID string, clean bool) *session {
	s := &session{
		dialer:    dialer{config: c.config, clientID: clientID, clean: clean, payloadLimit: c.options.MessageLimit},
		logger:    c.logger(clientID),
		pool:      c.options.Memory,
		onChange:  func(bool) {},
		contested: c.options.Contested,
		problem:   errStarting,
		changed:   make(chan struct{}),
		warned:    map[string]bool{},
	}
	s.out = outbound{
		s:            s,
		wake:         make(chan struct{}, 1),
		unreported:   unreportedCalls{},
		isolation:    isolation{seed: maphash.MakeSeed()},
		publishState: newPublishState(),
	}
	if !c.enabled() {
		s.problem = errDisabled
	}
	return s
}

// Run keeps the sessions connected until ctx ends. Then it commits and
// acknowledges what it has read, publishes the will and returns, within 3 s.
// Failures to connect are retried, and shown in Status.
func (c *Connection) Run(ctx context.Context) error {
	c.changing.Lock()
	c.running = ctx
	c.startAll()
	c.changing.Unlock()

	<-ctx.Done()

	c.changing.Lock()
	defer c.changing.Unlock()
	c.running = nil
	for _, s := range c.sessions() {
		s.stop(nil)
	}
	return nil
}

// sessions lists those that should be connected, the main one first.
func (c *Connection) sessions() (all []*session) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.needsMain {
		all = append(all, c.main)
	}
	for _, trigger := range slices.Sorted(maps.Keys(c.own)) {
		all = append(all, c.own[trigger])
	}
	return all
}

func (c *Connection) startAll() {
	if c.running != nil && c.enabled() {
		for _, s := range c.sessions() {
			s.start(c.running)
		}
	}
}

// clientID gives the id of the session that a trigger uses.
func (c *Connection) clientID(sub journal.Subscription) string {
	if sub.ClientID == "" && c.config.SingleSession {
		return c.main.clientID
	}
	return cmp.Or(sub.ClientID, c.options.ClientID+"_"+sub.Trigger)
}

func (c *Connection) sharesMain(sub journal.Subscription) bool {
	return c.needsMain && c.clientID(sub) == c.main.clientID
}

// Subscribe sets all the triggers that the connection feeds. It touches only
// what differs, and on return no journal that has left is written any more.
func (c *Connection) Subscribe(subs []journal.Subscription) {
	c.changing.Lock()
	defer c.changing.Unlock()
	c.apply(slices.SortedFunc(slices.Values(subs), func(a, b journal.Subscription) int { return cmp.Compare(a.Trigger, b.Trigger) }))
}

func (c *Connection) apply(subs []journal.Subscription) {
	c.subs = subs
	var sharing, paused []journal.Subscription
	own, feeds := map[string]*session{}, map[*session][]journal.Subscription{}
	for i, sub := range subs {
		switch s := c.own[sub.Trigger]; {
		case c.sharesMain(sub):
			sharing = append(sharing, sub)
		case sub.Paused:
			paused = append(paused, sub)
		default:
			if s == nil || s.clientID != c.clientID(sub) || !s.keeps(subs[i:i+1]) {
				s = c.newSession(c.clientID(sub), c.config.CleanSession)
			}
			own[sub.Trigger], feeds[s] = s, subs[i:i+1]
		}
	}
	feeds[c.main] = sharing

	var stopping sync.WaitGroup
	for trigger, s := range c.own {
		if own[trigger] != s {
			stopping.Go(func() { c.retire(s) })
		}
	}
	if !c.main.keeps(sharing) {
		c.main.stop(errRejoin)
	}
	stopping.Wait()

	c.mu.Lock()
	c.own = own
	c.mu.Unlock()
	for s, subs := range feeds {
		s.setMembers(subs)
	}
	for _, sub := range paused {
		sub.Journal.SetSource(journal.Source{SessionsLost: recall(sub.Journal.Session()).lost})
	}
	c.startAll()
}

func (c *Connection) retire(s *session) {
	s.stop(nil)
	s.setMembers(nil)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.past.add(s.counts)
}

// Forget stops feeding a trigger and ends its session at the broker, with the
// messages that wait there. In a shared session it ends its subscriptions. After
// an error it may be called again.
func (c *Connection) Forget(ctx context.Context, sub journal.Subscription) error {
	c.changing.Lock()
	c.apply(slices.DeleteFunc(slices.Clone(c.subs), func(other journal.Subscription) bool { return other.Trigger == sub.Trigger }))
	var stored sessionRecord
	if sub.Journal != nil {
		stored = recall(sub.Journal.Session())
	}
	clientID := cmp.Or(stored.clientID, c.clientID(sub))
	inMain := c.needsMain && clientID == c.main.clientID
	c.changing.Unlock()

	var err error
	switch {
	case !c.enabled():
		err = errDisabled
	case inMain:
		err = c.main.forget(ctx, &stored)
	default:
		err = c.endSession(ctx, clientID)
	}
	if err != nil || stored.clientID == "" {
		return err
	}
	return sub.Journal.Append(ctx, &message.Batch{})
}

func (s *session) forget(ctx context.Context, m *sessionRecord) error {
	s.mu.Lock()
	s.leave(m)
	s.refresh()
	s.mu.Unlock()
	return s.await(ctx, func() (bool, error) {
		if len(s.leaving) == 0 {
			return true, nil
		}
		return false, s.failure()
	})
}

// endSession connects with a clean session, which ends the one before. Each
// broker of a list may have one, and it is enough that one can be reached.
func (c *Connection) endSession(ctx context.Context, clientID string) error {
	d := dialer{config: c.config, clientID: clientID, clean: true}
	var failures []error
	for _, a := range c.config.addresses {
		l, err := d.dialAddress(ctx, a)
		if err != nil {
			failures = append(failures, err)
			continue
		}
		l.discardAndDisconnect()
	}
	if len(failures) < len(c.config.addresses) {
		return nil
	}
	return joinFailures(failures)
}

// Publish sends publications in order, without waiting for one before the next,
// and reports once the broker has answered them. While the connection is down
// that is an outage. Several goroutines may call it at once.
func (c *Connection) Publish(ctx context.Context, pubs []message.Publication) message.Report {
	return c.main.out.publish(ctx, pubs, false)
}

// Ready waits until Publish can work, or a try at connecting has failed.
func (c *Connection) Ready(ctx context.Context) error {
	return c.main.await(ctx, func() (bool, error) { return c.main.in != nil, c.main.failure() })
}
