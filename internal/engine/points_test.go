package engine_test

import (
	"fmt"
	"slices"
	"testing"

	"sluice/internal/testing/testbed"
	"sluice/internal/value"
)

func (s *site) control(trigger string, action string) {
	s.Helper()
	check(s.T, s.Control(s.Context(), trigger, action))
}

func (s *site) set(point string, n int64) {
	s.Helper()
	check(s.T, s.SetPointBy(s.Context(), "a test", point, value.Int(n)))
}

func (s *site) awaitPoint(name string, want int64) {
	s.Helper()
	testbed.Eventually(s, fmt.Sprint("point ", name, " to be ", want), func() bool {
		p, _ := s.Point(name)
		return value.Equal(p.Value, value.Int(want))
	})
}

func TestABacklogSeesThePointsOfItsArrival(t *testing.T) {
	t.Parallel()
	const config = local + `
points: {order: {}}
triggers:
  readings: {topic: r, decode: number, map: "[points.order.value, value]", service: out}
services: {out: {go: {}}}
`
	s := startSite(t, config)
	s.ready()
	s.control("readings", "suspend")
	for order := range int64(3) {
		s.set("order", order)
		s.publish("local", "r", "7", "8")
	}
	s.start(config)
	s.control("readings", "resume")
	s.expect("[0,7]", "[0,8]", "[1,7]", "[1,8]", "[2,7]", "[2,8]")
}

const counterConfig = local + `
points: {total: {}, double: {compute: points.total.value * 2}}
triggers:
  count: {topic: n, decode: number, map: "[points.total.value, points.double.value]", service: [add, out]}
services:
  add: {point: {set: {total: (points.total.value ?? 0) + 1}}}
  out: {go: {}}
`

func TestATriggerSeesItsOwnSetsInMessageOrder(t *testing.T) {
	t.Parallel()
	s := startSite(t, counterConfig)
	s.ready()
	s.control("count", "suspend")
	s.publish("local", "n", slices.Repeat([]string{"1"}, 30)...)
	// The reset comes after those messages, although their sets reach the point later.
	s.set("total", 1000)
	s.control("count", "resume")
	want := []string{"[null,null]"}
	for i := 1; i < 30; i++ {
		want = append(want, fmt.Sprintf("[%d,%d]", i, 2*i))
	}
	s.expect(want...)
	s.awaitPoint("total", 30)

	s.start(counterConfig)
	s.ready()
	s.publish("local", "n", "1", "1")
	s.awaitPoint("total", 1002)
	s.start(counterConfig)
	s.ready()
	s.publish("local", "n", "1")
	s.expect(append(want, "[1000,2000]", "[1001,2002]", "[1002,2004]")...)
}

func TestAnEventSeesThePointsOfItsOwnStep(t *testing.T) {
	t.Parallel()
	s := startSite(t, local+`
points: {a: {}, b: {}}
triggers:
  store: {topic: n, decode: json, each: value, service: both}
  log: {on: points.a.changed, map: "[value.value, points.b.value]", service: out}
services:
  both: {point: {set: {a: value, b: -value}}}
  out: {go: {}}
`)
	s.ready()
	s.publish("local", "n", "[1,2,3,4]")
	s.expect("[1,-1]", "[2,-2]", "[3,-3]", "[4,-4]")
}

func TestATimerSeesAPointThatChangedWithNoMessage(t *testing.T) {
	t.Parallel()
	s := startSite(t, local+`
points: {level: {}}
triggers:
  alarm:
    topic: n
    decode: number
    stages:
      - watch: {raise: value > 0, clear: value < 0, repeat: 100ms}
      - where: points.level.value == 2
      - dedupe: {by: points.level.value, within: 1h}
      - map: points.level.value
    service: out
services: {out: {go: {}}}
`)
	s.ready()
	s.set("level", 1)
	s.publish("local", "n", "1")
	s.set("level", 2)
	s.expect("2")
}

func TestOneTriggerJoinsThroughAPointInABacklog(t *testing.T) {
	t.Parallel()
	s := startSite(t, local+`
points: {order: {}}
triggers:
  readings:
    topic: [order, reading]
    decode: number
    stages:
      - send: {to: keep, when: topic == "order"}
      - where: topic == "reading"
      - map: "[points.order.value, value]"
    service: out
services: {keep: {point: {set: {order: value}}}, out: {go: {}}}
`)
	s.ready()
	s.control("readings", "suspend")
	for _, order := range []string{"1", "2", "3"} {
		s.publish("local", "order", order)
		s.publish("local", "reading", "7", "8")
	}
	s.control("readings", "resume")
	s.expect("[1,7]", "[1,8]", "[2,7]", "[2,8]", "[3,7]", "[3,8]")
}
