package connection

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"sluice/internal/mqtt"
	"sluice/internal/storage/journal"
	"sluice/internal/storage/log"
	"sluice/internal/testing/testbed"
)

func TestEachReplyWaitsForItsCommit(t *testing.T) {
	b, p := newBed(t), newPeer(t)
	hot := b.trigger("hot", 2, "a")
	b.run(p.url, Options{}, hot)
	v := p.welcome(false)
	v.grant()
	v.send(msg(9, 1, "a", "first"))
	v.acked(mqtt.PUBACK, 9)
	for _, step := range []struct {
		send  packet
		reply mqtt.Type
	}{{msg(1, 1, "a", "one"), mqtt.PUBACK}, {msg(1, 2, "a", "two"), mqtt.PUBREC}, {ack(mqtt.PUBREL, 1), mqtt.PUBCOMP}} {
		waiting, release := b.hold("hot")
		v.send(step.send)
		testbed.Receive(t, "the commit", waiting)
		v.silent()
		release(nil)
		v.acked(step.reply, 1)
	}
	equal(t, payloads(hot), []string{"first", "one", "two"})
	v.hangUp()
}

func TestQueuedMessagesBeforeSuback(t *testing.T) {
	b, p := newBed(t), newPeer(t)
	hot := b.trigger("hot", 1, "a")
	b.run(p.url, Options{}, hot)
	v := p.welcome(true)
	if h := v.hello; h.ClientID != "edge_hot" || h.Clean || h.Props.UintOr(mqtt.SessionExpiry, 0) < 30*86400 || h.Props.Has(mqtt.MaximumPacketSize) {
		t.Fatalf("CONNECT is %+v", h)
	}
	s := v.subscription()
	for i, payload := range numbers(100) {
		v.send(msg(uint16(i+1), 1, "a", payload))
	}
	for i := range 100 {
		v.acked(mqtt.PUBACK, uint16(i+1))
	}
	equal(t, payloads(hot), numbers(100))
	says(t, hot.Journal.Source().Error, "confirm")
	v.send(suback(s.ID, 1))
	b.ready(hot)
	v.hangUp()
}

func TestQoS2ResendAcrossRestart(t *testing.T) {
	eachVersion(t, func(t *testing.T, version string) {
		b, p := newBed(t), newPeer(t)
		open := func() journal.Subscription {
			hot := b.trigger("hot", 2, "a")
			hot.Retained = "ignore"
			return hot
		}
		_, stop := b.run(p.url+version, Options{}, open())
		v := p.welcome(false)
		v.grant()
		v.send(msg(5, 2, "a", "once"))
		v.acked(mqtt.PUBREC, 5)
		go stop()
		v.expect(mqtt.DISCONNECT)
		v.hangUp()
		stop()

		hot := open()
		b.run(p.url+version, Options{}, hot)
		v = p.welcome(true)
		v.grant()
		v.send(again(msg(5, 2, "a", "once")), msg(5, 2, "a", "once"), ack(mqtt.PUBREL, 5), msg(5, 2, "a", "next"))
		for _, reply := range []mqtt.Type{mqtt.PUBREC, mqtt.PUBREC, mqtt.PUBCOMP, mqtt.PUBREC} {
			v.acked(reply, 5)
		}
		equal(t, payloads(hot), []string{"once", "next"})
		v.hangUp()
	})
}

func TestIDsOfALostSessionSwallowNothing(t *testing.T) {
	t.Parallel()
	for name, connackArrives := range map[string]bool{"told": true, "the CONNACK that says so is lost": false} {
		t.Run(name, func(t *testing.T) {
			b, p := newBed(t), newPeer(t)
			hot := b.trigger("hot", 2, "a")
			b.run(p.url, Options{}, hot)
			v := p.welcome(false)
			v.grant()
			v.send(msg(1, 2, "a", "old"))
			v.acked(mqtt.PUBREC, 1)
			v.hangUp()
			if !connackArrives {
				p.accept().hangUp()
			}
			v = p.welcome(!connackArrives)
			v.grant()
			v.send(msg(1, 2, "a", "new"))
			v.acked(mqtt.PUBREC, 1)
			equal(t, payloads(hot), []string{"old", "new"})
			v.hangUp()
		})
	}
}

