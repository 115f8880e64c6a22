package broker_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"sluice/internal/device"
	"sluice/internal/input/event"
	"sluice/internal/message"
	"sluice/internal/mqtt"
	"sluice/internal/mqtt/broker"
	"sluice/internal/setting"
	"sluice/internal/storage/journal"
	"sluice/internal/storage/sqlite"
	"sluice/internal/testing/testbed"
)

// bed is a running broker on a real store.
type bed struct {
	*broker.Broker
	t       testing.TB
	dir     string
	text    string
	store   *sqlite.Store
	logs    *logs
	devices *device.Registry
	// keys has the key of each device that startWithDevices has made.
	keys map[string]string
	stop func()
}

type logs struct {
	mu  sync.Mutex
	buf bytes.Buffer
}

func (l *logs) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.buf.Write(p)
}

func (l *logs) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.buf.String()
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func same[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func contains(t testing.TB, text, part string) {
	t.Helper()
	if !strings.Contains(text, part) {
		t.Fatalf("%q is not in %q", part, text)
	}
}

func check(text string) (*broker.Config, *setting.Checker) {
	if !strings.Contains(text, "listen:") {
		text += "\nlisten: mqtt://127.0.0.1:0"
	}
	config, k := &broker.Config{}, setting.NewChecker(".")
	setting.Decode(setting.Parse("broker.yaml", []byte(text), k), config, k)
	config.Check(k)
	return config, k
}

func configure(t testing.TB, text string) *broker.Config {
	t.Helper()
	config, k := check(text)
	must(t, k.Err())
	return config
}

func start(t testing.TB, text string, options ...func(*broker.Options)) *bed {
	t.Helper()
	return startIn(t, t.TempDir(), text, options...)
}

func startIn(t testing.TB, dir, text string, options ...func(*broker.Options)) *bed {
	t.Helper()
	s, err := sqlite.Open(t.Context(), dir)
	must(t, err)
	b := &bed{t: t, dir: dir, text: text, store: s, logs: &logs{}}
	o := broker.Options{Store: s, Logger: slog.New(slog.NewTextHandler(b.logs, nil))}
	ignore := func(event.Name, event.Body) {}
	b.devices, err = device.Open(t.Context(), device.Options{
		Store: s, Logger: o.Logger, Broker: func() *broker.Broker { return b.Broker }, Emit: ignore, Announce: ignore,
		Disk: func() int64 { return 1 << 30 },
	})
	must(t, err)
	o.Devices = b.devices.Boards
	for _, set := range options {
		set(&o)
	}
	b.Broker, err = broker.New(t.Context(), configure(t, text), o)
	must(t, err)
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error, 1)
	go func() { done <- b.Run(ctx) }()
	b.stop = sync.OnceFunc(func() {
		cancel()
		if err := errors.Join(<-done, s.Close()); err != nil {
			t.Error(err)
		}
		if t.Failed() {
			t.Log(b.logs)
		}
	})
	t.Cleanup(b.stop)
	testbed.Eventually(t, "the broker to start", func() bool { return !b.Status().Blocking })
	return b
}

func (b *bed) restart() *bed {
	b.t.Helper()
	b.stop()
	return startIn(b.t, b.dir, b.text)
}

// crash starts another broker on what is committed now, as after kill -9.
func (b *bed) crash() *bed {
	b.t.Helper()
	dir := b.t.TempDir()
	must(b.t, b.store.Backup(b.t.Context(), filepath.Join(dir, sqlite.File), false))
	return startIn(b.t, dir, b.text)
}

// address is the host and port of the nth listener.
func (b *bed) address(n int) string {
	_, address, _ := strings.Cut(b.Addresses()[n], "://")
	return address
}

func (b *bed) rows(table string) (n int) {
	b.t.Helper()
	must(b.t, b.store.DB().QueryRowContext(b.t.Context(), "SELECT count(*) FROM "+table).Scan(&n))
	return n
}

func (b *bed) commits() int64 {
	n, _ := b.store.Commits()
	return n
}

func (b *bed) publish(topic, payload string, qos byte, retain bool) {
	b.t.Helper()
	report := b.Publish(b.t.Context(), []message.Publication{{Topic: topic, Payload: []byte(payload), QoS: qos, Retain: retain}})
	if report.Done != 1 || len(report.Refused) > 0 {
		b.t.Fatalf("publishing to %s: %+v", topic, report)
	}
}

