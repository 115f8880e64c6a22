package connection

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"

	"sluice/internal/message"
	"sluice/internal/mqtt"
	"sluice/internal/setting"
	"sluice/internal/storage/journal"
	"sluice/internal/testing/testbed"
)

func TestURLs(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]string{
		"tcp://Host":                 "mqtt://host:1883",
		"SSL://host/":                "mqtts://host:8883",
		" mqtt://[::1]:99 ":          "mqtt://[::1]:99",
		"ws://host":                  "ws://host:80/mqtt",
		"wss://u:p@host/x?token=1":   "wss://host:443/x?token=1",
		"mqtts://me:p%2Fw@d@host:1/": "mqtts://host:1",
	} {
		if a, err := parseAddress(text); err != nil || a.String()+a.resource != want {
			t.Errorf("%q: got %v%s, %v", text, a, a.resource, err)
		}
	}
}

func TestConfigMistakes(t *testing.T) {
	t.Parallel()
	for yaml, want := range map[string]string{
		"url: host:1883":                               "no scheme",
		"url: http://host":                             "use mqtt://",
		"url: mqtt://host:70000":                       "port",
		"url: mqtt://:1883":                            "no host",
		"url: mqtt://host/a/b":                         "topic",
		"url: []":                                      "url",
		"url: mqtt://me:hunter2/x@host":                "%2F",
		"url: mqtt://me:12/hunter2@host":               "%2F",
		"url: 'mqtt://me:hunter2#x@host'":              "%23",
		"{url: 'mqtt://me:hunter2@host', password: b}": "keep one",
		"{url: 'mqtt://host', tls: {}}":                "not encrypted",
		"{url: 'mqtt://host', password: hunter2}":      "add username",
		"{url: 'mqtt://h', username: a, password: b, password_file: c}": "keep one",
		"url: mqtt://host\nclient_id: |\n  a\n":                         "U+000A",
	} {
		if _, err := check(t.TempDir(), yaml); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v, want %q", yaml, err, want)
		}
	}
	k := setting.NewChecker("")
	must(check("", "{url: 'mqtt://host', version: 3.1}")).CheckQoS(k, 2, setting.Pos{})
	says(t, k.Err(), "qos: 1")
}

func TestSameBroker(t *testing.T) {
	t.Parallel()
	local := must(check("", "url: ['mqtt://a', 'mqtt://localhost']"))
	if !local.SameBroker(must(check("", "url: tcp://127.0.0.1:1883"))) || local.SameBroker(must(check("", "url: mqtt://a:1884"))) {
		t.Fatal("a broker is its host and port")
	}
}

func TestAutoFallsBack(t *testing.T) {
	t.Parallel()
	for name, answer := range map[string][]byte{"old refusal": {0x20, 2, 0, 1}, "new refusal": {0x20, 3, 0, 0x84, 0}, "hang-up": nil} {
		t.Run(name, func(t *testing.T) {
			b, p := newBed(t), newPeer(t)
			c, _ := b.run(p.url, Options{Publishes: true})
			first := p.accept()
			first.write(answer)
			first.hangUp()
			second := p.welcome(false)
			b.up(c)
			equal(t, []string{first.v.String(), second.v.String(), c.Status().Version}, []string{"5", "3.1.1", "3.1.1"})
			second.hangUp()
		})
	}
}

func TestBrokerThatIsDownAtFirst(t *testing.T) {
	b, m := newBed(t), testbed.StartMosquitto(t)
	m.Stop()
	hot := b.trigger("hot", 1, "a")
	c, _ := b.run("url: "+m.URL, Options{Publishes: true}, hot)
	b.fails(c, m.URL, "refused", "check that the broker is running")
	testbed.Eventually(t, "every session's first try", func() bool {
		return !slices.ContainsFunc(c.sessions(), func(s *session) bool {
			s.mu.Lock()
			defer s.mu.Unlock()
			return errors.Is(s.problem, errStarting)
		})
	})
	failed(t, b.publish(c, calls("a", 1, "x")), 0, message.IsOutage, "refused")
	says(t, c.Listen(t.Context(), "a", 0, nil), "refused")
	says(t, c.Ready(t.Context()), "refused")
	testbed.Eventually(t, "the trigger to say why", func() bool { return strings.Contains(hot.Journal.Source().Error, "refused") })
	m.Start()
	b.ready(hot)
	b.up(c)
}

