//go:build linux

package campaign_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"sluice/internal/mqtt"
	"sluice/internal/testing/testbed"
)

// These are troubles that span several parts, and so are seen whole only from outside.

const archive = "\nservices: {archive: {file: {path: out.jsonl}}}"

// awaitArchive waits for as many lines as are wanted, and compares them.
func awaitArchive(t *testing.T, s *testbed.Sluice, want ...string) {
	t.Helper()
	var got []string
	testbed.Eventually(t, "the file's lines", func() bool {
		got = strings.Split(read(t, filepath.Join(s.Dir, "out.jsonl")), "\n")
		return len(got) > len(want)
	})
	if got = got[:len(got)-1]; !slices.Equal(got, want) {
		t.Errorf("the file has %q, want %q", got, want)
	}
}

func TestMessagesThatMakeNoCallDoNotClogASmallWindow(t *testing.T) {
	t.Parallel()
	m := testbed.StartMosquitto(t, "max_inflight_messages 20", "log_type all")
	s := testbed.StartSluice(t, fmt.Sprintf(`
connections: {plant: {url: %q, version: 3.1.1}}
triggers:
  hot: {topic: in, decode: json, where: value.temp > 20, map: value.temp, service: archive}`+archive, m.URL))
	m.Pub("-t", "in", "-q", "1", "-m", `{"tmep": 30}`, "--repeat", "200")
	m.Pub("-t", "in", "-q", "1", "-m", `{"temp":`, "--repeat", "50")
	m.Pub("-t", "in", "-q", "1", "-m", `{"temp": 30}`)
	awaitArchive(t, s, "30")
	testbed.Eventually(t, "every acknowledgement", func() bool { return strings.Count(m.Log(), "Received PUBACK") == 251 })
	if hot := status(s).Triggers["hot"]; hot.Filtered != 200 || hot.Dead != 50 || !strings.Contains(fmt.Sprint(hot.Missing), "value.temp") {
		t.Errorf("the status is %+v", hot)
	}
	if strings.Count(s.Log(), "\n") > 10 {
		t.Error("the log has a line for each message")
	}
}

func TestABrokerThatIsAwayOrForgetsHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	shaky, sound := testbed.StartMosquitto(t), testbed.StartMosquitto(t)
	shaky.Stop()
	s := testbed.NewSluice(t, fmt.Sprintf(`
connections: {shaky: {url: %q}, sound: {url: %q}}
triggers:
  shaky: {connection: shaky, topic: in, decode: string, service: archive}
  sound: {connection: sound, topic: $share/g/plant/+, map: topic, service: archive}`+archive, shaky.URL, sound.URL))
	s.Start()
	away := func() {
		t.Helper()
		testbed.Eventually(t, "the status to say why", func() bool {
			all := status(s).Triggers
			return all["sound"].State && !all["shaky"].State && strings.Contains(all["shaky"].Error, "refused")
		})
		if s.Ready() {
			t.Error("it is ready without a broker")
		}
	}
	away()
	sound.Pub("-t", "plant/a", "-q", "1", "-n")
	awaitArchive(t, s, `"plant/a"`)
	shaky.Start()
	s.WaitReady()

	shaky.Kill()
	away()
	shaky.RestartEmpty()
	s.WaitReady()
	shaky.Pub("-t", "in", "-q", "1", "-m", "back")
	awaitArchive(t, s, `"plant/a"`, `"back"`)
	shows(t, s.Log(), "the broker has lost the session")

	s.Kill()
	s.Start()
	s.WaitReady()
	if ids := regexp.MustCompile(` as (\w+_sound) `).FindAllStringSubmatch(sound.Log(), -1); len(ids) != 2 || ids[0][1] != ids[1][1] {
		t.Errorf("the two runs connected as %q", ids)
	}
}

