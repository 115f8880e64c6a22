package engine_test

import (
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"

	"sluice/internal/engine"
	"sluice/internal/storage/jetstream"
	"sluice/internal/storage/log"
	"sluice/internal/testing/natstest"
	"sluice/internal/testing/testbed"
)

// fleet is the nodes of a cluster on one NATS server, which share their service out.
type fleet struct {
	*testing.T
	nats   *natstest.Servers
	broker *testbed.Mosquitto
	out    *collector
}

func newFleet(t *testing.T, broker ...string) *fleet {
	t.Parallel()
	return &fleet{T: t, nats: natstest.Start(t, 1), broker: testbed.StartMosquitto(t, broker...), out: &collector{}}
}

func (f *fleet) config(node, triggers string) string {
	return fmt.Sprintf("node: %s\ncluster: {nats: '%s', replicas: 1}\nconnections: {plant: {url: '${BROKER}'}}\n%striggers: {%s}",
		node, f.nats.URLs[0], out, triggers)
}

func (f *fleet) join(node, triggers string) *site {
	s := newSite(f.T, f.broker.URL)
	s.out = f.out
	s.start(f.config(node, triggers))
	return s
}

// spread waits until a trigger is subscribed and runs on this many nodes.
func (s *site) spread(trigger string, nodes int) {
	s.Helper()
	s.await(trigger, fmt.Sprint(nodes, " nodes"), func(t engine.TriggerStatus) bool { return t.State && len(t.Nodes) == nodes })
}

func (s *site) expectInAnyOrder(want ...string) {
	s.Helper()
	testbed.Eventually(s, fmt.Sprint(len(want), " calls"), func() bool { return len(s.out.got()) >= len(want) })
	if got := slices.Sorted(slices.Values(s.out.got())); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		s.Fatalf("got %q, want %q", got, want)
	}
}

func TestAnotherNodeFinishesAnOpenBufferAndServesCommands(t *testing.T) {
	f := newFleet(t)
	const sums = "sums: {topic: a/+, qos: 2, decode: integer, buffer: {size: 3, forward: sum}, service: out}"
	a := f.join("a", sums)
	a.spread("sums", 1)
	a.publish("plant", "a/1", "1", "2", "4,0")
	b := f.join("b", sums)
	holder := b.await("sums", "the buffer", func(t engine.TriggerStatus) bool { return t.State && t.Buffered == 2 && t.Dead == 1 }).Nodes[0]
	if holder == "b" {
		a, b = b, a
	}
	testbed.Eventually(t, "the other node to show the buffer", func() bool {
		open, _ := b.OpenBuffers("sums", 10)
		return len(open) == 1
	})
	check(t, b.Control(t.Context(), "sums", "suspend"))
	a.await("sums", "the mode", func(t engine.TriggerStatus) bool { return t.Mode == engine.Suspended })
	check(t, b.Control(t.Context(), "sums", "resume"))
	testbed.Eventually(t, "the replay", func() bool {
		result, _ := b.Replay(t.Context(), log.Query{}, "")
		return result.Failed == 1
	})

	a.stop()
	b.publish("plant", "a/1", "8")
	b.expect("11")
	if nodes := b.Status().Cluster.Nodes; nodes[holder].Live || len(nodes) != 2 {
		t.Errorf("the nodes are %+v", nodes)
	}
}

func TestPartitionsShareTheTopicsAndAChangedLayoutDrains(t *testing.T) {
	f := newFleet(t)
	const keys = "topic: a/+, qos: 2, decode: string, buffer: {wait: 50ms, by: topic, forward: first}, service: out"
	a, b := f.join("a", "hot: {partitions: 4, "+keys+"}"), f.join("b", "hot: {partitions: 4, "+keys+"}")
	a.spread("hot", 2)
	f.out.setDown(true)
	var want []string
	for i := range 8 {
		want = append(want, fmt.Sprint(i))
		a.publish("plant", fmt.Sprint("a/", i), want[i])
	}
	b.await("hot", "all calls", func(t engine.TriggerStatus) bool { return t.Received == 8 && t.Backlog == 0 && t.Calls == 8 })

	a.reload(f.config("a", "hot: {"+keys+"}"))
	testbed.Eventually(t, "the difference", func() bool { return b.Status().Cluster.Nodes["a"].ConfigDiffers })
	b.reload(f.config("b", "hot: {"+keys+"}"))
	f.out.setDown(false)
	b.publish("plant", "a/9", "9")
	b.expectInAnyOrder(append(want, "9")...)
}