// No name is looked up, since tests stay on loopback.
func TestNameThatDoesNotResolve(t *testing.T) {
	t.Parallel()
	err := &net.OpError{Op: "dial", Err: &net.DNSError{Name: "broker.example", IsNotFound: true}}
	says(t, explainConnect(err, address{host: "broker.example"}, nil), "broker.example does not resolve")
}

func TestURLListIsTriedInTurn(t *testing.T) {
	b, first, second := newBed(t), newPeer(t), newPeer(t)
	c, _ := b.run(fmt.Sprintf("url: ['mqtt://%s', 'mqtt://%s']", first.addr, second.addr), Options{Publishes: true})
	first.accept().send(&mqtt.Connack{Reason: mqtt.ServerBusy})
	v := second.welcome(false)
	b.up(c)
	says(t, c.Status().URL, second.addr)
	v.hangUp()
	second.accept().send(&mqtt.Connack{Reason: mqtt.Banned}) // It has the session, so it comes first.
	first.accept().send(&mqtt.Connack{Reason: mqtt.ServerMoved, Props: mqtt.Properties(nil).AddText(mqtt.ServerReference, "elsewhere")})
	b.fails(c, "banned", "elsewhere", "change the url")
}

func TestClashOfClientIDs(t *testing.T) {
	eachVersion(t, func(t *testing.T, version string) {
		b, p := newBed(t), newPeer(t)
		c, _ := b.run(p.url+version, Options{Publishes: true})
		var kicked time.Time
		for i := range 6 {
			v := p.welcome(true)
			if waited := time.Since(kicked); i == 5 && waited < 8*firstPause {
				t.Fatalf("it came back after %v", waited)
			}
			b.up(c)
			if kicked = time.Now(); v.v == mqtt.V5 {
				v.send(&mqtt.Disconnect{Reason: mqtt.SessionTakenOver})
			}
			v.hangUp()
		}
		b.fails(c, `another client may be using the client id "edge"`)
		if lines := strings.Count(b.logs.String(), "\n"); lines > 5 {
			t.Fatalf("%d lines are logged", lines)
		}
	})
}

