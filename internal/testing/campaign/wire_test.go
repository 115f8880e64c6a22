//go:build linux

package campaign_test

import (
	"net"
	"strings"
	"testing"
	"time"

	"sluice/internal/message"
	"sluice/internal/mqtt"
	"sluice/internal/testing/testbed"
)

// wire is one end of an MQTT 3.1.1 link, whose every packet the test decides.
type wire struct {
	t      *testing.T
	conn   net.Conn
	frames mqtt.Reader
}

func newWire(t *testing.T, conn net.Conn) *wire {
	t.Cleanup(func() { _ = conn.Close() })
	return &wire{t, conn, mqtt.Reader{Source: conn, Version: mqtt.V311}}
}

// dial connects to the embedded broker, and reports whether that had the session.
func dial(t *testing.T, s *testbed.Sluice, hello mqtt.Connect) (w *wire, present bool) {
	t.Helper()
	conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", strings.TrimPrefix(status(s).Connections["local"].URL, "mqtt://"))
	must(t, err)
	w, hello.Version = newWire(t, conn), mqtt.V311
	_, err = conn.Write(hello.Append(nil))
	must(t, err)
	var answer mqtt.Connack
	if must(t, answer.Decode(w.expect(mqtt.CONNACK), mqtt.V311)); answer.Reason.Failed() {
		t.Fatalf("the broker refused %+v: %v", hello, answer.Reason)
	}
	return w, answer.SessionPresent
}

// welcome plays the broker for the next client, and gives its id.
func welcome(t *testing.T, l *net.TCPListener, present bool) (w *wire, clientID string) {
	t.Helper()
	must(t, l.SetDeadline(time.Now().Add(testbed.Patience)))
	conn, err := l.Accept()
	must(t, err)
	w = newWire(t, conn)
	var hello mqtt.Connect
	must(t, hello.Decode(w.expect(mqtt.CONNECT)))
	w.send(&mqtt.Connack{SessionPresent: present})
	return w, hello.ClientID
}

func (w *wire) send(packet interface {
	Append(dst []byte, v mqtt.Version) []byte
},
) {
	w.t.Helper()
	_, err := w.conn.Write(packet.Append(nil, mqtt.V311))
	must(w.t, err)
}

// expect takes the next packet that is not a ping.
func (w *wire) expect(want mqtt.Type) mqtt.Frame {
	w.t.Helper()
	must(w.t, w.conn.SetReadDeadline(time.Now().Add(testbed.Patience)))
	for {
		f, err := w.frames.Next()
		if err != nil || f.Type != want && f.Type != mqtt.PINGREQ {
			w.t.Fatalf("got %v and %v, want %v", f.Type, err, want)
		}
		if f.Type == want {
			return f
		}
	}
}

// publish sends a message and takes its PUBACK or PUBREC.
func (w *wire) publish(p mqtt.Publish) {
	w.t.Helper()
	w.send(&p)
	w.expect(mqtt.FirstAnswer(p.QoS))
}

// tell publishes payloads at QoS 1.
func (w *wire) tell(topic string, payloads ...string) {
	w.t.Helper()
	for _, payload := range payloads {
		w.publish(packet(1, 1, topic, payload))
	}
}

func (w *wire) receive() (p mqtt.Publish) {
	w.t.Helper()
	must(w.t, p.Decode(w.expect(mqtt.PUBLISH), mqtt.V311))
	return p
}

func (w *wire) subscribe(filter string) {
	w.t.Helper()
	w.send(&mqtt.Subscribe{ID: 1, Subscriptions: []mqtt.Subscription{{Filter: filter, QoS: 1}}})
	w.expect(mqtt.SUBACK)
}

// grant answers a SUBSCRIBE with QoS 2.
func (w *wire) grant() {
	w.t.Helper()
	var s mqtt.Subscribe
	must(w.t, s.Decode(w.expect(mqtt.SUBSCRIBE), mqtt.V311))
	w.send(&mqtt.Suback{Type: mqtt.SUBACK, ID: s.ID, Reasons: []mqtt.Reason{2}})
}

func packet(id uint16, qos byte, topic, payload string) mqtt.Publish {
	return mqtt.Publish{ID: id, Message: message.Message{Topic: topic, Payload: []byte(payload), QoS: qos}}
}
