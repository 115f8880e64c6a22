package connection

import (
	"testing"

	"sluice/internal/message"
	"sluice/internal/mqtt"
	"sluice/internal/testing/testbed"
)

// A link that keeps breaking can put the blame on a message that is innocent.
func TestNoCallOvertakesOneThatIsBlamedForAHangUp(t *testing.T) {
	b, p := newBed(t), newPeer(t)
	c, _ := b.run(p.url, Options{Publishes: true})
	pubs := calls("a", 2, "first", "second")
	for round := range isolateAfter + 1 {
		v := p.welcome(round > 0)
		b.up(c)
		report, outcome := b.publishing(c, pubs), message.IsOutage
		if v.publication("first"); round < isolateAfter {
			v.publication("second")
		} else {
			outcome = message.IsFault
		}
		v.hangUp()
		failed(t, testbed.Receive(t, "Publish", report), 0, outcome)
	}

	v := p.welcome(true)
	b.up(c)
	v.silent()
	report := b.publishing(c, pubs)
	for _, payload := range []string{"first", "second"} {
		id := v.publication(payload).ID
		v.send(ack(mqtt.PUBREC, id))
		v.acked(mqtt.PUBREL, id)
		v.send(ack(mqtt.PUBCOMP, id))
	}
	delivered(t, testbed.Receive(t, "Publish", report), 2)
}
