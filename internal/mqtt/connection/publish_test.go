package connection

import (
	"context"
	"strings"
	"testing"

	"sluice/internal/message"
	"sluice/internal/mqtt"
	"sluice/internal/storage/log"
	"sluice/internal/testing/testbed"
)

func failed(t *testing.T, report message.Report, done int, severity message.Severity, words ...string) {
	t.Helper()
	if report.Done != done || report.Err == nil || message.Sort(report.Err).Severity != severity {
		t.Fatalf("got %+v, want %d done and severity %d", report, done, severity)
	}
	says(t, report.Err, words...)
}

// publisher starts a connection that publishes, and welcomes it.
func (b *bed) publisher(p *peer, present bool, props ...mqtt.Properties) (*Connection, *visit, func()) {
	b.t.Helper()
	c, stop := b.run(p.url, Options{Publishes: true})
	v := p.welcome(present, props...)
	b.up(c)
	return c, v, stop
}

// crash ends a connection whose link is gone, and the try at a next that it may have begun.
func (b *bed) crash(p *peer, v *visit, stop func()) {
	v.hangUp()
	p.accept()
	stop()
}

func TestQoS2StepsWaitForTheirCommits(t *testing.T) {
	b, p := newBed(t), newPeer(t)
	c, v, _ := b.publisher(p, false)
	waiting, release := b.hold("connection")
	report := b.publishing(c, calls("a", 2, "x"))
	testbed.Receive(t, "the commit of the id", waiting)
	v.silent()
	release(nil)
	id := v.publication("x").ID

	waiting, release = b.hold("connection")
	v.send(ack(mqtt.PUBREC, id))
	testbed.Receive(t, "the commit of PUBREC", waiting)
	v.silent()
	release(nil)
	v.acked(mqtt.PUBREL, id)
	v.send(ack(mqtt.PUBCOMP, id))
	delivered(t, testbed.Receive(t, "Publish", report), 1)
	v.hangUp()
}

func TestQoS2GoesOnAfterACrash(t *testing.T) {
	t.Parallel()
	for name, present := range map[string]bool{"session kept": true, "session lost": false} {
		t.Run(name, func(t *testing.T) {
			b, p := newBed(t), newPeer(t)
			pubs := calls("a", 2, "done", "received", "sent", "new")
			c, v, stop := b.publisher(p, false)
			b.publishing(c, pubs[:3])
			done, received, sent := v.publication("done").ID, v.publication("received").ID, v.publication("sent").ID
			v.send(ack(mqtt.PUBREC, done))
			v.acked(mqtt.PUBREL, done)
			v.send(ack(mqtt.PUBCOMP, done), ack(mqtt.PUBREC, received))
			v.acked(mqtt.PUBREL, received)
			b.crash(p, v, stop)

			c, v, _ = b.publisher(p, present)
			report := b.publishing(c, pubs)
			if present {
				v.acked(mqtt.PUBREL, received)
			} else {
				v.publication("received")
			}
			if got := v.publication("sent"); got.ID != sent || got.Duplicate != present {
				t.Fatalf("got %+v", got)
			}
			ids := []uint16{received, sent, v.publication("new").ID}
			for i, id := range ids {
				if i > 0 || !present {
					v.send(ack(mqtt.PUBREC, id))
					v.acked(mqtt.PUBREL, id)
				}
				v.send(ack(mqtt.PUBCOMP, id))
			}
			delivered(t, testbed.Receive(t, "Publish", report), 4)
			delivered(t, b.publish(c, pubs), 4)
			if v.silent(); (c.Status().SessionsLost == 0) != present {
				t.Fatalf("got %+v", c.Status())
			}
			v.hangUp()
		})
	}
}

func TestCrashBeforePubrecIsCommittedSendsNoPubrel(t *testing.T) {
	b, p := newBed(t), newPeer(t)
	c, v, stop := b.publisher(p, false)
	report := b.publishing(c, calls("a", 2, "x"))
	id := v.publication("x").ID
	_, release := b.hold("connection")
	release(log.ErrFenced)
	v.send(ack(mqtt.PUBREC, id))
	failed(t, testbed.Receive(t, "Publish", report), 0, message.IsOutage)
	if f, err := v.next(testbed.Patience); err == nil {
		t.Fatalf("got %v", f.Type)
	}
	stop()
	b.gate.Store(nil)
	_, v, _ = b.publisher(p, true)
	if got := v.publication("x"); got.ID != id {
		t.Fatalf("got %+v", got)
	}
	v.hangUp()
}