func TestTheSharedSessionOfANodeThatLeftIsDrained(t *testing.T) {
	f := newFleet(t)
	const shared = "hot: {topic: $share/g/a/+, qos: 2, decode: string, service: out}"
	a, b := f.join("a", shared), f.join("b", shared)
	a.spread("hot", 2)
	b.stop()
	a.publish("plant", "a/1", "1", "2", "3", "4")
	a.expectInAnyOrder("1", "2", "3", "4")

	a.reload(f.config("a", ""))
	testbed.Eventually(t, "forget", func() bool { return a.Control(t.Context(), "hot", "forget") == nil })
	if triggers := a.Status().Triggers; len(triggers) > 0 {
		t.Errorf("there is still %+v", triggers)
	}
}

func TestSharedSessionsThatALayoutLeavesTakeNoMoreMessages(t *testing.T) {
	f := newFleet(t)
	const keys = "topic: $share/g/a/+, qos: 2, decode: string, service: out"
	a, b := f.join("a", "hot: {"+keys+"}"), f.join("b", "hot: {"+keys+"}")
	a.spread("hot", 2)
	for name, s := range map[string]*site{"a": a, "b": b} {
		s.reload(f.config(name, "hot: {run_on: a, "+keys+"}"))
	}
	a.spread("hot", 1)
	a.publish("plant", "a/1", "1", "2", "3", "4", "5", "6")
	a.expectInAnyOrder("1", "2", "3", "4", "5", "6")
}

func TestWithoutNATSANodeSaysWhyAndResumes(t *testing.T) {
	f := newFleet(t)
	f.nats.Kill(0)
	a := f.join("a", "hot: {topic: a/+, qos: 2, decode: string, service: out}")
	for _, payload := range []string{"", "1"} {
		a.await("hot", "the reason", func(t engine.TriggerStatus) bool { return strings.Contains(t.Error, "NATS cannot be reached") })
		if payload != "" {
			a.publish("plant", "a/1", payload)
		}
		if a.Ready() || len(f.out.got()) > 0 {
			t.Fatal("it works without NATS")
		}
		f.nats.Restart(0)
		if a.spread("hot", 1); payload == "" {
			f.nats.Kill(0)
		}
	}
	a.expect("1")
}

func TestTurningTheClusterOnDrainsTheLocalBacklog(t *testing.T) {
	f := newFleet(t)
	const pairs = "hot: {topic: a/+, qos: 2, decode: integer, buffer: {size: 2}, service: out}"
	s := newSite(t, f.broker.URL)
	s.out.setDown(true)
	s.start("connections: {plant: {url: '${BROKER}'}}\n" + out + "triggers: {" + pairs + "}")
	s.ready()
	s.publish("plant", "a/1", "1", "2", "3")
	s.await("hot", "the backlog", func(t engine.TriggerStatus) bool { return t.Calls == 1 && t.Buffered == 1 })
	s.stop()
	f.broker.Pub("-t", "a/1", "-m", "4", "-q", "2")
	s.out.setDown(false)
	s.start(f.config("a", pairs))
	s.publish("plant", "a/1", "5")
	s.expectInAnyOrder("[1,2]", "[3]", "[4,5]")
}

