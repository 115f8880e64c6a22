//go:build linux

package campaign_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"sluice/internal/mqtt"
	"sluice/internal/storage/sqlite"
	"sluice/internal/testing/testbed"
)

var update = flag.Bool("update", false, "write the fixture of the present store format anew")

// drawn is what was drawn at random as a fixture was written.
type drawn struct {
	ClientID, Password, SensorTopic string
	// PacketID is that of the bridge's message, which the broker has not answered.
	PacketID uint16
}

// TestAStoreOfEveryFormatOpensWhole runs Sluice on a store that an earlier build
// wrote with work of every kind half done, and sees each piece finished.
func TestAStoreOfEveryFormatOpensWhole(t *testing.T) {
	t.Parallel()
	var far *net.TCPListener
	testbed.Eventually(t, "the address in fixture.yaml to be free", func() bool {
		far, _ = net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 83, 0, 1), Port: 21883})
		return far != nil
	})
	defer far.Close()
	for format := 1; format <= sqlite.Format; format++ {
		name := fmt.Sprintf("testdata/format%d", format)
		if *update && format == sqlite.Format {
			writeFixture(t, far, name)
		}
		t.Run(filepath.Base(name), func(t *testing.T) { openFixture(t, far, name) })
	}
}

func fixtureSite(t *testing.T) (*testbed.Sluice, *endpoint) {
	t.Helper()
	s, hook := testbed.NewSluice(t, read(t, "testdata/fixture.yaml")), startEndpoint(t, "127.0.0.1:0")
	s.Env = []string{"HOOK=" + hook.url}
	return s, hook
}

func board() mqtt.Connect {
	return mqtt.Connect{ClientID: "board", Clean: true, HasUsername: true, Username: "ann"}
}

func writeFixture(t *testing.T, far *net.TCPListener, name string) {
	t.Helper()
	s, hook := fixtureSite(t)
	hook.down.Store(true)
	s.Start()
	var d drawn
	broker, clientID := welcome(t, far, false)
	broker.grant()
	broker.publish(packet(7, 2, "relayed", "over"))
	d.ClientID, d.PacketID = clientID, broker.receive().ID
	s.WaitReady()

	s.Command("trigger", "suspend", "held")
	away, _ := dial(t, s, mqtt.Connect{ClientID: "away"})
	away.subscribe("news")
	must(t, away.conn.Close())
	sender, _ := dial(t, s, mqtt.Connect{ClientID: "sender"})
	sender.tell("held", "1", "2")
	sender.tell("waiting", "3")
	sender.publish(packet(9, 2, "waiting", "4"))
	sender.tell("summed", "10", "20")
	sender.tell("changed", "5")
	sender.tell("unique", "7")
	sender.tell("strict", "eight")
	sender.tell("level", "2.5")
	sender.tell("news", "queued")
	retained := packet(1, 1, "state", "retained")
	retained.Retained = true
	sender.publish(retained)

	d.Password = decoded[struct{ Password string }](t, s.Command("user", "add", "ann", "--json")).Password
	d.SensorTopic = decoded[struct{ Topic string }](t, s.Command("device", "add", "probe", "--user", "ann", "--kind", "sensor", "--json")).Topic
	s.Command("device", "add", "fan", "--user", "ann", "--kind", "actuator")
	s.Command("command", "send", "fan", "m1=on")
	sensor, _ := dial(t, s, board())
	sensor.tell(d.SensorTopic, "m1=11", "m1=12")

	testbed.Eventually(t, "the triggers to do what they can", func() bool {
		all := status(s)
		return all.Services["hook"].Pending == 4 && all.Triggers["summed"].Buffered == 2 && all.Triggers["strict"].Dead == 1 &&
			all.Triggers["level"].Services["setter"].Delivered+all.Services["archive"].Delivered == 2
	})
	// A stop leaves the whole store in one file.
	s.Stop()
	note, err := json.MarshalIndent(d, "", "\t")
	must(t, err)
	must(t, os.WriteFile(name+".json", append(note, '\n'), 0o600))
	must(t, os.WriteFile(name+".db", []byte(read(t, filepath.Join(s.Data, sqlite.File))), 0o600))
}

