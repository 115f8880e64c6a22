package connection

import (
	"crypto/tls"
	"net"
	"strings"
	"testing"
	"time"

	"sluice/internal/message"
	"sluice/internal/mqtt"
	"sluice/internal/testing/testbed"
)

// peer is a broker on a real socket, whose every packet the test decides.
type peer struct {
	t     testing.TB
	addr  string
	url   string
	conns chan net.Conn
}

func newPeer(t testing.TB, secure ...*tls.Config) *peer {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	t.Cleanup(func() { _ = listener.Close() })
	p := &peer{t: t, addr: listener.Addr().String(), conns: make(chan net.Conn, 64)}
	p.url = "url: mqtt://" + p.addr
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			if len(secure) > 0 {
				conn = tls.Server(conn, secure[0])
			}
			p.conns <- conn
		}
	}()
	return p
}

// visit is one connection to a peer.
type visit struct {
	t      testing.TB
	conn   net.Conn
	frames mqtt.Reader
	hello  mqtt.Connect
	v      mqtt.Version
}

// accept takes the next connection as far as its CONNECT.
func (p *peer) accept() *visit {
	p.t.Helper()
	conn := testbed.Receive(p.t, "a connection", p.conns)
	p.t.Cleanup(func() { _ = conn.Close() })
	v := &visit{t: p.t, conn: conn, frames: mqtt.Reader{Source: conn}}
	v.ok(v.hello.Decode(v.expect(mqtt.CONNECT)))
	v.v, v.frames.Version = v.hello.Version, v.hello.Version
	return v
}

func (p *peer) welcome(present bool, props ...mqtt.Properties) *visit {
	p.t.Helper()
	v := p.accept()
	connack := mqtt.Connack{SessionPresent: present}
	if len(props) > 0 {
		connack.Props = props[0]
	}
	v.send(&connack)
	return v
}

func prop(id mqtt.Property, n uint32) mqtt.Properties { return mqtt.Properties(nil).AddUint(id, n) }

func (v *visit) ok(err error) {
	v.t.Helper()
	if err != nil {
		v.t.Fatal(err)
	}
}

func (v *visit) hangUp() { _ = v.conn.Close() }

func (v *visit) write(b []byte) {
	v.t.Helper()
	_, err := v.conn.Write(b)
	v.ok(err)
}

type packet interface {
	Append(dst []byte, v mqtt.Version) []byte
}

// send writes packets at once.
func (v *visit) send(packets ...packet) {
	v.t.Helper()
	var b []byte
	for _, p := range packets {
		b = p.Append(b, v.v)
	}
	v.write(b)
}

func (v *visit) next(wait time.Duration) (mqtt.Frame, error) {
	_ = v.conn.SetReadDeadline(time.Now().Add(wait))
	return v.frames.Next()
}

// expect takes the next packet, and answers pings meanwhile.
func (v *visit) expect(want mqtt.Type) mqtt.Frame {
	v.t.Helper()
	for deadline := time.Now().Add(testbed.Patience); ; {
		f, err := v.next(time.Until(deadline))
		switch {
		case err != nil:
			v.t.Fatalf("waiting for %v: %v", want, err)
		case f.Type == want:
			return f
		case f.Type != mqtt.PINGREQ:
			v.t.Fatalf("got %v, want %v", f.Type, want)
		}
		v.write(mqtt.AppendPing(nil, mqtt.PINGRESP))
	}
}

// silent tests that nothing comes for a moment. A slow machine can only hide a fault.
func (v *visit) silent() {
	v.t.Helper()
	if f, err := v.next(50 * time.Millisecond); err == nil {
		v.t.Fatalf("got %v too early", f.Type)
	} else if !strings.Contains(err.Error(), "timeout") {
		v.t.Fatal(err)
	}
}

func (v *visit) subscription() (s mqtt.Subscribe) {
	v.t.Helper()
	v.ok(s.Decode(v.expect(mqtt.SUBSCRIBE), v.v))
	return s
}

func suback(id uint16, reason mqtt.Reason) *mqtt.Suback {
	return &mqtt.Suback{Type: mqtt.SUBACK, ID: id, Reasons: []mqtt.Reason{reason}}
}

// grant takes a SUBSCRIBE, and grants what it asks for.
func (v *visit) grant() mqtt.Subscribe {
	v.t.Helper()
	s := v.subscription()
	v.send(suback(s.ID, mqtt.Reason(s.Subscriptions[0].QoS)))
	return s
}

func (v *visit) acked(kind mqtt.Type, id uint16) {
	v.t.Helper()
	var a mqtt.Ack
	if v.ok(a.Decode(v.expect(kind), v.v)); a.ID != id {
		v.t.Fatalf("got %v %d, want %d", kind, a.ID, id)
	}
}

// publication takes a PUBLISH with this payload.
func (v *visit) publication(payload string) (p mqtt.Publish) {
	v.t.Helper()
	if v.ok(p.Decode(v.expect(mqtt.PUBLISH), v.v)); string(p.Payload) != payload {
		v.t.Fatalf("got the message %.40q, want %.40q", p.Payload, payload)
	}
	return p
}

func msg(id uint16, qos byte, topic, payload string) *mqtt.Publish {
	return &mqtt.Publish{ID: id, Message: message.Message{Topic: topic, Payload: []byte(payload), QoS: qos}}
}

func again(p *mqtt.Publish) *mqtt.Publish {
	p.Duplicate = true
	return p
}

func ack(kind mqtt.Type, id uint16) *mqtt.Ack { return &mqtt.Ack{Type: kind, ID: id} }
