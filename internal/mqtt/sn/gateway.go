package sn

import (
	"bytes"
	"context"
	"errors"
	"net"
	"net/netip"
	"sync"
	"time"

	"sluice/internal/message"
	"sluice/internal/mqtt"
)

// Broker is what a gateway needs of the broker behind it.
type Broker interface {
	// Admit decides on a sender by its client id, since MQTT-SN has no password.
	Admit(clientID string, from netip.AddrPort) (Pass, bool)
}

// Pass is an admitted sender's place at the broker.
type Pass interface {
	// Dial opens an MQTT connection whose CONNECT needs no credentials.
	Dial() Link
	// Release gives the place up.
	Release()
}

// Link is an MQTT connection, with what MQTT-SN needs and MQTT cannot say.
type Link interface {
	net.Conn
	// SetWill replaces the will, or removes it if will is nil. It reports whether
	// the client may have that will.
	SetWill(will *message.Publication) bool
	// LastWill gives what SetWill last set in this session, on any connection.
	LastWill() *message.Publication
	// Pause keeps messages at the broker, where they expire and count as queued.
	Pause(paused bool)
	// Idle reports whether the broker has nothing left to send or to finish.
	Idle() bool
}

// inboxSize is how many datagrams may wait for one sender's goroutine. More are
// dropped, as the network might have done.
const inboxSize = 64

// Gateway serves MQTT-SN on one socket.
type Gateway struct {
	// retryAfter is how long a packet waits for its answer before it is sent again.
	retryAfter time.Duration

	conn    *net.UDPConn
	broker  Broker
	tasks   sync.WaitGroup
	buffers mqtt.Buffers

	mu        sync.Mutex
	byAddress map[netip.AddrPort]*sender
	byID      map[string]*sender
}

// New makes a gateway, which takes over conn.
func New(conn *net.UDPConn, broker Broker) *Gateway {
	return &Gateway{
		retryAfter: 10 * time.Second, conn: conn, broker: broker,
		byAddress: map[netip.AddrPort]*sender{}, byID: map[string]*sender{},
	}
}

// Run serves until ctx ends and the broker has closed the senders' links.
func (g *Gateway) Run(ctx context.Context) {
	defer g.conn.Close()
	defer g.tasks.Wait()
	defer context.AfterFunc(ctx, func() { _ = g.conn.SetReadDeadline(time.Now()) })()
	buf := make([]byte, 1<<16)
	for ctx.Err() == nil {
		// Some systems report here that an earlier datagram was not delivered.
		n, from, err := g.conn.ReadFromUDPAddrPort(buf)
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err == nil {
			g.receive(ctx, buf[:n], from)
		}
	}
}

func (g *Gateway) receive(ctx context.Context, datagram []byte, from netip.AddrPort) {
	p, err := decode(datagram)
	s := g.find(p, from)
	switch {
	case err != nil && s != nil:
		g.forget(s)
		s.abandon()
	case err != nil:
	case p.kind == searchGW:
		g.send(packet{kind: gwInfo, code: 1}, from)
	case s == nil && p.kind == connect:
		s = g.admit(ctx, p, from)
	case s == nil && p.asksForAnswer():
		// Nothing is shorter, so an unknown sender never gets back more than it sent.
		g.send(packet{kind: disconnect}, from)
	}
	if s != nil && err == nil {
		p.data = bytes.Clone(p.data)
		select {
		case s.inbox <- p:
		default:
		}
	}
}

// asksForAnswer leaves out DISCONNECT, or two gateways could trade it for ever.
func (p *packet) asksForAnswer() bool {
	switch p.kind {
	case register, subscribe, unsubscribe, pingreq, pubrel, willTopicUpd, willMsgUpd:
		return true
	default:
		return p.kind == publish && p.flags.qos() != unconnected
	}
}

// find gives the sender of p. One that names itself may have a new address, as
// after a sleep behind NAT.
func (g *Gateway) find(p packet, from netip.AddrPort) *sender {
	g.mu.Lock()
	defer g.mu.Unlock()
	here := g.byAddress[from]
	if p.kind != connect && (p.kind != pingreq || here != nil) {
		return here
	}
	named := g.byID[string(p.data)]
	if here != nil && here != named {
		g.remove(here)
		here.abandon()
	}
	if named != nil {
		delete(g.byAddress, named.address)
		named.address, g.byAddress[from] = from, named
	}
	return named
}

func (g *Gateway) admit(ctx context.Context, p packet, from netip.AddrPort) *sender {
	const protocolID, longestID = 1, 256
	id := string(p.data)
	if p.code == protocolID && id != "" && len(id) <= longestID {
		if pass, ok := g.broker.Admit(id, from); ok {
			ctx, abandon := context.WithCancelCause(ctx)
			s := &sender{gateway: g, id: id, pass: pass, address: from, inbox: make(chan packet, inboxSize)}
			s.abandon = func() { abandon(errAbandoned) }
			g.mu.Lock()
			defer g.mu.Unlock()
			g.byAddress[from], g.byID[id] = s, s
			g.tasks.Go(func() { s.run(ctx) })
			return s
		}
	}
	g.send(packet{kind: connack, code: notSupported}, from)
	return nil
}

func (g *Gateway) forget(s *sender) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.remove(s)
}

// remove is forget for a caller with the lock.
func (g *Gateway) remove(s *sender) {
	if g.byID[s.id] == s {
		delete(g.byID, s.id)
		delete(g.byAddress, s.address)
	}
}

// send ignores failure: a datagram may be lost anyway, and both ends retry.
func (g *Gateway) send(p packet, to netip.AddrPort) {
	_, _ = g.conn.WriteToUDPAddrPort(p.encode(), to)
}
