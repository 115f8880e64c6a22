package broker_test

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"sluice/internal/device"
	"sluice/internal/message"
	"sluice/internal/mqtt"
	"sluice/internal/mqtt/broker"
	"sluice/internal/storage/journal"
	"sluice/internal/storage/sqlite"
	"sluice/internal/testing/testbed"
	"sluice/internal/value"
)

// startWithDevices makes the users ana and bo, and ana's actuators fan and pump and sensor probe.
func startWithDevices(t testing.TB, text string) *bed {
	t.Helper()
	b := start(t, text)
	// The users are put into the store, since hashing their passwords is slow.
	must(t, b.store.Commit(t.Context(), func(tx *sqlite.Tx) error {
		_, err := tx.Exec("INSERT INTO device_users VALUES ('ana', '', 0), ('bo', '', 0)")
		return err
	}))
	b = b.restart()
	b.keys = map[string]string{}
	for name, kind := range map[string]string{"fan": device.Actuator, "pump": device.Actuator, "probe": device.Sensor} {
		access, err := b.devices.Add(t.Context(), device.Spec{Name: name, User: "ana", Kind: kind})
		must(t, err)
		b.keys[name] = access.Key
		t.Cleanup(func() {
			if seen := b.logs.String() + fmt.Sprint(b.Status()); strings.Contains(seen, access.Key) {
				t.Errorf("a key is shown:\n%s", seen)
			}
		})
	}
	return b
}

// keyed gives text with each KEY-name replaced by that device's key.
func (b *bed) keyed(text string) string {
	for name, key := range b.keys {
		text = strings.ReplaceAll(text, "KEY-"+name, key)
	}
	return text
}

func (b *bed) command(name, to string, ttl time.Duration) device.Command {
	b.t.Helper()
	c, err := b.devices.Commands.Send(b.t.Context(), name, "m1", value.String(to), ttl, "test")
	must(b.t, err)
	return c
}

// awaitState waits for a command to have exactly this state.
func (b *bed) awaitState(c device.Command, state string) {
	b.t.Helper()
	testbed.Eventually(b.t, "a command to be "+state, func() bool {
		now, err := b.devices.Commands.Await(b.t.Context(), c.Device, c.ID, state, 0)
		return err == nil && now.State == state
	})
}

func TestBoardsWithOneClientIDGetOnlyTheirOwnCommands(t *testing.T) {
	t.Parallel()
	b := startWithDevices(t, "")
	all := b.trigger("all", nil, "actuator/#", "publish/#")
	b.Subscribe([]journal.Subscription{all})
	heard, snoop := b.listen("#"), b.connect("ESP8266").subscribe("+/+/+", 1).subscribe("$share/g/actuator/#", 1)

	command := b.command("fan", "1", time.Hour)
	fan := b.connect("ESP8266", v311, as("ana", "")).subscribe(b.keyed("actuator/ana/KEY-fan"), 1)
	pump := b.connect("ESP8266", v311, as("ana", ""), resuming).subscribe(b.keyed("actuator/ana/KEY-pump"), 0)
	m := fan.peek()
	same(t, "command", summary([]message.Message{m.Message}), b.keyed("actuator/ana/KEY-fan=m1=1"))
	b.awaitState(command, device.Sent)
	fan.answer(mqtt.PUBACK, m.ID)
	b.awaitState(command, device.Delivered)
	b.command("pump", "late", time.Nanosecond)
	b.command("pump", "0", time.Hour)
	pump.receive("m1=0")

	fan.publish(retain(b.keyed("publish/ana/KEY-fan"), "m1=1"))
	same(t, "readings at PUBACK", b.rows("device_readings"), 1)
	same(t, "journal", summary(journaled(t, all)), "actuator/ana/fan=m1=1 actuator/ana/pump=m1=0 publish/ana/fan=m1=1")
	same(t, "retained, besides the listener's", b.Status().Retained, 1)

	snoop.ping()
	b.publish("last", "x", 0, false)
	same(t, "first heard", testbed.Receive(t, "a message", heard), "last=x")

	pump.write((&mqtt.Unsubscribe{ID: 2, Filters: []string{b.keyed("actuator/ana/KEY-pump")}}).Append(nil, pump.version))
	pump.expect(mqtt.UNSUBACK)
	b.command("pump", "1", time.Hour)
	pump.ping()
}

