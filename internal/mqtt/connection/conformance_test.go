package connection

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"sluice/internal/message"
	"sluice/internal/mqtt"
	"sluice/internal/storage/journal"
	"sluice/internal/testing/testbed"
)

// profile is a broker's row of the table in docs/connections.md.
type profile struct {
	name    string
	start   func(*testing.T) server
	version string
	// doublesIn and doublesOut mean that a broken link may double a QoS 2 message
	// to or from Sluice, and doublesAtRestart that the broker's restart may.
	doublesIn, doublesOut, doublesAtRestart bool
	// resendsReleased means that it sends a message again if its PUBCOMP is lost.
	resendsReleased bool
	// volatile means that its restart loses the sessions.
	volatile bool
	// unordered means that it sends a session's queue in any order.
	unordered bool
	shares    bool
}

func TestConformance(t *testing.T) {
	t.Parallel()
	for _, p := range []profile{
		{name: "mosquitto", start: startMosquitto, version: "5", shares: true},
		{name: "mosquitto-3.1.1", start: startMosquitto, version: "3.1.1", shares: true},
		{name: "mochi", start: startMochi, version: "auto", shares: true, volatile: true, unordered: true},
		{name: "nats", start: startNATS, version: "auto", doublesAtRestart: true},
		{name: "aedes", start: startAedes, version: "auto", doublesOut: true, volatile: true},
		{name: "rabbitmq", start: startRabbitMQ, version: "auto", doublesIn: true, doublesOut: true, doublesAtRestart: true},
		{name: "activemq", start: startActiveMQ, version: "auto", resendsReleased: true, doublesOut: true, doublesAtRestart: true},
	} {
		t.Run(p.name, func(t *testing.T) {
			t.Parallel()
			s := p.start(t)
			run := func(name string, test func(*trial)) {
				t.Run(name, func(t *testing.T) { test(newTrial(t, p, s, name)) })
			}
			run("offline", (*trial).offlineQueue)
			run("cutPUBREC", func(c *trial) { c.cutInbound(mqtt.PUBREC) })
			run("cutPUBCOMP", func(c *trial) { c.cutInbound(mqtt.PUBCOMP) })
			run("restart", (*trial).restartSluice)
			run("outPUBREC", func(c *trial) { c.cutOutbound(mqtt.PUBREC) })
			run("outPUBCOMP", func(c *trial) { c.cutOutbound(mqtt.PUBCOMP) })
			run("newStore", (*trial).publishFromNewStore)
			run("share", (*trial).share)
			run("brokerRestart", (*trial).restartBroker)
		})
	}
}

// trial is one case against one broker. Sluice reaches the broker through a
// relay, and the other party, which publishes and watches, reaches it directly.
type trial struct {
	*bed
	profile
	server
	relay *relay
	// id is the case's topic, and the start of its client ids.
	id    string
	other *Connection
}

func newTrial(t *testing.T, p profile, s server, id string) *trial {
	c := &trial{bed: newSerialBed(t), profile: p, server: s, relay: newRelay(t, s.addr), id: id}
	c.other, _ = c.run("url: mqtt://"+s.addr, Options{Passing: true})
	return c
}

func (c *trial) config() string {
	return "url: mqtt://" + c.relay.addr + "\nversion: " + c.version + "\nclient_id: " + c.id
}

func (c *trial) subscribe() (journal.Subscription, func()) {
	sub := c.trigger("in", 2, c.id)
	_, stop := c.run(c.config(), Options{}, sub)
	c.ready(sub)
	return sub, stop
}

func (c *trial) feed(payloads ...string) {
	c.t.Helper()
	for _, payload := range payloads {
		c.up(c.other)
		delivered(c.t, c.publish(c.other, []message.Publication{{Topic: c.id, Payload: []byte(payload), QoS: 2}}), 1)
	}
}

// received tests that nothing is lost, and that nothing is doubled unless the
// broker is known for that and status says so.
func (c *trial) received(sub journal.Subscription, mayDouble bool, notice func() string, want ...string) {
	c.t.Helper()
	defer func() { c.t.Logf("got %.200s; notice %q", fmt.Sprint(payloads(sub)), notice()) }()
	testbed.Eventually(c.t, "every message", func() bool {
		got := payloads(sub)
		return !slices.ContainsFunc(want, func(w string) bool { return !slices.Contains(got, w) })
	})
	if got := payloads(sub); len(got) > len(want) && mayDouble {
		testbed.Eventually(c.t, "status to tell", func() bool { return strings.Contains(notice(), "twice") })
	} else {
		c.same(got, want)
	}
}

