package engine_test

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"sluice/internal/config"
	"sluice/internal/storage/log"
	"sluice/internal/testing/testbed"
	"sluice/internal/value"
)

// eclipse is a Sparkplug edge node or host made of Eclipse's libraries: see testdata/sparkplug_peer.js.
type eclipse struct {
	*testing.T
	process *testbed.Process
	stdin   io.Writer
	logPath string
	// read counts the lines of its output that have been expected.
	read int
}

func startEclipse(t *testing.T, role, url string) *eclipse {
	t.Helper()
	cache, err := os.UserCacheDir()
	check(t, err)
	modules := filepath.Join(cache, "sluice", "sparkplug", "node_modules")
	if _, err := os.Stat(filepath.Join(modules, "sparkplug-client")); err != nil {
		testbed.Lacks(t, "sparkplug-client is not in %s; .ci/run installs it", modules)
	}
	cmd := exec.Command(testbed.Program(t, "node"), "testdata/sparkplug_peer.js", role, url)
	cmd.Env = append(os.Environ(), "NODE_PATH="+modules)
	e := &eclipse{T: t, logPath: filepath.Join(t.TempDir(), "log")}
	e.stdin, err = cmd.StdinPipe()
	check(t, err)
	e.process, _ = testbed.StartServer(t, cmd, e.logPath, func(log string) bool { return strings.Contains(log, "ready\n") })
	t.Cleanup(func() { e.process.End(os.Kill) })
	e.expect("ready")
	return e
}

// do sends one command, which is the items of a JSON list.
func (e *eclipse) do(command string) {
	e.Helper()
	_, err := fmt.Fprintf(e.stdin, "[%s]\n", strings.ReplaceAll(command, "\n", ""))
	check(e.T, err)
}

func (e *eclipse) next() string {
	e.Helper()
	var lines []string
	testbed.Eventually(e, "the next message at Eclipse's side", func() bool {
		lines = strings.Split(testbed.ReadLog(e.logPath), "\n")
		return len(lines) > e.read+1
	})
	e.read++
	return lines[e.read-1]
}

func (e *eclipse) expect(want ...string) {
	e.Helper()
	for _, line := range want {
		if got := e.next(); got != line {
			e.Fatalf("got  %s\nwant %s", got, line)
		}
	}
}

// skipTo reads on until a line has part in it.
func (e *eclipse) skipTo(part string) {
	e.Helper()
	for line := ""; !strings.Contains(line, part); {
		line = e.next()
	}
}

const plantConnection = "connections: {plant: {url: '${BROKER}'}}\n"

func TestSparkplugFromEclipsesClient(t *testing.T) {
	t.Parallel()
	const config = plantConnection + out + `
triggers:
  feed:
    topic: spBv1.0/#
    decode: sparkplug
    where: value.kind != "NCMD"
    map: '[value.kind, value.device, map(value.metrics, [#.name, #.value, #.quality])]'
    service: out`
	broker := testbed.StartMosquitto(t)
	s, edge := newSite(t, broker.URL), startEclipse(t, "edge", broker.URL)
	var want []string
	expect := func(more ...string) {
		t.Helper()
		want = append(want, more...)
		s.expect(want...)
	}
	s.start(config)
	s.ready()

	// Sluice has missed the birth.
	edge.do(`"publishNodeData", {"metrics": [{"alias": 1, "type": "Int8", "value": -100}]}`)
	edge.expect("NCMD seq=none Node Control/Rebirth:Boolean=true")
	edge.do(`"publishNodeBirth", {"metrics": [{"name": "i8", "alias": 1, "type": "Int8", "value": -1}]}`)
	expect(`["NBIRTH",null,[["i8",-1,"good"],["bdSeq",0,"good"]]]`)
	_, err := s.Replay(t.Context(), log.Query{}, "")
	check(t, err)
	expect(`["NDATA",null,[["i8",-100,"good"]]]`)

	edge.do(`"publishDeviceBirth", "d", {"metrics": [{"name": "f", "alias": 2, "type": "Float", "value": 23.4}]}, {"compress": true}`)
	expect(`["DBIRTH","d",[["f",23.4,"good"]]]`)
	s.start(config)
	s.ready()
	edge.do(`"publishDeviceData", "d", {"metrics": [{"alias": 2, "type": "Float", "value": -0.1,
		"properties": {"Quality": {"type": "Int32", "value": 500}}}]}, {"compress": true, "algorithm": "GZIP"}`)
	expect(`["DDATA","d",[["f",-0.1,"stale"]]]`)
	if output := testbed.ReadLog(edge.logPath); strings.Count(output, "NCMD") != 1 {
		t.Errorf("a restart has caused a rebirth request:\n%s", output)
	}

	edge.process.End(os.Kill)
	expect(`["NDEATH",null,[["i8",null,"stale"],["bdSeq",null,"stale"]]]`, `["DDEATH","d",[["f",null,"stale"]]]`)
}

