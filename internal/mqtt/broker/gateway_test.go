package broker_test

import (
	"fmt"
	"math/rand/v2"
	"net"
	"strings"
	"testing"
	"time"

	"sluice/internal/device"
	"sluice/internal/mqtt"
	"sluice/internal/testing/testbed"
)

// The tests spell out MQTT-SN packets, without their length byte.
const (
	snListen = "listen: ['mqtt://127.0.0.1:0', 'mqttsn://127.0.0.1:0']\n"

	snConnect, snResume, snConnectWithWill = "\x04\x04\x01\x00\x3c", "\x04\x00\x01\x00\x3c", "\x04\x0c\x01\x00\x3c"
	snAccepted, snRefused                  = "\x05\x00", "\x05\x03"
	snPing, snPong, snDisconnect           = "\x16", "\x17", "\x18"
)

type sensor struct {
	t    testing.TB
	conn net.Conn
}

func (b *bed) sensor() *sensor {
	b.t.Helper()
	conn, err := new(net.Dialer).DialContext(b.t.Context(), "udp", b.address(1))
	must(b.t, err)
	b.t.Cleanup(func() { _ = conn.Close() })
	return &sensor{b.t, conn}
}

func (s *sensor) send(packet string) {
	s.t.Helper()
	_, err := s.conn.Write(append([]byte{byte(len(packet) + 1)}, packet...))
	must(s.t, err)
}

// expect reads a packet like pattern, and gives the bytes at its question marks.
func (s *sensor) expect(pattern string) (blanks string) {
	s.t.Helper()
	buf := make([]byte, 256)
	must(s.t, s.conn.SetReadDeadline(time.Now().Add(testbed.Patience)))
	n, err := s.conn.Read(buf)
	must(s.t, err)
	got := buf[1:n]
	for i := range min(len(got), len(pattern)) {
		if pattern[i] == '?' {
			blanks, got[i] = blanks+string(got[i:i+1]), '?'
		}
	}
	if string(got) != pattern {
		s.t.Fatalf("got %q, want %q", got, pattern)
	}
	return blanks
}

func (s *sensor) ask(packet, answer string) string {
	s.t.Helper()
	s.send(packet)
	return s.expect(answer)
}

func (b *bed) connectSensor(id string) *sensor {
	b.t.Helper()
	s := b.sensor()
	s.ask(snConnect+id, snAccepted)
	return s
}

func (s *sensor) register(topic string) (id string) {
	s.t.Helper()
	return s.ask("\x0a\x00\x00\x00\x01"+topic, "\x0b??\x00\x01\x00")
}

func (s *sensor) subscribe(filter string, qos byte) (topicID string) {
	s.t.Helper()
	flags := string([]byte{qos << 5})
	return s.ask("\x12"+flags+"\x00\x01"+filter, "\x13"+flags+"??\x00\x01\x00")
}

func (s *sensor) acceptTopic(topic string) (id string) {
	s.t.Helper()
	ids := s.expect("\x0a????" + topic)
	s.send("\x0b" + ids + "\x00")
	return ids[:2]
}

func (s *sensor) receive(topicID, payload string) {
	s.t.Helper()
	ids := s.expect("\x0c\x20????" + payload)
	same(s.t, "topic id", ids[:2], topicID)
	s.send("\x0d" + ids + "\x00")
}

func TestSNPublish(t *testing.T) {
	t.Parallel()
	b := start(t, snListen)
	sub, s := b.connect("sub").subscribe("#", 0), b.connectSensor("s")
	id := s.register("plant/temp")
	s.send("\x0c\x00" + id + "\x00\x00zero")
	same(t, "topic", sub.receive("zero").Topic, "plant/temp")
	s.ask("\x0c\x20"+id+"\x00\x02one", "\x0d??\x00\x02\x00")
	sub.receive("one")
	s.ask("\x0c\x40"+id+"\x00\x03two", "\x0f\x00\x03")
	s.ask("\x0c\xc0"+id+"\x00\x03two", "\x0f\x00\x03")
	s.ask("\x10\x00\x03", "\x0e\x00\x03")
	sub.receive("two")
	s.ask("\x0c\x32ab\x00\x04short", "\x0dab\x00\x04\x00")
	same(t, "topic", sub.receive("short").Topic, "ab")
	same(t, "retained", b.Status().Retained, 1)

	s.ask("\x0c\x20\x00\x00\x00\x05x", "\x0d\x00\x00\x00\x05\x02")
	s.ask("\x0a\x00\x00\x00\x06a/#", "\x0b\x00\x00\x00\x06\x03")
	s.ask(snPing, snPong)
	s.ask(snDisconnect, snDisconnect)
	s.ask(snPing, snDisconnect)
}

