package fleet_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/prometheus/procfs"

	"sluice/internal/testing/testbed"
)

var costs = flag.Bool("costs", false, "measure what a cluster costs, for docs/cluster.md")

// TestCosts prints the table of docs/cluster.md. It takes some minutes.
func TestCosts(t *testing.T) {
	if !*costs {
		t.Skip("it runs with -costs")
	}
	triggers := func(n int) string {
		text := "  screen: {log: {}}\ntriggers:\n"
		for i := range n {
			text += fmt.Sprintf("  t%d: {topic: in/%d, service: screen}\n", i, i)
		}
		return text
	}
	f := &fleet{T: t, db: &testbed.Postgres{URL: "postgres://127.0.0.1/unused"}, table: "unused", broker: testbed.StartMosquitto(t), nodes: map[string]*testbed.Sluice{}}
	f.start(triggers(3))
	f.measure("3 nodes, 3 triggers, idle", func() {})
	l := f.load()
	l.end()
	f.measure("3 nodes, 3 triggers, 20 lone messages a second", func() {
		for i := range 20 * costSeconds {
			l.client.Publish(fmt.Sprint("in/", i%3), 1, false, "1")
			time.Sleep(time.Second / 20)
		}
	})
	for name, node := range f.nodes {
		node.Configure(f.config(name, triggers(103)))
		node.Command("reload")
	}
	f.settle()
	f.measure("3 nodes, 103 triggers, idle", func() {})
	for i := range 7 {
		f.join(fmt.Sprint("n", i), triggers(103))
	}
	f.settle()
	f.measure("10 nodes, 103 triggers, idle", func() {})
}

const costSeconds = 20

// cost is what has been used so far.
type cost struct{ nodesCPU, natsCPU, nodesMemory, natsMemory, messages, bytes float64 }

func (f *fleet) measure(what string, work func()) {
	time.Sleep(5 * time.Second)
	before, start := f.cost(), time.Now()
	work()
	time.Sleep(costSeconds*time.Second - time.Since(start))
	seconds, after := time.Since(start).Seconds(), f.cost()
	rate := func(a, b float64) float64 { return (a - b) / seconds }
	f.Logf("| %s | %.1f | %.1f | %.0f | %.0f | %.0f | %.1f |", what, 1000*rate(after.nodesCPU, before.nodesCPU), 1000*rate(after.natsCPU, before.natsCPU),
		after.nodesMemory/(1<<20), after.natsMemory/(1<<20), rate(after.messages, before.messages), rate(after.bytes, before.bytes)/1000)
}

func (f *fleet) cost() (c cost) {
	add := func(pid int, cpu, memory *float64) {
		proc, err := procfs.NewProc(pid)
		f.must(err)
		stat, err := proc.Stat()
		f.must(err)
		*cpu, *memory = *cpu+stat.CPUTime(), *memory+float64(stat.ResidentMemory())
	}
	for _, node := range f.nodes {
		add(node.PID(), &c.nodesCPU, &c.nodesMemory)
	}
	conn, err := nats.Connect(f.nats.URLs[0])
	f.must(err)
	defer conn.Close()
	answers, err := conn.SubscribeSync(conn.NewInbox())
	f.must(err)
	f.must(conn.PublishRequest("$SYS.REQ.ACCOUNT.PING.CONNZ", answers.Subject, nil))
	for i := range f.nats.URLs {
		add(f.nats.PID(i), &c.natsCPU, &c.natsMemory)
		answer, err := answers.NextMsg(testbed.Patience)
		f.must(err)
		var server struct {
			Data struct {
				Connections []struct {
					Name     string
					InMsgs   float64 `json:"in_msgs"`
					OutMsgs  float64 `json:"out_msgs"`
					InBytes  float64 `json:"in_bytes"`
					OutBytes float64 `json:"out_bytes"`
				}
			}
		}
		f.must(json.Unmarshal(answer.Data, &server))
		for _, link := range server.Data.Connections {
			if strings.HasPrefix(link.Name, "sluice ") {
				c.messages, c.bytes = c.messages+link.InMsgs+link.OutMsgs, c.bytes+link.InBytes+link.OutBytes
			}
		}
	}
	return c
}
