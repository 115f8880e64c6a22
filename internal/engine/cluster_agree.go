package engine

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"sluice/internal/config"
)

func (c *clusterSide) load(ctx context.Context) error {
	records, err := loadRecords(ctx, c.Store)
	if err == nil {
		c.records = records
	}
	return err
}

func (c *clusterSide) recordsChanged(ctx context.Context) error {
	c.member.Notify()
	return c.load(ctx)
}

// agree shares the identities, records and default client ids of a new config. That is done
// once, or two nodes whose configs differ would keep overwriting each other.
func (c *clusterSide) agree(ctx context.Context) error {
	e, a := c.engine, &assembly{config: c.engine.Config()}
	if c.saved == a.config {
		return nil
	}
	var err error
	if a.identities, err = c.agreeOnIdentities(ctx, a.config); err != nil {
		return err
	}
	for _, name := range a.config.Connections.Names() {
		if err := c.agreeOnClientID(ctx, a.identities.id(config.Connections, name)); err != nil {
			return err
		}
	}
	local, err := loadRecords(ctx, e.store)
	if err != nil {
		return err
	}
	e.buildTriggers(a, local)
	for _, t := range a.triggers {
		t.record.Removed = t.config == nil
	}
	if err := saveRecords(ctx, c.Store, a.records(true), c.records); err != nil {
		return err
	}
	c.records, c.saved = a.records(true), a.config
	return c.recordsChanged(ctx)
}

// agreeOnIdentities changes the cluster's identities to those of cfg, and makes them this
// node's. A cluster that has none starts from the node's own.
func (c *clusterSide) agreeOnIdentities(ctx context.Context, cfg *config.Config) (agreed *identities, err error) {
	own, err := loadIdentities(ctx, c.engine.store)
	if err != nil {
		return nil, err
	}
	_, err = c.UpdateMetadata(ctx, identitiesKey, func(stored []byte) ([]byte, error) {
		if stored == nil {
			stored = own.stored
		}
		shared, err := parseIdentities(stored)
		if err != nil {
			return nil, err
		}
		agreed = shared.resolve(cfg, c.records)
		return json.Marshal(agreed.sections)
	})
	if err != nil {
		return nil, err
	}
	return agreed, agreed.save(ctx, c.engine.store, own)
}

// prepare agrees on the client ids of new connections. A trigger that this node holds
// would otherwise subscribe under the node's own default id, and leave that session behind.
func (c *clusterSide) prepare(ctx context.Context, cfg *config.Config) error {
	running := c.engine.current.Load()
	next := running.identities.resolve(cfg, nil)
	for _, name := range cfg.Connections.Names() {
		id := next.id(config.Connections, name)
		if running.endpoints[running.identities.name(config.Connections, id)] != nil {
			continue
		}
		if err := c.agreeOnClientID(ctx, id); err != nil {
			return fmt.Errorf("connection %s is new, and the nodes must agree on its client id: %w", name, err)
		}
	}
	return nil
}

func (c *clusterSide) agreeOnClientID(ctx context.Context, connection string) error {
	own, err := c.engine.clientID(ctx, connection)
	if err != nil {
		return err
	}
	agreed, err := c.Agree(ctx, clientIDKey(connection), []byte(own))
	if err != nil || string(agreed) == own {
		return err
	}
	return c.engine.giveUpClientID(ctx, connection, own, agreed)
}

// giveUpClientID takes the cluster's default client id for a connection. Sessions
// from before the cluster are recorded with this node's own, so that they drain.
func (e *Engine) giveUpClientID(ctx context.Context, connection, own string, agreed []byte) error {
	records, err := loadRecords(ctx, e.store)
	for name, r := range records {
		if r.Session.Connection == connection && r.Session.ClientID == "" {
			r.Session.ClientID = own + "_" + name
			err = errors.Join(err, saveRecord(ctx, e.store, name, r, r))
		}
	}
	if err != nil {
		return err
	}
	return e.store.SetMetadata(ctx, clientIDKey(connection), agreed)
}