func TestRefusalAtQoS1(t *testing.T) {
	b, p := newBed(t), newPeer(t)
	c, v, _ := b.publisher(p, false)
	waiting := b.publishing(c, calls("a", 1, "unheard", "refused", "fine"))
	unheard, refused, fine := v.publication("unheard").ID, v.publication("refused").ID, v.publication("fine").ID
	v.send(ack(mqtt.PUBACK, fine), &mqtt.Ack{Type: mqtt.PUBACK, ID: unheard, Reason: mqtt.NoSubscribers},
		&mqtt.Ack{Type: mqtt.PUBACK, ID: refused, Reason: mqtt.NotAuthorized, Props: mqtt.Properties(nil).AddText(mqtt.ReasonString, "rule 7")})
	report := testbed.Receive(t, "Publish", waiting)
	if report.Done != 3 || report.Err != nil || len(report.Refused) != 1 || report.Refused[0].Index != 1 {
		t.Fatalf("got %+v", report)
	}
	says(t, report.Refused[0].Err, "not authorized (0x87)", "rule 7")
	v.hangUp()
}

func TestRefusalAtQoS2OutlastsACrash(t *testing.T) {
	b, p := newBed(t), newPeer(t)
	pubs := calls("a", 2, "refused", "fine")
	c, v, stop := b.publisher(p, false)
	report := b.publishing(c, pubs)
	refused, fine := v.publication("refused").ID, v.publication("fine").ID
	v.send(&mqtt.Ack{Type: mqtt.PUBREC, ID: refused, Reason: mqtt.NotAuthorized}, &mqtt.Ack{Type: mqtt.PUBREC, ID: fine, Reason: mqtt.NoSubscribers})
	v.acked(mqtt.PUBREL, fine)
	v.send(ack(mqtt.PUBCOMP, fine))
	failed(t, testbed.Receive(t, "Publish", report), 0, message.IsRejection, "0x87")
	testbed.Eventually(t, "the last commit", func() bool { return c.main.out.log.Extent().Next > 3 })
	b.crash(p, v, stop)

	c, v, _ = b.publisher(p, true)
	failed(t, b.publish(c, pubs), 0, message.IsRejection, "0x87")
	delivered(t, b.publish(c, pubs[1:]), 1)
	v.silent()
	v.hangUp()
}

func TestLowerReceiveMaximumAfterReconnect(t *testing.T) {
	t.Parallel()
	for name, qos := range map[string]byte{"QoS 1": 1, "QoS 2": 2} {
		t.Run(name, func(t *testing.T) {
			b, p := newBed(t), newPeer(t)
			pubs := calls("a", qos, numbers(50)...)
			c, v, _ := b.publisher(p, false)
			report := b.publishing(c, pubs)
			for _, payload := range numbers(50) {
				v.publication(payload)
			}
			v.hangUp()
			failed(t, testbed.Receive(t, "Publish", report), 0, message.IsOutage, "hung up")

			v = p.welcome(true, prop(mqtt.ReceiveMaximum, 10))
			b.up(c)
			report = b.publishing(c, pubs)
			for from := 0; from < 50; from += 10 {
				var first, last []packet
				for _, payload := range numbers(50)[from : from+10] {
					id := v.publication(payload).ID
					first, last = append(first, ack(mqtt.FirstAnswer(qos), id)), append(last, ack(mqtt.PUBCOMP, id))
				}
				v.silent()
				if v.send(first...); qos == 2 {
					for range 10 {
						v.expect(mqtt.PUBREL)
					}
					v.silent()
					v.send(last...)
				}
			}
			delivered(t, testbed.Receive(t, "Publish", report), 50)
			v.hangUp()
		})
	}
}

func TestAnnouncedLimitsAreKept(t *testing.T) {
	b, p := newBed(t), newPeer(t)
	c, v, _ := b.publisher(p, false, prop(mqtt.MaximumQoS, 1).AddUint(mqtt.RetainAvailable, 0).AddUint(mqtt.MaximumPacketSize, 100))
	pubs := calls("a", 1, strings.Repeat("x", 93), "retained", "wild", strings.Repeat("x", 92))
	pubs[1].Retain, pubs[2].Topic, pubs[3].QoS = true, "a/#", 2
	waiting := b.publishing(c, pubs)
	got := v.publication(strings.Repeat("x", 92))
	v.send(ack(mqtt.PUBACK, got.ID))
	report := testbed.Receive(t, "Publish", waiting)
	if got.QoS != 1 || report.Done != 4 || len(report.Refused) != 3 {
		t.Fatalf("got QoS %d and %+v", got.QoS, report)
	}
	for i, words := range []string{"101 bytes is above the broker's limit of 100", "retain: false", "+ or #"} {
		says(t, report.Refused[i].Err, words)
	}
	v.hangUp()
}

func TestPublishThatTimesOutKeepsItsProgress(t *testing.T) {
	b, p := newBed(t), newPeer(t)
	c, v, _ := b.publisher(p, false, prop(mqtt.ReceiveMaximum, 1))
	ctx, cancel := context.WithCancel(t.Context())
	report := make(chan message.Report, 1)
	go func() { report <- c.Publish(ctx, calls("a", 1, "0", "1", "2")) }()
	v.send(ack(mqtt.PUBACK, v.publication("0").ID))
	late := v.publication("1").ID
	cancel()
	failed(t, testbed.Receive(t, "Publish", report), 1, message.IsOutage, "not acknowledged")
	v.send(ack(mqtt.PUBACK, late))
	b.publishing(c, calls("a", 1, "other"))
	v.publication("other")
	v.hangUp()
}

