package engine_test

import (
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"sluice/internal/testing/natstest"
	"sluice/internal/testing/testbed"
	"sluice/internal/value"
)

// childVariable makes the test binary run an engine until it is killed.
const childVariable = "SLUICE_TEST_CHILD"

// spawn runs the site's config in a process of its own, and gives its kill -9.
func (s *site) spawn(text string) (kill func()) {
	child := exec.CommandContext(s.Context(), os.Args[0], "-test.run=^TestRetainedTopicsAndTheirLifetime$", "-test.timeout=3m")
	child.Env = append(os.Environ(), childVariable+"="+text, childVariable+"_DIR="+s.dir)
	check(s.T, child.Start())
	kill = sync.OnceFunc(func() { _, _ = child.Process.Kill(), child.Wait() })
	s.Cleanup(kill)
	return kill
}

func startSite(t *testing.T, text string) *site {
	s := newSite(t, "")
	s.start(text)
	return s
}

// awaitRetained waits until a new subscriber to plant/# gets just these lines.
func awaitRetained(t *testing.T, m *testbed.Mosquitto, want ...string) {
	t.Helper()
	// A broker sends retained messages filter by filter, so this one ends the list.
	m.Pub("-t", "end", "-m", "end", "-r", "-q", "1")
	want = append(slices.Sorted(slices.Values(want)), "end end")
	var got []string
	defer func() {
		if !slices.Equal(got, want) {
			t.Logf("the broker retains %q", got)
		}
	}()
	testbed.Eventually(t, fmt.Sprintf("the broker to retain %q", want), func() bool {
		for n := 1; n <= len(want) && (n == 1 || got[n-2] != "end end"); n++ {
			got = m.Sub(n, "-v", "-t", "plant/#", "-t", "end")
		}
		slices.Sort(got[:len(got)-1])
		return slices.Equal(got, want)
	})
}

func boiler(url, more string) string {
	return fmt.Sprintf(`
connections:
  plant: {url: %q, client_id: edge, %s}
triggers:
  read: {topic: sensor, decode: number, qos: 2, service: store}
services:
  store: {point: {set: {temp: value}}}
points:
  temp: {}
topics:
  boiler: {topic: plant/boiler, qos: 2, retain: true, text: "{{ points.temp.value ?? '-' }} {{ points.temp.quality }}", on: points.temp.changed}
`, url, more)
}

const stateTopic = "lifetime: {state_topic: plant/state}"

func TestRetainedTopicsAndTheirLifetime(t *testing.T) {
	if text := os.Getenv(childVariable); text != "" {
		(&site{T: t, dir: os.Getenv(childVariable + "_DIR"), stop: func() {}}).start(text)
		select {}
	}
	t.Parallel()
	for name, c := range map[string]struct {
		keys    string
		up      []string
		ended   []string
		stopped []string
	}{
		"state_topic": {stateTopic, []string{"plant/state online"}, []string{"plant/state offline", "plant/boiler 21.5 good"}, []string{"plant/state offline", "plant/boiler 21.5 stale"}},
		"clear":       {"version: 3.1.1, lifetime: {clear: boiler}", nil, nil, nil},
		"will and birth": {
			"lifetime: {will: {topic: plant/s, payload: {up: false}}, birth: {topic: plant/s, payload: {up: true}}}", []string{`plant/s {"up":true}`},
			[]string{`plant/s {"up":false}`, "plant/boiler 21.5 good"}, []string{`plant/s {"up":false}`, "plant/boiler 21.5 stale"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			m := testbed.StartMosquitto(t)
			m.Pub("-t", "sensor", "-m", "21.5", "-r", "-q", "2")
			s := startSite(t, boiler(m.URL, c.keys))
			awaitRetained(t, m, append(c.up, "plant/boiler 21.5 good")...)
			s.stop()
			awaitRetained(t, m, c.ended...)

			kill := s.spawn(boiler(m.URL, c.keys))
			awaitRetained(t, m, append(c.up, "plant/boiler 21.5 stale")...)
			kill()
			awaitRetained(t, m, c.stopped...)
		})
	}
}

