package broker

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"time"

	"sluice/internal/memory"
	"sluice/internal/mqtt"
	"sluice/internal/storage/journal"
)

const (
	// linger is how long a closing connection has to take its last packets.
	// Each drainStep bytes that it sends start that again, up to longestLinger.
	linger        = 2 * time.Second
	longestLinger = 30 * time.Second
	drainStep     = 256
	// closeTime is how long it has to close its own end when its listener is closing.
	closeTime = 200 * time.Millisecond
	// A client is not read while more than these bytes of replies wait for it,
	// or of its own messages are held.
	maxReplies = 1 << 20
	maxHeld    = 256 << 10
	// recheck is how often held messages are tried again.
	recheck = 50 * time.Millisecond
)

// client is one connection. One goroutine reads, unless the client is parked. Another
// writes, while there is something to write. The broker's lock guards what they share.
type client struct {
	broker *Broker
	link
	reader mqtt.Reader
	// These belong to the reading goroutine. packetMemory is reserved for the large
	// packet in hand, and midPacket is set while one arrives. timed means that the
	// connection has a read deadline.
	packetMemory     memory.Reservation
	midPacket, timed bool

	// These are fixed by CONNECT.
	version   mqtt.Version
	keepalive time.Duration
	// quota is the most messages that it may be sent and not have acknowledged.
	quota     int
	maxPacket int
	// noReasonStrings means that it wants no reason strings in acknowledgements.
	noReasonStrings bool
	// resumed means that it found its session, and may send what it queued while away.
	resumed bool
	label   string

	who identity
	// keyTimer is set while a board has shown neither a password nor a key.
	keyTimer *time.Timer
	// session is nil before CONNECT and once closing.
	session *session
	board   *board
	pass    pass
	// inAliases are the topic aliases that it has set, and outAliases those that the broker has.
	inAliases      map[uint32]string
	outAliases     map[string]uint32
	outAliasesLeft uint32

	// held are its messages that a limit keeps from being routed.
	held        []*publication
	heldSize    int
	heldBecause error
	retry       *time.Timer

	// out is ready to be written, and deferred will be once its rounds commit.
	out      []byte
	deferred []deferredReplies
	// sender is nil until a PUBACK has waited for a commit.
	sender *journal.Sender
	// connackQueued means that CONNACK has reached out.
	connackQueued bool
	writing       bool
	// paused means that it is asleep, and is sent replies only.
	paused bool
	// uncongested is signalled when congestion may have eased.
	uncongested chan struct{}

	parking

	closing bool
	// left is closed with closing, and flushed after the last write.
	left, flushed chan struct{}
	forceClose    *time.Timer
}

// deferredReplies holds the replies that may leave only once a round is committed.
type deferredReplies struct {
	round   *round
	replies []byte
	// acks counts the PUBACKs among them.
	acks int
}

func (b *Broker) newClient(l link) *client {
	c := &client{broker: b, link: l, uncongested: make(chan struct{}, 1), left: make(chan struct{}), flushed: make(chan struct{})}
	// Until CONNECT is accepted, nothing large is read.
	c.reader = mqtt.Reader{Source: c, Buffers: &b.readBuffers, Large: c.readLarge, PayloadLimit: 1, ControlLimit: maxControl}
	return c
}

// serve runs the connection until it ends or is parked.
func (c *client) serve() {
	b := c.broker
	b.mu.Lock()
	if c.listener.closed {
		b.mu.Unlock()
		c.abort()
		return
	}
	b.clients[c] = struct{}{}
	b.tasks.Add(1)
	b.mu.Unlock()

	err := c.connect()
	c.packetMemory.Release()
	if err != nil {
		c.finish(err)
		return
	}
	b.mu.Lock()
	parked := c.park()
	b.mu.Unlock()
	if !parked {
		c.read()
	}
}

func (c *client) read() {
	if err := c.receive(); !errors.Is(err, errParked) {
		c.finish(err)
	}
}

