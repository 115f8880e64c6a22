package engine

import (
	"context"
	"errors"
	"fmt"

	"sluice/internal/config"
	"sluice/internal/mqtt/broker"
)

var errNoBroker = errors.New("the config has no broker section, so there is no embedded broker to have sessions")

// broker is the embedded one, or nil.
func (e *Engine) broker() *broker.Broker {
	if p := e.current.Load().endpoints[config.Local]; p != nil {
		return p.broker
	}
	return nil
}

// BrokerSessions lists up to limit of the embedded broker's, after an id.
func (e *Engine) BrokerSessions(after int64, limit int) ([]broker.Session, error) {
	if b := e.broker(); b != nil {
		return b.Sessions(after, limit), nil
	}
	return nil, errNoBroker
}

// EndBrokerSession ends one, and describes it as it was.
func (e *Engine) EndBrokerSession(ctx context.Context, id int64) (broker.Session, error) {
	b := e.broker()
	if b == nil {
		return broker.Session{}, errNoBroker
	}
	s, found, err := b.EndSession(ctx, id)
	if err == nil && !found {
		err = fmt.Errorf("%w session %d; `sluice session list` shows them", ErrUnknown, id)
	}
	return s, err
}
