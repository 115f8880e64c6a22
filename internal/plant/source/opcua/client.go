package opcua

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/gopcua/opcua/ua"

	"sluice/internal/plant/source"
	"sluice/internal/sleep"
)

// client has one session, which polls, writes and subscriptions share.
type client struct {
	server  *Server
	dataDir string
	// subscriber outlives a call of Subscribe, so that a reload misses no change.
	subscriber *subscriber
	keepers    sync.WaitGroup

	// connecting is a lock that a context can give up on. It guards the fields below.
	connecting chan struct{}
	// identity is nil with security: none.
	identity *identity
	session  *session
	// failure is the answer to all callers until retryAt.
	failure error
	retryAt time.Time
	backoff sleep.Backoff
}

func newClient(s *Server, env *source.Environment) *client {
	return &client{
		server: s, dataDir: env.DataDir, identity: s.application,
		subscriber: newSubscriber(s, env.Logger.With(slog.String("server", s.URL))),
		connecting: make(chan struct{}, 1), backoff: sleep.Backoff{First: 250 * time.Millisecond, Longest: 5 * time.Second},
	}
}

// connect gives the session, and signs in if there is none. Its errors are worded for users.
func (c *client) connect(ctx context.Context) (*session, error) {
	select {
	case c.connecting <- struct{}{}:
		defer func() { <-c.connecting }()
	case <-ctx.Done():
		return nil, c.server.explain(ctx.Err())
	}
	if c.session != nil && c.session.alive.Err() == nil {
		return c.session, nil
	}
	if time.Now().Before(c.retryAt) {
		return nil, c.failure
	}
	s, err := c.signIn(ctx, c.session)
	if err != nil {
		if ctx.Err() == nil {
			c.failure, c.retryAt = err, time.Now().Add(c.backoff.Next())
		}
		return nil, err
	}
	c.backoff.Reset()
	c.session = s
	c.keepers.Go(s.keepAlive)
	return s, nil
}

// inSession runs work that is safe to repeat. If the session turns out to be gone, as
// after a restart of the server, it runs it once more in a new one.
func (c *client) inSession(ctx context.Context, work func(*session) error) error {
	for again := true; ; again = false {
		s, err := c.connect(ctx)
		if err != nil {
			return err
		}
		err = work(s)
		if err == nil {
			return nil
		}
		if !again || s.alive.Err() == nil || timedOut(err) {
			return c.server.explain(err)
		}
	}
}

// Read implements source.Client.
func (c *client) Read(ctx context.Context, addresses []source.Address, samples []source.Sample) error {
	return c.inSession(ctx, func(s *session) error {
		var wanted []*ua.ReadValueID
		var places []int
		for i, address := range addresses {
			id, err := s.resolve(address.(*Address).node)
			samples[i].Err = err
			if err == nil {
				wanted, places = append(wanted, attribute(id, ua.AttributeIDValue)), append(places, i)
			}
		}
		results, err := s.read(ctx, wanted)
		for i, result := range results {
			samples[places[i]] = sampleOf(result)
		}
		return err
	})
}

// Subscribe implements source.Subscriber.
func (c *client) Subscribe(ctx context.Context, addresses []source.Address, to source.Receiver) {
	c.subscriber.bind(addresses, to)
	for {
		started := time.Now()
		s, err := c.connect(ctx)
		if err == nil {
			err = c.subscriber.run(ctx, s)
			if ctx.Err() == nil && s.alive.Err() != nil && !timedOut(err) && time.Since(started) > time.Second {
				continue // The points stay good if the very next connection works.
			}
			err = c.server.explain(err)
		}
		if ctx.Err() != nil {
			return
		}
		c.subscriber.fail(err)
		if !sleep.For(ctx, 500*time.Millisecond) {
			return
		}
	}
}

// Close implements source.Client.
func (c *client) Close() {
	if c.session != nil {
		c.session.signOut()
	}
	c.keepers.Wait()
}