// finish closes the connection once reading has ended with err.
func (c *client) finish(err error) {
	b := c.broker
	defer b.tasks.Done()
	b.mu.Lock()
	c.close(c.explain(err))
	b.mu.Unlock()
	if c.board != nil {
		c.board.Close()
	}

	c.drain()
	<-c.flushed
	c.forceClose.Stop()
	c.abort()
	b.mu.Lock()
	delete(b.clients, c)
	b.mu.Unlock()
}

// drain discards what the peer still sends. Closing with bytes unread would reset
// the connection, and it could lose the acknowledgements and the reason that it
// was just sent. One that is still working through them is given longer.
func (c *client) drain() {
	for began := time.Now(); ; {
		if _, err := io.CopyN(io.Discard, c.conn, drainStep); err != nil {
			return
		}
		c.broker.mu.Lock()
		if c.connackQueued && !c.listener.closed && time.Since(began) < longestLinger {
			c.forceClose.Reset(linger)
		}
		c.broker.mu.Unlock()
	}
}

// Read is the reader's source. Any bytes count as a sign of life, so a large
// message on a slow link does not time out.
func (c *client) Read(p []byte) (int, error) {
	timeout := c.keepalive * 3 / 2
	if c.midPacket && timeout == 0 && c.version != 0 {
		timeout = c.broker.config().Limits.StallTime
	}
	if timeout > 0 || c.timed {
		var deadline time.Time
		c.timed = timeout > 0
		if c.timed {
			deadline = time.Now().Add(timeout)
		}
		if err := c.conn.SetReadDeadline(deadline); err != nil {
			return 0, err
		}
	}
	return c.conn.Read(p)
}

// explain gives what to tell the client and the log about err, if anything.
func (c *client) explain(err error) *mqtt.Error {
	if e, ok := errors.AsType[*mqtt.Error](err); ok {
		return e
	}
	_, network := errors.AsType[*net.OpError](err)
	// A WebSocket's deadline cancels its context.
	switch timeout := errors.Is(err, os.ErrDeadlineExceeded) || errors.Is(err, context.Canceled); {
	case timeout && c.session != nil && c.keepalive == 0:
		return refusal(mqtt.UnspecifiedError, "it sent part of a packet, and then nothing for broker.limits.stall_time")
	case timeout && c.session != nil:
		return c.keepaliveTimeout()
	case timeout:
		return refusal(mqtt.UnspecifiedError, "it sent no CONNECT within broker.limits.connect_time")
	case c.session == nil && c.listener.secure && c.listener.transport == overTCP && !errors.Is(err, io.EOF) && (!network || isAlert(err)):
		return refusal(mqtt.UnspecifiedError, "the TLS handshake failed: %v", err)
	}
	return nil
}

func (c *client) keepaliveTimeout() *mqtt.Error {
	return refusal(mqtt.KeepAliveTimeout, "it sent nothing for one and a half times its keep-alive of %v", c.keepalive)
}

func isAlert(err error) bool {
	op, ok := errors.AsType[*net.OpError](err)
	return ok && op.Op == "remote error"
}

// close ends the client's use of its session. What it is owed is still written,
// and then the cause, which is nil if the client went by itself.
func (c *client) close(cause *mqtt.Error) {
	if c.closing {
		return
	}
	b := c.broker
	c.closing = true
	close(c.left)
	c.forceClose = time.AfterFunc(linger, func() {
		c.abort()
		b.mu.Lock()
		defer b.mu.Unlock()
		c.deferred = nil
		c.wake()
	})
	if len(c.deferred) > 0 {
		b.rounds.commitNow()
	}
	c.dropHeld()
	c.stopKeyTimer()
	c.unpark()
	if cause != nil && cause.Reason != mqtt.ServerShuttingDown {
		b.warn("the broker closed a connection", "client", c.label, "address", c.host, "error", cause)
	}
	if s := c.session; s != nil {
		b.router.flush()
		c.session = nil
		if cause != nil && c.version == mqtt.V5 {
			disconnect := mqtt.Disconnect{Reason: cause.Reason, Props: c.reasonString(cause)}
			replies := c.replies()
			*replies = disconnect.Append(*replies, c.version)
		}
		b.sessions.detach(s)
	}
	c.wake()
}

