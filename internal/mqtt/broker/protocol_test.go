package broker_test

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"sluice/internal/clock/clocktest"
	"sluice/internal/message"
	"sluice/internal/mqtt"
	"sluice/internal/mqtt/broker"
	"sluice/internal/testing/testbed"
	"sluice/internal/wire"
)

func retain(topic, payload string) message.Message {
	m := note(topic, payload, 1)
	m.Retained = true
	return m
}

func props(id mqtt.Property, n uint32) mqtt.Properties { return mqtt.Properties(nil).AddUint(id, n) }

func TestOverlappingFiltersGiveOneCopyWithEveryID(t *testing.T) {
	t.Parallel()
	b := start(t, "")
	sub := b.connect("sub")
	sub.subscribeWith(props(mqtt.SubscriptionID, 7), mqtt.Subscription{Filter: "a/#"})
	sub.subscribeWith(props(mqtt.SubscriptionID, 300), mqtt.Subscription{Filter: "+/b", QoS: 1})
	b.publish("$a/b", "not for a wildcard", 1, false)
	b.publish("a/b", "x", 2, false)
	m := sub.receive("x")
	same(t, "QoS", m.QoS, 1)
	same(t, "ids", fmt.Sprint(slices.Sorted(mqtt.Properties(m.Props).SubscriptionIDs())), "[7 300]")
	sub.ping()
}

func TestSubscriptionOptions(t *testing.T) {
	t.Parallel()
	b := start(t, "")
	b.publish("a", "old", 1, true)
	p := b.connect("p")
	p.subscribeWith(nil, mqtt.Subscription{Filter: "+", RetainHandling: mqtt.RetainedNever, NoLocal: true})
	p.publish(note("own", "x", 1))
	p.ping()
	ifNew := mqtt.Subscription{Filter: "a", RetainHandling: mqtt.RetainedIfNew}
	p.subscribeWith(nil, ifNew)
	same(t, "retained", p.receive("old").Retained, true)
	b.publish("a", "live", 1, true)
	same(t, "retained", p.receive("live").Retained, false)

	ifNew.RetainAsPublished = true
	p.subscribeWith(nil, ifNew)
	b.publish("a", "as published", 1, true)
	same(t, "retained", p.receive("as published").Retained, true)

	p.write((&mqtt.Unsubscribe{ID: 2, Filters: []string{"a", "+", "never"}}).Append(nil, mqtt.V5))
	var ack mqtt.Suback
	must(t, ack.Decode(p.expect(mqtt.UNSUBACK), mqtt.V5))
	same(t, "reasons", slices.Equal(ack.Reasons, []mqtt.Reason{0, 0, mqtt.NoSubscription}), true)
	b.publish("a", "unheard", 1, false)
	p.ping()
}

func TestRetainedMessagesSurviveACrash(t *testing.T) {
	t.Parallel()
	b := start(t, "")
	pub := b.connect("pub")
	for _, m := range []message.Message{retain("a", "1"), retain("a", "2"), retain("b", "3"), retain("b", "")} {
		pub.publish(m)
	}
	sub := b.crash().connect("sub").subscribe("#", 1)
	sub.receive("2")
	sub.ping()
}

func TestMoreRetainedMessagesThanFitInMemoryAllArrive(t *testing.T) {
	t.Parallel()
	b := start(t, "")
	pubs := make([]message.Publication, 2000)
	for i := range pubs {
		pubs[i] = message.Publication{Topic: fmt.Sprint("a/", i), Payload: make([]byte, 5000), QoS: 1, Retain: true}
	}
	same(t, "done", b.Publish(t.Context(), pubs).Done, len(pubs))
	sub, seen := b.connect("sub", with(mqtt.ReceiveMaximum, 50)).subscribe("a/+", 1), map[string]bool{}
	for range pubs {
		seen[sub.receive(string(pubs[0].Payload)).Topic] = true
	}
	same(t, "topics", len(seen), len(pubs))
}

func TestSharedSubscriptionsTakeTurnsAndPassOverTheAbsent(t *testing.T) {
	t.Parallel()
	b := start(t, "")
	b.publish("a", "retained", 1, true)
	one, two := b.connect("one").subscribe("$share/g/a", 1), b.connect("two", resuming).subscribe("$share/g/a", 1)
	other := b.connect("other").subscribe("$share/h/a", 1)
	for i, member := range []*peer{one, two, one, two} {
		b.publish("a", strconv.Itoa(i), 1, false)
		member.receive(strconv.Itoa(i))
		other.receive(strconv.Itoa(i))
	}
	two.leave()
	for range 2 {
		b.publish("a", "x", 1, false)
		one.receive("x")
	}
	one.leave()
	b.publish("a", "queued", 1, false)
	b.connect("two", resuming).receive("queued")
}

