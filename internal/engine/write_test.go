package engine_test

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"sluice/internal/config"
	"sluice/internal/storage/log"
	"sluice/internal/testing/natstest"
	"sluice/internal/testing/testbed"
	"sluice/internal/value"
)

// controller is a Modbus server that keeps the values written to it. It takes the
// value 13 without an answer.
type controller struct {
	url     string
	mu      sync.Mutex
	written []int
	busy    bool
}

func startController(t *testing.T) *controller {
	c := new(controller)
	c.url = testbed.StartModbusScript(t, func(r testbed.ModbusRequest) testbed.ModbusReply {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.busy {
			return testbed.ModbusReply{Exception: 6}
		}
		if r.Write {
			c.written = append(c.written, r.Word)
		}
		return testbed.ModbusReply{Silent: r.Write && r.Word == 13}
	})
	return c
}

func (c *controller) setBusy(busy bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.busy = busy
}

func (c *controller) await(t *testing.T, want ...int) {
	t.Helper()
	var got []int
	testbed.Eventually(t, fmt.Sprint("the writes ", want), func() bool {
		c.mu.Lock()
		defer c.mu.Unlock()
		got = slices.Clone(c.written)
		return len(got) >= len(want)
	})
	if !slices.Equal(got, want) {
		t.Fatalf("the controller got %v, want %v", got, want)
	}
}

func (c *controller) config(broker, serviceKeys string) string {
	return fmt.Sprintf(`
connections: {plant: {url: %q, client_id: edge}}
servers: {plc: {modbus: {url: %q, timeout: 5s}}}
points:
  setpoint: {modbus: {server: plc, holding: 0}, every: 1h, writable: true, max: 90}
  asked: {}
triggers:
  set: {topic: set, qos: 2, decode: json, time: "value.at ?? now()", service: write}
services:
  write: {point: {set: {setpoint: value.to, asked: value.to}}, %s}`, broker, c.url, serviceKeys)
}

// awaitLetters waits for dead letters whose errors have these texts, in order.
func (s *site) awaitLetters(want ...string) {
	s.Helper()
	var letters []log.Letter
	testbed.Eventually(s, fmt.Sprint(len(want), " dead letters"), func() bool {
		letters, _ = s.Letters(s.Context(), log.Query{Limit: 100})
		return len(letters) >= len(want)
	})
	if !slices.EqualFunc(letters, want, func(l log.Letter, text string) bool { return strings.Contains(l.Error, text) }) {
		for _, l := range letters {
			s.Log(l.Error)
		}
		s.Fatalf("want the dead letters %q", want)
	}
}

func TestOnlyAFreshMessageWrites(t *testing.T) {
	t.Parallel()
	m, plc := testbed.StartMosquitto(t), startController(t)
	m.Pub("-t", "set", "-m", `{"to":1}`, "-r", "-q", "1")
	s := startSite(t, plc.config(m.URL, ""))
	s.ready()
	s.awaitLetters("a retained message")
	for _, payload := range []string{fmt.Sprintf(`{"to":2,"at":%d}`, time.Now().Unix()-11), `{"to":91}`, `{"to":4}`} {
		m.Pub("-t", "set", "-m", payload, "-q", "2")
	}
	plc.await(t, 4)
	s.awaitLetters("a retained message", "max_age (10s)", "at most 90")
	testbed.Eventually(t, "the call's other point", func() bool { return s.Status().Points["asked"].Value.Int() == 4 })

	_, err := s.Replay(s.Context(), log.Query{}, "")
	check(t, err)
	m.Pub("-t", "set", "-m", `{"to":5}`, "-q", "2")
	plc.await(t, 4, 5)
	s.awaitLetters("a retained message", "a replay never writes", "a replay never writes")
}

func TestAReplayDoesNotWriteByWayOfABuffer(t *testing.T) {
	t.Parallel()
	m, plc := testbed.StartMosquitto(t), startController(t)
	src := strings.Replace(plc.config(m.URL, ""), "service: write}", "buffer: {wait: 50ms, of: OF, forward: last}, map: {to: value}, service: write}", 1)
	s := startSite(t, strings.Replace(src, "OF", "value.to * value.unit", 1))
	s.ready()
	m.Pub("-t", "set", "-m", `{"to":1,"unit":"x"}`, "-q", "2")
	s.awaitLetters("buffer")
	s.reload(strings.Replace(src, "OF", "value.to", 1))
	_, err := s.Replay(s.Context(), log.Query{}, "")
	check(t, err)
	s.awaitLetters("a replay never writes")
	m.Pub("-t", "set", "-m", `{"to":2}`, "-q", "2")
	plc.await(t, 2)
}