// reasonString is left out where it could pass the client's packet size.
func (c *client) reasonString(cause *mqtt.Error) mqtt.Properties {
	const framing = 16
	if len(cause.Text)+framing > c.maxPacket || mqtt.ValidText(cause.Text) != nil {
		return nil
	}
	return mqtt.Properties(nil).AddText(mqtt.ReasonString, cause.Text)
}

// replies gives the buffer for the next reply, behind all that wait for commits.
func (c *client) replies() *[]byte {
	if c.pass.durable {
		c.await()
	}
	return c.lastReplies()
}

func (c *client) lastReplies() *[]byte {
	if n := len(c.deferred); n > 0 {
		return &c.deferred[n-1].replies
	}
	return &c.out
}

// await holds back the client's further replies until the open round commits.
func (c *client) await() { c.awaitRound(c.broker.rounds.commitNow()) }

func (c *client) awaitRound(r *round) {
	if n := len(c.deferred); n == 0 || c.deferred[n-1].round != r {
		c.deferred = append(c.deferred, deferredReplies{round: r})
		r.waiters = append(r.waiters, c)
	}
}

// commitSession makes the next reply wait until the session's state is stored.
func (c *client) commitSession() {
	if c.session.persistent() {
		c.broker.rounds.save(c.session)
		c.await()
	}
}

// sendDeferred is called when the oldest round that the client waits for commits.
func (c *client) sendDeferred() {
	if len(c.deferred) == 0 {
		return
	}
	if acks := c.deferred[0].acks; acks > 0 {
		c.sender.Acknowledged(acks, time.Now())
	}
	c.out = append(c.out, c.deferred[0].replies...)
	c.deferred[0], c.deferred = deferredReplies{}, c.deferred[1:]
	c.connackQueued = true
	c.wake()
}

// begin starts a pass. Its messages must follow any that still await a commit.
func (c *client) begin() { c.pass = pass{durable: len(c.deferred) > 0} }

// end finishes a pass.
func (c *client) end() {
	c.broker.router.flush()
	if c.pass.acks > 0 {
		c.sender.Received(c.pass.acks, time.Now())
	}
	c.pass = pass{}
	s := c.session
	if s != nil {
		c.broker.releaseFinished(s)
	}
	if len(c.out) > 0 || s != nil && c.hasWork() {
		c.wake()
	}
}

// unlocked runs f without the lock. The client may be closing afterwards.
func (c *client) unlocked(f func()) {
	c.end()
	c.broker.mu.Unlock()
	f()
	c.broker.mu.Lock()
	c.begin()
}

// congested reports whether reading more from the client would only use memory.
func (c *client) congested() bool {
	replies := len(c.out)
	for _, g := range c.deferred {
		if g.round == c.broker.rounds.open && g.round.full() {
			return true
		}
		replies += len(g.replies)
	}
	return replies > maxReplies || c.heldSize > maxHeld
}

// throttle waits while the client is congested. Its pings go unread meanwhile,
// so it is sent answers unasked, which also show if it has gone.
func (c *client) throttle() {
	var pings <-chan time.Time
	for !c.closing && c.congested() {
		if pings == nil && c.keepalive > 0 {
			pings = time.Tick(c.keepalive / 2)
		}
		var due bool
		c.unlocked(func() {
			select {
			case <-c.uncongested:
			case <-c.left:
			case <-pings:
				due = true
			}
		})
		if due && c.connackQueued && len(c.out) == 0 {
			c.out = mqtt.AppendPing(c.out, mqtt.PINGRESP)
		}
	}
}