func TestSparkplugTypesFromEclipsesClient(t *testing.T) {
	t.Parallel()
	broker := testbed.StartMosquitto(t)
	s, edge := newSite(t, broker.URL), startEclipse(t, "edge", broker.URL)
	s.start(plantConnection + out + `triggers: {feed: {topic: "spBv1.0/#", decode: sparkplug, each: value.metrics, service: out}}`)
	s.ready()
	var metrics, want []string
	add := func(dataType, sent, got, more string) {
		metrics = append(metrics, fmt.Sprintf(`{"name": "%s", "type": "%[1]s", "value": %s}`, dataType, sent))
		want = append(want, fmt.Sprintf(`{"name":"%s","value":%s,"type":"%[1]s","time":"2026-02-11T08:00:00Z","quality":"good"%[3]s}`, dataType, got, more))
	}
	for _, c := range [][2]string{
		{"Int8", "-128"}, {"Int16", "-32768"}, {"Int32", "-2147483648"}, {"Int64", "-9007199254740991"}, {"UInt8", "255"},
		{"UInt16", "65535"}, {"UInt32", "4294967295"}, {"Float", "0.1"}, {"Double", "0.1"}, {"Boolean", "true"},
		{"String", `"Größe"`}, {"Text", `""`}, {"UUID", `"a-b"`},
	} {
		add(c[0], c[1], c[1], "")
	}
	add("Int32", "null", "null", "")
	add("UInt64", `"18446744073709551615"`, "18446744073709551615", "")
	add("DateTime", "1256102875335", `"2009-10-21T05:27:55.335Z"`, "")
	add("Bytes", "[1, 255], \"isHistorical\": true", string(value.Bytes([]byte{1, 255}).AppendJSON(nil)), `,"historical":true`)
	add("File", `[], "metadata": {"fileName": "a.txt", "size": 0}`, `""`, `,"metadata":{"size":0,"file_name":"a.txt"}`)
	add("DataSet", `{"numOfColumns": 2, "columns": ["n", "s"], "types": ["Int16", "String"], "rows": [[-2, "a"], [3, "b"]]}`,
		`[{"n":-2,"s":"a"},{"n":3,"s":"b"}]`, "")
	add("Template", `{"templateRef": "Motor", "isDefinition": false, "parameters": [{"name": "poles", "type": "Int32", "value": 4}],
		"metrics": [{"name": "rpm", "type": "Int16", "value": -900}, {"name": "fan", "type": "Template", "value":
		{"templateRef": "Fan", "isDefinition": false, "metrics": [{"name": "on", "type": "Boolean", "value": true}]}}]}`,
		`{"rpm":-900,"fan":{"on":true}}`, `,"parameters":{"poles":4},"template":"Motor"`)
	add("Double", `1.5, "properties": {"engUnit": {"type": "String", "value": "°C"},
		"range": {"type": "PropertySet", "value": {"low": {"type": "Int32", "value": -5}}}}`,
		"1.5", `,"properties":{"engUnit":"°C","range":{"low":-5}}`)
	edge.do(`"publishNodeBirth", {"timestamp": 1770796800000, "metrics": [` + strings.Join(metrics, ",") + `]}`)
	s.expect(append(want, `{"name":"bdSeq","value":0,"type":"UInt64","time":"2026-02-11T08:00:00Z","quality":"good"}`)...)
}

// edgeError waits until the status of the edge node named edge has a text.
func (s *site) edgeError(part string) {
	s.Helper()
	testbed.Eventually(s, "the edge node to say "+part, func() bool {
		status := s.Status().Sparkplug["edge"]
		return strings.Contains(status.Error+status.Notice, part)
	})
}

func birthLine(bdSeq int, metrics string) string {
	return fmt.Sprintf("NBIRTH qos=0 seq=0 bdSeq:Int64=%d Node Control/Rebirth:Boolean=false %s", bdSeq, metrics)
}

func deathLine(bdSeq int) string { return fmt.Sprintf("NDEATH qos=1 seq=none bdSeq:Int64=%d", bdSeq) }