func TestTopicsAreFreshBeforeOnlineAfterABrokerRestart(t *testing.T) {
	t.Parallel()
	m := testbed.StartMosquitto(t, "log_type all")
	s := startSite(t, boiler(m.URL, stateTopic))
	check(t, s.SetPointBy(t.Context(), "a test", "temp", value.Int(1)))
	awaitRetained(t, m, "plant/boiler 1 good", "plant/state online")
	m.Stop()
	testbed.Eventually(t, "the topic to say why", func() bool {
		return strings.Contains(s.Status().Topics["boiler"].Error, "refused")
	})
	check(t, s.SetPointBy(t.Context(), "a test", "temp", value.Int(2)))
	m.Start()
	awaitRetained(t, m, "plant/boiler 2 good", "plant/state online")
	m.RestartEmpty()
	awaitRetained(t, m, "plant/boiler 2 good", "plant/state online")

	var released, online int
	testbed.Eventually(t, "the broker's log", func() bool {
		log := m.Log()
		_, log, _ = strings.Cut(log, "Received PUBLISH from edge ")
		released, online = strings.Index(log, "Received PUBREL from edge "), strings.Index(log, "'plant/state'")
		return released >= 0 && online >= 0
	})
	if online < released {
		t.Errorf("online went out before the topic was released:\n%s", m.Log())
	}
	if got := s.Status().Topics["boiler"]; !got.State || got.PortNumber != m.Port || got.ClientID != "edge" || got.BrokerAddress != "127.0.0.1" {
		t.Errorf("the topic's status: %+v", got)
	}
}

func TestOldBrokerRetainsOfflineWhenTheURLChanges(t *testing.T) {
	t.Parallel()
	old, next := testbed.StartMosquitto(t), testbed.StartMosquitto(t)
	s := startSite(t, boiler(old.URL, stateTopic))
	check(t, s.SetPointBy(t.Context(), "a test", "temp", value.Int(1)))
	awaitRetained(t, old, "plant/boiler 1 good", "plant/state online")
	s.reload(boiler(next.URL, stateTopic))
	awaitRetained(t, old, "plant/boiler 1 good", "plant/state offline")
	awaitRetained(t, next, "plant/boiler 1 good", "plant/state online")
}

func TestDefaultWillSuitsABrokerWithoutQoS2(t *testing.T) {
	t.Parallel()
	m := testbed.StartMosquitto(t, "max_qos 1")
	s := startSite(t, strings.Replace(boiler(m.URL, stateTopic), "qos: 2, retain", "retain", 1))
	awaitRetained(t, m, "plant/boiler - bad", "plant/state online")
	testbed.Eventually(t, "granted_qos to show the downgrade", func() bool { return s.Status().Triggers["read"].GrantedQoS == 1 })
}

func TestStateEndsOnlineWhenTheBrokerMissedTheBreak(t *testing.T) {
	t.Parallel()
	for _, version := range []string{"5", "3.1.1"} {
		t.Run(version, func(t *testing.T) {
			t.Parallel()
			m := testbed.StartMosquitto(t)
			relay, links := startRelay(t, m.Addr)
			src := fmt.Sprintf("connections: {plant: {url: 'mqtt://%s', version: %s, %s}}", relay, version, stateTopic)
			startSite(t, src)
			awaitRetained(t, m, "plant/state online")
			// With the state wiped, online can only be the new session's.
			m.Pub("-t", "plant/state", "-r", "-n", "-q", "1")
			first := testbed.Receive(t, "the first link", links)
			_ = first.client.Close()
			testbed.Receive(t, "the broker to drop the old link", first.dropped)
			awaitRetained(t, m, "plant/state online")
		})
	}
}

type relayed struct {
	client net.Conn
	// dropped is closed when the broker hangs up.
	dropped chan struct{}
}

// startRelay passes bytes on, but never tells the broker that a client has gone.
func startRelay(t *testing.T, to string) (address string, links <-chan relayed) {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	all := make(chan relayed, 100)
	go func() {
		for range cap(all) {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			broker, err := new(net.Dialer).DialContext(t.Context(), "tcp", to)
			if err != nil {
				return
			}
			link := relayed{client, make(chan struct{})}
			all <- link
			go func() { _, _ = io.Copy(broker, client) }()
			go func() {
				_, _ = io.Copy(client, broker)
				_, _ = io.Copy(io.Discard, broker)
				_, _ = client.Close(), broker.Close()
				close(link.dropped)
			}()
		}
	}()
	return listener.Addr().String(), all
}

