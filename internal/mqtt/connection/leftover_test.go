package connection

import (
	"testing"

	"sluice/internal/mqtt"
	"sluice/internal/testing/testbed"
)

func TestAnIDThatTheBrokerHasForgottenSwallowsNoLaterMessage(t *testing.T) {
	t.Parallel()
	for name, idle := range map[string]bool{"after another message": false, "after a lull": true} {
		t.Run(name, func(t *testing.T) {
			b, p := newBed(t), newPeer(t)
			hot := b.trigger("hot", 2, "a")
			b.run(p.url+"\nkeepalive: 1s", Options{}, hot)
			v := p.welcome(false)
			v.grant()
			v.send(msg(500, 2, "a", "old"), msg(501, 2, "a", "remembered"))
			v.acked(mqtt.PUBREC, 500)
			v.acked(mqtt.PUBREC, 501)
			v.hangUp()

			v = p.welcome(true)
			v.grant()
			v.send(again(msg(501, 2, "a", "remembered")), msg(1, 2, "a", "between"))
			v.acked(mqtt.PUBREC, 501)
			if v.acked(mqtt.PUBREC, 1); !idle {
				v.send(ack(mqtt.PUBREL, 1))
				v.acked(mqtt.PUBCOMP, 1)
			}
			testbed.Eventually(t, "the id to be let go", func() bool {
				if taken := recall(hot.Journal.Session()).taken; !idle || !taken.Has(500) {
					return true
				}
				v.expect(mqtt.PINGREQ)
				v.write(mqtt.AppendPing(nil, mqtt.PINGRESP))
				return false
			})
			v.hangUp()

			// The first try of the new message went down with that link.
			v = p.welcome(true)
			v.grant()
			v.send(again(msg(501, 2, "a", "remembered")), again(msg(500, 2, "a", "new")))
			v.acked(mqtt.PUBREC, 501)
			v.acked(mqtt.PUBREC, 500)
			equal(t, payloads(hot), []string{"old", "remembered", "between", "new"})
			v.hangUp()
		})
	}
}