func TestCrashBetweenTwoJournalsOfOneSession(t *testing.T) {
	b, p := newBed(t), newPeer(t)
	config := p.url + "\nversion: 3.1.1\nsingle_session: true"
	quick, slow := b.trigger("quick", 2, "a"), b.trigger("slow", 2, "a")
	c, stop := b.run(config, Options{}, quick, slow)
	v := p.welcome(false)
	v.grant()
	v.send(msg(9, 1, "a", "first"))
	v.acked(mqtt.PUBACK, 9)
	waiting, release := b.hold("slow")
	v.send(msg(1, 2, "a", "both"))
	testbed.Receive(t, "the commit", waiting)
	b.has(quick, "first", "both")
	v.silent()
	release(log.ErrFenced)
	b.fails(c, "taken over")
	stop()
	b.gate.Store(nil)

	quick, slow = b.trigger("quick", 2, "a"), b.trigger("slow", 2, "a")
	b.run(config, Options{}, quick, slow)
	v = p.welcome(true)
	v.send(again(msg(1, 2, "a", "both")))
	v.acked(mqtt.PUBREC, 1)
	equal(t, payloads(quick), []string{"first", "both"})
	equal(t, payloads(slow), []string{"first", "both"})
	v.hangUp()
}

func TestFullBacklogKeepsTheLink(t *testing.T) {
	b, p := newBed(t), newPeer(t)
	hot := b.trigger("hot", 1, "a")
	c, _ := b.run(p.url+"\nkeepalive: 1s", Options{}, hot)
	v := p.welcome(false)
	v.grant()
	b.ready(hot)
	b.full.Store(true)
	const count = 100
	go func() {
		for i := range count {
			_, _ = v.conn.Write(msg(uint16(i+1), 1, "a", strings.Repeat("x", 100_000)).Append(nil, v.v))
		}
	}()
	for range 6 { // Longer than a silent broker is given. None is answered.
		v.expect(mqtt.PINGREQ)
	}
	s := c.sessions()[0]
	s.mu.Lock()
	held := s.in.size
	s.mu.Unlock()
	if held > batchLimit+300_000 || len(journaled(hot)) > 0 {
		t.Fatalf("%d bytes are held, and %d messages journaled", held, len(journaled(hot)))
	}
	b.full.Store(false)
	for i := range count {
		v.acked(mqtt.PUBACK, uint16(i+1))
	}
	if got := len(journaled(hot)); got != count {
		t.Fatalf("%d messages are journaled", got)
	}
	v.hangUp()
}

func TestSilentBrokerIsLeft(t *testing.T) {
	b, p := newBed(t), newPeer(t)
	b.run(p.url, Options{Publishes: true})
	p.welcome(false, prop(mqtt.ServerKeepAlive, 1))
	p.accept().hangUp()
	says(t, b.logs.String(), "stopped answering pings")
}

func TestRefusedFilterAndLowerQoS(t *testing.T) {
	eachVersion(t, func(t *testing.T, version string) {
		b, p := newBed(t), newPeer(t)
		hot := b.trigger("hot", 2, "open/#", "secret/#")
		b.run(p.url+version+"\nkeepalive: 1s", Options{}, hot)
		v := p.welcome(false)
		v.send(suback(v.subscription().ID, 1), suback(v.subscription().ID, mqtt.NotAuthorized), msg(1, 1, "open/a", "fine"))
		b.has(hot, "fine")
		source := hot.Journal.Source()
		if says(t, source.Error, `"secret/#"`, "access rules"); !source.Listening || source.GrantedQoS != 1 {
			t.Fatalf("the source is %+v", source)
		}
		v.acked(mqtt.PUBACK, 1)
		v.send(suback(v.subscription().ID, mqtt.NotAuthorized))
		says(t, v.grant().Subscriptions, "secret/#")
		b.ready(hot)
		if n := strings.Count(b.logs.String(), "secret/#"); n != 1 {
			t.Fatalf("logged %d times", n)
		}
		v.hangUp()
	})
}