func (c *trial) same(got, want []string) {
	c.t.Helper()
	if c.unordered {
		got, want = slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))
	}
	equal(c.t, got, want)
}

// arrived is received for a trigger, once the broker has ended every exchange.
func (c *trial) arrived(sub journal.Subscription, mayDouble bool, want ...string) {
	c.t.Helper()
	notice := func() string { return sub.Journal.Source().Notice }
	c.received(sub, mayDouble, notice, want...)
	if !mayDouble {
		c.exchangesEnded(sub)
		c.same(payloads(sub), want)
	}
	if lost := sub.Journal.Source().SessionsLost; lost > 0 {
		c.t.Fatalf("%d sessions are counted as lost", lost)
	}
}

func (c *trial) exchangesEnded(sub journal.Subscription) {
	c.t.Helper()
	if c.name == "aedes" { // It sometimes releases one id twice, and another never.
		return
	}
	testbed.Eventually(c.t, "the exchanges to end", func() bool {
		taken := recall(sub.Journal.Session()).taken
		return taken.ids.Len() == 0
	})
}

// loseAnswer has the relay lose Sluice's next answer of this kind to the message
// "A", or its PUBACK if the broker has no QoS 2, and all that follows on that link.
func (c *trial) loseAnswer(sub journal.Subscription, kind mqtt.Type) {
	if sub.Journal.Source().GrantedQoS < 2 {
		kind = mqtt.PUBACK
	}
	lost := c.relay.lose(toBroker, kind)
	c.feed("A")
	testbed.Receive(c.t, "the answer", lost)
}

func (c *trial) offlineQueue() {
	_, stop := c.subscribe()
	stop()
	c.feed(numbers(30)...)
	sub, _ := c.subscribe()
	c.arrived(sub, false, numbers(30)...)
	if journaled(sub)[0].Queued == 0 {
		c.t.Fatal("a queued message does not date from the disconnection")
	}
}

func (c *trial) cutInbound(at mqtt.Type) {
	sub, _ := c.subscribe()
	c.loseAnswer(sub, at)
	c.relay.cut()
	c.feed("B")
	c.arrived(sub, c.doublesIn || c.resendsReleased && at == mqtt.PUBCOMP, "A", "B")
}

func (c *trial) restartSluice() {
	sub, stop := c.subscribe()
	c.loseAnswer(sub, mqtt.PUBREC)
	c.relay.refuse.Store(true)
	c.relay.cut()
	stop()
	c.relay.refuse.Store(false)
	sub, _ = c.subscribe()
	c.feed("B")
	c.arrived(sub, c.doublesIn, "A", "B")
}

func (c *trial) restartBroker() {
	sub, _ := c.subscribe()
	c.feed("Z")
	c.has(sub, "Z")
	c.exchangesEnded(sub)
	c.loseAnswer(sub, mqtt.PUBREC)
	c.feed("B")
	c.relay.refuse.Store(true)
	c.restart()
	c.relay.cut()
	testbed.Eventually(c.t, "the trigger to notice", func() bool { return !sub.Journal.Source().Listening })
	c.relay.refuse.Store(false)
	c.ready(sub)
	c.feed("C")
	if !c.volatile {
		c.received(sub, c.doublesAtRestart, func() string { return sub.Journal.Source().Notice }, "Z", "A", "B", "C")
		return
	}
	testbed.Eventually(c.t, "the new message", func() bool { return slices.Contains(payloads(sub), "C") })
	if lost := sub.Journal.Source().SessionsLost; lost != 1 {
		c.t.Fatalf("%d sessions are counted as lost", lost)
	}
}

func (c *trial) watch() journal.Subscription {
	sub := c.trigger("watcher", 2, c.id)
	c.run("url: mqtt://"+c.addr+"\nclient_id: "+c.id, Options{}, sub)
	c.ready(sub)
	return sub
}