func TestSNSubscribe(t *testing.T) {
	t.Parallel()
	b := start(t, snListen)
	s := b.connectSensor("s")
	same(t, "a wildcard's topic id", s.subscribe("a/#", 2), "\x00\x00")
	b.publish("a/b", "one", 1, false)
	id := s.acceptTopic("a/b")
	// A sender that has lost the id is given it again.
	s.send("\x0d" + s.expect("\x0c\x20????one") + "\x02")
	s.acceptTopic("a/b")
	s.send("\x0d" + s.expect("\x0c\xa0????one") + "\x00")

	b.publish("a/b", "two", 2, false)
	ids := s.expect("\x0c\x40????two")
	same(t, "topic id", ids[:2], id)
	s.send("\x0e" + s.ask("\x0f"+ids[2:], "\x10??"))

	s.ask("\x14\x00\x00\x02a/#", "\x15\x00\x02")
	s.ask("\x12\x02\x00\x03xy", "\x13\x00\x00\x00\x00\x03\x00")
	b.publish("a/b", "unheard", 0, false)
	b.publish("xy", "short", 0, false)
	s.expect("\x0c\x02xy\x00\x00short")
}

func TestSNSenderWithNoTopicIDsLeftMissesNothing(t *testing.T) {
	t.Parallel()
	b := start(t, snListen)
	s := b.connectSensor("s")
	s.subscribe("new/+", 1)
	for i := range 1024 {
		s.register(fmt.Sprint("t/", i))
	}
	s.ask("\x0a\x00\x00\x00\x01more", "\x0b\x00\x00\x00\x01\x01")
	for _, topic := range []string{"new/a", "new/b", "new/a"} {
		b.publish(topic, "x", 1, false)
		s.receive(s.acceptTopic(topic), "x")
	}
}

func TestSNSleep(t *testing.T) {
	t.Parallel()
	b := start(t, snListen)
	s := b.connectSensor("sleeper")
	id := s.subscribe("a", 1)
	s.ask(snDisconnect+"\x01\x00", snDisconnect)
	for i := range 30 {
		b.publish("a", fmt.Sprint(i), 1, false)
	}
	same(t, "sent while asleep", b.Status().Sent, 0)

	s = b.sensor() // It wakes with another port.
	s.send(snPing + "sleeper")
	for i := range 30 {
		s.receive(id, fmt.Sprint(i))
	}
	s.expect(snPong)
	s.ask(snPing+"sleeper", snPong)

	b.publish("a", "awake", 1, false)
	s.ask(snResume+"sleeper", snAccepted)
	s.receive(s.acceptTopic("a"), "awake")
}

func TestSNSessionSurvivesACrash(t *testing.T) {
	t.Parallel()
	b := start(t, snListen)
	s := b.sensor()
	s.ask(snResume+"s", snAccepted)
	s.subscribe("a", 1)
	s.ask(snDisconnect, snDisconnect)
	b.publish("a", "x", 1, false)
	s = b.crash().sensor()
	s.ask(snResume+"s", snAccepted)
	s.acceptTopic("a")
	s.expect("\x0c?????x")
}

func TestSNWills(t *testing.T) {
	t.Parallel()
	b := start(t, snListen)
	sub := b.connect("sub").subscribe("will/+", 0)
	connect := func(id string) *sensor {
		s := b.sensor()
		s.ask(snConnectWithWill+id, "\x06")
		s.ask("\x07\x20will/"+id, "\x08")
		s.ask("\x09"+id+" is gone", snAccepted)
		return s
	}
	connect("polite").ask(snDisconnect, snDisconnect)
	bystander := b.connectSensor("bystander")
	connect("broken").send("\x0c")
	sub.receive("broken is gone")
	bystander.ask(snPing, snPong)

	s := connect("sleeper")
	s.ask("\x1a\x00will/#", "\x1b\x03")
	s.ask("\x1a\x00will/new", "\x1b\x00")
	s.ask("\x1coverslept", "\x1d\x00")
	s.ask(snDisconnect+"\x00\x01", snDisconnect)
	same(t, "topic", sub.receive("overslept").Topic, "will/new")
}

