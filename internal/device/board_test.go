//go:build unix

package device_test

import (
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"sluice/internal/device"
	"sluice/internal/testing/testbed"
)

func TestBoardsGetOnlyTheirOwnCommandsAndNoKeyIsShown(t *testing.T) {
	t.Parallel()
	s := newSite(t, `
triggers:
  all: {topic: "#", map: topic + " " + text, service: [archive, screen]}
  broken: {topic: "publish/#", decode: json, service: screen}
services: {archive: {file: {path: all.jsonl}}, screen: {log: {}}}`)
	fan, lamp := s.add("fan", "actuator"), s.add("lamp", "actuator", "--spelling", "module")
	snoop := s.connect("").subscribe("#", 1).subscribe("+/+/+", 1).subscribe("$share/g/actuator/#", 1)
	one := s.connect("ana").subscribe(fan.Topic, 0)
	two, err := s.dial("ws", "ana", "")
	must(t, err)
	two.subscribe(lamp.Topic, 1)
	s.Command("user", "add", "bo")
	other := s.connect("bo")
	for _, filter := range []string{"#", "actuator/ana/+", "actuator/ana/fan", fan.Topic, "actuator/bo/" + fan.Key} {
		same(t, "another user's board on "+filter, other.admitted(filter, 0), false)
	}
	same(t, "a client with the key and no user name", snoop.admitted(fan.Topic, 0), false)

	s.Command("command", "send", "fan", "m1=true")
	s.Command("command", "send", "lamp", "m1=70")
	s.Command("command", "send", "fan", "m2=last")
	s.Command("command", "send", "lamp", "m2=last")
	one.expect("m1=1", "m2=last")
	two.expect("module1=70", "module2=last")
	one.publish(fan.ReportTopic, "m1=1&api_key="+fan.Key+"&m3="+lamp.Key)
	same(t, "/write", s.get("/write/"+lamp.Key+"?module1=70&key="+lamp.Key), "200 1")
	s.Command("pub", "plain", "end")
	snoop.expect("end")
	same(t, "calls", s.awaitFile("all.jsonl", 7), `"actuator/ana/fan m1=1"
"actuator/ana/lamp module1=70"
"actuator/ana/fan m2=last"
"actuator/ana/lamp module2=last"
"publish/ana/fan m1=1&api_key=fan&m3=lamp"
"publish/ana/lamp module1=70"
"plain end"
`)

	// These are refused, and logged.
	other.Publish(fan.ReportTopic, 1, false, "m1=0")
	testbed.Receive(t, "the other user's board to be closed", other.lost)
	_, err = s.dial("mqtt", fan.Key, "")
	same(t, "a key as the user name is refused", err != nil, true)
	testbed.Eventually(t, "two dead letters", func() bool { return strings.Count(s.Command("dead", "list", "--all"), "publish/ana/") == 2 })
	_, metrics := s.Get("/metrics")
	shown := map[string]string{"metrics": string(metrics)}
	for _, command := range []string{"status", "dead list --all", "device list", "command list fan", "session list", "device history fan m3"} {
		shown[command] = s.Command(append(strings.Fields(command), "--json")...)
	}
	s.Stop()
	shown["log"] = s.Log()
	must(t, filepath.WalkDir(s.Dir, func(path string, _ fs.DirEntry, err error) error {
		data, _ := os.ReadFile(path)
		shown[path] = string(data)
		return err
	}))
	for where, text := range shown {
		same(t, "a key in "+where, strings.Contains(text, fan.Key) || strings.Contains(text, lamp.Key), false)
	}
}

func TestAKeyInACommandReachesOnlyTheBoard(t *testing.T) {
	t.Parallel()
	s := newSite(t, `
triggers: {all: {topic: "actuator/#", map: text, service: out}}
services: {out: {file: {path: out.jsonl}}}`)
	fan, lamp := s.add("fan", "actuator"), s.add("lamp", "actuator")
	b := s.connect("ana").subscribe(fan.Topic, 1)
	s.Command("command", "send", "fan", "m1="+lamp.Key)
	b.expect("m1=" + lamp.Key)
	same(t, "the call", s.awaitFile("out.jsonl", 1), "\"m1=lamp\"\n")
}

