package engine_test

import (
	"fmt"
	"strings"
	"testing"

	"sluice/internal/device"
	"sluice/internal/engine"
	"sluice/internal/message"
)

const embedded = "broker: {listen: ['mqtt://127.0.0.1:0']}\n"

func (s *site) addSensors(names ...string) {
	s.Helper()
	check(s.T, s.Devices().Users.Add(s.Context(), "ana", "correct horse"))
	for _, name := range names {
		_, err := s.Devices().Add(s.Context(), device.Spec{Name: name, User: "ana", Kind: device.Sensor})
		check(s.T, err)
	}
}

func (s *site) report(sensor string, m1 any) error {
	return s.Publish(s.Context(), "local", message.Publication{Topic: "publish/ana/" + sensor, Payload: fmt.Append(nil, "m1=", m1), QoS: 1})
}

func TestAReadingWaitsWhileATriggerOnItsEventsIsFull(t *testing.T) {
	for name, on := range map[string]string{"directly": "devices.probe.m1.changed", "by way of a point": "points.copy.value.changed"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t, "")
			s.start(embedded + out + "points: {copy: {compute: devices.probe.m1.value}}\n" +
				"triggers: {each: {on: [" + on + "], decode: json, map: value.value, backlog: {disk: 1KiB}, service: out}}")
			s.ready()
			s.addSensors("probe", "other")
			check(t, s.Control(t.Context(), "each", "suspend"))
			var taken []string
			for {
				err := s.report("probe", len(taken))
				if err != nil && strings.Contains(err.Error(), "trigger each takes no events of device probe: the backlog is full") {
					break
				}
				check(t, err)
				taken = append(taken, fmt.Sprint(len(taken)))
				if journaled := s.Status().Triggers["each"].Received; int(journaled) != len(taken) || len(taken) > 1000 {
					t.Fatalf("%d readings are acknowledged, and %d journaled", len(taken), journaled)
				}
			}
			check(t, s.report("other", 1))
			check(t, s.Control(t.Context(), "each", "resume"))
			s.expect(taken...)
		})
	}
}

func TestEachNodeRunsTheRulesOfItsOwnDevices(t *testing.T) {
	f := newFleet(t)
	const each = "each: {on: [devices.probe.m1.changed], decode: json, map: value.value, service: out}"
	var nodes []*site
	for _, node := range []string{"a", "b"} {
		s := newSite(t, f.broker.URL)
		s.start(embedded + f.config(node, each))
		s.await("each", "events", func(t engine.TriggerStatus) bool { return t.State })
		s.addSensors("probe")
		nodes = append(nodes, s)
	}
	for i, s := range nodes {
		check(t, s.report("probe", i))
		s.expect(fmt.Sprint(i))
	}
	f.nats.Kill(0)
	check(t, nodes[1].report("probe", 2))
	nodes[1].expect("1", "2")
	f.nats.Restart(0)
}