func TestDeviceTopicsAreForTheirBoardsAlone(t *testing.T) {
	t.Parallel()
	b := startWithDevices(t, "")
	board := b.connect(b.keyed("KEY-fan"), as("ana", ""), will(b.keyed("publish/ana/KEY-fan"), "m1=0", 0))
	for _, filter := range []string{
		"#", "plant/a", "actuator/ana/+", "actuator/ana/fan", "actuator/bo/KEY-fan", "actuator/ana/KEY-fan/#",
		"actuator/ana/KEY-probe", "publish/ana/KEY-fan", "$share/g/actuator/ana/KEY-fan",
	} {
		same(t, filter, board.ask(b.keyed(filter), 0), mqtt.NotAuthorized)
	}
	for _, topic := range []string{"plant/a", "actuator/ana/KEY-fan", "publish/ana/KEY-none", "publish/ana/fan"} {
		same(t, topic, board.publish(note(b.keyed(topic), "m1=1", 1)), mqtt.NotAuthorized)
	}
	same(t, "bad reading", board.publish(note(b.keyed("publish/ana/KEY-probe"), "7", 1)), mqtt.BadPayloadFormat)
	same(t, "another user's key", b.connect("x", as("bo", "")).ask(b.keyed("actuator/bo/KEY-fan"), 0), mqtt.NotAuthorized)

	other := b.connect(b.keyed("KEY-fan"))
	for _, topic := range []string{"actuator/ana/KEY-fan", "publish/ana/KEY-fan", "publish/ana/fan", "publish/mistyped/KEY-fan"} {
		same(t, topic, other.publish(note(b.keyed(topic), "m1=1", 1)), mqtt.NotAuthorized)
		same(t, topic, other.ask(b.keyed(topic), 0), mqtt.NotAuthorized)
	}
	same(t, "will", b.dial().hello("w", will(b.keyed("publish/ana/KEY-fan"), "m1=1", 0)), mqtt.NotAuthorized)
	same(t, "an ordinary topic", other.publish(note("publish/news/today", "x", 1)), mqtt.Success)
	same(t, "readings", b.rows("device_readings"), 0)
}

func TestAnOutputShowsOnlyWhatTheBoardHasTaken(t *testing.T) {
	t.Parallel()
	b := startWithDevices(t, "")
	expect := func(when, want string) {
		t.Helper()
		status, err := b.devices.Get(t.Context(), "fan")
		must(t, err)
		var got string
		for _, output := range status.Outputs {
			got += fmt.Sprintf("%s %s", output.Value.AppendJSON(nil), output.Basis)
		}
		same(t, when, got, want)
	}
	board := b.connect("", as("ana", "")).subscribe(b.keyed("actuator/ana/KEY-fan"), 0)
	expect("at first", "")
	b.awaitState(b.command("fan", "1", time.Hour), device.Sent)
	expect("at QoS 0, from a board that does not confirm", "1 sent")
	board.receive("m1=1")
	board.publish(note(b.keyed("publish/ana/KEY-fan"), "m1=1", 1))
	b.awaitState(b.command("fan", "0", time.Hour), device.Sent)
	expect("at QoS 0, from one that does", "1 reported")
	board.receive("m1=0")
	board.leave()

	off := b.command("fan", "0", time.Hour)
	b.awaitState(b.command("fan", "1", time.Millisecond), device.Expired)
	b.awaitState(off, device.Superseded)
	expect("after off and on while it is offline", "1 reported")

	board = b.connect("", as("ana", "")).subscribe(b.keyed("actuator/ana/KEY-fan"), 1)
	off = b.command("fan", "0", 2*time.Second)
	unanswered := board.peek()
	b.awaitState(off, device.Expired)
	expect("with no acknowledgement", "1 reported")
	board.answer(mqtt.PUBACK, unanswered.ID)
	b.awaitState(off, device.Delivered)
	expect("with a late one", "0 delivered")
}

func TestLocalUseOfDeviceTopics(t *testing.T) {
	t.Parallel()
	b := startWithDevices(t, "")
	all := b.trigger("all", nil, "#")
	b.Subscribe([]journal.Subscription{all})
	b.publish("publish/ana/probe", "m1=10", 1, false)
	same(t, "readings", b.rows("device_readings"), 1)
	b.publish("actuator/ana/fan", "m1=1", 1, false)
	same(t, "commands", b.rows("device_commands"), 1)
	b.publish(b.keyed("publish/ana/KEY-probe"), "m1=11", 0, false)
	same(t, "journal", summary(journaled(t, all)), "publish/ana/probe=m1=10 publish/ana/probe=m1=11")
	same(t, "refused", len(b.Publish(t.Context(), []message.Publication{{Topic: "actuator/ana/probe"}, {Topic: "actuator/bo/fan"}, {Topic: "publish/ana/probe"}}).Refused), 3)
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