func TestABufferWithARetainedMessageDoesNotWrite(t *testing.T) {
	t.Parallel()
	m, plc := testbed.StartMosquitto(t), startController(t)
	m.Pub("-t", "set", "-m", `{"to":1}`, "-r", "-q", "1")
	buffered := "buffer: {size: 3, wait: 1h, of: value.to, forward: first}, map: {to: value}, service: write}"
	s := startSite(t, strings.Replace(plc.config(m.URL, ""), "service: write}", buffered, 1))
	s.ready()
	for _, to := range []string{"2", "3", "4", "5", "6"} {
		m.Pub("-t", "set", "-m", `{"to":`+to+`}`, "-q", "2")
	}
	plc.await(t, 4)
	s.awaitLetters("a buffer with a retained")
}

// indirect has each message set a plain point, and the event of a point computed from that write.
func (c *controller) indirect(broker string) string {
	return fmt.Sprintf(`
connections: {plant: {url: %q, client_id: edge}}
servers: {plc: {modbus: {url: %q, timeout: 5s}}}
points:
  setpoint: {modbus: {server: plc, holding: 0}, every: 1h, writable: true}
  asked: {max: 90}
  doubled: {compute: points.asked.value * 2}
triggers:
  ask: {topic: set, qos: 2, decode: json, time: "value.at ?? now()", service: keep}
  follow: {on: points.doubled.value.changed, decode: json, time: value.update_time, service: write}
services:
  keep: {point: {set: {asked: value.to}}}
  write: {point: {set: {setpoint: value.value}}, max_age: 1m}`, broker, c.url)
}

func TestOnlyAFreshMessageWritesByWayOfAPoint(t *testing.T) {
	t.Parallel()
	for _, mode := range []string{"alone", "cluster"} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			m, plc := testbed.StartMosquitto(t), startController(t)
			src := plc.indirect(m.URL)
			if mode == "cluster" {
				src = fmt.Sprintf("node: a\ncluster: {nats: [%q], replicas: 1}", natstest.Start(t, 1).URLs[0]) + src
			}
			m.Pub("-t", "set", "-m", `{"to":1}`, "-r", "-q", "1")
			s := startSite(t, src)
			s.ready()
			s.awaitLetters("a retained message")
			m.Pub("-t", "set", "-m", fmt.Sprintf(`{"to":2,"at":%d}`, time.Now().Unix()-61), "-q", "2")
			s.awaitLetters("a retained message", "max_age")
			m.Pub("-t", "set", "-m", `{"to":91}`, "-q", "2")
			s.awaitLetters("a retained message", "max_age", "at most 90")

			s.reload(strings.Replace(src, "max: 90", "max: 99", 1))
			_, err := s.Replay(s.Context(), log.Query{Trigger: "ask"}, "")
			check(t, err)
			s.awaitLetters("a retained message", "max_age", "a replay never writes")
			m.Pub("-t", "set", "-m", `{"to":4}`, "-q", "2")
			plc.await(t, 8)
		})
	}
}

// A set that waits at a start may have been made before a crash, and have written then.
func TestASetThatARestartMayRepeatDoesNotWrite(t *testing.T) {
	t.Parallel()
	m, plc := testbed.StartMosquitto(t), startController(t)
	src := plc.indirect(m.URL)
	s := startSite(t, strings.Replace(src, "value.to}}", "value.to}}, rate: 1/h", 1))
	s.ready()
	m.Pub("-t", "set", "-m", `{"to":1}`, "-q", "2")
	plc.await(t, 2)
	m.Pub("-t", "set", "-m", `{"to":2}`, "-q", "2")
	testbed.Eventually(t, "a waiting call", func() bool { return s.Status().Triggers["ask"].Services["keep"].Pending == 1 })
	s.stop()
	s.start(src)
	s.awaitLetters("a restart may have repeated")
	m.Pub("-t", "set", "-m", `{"to":3}`, "-q", "2")
	plc.await(t, 2, 6)
}

func TestAReplyToARetainedMessageDoesNotWrite(t *testing.T) {
	t.Parallel()
	m, plc := testbed.StartMosquitto(t), startController(t)
	src := strings.NewReplacer(
		"keep: {point: {set: {asked: value.to}}}", "keep: {exec: {command: [cat]}}",
		"points.doubled.value.changed", "services.keep.replied", "time: value.update_time", "map: {value: value.reply.to}",
	).Replace(plc.indirect(m.URL))
	m.Pub("-t", "set", "-m", `{"to":1}`, "-r", "-q", "1")
	s := startSite(t, src)
	s.ready()
	s.awaitLetters("a retained message")
	m.Pub("-t", "set", "-m", `{"to":2}`, "-q", "2")
	plc.await(t, 2)
}

