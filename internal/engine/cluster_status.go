package engine

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	"sluice/internal/health"
	"sluice/internal/placement"
)

// report is what a node tells another that is asked for the status.
type report struct {
	Streams []streamStatus
	// Problem is the first thing that is wrong on that node alone.
	Problem string
}

func (c *clusterSide) report(context.Context, struct{}) (report, error) {
	own := slices.DeleteFunc(c.engine.ownStreams(), func(s streamStatus) bool { return s.Work == "" })
	return report{Streams: own, Problem: c.problem()}, nil
}

func (c *clusterSide) problem() string {
	if err := c.failing(); err != nil {
		return err.Error()
	}
	if refused := c.engine.refused.Load(); refused != nil && *refused != nil {
		return "its last reload was refused: " + (*refused).Error()
	}
	endpoints := c.engine.current.Load().endpoints
	for _, name := range slices.Sorted(maps.Keys(endpoints)) {
		p := endpoints[name]
		if s := p.status(); !s.State && (p.config == nil || p.config.Enabled) {
			return fmt.Sprintf("connection %s: %s", name, s.Error)
		}
	}
	return ""
}

// withOthers adds the streams of the other nodes, and keeps of each only what its
// holder says. One that is between two nodes keeps its last counts, which as
// metrics would otherwise fall and then leap.
func (c *clusterSide) withOthers(all []streamStatus) []streamStatus {
	ctx, cancel := context.WithTimeout(context.Background(), askTime)
	defer cancel()
	var asking sync.WaitGroup
	nodes, _ := c.member.Nodes()
	for name, node := range nodes {
		if !node.Live || name == c.engine.Config().Node {
			continue
		}
		asking.Go(func() {
			theirs, err := placement.Ask[struct{}, report](ctx, c.member, name, streamsTopic, struct{}{})
			if err != nil {
				theirs.Problem = err.Error()
			}
			c.mu.Lock()
			defer c.mu.Unlock()
			all, c.problems[name] = append(all, theirs.Streams...), theirs.Problem
		})
	}
	asking.Wait()

	c.mu.Lock()
	defer c.mu.Unlock()
	for name, s := range c.counted {
		s.Node, s.Runner.Failure = "", ""
		if c.member.Holder(s.Work) == "" {
			delete(c.counted, name)
		} else {
			c.counted[name] = s
		}
	}
	for _, s := range all {
		if s.Work != "" && cmp.Or(c.member.Holder(s.Work), s.Node) == s.Node {
			c.counted[s.Stream] = s
		}
	}
	return slices.AppendSeq(slices.DeleteFunc(all, func(s streamStatus) bool { return s.Work != "" }), maps.Values(c.counted))
}

// ClusterStatus says which nodes there are, and who holds what.
type ClusterStatus struct {
	health.Health
	Nodes map[string]NodeStatus `json:"nodes"`
}

// NodeStatus describes one node of a cluster.
type NodeStatus struct {
	health.Health
	Live          bool     `json:"live"`
	ConfigDiffers bool     `json:"config_differs" doc:"Whether it runs another config than the node that was asked."`
	Holds         []string `json:"holds" doc:"Its leases: plant, or a trigger and which part of it."`
}

func (c *clusterSide) status(a *assembly) *ClusterStatus {
	s := &ClusterStatus{Health: health.OfError(c.failing()).Blocks(), Nodes: map[string]NodeStatus{}}
	c.mu.Lock()
	problems := maps.Clone(c.problems)
	c.mu.Unlock()
	problems[a.config.Node] = c.problem()
	nodes, _ := c.member.Nodes()
	for name, node := range nodes {
		if node.Retired {
			continue
		}
		n := NodeStatus{Health: health.Of(problems[name]), Live: node.Live, Holds: append([]string{}, node.Holds...)}
		if !node.Live {
			n.Health = health.Of("it has stopped, or is cut off from NATS")
		} else if node.Outdated {
			n.Health = health.Of("it runs an older Sluice, and the upgraded nodes take no work until it has stopped; upgrade it")
		} else if n.ConfigDiffers = name != a.config.Node && node.Config != a.config.SharedFingerprint(); n.ConfigDiffers && n.State {
			n.Health = health.Of(fmt.Sprintf("its config differs from that of %s; give all nodes the same one, and reload", a.config.Node))
		}
		s.Nodes[name] = n
	}
	return s
}

// differing names a live node that runs another config, if there is one.
func (s *ClusterStatus) differing() string {
	for _, name := range slices.Sorted(maps.Keys(s.Nodes)) {
		if s.Nodes[name].ConfigDiffers {
			return name
		}
	}
	return ""
}
