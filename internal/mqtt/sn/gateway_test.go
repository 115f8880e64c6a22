package sn

import (
	"context"
	"errors"
	"io"
	"net"
	"net/netip"
	"testing"
	"time"

	"sluice/internal/message"
	"sluice/internal/mqtt"
	"sluice/internal/testing/testbed"
)

// scripted admits everyone, and hands the test the broker's end of each link.
// The broker's own tests run the gateway against the real one.
type scripted chan net.Conn

func (s scripted) Admit(string, netip.AddrPort) (Pass, bool) { return s, true }
func (scripted) Release()                                    {}

func (s scripted) Dial() Link {
	near, far := net.Pipe()
	s <- near
	return scriptedLink{far}
}

type scriptedLink struct{ net.Conn }

func (scriptedLink) SetWill(*message.Publication) bool { return true }
func (scriptedLink) LastWill() *message.Publication    { return nil }
func (scriptedLink) Pause(bool)                        {}
func (scriptedLink) Idle() bool                        { return true }

func TestAnUnansweredPacketIsSentAgainUntilItsSenderIsLost(t *testing.T) {
	must := func(_ any, err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	socket, err := net.ListenUDP("udp", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
	must(nil, err)
	links, stopped := make(scripted, 1), make(chan struct{})
	g := New(socket, links)
	g.retryAfter = time.Millisecond
	ctx, cancel := context.WithCancel(t.Context())
	go func() { g.Run(ctx); close(stopped) }()
	defer func() { cancel(); <-stopped }()

	client, err := new(net.Dialer).DialContext(ctx, "udp", socket.LocalAddr().String())
	must(nil, err)
	defer client.Close()
	must(nil, client.SetDeadline(time.Now().Add(testbed.Patience)))
	read := func() packet {
		buf := make([]byte, 64)
		n, err := client.Read(buf)
		must(nil, err)
		p, err := decode(buf[:n])
		must(nil, err)
		return p
	}
	must(client.Write(packet{kind: connect, code: 1, data: []byte("s")}.encode()))
	link := testbed.Receive(t, "the link", links)
	defer link.Close()
	broker := mqtt.Reader{Source: link, Version: mqtt.V5}
	must(broker.Next())
	must(link.Write((&mqtt.Connack{}).Append(nil, mqtt.V5)))
	read()
	must(client.Write(packet{kind: subscribe, flags: shortTopic, id: 1, data: []byte("ab")}.encode()))
	must(broker.Next())
	must(link.Write((&mqtt.Publish{ID: 7, Message: message.Message{Topic: "ab", QoS: 1}}).Append(nil, mqtt.V5)))

	for try := range 1 + maxRetries {
		if p := read(); p.kind != publish || p.id != 7 || (p.flags&dupFlag != 0) != (try > 0) {
			t.Fatalf("try %d is %+v", try, p)
		}
	}
	// With no DISCONNECT before the end, the broker publishes the will.
	if frame, err := broker.Next(); !errors.Is(err, io.EOF) {
		t.Fatalf("got %v, %v; want the end of the link", frame.Type, err)
	}
}
