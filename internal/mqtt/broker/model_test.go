package broker_test

import (
	"math/rand/v2"
	"strconv"
	"testing"

	"sluice/internal/mqtt"
)

// A subscriber follows the QoS 2 rules through random drops and crashes, and
// must take every message once and in order.
func TestQoS2IsExactlyOnceThroughDropsAndCrashes(t *testing.T) {
	t.Parallel()
	for seed := range uint64(4) {
		random := rand.New(rand.NewPCG(seed, 1))
		b := start(t, "")
		connect := func() *peer { return b.connect("sub", resuming, with(mqtt.ReceiveMaximum, 1+random.Uint32N(8))) }
		sub := connect().subscribe("a", 2)
		var (
			held             mqtt.IDSet
			published, taken int
		)
		const total = 120
		for taken < total || held.Len() > 0 {
			switch n := random.IntN(100); {
			case n < 1:
				_ = sub.conn.Close()
				b = b.crash()
				sub = connect()
			case n < 5:
				_ = sub.conn.Close()
				sub = connect()
			case n < 40 && published < total:
				b.publish("a", strconv.Itoa(published), 2, false)
				published++
			case taken < published || held.Len() > 0:
				frame, err := sub.next()
				must(t, err)
				if frame.Type == mqtt.PUBREL {
					var release mqtt.Ack
					must(t, release.Decode(frame, mqtt.V5))
					held.Remove(release.ID)
					sub.answer(mqtt.PUBCOMP, release.ID)
					continue
				}
				var m mqtt.Publish
				must(t, m.Decode(frame, mqtt.V5))
				if held.Add(m.ID) {
					same(t, "message under seed "+strconv.FormatUint(seed, 10), string(m.Payload), strconv.Itoa(taken))
					taken++
				}
				sub.answer(mqtt.PUBREC, m.ID)
			}
		}
		_ = sub.conn.Close()
	}
}