func TestTopicAliasesGoBothWays(t *testing.T) {
	t.Parallel()
	b := start(t, "")
	sub, pub := b.connect("sub", with(mqtt.TopicAliasMaximum, 1)).subscribe("#", 0), b.connect("pub")
	for _, row := range []struct{ sent, got string }{{"a", "a 1"}, {"", " 1"}, {"b", "b 0"}, {"", "b 0"}} {
		pub.send(message.Message{Topic: row.sent, Props: props(mqtt.TopicAlias, 9)})
		m := sub.peek()
		same(t, "topic and alias", fmt.Sprintf("%s %d", m.Topic, mqtt.Properties(m.Props).UintOr(mqtt.TopicAlias, 0)), row.got)
	}
	pub.send(message.Message{Props: props(mqtt.TopicAlias, 8)})
	same(t, "reason", pub.closed(), mqtt.BadTopicAlias)
}

func TestReceiveMaximumBoundsResendsToo(t *testing.T) {
	t.Parallel()
	b := start(t, "")
	sub := b.connect("sub", resuming).subscribe("a", 1)
	var ids []uint16
	for i := range 5 {
		b.publish("a", strconv.Itoa(i), 1, false)
		ids = append(ids, sub.peek().ID)
	}
	sub.answer(mqtt.PUBACK, ids[1])
	sub.leave()
	sub = b.connect("sub", resuming, with(mqtt.ReceiveMaximum, 1))
	for _, i := range []int{0, 2, 3, 4} {
		m := sub.peek()
		same(t, "resend", fmt.Sprint(string(m.Payload), m.ID, m.Duplicate), fmt.Sprint(strconv.Itoa(i), ids[i], true))
		sub.ping()
		sub.answer(mqtt.PUBACK, m.ID)
	}
}

func TestAMessageAboveTheClientsPacketSizeIsPassedOver(t *testing.T) {
	t.Parallel()
	b := start(t, "")
	sub := b.connect("sub", with(mqtt.MaximumPacketSize, 64), with(mqtt.ReceiveMaximum, 1)).subscribe("a", 1)
	b.publish("a", strings.Repeat("x", 64), 1, false)
	b.publish("a", "small", 1, false)
	sub.receive("small")
	same(t, "dropped", b.Status().Dropped, 1)
}

func TestExpiry(t *testing.T) {
	t.Parallel()
	b := start(t, "")
	b.connect("sub", resuming).subscribe("a", 1).leave()
	pub := b.connect("pub")
	for _, life := range []uint32{1, 100} {
		pub.publish(message.Message{Topic: "a", Payload: fmt.Append(nil, life), QoS: 1, Props: props(mqtt.MessageExpiry, life)})
	}
	pub.publish(message.Message{Topic: "r", Payload: []byte("x"), QoS: 1, Retained: true, Props: props(mqtt.MessageExpiry, 1)})
	// This session's end is the clock, and brings its delayed will forward.
	pub.subscribe("will", 0)
	_ = b.connect("brief", with(mqtt.SessionExpiry, 1), will("will", "over", 3600)).conn.Close()
	pub.receive("over")

	sub := b.connect("sub", resuming)
	if left := mqtt.Properties(sub.receive("100").Props).UintOr(mqtt.MessageExpiry, 0); left == 0 || left >= 100 {
		t.Errorf("%d s are left of 100", left)
	}
	sub.subscribe("r", 1).ping()
	same(t, "session present", b.connect("brief", resuming).connack.SessionPresent, false)
}

func TestSettingTheClockExpiresNothing(t *testing.T) {
	t.Parallel()
	first := start(t, "")
	first.connect("pub").publish(message.Message{
		Topic: "r", Payload: []byte("kept"), QoS: 1, Retained: true, Props: props(mqtt.MessageExpiry, 600),
	})
	first.stop()
	// The message's expiry is rewritten to what a clock that was an hour behind would have made it.
	history, _ := clocktest.JustSet(t, time.Hour)
	b := startIn(t, first.dir, "", func(o *broker.Options) {
		o.Clock = history
		var data []byte
		must(t, o.Store.DB().QueryRow(`SELECT data FROM broker_retained`).Scan(&data))
		r := wire.NewReader(data)
		expires := r.Int() - time.Hour.Milliseconds()
		_, err := o.Store.DB().Exec(`UPDATE broker_retained SET data = ?`, append(wire.AppendInt(nil, expires), r.Rest()...))
		must(t, err)
	})
	kept := b.connect("sub").subscribe("r", 1).receive("kept")
	if left := mqtt.Properties(kept.Props).UintOr(mqtt.MessageExpiry, 0); left < 500 || left > 600 {
		t.Errorf("%d s are left of 600", left)
	}
}

