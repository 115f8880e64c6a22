package connection

import (
	"context"
	"strings"
	"testing"
	"time"

	"sluice/internal/message"
	"sluice/internal/mqtt"
	"sluice/internal/testing/testbed"
)

// expiring is a context whose deadline passes when the test says so.
type expiring struct{ context.Context }

func (e expiring) Err() error {
	if e.Context.Err() != nil {
		return context.DeadlineExceeded
	}
	return nil
}

// timingOut starts a Publish, and gives the function that times it out.
func (b *bed) timingOut(c *Connection, pubs []message.Publication) func() message.Report {
	ctx, cancel := context.WithCancel(b.t.Context())
	report := make(chan message.Report, 1)
	go func() { report <- c.Publish(expiring{ctx}, pubs) }()
	return func() message.Report {
		cancel()
		return testbed.Receive(b.t, "Publish", report)
	}
}

// heard returns once the connection has read all that was sent before.
func (v *visit) heard() {
	v.t.Helper()
	v.send(ack(mqtt.PUBREL, 999))
	v.acked(mqtt.PUBCOMP, 999)
}

func TestTimeOutOnASlowLinkSendsNothingTwice(t *testing.T) {
	b, p := newBed(t), newPeer(t)
	c, v, _ := b.publisher(p, false)
	pubs := calls("a", 1, "answered meanwhile", "refused meanwhile", "slow", "new")
	timeOut := b.timingOut(c, pubs[:3])
	answered, refused, slow := v.publication("answered meanwhile").ID, v.publication("refused meanwhile").ID, v.publication("slow").ID
	failed(t, timeOut(), 0, message.IsOutage, "not acknowledged", "raise timeout")
	v.send(ack(mqtt.PUBACK, answered), &mqtt.Ack{Type: mqtt.PUBACK, ID: refused, Reason: mqtt.NotAuthorized})
	v.heard()

	waiting := b.publishing(c, pubs)
	refused, last := v.publication("refused meanwhile").ID, v.publication("new").ID
	v.send(ack(mqtt.PUBACK, slow), &mqtt.Ack{Type: mqtt.PUBACK, ID: refused, Reason: mqtt.NotAuthorized}, ack(mqtt.PUBACK, last))
	if report := testbed.Receive(t, "Publish", waiting); report.Done != 4 || len(report.Refused) != 1 || report.Refused[0].Index != 1 {
		t.Fatalf("got %+v", report)
	}
	v.hangUp()
}

func TestTimeOutAtQoS0CountsWhatIsBeingWritten(t *testing.T) {
	b, p := newBed(t), newPeer(t)
	c, v, _ := b.publisher(p, false)
	timeOut := b.timingOut(c, calls("a", 0, strings.Repeat("x", 32<<20), "next"))
	v.ok(v.conn.SetReadDeadline(time.Now().Add(testbed.Patience)))
	must(v.conn.Read(make([]byte, 1)))
	failed(t, timeOut(), 1, message.IsOutage)
	v.hangUp()
}

// MQTT-4.4.0-1
func TestQoS1ResendKeepsItsPacketID(t *testing.T) {
	t.Parallel()
	for name, present := range map[string]bool{"session kept": true, "session lost": false} {
		t.Run(name, func(t *testing.T) {
			b, p := newBed(t), newPeer(t)
			c, v, _ := b.publisher(p, false)
			pubs := calls("a", 1, "given up", "unanswered", "answered", "new")
			report := b.publishing(c, pubs[:3])
			v.publication("given up")
			id := v.publication("unanswered").ID
			v.send(ack(mqtt.PUBACK, v.publication("answered").ID))
			v.heard()
			v.hangUp()
			failed(t, testbed.Receive(t, "Publish", report), 0, message.IsOutage)

			v = p.welcome(present)
			b.up(c)
			report = b.publishing(c, pubs[1:])
			resent, last := v.publication("unanswered"), v.publication("new")
			if (resent.ID == id) != present || resent.Duplicate != present || last.Duplicate {
				t.Fatalf("after id %d, got %+v and %+v", id, resent, last)
			}
			v.send(ack(mqtt.PUBACK, resent.ID), ack(mqtt.PUBACK, last.ID))
			delivered(t, testbed.Receive(t, "Publish", report), 3)
			v.hangUp()
			lost := c.Status().SessionsLost
			c.main.mu.Lock()
			defer c.main.mu.Unlock()
			if out := &c.main.out; out.window.Len() > 0 || len(out.unreported) > 0 || lost > 0 {
				t.Fatalf("%d ids and %v are left, and %d sessions lost", out.window.Len(), out.unreported, lost)
			}
		})
	}
}

func TestThrottledCallIsTriedAgainAlone(t *testing.T) {
	b, p := newBed(t), newPeer(t)
	c, v, _ := b.publisher(p, false)
	pubs := calls("a", 1, "throttled", "taken")
	report := b.publishing(c, pubs)
	v.send(&mqtt.Ack{Type: mqtt.PUBACK, ID: v.publication("throttled").ID, Reason: mqtt.QuotaExceeded}, ack(mqtt.PUBACK, v.publication("taken").ID))
	failed(t, testbed.Receive(t, "Publish", report), 0, message.IsFault, "0x97", "set a rate")
	report = b.publishing(c, pubs)
	v.send(ack(mqtt.PUBACK, v.publication("throttled").ID))
	delivered(t, testbed.Receive(t, "Publish", report), 2)
	v.hangUp()
}

func TestPropertiesThatCannotBeSentAreLogged(t *testing.T) {
	b, p := newBed(t), newPeer(t)
	c, _ := b.run(p.url+"\nversion: 3.1.1", Options{Publishes: true})
	v := p.welcome(false)
	b.up(c)
	delivered(t, b.publish(c, []message.Publication{{Topic: "a", Props: prop(mqtt.MessageExpiry, 60)}}), 1)
	says(t, b.logs.String(), "without their properties and expiry")
	v.hangUp()
}
