package fleet_test

import (
	"fmt"
	"strings"

	"sluice/internal/engine"
	"sluice/internal/testing/natstest"
)

func anyNodeServesTheHistory(f *fleet) {
	const count = 12
	rest := fmt.Sprintf(`  slow: {sql: {url: %q, table: %s}, rate: 2/s}
triggers:
  sums:
    {topic: in/+, qos: 2, decode: integer, partitions: 2, service: db, buffer: {size: 2, by: topic, forward: sum},
     map: {kind: '"sum"', topic: topic, n: value}}
`, f.db.URL, f.table)
	f.nats = natstest.Start(f, 1)
	f.access = ", replicas: 1"
	f.join("a", rest)
	f.join("b", rest)
	f.settle()
	// Each of four topics gives three sums, and has one message in an open buffer.
	for topic := range 4 {
		for n := range 7 {
			f.broker.Pub("-t", fmt.Sprint("in/", topic), "-m", fmt.Sprint(n), "-q", "2")
		}
	}
	f.await("a", "the sums", func(s *engine.Status) bool {
		return s.Services["db"].Delivered == count && s.Triggers["sums"].Buffered == 4
	})
	for _, node := range f.nodes {
		listed := node.Command("history", "sums", "--topic", "in/2")
		f.shows("history", listed, `\AID.*\n(.* buffered .*\n.* called .*\n){3}.* buffered +in/2 +6\n\z`)
		f.shows("history show", node.Command("history", "show", strings.Fields(listed)[6]), `(?s)the result of 2 messages.*db +delivered`)
		f.shows("diff", node.Command("diff"), `(?s)sums +28 +12 +0 +0 +0 +0\n.* 4 messages whose buffer is still open`)
	}

	holder, other := f.holder("sums/1_of_2")
	replaying := make(chan struct{})
	go func() {
		defer close(replaying)
		f.nodes[other].Try("replay", "sums", "--to", "slow") // It may fail, when it asks the node that is killed.
	}()
	f.expect(fmt.Sprintf("SELECT count(*) > %d FROM $table", count), "t")
	f.nodes[holder].Kill()
	<-replaying
	var report string
	f.poll(func() bool {
		report, _, _ = f.nodes[other].Try("replay", "sums", "--follow")
		return report != ""
	})
	f.shows("replay", report, `\Adone: 28 messages gave 12 calls, of which slow got 12\n.* 4 messages whose buffer is still open\n\z`)
	f.expect("SELECT count(*), min(c), max(c) FROM (SELECT count(*) c FROM $table GROUP BY topic, n) rows", "12|2|2")

	f.nodes[other].Command("history", "purge", "sums")
	_, said, _ := f.nodes[other].Try("history")
	f.shows("history after the purge", said, `\Ano messages\n\z`)
}