func TestAWriteWaitsForItsServerOnlyUntilMaxAge(t *testing.T) {
	t.Parallel()
	m, plc := testbed.StartMosquitto(t), startController(t)
	plc.setBusy(true)
	s := startSite(t, plc.config(m.URL, "max_age: 500ms"))
	s.ready()
	m.Pub("-t", "set", "-m", `{"to":1}`, "-q", "2")
	s.awaitLetters("max_age")
	s.reload(plc.config(m.URL, "max_age: 1m"))
	m.Pub("-t", "set", "-m", `{"to":2}`, "-q", "2")
	testbed.Eventually(t, "the reason", func() bool { return strings.Contains(s.Status().Services["write"].Error, "busy") })
	plc.setBusy(false)
	plc.await(t, 2)
}

func TestAKillDuringAWriteNeverRepeatsIt(t *testing.T) {
	t.Parallel()
	m, plc := testbed.StartMosquitto(t), startController(t)
	src := plc.config(m.URL, "max_age: 1m")
	s := startSite(t, src)
	s.ready()
	s.stop()
	for _, to := range []string{"11", "12", "13", "14"} {
		m.Pub("-t", "set", "-m", `{"to":`+to+`}`, "-q", "2")
	}
	kill := s.spawn(src)
	plc.await(t, 11, 12, 13)
	kill()
	s.start(src)
	plc.await(t, 11, 12, 13, 14)
	s.awaitLetters("may or may not have been written")
}

func TestEveryNodeOfAClusterWrites(t *testing.T) {
	t.Parallel()
	m, plc, nats := testbed.StartMosquitto(t), startController(t), natstest.Start(t, 1).URLs[0]
	var nodes []*site
	for _, name := range []string{"a", "b"} {
		head := fmt.Sprintf("node: %s\ncluster: {nats: [%q], replicas: 1}", name, nats)
		nodes = append(nodes, startSite(t, head+plc.config(m.URL, "max_age: 1m")))
	}
	for i, node := range nodes {
		node.ready()
		testbed.Eventually(t, "the server", func() bool { return node.Status().Servers["plc"].State })
		testbed.Eventually(t, "a write", func() bool { return node.SetPointBy(t.Context(), "a test", "setpoint", value.Int(int64(i))) == nil })
	}
	m.Pub("-t", "set", "-m", `{"to":2}`, "-q", "2")
	plc.await(t, 0, 1, 2)
}

func TestOneTriggerServesAThousandLabelledTags(t *testing.T) {
	t.Parallel()
	const tags = 1000
	registers := make([]uint16, tags)
	for i := range registers {
		registers[i] = uint16(i)
	}
	var src strings.Builder
	fmt.Fprintf(&src, `
servers: {plc: {modbus: {url: %q, timeout: 5s}}}
triggers:
  all: {on: points.*.value.changed, decode: json, map: 'value.labels.line + "/" + value.name + "=" + string(value.value)', service: out}
services: {out: {go: {}}}
points:`, testbed.StartModbus(t, registers).URL)
	var want []string
	for i := range tags {
		fmt.Fprintf(&src, "\n  t%d: {modbus: {server: plc, holding: %[1]d}, every: 1h, labels: {line: l%d}}", i, i%3)
		want = append(want, fmt.Sprintf("l%d/t%d=%[2]d", i%3, i))
	}
	startSite(t, src.String()).expect(want...)
}

func TestCheckRefusesAWriteThatBuildsOnItsOwnPoint(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		stages, set string
		refused     bool
	}{
		{"", "points.sp.value + value", true},
		{"", `'points["sp"].value == 0 ? 1 : 0'`, true},
		{"", "points.twice.value", true},
		{"", "[{was: points.sp.value}, {next: was + 1}]", true},
		{"", "'value == 0 ? nil : points.sp.value + value'", true},
		{"map: points.sp.value + value", "value", true},
		{"stages: [{map: {next: points.sp.value + value}}, {map: value.next}]", "value", true},
		{"", "points.other.value + value", false},
		{"", "'points.sp.value == value ? nil : value'", false},
		{"", "[{same: points.sp.value == value}, {next: 'same ? nil : value'}]", false},
		{"", `'points.sp.quality == "good" ? value : 0'`, false},
		{"where: abs(points.sp.value - value) > 1", "value", false},
		{"map: {was: points.sp.value, next: value}", "value.next", false},
		{"stages: [{state: {set: {sp: (state.sp ?? points.sp.value) + value}}}]", "state.sp", false},
	} {
		_, err := config.Parse("sluice.yaml", fmt.Appendf(nil, `
broker: {}
points:
  sp: {modbus: {url: "tcp://127.0.0.1:1", holding: 0}, every: 1s, writable: true}
  other: {modbus: {url: "tcp://127.0.0.1:1", holding: 1}, every: 1s, writable: true}
  twice: {compute: points.sp.value * 2}
services: {write: {point: {set: {sp: %s}}}}
triggers: {up: {topic: up, decode: json, service: write, %s}}`, c.set, c.stages), config.Options{})
		if (err != nil) != c.refused || c.refused && !strings.Contains(err.Error(), "keep the value in a state stage") {
			t.Errorf("%s with sp: %s gives %v", c.stages, c.set, err)
		}
	}
}
