package broker_test

import (
	"testing"

	"sluice/internal/mqtt"
)

func TestConnectionsWithNoKeyLockNobodyOut(t *testing.T) {
	t.Parallel()
	b := startWithDevices(t, "limits: {connections: 4}")
	fan := b.connect("", as("ana", "")).subscribe(b.keyed("actuator/ana/KEY-fan"), 0)
	oldest := b.connect("", as("ana", ""))
	for range 5 {
		b.connect("", as("ana", ""))
	}
	oldest.closed()
	sessions := b.Sessions(0, 10)
	same(t, "listed", len(sessions), 3)
	same(t, "keyless", sessions[0].Keyless && sessions[0].User == "ana", true)
	contains(t, b.Status().Error, "no password or key")

	for _, id := range []string{"one", "two", "three"} {
		b.connect(id)
	}
	fan.ping()
	b.dial().closed()
	contains(t, b.logs.String(), "raise broker.limits.connections")
	same(t, "a refusal blocks", b.Status().Blocking, true)
}

func TestABoardMustUseAKeyInTime(t *testing.T) {
	t.Parallel()
	b := startWithDevices(t, "limits: {key_time: 1ms}")
	same(t, "reason", b.connect("", as("ana", "")).closed(), mqtt.NotAuthorized)
}

func TestAnIdleClientIsWokenOrTimedOut(t *testing.T) {
	t.Parallel()
	b := start(t, "")
	silent := b.connect("silent", func(c *mqtt.Connect) { c.KeepAlive = 1 })
	sub := b.connect("sub").subscribe("will", 0)
	gone := b.connect("gone", will("will", "gone", 0))
	gone.ping()
	must(t, gone.conn.Close())
	sub.receive("gone")

	// A packet's first byte comes together with a ping.
	packet := (&mqtt.Publish{Message: note("will", "split", 0)}).Append(nil, mqtt.V5)
	sub.write(append(mqtt.AppendPing(nil, mqtt.PINGREQ), packet[0]))
	sub.expect(mqtt.PINGRESP)
	sub.write(packet[1:])
	sub.receive("split")
	same(t, "reason", silent.closed(), mqtt.KeepAliveTimeout)
}
