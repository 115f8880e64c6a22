package engine_test

import (
	"fmt"
	"net/http"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"

	paho "github.com/eclipse/paho.mqtt.golang"

	"sluice/internal/testing/testbed"
)

// rarely is longer than a test's patience, so what waits for it fails the test, unless a minute happens to end.
const rarely = "commit_every: 1m\n"

// client connects Paho to the embedded broker.
func (s *site) client() paho.Client {
	url := strings.Replace(s.Status().Connections["local"].URL, "mqtt:", "tcp:", 1)
	c := paho.NewClient(paho.NewClientOptions().AddBroker(url).SetAutoReconnect(false))
	s.answered(c.Connect())
	s.Cleanup(func() { c.Disconnect(0) })
	return c
}

func (s *site) answered(token paho.Token) {
	s.Helper()
	testbed.Receive(s, "the broker's answer", token.Done())
	check(s.T, token.Error())
}

func TestOneCommitServesALoneMessage(t *testing.T) {
	t.Parallel()
	s := startSite(t, local+`triggers:
  even: {topic: in, decode: json, where: value % 2 == 0, service: archive}
  odd:  {topic: in, decode: json, where: value % 2 == 1, service: archive}
services: {archive: {file: {path: out.jsonl}}}`)
	s.ready()
	c, n := s.client(), 0
	// On a busy machine a trigger may be too late for a commit, so it is enough that this happens at all.
	testbed.Eventually(t, "a message that takes one commit", func() bool {
		before := s.Status().Store.Commits
		n++
		s.answered(c.Publish("in", 1, false, strconv.Itoa(n)))
		testbed.Eventually(t, "its line", func() bool { return len(s.lines("out.jsonl")) == n })
		return s.Status().Store.Commits == before+1
	})
}

func TestWhatCannotWaitEndsTheWaitOfCommitEvery(t *testing.T) {
	t.Parallel()
	plc := startController(t)
	text := rarely + local + hooks + fmt.Sprintf(`points: {valve: {modbus: {url: %q, holding: 0}, every: 1h, writable: true}}
triggers:
  readings: {topic: in, service: out}
  control:  {topic: set, decode: json, where: value > 0, service: write}
  hook:     {webhook: {path: /hook, token: a-token-for-this-test}, where: "false", service: out}
services: {out: {go: {}}, write: {point: {set: {valve: value}}}}`, plc.url)
	s := startSite(t, text)
	s.ready()
	c := s.client()
	var sent []string
	held := 0
	for _, cause := range []func(){
		func() { s.answered(c.Publish("set", 0, false, "7")); plc.await(t, 7) },
		func() { s.answered(c.Subscribe("other", 1, nil)) },
		func() { s.answered(c.Publish("set", 2, false, "0")) },
		func() {
			for range 30 { // with a window of one
				s.answered(c.Publish("set", 1, false, "0"))
			}
		},
		func() {
			if status := s.post("hook", "a-token-for-this-test", strings.NewReader("1")); status >= http.StatusMultipleChoices {
				t.Errorf("the webhook answers %d", status)
			}
		},
		func() { s.start(text) },
	} {
		sent = append(sent, strconv.Itoa(len(sent)))
		received := s.Status().Connections["local"].Broker.Received
		s.answered(c.Publish("in", 0, false, sent[len(sent)-1]))
		testbed.Eventually(t, "the message to arrive", func() bool { return s.Status().Connections["local"].Broker.Received > received })
		time.Sleep(20 * time.Millisecond) // for a commit that should not come
		if s.Status().Triggers["readings"].Received < uint64(len(sent)) && len(s.out.got()) < len(sent) {
			held++
		}
		cause()
		s.expect(sent...)
	}
	// Other commits, such as a heartbeat's, may take a message along.
	if held < len(sent)/2 {
		t.Errorf("only %d of %d messages waited", held, len(sent))
	}
}

func TestCommitEveryDelaysNoCallWhoseTimeMatters(t *testing.T) {
	t.Parallel()
	for name, text := range map[string]string{
		"a buffer's wait": "triggers: {all: {topic: in, decode: json, buffer: {wait: 50ms, forward: last}, service: out}}\n" + out,
		"a watch's for":   "triggers: {all: {topic: in, decode: json, watch: {for: 50ms}, service: out}}\n" + out,
		"max_age":         "triggers: {all: {topic: in, service: out}}\nservices: {out: {go: {}, max_age: 5s}}",
		// Until it is set, other triggers' messages would see the old value.
		"a point": `points: {order: {}}
triggers:
  set:  {topic: in, decode: json, service: store}
  seen: {on: points.order.value.changed, map: points.order.value, service: out}
services: {out: {go: {}}, store: {point: {set: {order: value}}}}`,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := startSite(t, rarely+local+text)
			s.ready()
			s.answered(s.client().Publish("in", 0, false, "1"))
			s.expect("1")
		})
	}
}

func TestCommitEveryHoldsUpNoBrokerWhoseWindowIsFull(t *testing.T) {
	t.Parallel()
	const total, window = 200, 20
	for name, c := range map[string]struct{ connection, qos string }{
		"MQTT 3.1.1":     {`version: "3.1.1"`, "1"},
		"MQTT 5, QoS 2":  {"receive_maximum: " + strconv.Itoa(window), "2"},
		"single session": {`version: "3.1.1", single_session: true`, "2"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			m := testbed.StartMosquitto(t)
			text := fmt.Sprintf("connections: {plant: {url: %q, %s}}\ntriggers: {all: {topic: in, qos: %s, service: out}}\n%s",
				m.URL, c.connection, c.qos, out)
			s := startSite(t, rarely+text)
			s.ready()
			want := make([]string, total)
			for i := range want {
				want[i] = strconv.Itoa(i)
			}
			publish := exec.CommandContext(t.Context(), testbed.Program(t, "mosquitto_pub"), "-L", m.URL+"/in", "-q", c.qos, "-l")
			publish.Stdin = strings.NewReader(strings.Join(want, "\n") + "\n")
			check(t, publish.Run())
			testbed.Eventually(t, "all but the last window", func() bool { return len(s.out.got()) >= total-window })
			s.start(text)
			s.expect(want...)
		})
	}
}