// deliver hands calls over until the broker has them, as a delivery does.
func (c *trial) deliver(through *Connection, pubs []message.Publication) {
	c.t.Helper()
	testbed.Eventually(c.t, "the calls to be delivered", func() bool {
		report := c.publish(through, pubs)
		pubs = pubs[report.Done:]
		return len(pubs) == 0 && len(report.Refused) == 0
	})
}

func (c *trial) cutOutbound(at mqtt.Type) {
	watcher, pubs := c.watch(), calls(c.id, 2, "Z", "A", "B")
	through, _ := c.run(c.config(), Options{Publishes: true})
	c.deliver(through, pubs[:1])
	if through.Status().Notice != "" {
		at = mqtt.PUBACK
	}
	lost := c.relay.lose(fromBroker, at)
	report := c.publishing(through, pubs[1:2])
	testbed.Receive(c.t, "the answer", lost)
	c.relay.cut()
	testbed.Receive(c.t, "Publish", report)
	c.deliver(through, pubs[1:])
	c.received(watcher, c.doublesOut, func() string { return through.Status().Notice }, "Z", "A", "B")
}

// A store with no record of a session that the broker has must still publish at QoS 2.
func (c *trial) publishFromNewStore() {
	if *slowBrokers == "" {
		c.t.Skip("it takes 65,535 round trips; run with -brokers")
	}
	watcher := c.watch()
	through, stop := c.run(c.config(), Options{Publishes: true})
	c.up(through)
	stop()
	through, _ = c.run(c.config(), Options{Publishes: true})
	c.deliver(through, calls(c.id, 2, "A", "B"))
	c.received(watcher, false, func() string { return through.Status().Notice }, "A", "B")
}

func (c *trial) share() {
	sub := c.trigger("in", 1, "$share/g/"+c.id)
	c.run(c.config(), Options{}, sub)
	if !c.shares {
		defer func() { c.t.Logf("%+v", sub.Journal.Source()) }()
		testbed.Eventually(c.t, "status to tell", func() bool {
			source := sub.Journal.Source()
			return strings.Contains(source.Error, "no shared subscriptions") || c.name == "activemq" && source.Listening && source.Notice != ""
		})
		return
	}
	c.ready(sub)
	c.feed("A")
	c.has(sub, "A")
	if source := sub.Journal.Source(); source.Error+source.Notice != "" {
		c.t.Fatalf("got %+v", source)
	}
}

type direction bool

const toBroker, fromBroker direction = true, false

// relay passes packets between Sluice and a broker, and loses those that a test picks.
type relay struct {
	addr   string
	refuse atomic.Bool

	mu    sync.Mutex
	conns []net.Conn
	way   direction
	kind  mqtt.Type
	lost  chan struct{}
}

func newRelay(t *testing.T, broker string) *relay {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	r := &relay{addr: listener.Addr().String()}
	t.Cleanup(func() {
		_ = listener.Close()
		r.cut()
	})
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			far, err := net.Dial("tcp", broker)
			if err != nil {
				_ = near.Close()
				continue
			}
			r.mu.Lock()
			r.conns = append(r.conns, near, far)
			r.mu.Unlock()
			go r.pass(near, far, toBroker)
			go r.pass(far, near, fromBroker)
		}
	}()
	return r
}

func (r *relay) pass(from, to net.Conn, way direction) {
	defer to.Close()
	in, out := bufio.NewReader(from), bufio.NewWriter(to)
	for !r.refuse.Load() {
		first, _ := in.ReadByte()
		size, err := binary.ReadUvarint(in)
		if err != nil {
			return
		}
		if r.picks(way, mqtt.Type(first>>4)) {
			_, _ = io.Copy(io.Discard, in)
			return
		}
		_, _ = out.Write(binary.AppendUvarint([]byte{first}, size))
		_, _ = io.CopyN(out, in, int64(size))
		if in.Buffered() == 0 {
			_ = out.Flush()
		}
	}
}

// lose drops the next packet of a kind, and all that follows it that way on its link.
func (r *relay) lose(way direction, kind mqtt.Type) <-chan struct{} {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.way, r.kind, r.lost = way, kind, make(chan struct{})
	return r.lost
}

func (r *relay) picks(way direction, kind mqtt.Type) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.lost == nil || way != r.way || kind != r.kind {
		return false
	}
	close(r.lost)
	r.lost = nil
	return true
}

func (r *relay) cut() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, conn := range r.conns {
		_ = conn.Close()
	}
	r.conns = nil
}