func TestAnEdgeNodeAsEclipsesLibraryReadsIt(t *testing.T) {
	t.Parallel()
	broker, plc := testbed.StartMosquitto(t), testbed.StartModbus(t, []uint16{20})
	s, host := newSite(t, broker.URL), startEclipse(t, "host", broker.URL)
	config := fmt.Sprintf(`
connections: {plant: {url: '${BROKER}', version: "3.1.1", client_id: sluice}}
points:
  setpoint: {modbus: {url: "%s", holding: 0}, every: 1h, writable: true, max: 90, unit: °C}
  count: {type: integer, labels: {line: l1}}
  mode: {}
  secret: {}
sparkplug: {edge: {group: g, node: n, points: ["set*", count, mode], primary_host: scada}}`, plc.URL)
	state := func(online bool, timestamp int) {
		host.do(fmt.Sprintf(`"spBv1.0/STATE/scada", {"online": %v, "timestamp": %d}, {"qos": 1, "retain": true}`, online, timestamp))
	}
	command := func(name, dataType, v, more string) {
		host.do(fmt.Sprintf(`"spBv1.0/g/NCMD/n", {"metrics": [{"name": "%s", "type": "%s", "value": %s}]%s`, name, dataType, v, more))
	}
	set := func(name string, v value.Value) { check(t, s.SetPointBy(t.Context(), "a test", name, v)) }

	command("setpoint", "Double", "66", `}, {"retain": true}`)
	broker.Sub(1, "-t", "spBv1.0/g/NCMD/n")
	s.start(config)
	s.edgeError("waiting for the primary host scada")
	s.edgeError("a retained command never writes")
	testbed.Eventually(t, "the first read", func() bool { return s.Status().Points["setpoint"].State })
	state(true, 1000)
	host.expect(birthLine(0, "setpoint:Double=20{readOnly=false,engUnit=°C} count:Int64=null{readOnly=true,line=l1,Quality=0} "+
		"mode:Double=null{readOnly=true,Quality=0}"))

	set("count", value.Int(-5))
	set("count", value.Int(-5))
	set("secret", value.Int(1))
	host.expect("NDATA qos=0 seq=1 count:Int64=-5")
	command("setpoint", "Double", "42", "}")
	host.expect("NDATA qos=0 seq=2 setpoint:Double=42")
	command("setpoint", "Double", "91", "}")
	host.expect("NDATA qos=0 seq=3 setpoint:Double=42")
	s.edgeError("give at most 90")
	command("count", "Int64", "7", "}")
	host.expect("NDATA qos=0 seq=4 count:Int64=-5")
	s.edgeError("only a point with writable: true")
	command("setpoint", "Double", "43", `, "timestamp": 1000}`)
	s.edgeError("check the clocks")

	// A value of another type takes a new birth, as a request does. The will of an earlier
	// session of the host changes nothing.
	set("mode", value.String("auto"))
	const metrics = "setpoint:Double=42{readOnly=false,engUnit=°C} count:Int64=-5{readOnly=true,line=l1} mode:String=auto{readOnly=true}"
	host.expect(birthLine(0, metrics))
	state(false, 999)
	command("Node Control/Rebirth", "Boolean", "true", "}")
	host.expect(birthLine(0, metrics))

	state(false, 1000)
	host.expect(deathLine(0))
	state(true, 2000)
	host.expect(birthLine(1, metrics))

	// A client with the same id pushes the node off the broker, which publishes the will.
	broker.Pub("-i", "sluice-edge", "-t", "other", "-n")
	host.expect(deathLine(1), birthLine(2, metrics))

	s.reload(config + "\nlimits: {disk: 1GiB}")
	set("count", value.Int(6))
	s.stop()
	host.expect("NDATA qos=0 seq=1 count:Int64=6", deathLine(2))
	s.start(strings.Replace(config, `"set*", count, mode`, "count", 1))
	host.expect(birthLine(3, "count:Int64=6{readOnly=true,line=l1,Quality=500}"))
}

func TestAnEdgeNodeFollowsItsPrimaryHostToTheNextBroker(t *testing.T) {
	t.Parallel()
	first, second := testbed.StartMosquitto(t), testbed.StartMosquitto(t)
	state := func(at *testbed.Mosquitto, online bool) {
		at.Pub("-t", "spBv1.0/STATE/scada", "-q", "1", "-r", "-m", fmt.Sprintf(`{"online": %v, "timestamp": 1}`, online))
	}
	state(first, true)
	state(second, true)
	s, host := newSite(t, ""), startEclipse(t, "host", first.URL)
	s.start(fmt.Sprintf(`
connections: {plant: {url: [%s, %s]}}
points: {open: {type: bool}}
sparkplug: {edge: {group: g, node: n, points: [open], primary_host: scada}}`, first.URL, second.URL))
	host.expect(birthLine(0, "open:Boolean=null{readOnly=true,Quality=0}"))
	state(first, false)
	host.expect(deathLine(0), deathLine(0)) // With MQTT 5, its DISCONNECT asks for the will too.
	testbed.Eventually(t, "the second birth", func() bool {
		status := s.Status().Sparkplug["edge"]
		return status.State && status.Births == 2
	})
}