func TestMessagesTooLargeForEitherEndBecomeDeadLetters(t *testing.T) {
	t.Parallel()
	plant, cloud := testbed.StartMosquitto(t), testbed.StartMosquitto(t, "max_packet_size 1000")
	got := subscribe(t, cloud.URL)
	s := testbed.StartSluice(t, fmt.Sprintf(`
limits: {message: 4KiB}
connections: {plant: {url: %q}, cloud: {url: %q, version: 3.1.1}}
triggers:
  bridge: {connection: plant, topic: in, service: uplink}
services:
  uplink: {mqtt: {connection: cloud, topic: out, qos: 2}, retry: {attempts: 1, delay: 10ms}}`, plant.URL, cloud.URL))
	for _, payload := range []string{`{"n":1}`, "head" + strings.Repeat("x", 5000), strings.Repeat("y", 2000), `{"n":2}`} {
		plant.Pub("-t", "in", "-q", "1", "-m", payload)
	}
	testbed.Eventually(t, "the two small ones, and two dead letters", func() bool {
		return len(got.all()) >= 2 && status(s).Triggers["bridge"].Dead == 2
	})
	shows(t, s.Command("dead", "show", "--all"), "5004 bytes", "headxxx", "hangs up on the message of 2000 bytes")
	if links := strings.Count(plant.Log(), "_bridge ("); links != 1 || !slices.Equal(numbers(got.all()), upTo(2)) {
		t.Errorf("over %d links, %v arrived", links, got.all())
	}
}

func TestAPasswordInAFailingURLShowsNowhere(t *testing.T) {
	t.Parallel()
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, password, _ := r.BasicAuth()
		http.Error(w, "no entry with "+password, http.StatusBadRequest)
	}))
	defer web.Close()
	s := testbed.NewSluice(t, fmt.Sprintf(`
broker: {listen: ["mqtt://127.0.0.1:0"]}
connections: {plant: {url: "mqtt://me:hunter2@127.0.0.1:%[1]d"}}
triggers:
  far: {connection: plant, topic: in, service: hook}
  near: {connection: local, topic: in, decode: json, service: [hook, db]}
services:
  hook: {http: {url: "http://me:hunter2@%[2]s"}}
  db: {sql: {url: "postgres://me:hunter2@127.0.0.1:%[1]d/db", table: readings}}`,
		testbed.FreePort(t), web.Listener.Addr()))
	s.Start()
	s.URL()
	s.Command("pub", "--connection", "local", "in", `{"n": 1}`)
	testbed.Eventually(t, "all three to fail", func() bool {
		all := status(s)
		return all.Triggers["near"].Dead == 1 && strings.Contains(all.Services["db"].Error, "refused") &&
			strings.Contains(all.Connections["plant"].Error, "refused")
	})
	_, metrics := s.Get("/metrics")
	_, complaint, _ := s.Try("pub", "--connection", "plant", "in", "1")
	table, _, _ := s.Try("status")
	_, state := s.Get("/api/v1/status")
	for where, text := range map[string]string{
		"the log": s.Log(), "status": table + string(state), "the dead letters": s.Command("dead", "show", "--all"), "the metrics": string(metrics), "pub": complaint,
	} {
		if text == "" || strings.Contains(text, "hunter2") {
			t.Errorf("%s: %q", where, text)
		}
	}
}

func TestNamedZonesNeedNoZoneFiles(t *testing.T) {
	t.Parallel()
	s := testbed.NewSluice(t, `
broker: {listen: ["mqtt://127.0.0.1:0"]}
triggers:
  stamped: {topic: in, map: '[date(text), date(text, "Europe/Berlin")]', service: archive}`+archive)
	// Go also looks for zones under GOROOT.
	s.Env = []string{"TZ=America/Lima", "ZONEINFO=", "GOROOT=" + s.Dir}
	s.Start(covering(t, "/usr/share")...)
	s.WaitReady()
	s.Command("pub", "in", "2026-07-14 15:20:05")
	awaitArchive(t, s, `["2026-07-14T15:20:05Z","2026-07-14T13:20:05Z"]`)
}

func TestBytesKeepWhatTheTextDecodersPassOver(t *testing.T) {
	t.Parallel()
	s := testbed.StartSluice(t, `
broker: {listen: ["mqtt://127.0.0.1:0"]}
triggers:
  decoded: {topic: json, decode: json, map: "[value, hex(payload)]", service: archive}
  raw: {topic: bytes, map: hex(value), service: archive}`+archive)
	client, _ := dial(t, s, mqtt.Connect{ClientID: "sender", Clean: true})
	client.tell("json", "\ufeff7\x00")
	awaitArchive(t, s, `[7,"efbbbf3700"]`)
	client.tell("bytes", "\ufeff7\x00")
	awaitArchive(t, s, `[7,"efbbbf3700"]`, `"efbbbf3700"`)
}
