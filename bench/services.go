package main

import (
	"bytes"
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
)

// serviceFeatures are route with the kinds of service that no main workload has.
func serviceFeatures() []workload {
	service := func(name, config string, vary func(*workload)) workload {
		return feature(name, func(w *workload) { w.Service = config; vary(w) })
	}
	slow := func(w *workload) { w.lead, w.paced = 256, true }
	return []workload{
		service("csv-file", "file: {path: out.jsonl, format: csv}", func(w *workload) { w.asJSON = csvAsJSON }),
		service("exec", `exec: {command: [awk, '{print >> "out.jsonl"}']}`, slow),
		service("exec-persistent", "exec: {command: [tee, -a, out.jsonl], persistent: true}",
			func(w *workload) { w.lead, w.paced = 4096, true }),
		service("go", "go: {}", func(w *workload) { w.embedded = true }),
		feature("kafka", func(w *workload) { w.Kind = "kafka" }),
	}
}

func csvAsJSON(line []byte) []byte {
	cells := bytes.Split(bytes.TrimSpace(line), []byte(","))
	if len(cells) != resultFields || string(cells[0]) == "device" {
		return nil
	}
	return fmt.Appendf(nil, `{"device":%q,"seq":%s,"temp":%s}`+"\n", cells[0], cells[1], cells[2])
}

// kafka starts a broker, and passes what is produced to its topic on to in.
func (r *run) kafka(in *inbox) (address string, _ error) {
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, "readings"))
	if err != nil {
		return "", err
	}
	context.AfterFunc(r.ctx, cluster.Close)
	client, err := kgo.NewClient(kgo.SeedBrokers(cluster.ListenAddrs()...), kgo.ConsumeTopics("readings"))
	if err != nil {
		return "", err
	}
	r.helpers.Go(func() {
		defer client.Close()
		for r.ctx.Err() == nil {
			var lines []byte
			client.PollFetches(r.ctx).EachRecord(func(record *kgo.Record) { lines = append(append(lines, record.Value...), '\n') })
			in.add(lines)
		}
	})
	return cluster.ListenAddrs()[0], nil
}