// trigger makes the subscription of a trigger with a journal in the bed's store.
func (b *bed) trigger(name string, quota journal.Quota, filters ...string) journal.Subscription {
	b.t.Helper()
	l, err := b.store.Log(b.t.Context(), "trigger/"+name+"/journal")
	must(b.t, err)
	j, err := journal.Open(b.t.Context(), l, quota)
	must(b.t, err)
	return journal.Subscription{Trigger: name, Filters: filters, QoS: 2, Retained: "new", Journal: j}
}

func journaled(t testing.TB, sub journal.Subscription) (messages []message.Message) {
	t.Helper()
	for from := uint64(1); from < sub.Journal.Log().Extent().Next; {
		records, err := sub.Journal.Log().Read(t.Context(), from, 1<<30)
		must(t, err)
		for _, record := range records {
			sealed, err := message.Open(record.Data)
			must(t, err)
			for m := (message.Message{}); sealed.Next(&m); {
				messages = append(messages, m)
			}
			from = record.Seq + 1
		}
	}
	return messages
}

// summary gives each message as topic=payload.
func summary(messages []message.Message) string {
	var parts []string
	for _, m := range messages {
		parts = append(parts, fmt.Sprintf("%s=%s", m.Topic, m.Payload))
	}
	return strings.Join(parts, " ")
}

// peer is a client whose every packet the test writes.
type peer struct {
	t       testing.TB
	conn    net.Conn
	reader  mqtt.Reader
	version mqtt.Version
	connack mqtt.Connack
	lastID  uint16
}

type option func(*mqtt.Connect)

func v311(c *mqtt.Connect) { c.Version = mqtt.V311 }

// resuming asks for a session that is kept.
func resuming(c *mqtt.Connect) {
	c.Clean, c.Props = false, c.Props.AddUint(mqtt.SessionExpiry, 3600)
}

func with(id mqtt.Property, n uint32) option {
	return func(c *mqtt.Connect) { c.Props = c.Props.AddUint(id, n) }
}

func as(user, password string) option {
	return func(c *mqtt.Connect) {
		c.HasUsername, c.Username, c.HasPassword, c.Password = true, user, true, password
	}
}

func will(topic, payload string, delay uint32) option {
	return func(c *mqtt.Connect) {
		c.Will = &message.Publication{Topic: topic, Payload: []byte(payload), QoS: 1, Props: mqtt.Properties(nil).AddUint(mqtt.WillDelay, delay)}
	}
}

func over(t testing.TB, conn net.Conn) *peer {
	t.Cleanup(func() { _ = conn.Close() })
	return &peer{t: t, conn: conn, reader: mqtt.Reader{Source: conn, Version: mqtt.V5}, version: mqtt.V5}
}

func (b *bed) dial() *peer {
	b.t.Helper()
	conn, err := new(net.Dialer).DialContext(b.t.Context(), "tcp", b.address(0))
	must(b.t, err)
	return over(b.t, conn)
}

// hello sends CONNECT, by default a clean one in MQTT 5, and gives the answer.
func (p *peer) hello(id string, options ...option) mqtt.Reason {
	p.t.Helper()
	connect := mqtt.Connect{Version: mqtt.V5, ClientID: id, Clean: true}
	for _, set := range options {
		set(&connect)
	}
	p.version, p.reader.Version = connect.Version, connect.Version
	p.write(connect.Append(nil))
	must(p.t, p.connack.Decode(p.expect(mqtt.CONNACK), p.version))
	return p.connack.Reason
}

func (b *bed) connect(id string, options ...option) *peer {
	b.t.Helper()
	p := b.dial()
	same(b.t, "CONNACK for "+id, p.hello(id, options...), mqtt.Success)
	return p
}

func (p *peer) write(packet []byte) {
	p.t.Helper()
	_, err := p.conn.Write(packet)
	must(p.t, err)
}

func (p *peer) next() (mqtt.Frame, error) {
	if p.reader.Drained() {
		_ = p.conn.SetReadDeadline(time.Now().Add(testbed.Patience))
	}
	return p.reader.Next()
}

