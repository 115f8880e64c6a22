package modbus

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/simonvetter/modbus"

	"sluice/internal/plant/source"
)

// request is the read of one point.
type request struct {
	*Address
	sample *source.Sample
}

// poll is one call of Read.
type poll struct {
	*client
	timeout time.Duration
	// reached means that the server has answered some request.
	reached bool
}

// Read implements source.Client. A server or unit that is gone costs one time-out in a
// poll, not one for each request.
func (c *client) Read(ctx context.Context, addresses []source.Address, samples []source.Sample) error {
	p, pending := poll{client: c}, make([]request, len(addresses))
	for i, a := range addresses {
		pending[i] = request{a.(*Address), &samples[i]}
		p.timeout = max(p.timeout, pending[i].Timeout)
	}
	slices.SortStableFunc(pending, func(a, b request) int { return a.span.compare(b.span) })
	var failure error
	for len(pending) > 0 {
		n := slices.IndexFunc(pending, func(r request) bool { return r.span.unit != pending[0].span.unit })
		if n < 0 {
			n = len(pending)
		}
		failure = p.readAll(ctx, pending[:n])
		if errors.As(failure, new(unreachable)) || ctx.Err() != nil {
			return failure
		}
		for _, r := range pending[:n] {
			if r.sample.Err == nil && r.sample.Value.IsNull() {
				r.sample.Err = failure
			}
		}
		pending = pending[n:]
	}
	if p.reached {
		return nil
	}
	return failure
}

// readAll fills in the sorted requests of one unit, and stops if that gives no answer.
func (p *poll) readAll(ctx context.Context, requests []request) error {
	for len(requests) > 0 {
		all, n := neighbours(requests)
		if err := p.readSpan(ctx, all, requests[:n]); err != nil {
			return err
		}
		requests = requests[n:]
	}
	return nil
}

// neighbours says how many of the sorted points one request reads, and its span.
func neighbours(sorted []request) (all span, n int) {
	all = sorted[0].span
	for n = 1; n < len(sorted); n++ {
		joined, ok := all.join(sorted[n].span)
		if !ok {
			break
		}
		all = joined
	}
	return all, n
}

func (p *poll) readSpan(ctx context.Context, all span, requests []request) error {
	if err := p.turn.take(ctx); err != nil {
		return err
	}
	p.allow(p.timeout)
	words, err := p.fetch(ctx, all)
	p.turn.release()

	code, objected := errors.AsType[exception](err)
	p.reached = p.reached || err == nil || objected
	switch {
	case err == nil:
		for _, r := range requests {
			r.sample.Value, r.sample.Err = r.decode(words[r.span.first-all.first : r.span.end-all.first])
		}
	case !objected:
		return err
	case code.ofGateway():
		return fmt.Errorf("modbus %s, unit %d: %w", p.server.address, all.unit, code)
	case len(requests) == 1 || code.temporary():
		for _, r := range requests {
			r.sample.Err = p.refusal(r.span, code)
		}
	default:
		// One wrong address must not spoil its neighbours, and some servers
		// take shorter requests than the protocol allows.
		for half := range slices.Chunk(requests, (len(requests)+1)/2) {
			if err := p.readAll(ctx, half); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c *client) refusal(sp span, code exception) error {
	return fmt.Errorf("modbus %s, unit %d, refuses %s %d: %w", c.server.address, sp.unit, sp.area, sp.first, code)
}

// fetch reads a span, giving bits as 0 or 1. The caller has the turn.
func (c *client) fetch(ctx context.Context, sp span) (words []uint16, err error) {
	first, count := uint16(sp.first), uint16(sp.end-sp.first)
	var bits []bool
	err = c.ask(ctx, sp.unit, func(conn *modbus.ModbusClient) (err error) {
		switch sp.area {
		case holdings:
			words, err = conn.ReadRegisters(first, count, modbus.HOLDING_REGISTER)
		case inputs:
			words, err = conn.ReadRegisters(first, count, modbus.INPUT_REGISTER)
		case discretes:
			bits, err = conn.ReadDiscreteInputs(first, count)
		case coils:
			bits, err = conn.ReadCoils(first, count)
		}
		return err
	})
	for _, on := range bits {
		words = append(words, bit(on))
	}
	return words, err
}

func bit(on bool) uint16 {
	if on {
		return 1
	}
	return 0
}
