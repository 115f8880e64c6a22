package connection

import (
	"testing"

	"sluice/internal/mqtt"
	"sluice/internal/storage/journal"
	"sluice/internal/storage/log"
	"sluice/internal/testing/testbed"
)

func TestAFencedSessionSendsNoConnect(t *testing.T) {
	for _, fenced := range []string{"hot", "connection"} {
		t.Run(fenced, func(t *testing.T) {
			b, p := newBed(t), newPeer(t)
			waiting, release := b.hold(fenced)
			if fenced == "hot" {
				b.run(p.url, Options{Contested: true}, b.trigger("hot", 1, "a"))
			} else {
				b.run(p.url, Options{Contested: true, Publishes: true})
			}
			testbed.Receive(t, "the commit", waiting)
			release(log.ErrFenced)
			conn := testbed.Receive(t, "a connection", p.conns)
			defer conn.Close()
			if n, err := conn.Read(make([]byte, 1)); n > 0 {
				t.Fatalf("it sent something, and then %v", err)
			}
		})
	}
}

func TestQoS2IDsMoveBetweenJournalsWithTheirSession(t *testing.T) {
	b, p := newBed(t), newPeer(t)
	one, other := b.trigger("hot", 2, "a"), b.trigger("other", 2, "a")
	other.Trigger, one.Earlier, other.Earlier = "hot", []*journal.Journal{other.Journal}, []*journal.Journal{one.Journal}
	turn := func(sub journal.Subscription, present bool, replies []mqtt.Type, packets ...packet) {
		_, stop := b.run(p.url, Options{}, sub)
		v := p.welcome(present)
		v.grant()
		v.send(packets...)
		for _, reply := range replies {
			v.acked(reply, 5)
		}
		go stop()
		v.expect(mqtt.DISCONNECT)
		v.hangUp()
		stop()
	}
	turn(one, false, []mqtt.Type{mqtt.PUBREC}, msg(5, 2, "a", "first"))
	turn(other, true, []mqtt.Type{mqtt.PUBREC, mqtt.PUBCOMP}, again(msg(5, 2, "a", "first")), ack(mqtt.PUBREL, 5))
	turn(one, true, []mqtt.Type{mqtt.PUBREC}, again(msg(5, 2, "a", "second")))
	equal(t, payloads(one), []string{"first", "second"})
	equal(t, payloads(other), nil)
}
