package broker

import (
	"errors"
	"time"
)

// A plain TCP client that has only connected, subscribed or pinged is parked: its
// reading goroutine ends, and the poller starts another when bytes arrive. A stack
// is half of an idle client's memory. All of this happens under the broker's lock.

var errParked = errors.New("the client is parked")

type parking struct {
	parked bool
	// fd is the socket's, once the poller knows it.
	fd int32
	// silence runs until silentUntil, the end of the keep-alive, in place of a read deadline.
	silence     *time.Timer
	silentUntil time.Time
}

// park reports whether the client is parked now. Its reader must then use it no more.
func (c *client) park() bool {
	b := c.broker
	conn, plain := c.conn.(*countedConn)
	// A client with no key yet may be closed from outside, which the poller would miss.
	if !plain || c.closing || c.keyTimer != nil || !c.reader.Drained() || b.poller.watch(conn, c) != nil {
		return false
	}
	c.parked = true
	c.reader.Release()
	if timeout := c.keepalive * 3 / 2; timeout > 0 {
		c.silentUntil = time.Now().Add(timeout)
		if c.silence == nil {
			c.silence = time.AfterFunc(timeout, c.checkSilence)
		}
		c.silence.Reset(timeout)
	}
	return true
}

func (c *client) checkSilence() {
	c.broker.mu.Lock()
	defer c.broker.mu.Unlock()
	if c.parked && !time.Now().Before(c.silentUntil) {
		c.close(c.keepaliveTimeout())
	}
}

func (c *client) unpark() {
	if !c.parked {
		return
	}
	if c.silence != nil {
		c.silence.Stop()
	}
	c.parked = false
	c.broker.poller.forget(c)
	go c.read()
}
