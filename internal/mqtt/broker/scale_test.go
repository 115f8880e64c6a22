//go:build linux

package broker_test

import (
	"context"
	"flag"
	"fmt"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"sluice/internal/mqtt"
	"sluice/internal/testing/testbed"
)

var large = flag.Bool("large", false, "measure the real program's memory and delay at full size, on a quiet machine")

func TestMain(m *testing.M) {
	flag.Parse()
	if *large {
		os.Exit(testbed.WithBinary(m))
	}
	m.Run()
}

// program is the real one, with limits.memory at 512 MiB.
type program struct {
	*testbed.Sluice
	t       *testing.T
	address string
}

func startProgram(t *testing.T) *program {
	if !*large {
		t.Skip("it needs -large")
	}
	address := fmt.Sprint("127.0.0.1:", testbed.FreePort(t))
	config := fmt.Sprintf("broker: {listen: ['mqtt://%s']}\nlimits: {memory: 512MiB}", address)
	return &program{testbed.StartSluice(t, config), t, address}
}

func (s *program) connect(id string, options ...option) *peer {
	conn, err := new(net.Dialer).DialContext(s.t.Context(), "tcp", s.address)
	must(s.t, err)
	p := over(s.t, conn)
	same(s.t, "CONNACK", p.hello(id, options...), mqtt.Success)
	return p
}

// mebibytes reads VmHWM or VmRSS.
func (s *program) mebibytes(field string) (n int) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", s.PID()))
	must(s.t, err)
	_, rest, _ := strings.Cut(string(status), field+":")
	_, err = fmt.Sscan(rest, &n)
	must(s.t, err)
	return n >> 10
}

func (s *program) retain(count int, format string, size int) {
	p := s.connect("retainer")
	for done := 0; done < count; done += 1000 {
		for i := range min(1000, count) {
			p.send(retain(fmt.Sprintf(format, done+i), strings.Repeat("x", size)))
		}
		for range min(1000, count) {
			same(s.t, "PUBACK", p.ack(mqtt.PUBACK).Reason, mqtt.Success)
		}
	}
}

// measure runs load, and for two seconds more, beside an unrelated publisher.
func (s *program) measure(load func()) {
	ctx, stop := context.WithCancel(s.t.Context())
	defer stop()
	var longest time.Duration
	var probe errgroup.Group
	other := s.connect("unrelated")
	probe.Go(func() error {
		for ticks := time.Tick(5 * time.Millisecond); ctx.Err() == nil; <-ticks {
			began := time.Now()
			if err := other.flood("$unrelated", 0, 1, 100, 1); err != nil {
				return err
			}
			longest = max(longest, time.Since(began))
		}
		return nil
	})
	load()
	time.AfterFunc(2*time.Second, stop)
	must(s.t, probe.Wait())
	peak := s.mebibytes("VmHWM")
	s.t.Logf("peak memory %d MiB, longest wait of an unrelated publisher %v", peak, longest)
	if peak > 512 || longest > 100*time.Millisecond {
		s.t.Error("that is above 512 MiB or 100 ms")
	}
}

func TestLargeRetainedSets(t *testing.T) {
	for name, c := range map[string]struct {
		format                   string
		topics, size, clients    int
		reading, withSessionKept bool
	}{
		"20 readers":                {"r/%d", 100_000, 110, 20, true, false},
		"20 persistent readers":     {"r/%d", 100_000, 110, 20, true, true},
		"100 that do not read":      {"r/%d", 100_000, 110, 100, false, false},
		"100 persistent that don't": {"r/%d", 100_000, 110, 100, false, true},
		"64 levels":                 {"r/%d" + strings.Repeat("/a", 62), 100_000, 10, 1, true, false},
		"one of 15 MiB":             {"r/%d", 1, 15 << 20, 100, false, false},
	} {
		t.Run(name, func(t *testing.T) {
			s := startProgram(t)
			s.retain(c.topics, c.format, c.size)
			var peers []*peer
			for i := range c.clients {
				var options []option
				if c.withSessionKept {
					options = append(options, resuming)
				}
				peers = append(peers, s.connect(fmt.Sprint(i), options...))
			}
			s.measure(func() {
				var readers errgroup.Group
				for _, p := range peers {
					p.subscribe("#", 1)
					if c.reading {
						readers.Go(func() error { return p.acknowledge(c.topics) })
					}
				}
				must(t, readers.Wait())
			})
		})
	}
}

func (p *peer) acknowledge(count int) (err error) {
	var acks []byte
	var m mqtt.Publish
	for ; count > 0 && err == nil; count-- {
		var frame mqtt.Frame
		if frame, err = p.next(); err == nil {
			err = m.Decode(frame, p.version)
		}
		acks = mqtt.AppendAck(acks, mqtt.PUBACK, m.ID)
		if err == nil && p.reader.Drained() {
			_, err = p.conn.Write(acks)
			acks = acks[:0]
		}
	}
	return err
}

func TestLargeStalledPublishers(t *testing.T) {
	s := startProgram(t)
	packet := (&mqtt.Publish{Message: note("a", strings.Repeat("x", 16<<20), 1), ID: 1}).Append(nil, mqtt.V5)
	s.measure(func() {
		var peers []*peer
		for i := range 100 {
			peers = append(peers, s.connect(fmt.Sprint(i)))
			peers[i].write(packet[:15<<20])
		}
		same(t, "another large message", s.connect("prompt").publish(note("b", strings.Repeat("x", 8<<20), 1)), mqtt.Success)
		for _, p := range peers {
			p.write(packet[15<<20:])
		}
		for _, p := range peers {
			p.ack(mqtt.PUBACK)
		}
	})
}

func TestLargeMessagesForSubscribersThatDoNotRead(t *testing.T) {
	s := startProgram(t)
	payload, pub := strings.Repeat("0123456789", 1<<20), s.connect("pub")
	var peers []*peer
	s.measure(func() {
		for i := range 80 {
			peers = append(peers, s.connect(fmt.Sprint(i)).subscribe(fmt.Sprint(i), 1))
			pub.publish(note(fmt.Sprint(i), payload, 1))
		}
		for _, p := range peers {
			same(t, "the payload is whole", string(p.peek().Payload) == payload, true)
			p.reader = mqtt.Reader{}
		}
	})
}

func TestLargeCountOfIdleClients(t *testing.T) {
	s := startProgram(t)
	peers := make([]*peer, 10_000)
	for i := range peers {
		peers[i] = s.connect(fmt.Sprint("idle", i), v311, func(c *mqtt.Connect) { c.KeepAlive = 600 })
		peers[i].subscribe(fmt.Sprint("cmd/d", i), 1)
	}
	for _, p := range peers {
		p.ping()
	}
	used := s.mebibytes("VmHWM")
	t.Logf("%d MiB", used)
	if used > 80 {
		t.Error("that is above 80 MiB")
	}
}
