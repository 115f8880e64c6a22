package broker_test

import (
	"fmt"
	"testing"

	"github.com/coder/websocket"

	"sluice/internal/mqtt"
	"sluice/internal/testing/testbed"
)

func TestAReloadMovesAPortToAnotherListener(t *testing.T) {
	t.Parallel()
	port := testbed.FreePort(t)
	listen := func(urls ...any) string {
		return fmt.Sprintf("listen: ['%[2]s:%[1]d', '%[3]s:%[1]d']", append([]any{port}, urls...)...)
	}
	b := start(t, listen("mqtt://127.0.0.1", "mqttsn://127.0.0.1"))
	old := b.connect("old")

	// The second of these fails after the old listener has given up its port.
	if b.Update(t.Context(), configure(t, listen("ws://127.0.0.1", "http://127.0.0.1"))) == nil {
		t.Fatal("two listeners have one port")
	}
	old.ping()
	b.connect("after the failure")
	b.connectSensor("after the failure too")

	must(t, b.Update(t.Context(), configure(t, listen("ws://127.0.0.1", "mqttsn://localhost"))))
	same(t, "the old client", old.closed(), mqtt.ServerShuttingDown)
	options := &websocket.DialOptions{Subprotocols: []string{"mqtt"}}
	ws, _, err := websocket.Dial(t.Context(), b.Addresses()[0], options) //nolint:bodyclose // Dial closes it.
	must(t, err)
	conn := websocket.NetConn(t.Context(), ws, websocket.MessageBinary)
	same(t, "CONNACK", over(t, conn).hello("new"), mqtt.Success)
	b.connectSensor("new too")
}