func TestBrokersRefusalShowsInTheTopic(t *testing.T) {
	t.Parallel()
	acl := filepath.Join(t.TempDir(), "acl")
	if err := os.WriteFile(acl, []byte("topic readwrite plant/state\ntopic readwrite end\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	m := testbed.StartMosquitto(t, "acl_file "+acl)
	s := startSite(t, boiler(m.URL, stateTopic))
	awaitRetained(t, m, "plant/state online")
	testbed.Eventually(t, "the topic to say why", func() bool {
		return strings.Contains(strings.ToLower(s.Status().Topics["boiler"].Error), "not authorized")
	})
	if got := s.Status().Topics["boiler"]; got.State || got.Published != 0 {
		t.Errorf("the topic's status: %+v", got)
	}
}

func TestModbusGatewaySaysWhenItsServerIsGone(t *testing.T) {
	t.Parallel()
	m, plc := testbed.StartMosquitto(t), testbed.StartModbus(t, []uint16{7})
	startSite(t, fmt.Sprintf(`
connections: {plant: {url: %q, lifetime: none}}
points: {p: {modbus: {url: %q, holding: 0}}}
topics: {a: {topic: plant/a, retain: true, payload: {p: points.p, refused: '(points.p.error ?? "") contains "refused"'}}}
pipelines: {scan: {every: 50ms, run: [points.p.read, topics.a.publish]}}`, m.URL, plc.URL))
	shows := func(want string) {
		testbed.Eventually(t, want, func() bool { return m.Sub(1, "-t", "plant/a")[0] == want })
	}
	shows(`{"p":{"value":7,"quality":"good"},"refused":false}`)
	plc.Stop()
	shows(`{"p":{"value":7,"quality":"bad"},"refused":true}`)
	plc.Set(0, 8)
	plc.Start()
	shows(`{"p":{"value":8,"quality":"good"},"refused":false}`)
}

func TestTriggersRunOnEvents(t *testing.T) {
	t.Parallel()
	m := testbed.StartMosquitto(t)
	s := startSite(t, fmt.Sprintf(`
connections: {plant: {url: %q}}
points: {door: {}}
triggers:
  changes:
    on: [points.door.value.changed, connections.plant.connected, connections.plant.disconnected, connections.plant.state.changed]
    decode: json
    map: topic + " " + string(value.value ?? value.state) + " " + string(value.previous ?? "-")
    service: out
services: {out: {file: {path: out.jsonl}}}`, m.URL))
	has := func(lines ...string) {
		t.Helper()
		for _, line := range lines {
			testbed.Eventually(t, line, func() bool {
				data, _ := os.ReadFile(filepath.Join(s.dir, "out.jsonl"))
				return strings.Count(string(data), line) == 1
			})
		}
	}
	has("connections.plant.connected true", "connections.plant.state.changed true")
	check(t, s.SetPointBy(t.Context(), "a test", "door", value.String("open")))
	check(t, s.SetPointBy(t.Context(), "a test", "door", value.String("shut")))
	m.Stop()
	has("points.door.value.changed open -", "points.door.value.changed shut open", "connections.plant.disconnected false", "connections.plant.state.changed false")
}

func TestPointsAndTopicsMoveToAnotherNode(t *testing.T) {
	t.Parallel()
	m, nats := testbed.StartMosquitto(t), natstest.Start(t, 1).URLs[0]
	var nodes []*site
	for _, name := range []string{"a", "b"} {
		src := fmt.Sprintf("node: %s\ncluster: {nats: [%q], replicas: 1}%s", name, nats, boiler(m.URL, stateTopic))
		nodes = append(nodes, startSite(t, src))
	}
	awaitRetained(t, m, "plant/boiler - bad", "plant/state online")
	for i, node := range nodes {
		testbed.Eventually(t, "a set to reach the holder", func() bool { return node.SetPointBy(t.Context(), "a test", "temp", value.Int(int64(i))) == nil })
		awaitRetained(t, m, fmt.Sprintf("plant/boiler %d good", i), "plant/state online")
		testbed.Eventually(t, "the other node to see the value and the topic", func() bool {
			s := nodes[1-i].Status()
			return s.Points["temp"].Value.Int() == int64(i) && s.Points["temp"].State && s.Topics["boiler"].State
		})
	}
	if slices.Contains(nodes[0].Status().Cluster.Nodes["b"].Holds, "plant") {
		slices.Reverse(nodes)
	}
	nodes[0].stop()
	awaitRetained(t, m, "plant/boiler 1 stale", "plant/state online")
	m.Pub("-t", "sensor", "-m", "5", "-q", "2", "-r")
	awaitRetained(t, m, "plant/boiler 5 good", "plant/state online")
}
