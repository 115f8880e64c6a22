package api

import "sluice/internal/engine"

func (m samples) cluster(c *engine.ClusterStatus) {
	if c == nil {
		return
	}
	m.gauge("cluster_up", "1 if this node can do its part in the cluster.", one(c.State))
	for name, n := range inOrder(c.Nodes) {
		m := m.with("node", name)
		m.gauge("node_live", "1 if this node hears that one.", one(n.Live))
		m.gauge("node_up", "1 if nothing is wrong with that node.", one(n.State))
		m.gauge("node_config_differs", "1 if that node runs another config than this one.", one(n.ConfigDiffers))
		m.gauge("node_leases", "The leases that it holds.", float64(len(n.Holds)))
	}
}
