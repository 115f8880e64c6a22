package modbus

import (
	"context"
	"errors"
	"fmt"

	"github.com/simonvetter/modbus"

	"sluice/internal/plant/source"
	"sluice/internal/value"
)

// maxWritten is the most registers in one write (Modbus application protocol 1.1b3, 6.12).
const maxWritten = 123

// Write implements source.Writer.
//
// It reads the address first. A connection that has died while idle, or a unit that is
// off, then fails a request that can be repeated, and not the write.
func (c *client) Write(ctx context.Context, address source.Address, v value.Value) error {
	m := address.(*Address)
	words, err := m.encode(v)
	if err != nil {
		return source.Refused(err)
	}
	if err := c.turn.take(ctx); err != nil {
		return source.NotSent(fmt.Errorf("modbus %s is busy with other requests: %w", c.server.address, err))
	}
	defer c.turn.release()
	c.allow(m.Timeout)

	present, err := c.fetch(ctx, m.span)
	switch code, objected := errors.AsType[exception](err); {
	case err == nil && m.Has("bit"):
		words[0] |= present[0] &^ m.toWords(uint64(m.mask))[0]
	case err == nil:
	case !objected:
		return source.NotSent(err)
	case code.temporary() || code.ofGateway():
		return source.NotSent(c.refusal(m.span, code))
	case m.Has("bit"):
		return source.Refused(c.refusal(m.span, code))
	default: // some registers can only be written
	}

	single := len(words) == 1
	err = c.store(ctx, m.span, words, single)
	if single && errors.Is(err, illegalFunction) {
		// Some units only have the functions that write several addresses.
		err = c.store(ctx, m.span, words, false)
	}
	return err
}

// store sends one write, once. The caller has the turn.
func (c *client) store(ctx context.Context, sp span, words []uint16, single bool) error {
	if err := c.prepare(ctx, sp.unit, c.pacing.next(sp.unit, true)); err != nil {
		return source.NotSent(err)
	}
	first := uint16(sp.first)
	err := c.send(sp.unit, false, func(conn *modbus.ModbusClient) error {
		switch {
		case sp.area == coils && single:
			return conn.WriteCoil(first, words[0] != 0)
		case sp.area == coils:
			return conn.WriteCoils(first, []bool{words[0] != 0})
		case single:
			return conn.WriteRegister(first, words[0])
		}
		return conn.WriteRegisters(first, words)
	})
	switch code, objected := errors.AsType[exception](err); {
	case err == nil:
		return nil
	case !objected:
		return c.explain(sp.unit, err)
	case code == busy || code == noGatewayPath:
		return source.NotSent(c.refusal(sp, code))
	case code == illegalFunction || code == illegalAddress || code == illegalValue || code == negativeAcknowledge:
		return source.Refused(c.refusal(sp, code))
	}
	// The unit may have begun the write, or the gateway may have missed its answer.
	return fmt.Errorf("modbus %s, unit %d: %w", c.server.address, sp.unit, err)
}
