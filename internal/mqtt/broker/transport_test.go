package broker_test

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/coder/websocket"
	paho5 "github.com/eclipse/paho.golang/paho"
	paho3 "github.com/eclipse/paho.mqtt.golang"

	"sluice/internal/mqtt"
	"sluice/internal/testing/testbed"
)

func tlsSection(c testbed.Certificates, more string) string {
	return fmt.Sprintf("\ntls: {cert: '%s', key: '%s', %s}\n", c.ServerCert, c.ServerKey, more)
}

func (b *bed) dialTLS(config *tls.Config) (*peer, error) {
	conn, err := (&tls.Dialer{Config: config}).DialContext(b.t.Context(), "tcp", b.address(0))
	if err != nil {
		return nil, err
	}
	return over(b.t, conn), nil
}

func TestClientCertificates(t *testing.T) {
	t.Parallel()
	certs := testbed.NewCertificates(t)
	b := start(t, "listen: mqtts://127.0.0.1:0\nusers: {client: {certificate: true, publish: a}, other: {certificate: true}}"+tlsSection(certs, "ca: '"+certs.CA+"'"))
	p, err := b.dialTLS(certs.Client)
	must(t, err)
	same(t, "CONNACK", p.hello("p"), mqtt.Success)
	same(t, "the user's rules", p.publish(note("b", "", 1)), mqtt.NotAuthorized)

	p, err = b.dialTLS(certs.Client)
	must(t, err)
	same(t, "under another name", p.hello("q", as("other", "")), mqtt.BadCredentials)

	bare := certs.Client.Clone()
	bare.Certificates, bare.GetClientCertificate = nil, nil
	if p, err = b.dialTLS(bare); err == nil {
		p.closed()
	}
	testbed.Eventually(t, "the cause in the log", func() bool { return strings.Contains(b.logs.String(), "the TLS handshake failed") })
}

func TestARenewedCertificateIsUsedWithNoReload(t *testing.T) {
	t.Parallel()
	old, renewed := testbed.NewCertificates(t), testbed.NewCertificates(t)
	b := start(t, "listen: mqtts://127.0.0.1:0"+tlsSection(old, ""))
	must(t, os.Rename(renewed.ServerCert, old.ServerCert))
	p, err := b.dialTLS(old.Client)
	must(t, err)
	same(t, "halfway through a renewal", p.hello("p"), mqtt.Success)

	must(t, os.Rename(renewed.ServerKey, old.ServerKey))
	_, err = b.dialTLS(renewed.Client)
	must(t, err)
	p.ping()
}

func TestAWebSocketFromAnotherOriginMustSignIn(t *testing.T) {
	t.Parallel()
	open, closed := start(t, "listen: ws://127.0.0.1:0"), start(t, "listen: ws://127.0.0.1:0"+users)
	dial := func(b *bed, origin, host string) *peer {
		options := &websocket.DialOptions{Subprotocols: []string{"mqtt"}, Host: host, HTTPHeader: http.Header{}}
		if origin != "" {
			options.HTTPHeader.Set("Origin", origin)
		}
		ws, _, err := websocket.Dial(t.Context(), b.Addresses()[0]+"/mqtt", options) //nolint:bodyclose // The library owns it.
		must(t, err)
		p := over(t, websocket.NetConn(context.Background(), ws, websocket.MessageBinary))
		t.Cleanup(func() { _ = ws.CloseNow() })
		return p
	}
	for _, row := range []struct {
		origin, host string
		want         mqtt.Reason
	}{
		{"", "", mqtt.Success},
		{"http://" + open.address(0), "", mqtt.Success},
		{"https://page.example", "", mqtt.NotAuthorized},
		{"http://127.0.0.1:1", "", mqtt.NotAuthorized},
		{"null", "", mqtt.NotAuthorized},
		{"http://rebound.example", "rebound.example", mqtt.NotAuthorized},
	} {
		same(t, row.origin, dial(open, row.origin, row.host).hello(""), row.want)
	}
	same(t, "with a password", dial(closed, "https://page.example", "").hello("", asAdmin), mqtt.Success)
}