func TestAnEdgeNodeSendsEveryChangeInOrderOnTheEmbeddedBroker(t *testing.T) {
	t.Parallel()
	s := newSite(t, "")
	s.start(local + out + `
points: {count: {type: integer}}
sparkplug: {edge: {group: g, node: n, points: ["*"]}}
triggers:
  feed: {topic: "spBv1.0/#", decode: sparkplug, each: 'value.kind == "NDATA" ? value.metrics : []', map: value.value, service: out}`)
	testbed.Eventually(t, "the birth", func() bool { return s.Status().Sparkplug["edge"].State })
	var want []string
	for i := range int64(300) {
		check(t, s.SetPointBy(t.Context(), "a test", "count", value.Int(i)))
		want = append(want, fmt.Sprint(i))
	}
	s.expect(want...)
	if status := s.Status().Sparkplug["edge"]; status.Births != 1 {
		t.Errorf("a gap has caused a rebirth: %+v", status)
	}
}

func TestInAClusterAnEdgeNodeMovesWithThePoints(t *testing.T) {
	f := newFleet(t)
	host := startEclipse(t, "host", f.broker.URL)
	const edge = "\npoints: {count: {type: integer}}\nsparkplug: {edge: {group: g, node: n, points: [count]}}"
	var sites []*site
	for _, node := range []string{"a", "b"} {
		s := newSite(t, f.broker.URL)
		s.start(f.config(node, "") + edge)
		if sites = append(sites, s); node == "a" {
			host.expect(birthLine(0, "count:Int64=null{readOnly=true,Quality=0}"))
		}
	}
	// awaitValue passes over the deaths and births of any move of the points between the two.
	awaitValue := func(n int64) {
		testbed.Eventually(t, "the set", func() bool { return sites[1].SetPointBy(t.Context(), "a test", "count", value.Int(n)) == nil })
		host.skipTo(fmt.Sprint("count:Int64=", n))
	}
	awaitValue(5)
	sites[0].stop()
	awaitValue(6)
	sites[1].start(f.config("b", "") + edge)
	host.skipTo("count:Int64=6{readOnly=true,Quality=500}") // The birth waits for the stored values.
	var births []string
	for line := range strings.Lines(testbed.ReadLog(host.logPath)) {
		if strings.HasPrefix(line, "NBIRTH") {
			births = append(births, strings.Fields(line)[3])
		}
	}
	if len(births) < 2 || len(slices.Compact(slices.Clone(births))) != len(births) {
		t.Errorf("the births had %v; want another bdSeq on each machine", births)
	}
}

func TestWhatSparkplugCannotDoIsRefused(t *testing.T) {
	t.Parallel()
	const edge, feed = "points: {p: {}}\nsparkplug: {e: {group: g, node: n, points: [p]}", "triggers: {t: {service: out, decode: sparkplug, "
	for text, want := range map[string]string{
		plantConnection + feed + "topic: spBv1.0/#, partitions: 2}}":                       "partitions would send elsewhere",
		plantConnection + feed + "topic: $share/a/spBv1.0/#}}":                             "$share would send elsewhere",
		plantConnection + feed + "topic: spBv1.0/north/DDATA/#}}":                          "subscribe to spBv1.0/north/+/+/#",
		plantConnection + feed + "topic: [spBv1.0/a/+/n/#, spBv1.0/STATE/+]}}":             "",
		plantConnection + feed + "topic: spbv1.0/#}}":                                      "matches no Sparkplug topic",
		plantConnection + edge + ", f: {group: G, node: n, points: [p]}}":                  "would both be the edge node",
		plantConnection + strings.Replace(edge, "node: n", "node: a/b", 1) + "}":           "one level of a topic",
		plantConnection + strings.Replace(edge, "[p]", "['q*']", 1) + "}":                  "no point matches",
		"connections: {c: {url: 'mqtt://127.0.0.1', single_session: true}}\n" + edge + "}": "single_session rules out",
	} {
		cfg, err := config.Parse("sluice.yaml", []byte(out+text), config.Options{Env: func(string) (string, bool) { return "mqtt://127.0.0.1", true }})
		got := fmt.Sprint(err)
		if err == nil {
			got = fmt.Sprint(cfg.Warnings)
		}
		if !strings.Contains(got, want) || want == "" && (err != nil || len(cfg.Warnings) > 0) {
			t.Errorf("%s\ngot %s, want %q", text, got, want)
		}
	}
}
