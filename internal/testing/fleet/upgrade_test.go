package fleet_test

import (
	"flag"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"

	"sluice/internal/engine"
	"sluice/internal/testing/natstest"
	"sluice/internal/testing/testbed"
)

var older = flag.String("older", "", "a sluice binary with an older format, whose cluster this one is to take over")

// withState has a dedupe key, a watch, a call that waits and a dead letter, once it
// has had the messages 1, 2 and x. Its service is down at first.
const withState = `
  kept: {topic: kept, qos: 2, decode: integer, dedupe: {by: value, within: 1h}, watch: {of: value > 1},
    map: {n: 'value ? 2 : 1'}, service: later}
`

func anOlderSluiceIsUpgraded(f *fleet) {
	if *older == "" {
		f.Skip("it needs -older")
	}
	f.nats, f.access = natstest.Start(f, 1), ", replicas: 1"
	var up atomic.Bool
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if !up.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	f.Cleanup(server.Close)
	asOlder := []string{"sh", "-c", `shift; exec "$0" "$@"`, *older}
	for _, name := range []string{"a", "b"} {
		later := "services:\n  later: {http: {url: '" + server.URL + "'}, retry: {max_delay: 1s}}\n"
		config := strings.Replace(f.config(name, everyLayout(2)+withState), "services:\n", later, 1)
		f.nodes[name] = testbed.NewSluice(f, config)
		f.nodes[name].Start(asOlder...)
	}
	f.settle()
	l := f.load(loadKinds()...)
	l.openPairs()
	l.flows()
	publish := func(payloads ...string) {
		for _, payload := range payloads {
			l.turn.Lock()
			l.client.Publish("kept", 2, false, payload).Wait()
			l.turn.Unlock()
		}
	}
	publish("1", "2", "x")
	f.await("a", "the dead letter and the waiting call", func(s *engine.Status) bool {
		return s.Triggers["kept"].Dead == 1 && s.Services["later"].Pending > 0
	})
	var before engine.Status
	f.nodes["a"].Status(&before)

	l.amid(f.nodes["a"].Kill)
	f.nodes["a"].Start()
	f.await("a", "the older node to be named, and to have all the work", func(s *engine.Status) bool {
		return strings.Contains(s.Cluster.Nodes["b"].Error, "older Sluice") && len(s.Cluster.Nodes["a"].Holds) == 0
	})
	l.flows()
	l.amid(f.nodes["b"].Kill)
	f.nodes["b"].Start()
	f.settle()
	l.closePairs()

	// The remembered key drops 1, and the remembered state drops 3.
	publish("1", "3", "0")
	up.Store(true)
	calls := before.Triggers["kept"].Calls + 1
	f.await("a", "the calls of before and after", func(s *engine.Status) bool {
		kept := s.Triggers["kept"]
		return kept.Received == 6 && kept.Backlog == 0 && kept.Calls == calls && kept.Services["later"].Delivered == calls
	})
	if letters := f.nodes["b"].Command("dead", "list"); !strings.Contains(letters, "kept") {
		f.Errorf("the dead letters are\n%s", letters)
	}
	l.finish("a")

	f.nodes["b"].Stop()
	f.nodes["b"] = testbed.NewSluice(f, f.config("b", everyLayout(2)))
	f.nodes["b"].Start(asOlder...)
	f.await("b", "the refusal", func(s *engine.Status) bool { return strings.Contains(s.Cluster.Error, "run the newer Sluice") })
}