func TestPasswordFileIsReadAtEachConnect(t *testing.T) {
	eachVersion(t, func(t *testing.T, version string) {
		b, p := newBed(t), newPeer(t)
		file := filepath.Join(t.TempDir(), "token")
		write := func(text string) {
			if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		write("expired-secret\r\n")
		c, _ := b.run(p.url+version+"\nusername: me\npassword_file: '"+file+"'", Options{Publishes: true})
		for i := range 3 {
			v := p.accept()
			if equal(t, []string{v.hello.Username, v.hello.Password}, []string{"me", "expired-secret"}); i == 2 {
				b.fails(c, "bad user name or password", "check the username and password")
				write("fresh-secret\n")
			}
			v.send(&mqtt.Connack{Reason: mqtt.BadCredentials})
		}
		v := p.welcome(false)
		equal(t, []string{v.hello.Password}, []string{"fresh-secret"})
		if b.up(c); strings.Count(b.logs.String(), "bad user name") != 1 || strings.Contains(b.logs.String(), "-secret") {
			t.Fatal("the refusal must be logged once, without the password")
		}
		v.hangUp()
	})
}

func TestSecretsInURLsStayOutOfErrors(t *testing.T) {
	b, p := newBed(t), newPeer(t)
	web := httptest.NewServer(http.NotFoundHandler())
	defer web.Close()
	config := fmt.Sprintf("url: ['mqtt://me:hunter2%%2F@%s', 'ws://me:hunter2@%s/x?sig=hunter2', 'ws://%s/?sig=hunter2']",
		p.addr, web.Listener.Addr(), p.addr)
	c, _ := b.run(config, Options{Publishes: true})
	v := p.accept()
	equal(t, []string{v.hello.Username, v.hello.Password}, []string{"me", "hunter2/"})
	v.send(&mqtt.Connack{Reason: mqtt.NotAuthorized})
	_ = testbed.Receive(t, "the WebSocket", p.conns).Close()
	b.fails(c, "not authorized", "HTTP 404", "ws://"+p.addr)
	if all := fmt.Sprint(c.Status(), b.logs.String()); strings.Contains(all, "hunter2") {
		t.Fatal(all)
	}
}

func TestServerNameAndALPN(t *testing.T) {
	b, certs := newBed(t), testbed.NewCertificates(t)
	certs.Server.NextProtos = []string{"x-amzn-mqtt-ca"}
	p := newPeer(t, certs.Server)
	url := strings.Replace(p.addr, "127.0.0.1", "url: mqtts://localhost", 1)
	b.run(url+fmt.Sprintf("\ntls: {ca: '%s', alpn: x-amzn-mqtt-ca}", certs.CA), Options{Publishes: true})
	v := p.accept()
	state := v.conn.(*tls.Conn).ConnectionState()
	equal(t, []string{state.ServerName, state.NegotiatedProtocol}, []string{"localhost", "x-amzn-mqtt-ca"})
}

func TestTLSWithMosquitto(t *testing.T) {
	t.Parallel()
	certs := testbed.NewCertificates(t)
	m := testbed.StartMosquitto(t, "cafile "+certs.CA, "certfile "+certs.ServerCert, "keyfile "+certs.ServerKey, "require_certificate true")
	open := testbed.StartMosquitto(t)
	secure := "url: mqtts://" + m.Addr + "\ntls: "
	for config, want := range map[string]string{
		secure + fmt.Sprintf("{ca: '%s', cert: '%s', key: '%s'}", certs.CA, certs.ClientCert, certs.ClientKey): "",
		secure + "{}": "tls.ca",
		secure + fmt.Sprintf("{ca: '%s'}", certs.CA):                             "tls.cert",
		secure + fmt.Sprintf("{ca: '%s', server_name: other.example}", certs.CA): "tls.server_name",
		secure + "{ca: missing.pem}":                                             "missing.pem",
		"url: " + m.URL:                                                          "port for mqtt://",
		"url: mqtts://" + open.Addr:                                              "port for mqtts://",
	} {
		t.Run(want, func(t *testing.T) {
			b := newBed(t)
			hot := b.trigger("hot", 1, "a")
			c, _ := b.run(config, Options{Publishes: true}, hot)
			if want != "" {
				b.fails(c, want)
				return
			}
			b.ready(hot)
			b.up(c)
			delivered(t, b.publish(c, calls("a", 1, numbers(50)...)), 50)
			b.has(hot, numbers(50)...)
		})
	}
}

// Not every build of Mosquitto has WebSockets, so a relay stands before it.
func TestSecureWebSocket(t *testing.T) {
	b, m, certs := newBed(t), testbed.StartMosquitto(t), testbed.NewCertificates(t)
	web := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		socket, err := websocket.Accept(w, r, &websocket.AcceptOptions{Subprotocols: []string{"mqtt"}})
		if err != nil || r.URL.Path != "/mqtt" || socket.Subprotocol() != "mqtt" {
			t.Errorf("%s: %v", r.URL, err)
			return
		}
		near, far := websocket.NetConn(r.Context(), socket, websocket.MessageBinary), must(net.Dial("tcp", m.Addr))
		go func() {
			_, _ = io.Copy(far, near)
			_ = far.Close()
		}()
		_, _ = io.Copy(near, far)
		_ = socket.CloseNow()
	}))
	web.TLS = certs.Server
	web.StartTLS()
	t.Cleanup(web.Close)
	hot := b.trigger("hot", 1, "a")
	c, _ := b.run(fmt.Sprintf("url: wss://%s\ntls: {ca: '%s'}", web.Listener.Addr(), certs.CA), Options{Publishes: true}, hot)
	b.ready(hot)
	b.up(c)
	want := append(numbers(50), strings.Repeat("x", 200_000))
	delivered(t, b.publish(c, calls("a", 1, want...)), len(want))
	b.has(hot, want...)
}

