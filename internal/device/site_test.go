//go:build unix

package device_test

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	paho "github.com/eclipse/paho.mqtt.golang"

	"sluice/internal/device"
	"sluice/internal/engine"
	"sluice/internal/testing/testbed"
)

func TestMain(m *testing.M) { os.Exit(testbed.WithBinary(m)) }

// site is the real program with a broker, and the user ana.
type site struct {
	*testbed.Sluice
	t *testing.T
	// listen has the broker's addresses by scheme.
	listen   map[string]string
	password string
	certs    testbed.Certificates
}

func newSite(t *testing.T, config string) *site {
	t.Helper()
	certs := testbed.NewCertificates(t)
	s := &site{t: t, certs: certs, Sluice: testbed.StartSluice(t, fmt.Sprintf(`broker:
  listen: ["mqtt://127.0.0.1:0", "ws://127.0.0.1:0", "mqttsn://127.0.0.1:0", "http://127.0.0.1:0", "https://127.0.0.1:0"]
  tls: {cert: %q, key: %q}
`, certs.ServerCert, certs.ServerKey)+config)}
	s.password = strings.TrimSpace(s.Command("user", "add", "ana"))
	s.findListeners()
	return s
}

func (s *site) findListeners() {
	var status engine.Status
	s.Status(&status)
	s.listen = map[string]string{}
	for _, address := range status.Connections["local"].Broker.Listen {
		scheme, hostPort, _ := strings.Cut(address, "://")
		s.listen[scheme] = hostPort
	}
}

func (s *site) killAndStart() {
	s.Kill()
	s.Start()
	s.WaitReady()
	s.findListeners()
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func same[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

// run gives what a command prints with --json.
func run[T any](s *site, args ...string) (result T) {
	s.t.Helper()
	must(s.t, json.Unmarshal([]byte(s.Command(append(args, "--json")...)), &result))
	return result
}

func (s *site) add(name, kind string, flags ...string) device.Access {
	s.t.Helper()
	return run[device.Access](s, append([]string{"device", "add", name, "--user", "ana", "--kind", kind}, flags...)...)
}

// states lists a device's commands, oldest first.
func (s *site) states(name string) (list string) {
	s.t.Helper()
	for _, c := range run[[]device.Command](s, "command", "list", name) {
		list = fmt.Sprintf("%s=%s %s, %s", c.Module, c.Value, c.State, list)
	}
	return strings.TrimSuffix(list, ", ")
}

func (s *site) awaitStates(name, want string) {
	s.t.Helper()
	testbed.Eventually(s.t, want, func() bool { return s.states(name) == want })
}

// history lists a module's readings, newest first.
func (s *site) history(name, module string) string {
	s.t.Helper()
	var texts []string
	for _, r := range run[[]device.Record](s, "device", "history", name, module) {
		texts = append(texts, r.Text)
	}
	return strings.Join(texts, " ")
}

// awaitFile waits for a file to have that many lines, and gives it.
func (s *site) awaitFile(name string, lines int) (content string) {
	s.t.Helper()
	testbed.Eventually(s.t, fmt.Sprint(lines, " lines in ", name), func() bool {
		data, _ := os.ReadFile(filepath.Join(s.Dir, name))
		content = string(data)
		return strings.Count(content, "\n") >= lines
	})
	return content
}

// request gives the status and the body of an answer from the device API.
func (s *site) request(method, scheme, path, body string) string {
	s.t.Helper()
	request, err := http.NewRequestWithContext(s.t.Context(), method, scheme+"://"+s.listen[scheme]+path, strings.NewReader(body))
	must(s.t, err)
	response, err := (&http.Transport{TLSClientConfig: s.certs.Client, DisableKeepAlives: true}).RoundTrip(request)
	must(s.t, err)
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	must(s.t, err)
	return fmt.Sprint(response.StatusCode, " ", strings.TrimSpace(string(answer)))
}

func (s *site) get(path string) string {
	s.t.Helper()
	return s.request(http.MethodGet, "http", path, "")
}

// board is a Paho client with the client id that stock firmware has.
type board struct {
	paho.Client
	t    *testing.T
	got  chan string
	lost chan struct{}
}

func (s *site) dial(scheme, user, password string) (*board, error) {
	b := &board{t: s.t, got: make(chan string, 100), lost: make(chan struct{})}
	b.Client = paho.NewClient(paho.NewClientOptions().AddBroker(scheme + "://" + s.listen[scheme]).SetProtocolVersion(4).
		SetClientID("ESP8266Client").SetUsername(user).SetPassword(password).SetAutoReconnect(false).
		SetDefaultPublishHandler(func(_ paho.Client, m paho.Message) { b.got <- string(m.Payload()) }).
		SetConnectionLostHandler(func(paho.Client, error) { close(b.lost) }))
	s.t.Cleanup(func() { b.Disconnect(0) })
	return b, b.await(b.Connect())
}

func (s *site) connect(user string) *board {
	s.t.Helper()
	b, err := s.dial("mqtt", user, "")
	must(s.t, err)
	return b
}

func (b *board) await(token paho.Token) error {
	b.t.Helper()
	testbed.Receive(b.t, "the broker's answer", token.Done())
	return token.Error()
}

// admitted reports whether a subscription was granted.
func (b *board) admitted(filter string, qos byte) bool {
	b.t.Helper()
	token := b.Subscribe(filter, qos, nil)
	must(b.t, b.await(token))
	return slices.Collect(maps.Values(token.(*paho.SubscribeToken).Result()))[0] == qos
}

func (b *board) subscribe(filter string, qos byte) *board {
	b.t.Helper()
	same(b.t, "subscription granted", b.admitted(filter, qos), true)
	return b
}

func (b *board) publish(topic, payload string) {
	b.t.Helper()
	must(b.t, b.await(b.Publish(topic, 1, false, payload)))
}

func (b *board) expect(payloads ...string) {
	b.t.Helper()
	for _, want := range payloads {
		same(b.t, "message", testbed.Receive(b.t, want, b.got), want)
	}
}
