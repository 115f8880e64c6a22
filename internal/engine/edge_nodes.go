package engine

import (
	"context"
	"errors"
	"sync"
	"time"

	"sluice/internal/expression"
	"sluice/internal/health"
	"sluice/internal/message"
	"sluice/internal/mqtt/connection"
	"sluice/internal/placement"
	"sluice/internal/plant/sparkplug"
)

// edgeElement is a Sparkplug edge node that this machine runs.
type edgeElement struct {
	running
	*sparkplug.Node
	// endpoint and fingerprint are what it must be restarted for, if they change.
	endpoint    *endpointElement
	fingerprint string
}

// edgePoints is the plant as an edge node needs it.
type edgePoints struct {
	anyPlant
	expression.Points
}

// buildEdgeNodes makes the edge nodes, which in a cluster run where the points do.
func (e *Engine) buildEdgeNodes(old, next *assembly) {
	next.edgeNodes = map[string]*edgeElement{}
	if !e.nodes.holds(placement.PlantLease) {
		return
	}
	for i, entry := range next.config.Sparkplug {
		c := &next.config.Sparkplug[i].Value
		p, fingerprint := next.endpoints[c.Connection], c.BirthFingerprint()
		if was := old.edgeNodes[entry.Name]; was != nil && was.endpoint == p && was.fingerprint == fingerprint {
			next.edgeNodes[entry.Name] = was
			continue
		}
		o := sparkplug.Options{
			Name: entry.Name, Broker: localSolo{p}, Points: edgePoints{e.plant.plant, e.plant.points()},
			Backend: e.backend(next.config.Cluster != nil), Logger: e.logger,
		}
		if p.connection != nil {
			o.Broker, o.URLs = p.connection, len(p.config.URL)
		}
		next.edgeNodes[entry.Name] = &edgeElement{Node: sparkplug.New(c, o), endpoint: p, fingerprint: fingerprint}
	}
}

func (e *Engine) startEdgeNodes(a *assembly) {
	for _, n := range a.edgeNodes {
		if n.task == nil {
			n.task = e.tasks.start(func(ctx context.Context) error {
				e.plant.whileHere(ctx, n.Run)
				return nil
			})
		}
	}
}

// whileHere calls run for as long as this machine has the points themselves, and not a
// mirror of them, which reports no changes.
func (s *plantSide) whileHere(ctx context.Context, run func(context.Context)) {
	if s.node == nil {
		run(ctx)
		return
	}
	s.node.WhileHeld(ctx, run)
}

// pointChanged is called in a step of the plant.
func (e *Engine) pointChanged(name string, r *expression.Reading) {
	if a := e.current.Load(); a != nil && len(a.edgeNodes) > 0 {
		for _, n := range a.edgeNodes {
			n.Changed(name, r)
		}
	}
}

func (a *assembly) edgeNodeStatuses() map[string]sparkplug.Status {
	statuses := map[string]sparkplug.Status{}
	for _, name := range a.config.Sparkplug.Names() {
		statuses[name] = sparkplug.Status{Health: health.Of(""), Notice: "it runs on the node that has the points; ask that one"}
		if n := a.edgeNodes[name]; n != nil {
			statuses[name] = n.Status()
		}
	}
	return statuses
}

// localSolo stands for a session of its own at the embedded broker. It needs no will
// against a crash, which ends the links of that broker's clients too.
type localSolo struct{ endpoint }

// lastWill is how long the embedded broker has to take a will.
const lastWill = time.Second

func (b localSolo) RunSolo(ctx context.Context, solo *connection.Solo) (url int, err error) {
	using, stopUsing := context.WithCancelCause(ctx)
	var listening sync.WaitGroup
	defer listening.Wait()
	defer stopUsing(nil)
	for _, filter := range solo.Filters {
		listening.Go(func() { stopUsing(b.Listen(using, filter, 1, solo.Receive)) })
	}
	will := solo.Will
	will.Payload, err = solo.WillPayload(ctx)
	if err != nil {
		return 0, err
	}
	err = solo.Use(using, b.Publish)
	if using.Err() != nil {
		err = context.Cause(using)
	}
	ending, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastWill)
	defer cancel()
	return 0, errors.Join(err, b.Publish(ending, []message.Publication{will}).Err)
}