func TestAWithdrawnKeyIsCutOffAtOnce(t *testing.T) {
	t.Parallel()
	s := newSite(t, "")
	fan := s.add("fan", "actuator")
	for _, withdraw := range []func(){
		func() { fan = run[device.Access](s, "device", "rotate-key", "fan") },
		func() { s.Command("device", "remove", "fan"); fan = s.add("fan", "actuator") },
		func() { s.Command("user", "remove", "ana"); s.Command("user", "add", "ana") },
	} {
		old, b := fan, s.connect("ana").subscribe(fan.Topic, 1)
		withdraw()
		testbed.Receive(t, "the board to be closed", b.lost)
		same(t, "the old topic", s.connect("ana").admitted(old.Topic, 1), false)
		same(t, "the old key over HTTP", s.get("/write/" + old.Key + "?m1=1")[:3], "403")
	}
	s.killAndStart()
	same(t, "the old topic after a kill", s.connect("ana").admitted(fan.Topic, 1), false)
}

func TestACommandsStates(t *testing.T) {
	t.Parallel()
	s := newSite(t, "")
	fan := s.add("fan", "actuator")
	s.Command("command", "send", "fan", "m1=1", "--ttl", "1h")
	s.Command("command", "send", "fan", "m1=2", "--ttl", "1h")
	s.Command("command", "send", "fan", "m2=1", "--ttl", "1ms")
	s.killAndStart()
	same(t, "after a kill", s.states("fan"), "m1=1 superseded, m1=2 queued, m2=1 expired")

	b := s.connect("ana").subscribe(fan.Topic, 1)
	b.expect("m1=2")
	s.awaitStates("fan", "m1=1 superseded, m1=2 delivered, m2=1 expired")
	b.publish(fan.ReportTopic, "m1=7")
	same(t, "after another value", s.states("fan"), "m1=1 superseded, m1=2 delivered, m2=1 expired")
	b.publish(fan.ReportTopic, "m1=2.00")
	same(t, "after the value", s.states("fan"), "m1=1 superseded, m1=2 confirmed, m2=1 expired")

	// What a board has had is not retained.
	s.killAndStart()
	b = s.connect("ana").subscribe(fan.Topic, 0)
	same(t, "at QoS 0", run[device.Command](s, "command", "send", "fan", "m3=a", "--wait", "30s", "--until", "sent").State, device.Sent)
	b.expect("m3=a")
	_, why, code := s.Try("command", "send", "fan", "m3=b", "--wait", "1s", "--until", "delivered")
	same(t, "--until delivered at QoS 0: "+why, code, 1)
	b.expect("m3=b")
	go func() { b.Publish(fan.ReportTopic, 0, false, <-b.got) }()
	same(t, "--wait", run[device.Command](s, "command", "send", "fan", "m3=c", "--wait", "30s").State, device.Confirmed)
}

func TestAReportConfirmsNoEarlierCommand(t *testing.T) {
	t.Parallel()
	s := newSite(t, "")
	fan := s.add("fan", "actuator")
	b := s.connect("ana").subscribe(fan.Topic, 0)
	for _, command := range []string{"m1=1", "m1=0", "m1=1"} {
		s.Command("command", "send", "fan", command, "--ttl", "1h", "--wait", "30s", "--until", "sent")
	}
	for _, report := range []string{"m1=1", "m1=1", "m1=0"} {
		b.publish(fan.ReportTopic, report)
	}
	same(t, "states", s.states("fan"), "m1=1 sent, m1=0 sent, m1=1 confirmed")
}