// Mosquitto hangs up above max_packet_size, which it cannot announce on 3.1.1.
func TestOnlyTheMessageThatCausesHangUpsIsAFault(t *testing.T) {
	t.Parallel()
	for name, qos := range map[string]byte{"QoS 1": 1, "QoS 2": 2} {
		t.Run(name, func(t *testing.T) {
			b, m := newBed(t), testbed.StartMosquitto(t)
			hot := b.trigger("hot", 2, "a")
			m.Config = []string{"max_packet_size 1000"}
			m.Restart()
			c, _ := b.run("url: "+m.URL+"\nversion: 3.1.1", Options{Publishes: true}, hot)
			b.ready(hot)
			pubs := calls("a", qos, "0", "1", strings.Repeat("x", 2000), "2", "3")
			for at, faults := 0, 0; at < len(pubs); {
				b.up(c)
				report := b.publish(c, pubs[at:])
				if at += report.Done; report.Err != nil && message.Sort(report.Err).Severity != message.IsOutage {
					failed(t, report, report.Done, message.IsFault, "2000 bytes")
					if other := b.publish(c, calls("other", 0, "x")); other.Err != nil {
						failed(t, other, 0, message.IsOutage)
					}
					if faults++; at != 2 {
						t.Fatalf("message %d is blamed", at)
					} else if faults == 3 {
						at++
					}
				}
			}
			testbed.Eventually(t, "the last message", func() bool { return strings.Contains(strings.Join(payloads(hot), ""), "3") })
			if qos == 2 {
				b.has(hot, "0", "1", "2", "3")
			}
		})
	}
}

func TestGivenUpMessageIsNotSentToANewSession(t *testing.T) {
	b, m := newBed(t), testbed.StartMosquitto(t, "max_packet_size 1000")
	c, _ := b.run("url: "+m.URL+"\nversion: 3.1.1\nclean_session: true", Options{Publishes: true})
	testbed.Eventually(t, "the fault", func() bool {
		b.up(c)
		report := b.publish(c, []message.Publication{{Topic: "a", Payload: make([]byte, 2000), QoS: 2}})
		return report.Err != nil && message.Sort(report.Err).Severity == message.IsFault
	})
	testbed.Eventually(t, "another to go out", func() bool { return b.publish(c, calls("a", 2, "small")).Done == 1 })
}

func TestBrokerThatHangsUpOnEverythingBlamesNothing(t *testing.T) {
	b, p := newBed(t), newPeer(t)
	c, _ := b.run(p.url, Options{Publishes: true})
	for range 4 {
		v := p.welcome(false)
		b.up(c)
		report := b.publishing(c, calls("a", 1, "innocent"))
		must(v.next(testbed.Patience))
		v.hangUp()
		failed(t, testbed.Receive(t, "Publish", report), 0, message.IsOutage)
	}
}

func TestMessageThatAlwaysBreaksAQuotaIsAFault(t *testing.T) {
	b, p := newBed(t), newPeer(t)
	c, _ := b.run(p.url, Options{Publishes: true})
	for _, severity := range []message.Severity{message.IsOutage, message.IsOutage, message.IsFault} {
		v := p.welcome(true)
		b.up(c)
		report := b.publishing(c, calls("a", 1, "large"))
		v.publication("large")
		v.send(&mqtt.Disconnect{Reason: mqtt.QuotaExceeded})
		failed(t, testbed.Receive(t, "Publish", report), 0, severity, "0x97")
	}
}

func TestHangUpsAfterAPublicationPointAtIt(t *testing.T) {
	b, p := newBed(t), newPeer(t)
	c, _ := b.run(p.url, Options{Publishes: true})
	for _, payload := range numbers(briefLinks) {
		v := p.welcome(false)
		b.up(c)
		report := b.publishing(c, calls("denied", 1, payload))
		v.publication(payload)
		v.hangUp()
		failed(t, testbed.Receive(t, "Publish", report), 0, message.IsOutage)
	}
	b.fails(c, "after a message is published", "allows the topic")
}

func TestConcurrentPublishersKeepTheirOrder(t *testing.T) {
	b, m := newBed(t), testbed.StartMosquitto(t)
	one, two := b.trigger("one", 1, "one"), b.trigger("two", 2, "two")
	c, _ := b.run("url: "+m.URL, Options{Publishes: true}, one, two)
	b.ready(one, two)
	b.up(c)
	first, second := b.publishing(c, calls("one", 1, numbers(300)...)), b.publishing(c, calls("two", 2, numbers(300)...))
	delivered(t, testbed.Receive(t, "Publish", first), 300)
	delivered(t, testbed.Receive(t, "Publish", second), 300)
	b.has(one, numbers(300)...)
	b.has(two, numbers(300)...)
}
