package engine

import (
	"cmp"
	"context"
	"fmt"

	"sluice/internal/config"
	"sluice/internal/message"
	"sluice/internal/mqtt/broker"
	"sluice/internal/mqtt/connection"
	"sluice/internal/storage/journal"
)

// endpoint is a connection or the embedded broker.
type endpoint interface {
	Run(ctx context.Context) error
	Subscribe(subs []journal.Subscription)
	Forget(ctx context.Context, sub journal.Subscription) error
	Publish(ctx context.Context, pubs []message.Publication) message.Report
	Cursor(ctx context.Context, stream string) (message.CallID, error)
	Listen(ctx context.Context, filter string, qos byte, got func(*message.Message)) error
}

type endpointElement struct {
	running
	endpoint
	// One of broker and connection is set.
	broker     *broker.Broker
	connection *connection.Connection
	onDemand   onDemandLink
	config     *config.Connection
	// clientID is the one in use, and defaultID the one that was made for it.
	clientID, defaultID string
	fingerprint         string
}

func (e *Engine) buildEndpoints(ctx context.Context, old, next *assembly) error {
	cfg := next.config
	next.endpoints = map[string]*endpointElement{}
	if was := old.endpoints[config.Local]; cfg.Broker != nil && was != nil && was.broker != nil {
		next.endpoints[config.Local] = was
	} else if cfg.Broker != nil {
		b, err := broker.New(ctx, cfg.Broker, broker.Options{
			Store: e.store, Logger: e.logger, MaxMessage: int(cfg.Limits.Message), Full: e.diskFull,
			Devices: e.devices.Boards, HTTP: e.devices.Boards.Handler(),
			Clock:  e.clock,
			Events: e.plant.local, Memory: &e.memory.Network, Stored: func() int64 { return e.used(e.current.Load()) },
		})
		if err != nil {
			return err
		}
		next.endpoints[config.Local] = &endpointElement{endpoint: b, broker: b}
	}
	next.publishing = cfg.Publishing()
	for i, entry := range cfg.Connections {
		name, c := entry.Name, &cfg.Connections[i].Value
		id := next.identities.id(config.Connections, name)
		p := &endpointElement{config: c}
		options := connection.Options{
			Name: name, Memory: &e.memory.Network, MessageLimit: int(cfg.Limits.Message), Logger: e.logger,
			Contested: cfg.Cluster != nil, Edition: e.store.Edition(),
		}
		var err error
		if options.ClientID, err = e.clientID(ctx, id); err != nil {
			return fmt.Errorf("connection %s: %w", name, err)
		}
		p.clientID, p.defaultID = cmp.Or(c.ClientID, options.ClientID), options.ClientID
		p.fingerprint = fmt.Sprint(id, c.Fingerprint(), p.clientID, options.MessageLimit)
		if was := old.endpoints[name]; was != nil && was.fingerprint == p.fingerprint {
			next.endpoints[name] = was
			continue
		}
		if options.Log, err = e.store.Log(ctx, "connection/"+id+"/publishing"); err != nil {
			return fmt.Errorf("connection %s: %w", name, err)
		}
		options.OnChange = func(up bool) { e.plant.connect(name, p, up) }
		p.connection = connection.New(&c.Config, options)
		p.endpoint, next.endpoints[name] = p.connection, p
	}
	return nil
}

func clientIDKey(connection string) string { return "connection/" + connection + "/client_id" }

// clientID gives the default client id of the connection with an id. It is made once.
func (e *Engine) clientID(ctx context.Context, connectionID string) (string, error) {
	key := clientIDKey(connectionID)
	values, err := e.store.Metadata(ctx, key)
	if id, ok := values[key]; ok || err != nil {
		return string(id), err
	}
	id := connection.NewClientID()
	return id, e.store.SetMetadata(ctx, key, []byte(id))
}

// updateBroker gives an embedded broker that is kept its new config.
func updateBroker(ctx context.Context, from, to *assembly) error {
	p := to.endpoints[config.Local]
	if p == nil || p.broker == nil || p != from.endpoints[config.Local] ||
		from.config.Broker.Fingerprint() == to.config.Broker.Fingerprint() {
		return nil
	}
	return p.broker.Update(ctx, to.config.Broker)
}

// setPublishing opens or closes each connection's publishing session. In a
// cluster the plain client id and the will are with the plant.
func (e *Engine) setPublishing(a *assembly) {
	for i, entry := range a.config.Connections {
		will, suffix := a.config.Connections[i].Value.Lifetime.WillMessage(), ""
		shared, plain := e.nodes.plainClientID(a.identities.id(config.Connections, entry.Name))
		if !plain {
			will, suffix = nil, "_"+a.config.Node
		}
		a.endpoints[entry.Name].connection.SetPublishing(a.publishing[entry.Name], will, suffix, shared)
	}
}

// close ends the link that Publish opened, and frees the ports of a broker that never ran.
func (p *endpointElement) close() {
	p.onDemand.close()
	if p.broker != nil && p.task == nil {
		p.broker.Close()
	}
}

// publisher publishes on whichever endpoint has a name at the time, so that a
// reload of a connection does not restart the services that use it.
type publisher struct {
	engine *Engine
	name   string
}

func (p publisher) Publish(ctx context.Context, pubs []message.Publication) message.Report {
	a := p.engine.current.Load()
	if outlet := a.outlet(p.name, pubs[0].Call.Stream); outlet != nil {
		if err := outlet.Ready(ctx); err != nil {
			return message.Report{Err: err}
		}
		return outlet.Publish(ctx, pubs)
	}
	to, err := find("connection", p.name, a.endpoints)
	if err != nil {
		return message.Report{Err: err}
	}
	return to.Publish(ctx, pubs)
}

func (p publisher) Cursor(ctx context.Context, stream string) (message.CallID, error) {
	a := p.engine.current.Load()
	if outlet := a.outlet(p.name, stream); outlet != nil {
		return outlet.Cursor(ctx, stream)
	}
	to, err := find("connection", p.name, a.endpoints)
	if err != nil {
		return message.CallID{}, err
	}
	return to.Cursor(ctx, stream)
}

// Listen calls got with each message on a connection that matches filter, until
// ctx ends. The message is valid only during the call.
func (e *Engine) Listen(ctx context.Context, name, filter string, qos byte, got func(*message.Message)) error {
	p, err := find("connection", name, e.current.Load().endpoints)
	if err != nil {
		return err
	}
	return p.Listen(ctx, filter, qos, got)
}