func TestARuleSwitchesAFan(t *testing.T) {
	t.Parallel()
	s := newSite(t, `
points: {hot: {compute: devices.probe.m1.value > 30}}
topics: {climate: {topic: climate, payload: {temp: devices.probe.m1.value}, on: [devices.probe.m1.changed], on_connect: false}}
triggers:
  cool: {on: [points.hot.changed], decode: json, where: value.state, service: fan}
  presence: {on: [devices.fan.online, devices.fan.offline], map: topic, service: presence}
  readings: {topic: publish/ana/probe, map: "devices.probe.m1.value ?? -1", service: readings}
services:
  fan: {command: {device: fan, set: {m1: value.value}}}
  presence: {file: {path: presence.jsonl}}
  readings: {file: {path: readings.jsonl}}`)
	probe, fan := s.add("probe", "sensor"), s.add("fan", "actuator")
	sensor, actuator, reader := s.connect("ana"), s.connect("ana").subscribe(fan.Topic, 1), s.connect("").subscribe("climate", 1)
	for i, temp := range []string{"31.5", "35", "nan", "20"} {
		sensor.publish(probe.Topic, "m1="+temp)
		reader.expect(`{"temp":` + strings.ReplaceAll(temp, "nan", "null") + `}`)
		s.awaitFile("readings.jsonl", i+1)
	}
	actuator.expect("m1=1", "m1=0")
	same(t, "what a trigger on the readings sees", s.awaitFile("readings.jsonl", 4), "31.5\n35\n-1\n20\n")
	actuator.Disconnect(0)
	same(t, "events", s.awaitFile("presence.jsonl", 2), "\"devices.fan.online\"\n\"devices.fan.offline\"\n")

	// An acknowledged reading, and the command that follows from it, outlast a kill.
	sensor.publish(probe.Topic, "m1=40")
	s.killAndStart()
	same(t, "history", s.history("probe", "m1"), "40 20 nan 35 31.5")
	s.connect("ana").subscribe(fan.Topic, 1).expect("m1=1")
}

func TestEachReadingOfABurstSeesItself(t *testing.T) {
	t.Parallel()
	s := newSite(t, `
triggers: {readings: {topic: publish/ana/probe, map: devices.probe.m1.value, service: readings}}
services: {readings: {file: {path: readings.jsonl}}}`)
	probe, sensor := s.add("probe", "sensor"), s.connect("ana")
	var want strings.Builder
	for n := range 300 {
		sensor.Publish(probe.Topic, 1, false, fmt.Sprint("m1=", n))
		fmt.Fprintln(&want, n)
	}
	same(t, "what the trigger sees", s.awaitFile("readings.jsonl", 300), want.String())
}

func TestEveryAcknowledgedReadingReachesItsRule(t *testing.T) {
	t.Parallel()
	s := newSite(t, `
triggers: {each: {on: [devices.probe.m1.changed], decode: json, map: value.value, service: out}}
services: {out: {file: {path: out.jsonl}}}`)
	probe, next := s.add("probe", "sensor"), 0
	var acknowledged []int
	for _, end := range []func(){s.Kill, s.Stop, s.Kill, s.Stop} {
		b, flowing, ended := s.connect("ana"), make(chan struct{}), make(chan struct{})
		go func() {
			defer close(ended)
			for n := 1; n < 100_000; n++ {
				next++
				token := b.Publish(probe.Topic, 1, false, fmt.Sprint("m1=", next))
				select {
				case <-b.lost:
					return
				case <-token.Done():
				}
				if token.Error() != nil {
					return
				}
				if acknowledged = append(acknowledged, next); n == 10 {
					close(flowing)
				}
			}
		}()
		testbed.Receive(t, "readings", flowing)
		end()
		testbed.Receive(t, "the board to give up", ended)
		s.Start()
		s.WaitReady()
		s.findListeners()
		// One that is stored and not acknowledged would change nothing if it came again.
		last, err := strconv.Atoi(run[[]device.Record](s, "device", "history", "probe", "m1")[0].Text)
		must(t, err)
		acknowledged = append(acknowledged, last)
	}
	s.connect("ana").publish(probe.Topic, "m1=end")
	var lines string
	testbed.Eventually(t, "the last call", func() bool { lines = s.awaitFile("out.jsonl", 1); return strings.Contains(lines, "end") })
	calls := map[string]int{}
	for _, line := range strings.Fields(lines) {
		calls[line]++
	}
	for _, n := range acknowledged {
		same(t, fmt.Sprint("calls for reading ", n), calls[fmt.Sprint(n)], 1)
	}
}

