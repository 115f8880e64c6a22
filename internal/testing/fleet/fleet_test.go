// Package fleet_test runs a cluster as a site would: three Sluice processes on
// three NATS processes, between Mosquitto and PostgreSQL.
package fleet_test

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"sluice/internal/engine"
	"sluice/internal/testing/natstest"
	"sluice/internal/testing/testbed"
)

func TestMain(m *testing.M) {
	// The tests mostly wait, so more run at once than there are cores.
	if err := flag.Set("test.parallel", "8"); err != nil {
		panic(err)
	}
	if flag.Parse(); testing.Short() {
		os.Exit(m.Run())
	}
	os.Exit(testbed.WithBinary(m))
}

func TestFleet(t *testing.T) {
	if testing.Short() {
		t.Skip("it runs many processes")
	}
	db := testbed.StartPostgres(t)
	for name, test := range map[string]func(*fleet){
		"a node is killed, and one frozen":   nodesFail,
		"a NATS server is killed, then all":  natsFails,
		"the holder of the topics wakes":     theTopicsHolderWakes,
		"an older Sluice is upgraded":        anOlderSluiceIsUpgraded,
		"a change rolls through":             aChangeRollsThrough,
		"windows are taken over":             windowsAreTakenOver,
		"any node serves commands":           anyNodeServesCommands,
		"any node serves the history":        anyNodeServesTheHistory,
		"the cluster is turned on, with TLS": theClusterIsTurnedOn,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := &fleet{
				T: t, db: db, broker: testbed.StartMosquitto(t), nodes: map[string]*testbed.Sluice{},
				table: strings.NewReplacer(" ", "_", ",", "").Replace(strings.ToLower(name)),
			}
			f.query("CREATE TABLE $table (id bigserial, kind text, topic text, n bigint)")
			test(f)
		})
	}
}

// fleet is one cluster, with a broker and a table of its own.
type fleet struct {
	*testing.T
	db     *testbed.Postgres
	table  string
	broker *testbed.Mosquitto
	nats   *natstest.Servers
	// access holds further keys of the cluster section.
	access string
	nodes  map[string]*testbed.Sluice
}

func (f *fleet) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

// row is the rest of a trigger that writes its numbers to the table.
func row(kind string) string {
	return fmt.Sprintf(`qos: 2, decode: integer, map: {kind: '"%s"', topic: topic, n: value}`, kind)
}

// everyLayout writes each message of a load to the table four times: from one
// session, from partitions, from a shared subscription, and by way of the broker.
// The first also sums pairs, in buffers.
func everyLayout(partitions int) string {
	return fmt.Sprintf(`
triggers:
  whole:
    topic: [load/+, pair/+]
    qos: 2
    decode: integer
    buffer: {size: 2, by: topic, forward: sum, early: {when: 'levels[0] == "load"'}}
    map: {kind: 'count == 2 ? "pairs" : "whole"', topic: topic, n: value}
    service: db
  parts: {topic: load/+, %s, service: [db, again], partitions: %d}
  shared: {topic: $share/g/load/+, %s, service: db}
  relayed: {topic: again/+, qos: 2, decode: json, map: {kind: '"relayed"', topic: topic, n: value.n}, service: db}
`, row("parts"), partitions, row("shared"))
}

func loadKinds() []string { return []string{"parts", "relayed", "shared", "whole"} }

// alone is a config without a cluster.
func (f *fleet) alone(node, rest string) string {
	return fmt.Sprintf(`
node: %s
connections: {plant: {url: %q}}
services:
  db: {sql: {url: %q, table: %s}}
  again: {mqtt: {topic: "again/{{ levels[1] }}", qos: 2}}
%s`, node, f.broker.URL, f.db.URL, f.table, rest)
}

func (f *fleet) config(node, rest string) string {
	return fmt.Sprintf("cluster: {nats: ['%s']%s}%s", strings.Join(f.nats.URLs, "', '"), f.access, f.alone(node, rest))
}

// start starts NATS and the nodes a, b and c, and waits until the work is spread.
func (f *fleet) start(rest string) {
	f.Helper()
	f.nats = natstest.Start(f, 3)
	for _, name := range []string{"a", "b", "c"} {
		f.join(name, rest)
	}
	f.settle()
}

func (f *fleet) join(name, rest string) {
	f.nodes[name] = testbed.NewSluice(f, f.config(name, rest))
	f.nodes[name].Start()
}

func (f *fleet) status(node string) (s engine.Status) {
	f.Helper()
	f.nodes[node].Status(&s)
	return s
}

// await waits until a node's status meets a condition. Each wait may hold an
// election of JetStream's, so on a busy machine it gets thrice the usual patience.
func (f *fleet) await(node, what string, met func(*engine.Status) bool) {
	f.Helper()
	if !f.poll(func() bool { s := f.status(node); return met(&s) }) {
		f.Fatalf("waited in vain for %s on %s:\n%s", what, node, f.nodes[node].Command("status"))
	}
}

func (*fleet) poll(done func() bool) bool {
	for deadline := time.Now().Add(3 * testbed.Patience); time.Now().Before(deadline); time.Sleep(300 * time.Millisecond) {
		if done() {
			return true
		}
	}
	return false
}

// settle waits until every node says that all are well and hold some of the work.
func (f *fleet) settle() {
	f.Helper()
	for name := range f.nodes {
		f.await(name, "the work to be spread", func(s *engine.Status) bool {
			var loads []int
			for _, node := range s.Cluster.Nodes {
				if loads = append(loads, len(node.Holds)); !node.State {
					return false
				}
			}
			return len(loads) == len(f.nodes) && slices.Min(loads) > 0 && slices.Max(loads)-slices.Min(loads) <= 1 &&
				!slices.ContainsFunc(slices.Collect(maps.Values(s.Triggers)), func(t engine.TriggerStatus) bool { return !t.State })
		})
	}
}

// holder names the node that holds a lease, and another.
func (f *fleet) holder(lease string) (holder, other string) {
	f.Helper()
	for name, node := range f.status("a").Cluster.Nodes {
		if slices.Contains(node.Holds, lease) {
			holder = name
		} else {
			other = name
		}
	}
	if holder == "" {
		f.Fatalf("no node holds %s", lease)
	}
	return holder, other
}

func (f *fleet) query(sql string) string {
	f.Helper()
	return f.db.Query(f, strings.ReplaceAll(sql, "$table", f.table))
}

// expect waits until a query gives want.
func (f *fleet) expect(sql, want string) {
	f.Helper()
	var got string
	if !f.poll(func() bool { got = f.query(sql); return got == want }) {
		for name, node := range f.nodes {
			status, _, _ := node.Try("status")
			f.Log(name, status)
		}
		f.Fatalf("%s gives\n%s\nand not\n%s", sql, got, want)
	}
}