func openFixture(t *testing.T, far *net.TCPListener, name string) {
	t.Helper()
	s, hook := fixtureSite(t)
	d := decoded[drawn](t, read(t, name+".json"))
	must(t, os.Mkdir(s.Data, 0o700))
	must(t, os.WriteFile(filepath.Join(s.Data, sqlite.File), []byte(read(t, name+".db")), 0o600))
	s.Start()
	s.URL()
	resumeOutside(t, s, far, d)
	resumeClients(t, s)
	resumeDevices(t, s, d)

	if held := status(s).Triggers["held"]; held.Mode != "suspended" || held.Backlog != 2 {
		t.Errorf("the suspended trigger is %+v", held)
	}
	s.Command("trigger", "resume", "held")
	shows(t, s.Command("point", "get", "level", "--json"), "2.5", "stale")
	shows(t, s.Command("dead", "show", "--all"), "strict", "eight")
	client, _ := dial(t, s, mqtt.Connect{ClientID: "new", Clean: true})
	client.tell("summed", "30")
	client.tell("changed", "5", "6")
	client.tell("unique", "7", "8")
	client.tell("level", "3")
	want := []int64{1, 2, 3, 4, 5, 6, 7, 8, 60}
	testbed.Eventually(t, "the calls", func() bool {
		all := status(s)
		return all.Services["hook"].Delivered >= uint64(len(want)) && all.Services["archive"].Delivered == 2
	})
	s.Stop()
	if got := slices.Sorted(slices.Values(numbers(hook.all()))); !slices.Equal(got, want) {
		t.Errorf("the endpoint got %v, want %v", got, want)
	}
	if got := read(t, filepath.Join(s.Dir, "out.jsonl")); got != "3\n" {
		t.Errorf("the file has %q, want only the call that was not yet delivered", got)
	}
}

// resumeOutside finishes a QoS 2 exchange in each direction with the far broker.
func resumeOutside(t *testing.T, s *testbed.Sluice, far *net.TCPListener, d drawn) {
	t.Helper()
	broker, clientID := welcome(t, far, true)
	if p := broker.receive(); clientID != d.ClientID || p.ID != d.PacketID || !p.Duplicate || string(p.Payload) != "over" {
		t.Errorf("%s sent %+v, want the message of %+v again", clientID, p, d)
	}
	resend(broker, packet(7, 2, "relayed", "over"))
	broker.send(&mqtt.Ack{Type: mqtt.PUBREC, ID: d.PacketID})
	broker.expect(mqtt.PUBREL)
	broker.send(&mqtt.Ack{Type: mqtt.PUBCOMP, ID: d.PacketID})
	testbed.Eventually(t, "the bridge's call", func() bool { return status(s).Services["bridge"].Delivered == 1 })
	if relayed := status(s).Triggers["relayed"]; relayed.Received != 1 {
		t.Errorf("the resend was not recognised: %+v", relayed)
	}
}

func resend(w *wire, p mqtt.Publish) {
	w.t.Helper()
	p.Duplicate = true
	w.publish(p)
	w.send(&mqtt.Ack{Type: mqtt.PUBREL, ID: p.ID})
	w.expect(mqtt.PUBCOMP)
}

// resumeClients has the embedded broker's clients come back.
func resumeClients(t *testing.T, s *testbed.Sluice) {
	t.Helper()
	sender, _ := dial(t, s, mqtt.Connect{ClientID: "sender"})
	resend(sender, packet(9, 2, "waiting", "4"))
	away, present := dial(t, s, mqtt.Connect{ClientID: "away"})
	if !present {
		t.Fatal("the embedded broker has lost a session")
	}
	shows(t, string(away.receive().Payload), "queued")
	sender.tell("news", "fresh")
	shows(t, string(away.receive().Payload), "fresh")
	away.subscribe("state")
	shows(t, string(away.receive().Payload), "retained")
}

func resumeDevices(t *testing.T, s *testbed.Sluice, d drawn) {
	t.Helper()
	sensor, _ := dial(t, s, board())
	sensor.tell(d.SensorTopic, "m1=13")
	var values []int
	for _, reading := range decoded[[]struct{ Value int }](t, s.Command("device", "history", "probe", "--json")) {
		values = append(values, reading.Value)
	}
	if slices.Sort(values); !slices.Equal(values, []int{11, 12, 13}) {
		t.Errorf("the sensor's history is %v", values)
	}
	_, commands := s.Get("/api/v1/devices/fan/commands")
	shows(t, string(commands), `"value":"on"`)

	body := strings.NewReader(fmt.Sprintf(`{"user": "ann", "password": %q}`, d.Password))
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, s.URL()+"/api/v1/session", body)
	must(t, err)
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	must(t, err)
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		t.Errorf("the user's sign-in gave %s", response.Status)
	}
}

func decoded[T any](t *testing.T, text string) (v T) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &v); err != nil {
		t.Fatalf("%q: %v", text, err)
	}
	return v
}

func shows(t *testing.T, got string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(got, part) {
			t.Errorf("got %q, want %q in it", got, part)
		}
	}
}