func TestTheDeviceAPI(t *testing.T) {
	t.Parallel()
	s := newSite(t, `
devices: {offline_after: 50ms}
triggers: {presence: {on: [devices.fan.online, devices.fan.offline], map: topic, service: out}}
services: {out: {file: {path: out.jsonl}}}`)
	probe, fan := s.add("probe", "sensor"), s.add("fan", "actuator")
	same(t, "before any command", s.get("/read/"+fan.Key+"?module=module1"), "200 []")
	same(t, "events", s.awaitFile("out.jsonl", 2), "\"devices.fan.online\"\n\"devices.fan.offline\"\n")
	s.Command("command", "send", "fan", "m1=1")
	for range 2 {
		same(t, "/read", s.get("/read/"+fan.Key+"?module=module1&maxResults=1"), `200 [{"value":"1"}]`)
	}
	same(t, "state", s.states("fan"), "m1=1 sent")
	same(t, "report", s.get("/write/"+fan.Key+"?module1=1"), "200 1")
	same(t, "state", s.states("fan"), "m1=1 confirmed")

	same(t, "https", s.request(http.MethodGet, "https", "/write/"+probe.Key+"?module1=1&module2=48.85;2.35", ""), "200 2")
	same(t, "POST", s.request(http.MethodPost, "http", "/write/"+probe.Key+"/", "m1=2"), "200 1")
	same(t, "no module", s.get("/write/"+probe.Key+"?temp=1"), "400 the payload names no module; send m1=10&m2=20")
	same(t, "why", run[[]device.Status](s, "device", "list")[1].Error, "the payload names no module; send m1=10&m2=20")
	for _, request := range []string{
		"GET http://example.invalid/api.asksensors/write/KEY?module1=3 HTTP/1.1\r\nHost: example.invalid\r\nConnection: close\r\n\r\n\r\n",
		"GET /write/KEY?module1=4\r\nAT",
	} {
		conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", s.listen["http"])
		must(t, err)
		_, err = io.WriteString(conn, strings.Replace(request, "KEY", probe.Key, 1))
		must(t, err)
		answer, _ := io.ReadAll(conn)
		same(t, fmt.Sprintf("%q is a success", answer), bytes.Contains(answer, []byte(" 200 OK")), true)
		must(t, conn.Close())
	}
	s.killAndStart()
	same(t, "a sensor's /read", s.get("/read/"+probe.Key+"?module=m1&maxResults=3"), `200 [{"value":"4"},{"value":"3"},{"value":"2"}]`)
}

func TestOlderFirmware(t *testing.T) {
	t.Parallel()
	s := newSite(t, "")
	probe := s.add("probe", "sensor")
	s.connect("ana").publish("ana/"+probe.Key, "m1=1")
	b, err := s.dial("mqtt", "ana", s.password)
	must(t, err)
	b.publish(probe.Topic, "module1=2")
	same(t, "a wildcard, with the user's password", b.admitted("#", 0), false)
	same(t, "history", s.history("probe", "m1"), "2 1")
	_, err = s.dial("mqtt", "ana", "not the password")
	same(t, "a wrong password is refused", err != nil, true)
}

func TestABoardOverMQTTSN(t *testing.T) {
	t.Parallel()
	s := newSite(t, "")
	fan := s.add("fan", "actuator")
	conn, err := new(net.Dialer).DialContext(t.Context(), "udp", s.listen["mqttsn"])
	must(t, err)
	defer conn.Close()
	must(t, conn.SetDeadline(time.Now().Add(testbed.Patience)))
	// Packets are given without their length byte.
	next := func() string {
		buf := make([]byte, 256)
		n, err := conn.Read(buf)
		must(t, err)
		return string(buf[1:n])
	}
	ask := func(packet string) string {
		_, err := conn.Write(append([]byte{byte(len(packet) + 1)}, packet...))
		must(t, err)
		return next()
	}
	same(t, "the key fits a client id", len(fan.Key) <= 23, true)
	same(t, "CONNACK", ask("\x04\x04\x01\x00\x3c"+fan.Key), "\x05\x00")
	commands := ask("\x12\x00\x00\x01" + fan.Topic)[2:4]
	reports := ask("\x0a\x00\x00\x00\x02" + fan.ReportTopic)[1:3]
	s.Command("command", "send", "fan", "m1=1")
	same(t, "PUBLISH", next(), "\x0c\x00"+commands+"\x00\x00m1=1")
	same(t, "PUBACK", ask("\x0c\x20"+reports+"\x00\x03m1=1"), "\x0d"+reports+"\x00\x03\x00")
	same(t, "state", s.states("fan"), "m1=1 confirmed")
	s.Command("device", "rotate-key", "fan")
	same(t, "DISCONNECT", next(), "\x18")
	same(t, "the key in the log", strings.Contains(s.Log(), fan.Key), false)
}