func (p *peer) expect(t mqtt.Type) mqtt.Frame {
	p.t.Helper()
	frame, err := p.next()
	if err != nil || frame.Type != t {
		p.t.Fatalf("got %v %q and error %v, want %v", frame.Type, frame.Body, err, t)
	}
	return frame
}

func (p *peer) ack(t mqtt.Type) (ack mqtt.Ack) {
	p.t.Helper()
	must(p.t, ack.Decode(p.expect(t), p.version))
	return ack
}

func (p *peer) answer(t mqtt.Type, id uint16) { p.write(mqtt.AppendAck(nil, t, id)) }

// ping shows that nothing else is due to the peer.
func (p *peer) ping() {
	p.t.Helper()
	p.write(mqtt.AppendPing(nil, mqtt.PINGREQ))
	p.expect(mqtt.PINGRESP)
}

// closed waits for the broker to hang up, and gives any reason that it sent.
func (p *peer) closed() (reason mqtt.Reason) {
	p.t.Helper()
	for {
		frame, err := p.next()
		switch {
		case errors.Is(err, os.ErrDeadlineExceeded):
			p.t.Fatal("the connection stays open")
		case err != nil:
			_ = p.conn.Close()
			return reason
		case frame.Type != mqtt.DISCONNECT:
			p.t.Fatalf("got %v, want the end of the connection", frame.Type)
		}
		var d mqtt.Disconnect
		must(p.t, d.Decode(frame, p.version))
		reason = d.Reason
	}
}

func (p *peer) leave() {
	p.t.Helper()
	p.write((&mqtt.Disconnect{}).Append(nil, p.version))
	p.closed()
}

func (p *peer) subscribeWith(props mqtt.Properties, sub mqtt.Subscription) mqtt.Reason {
	p.t.Helper()
	p.write((&mqtt.Subscribe{ID: 1, Props: props, Subscriptions: []mqtt.Subscription{sub}}).Append(nil, p.version))
	var ack mqtt.Suback
	must(p.t, ack.Decode(p.expect(mqtt.SUBACK), p.version))
	return ack.Reasons[0]
}

func (p *peer) ask(filter string, qos byte) mqtt.Reason {
	p.t.Helper()
	return p.subscribeWith(nil, mqtt.Subscription{Filter: filter, QoS: qos})
}

func (p *peer) subscribe(filter string, qos byte) *peer {
	p.t.Helper()
	same(p.t, "SUBACK for "+filter, p.ask(filter, qos), mqtt.Reason(qos))
	return p
}

func note(topic, payload string, qos byte) message.Message {
	return message.Message{Topic: topic, Payload: []byte(payload), QoS: qos}
}

// send does not wait for the answer.
func (p *peer) send(m message.Message) uint16 {
	p.t.Helper()
	p.lastID = p.lastID%mqtt.MaxID + 1
	p.write((&mqtt.Publish{Message: m, ID: p.lastID}).Append(nil, p.version))
	return p.lastID
}

// publish goes through the whole exchange, and gives the broker's verdict.
func (p *peer) publish(m message.Message) mqtt.Reason {
	p.t.Helper()
	id := p.send(m)
	if m.QoS == 0 {
		return mqtt.Success
	}
	ack := p.ack(mqtt.FirstAnswer(m.QoS))
	same(p.t, "acknowledged id", ack.ID, id)
	if m.QoS == 2 && !ack.Reason.Failed() {
		p.answer(mqtt.PUBREL, id)
		p.ack(mqtt.PUBCOMP)
	}
	return ack.Reason
}

// peek reads a message and leaves it unacknowledged.
func (p *peer) peek() (m mqtt.Publish) {
	p.t.Helper()
	frame := p.expect(mqtt.PUBLISH)
	frame.Body = slices.Clone(frame.Body)
	must(p.t, m.Decode(frame, p.version))
	return m
}

// receive reads a message with this payload, and acknowledges it at QoS 1.
func (p *peer) receive(payload string) mqtt.Publish {
	p.t.Helper()
	m := p.peek()
	same(p.t, "payload", string(m.Payload), payload)
	if m.QoS == 1 {
		p.answer(mqtt.PUBACK, m.ID)
	}
	return m
}
