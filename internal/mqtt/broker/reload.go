package broker

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"sluice/internal/mqtt"
)

// Update changes to another checked config, or fails and keeps the old one. Only
// the clients that it no longer admits, or whose listener it drops, are closed.
func (b *Broker) Update(ctx context.Context, config *Config) error {
	b.listeners.updating.Lock()
	defer b.listeners.updating.Unlock()
	b.mu.Lock()
	change := listenerChange{broker: b, dropped: slices.Clone(b.listeners.all)}
	b.mu.Unlock()

	err := change.bind(ctx, config.addresses)
	if err == nil && slices.ContainsFunc(config.addresses, func(a address) bool { return a.secure }) {
		if err = b.listeners.loadTLS(config); err != nil {
			err = fmt.Errorf("broker: %w", err)
		}
	}
	if err == nil {
		err = change.bindTakenPorts(ctx)
	}
	if err == nil {
		err = change.apply(config)
	}
	if err != nil {
		return errors.Join(err, change.undo(ctx))
	}
	return nil
}

// listenerChange leads from the present listeners to those of another config.
type listenerChange struct {
	broker *Broker
	// all are the new config's listeners, and added those of them that are new.
	all, added []*listener
	// dropped are not in the new config, and unbound have given up their port already.
	dropped, unbound []*listener
}

// bind keeps the listeners that are unchanged, and binds the new ones whose port no
// dropped listener has.
func (c *listenerChange) bind(ctx context.Context, addresses []address) error {
	for _, a := range addresses {
		l := &listener{address: a, bound: a}
		if i := slices.IndexFunc(c.dropped, func(old *listener) bool { return old.address == a }); i >= 0 {
			l = c.dropped[i]
			c.dropped = slices.Delete(c.dropped, i, i+1)
		} else {
			c.added = append(c.added, l)
		}
		c.all = append(c.all, l)
	}
	for _, l := range c.added {
		if !slices.ContainsFunc(c.dropped, l.sharesPort) {
			if err := l.bind(ctx); err != nil {
				return err
			}
		}
	}
	return nil
}

// bindTakenPorts moves ports from dropped listeners to new ones. It comes after all
// else that can fail, and leaves the old listeners' TCP clients connected.
func (c *listenerChange) bindTakenPorts(ctx context.Context) error {
	for _, old := range c.dropped {
		if slices.ContainsFunc(c.added, old.sharesPort) {
			c.broker.mu.Lock()
			old.unbind()
			c.broker.mu.Unlock()
			c.unbound = append(c.unbound, old)
		}
	}
	for _, l := range c.added {
		if l.socket == nil {
			if err := l.bind(ctx); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c *listenerChange) apply(config *Config) error {
	b := c.broker
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.stopping {
		return errStopped
	}
	b.current.Store(config)
	b.listeners.all = c.all
	b.listeners.close(c.dropped)
	if b.begun {
		b.enforce()
		for _, l := range c.added {
			b.listeners.start(l)
		}
	}
	return nil
}

// undo releases the new listeners, and gives the old ones their ports back.
func (c *listenerChange) undo(ctx context.Context) (err error) {
	b := c.broker
	for _, l := range c.added {
		if l.socket != nil {
			l.unbind()
		}
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, old := range c.unbound {
		if b.stopping {
			break
		}
		failure := old.bind(context.WithoutCancel(ctx))
		if failure == nil && b.begun {
			b.listeners.start(old)
		}
		err = errors.Join(err, failure)
	}
	return err
}

func (ls *listeners) close(listeners []*listener) {
	for _, l := range listeners {
		l.closed = true
		l.stop()
	}
	cause := refusal(mqtt.ServerShuttingDown, "the listener is closing")
	for c := range ls.broker.clients {
		if c.listener.closed {
			c.close(cause)
		}
	}
}
