package broker_test

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"sluice/internal/message"
	"sluice/internal/mqtt"
	"sluice/internal/mqtt/broker"
	"sluice/internal/storage/journal"
	"sluice/internal/storage/sqlite"
	"sluice/internal/testing/testbed"
)

func device(name string) broker.Device {
	return broker.Device{Name: name, User: "ana", Actuator: name != "probe"}
}

// registry has the devices fan, pump and probe, each with the key KEY-name.
type registry struct {
	withdrawn sync.Map
	events    chan string
}

func (*registry) HasUser(name string) bool { return name == "ana" || name == "bo" }

func (*registry) PasswordHash(string) string { return "" }

func (*registry) Hide(text string) string { return strings.ReplaceAll(text, "KEY-", "") }

func (*registry) ByName(name string) (broker.Device, bool) {
	return device(name), name == "fan" || name == "pump" || name == "probe"
}

func (r *registry) ByKey(key string) (broker.Device, bool) {
	name, isKey := strings.CutPrefix(key, "KEY-")
	_, withdrawn := r.withdrawn.Load(name)
	d, ok := r.ByName(name)
	return d, ok && isKey && !withdrawn
}

func (r *registry) Reading(d broker.Device, payload []byte) (broker.Effect, error) {
	if !strings.Contains(string(payload), "=") {
		return broker.Effect{}, errors.New("write m1=value")
	}
	return broker.Effect{Store: func(tx *sqlite.Tx) error {
		_, err := tx.Exec("INSERT INTO readings VALUES (?, ?)", d.Name, payload)
		return err
	}}, nil
}

func (r *registry) Command(d broker.Device, payload []byte) (broker.Effect, error) {
	return broker.Effect{Done: func() { r.events <- fmt.Sprintf("%s is told %s", d.Name, payload) }}, nil
}

func (r *registry) Notice(d broker.Device, e broker.Event) {
	r.events <- d.Name + [...]string{broker.Joined: " joined", broker.Subscribed: " subscribed", broker.Left: " left"}[e]
}

func (r *registry) expect(t testing.TB, events ...string) {
	t.Helper()
	for _, event := range events {
		same(t, "event", testbed.Receive(t, event, r.events), event)
	}
}

func startWithDevices(t testing.TB, text string) (*bed, *registry) {
	t.Helper()
	r := &registry{events: make(chan string, 64)}
	b := start(t, text, func(o *broker.Options) { o.Devices = r })
	must(t, b.store.Commit(t.Context(), func(tx *sqlite.Tx) error {
		_, err := tx.Exec("CREATE TABLE readings (device, payload)")
		return err
	}))
	t.Cleanup(func() {
		if seen := b.logs.String() + fmt.Sprint(b.Status()); strings.Contains(seen, "KEY-") {
			t.Errorf("a key is shown:\n%s", seen)
		}
	})
	return b, r
}

func TestBoardsWithOneClientIDGetOnlyTheirOwnCommands(t *testing.T) {
	t.Parallel()
	b, r := startWithDevices(t, "")
	all := b.trigger("all", nil, "actuator/#", "publish/#")
	b.Subscribe([]journal.Subscription{all})
	heard, snoop := b.listen("#"), b.connect("ESP8266").subscribe("+/+/+", 1).subscribe("$share/g/actuator/#", 1)

	same(t, "boards before any subscribes", b.Send(device("fan"), broker.Command{}), 0)
	fan := b.connect("ESP8266", v311, as("ana", "")).subscribe("actuator/ana/KEY-fan", 1)
	r.expect(t, "fan joined", "fan subscribed")
	pump := b.connect("ESP8266", v311, as("ana", ""), resuming).subscribe("actuator/ana/KEY-pump", 0)
	r.expect(t, "pump joined", "pump subscribed")

	tell := func(event string) func() { return func() { r.events <- event } }
	same(t, "boards", b.Send(device("fan"), broker.Command{Payload: []byte("m1=1"), Sent: func(bool) { tell("sent")() }, Delivered: tell("delivered")}), 1)
	m := fan.peek()
	same(t, "command", summary([]message.Message{m.Message}), "actuator/ana/KEY-fan=m1=1")
	r.expect(t, "sent")
	fan.answer(mqtt.PUBACK, m.ID)
	r.expect(t, "delivered")
	b.Send(device("pump"), broker.Command{Payload: []byte("m1=late"), Expires: time.Now().Add(-time.Second)})
	b.Send(device("pump"), broker.Command{Payload: []byte("m1=0")})
	pump.receive("m1=0")

	fan.publish(retain("publish/ana/KEY-fan", "m1=1"))
	same(t, "readings at PUBACK", b.rows("readings"), 1)
	same(t, "journal", summary(journaled(t, all)), "actuator/ana/fan=m1=1 actuator/ana/pump=m1=late actuator/ana/pump=m1=0 publish/ana/fan=m1=1")
	same(t, "retained, besides the listener's", b.Status().Retained, 1)

	snoop.ping()
	b.publish("last", "x", 0, false)
	same(t, "first heard", testbed.Receive(t, "a message", heard), "last=x")
	pump.leave()
	r.expect(t, "pump left")
}

