//go:build linux

package campaign_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"sluice/internal/testing/testbed"
)

// exampleTriggers gives the triggers of an example, without its other sections.
func exampleTriggers(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join("../../../examples", name+".yaml"))
	if err != nil {
		t.Fatal(err)
	}
	_, rest, _ := strings.Cut(string(text), "\ntriggers:\n")
	triggers, _, _ := strings.Cut(rest, "\nservices:")
	return triggers
}

// expectedFiles has the lines that each `file` service should write, by its name.
type expectedFiles map[string]string

func (e expectedFiles) add(service, format string, args ...any) {
	e[service] += fmt.Sprintf(format, args...) + "\n"
}

func (e expectedFiles) check(t *testing.T, mode string, s *testbed.Sluice) {
	t.Helper()
	for service, want := range e {
		var got string
		testbed.Eventually(t, mode+": the lines of "+service, func() bool {
			got = testbed.ReadLog(filepath.Join(s.Dir, service+".jsonl"))
			return len(got) >= len(want) || !strings.HasPrefix(want, got)
		})
		if got != want {
			t.Errorf("%s: %s has\n%s\nand not\n%s", mode, service, got, want)
		}
	}
	if dead := s.Command("dead", "list"); dead != "" {
		t.Errorf("%s:\n%s", mode, dead)
	}
}

// bookingERP books the orders with an even number of parts.
func bookingERP(w http.ResponseWriter, r *http.Request) {
	var order struct{ Parts int }
	switch err := json.NewDecoder(r.Body).Decode(&order); {
	case err != nil:
		w.WriteHeader(http.StatusServiceUnavailable) // the sender was killed
	case order.Parts%2 == 0:
		fmt.Fprintf(w, `{"status": "booked", "lot": %d}`, 1000+order.Parts)
	default:
		fmt.Fprint(w, `{"status": "refused", "reason": "odd"}`)
	}
}

// playShift publishes half an hour of a press, calls between after each minute, and gives
// what the examples should make of it.
func playShift(broker *testbed.Mosquitto, between func()) expectedFiles {
	want, start := expectedFiles{}, time.Now().UTC().Truncate(time.Second).Add(-time.Hour)
	stamp := func(seconds int) string { return start.Add(time.Duration(seconds) * time.Second).Format(time.RFC3339) }
	publish := func(topic, format string, args ...any) {
		broker.Pub("-q", "2", "-t", topic, "-m", fmt.Sprintf(format, args...))
	}
	order, parts := 0, 0
	reading := func(seconds, temp int) {
		publish("plant/press/telemetry", `{"ts": %q, "temp": %d}`, stamp(seconds), temp)
		want.add("archive", `{"machine":"press","line":"north","order":%d,"temp":%d}`, order, temp)
	}
	for minute := range 30 {
		if minute%5 == 0 {
			order, parts = order+1, 0
			publish("mes/press/order", `{"id": %d}`, order)
		}
		switch {
		case minute == 1: // a spike
			reading(50, 99)
			reading(60, 60)
		case minute < 3 || minute >= 28:
			reading(60*minute, 60)
		case minute < 20:
			reading(60*minute, 95)
		default: // between the two thresholds
			reading(60*minute, 77)
		}
		if minute == 18 {
			publish("plant/press/ack", `{"ts": %q}`, stamp(60*minute+1))
		}
		parts += minute
		publish("plant/press/made", `{"order": %d, "n": %d}`, order, minute)
		want.add("display", `{"order":%d,"parts":%d}`, order, parts)
		if minute%5 == 4 {
			publish("plant/press/done", `{"order": %d, "parts": %d}`, order, parts)
			if parts%2 == 0 {
				want.add("machine", `{"machine":"press","lot":%d}`, 1000+parts)
			} else {
				want.add("planners", `{"order":%d,"why":"odd"}`, order)
			}
		}
		between()
	}
	want.add("operator", `{"machine":"press","alarm":true,"since":%q}`, stamp(3*60))
	want.add("supervisor", `{"machine":"press","temp":95,"unanswered_minutes":10}`)
	want.add("operator", `{"machine":"press","alarm":false,"since":%q}`, stamp(28*60))
	return want
}

