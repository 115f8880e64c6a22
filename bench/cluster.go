package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"sluice/internal/engine"
	"sluice/internal/testing/natstest"
)

const (
	// replicas is how many NATS servers a cluster has.
	replicas = 3
	// slowCall is how long the slow endpoint takes over each request.
	slowCall = 10 * time.Millisecond
)

func clusterWork() []workload {
	slow := func(nodes int) func(*workload) {
		return func(w *workload) {
			w.Kind, w.nodes, w.alone, w.Slow, w.lead = "http", nodes, true, true, 1024
			w.Stages, w.paced = append(w.Stages, "partitions: 3"), true
		}
	}
	return []workload{
		route("route-replicated", "cluster", func(w *workload) {
			w.nodes, w.alone, w.Stages = 1, true, append(w.Stages, "run_on: node0")
		}, timesPeerIn(3, "route")),
		route("slow-1-node", "cluster", slow(1)),
		route("slow-3-nodes", "cluster", slow(3), timesOwn(2.5, "slow-1-node")),
	}
}

// startCluster starts NATS and the nodes, which count as one process, and waits
// until the work has been spread.
func (r *run) startCluster(j job) (*process, error) {
	program, err := natstest.Program()
	if err != nil {
		return nil, err
	}
	ports := make([]int, 2*replicas)
	for i := range ports {
		ports[i], err = freePort()
		if err != nil {
			return nil, err
		}
	}
	all := &process{}
	for i := range replicas {
		dir := filepath.Join(r.dir, fmt.Sprint("nats", i))
		err = os.Mkdir(dir, 0o755)
		if err == nil {
			err = os.WriteFile(filepath.Join(dir, "nats.conf"), []byte(natstest.Config(i, ports[:replicas], ports[replicas:])), 0o644)
		}
		if err != nil {
			return nil, err
		}
		server, err := r.spawn(dir, program, "-c", "nats.conf")
		if err != nil {
			return nil, err
		}
		all.pids, j.NATS = append(all.pids, server.pids...), append(j.NATS, fmt.Sprint("nats://127.0.0.1:", ports[i]))
	}
	var nodes []*process
	for i := range r.nodes {
		j.Node = fmt.Sprint("node", i)
		if i > 0 {
			j.folder = j.Node
		}
		node, err := r.program.start(r, j)
		if err != nil {
			return nil, err
		}
		all.pids, nodes = append(all.pids, node.pids...), append(nodes, node)
	}
	// One after another, a node would take over the session and be fed again.
	all.stop = func() {
		var stopping sync.WaitGroup
		for _, node := range nodes {
			stopping.Go(node.stop)
		}
		stopping.Wait()
	}
	var since time.Time
	return all, r.await("the cluster", func() (int, bool, error) {
		time.Sleep(100 * time.Millisecond)
		if !r.spread(nodes[0].console) {
			since = time.Time{}
		} else if since.IsZero() {
			since = time.Now()
		}
		return 0, !since.IsZero() && time.Since(since) > 2*time.Second, nil
	})
}

// spread reports whether the trigger runs on every node, as the first one sees it.
func (r *run) spread(console int) bool {
	token, _ := os.ReadFile(filepath.Join(r.dir, "sluice-data", "admin.token")) // Without it, the answer is a refusal.
	request, err := http.NewRequestWithContext(r.ctx, http.MethodGet, fmt.Sprintf("http://127.0.0.1:%d/api/v1/status", console), nil)
	if err != nil {
		return false
	}
	request.Header.Set("Authorization", "Bearer "+string(bytes.TrimSpace(token)))
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return false
	}
	defer response.Body.Close()
	var s engine.Status
	if json.NewDecoder(response.Body).Decode(&s) != nil || !s.Triggers["t0"].State {
		return false
	}
	for _, node := range s.Cluster.Nodes {
		if r.Slow && !slices.ContainsFunc(node.Holds, func(lease string) bool { return strings.Contains(lease, "_of_") }) {
			return false
		}
	}
	return len(s.Cluster.Nodes) == r.nodes
}

// slowly delays each answer of a server.
func slowly(serve func(context.Context, net.Conn)) func(context.Context, net.Conn) {
	return func(ctx context.Context, conn net.Conn) { serve(ctx, slowConn{conn}) }
}

type slowConn struct{ net.Conn }

func (c slowConn) Write(p []byte) (int, error) {
	time.Sleep(slowCall)
	return c.Conn.Write(p)
}