func TestSNWillOutlastsDisconnectAndRestart(t *testing.T) {
	t.Parallel()
	const resumeWithWill, malformed = "\x04\x08\x01\x00\x3c", "\x0c"
	b := start(t, snListen)
	s := b.sensor()
	s.ask(resumeWithWill+"s", "\x06")
	s.ask("\x07\x20will/s", "\x08")
	s.ask("\x09gone", snAccepted)
	s.ask(snDisconnect, snDisconnect)

	b = b.restart()
	sub := b.connect("sub").subscribe("will/+", 0)
	// The will also outlasts its own publication.
	for range 2 {
		s = b.sensor()
		s.ask(snResume+"s", snAccepted)
		s.send(malformed)
		sub.receive("gone")
	}

	// An empty WILLTOPIC deletes it.
	s.ask(resumeWithWill+"s", "\x06")
	s.ask("\x07", snAccepted)
	s.ask(snDisconnect, snDisconnect)
	s.ask(snResume+"s", snAccepted)
	s.send(malformed)
	testbed.Eventually(t, "the sensor to be lost", func() bool { return !b.Sessions(0, 1)[0].Connected })
	b.publish("will/none", "marker", 1, false)
	sub.receive("marker")
}

func TestSNAdmission(t *testing.T) {
	t.Parallel()
	b := startWithDevices(t, snListen+"users: {meters: {mqttsn: meter1, publish: 'meters/#'}}")
	b.sensor().ask(snConnect+"KEY-none", snRefused)

	meter := b.connectSensor("meter1")
	meter.ask("\x0c\x20"+meter.register("meters/1")+"\x00\x02x", "\x0d??\x00\x02\x00")
	meter.ask("\x0c\x40"+meter.register("other")+"\x00\x03x", "\x0d??\x00\x03\x03")

	fan := b.connectSensor(b.keyed("KEY-fan"))
	id := fan.subscribe(b.keyed("actuator/ana/KEY-fan"), 1)
	command := b.command("fan", "1", time.Hour)
	fan.receive(id, "m1=1")
	b.awaitState(command, device.Delivered)
	fan.ask("\x0c\x20"+fan.register(b.keyed("publish/ana/KEY-fan"))+"\x00\x02m1=1", "\x0d??\x00\x02\x00")
	same(t, "readings", b.rows("device_readings"), 1)
	must(t, b.devices.Remove(t.Context(), "fan"))
	fan.expect(snDisconnect)
}

func TestSNStrangerNeverGetsMoreThanItSent(t *testing.T) {
	t.Parallel()
	b := start(t, snListen+users)
	s, random, buf := b.sensor(), rand.New(rand.NewPCG(1, 1)), make([]byte, 256)
	answers := 0
	for kind := range byte(0x20) {
		for size := range 10 {
			packet := []byte{kind}
			for range size {
				packet = append(packet, byte(random.IntN(3)))
			}
			if kind == 1 && size == 1 {
				continue
			}
			// SEARCHGW is always answered, and so ends the answers to the packet.
			s.send(string(packet))
			s.send("\x01\x00")
			for got := 0; ; answers++ {
				must(t, s.conn.SetReadDeadline(time.Now().Add(testbed.Patience)))
				n, err := s.conn.Read(buf)
				if must(t, err); string(buf[:n]) == "\x03\x02\x01" {
					break
				}
				if got += n; got > len(packet)+1 {
					t.Fatalf("%q was answered with %d bytes", packet, got)
				}
			}
		}
	}
	same(t, "some were answered", answers > 0, true)
}

func TestSNRandomPacketsLeaveTheGatewayServing(t *testing.T) {
	t.Parallel()
	b := start(t, snListen)
	random, bystander := rand.New(rand.NewPCG(2, 2)), b.connectSensor("bystander")
	shapes := strings.Fields("04f1ss* 07f* 09* 0attii* 0bttiic 0cfttii* 0dttiic 0eii 0fii 10ii 12fii* 14fii* 16 18ss 1af* 1c*")
	for i := range 20 {
		s := b.connectSensor(fmt.Sprint("s", i))
		s.subscribe("#", 2)
		for range 40 {
			shape, packet := shapes[random.IntN(len(shapes))], []byte{0}
			_, err := fmt.Sscanf(shape[:2], "%x", &packet[0])
			must(t, err)
			for _, field := range shape[2:] {
				choices := map[rune]string{'f': "\x00\x02\x04\x0c\x22\x42\x62", '1': "\x01", 's': "\x01\x02", 't': "a", '*': "a#"}[field]
				if choices == "" {
					choices = "\x00\x01"
				}
				packet = append(packet, choices[random.IntN(len(choices))])
			}
			s.send(string(packet))
		}
		bystander.ask(snPing, snPong)
	}
	same(t, "an MQTT client", b.dial().hello("p"), mqtt.Success)
}
