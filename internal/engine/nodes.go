package engine

import (
	"context"

	"sluice/internal/config"
	"sluice/internal/mqtt/connection"
	"sluice/internal/placement"
	"sluice/internal/storage/log"
	"sluice/internal/storage/sqlite"
)

// part is one stream of a trigger, on whichever node.
type part = placement.Part

// nodes is the nodes that run the config: this one alone, or a cluster.
type nodes interface {
	// backends gives this node's store, and then the cluster's if there is one.
	backends() []log.Backend
	// shared gives the cluster's records of triggers, and every node that it has had.
	shared() (records map[string]record, names []string)
	// place gives the parts of t that this node is to run now.
	place(t *triggerElement) []part
	// holds is this node's placement.Leases.
	holds(lease string) bool
	membership() *placement.Member
	// plainClientID says whether this node publishes under a connection's own client id,
	// and where the QoS 2 state of that is if not in this node's store.
	plainClientID(id string) (shared connection.Opener, ours bool)

	// start begins to take part. When the engine stops, it calls freeze to keep its leases
	// as they are, and then leave to hand them over.
	start(tasks *tasks) (freeze, leave func())
	// prepare comes before a reload, and applied after each change of the assembly.
	prepare(ctx context.Context, cfg *config.Config) error
	applied(a *assembly)
	// recordsChanged tells every node, this one too, to read the shared records again.
	recordsChanged(ctx context.Context) error

	// withOthers adds the other nodes' streams to this one's.
	withOthers(own []streamStatus) []streamStatus
	status(a *assembly) *ClusterStatus
	Close()
}

// loneNode is the nodes of a config with no cluster. It holds every lease.
type loneNode struct{ store *sqlite.Store }

func (n loneNode) backends() []log.Backend                      { return []log.Backend{n.store} }
func (loneNode) shared() (map[string]record, []string)          { return nil, nil }
func (n loneNode) place(t *triggerElement) []part               { return placement.Leases(n.holds).Here(t.parts) }
func (loneNode) holds(lease string) bool                        { return placement.All(lease) }
func (loneNode) plainClientID(string) (connection.Opener, bool) { return nil, true }
func (loneNode) recordsChanged(context.Context) error           { return nil }
func (loneNode) membership() *placement.Member                  { return nil }
func (loneNode) start(*tasks) (freeze, leave func())            { return func() {}, func() {} }
func (loneNode) prepare(context.Context, *config.Config) error  { return nil }
func (loneNode) applied(*assembly)                              {}
func (loneNode) withOthers(own []streamStatus) []streamStatus   { return own }
func (loneNode) status(*assembly) *ClusterStatus                { return nil }
func (loneNode) Close()                                         {}

// backend gives the cluster's store, or else this node's own.
func (e *Engine) backend(clustered bool) log.Backend {
	if clustered {
		return e.cluster.Store
	}
	return e.store
}
