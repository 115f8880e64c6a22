package modbus

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	stdlog "log"
	"log/slog"
	"time"

	"github.com/simonvetter/modbus"

	"sluice/internal/phrase"
	"sluice/internal/plant/source"
	"sluice/internal/sleep"
)

// A read of a busy unit is tried busyTries times, busyWait apart.
const (
	busyTries = 3
	busyWait  = 100 * time.Millisecond
)

// client sends all of a server's requests over one connection, one at a time.
type client struct {
	server *Server
	logger *slog.Logger
	// device is held while a serial line is open, so that after a reload the new
	// client waits for the old one. It is nil for TCP.
	device lock

	// turn guards the fields below. A poll takes it for each request, so that a write
	// does not wait for the whole poll.
	turn    lock
	conn    *modbus.ModbusClient // nil while there is no connection
	timeout time.Duration
	pacing  pacing
	// An RTU frame does not say which request it answers. So after a failure, the
	// line stays closed to that unit until a late answer would have passed.
	lateUnit  uint8
	lateUntil time.Time
}

// lock is a mutex whose wait ends with a context.
type lock chan struct{}

func (l lock) take(ctx context.Context) error {
	select {
	case l <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (l lock) release() { <-l }

// Close lets a lock be shared among clients.
func (lock) Close() error { return nil }

// Open implements source.Server.
func (s *Server) Open(env *source.Environment) source.Client {
	c := &client{
		server: s, logger: env.Logger, turn: make(lock, 1),
		pacing: pacing{settle: s.Settle, pause: s.Pause, settleFixed: s.Has("settle"), pauseFixed: s.Has("pause")},
	}
	if s.scheme == serialLine {
		c.device = source.Share(env, "serial "+s.address, func() lock { return make(lock, 1) })
	}
	return c
}

// unreachable means that no unit of the server can be reached.
type unreachable struct{ error }

// operation is one request and its answer.
type operation func(conn *modbus.ModbusClient) error

// ask sends a request that is safe to repeat. Its error is an exception if the server has
// answered with one. The caller has the turn.
func (c *client) ask(ctx context.Context, unit uint8, op operation) error {
	w, slowed, repeated := c.pacing.next(unit, false), false, false
	for tries := 1; ; tries++ {
		fresh := c.conn == nil
		if err := c.prepare(ctx, unit, w); err != nil {
			return err
		}
		gap := time.Since(c.pacing.lastAnswer)
		err := c.send(unit, fresh, op)
		code, objected := errors.AsType[exception](err)
		if slowed && (err == nil || objected) {
			c.pacing.keep(w)
			c.logger.Info("a Modbus server answers after a longer wait, which Sluice keeps",
				"server", c.server.address, "settle", w.settle, "pause", w.pause)
		}
		switch {
		case objected && code.temporary() && tries < busyTries:
			sleep.For(ctx, busyWait)
		case err == nil || objected:
			return err
		case errors.Is(err, modbus.ErrRequestTimedOut):
			worthTrying := false
			if !slowed {
				w, worthTrying = c.pacing.slower(unit, fresh, gap)
			}
			if !worthTrying {
				c.pacing.silent[unit] = true
				return c.explain(unit, err)
			}
			slowed = true
		case repeated || fresh && c.server.scheme == overTCP:
			return c.explain(unit, err)
		default:
			// Servers hang up on idle connections, and noise garbles a frame now and then.
			repeated = true
		}
	}
}

// prepare connects and waits until a request may go. It sends nothing.
func (c *client) prepare(ctx context.Context, unit uint8, w waits) error {
	if c.conn == nil {
		if unit == c.lateUnit {
			sleep.For(ctx, time.Until(c.lateUntil))
		}
		if err := c.connect(ctx); err != nil {
			return err
		}
		sleep.For(ctx, w.settle)
	}
	if !c.pacing.lastAnswer.IsZero() {
		sleep.For(ctx, w.pause-time.Since(c.pacing.lastAnswer))
	}
	return cmp.Or(ctx.Err(), c.conn.SetUnitId(unit))
}

// send does one exchange, and hangs up unless the server has given a proper answer.
func (c *client) send(unit uint8, fresh bool, op operation) error {
	gap := time.Since(c.pacing.lastAnswer)
	err := op(c.conn)
	code, objected := exceptionOf(err)
	if objected {
		err = code
	} else if err != nil {
		// A late answer may be cut anywhere, so the connection is not used again.
		c.Close()
		if _, onTheLine := errors.AsType[modbus.Error](err); onTheLine && c.server.scheme != overTCP {
			c.lateUnit, c.lateUntil = unit, time.Now().Add(c.timeout)
		}
		return err
	}
	c.pacing.answered(unit, fresh, gap)
	return err
}

// explain words a failed exchange. The library's own text would name our port, and so
// differ at every poll.
func (c *client) explain(unit uint8, err error) error {
	s := c.server
	remedy := "check unit_id, and that the unit is running"
	if s.scheme == serialLine {
		remedy = "check unit_id, baud, parity and the wiring"
	}
	switch _, onTheLine := errors.AsType[modbus.Error](err); {
	case errors.Is(err, modbus.ErrRequestTimedOut):
		return fmt.Errorf("modbus %s, unit %d: no answer within %v; %s", s.address, unit, c.timeout, remedy)
	case onTheLine && s.scheme == serialLine:
		return fmt.Errorf("modbus %s, unit %d: the answer is garbled; %s", s.address, unit, remedy)
	case onTheLine:
		return fmt.Errorf("modbus %s, unit %d: the answer is garbled; check whether url should start with tcp or rtuovertcp", s.address, unit)
	case s.scheme == serialLine:
		return c.unreachable(err)
	}
	return c.unreachable(errors.New("the server hung up"))
}

func (c *client) unreachable(err error) error {
	remedy := "check url, and that the server is running"
	if errors.Is(err, fs.ErrPermission) && c.device != nil {
		remedy = "add Sluice's user to the device's group, usually dialout"
	} else if c.device != nil {
		remedy = "check url, and that the adapter is plugged in"
	}
	return unreachable{fmt.Errorf("modbus %s: %s; %s", c.server.address, phrase.WithoutAddresses(err), remedy)}
}

func (c *client) connect(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	s := c.server
	conn, err := modbus.NewClient(&modbus.ClientConfiguration{
		URL: s.scheme + "://" + s.address, Timeout: c.timeout, Logger: stdlog.New(io.Discard, "", 0),
		Speed: uint(s.Baud), StopBits: uint(s.StopBits),
		Parity: map[string]uint{"none": modbus.PARITY_NONE, "even": modbus.PARITY_EVEN, "odd": modbus.PARITY_ODD}[s.Parity],
	})
	if err == nil && c.device != nil {
		err = c.device.take(ctx)
	}
	if err != nil {
		return err
	}
	if err := conn.Open(); err != nil {
		c.releaseDevice()
		return c.unreachable(err)
	}
	c.conn = conn
	return nil
}

// allow makes the time-out at least this long. The points of one server share the longest.
func (c *client) allow(timeout time.Duration) {
	if timeout > c.timeout {
		c.Close()
		c.timeout = timeout
	}
}

// Close hangs up. The next request connects again.
func (c *client) Close() {
	if c.conn != nil {
		_ = c.conn.Close() // nothing is waiting to be written
		c.conn = nil
		c.releaseDevice()
	}
}

func (c *client) releaseDevice() {
	if c.device != nil {
		c.device.release()
	}
}