func TestFiltersGoOneToAPacket(t *testing.T) {
	b, p := newBed(t), newPeer(t)
	hot := b.trigger("hot", 1, numbers(12)...)
	b.run(p.url, Options{}, hot)
	for _, present := range []bool{false, true} {
		v, seen := p.welcome(present), map[string]bool{}
		for range 12 {
			s := v.grant()
			if seen[s.Subscriptions[0].Filter] = true; len(s.Subscriptions) != 1 {
				t.Fatalf("got %+v", s)
			}
		}
		if b.ready(hot); len(seen) != 12 {
			t.Fatalf("got %v", seen)
		}
		v.hangUp()
	}
}

func TestRefusedWideFilterFallsBackToThoseWritten(t *testing.T) {
	b, p := newBed(t), newPeer(t)
	hot := b.trigger("hot", 1, "a/+/c", "a/b/+")
	b.run(p.url+"\nversion: 3.1.1", Options{}, hot)
	v := p.welcome(false)
	wide := v.subscription()
	v.send(suback(wide.ID, mqtt.UnspecifiedError))
	got := []string{wide.Subscriptions[0].Filter, v.grant().Subscriptions[0].Filter, v.grant().Subscriptions[0].Filter}
	equal(t, got, []string{"a/+/+", "a/+/c", "a/b/+"})
	b.ready(hot)
	v.hangUp()
}

func TestOneCopyWithAllItsSubscriptionIDs(t *testing.T) {
	b, p := newBed(t), newPeer(t)
	hot := b.trigger("hot", 1, "a/+", "a/b")
	b.run(p.url, Options{}, hot)
	v := p.welcome(false)
	first, second := v.grant().Props, v.grant().Props
	m := msg(1, 1, "a/b", "one")
	m.Props = append(second.AddUser("k", "v"), first...)
	v.send(m)
	v.acked(mqtt.PUBACK, 1)
	equal(t, payloads(hot), []string{"one"})
	equal(t, journaled(hot)[0].Props, mqtt.Properties(nil).AddUser("k", "v"))
	v.hangUp()
}

// On 3.1.1, subscribing again would bring the retained messages again.
func TestRetainedStillQueuedAreNotTakenForRepeats(t *testing.T) {
	b, p := newBed(t), newPeer(t)
	retained := func(id uint16, payload string) *mqtt.Publish {
		m := msg(id, 1, "a/"+payload, payload)
		m.Retained = true
		return m
	}
	hot := b.trigger("hot", 1, "a/+")
	c, _ := b.run(p.url+"\nversion: 3.1.1\nkeepalive: 1s", Options{}, hot)
	v := p.welcome(false)
	v.grant()
	v.send(retained(1, "x"))
	v.acked(mqtt.PUBACK, 1)
	v.hangUp()

	v = p.welcome(true)
	v.send(retained(2, "y"))
	v.acked(mqtt.PUBACK, 2)
	b.ready(hot)
	v.grant() // Once all is quiet, in case the broker has the session but not the filter.
	v.send(retained(3, "x"), retained(4, "y"), msg(5, 1, "a/z", "live"))
	b.has(hot, "x", "y", "live")
	if got := c.Status().RetainedSkipped; got != 2 {
		t.Fatalf("%d were counted as skipped", got)
	}
	v.hangUp()
}