func TestWrongSchemeIsNamed(t *testing.T) {
	b, m, web := newBed(t), testbed.StartMosquitto(t), httptest.NewServer(http.NotFoundHandler())
	t.Cleanup(web.Close)
	for url, words := range map[string]string{
		"wss://" + web.Listener.Addr().String(): "does not speak TLS",
		"mqtts://" + m.Addr:                     "before MQTT began",
	} {
		c, stop := b.run("url: "+url, Options{Publishes: true})
		b.fails(c, words)
		stop()
	}
}

func TestDisabledAndUnusedConnections(t *testing.T) {
	b, p := newBed(t), newPeer(t)
	hot := b.trigger("hot", 1, "a")
	disabled, _ := b.run(p.url+"\nenabled: false", Options{Publishes: true}, hot)
	b.fails(disabled, "enabled: true")
	says(t, hot.Journal.Source().Error, "disabled")
	failed(t, b.publish(disabled, calls("a", 0, "x")), 0, message.IsOutage, "disabled")
	unused, stop := b.run(p.url, Options{})
	if stop(); !unused.Status().State || len(p.conns) > 0 {
		t.Fatalf("got %+v and %d links", unused.Status(), len(p.conns))
	}
}

func TestNewSessionIsNoFailureUntilItHasFailed(t *testing.T) {
	b, p := newBed(t), newPeer(t)
	hot, cold := b.trigger("hot", 1, "a"), b.trigger("cold", 1, "b")
	c, _ := b.run(p.url+"\nversion: 5", Options{}, hot)
	b.fails(c, "not connected yet")
	p.welcome(false).grant()
	b.ready(hot)
	c.Subscribe([]journal.Subscription{hot, cold})
	second := p.accept()
	if s := c.Status(); !s.State || s.Sessions != 2 || s.Connected != 1 {
		t.Fatalf("got %+v", s)
	}
	second.hangUp()
	testbed.Eventually(t, "the failure", func() bool { return !c.Status().State })
}

func TestStopWithAFullBacklogAcknowledgesNothing(t *testing.T) {
	b, p := newBed(t), newPeer(t)
	hot := b.trigger("hot", 1, "a")
	_, stop := b.run(p.url, Options{}, hot)
	v := p.welcome(false)
	s := v.subscription()
	b.full.Store(true)
	v.send(msg(1, 1, "a", "waits"), suback(s.ID, 1))
	b.ready(hot)
	stop()
	for f, err := v.next(testbed.Patience); err == nil; f, err = v.next(testbed.Patience) {
		if f.Type != mqtt.DISCONNECT {
			t.Fatalf("got %v", f.Type)
		}
	}
	equal(t, payloads(hot), nil)
}

func TestAStopLetsTheBrokerFinishResumingTheSession(t *testing.T) {
	b, p := newBed(t), newPeer(t)
	_, stop := b.run(p.url, Options{}, b.trigger("hot", 2, "a"))
	v := p.accept()
	go stop()
	if _, err := v.next(50 * time.Millisecond); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatalf("before the CONNACK: %v", err)
	}
	v.send(&mqtt.Connack{SessionPresent: true})
	for f, err := v.next(testbed.Patience); f.Type != mqtt.DISCONNECT; f, err = v.next(testbed.Patience) {
		v.ok(err)
	}
	v.hangUp()
}
