package engine

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"sluice/internal/config"
	"sluice/internal/mqtt/connection"
	"sluice/internal/placement"
	"sluice/internal/storage/log"
	"sluice/internal/trigger/runner"
)

// planOutlets gives a stream of a cluster an outlet on each connection that it
// publishes on at QoS 2: a session of its own, whose state is kept with the
// stream's and so moves with it. Through a node's session, the calls that were
// under way at a takeover would be published twice.
func (e *Engine) planOutlets(ctx context.Context, s *stream, a *assembly) error {
	if a.config.Cluster == nil {
		return nil
	}
	// No trigger's name has a hyphen, so this is the id of no trigger's session.
	edition, suffix := "", "_"+strings.NewReplacer("/whole", "", "/", "-", "@", "-").Replace(s.Name)+"-out"
	if s.Lease == "" {
		edition, suffix = e.store.Edition(), suffix+"-"+a.config.Node
	}
	s.outlets = map[string]*connection.Connection{}
	if s.ledgers == nil {
		s.ledgers = map[string]log.Log{}
	}
	for _, service := range slices.Sorted(maps.Keys(s.services)) {
		c, _ := a.config.Services.Get(service)
		publishes := c.Traits().Publishes
		if publishes == nil || publishes.QoS != 2 {
			continue
		}
		name := publishes.Connection
		through := a.endpoints[name]
		if through.connection == nil || s.outlets[name] != nil {
			continue
		}
		id := a.identities.id(config.Connections, name)
		if s.ledgers[id] == nil {
			ledger, err := e.backend(s.Lease != "").Log(ctx, runner.Prefix(s.Name)+"publishing/"+id)
			if err != nil {
				return fmt.Errorf("trigger %s: %w", s.trigger.name, err)
			}
			s.ledgers[id] = ledger
		}
		s.outlets[name] = connection.New(&through.config.Config, connection.Options{
			Name: name, ClientID: through.clientID, Log: s.ledgers[id], Edition: edition, Logger: e.logger, Contested: true,
		})
		s.outlets[name].SetPublishing(true, nil, suffix, nil)
		s.fingerprint += name + through.fingerprint
	}
	return nil
}

// outlet gives the one on a connection that keeps a cursor, or nil. A cursor is
// named after its service and its stream.
func (a *assembly) outlet(name, cursor string) *connection.Connection {
	_, stream, _ := strings.Cut(cursor, "/")
	if s := a.streams[stream]; s != nil {
		return s.outlets[name]
	}
	return nil
}

// plainClientID goes with the plant's lease. Its QoS 2 log also fences the client id,
// so a former holder that wakes disconnects nobody and sets off no will.
func (c *clusterSide) plainClientID(id string) (connection.Opener, bool) {
	ledger := "connection/" + id + "/publishing"
	if !c.holds(placement.PlantLease) || slices.Contains(c.reopening, ledger) {
		return nil, false
	}
	return func(ctx context.Context) (log.Log, error) { return c.Log(ctx, ledger) }, true
}
