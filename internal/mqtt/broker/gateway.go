package broker

import (
	"context"
	"net"
	"net/netip"

	"sluice/internal/message"
	"sluice/internal/mqtt/sn"
)

// startGateway serves MQTT-SN on l. Each sender that is admitted becomes an
// ordinary client, over a connection in memory.
func (ls *listeners) startGateway(l *listener, packets *net.UDPConn) {
	b := ls.broker
	ctx, cancel := context.WithCancel(context.Background())
	l.stop = cancel
	gateway := sn.New(packets, gatewayBroker{b, l})
	b.tasks.Go(func() { gateway.Run(ctx) })
}

// gatewayBroker is the sn.Broker of one listener.
type gatewayBroker struct {
	broker   *Broker
	listener *listener
}

func (g gatewayBroker) Admit(clientID string, from netip.AddrPort) (sn.Pass, bool) {
	b, config := g.broker, g.broker.config()
	l := link{listener: g.listener, host: from.Addr().Unmap().String(), identified: &identity{}}
	keyUser, isKey := b.devices.KeyUser(clientID)
	if user, listed := config.clientIDs[clientID]; listed {
		l.identified = &identity{user: user, proof: byClientID, rules: config.users[user]}
	} else if isKey {
		l.identified = &identity{user: keyUser, proof: byKey}
	} else if l.checkAnonymous(config) != nil {
		b.warn("the broker refused an MQTT-SN sender; its client id must be a device's key, or be under mqttsn in broker.users",
			"address", l.host)
		return nil, false
	}
	l.slot = b.listeners.admit(nil)
	if l.slot == nil {
		return nil, false
	}
	return gatewayPass{b, l}, true
}

// gatewayPass holds one of limits.connections.
type gatewayPass struct {
	broker *Broker
	link   link
}

func (p gatewayPass) Release() { p.link.slot.release() }

func (p gatewayPass) Dial() sn.Link {
	near, far := net.Pipe()
	p.link.conn, p.link.abort = near, func() { _ = near.Close() }
	c := p.broker.newClient(p.link)
	p.broker.tasks.Go(c.serve)
	return gatewayLink{far, c}
}

type gatewayLink struct {
	net.Conn
	client *client
}

func (l gatewayLink) SetWill(will *message.Publication) bool {
	c, b := l.client, l.client.broker
	b.mu.Lock()
	defer b.mu.Unlock()
	if c.board != nil {
		return true
	}
	if c.closing || b.checkWill(will, c.who.rules) != nil {
		return false
	}
	c.session.will, c.session.lastingWill, c.session.edited = will, will, true
	b.rounds.saveSoon(c.session)
	return true
}

func (l gatewayLink) LastWill() *message.Publication {
	c := l.client
	c.broker.mu.Lock()
	defer c.broker.mu.Unlock()
	if c.closing {
		return nil
	}
	return c.session.lastingWill
}

func (l gatewayLink) Pause(paused bool) {
	c := l.client
	c.broker.mu.Lock()
	defer c.broker.mu.Unlock()
	c.paused = paused
	c.wake()
}

func (l gatewayLink) Idle() bool {
	c := l.client
	c.broker.mu.Lock()
	defer c.broker.mu.Unlock()
	return c.closing || c.session.window.inFlight == 0 && !c.hasWork()
}