func TestTheFirstNodeToGainOrLoseShareTakesTheWholeTrigger(t *testing.T) {
	const plain, shared = "hot: {topic: a/+, qos: 2, decode: string, service: out}", "hot: {topic: $share/g/a/+, qos: 2, decode: string, service: out}"
	t.Parallel()
	for name, change := range map[string]struct {
		from, to string
		sessions int
	}{"gain": {plain, shared, 1}, "lose": {shared, plain, 2}} {
		t.Run(name, func(t *testing.T) {
			f := newFleet(t, "log_type all")
			nodes := map[string]*site{"a": f.join("a", change.from), "b": f.join("b", change.from)}
			testbed.Eventually(t, "both nodes to hold work", func() bool {
				all := nodes["a"].Status().Cluster.Nodes
				return len(all["a"].Holds) > 0 && len(all["b"].Holds) > 0
			})
			nodes["a"].spread("hot", change.sessions)
			first := "a"
			if slices.Contains(nodes["a"].Status().Triggers["hot"].Nodes, "a") {
				first = "b"
			}
			s := nodes[first]
			s.reload(f.config(first, change.to))
			testbed.Eventually(t, "the old sessions to unsubscribe", func() bool {
				return strings.Count(f.broker.Log(), "Sending UNSUBACK") >= change.sessions
			})
			s.await("hot", "one node", func(t engine.TriggerStatus) bool { return t.State && slices.Equal(t.Nodes, []string{first}) })
			s.publish("plant", "a/1", "1", "2", "3", "4")
			s.await("hot", "the calls", func(t engine.TriggerStatus) bool { return t.Services["out"].Delivered >= 4 })
			s.expectInAnyOrder("1", "2", "3", "4")
		})
	}
}

func TestATriggerThatMovesToANewConnectionHasOneSessionThere(t *testing.T) {
	f := newFleet(t)
	config := func(node, connection string) string {
		return strings.Replace(f.config(node, "hot: {topic: a/+, run_on: b, service: out}"), "plant:", connection+":", 1)
	}
	a, b := newSite(t, f.broker.URL), newSite(t, f.broker.URL)
	a.start(config("a", "old"))
	b.start(config("b", "old"))
	a.spread("hot", 1)
	a.reload(config("a", "new"))
	b.reload(config("b", "new"))
	if one, other := a.Status().Connections["new"].ClientID, b.Status().Connections["new"].ClientID; one == "" || one != other {
		t.Errorf("the nodes began with the client ids %s and %s", one, other)
	}
}

func TestTheTopicsKeepTheirPacketIDsInTheCluster(t *testing.T) {
	f := newFleet(t)
	a := newSite(t, f.broker.URL)
	a.start(f.config("a", "") + "\ntopics: {tick: {topic: tick, qos: 2, text: x, every: 100ms}}")
	f.broker.Sub(2, "-t", "tick")
	rival, err := jetstream.Connect(a.Config().Cluster, "b", slog.New(slog.DiscardHandler), func(string) {})
	check(t, err)
	defer rival.Close()
	testbed.Eventually(t, "another node to write the ledger", func() bool {
		ledger, err := rival.Log(t.Context(), "connection/plant/publishing")
		if err != nil || ledger.Extent().Next == 1 {
			return false
		}
		last, err := log.Last(t.Context(), ledger)
		return err == nil && ledger.Append(t.Context(), log.Entry{Data: last.Data}) == nil
	})
	// It is fenced, but still has the lease.
	f.broker.Sub(5, "-t", "tick")
}

func TestNoTriggerHasTheClientIDOfAnothersCalls(t *testing.T) {
	f := newFleet(t)
	a := newSite(t, f.broker.URL)
	a.out = f.out
	config := f.config("a", "hot: {topic: a, qos: 2, service: relay}, hot_out: {topic: b, qos: 2, decode: string, service: out}")
	a.start(strings.Replace(config, "services: {", "services: {relay: {mqtt: {topic: b, qos: 2}}, ", 1))
	a.ready()
	f.broker.Pub("-t", "a", "-m", "1", "-q", "2")
	f.broker.Pub("-t", "a", "-m", "2", "-q", "2")
	a.expect("1", "2")
	if n := strings.Count(f.broker.Log(), "_hot_out ("); n != 1 {
		t.Errorf("the trigger's client id has connected %d times", n)
	}
}