func TestDeviceTopicsAreForTheirBoardsAlone(t *testing.T) {
	t.Parallel()
	b, _ := startWithDevices(t, "")
	board := b.connect("KEY-fan", as("ana", ""), will("publish/ana/KEY-fan", "m1=0", 0))
	for _, filter := range []string{
		"#", "plant/a", "actuator/ana/+", "actuator/ana/fan", "actuator/bo/KEY-fan", "actuator/ana/KEY-fan/#",
		"actuator/ana/KEY-probe", "publish/ana/KEY-fan", "$share/g/actuator/ana/KEY-fan",
	} {
		same(t, filter, board.ask(filter, 0), mqtt.NotAuthorized)
	}
	for _, topic := range []string{"plant/a", "actuator/ana/KEY-fan", "publish/ana/KEY-none", "publish/ana/fan"} {
		same(t, topic, board.publish(note(topic, "m1=1", 1)), mqtt.NotAuthorized)
	}
	same(t, "bad reading", board.publish(note("publish/ana/KEY-probe", "7", 1)), mqtt.BadPayloadFormat)
	same(t, "another user's key", b.connect("x", as("bo", "")).ask("actuator/bo/KEY-fan", 0), mqtt.NotAuthorized)

	other := b.connect("KEY-fan")
	for _, topic := range []string{"actuator/ana/KEY-fan", "publish/ana/KEY-fan", "publish/ana/fan", "publish/mistyped/KEY-fan"} {
		same(t, topic, other.publish(note(topic, "m1=1", 1)), mqtt.NotAuthorized)
		same(t, topic, other.ask(topic, 0), mqtt.NotAuthorized)
	}
	same(t, "will", b.dial().hello("w", will("publish/ana/KEY-fan", "m1=1", 0)), mqtt.NotAuthorized)
	same(t, "an ordinary topic", other.publish(note("publish/news/today", "x", 1)), mqtt.Success)
	same(t, "readings", b.rows("readings"), 0)
}

func TestCutOff(t *testing.T) {
	t.Parallel()
	b, r := startWithDevices(t, "")
	board := b.connect("", as("ana", "")).subscribe("actuator/ana/KEY-fan", 0)
	r.expect(t, "fan joined", "fan subscribed")
	r.withdrawn.Store("fan", true)
	b.CutOff("fan")
	same(t, "boards", b.Send(device("fan"), broker.Command{}), 0)
	same(t, "reason", board.closed(), mqtt.NotAuthorized)
	r.expect(t, "fan left")
	same(t, "old key", b.connect("", as("ana", "")).ask("actuator/ana/KEY-fan", 0), mqtt.NotAuthorized)
}

func TestLocalUseOfDeviceTopics(t *testing.T) {
	t.Parallel()
	b, r := startWithDevices(t, "")
	all := b.trigger("all", nil, "#")
	b.Subscribe([]journal.Subscription{all})
	must(t, b.Inject(t.Context(), device("probe"), []byte("m1=10")))
	same(t, "readings", b.rows("readings"), 1)
	same(t, "bad reading", message.Sort(b.Inject(t.Context(), device("probe"), nil)).Severity, message.IsRejection)
	b.publish("actuator/ana/fan", "m1=1", 1, false)
	r.expect(t, "fan is told m1=1")
	b.publish("publish/ana/KEY-probe", "m1=11", 0, false)
	same(t, "journal", summary(journaled(t, all)), "publish/ana/probe=m1=10 publish/ana/probe=m1=11")
	same(t, "refused", len(b.Publish(t.Context(), []message.Publication{{Topic: "actuator/ana/probe"}, {Topic: "actuator/bo/fan"}}).Refused), 2)
}

func TestHTTPListenersServeTheHandler(t *testing.T) {
	t.Parallel()
	certs := testbed.NewCertificates(t)
	b := start(t, fmt.Sprintf("listen: ['http://127.0.0.1:0', 'https://127.0.0.1:0']\ntls: {cert: '%s', key: '%s'}", certs.ServerCert, certs.ServerKey),
		func(o *broker.Options) {
			o.HTTP = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { _, _ = fmt.Fprint(w, r.TLS != nil) })
		})
	client := http.Client{Transport: &http.Transport{TLSClientConfig: certs.Client, DisableKeepAlives: true}}
	for i, url := range b.Addresses() {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url+"/write", nil)
		must(t, err)
		response, err := client.Do(request)
		must(t, err)
		body, err := io.ReadAll(response.Body)
		must(t, errors.Join(err, response.Body.Close()))
		same(t, url, string(body), fmt.Sprint(i == 1))
	}
}
