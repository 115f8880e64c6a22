package broker

import (
	"container/list"
	"crypto/tls"
	"errors"
	"net"
	"sync"
	"time"

	"sluice/internal/mqtt"
)

const (
	// acceptPause is the wait after a failed accept, as when no file is left to open.
	acceptPause = 100 * time.Millisecond
	// refusalShown is how long a connection that met the limit shows as a problem.
	refusalShown = time.Minute
)

// admissions keeps to limits.connections. At the limit, a new connection replaces the
// oldest that has shown no credentials, so such connections lock nobody out.
type admissions struct {
	mu   sync.Mutex
	open int
	// unproven has the slots of those that have shown none, oldest first.
	unproven list.List
	// refused and replaced are when a connection last met the limit in that way.
	refused, replaced time.Time
}

// slot is one connection's share of the limit.
type slot struct {
	from *admissions
	conn net.Conn
	// waiting is its entry in unproven, or nil.
	waiting  *list.Element
	released bool
}

// admit gives a connection a slot, or nil. With a nil conn it has signed in already.
func (ls *listeners) admit(conn net.Conn) *slot {
	b := ls.broker
	a, limit := &ls.connections, b.config().Limits.Connections
	a.mu.Lock()
	defer a.mu.Unlock()
	if oldest := a.unproven.Front(); a.open >= limit && oldest != nil {
		old, _ := oldest.Value.(*slot)
		old.releaseLocked()
		_ = old.conn.Close()
		a.replaced = time.Now()
		b.warn("the broker is at broker.limits.connections, and closed one that had shown no password or key", "limit", limit)
	}
	if a.open >= limit {
		a.refused = time.Now()
		b.warn("the broker refused a connection; raise broker.limits.connections", "limit", limit)
		return nil
	}
	a.open++
	s := &slot{from: a, conn: conn}
	if conn != nil {
		s.waiting = a.unproven.PushBack(s)
	}
	return s
}

// prove keeps the connection from being replaced.
func (s *slot) prove() {
	s.from.mu.Lock()
	defer s.from.mu.Unlock()
	s.proveLocked()
}

func (s *slot) proveLocked() {
	if s.waiting != nil {
		s.from.unproven.Remove(s.waiting)
		s.waiting = nil
	}
}

func (s *slot) release() {
	s.from.mu.Lock()
	defer s.from.mu.Unlock()
	s.releaseLocked()
}

func (s *slot) releaseLocked() {
	s.proveLocked()
	if !s.released {
		s.released = true
		s.from.open--
	}
}

// problem says how connections have met the limit lately, if it is still nearly
// used up. blocking means that some were refused.
func (a *admissions) problem(limit int) (text string, blocking bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	switch {
	case a.open >= limit && time.Since(a.refused) < refusalShown:
		return "new connections are refused; raise broker.limits.connections", true
	case a.open >= limit-max(1, limit/10) && a.unproven.Len() > 0 && time.Since(a.replaced) < refusalShown:
		return "connections that show no password or key fill broker.limits.connections, and are closed to " +
			"admit others; `sluice session list` shows their users", false
	}
	return "", false
}

// limitedListener admits connections, and waits out failed accepts.
type limitedListener struct {
	net.Listener
	broker *Broker
}

func (l *limitedListener) Accept() (net.Conn, error) {
	for {
		conn, err := l.Listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return nil, err
		}
		if err != nil {
			l.broker.warn("the broker cannot accept a connection; check the limit on open files", "error", err)
			time.Sleep(acceptPause)
			continue
		}
		tcp, _ := conn.(*net.TCPConn)
		if slot := l.broker.listeners.admit(conn); slot != nil {
			return &countedConn{TCPConn: tcp, slot: slot}, nil
		}
		_ = conn.Close()
	}
}

type countedConn struct {
	*net.TCPConn
	slot *slot
}

func (c *countedConn) Close() error {
	c.slot.release()
	return c.TCPConn.Close()
}

// rawConn gives the connection that a limitedListener accepted, from under any TLS.
func rawConn(conn net.Conn) *countedConn {
	if secured, ok := conn.(*tls.Conn); ok {
		conn = secured.NetConn()
	}
	raw, _ := conn.(*countedConn)
	return raw
}

// awaitKey closes a board that has shown no secret, unless it uses a key in time.
func (c *client) awaitKey() {
	c.keyTimer = time.AfterFunc(c.broker.config().Limits.KeyTime, func() {
		c.broker.mu.Lock()
		defer c.broker.mu.Unlock()
		if c.keyTimer != nil {
			c.close(refusal(mqtt.NotAuthorized, "it used no device's key within broker.limits.key_time"))
		}
	})
}

// prove marks a client that has shown a password, a certificate or a key.
func (c *client) prove() {
	c.slot.prove()
	c.stopKeyTimer()
}

func (c *client) stopKeyTimer() {
	if c.keyTimer != nil {
		c.keyTimer.Stop()
		c.keyTimer = nil
	}
}
