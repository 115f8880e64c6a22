package fleet_test

import (
	"context"
	"flag"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"sluice/internal/engine"
	"sluice/internal/testing/natstest"
	"sluice/internal/testing/testbed"
)

var outages = flag.Int("outages", 0, "how many more times all NATS servers are killed")

// busy starts a cluster with every layout, under load and with open buffers.
func (f *fleet) busy() *load {
	f.Helper()
	f.start(everyLayout(3))
	l := f.load(loadKinds()...)
	l.openPairs()
	l.flows()
	return l
}

// takenOver checks that everything flows again within the promised time.
func (l *load) takenOver() {
	l.Helper()
	took := l.flows()
	if l.Logf("all flowed again after %v", took.Round(time.Millisecond)); took > 10*time.Second {
		l.Error("that is too late")
	}
}

func nodesFail(f *fleet) {
	l := f.busy()
	victim, other := f.holder("whole/session")
	l.amid(f.nodes[victim].Kill)
	l.takenOver()
	l.closePairs()
	if dead := f.status(other).Cluster.Nodes[victim]; dead.Live || len(dead.Holds) > 0 {
		f.Errorf("the dead node shows as %+v", dead)
	}
	// The cluster needs nothing from a node's disk.
	f.join(victim, everyLayout(3))
	f.settle()

	victim, _ = f.holder("whole/session")
	var wake func()
	l.amid(func() { wake = f.freeze(victim) })
	l.takenOver()
	l.amid(wake)
	f.settle()
	l.finish(victim)
	l.inOrder()
}

func theTopicsHolderWakes(f *fleet) {
	const topic = "topics: {tick: {topic: tick, qos: 2, retain: true, text: x, every: 50ms}}"
	f.nats, f.access = natstest.Start(f, 1), ", replicas: 1"
	for _, name := range []string{"a", "b"} {
		config := strings.Replace(f.config(name, topic), "{plant: {", "{plant: {client_id: site, lifetime: {state_topic: state}, ", 1)
		f.nodes[name] = testbed.NewSluice(f, config)
		f.nodes[name].Start()
	}
	connects := func(id string) int { return strings.Count(f.broker.Log(), " as "+id+" (") }
	online := func() bool { return f.broker.Sub(1, "-t", "state")[0] == "online" }
	f.await("a", "the topic", func(s *engine.Status) bool { return s.Topics["tick"].State && s.Cluster.Nodes["b"].State })
	victim, _ := f.holder("plant")
	before, own := connects("site"), connects("site_"+victim)

	wake := f.freeze(victim)
	if !f.poll(func() bool { return connects("site") > before && online() }) {
		f.Fatal("no other node says online")
	}
	wake()
	if !f.poll(func() bool { return connects("site_"+victim) > own }) {
		f.Fatal("the woken node does not publish under its own id")
	}
	f.broker.Sub(5, "-t", "tick")
	if n := connects("site") - before; n != 1 || !online() {
		f.Errorf("the plain client id has connected %d times since, and online is %v", n, online())
	}
}

func natsFails(f *fleet) {
	l := f.busy()
	victim := f.leader("sluice-sluice-log-trigger-whole-whole-journal")
	l.amid(func() { f.nats.Kill(victim) })
	f.Logf("all flowed again after %v", l.flows().Round(time.Millisecond))

	killAll := func() {
		for i := range f.nats.URLs {
			f.nats.Kill(i)
		}
	}
	restartAll := func() {
		for i := range f.nats.URLs {
			f.nats.Restart(i)
		}
	}
	l.amid(killAll)
	for name, node := range f.nodes {
		f.await(name, "the reason", func(s *engine.Status) bool {
			return strings.Contains(s.Cluster.Error, "NATS cannot be reached") && strings.Contains(s.Triggers["whole"].Error, "NATS")
		})
		if node.Ready() {
			f.Errorf("%s is ready without NATS", name)
		}
	}
	f.nodes["c"].Stop()
	f.nodes["c"].Start()
	restartAll()
	f.settle()
	for range *outages {
		l.amid(killAll)
		time.Sleep(rand.N(6 * time.Second)) // The nodes give up their work after 3 s.
		restartAll()
		l.flows()
	}
	l.closePairs()
	l.finish("c")
	l.inOrder()
}

// leader gives the NATS server that leads a stream.
func (f *fleet) leader(stream string) int {
	f.Helper()
	conn, err := nats.Connect(f.nats.URLs[0], nats.Timeout(time.Minute))
	f.must(err)
	defer conn.Close()
	js, err := jetstream.New(conn)
	f.must(err)
	leader := -1
	if !f.poll(func() bool {
		var found jetstream.Stream
		if found, err = js.Stream(context.Background(), stream); err == nil {
			leader = slices.Index([]string{"nats0", "nats1", "nats2"}, found.CachedInfo().Cluster.Leader)
		}
		return leader >= 0
	}) {
		f.Fatalf("%s has no leader: %v", stream, err)
	}
	return leader
}