func TestWills(t *testing.T) {
	t.Parallel()
	b := start(t, "")
	sub := b.connect("sub").subscribe("will", 1)
	b.connect("polite", will("will", "polite", 0)).leave()
	_ = b.connect("back", will("will", "back in time", 3600), resuming).conn.Close()
	b.connect("back", resuming).leave()

	old := b.connect("twice", will("will", "taken over", 0))
	b.connect("twice")
	same(t, "reason", old.closed(), mqtt.SessionTakenOver)
	sub.receive("taken over")

	silent := b.connect("silent", will("will", "timed out", 0), func(c *mqtt.Connect) { c.KeepAlive = 1 })
	same(t, "reason", silent.closed(), mqtt.KeepAliveTimeout)
	sub.receive("timed out")

	_ = b.connect("delayed", will("will", "delayed", 1), resuming).conn.Close()
	same(t, "properties", len(sub.receive("delayed").Props), 0)
}

func TestCleanStartDiscardsTheSession(t *testing.T) {
	t.Parallel()
	b := start(t, "")
	b.connect("sub", resuming).subscribe("a", 1).leave()
	b.publish("a", "x", 1, false)
	b.connect("sub").leave()
	same(t, "rows", b.rows("broker_sessions")+b.rows("broker_batches"), 0)
	same(t, "session present", b.connect("sub", resuming).connack.SessionPresent, false)
}

func TestClientIDs(t *testing.T) {
	t.Parallel()
	b := start(t, "")
	assigned := b.connect("", resuming).connack.Props.Text(mqtt.AssignedClientID)
	same(t, "session present", b.connect(assigned, resuming).connack.SessionPresent, true)
	same(t, "3.1.1 with no id and no clean session", b.dial().hello("", v311, resuming), mqtt.BadClientID)
	same(t, "unknown version", b.dial().hello("x", func(c *mqtt.Connect) { c.Version = 2 }), mqtt.UnsupportedVersion)
}

func TestABadPacketEndsOnlyItsOwnConnection(t *testing.T) {
	t.Parallel()
	b := start(t, "")
	bystander := b.connect("bystander").subscribe("#", 1)
	for name, row := range map[string]struct {
		packet string
		reason mqtt.Reason
	}{
		"QoS 3":                   {"\x36\x06\x00\x01a\x00\x01\x00", mqtt.MalformedPacket},
		"endless length":          {"\x30\xff\xff\xff\xff\xff", mqtt.MalformedPacket},
		"wildcard in a topic":     {"\x30\x04\x00\x01#\x00", mqtt.BadTopic},
		"bad UTF-8":               {"\x30\x04\x00\x01\xff\x00", mqtt.MalformedPacket},
		"subscription identifier": {"\x30\x06\x00\x01a\x02\x0b\x01", mqtt.ProtocolError},
		"second CONNECT":          {string((&mqtt.Connect{Version: mqtt.V5}).Append(nil)), mqtt.ProtocolError},
		"huge SUBSCRIBE":          {"\x82\xff\xff\xff\x7f", mqtt.PacketTooLarge},
		"late session expiry":     {"\xe0\x07\x00\x05\x11\x00\x00\x00\x01", mqtt.ProtocolError},
	} {
		p := b.connect("p")
		p.write([]byte(row.packet))
		same(t, name, p.closed(), row.reason)
	}
	stranger := b.dial()
	stranger.write([]byte("GET / HTTP/1.1\r\n\r\n"))
	stranger.closed()
	bystander.ping()
}

func TestStoppingAcknowledgesWhatItCommitted(t *testing.T) {
	t.Parallel()
	b := start(t, "")
	b.connect("sub", resuming).subscribe("a", 1).leave()
	pub := b.connect("pub")
	for i := range 50 {
		pub.send(note("a", strconv.Itoa(i), 1))
	}
	testbed.Eventually(t, "the messages to be read", func() bool { return b.Status().Received == 50 })
	go b.stop()
	for range 50 {
		pub.ack(mqtt.PUBACK)
	}
	same(t, "reason", pub.closed(), mqtt.ServerShuttingDown)
	report := b.Publish(context.Background(), []message.Publication{{Topic: "a"}})
	same(t, "outage", report.Done == 0 && report.Err != nil, true)

	sub := b.restart().connect("sub", resuming)
	for i := range 50 {
		same(t, "DUP", sub.receive(strconv.Itoa(i)).Duplicate, false)
	}
}
