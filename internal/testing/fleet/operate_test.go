package fleet_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"sluice/internal/engine"
	"sluice/internal/testing/natstest"
	"sluice/internal/testing/testbed"
)

func (f *fleet) shows(what, text, pattern string) {
	f.Helper()
	if !regexp.MustCompile(pattern).MatchString(text) {
		f.Errorf("%s does not match %s:\n%s", what, pattern, text)
	}
}

func aChangeRollsThrough(f *fleet) {
	f.start(everyLayout(1))
	l := f.load(loadKinds()...)
	l.openPairs()
	change := func(node string, partitions int) { f.nodes[node].Configure(f.config(node, everyLayout(partitions))) }

	change("b", 2)
	l.amid(func() { f.nodes["b"].Command("reload") })
	f.await("a", "the difference", func(s *engine.Status) bool {
		return s.Cluster.Nodes["b"].ConfigDiffers && !s.Cluster.Nodes["c"].ConfigDiffers
	})
	f.shows("status", f.nodes["a"].Command("status"), `(?m)^b +differs`)
	l.flows()
	for _, name := range []string{"a", "c"} {
		l.amid(f.nodes[name].Stop)
		change(name, 2)
		f.nodes[name].Start()
		l.flows()
	}
	f.settle()
	f.await("a", "two partitions", func(s *engine.Status) bool { return len(s.Triggers["parts"].Nodes) >= 2 })

	// Going back meets the journal from before.
	for name, node := range f.nodes {
		change(name, 1)
		node.Command("reload")
		l.flows()
	}
	l.closePairs()
	l.finish("b")
}

func anyNodeServesCommands(f *fleet) {
	f.start(`  lines: {file: {path: lines.jsonl}}
  store: {point: {set: {limit: value}}}
points: {limit: {}}
triggers:
  local:  {topic: local, decode: integer, service: lines, run_on: b}
  limits: {topic: limit, decode: integer, service: store}
  over:
    {topic: in/+, qos: 2, decode: integer, partitions: 3, service: db,
     map: {kind: '"over"', topic: topic, n: points.limit.value}}
`)
	holds := regexp.MustCompile(`(?m)^b +ok .*local/session`)
	f.broker.Pub("-t", "local", "-m", "7", "-q", "1")
	f.broker.Pub("-t", "limit", "-m", "42", "-q", "1")
	for name, node := range f.nodes {
		f.await(name, "the point", func(s *engine.Status) bool { return s.Points["limit"].Value.String() == "42" })
		f.await(name, "run_on", func(s *engine.Status) bool {
			return s.Services["lines"].Delivered == 1 && slices.Equal(s.Triggers["local"].Nodes, []string{"b"})
		})
		lines, _ := os.ReadFile(filepath.Join(node.Dir, "lines.jsonl"))
		if (string(lines) == "7\n") != (name == "b") || !f.poll(func() bool { return holds.MatchString(node.Command("status")) }) {
			f.Errorf("%s has the lines %q, and says:\n%s", name, lines, node.Command("status"))
		}
	}

	f.nodes["a"].Command("trigger", "suspend", "over")
	for name := range f.nodes {
		f.await(name, "the mode", func(s *engine.Status) bool { return s.Triggers["over"].Mode == engine.Suspended })
	}
	for i := range topics {
		f.broker.Pub("-t", fmt.Sprint("in/", i), "-m", "1", "-q", "2")
		f.broker.Pub("-t", fmt.Sprint("in/", i), "-m", "bad", "-q", "2")
	}
	f.await("b", "the backlog", func(s *engine.Status) bool { return s.Triggers["over"].Backlog == 2*topics })
	f.nodes["c"].Command("trigger", "resume", "over")
	f.expect("SELECT count(*), min(n), max(n) FROM $table", fmt.Sprint(topics, "|42|42"))
	f.await("a", "the dead letters", func(s *engine.Status) bool {
		return s.Triggers["over"].Dead == topics && len(s.Triggers["over"].Nodes) == 3
	})
	_, metrics := f.nodes["c"].Get("/metrics")
	f.shows("/metrics", string(metrics), `(?s)sluice_cluster_up [01]\n.*sluice_node_leases\{node="a"\} \d`)

	letters := func(node string) (ids []uint64) {
		var list []struct{ ID uint64 }
		f.must(json.Unmarshal([]byte(f.nodes[node].Command("dead", "list", "--json")), &list))
		for _, letter := range list {
			ids = append(ids, letter.ID)
		}
		return ids
	}
	before := letters("a")
	f.nodes["b"].Command("dead", "purge", fmt.Sprint(before[0]))
	f.nodes["c"].Try("dead", "replay", "--all")
	if after := letters("b"); len(before) != topics || len(after) != topics-1 || after[0] <= slices.Max(before) {
		f.Errorf("the dead letters were %v, and after a purge and a replay are %v", before, after)
	}

	// Without its node a trigger waits, while the points move with their values.
	f.nodes["b"].Stop()
	f.await("a", "the reason", func(s *engine.Status) bool { return strings.Contains(s.Triggers["local"].Error, "only on node b") })
	if !f.poll(func() bool { _, _, code := f.nodes["c"].Try("point", "set", "limit", "43"); return code == 0 }) {
		f.Fatal("the point cannot be set")
	}
	f.await("a", "the point", func(s *engine.Status) bool { return s.Points["limit"].Value.String() == "43" })
}

// theClusterIsTurnedOn starts a new node first, so that the cluster does not take
// the client id of the one that has the backlog.
func theClusterIsTurnedOn(f *fleet) {
	triggers := fmt.Sprintf("triggers:\n  whole: {topic: load/+, %s, service: db}\n  shared: {topic: $share/g/load/+, %s, service: db}\n", row("whole"), row("shared"))
	old := testbed.StartSluice(f, f.alone("a", triggers))
	old.Command("trigger", "suspend", "whole")
	l := f.load("shared", "whole")
	f.nodes["a"] = old
	l.rush.Store(100)
	f.await("a", "a backlog", func(s *engine.Status) bool { return s.Triggers["whole"].Backlog > 100 })
	old.Stop()
	l.amid(l.end)

	c := testbed.NewCertificates(f)
	f.nats = natstest.Start(f, 3, "authorization {user: sluice, password: s3cret, timeout: 30}",
		fmt.Sprintf("tls {cert_file: %q, key_file: %q, ca_file: %q, verify: true, timeout: 30}", c.ServerCert, c.ServerKey, c.CA))
	secure := fmt.Sprintf(", tls: {ca: %q, cert: %q, key: %q}, username: sluice, password: ", c.CA, c.ClientCert, c.ClientKey)
	f.access = secure + "wr0ng"
	f.join("c", triggers)
	f.await("c", "the refusal", func(s *engine.Status) bool {
		return strings.Contains(strings.ToLower(s.Cluster.Error), "authorization")
	})
	if strings.Contains(f.nodes["c"].Log(), "wr0ng") {
		f.Error("the password is in the log")
	}
	f.nodes["c"].Stop()

	f.access = secure + "s3cret"
	f.join("b", triggers)
	f.await("b", "the subscriptions", func(s *engine.Status) bool { return s.Triggers["whole"].State })
	f.join("c", triggers)
	old.Configure(f.config("a", triggers))
	old.Start()
	f.settle()
	sent := l.sent.Load()
	f.expect("SELECT count(*), count(DISTINCT (kind, n)) FROM $table", fmt.Sprint(2*sent, "|", 2*sent))

	// The old sessions take no share of what follows, and double none of it.
	f.query("TRUNCATE $table")
	f.load("shared", "whole").finish("a")
}