// Four Sluices get the same messages from one broker. The examples' services are replaced
// by files, which are written exactly once.
func TestTheExamplesGiveTheSameResultsHoweverMessagesArrive(t *testing.T) {
	heavy(t)
	random, broker, erp := seeded(t), testbed.StartMosquitto(t), httptest.NewServer(http.HandlerFunc(bookingERP))
	t.Cleanup(erp.Close)
	assets, err := filepath.Abs("../../../examples/assets.csv")
	if err != nil {
		t.Fatal(err)
	}
	config := fmt.Sprintf("connections: {plant: {url: %q}}\ntables: {assets: {file: %q, key: id}}\ntriggers:\n", broker.URL, assets)
	for _, example := range []string{"work-order", "parts-counter", "alarm-escalation", "erp-reply"} {
		config += exampleTriggers(t, example)
	}
	config += fmt.Sprintf("services:\n  erp: {http: {url: %q}}\n", erp.URL)
	for _, service := range []string{"archive", "display", "operator", "supervisor", "machine", "planners"} {
		config += fmt.Sprintf("  %s: {file: {path: %[1]s.jsonl}}\n", service)
	}
	sluices := map[string]*testbed.Sluice{}
	for _, mode := range []string{"live", "stopped", "suspended", "killed"} {
		sluices[mode] = testbed.StartSluice(t, config)
	}
	switchTriggers := func(command string) {
		for _, trigger := range []string{"readings", "parts", "overheating", "finished"} {
			sluices["suspended"].Command("trigger", command, trigger)
		}
	}

	sluices["stopped"].Stop()
	switchTriggers("suspend")
	want := playShift(broker, func() {
		if killed := sluices["killed"]; random.IntN(5) == 0 {
			killed.Kill()
			killed.Start()
			killed.WaitReady()
		}
	})
	sluices["stopped"].Start()
	switchTriggers("resume")
	for mode, s := range sluices {
		want.check(t, mode, s)
	}
}

func TestAStopThatSpansSeveralWindowsGivesEachOneWholeResult(t *testing.T) {
	heavy(t)
	broker := testbed.StartMosquitto(t)
	s := testbed.StartSluice(t, fmt.Sprintf(`
connections: {plant: {url: %q}}
triggers:
  windows:
    topic: meter
    qos: 2
    decode: json
    time: value.ts
    buffer:
      every: 400ms
      of: {n: value.n, counter: value.n * 10}
      forward: {n: [first, last, sum], counter: increase}
    map: "[reason, value.n.first, value.n.last, value.n.sum, value.counter]"
    service: windows
  alarms:
    topic: meter
    qos: 2
    decode: json
    stages:
      - time: value.ts
      - watch: {raise: value.n in 5..12 or value.n == 14, for: 500ms}
      - where: value or reason != "first"
      - map: "[value, message.n]"
    service: alarms
services:
  windows: {file: {path: windows.jsonl}}
  alarms: {file: {path: alarms.jsonl}}
`, broker.URL))

	// The first window is open when Sluice stops, and the others end while it is stopped.
	const step, windows = 100 * time.Millisecond, 6
	start := time.Now().Truncate(4 * step)
	for n := range 4 * windows {
		at := start.Add(time.Duration(n) * step)
		time.Sleep(time.Until(at))
		broker.Pub("-q", "2", "-t", "meter", "-m", fmt.Sprintf(`{"ts": %d, "n": %d}`, at.UnixMilli(), n))
		if n == 1 {
			s.Stop()
		}
	}
	s.Start()

	want := expectedFiles{"alarms": "[true,9]\n[false,19]\n"}
	for first := 0; first < 4*windows; first += 4 {
		want.add("windows", `["clock",%d,%d,%d,%d]`, first, first+3, 4*first+6, min(30+10*first, 40))
	}
	want.check(t, "after the stop", s)
}
