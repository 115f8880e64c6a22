package modbus

import (
	"context"
	"errors"
	"fmt"
	"io"
	stdlog "log"
	"slices"
	"time"

	"github.com/simonvetter/modbus"

	"sluice/internal/plant/source"
)

// client reads points over one connection, since many controllers accept
// only a few.
type client struct {
	address string
	timeout time.Duration
	client  *modbus.ModbusClient // nil while there is no connection
}

type request struct {
	address *Address
	*source.Sample
}

func (s *client) Read(ctx context.Context, addresses []source.Address, samples []source.Sample) error {
	requests := make([]*request, len(addresses))
	for i, a := range addresses {
		requests[i] = &request{a.(*Address), &samples[i]}
	}
	for _, r := range requests {
		if timeout := r.address.Timeout; timeout > s.timeout {
			s.Close()
			s.timeout = timeout
		}
	}
	pending := slices.Clone(requests)
	slices.SortStableFunc(pending, func(a, b *request) int { return a.address.span.compare(b.address.span) })

	// A server or unit that is gone costs one time-out a poll, not one a request.
	var gone error
	var goneUnit uint8
	for len(pending) > 0 && ctx.Err() == nil {
		all, n := neighbours(pending)
		if _, unreachable := errors.AsType[*connectError](gone); all.unit != goneUnit && !unreachable {
			gone = nil
		}
		if gone == nil {
			gone, goneUnit = s.readSpan(ctx, all, pending[:n]), all.unit
		}
		if gone != nil {
			for _, r := range pending[:n] {
				r.Err = gone
			}
		}
		pending = pending[n:]
	}
	return gone
}

// neighbours says how many of the sorted points one request reads, and its span.
func neighbours(sorted []*request) (all span, n int) {
	all = sorted[0].address.span
	for n = 1; n < len(sorted); n++ {
		joined, ok := all.join(sorted[n].address.span)
		if !ok {
			break
		}
		all = joined
	}
	return all, n
}

// readSpan fills in the requests, unless the unit gives no answer.
func (s *client) readSpan(ctx context.Context, all span, requests []*request) error {
	words, err := s.ask(ctx, all)
	switch {
	case err == nil:
		for _, r := range requests {
			m := r.address
			r.Value, r.Err = m.decode(words[m.span.first-all.first : m.span.end-all.first])
		}
	case !refused(err):
		return err
	case len(requests) == 1:
		requests[0].Err = fmt.Errorf("modbus %s, unit %d, refuses %s %d: %w; check the address, which counts from 0, and its kind",
			s.address, all.unit, all.area, all.first, err)
	default:
		// One wrong address must not spoil its neighbours, and some servers
		// take shorter requests than the protocol allows.
		for half := range slices.Chunk(requests, (len(requests)+1)/2) {
			for len(half) > 0 {
				part, n := neighbours(half)
				if err := s.readSpan(ctx, part, half[:n]); err != nil {
					return err
				}
				half = half[n:]
			}
		}
	}
	return nil
}

// refused reports whether the unit answered, but objects to the request.
func refused(err error) bool {
	return errors.Is(err, modbus.ErrIllegalFunction) || errors.Is(err, modbus.ErrIllegalDataAddress) ||
		errors.Is(err, modbus.ErrIllegalDataValue) || errors.Is(err, modbus.ErrServerDeviceFailure)
}

func (s *client) ask(ctx context.Context, sp span) ([]uint16, error) {
	reused := s.client != nil
	if err := s.connect(); err != nil {
		return nil, &connectError{s.address, err}
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	words, err := s.exchange(sp)
	if err == nil || refused(err) {
		return words, err
	}
	// A late answer may be cut anywhere, so the connection is not used again.
	s.Close()
	if _, protocol := errors.AsType[modbus.Error](err); protocol {
		return nil, fmt.Errorf("modbus %s, unit %d: %w; check unit_id, and that the unit is running", s.address, sp.unit, err)
	}
	if reused && ctx.Err() == nil {
		// Servers hang up on idle connections, which is no fault of the value.
		return s.ask(ctx, sp)
	}
	// The cause would name our own port, and so differ at every poll.
	return nil, &connectError{s.address, errors.New("the server hung up")}
}

func (s *client) connect() error {
	if s.client != nil {
		return nil
	}
	client, err := modbus.NewClient(&modbus.ClientConfiguration{
		URL: "tcp://" + s.address, Timeout: s.timeout, Logger: stdlog.New(io.Discard, "", 0),
	})
	if err == nil {
		err = client.Open()
	}
	if err == nil {
		s.client = client
	}
	return err
}

func (s *client) exchange(sp span) ([]uint16, error) {
	if err := s.client.SetUnitId(sp.unit); err != nil {
		return nil, err
	}
	first, count := uint16(sp.first), uint16(sp.end-sp.first)
	read := s.client.ReadCoils
	switch sp.area {
	case holdings:
		return s.client.ReadRegisters(first, count, modbus.HOLDING_REGISTER)
	case inputs:
		return s.client.ReadRegisters(first, count, modbus.INPUT_REGISTER)
	case discretes:
		read = s.client.ReadDiscreteInputs
	case coils:
	}
	bits, err := read(first, count)
	words := make([]uint16, len(bits))
	for i, on := range bits {
		if on {
			words[i] = 1
		}
	}
	return words, err
}

func (s *client) Close() {
	if s.client != nil {
		_ = s.client.Close() // nothing is waiting to be written
		s.client = nil
	}
}

// connectError means that no unit of the server can be reached.
type connectError struct {
	address string
	err     error
}

func (e *connectError) Error() string {
	return fmt.Sprintf("modbus %s: %v; check url, and that the server is running", e.address, e.err)
}