func TestUnmatchedMessagesOfASharedSessionAreCounted(t *testing.T) {
	b, p := newBed(t), newPeer(t)
	hot := b.trigger("hot", 1, "a")
	c, _ := b.run(p.url+"\nsingle_session: true", Options{}, hot)
	v := p.welcome(true)
	v.grant()
	v.send(msg(1, 1, "left/over", "stray"), msg(2, 1, "a", "mine"))
	v.acked(mqtt.PUBACK, 1)
	if b.has(hot, "mine"); c.Status().Unmatched != 1 {
		t.Fatalf("got %+v", c.Status())
	}
	v.hangUp()
}

func TestFullSharedSessionStillPublishes(t *testing.T) {
	b, p := newBed(t), newPeer(t)
	hot := b.trigger("hot", 1, "a")
	c, _ := b.run(p.url+"\nsingle_session: true", Options{}, hot)
	v := p.welcome(false)
	v.grant()
	b.ready(hot)
	b.full.Store(true)
	report := b.publishing(c, calls("out", 1, "drains the backlog"))
	sent := v.publication("drains the backlog")
	const count = 40
	big := func(i int) *mqtt.Publish { return msg(uint16(i+1), 1, "a", fmt.Sprintf("%0100000d", i)) }
	for i := range count {
		v.send(big(i))
	}
	v.send(ack(mqtt.PUBACK, sent.ID))
	delivered(t, testbed.Receive(t, "Publish", report), 1)

	b.full.Store(false)
	acked := 0
	for must(v.next(testbed.Patience)).Type == mqtt.PUBACK {
		acked++
	}
	if v.hangUp(); acked == count || acked != len(journaled(hot)) {
		t.Fatalf("%d are acknowledged, and %d journaled", acked, len(journaled(hot)))
	}
	v = p.welcome(true)
	v.grant()
	v.send(again(big(acked)))
	v.acked(mqtt.PUBACK, uint16(acked+1))
	v.hangUp()
}

func TestBreachEndsTheLinkWithItsReason(t *testing.T) {
	b, p := newBed(t), newPeer(t)
	hot := b.trigger("hot", 1, "a")
	b.run(p.url, Options{}, hot)
	v := p.welcome(false)
	v.grant()
	v.send(msg(1, 1, "a/\xff", "bad"))
	var d mqtt.Disconnect
	if v.ok(d.Decode(v.expect(mqtt.DISCONNECT), v.v)); d.Reason != mqtt.MalformedPacket {
		t.Fatalf("got %v", d.Reason)
	}
	p.accept().hangUp()
	says(t, b.logs.String(), "not UTF-8")
}

// Mosquitto 2.0.11 passes on the first three as their publisher sent them.
func TestForbiddenPropertiesDoNotBlockATrigger(t *testing.T) {
	b, p := newBed(t), newPeer(t)
	hot := b.trigger("hot", 1, "a")
	b.run(p.url, Options{}, hot)
	v := p.welcome(false)
	v.grant()
	good := mqtt.Properties(nil).AddText(mqtt.ContentType, "text/plain").AddUser("k", "1").AddUser("k", "2")
	for i, bad := range []mqtt.Properties{
		mqtt.Properties(nil).AddText(mqtt.ResponseTopic, "replies/#"), mqtt.Properties(nil).AddText(mqtt.ResponseTopic, ""),
		prop(mqtt.PayloadFormat, 2), mqtt.Properties(nil).AddUser("k", "\xff"), mqtt.Properties(nil).AddText(mqtt.ContentType, "again"),
	} {
		m := msg(uint16(i+1), 1, "a", fmt.Sprint(i))
		m.Props = slices.Concat(good, bad)
		v.send(m)
		v.acked(mqtt.PUBACK, m.ID)
	}
	b.has(hot, numbers(5)...)
	for _, m := range journaled(hot) {
		equal(t, m.Props, good)
	}
	says(t, b.logs.String(), "mend its publisher")
	v.hangUp()
}