func TestStoppingClosesAWebSocketThatIsNotReading(t *testing.T) {
	t.Parallel()
	b := start(t, "listen: ws://127.0.0.1:0")
	ws, _, err := websocket.Dial(t.Context(), b.Addresses()[0], nil) //nolint:bodyclose // The library owns it.
	must(t, err)
	p := over(t, websocket.NetConn(context.Background(), ws, websocket.MessageBinary))
	same(t, "CONNACK", p.hello("p"), mqtt.Success)
	b.stop()
	same(t, "reason", p.closed(), mqtt.ServerShuttingDown)
}

func TestPahoBeforeMQTT5(t *testing.T) {
	t.Parallel()
	certs := testbed.NewCertificates(t)
	b := start(t, "listen: ['mqtt://127.0.0.1:0', 'mqtts://127.0.0.1:0', 'ws://127.0.0.1:0', 'wss://127.0.0.1:0']"+tlsSection(certs, ""))
	wait := func(token paho3.Token) {
		t.Helper()
		testbed.Receive(t, "Paho", token.Done())
		must(t, token.Error())
	}
	for _, url := range b.Addresses() {
		for _, version := range []uint{3, 4} {
			client := paho3.NewClient(paho3.NewClientOptions().AddBroker(url).SetClientID("paho").SetProtocolVersion(version).SetTLSConfig(certs.Client))
			wait(client.Connect())
			got := make(chan paho3.Message, 1)
			wait(client.Subscribe("a/+", 2, func(_ paho3.Client, m paho3.Message) { got <- m }))
			for qos := range byte(3) {
				payload := strings.Repeat(url, 5000)
				wait(client.Publish("a/b", qos, false, payload))
				m := testbed.Receive(t, "the message", got)
				same(t, url, m.Qos() == qos && string(m.Payload()) == payload, true)
			}
			client.Disconnect(uint(testbed.Patience.Milliseconds()))
		}
	}
}

func TestPahoMQTT5(t *testing.T) {
	t.Parallel()
	b, got := start(t, ""), make(chan *paho5.Publish, 1)
	conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", b.address(0))
	must(t, err)
	client := paho5.NewClient(paho5.ClientConfig{Conn: conn, OnPublishReceived: []func(paho5.PublishReceived) (bool, error){
		func(r paho5.PublishReceived) (bool, error) { got <- r.Packet; return true, nil },
	}})
	_, err = client.Connect(t.Context(), &paho5.Connect{CleanStart: true, KeepAlive: 60})
	must(t, err)
	_, err = client.Subscribe(t.Context(), &paho5.Subscribe{Subscriptions: []paho5.SubscribeOptions{{Topic: "a", QoS: 2}}})
	must(t, err)
	for qos := range byte(3) {
		_, err = client.Publish(t.Context(), &paho5.Publish{Topic: "a", QoS: qos, Properties: &paho5.PublishProperties{
			ResponseTopic: "reply", User: paho5.UserProperties{{Key: "k", Value: "v"}},
		}})
		must(t, err)
		m := testbed.Receive(t, "the message", got)
		same(t, "message", fmt.Sprintln(m.QoS, m.Properties.ResponseTopic, m.Properties.User.Get("k")), fmt.Sprintln(qos, "reply", "v"))
	}
	must(t, client.Disconnect(&paho5.Disconnect{}))
}

func TestMosquittoClients(t *testing.T) {
	t.Parallel()
	pub, sub := testbed.Program(t, "mosquitto_pub"), testbed.Program(t, "mosquitto_sub")
	b := start(t, users)
	host, port, _ := net.SplitHostPort(b.address(0))
	for _, version := range []string{"mqttv31", "mqttv311", "mqttv5"} {
		run := func(program string, args ...string) string {
			ctx, cancel := context.WithTimeout(t.Context(), testbed.Patience)
			defer cancel()
			args = append(args, "-h", host, "-p", port, "-V", version, "-u", "admin", "-P", "admin-secret", "-t", version)
			out, err := exec.CommandContext(ctx, program, args...).CombinedOutput()
			if err != nil {
				t.Fatalf("%s %v: %v\n%s", program, args, err, out)
			}
			return string(out)
		}
		run(sub, "-i", version, "-c", "-q", "2", "-E")
		run(pub, "-q", "1", "-m", "one")
		run(pub, "-q", "2", "-m", "two")
		same(t, version, run(sub, "-i", version, "-c", "-q", "2", "-C", "2"), "one\ntwo\n")
	}
}
