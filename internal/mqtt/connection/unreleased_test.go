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
			testbed.Eventually(t, "the id to be doubted", func() bool {
				if taken := recall(hot.Journal.Session()).taken; !idle || taken.doubtful.Has(500) {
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

func TestWhichQoS2MessagesAreResends(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		// refusesV5 is a broker on which version: auto falls back.
		refusesV5 bool
		// exchange puts a whole new exchange before second.
		exchange bool
		second   *mqtt.Publish
		want     []string
	}{
		"another payload under the id":  {second: again(msg(1, 2, "a", "B")), want: []string{"A", "B"}},
		"another topic under the id":    {second: again(msg(1, 2, "b", "A")), want: []string{"A", "A"}},
		"a resend after a new exchange": {exchange: true, second: again(msg(1, 2, "a", "A")), want: []string{"A", "new"}},
		"an equal message after one":    {exchange: true, second: msg(1, 2, "a", "A"), want: []string{"A", "new", "A"}},
		"no DUP after a refused try":    {refusesV5: true, second: msg(1, 2, "a", "A"), want: []string{"A"}},
	} {
		t.Run(name, func(t *testing.T) {
			b, p := newBed(t), newPeer(t)
			hot := b.trigger("hot", 2, "+")
			hot.Retained = "ignore"
			b.run(p.url, Options{}, hot)
			welcome := func(present bool) *visit {
				if c.refusesV5 {
					p.accept().write([]byte{0x20, 2, 0, 1})
				}
				v := p.welcome(present)
				v.grant()
				return v
			}
			v := welcome(false)
			v.send(msg(1, 2, "a", "A"))
			v.acked(mqtt.PUBREC, 1)
			v.hangUp()
			v = welcome(true)
			if c.exchange {
				v.send(msg(2, 2, "a", "new"), ack(mqtt.PUBREL, 2))
				v.acked(mqtt.PUBREC, 2)
				v.acked(mqtt.PUBCOMP, 2)
			}
			v.send(c.second)
			v.acked(mqtt.PUBREC, 1)
			equal(t, payloads(hot), c.want)
			if !c.refusesV5 {
				says(t, hot.Journal.Source().Notice, "may arrive twice")
			}
			v.hangUp()
		})
	}
}

func TestAnIDThatIsNeverReleasedSwallowsNothingWhenItComesRoundAgain(t *testing.T) {
	t.Parallel()
	var held unreleased
	held.add(msg(7, 2, "a", "on"))
	for id := uint16(8); id != 7; id++ {
		held.add(msg(id, 2, "a", "on"))
		held.remove(id)
	}
	if resend, _ := held.add(msg(7, 2, "a", "on")); resend {
		t.Fatal("a new message passed for a resend")
	}
}
