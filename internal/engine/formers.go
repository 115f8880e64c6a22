package engine

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"sluice/internal/config"
	"sluice/internal/service"
	"sluice/internal/service/delivery"
)

const (
	// targetsPrefix starts the name of each service's targets in the metadata. Its id follows.
	targetsPrefix = "targets/"
	// A former target is dropped at a start that finds no call waiting for its service.
	// These bound it where that never happens.
	formerLimit = 8
	formerAge   = 7 * 24 * time.Hour
)

// targets is what is remembered of a service that is or was exactly-once. An edit
// after a crash must not hide from recovery where the last calls went.
type targets struct {
	Present target `json:"present"`
	// Former are the exactly-once targets before it, newest first.
	Former []target `json:"former,omitempty"`
}

// target is where and how a service writes under one config.
type target struct {
	// Edition counts the service's targets. Each has state logs of its own.
	Edition int `json:"edition,omitempty"`
	// Config is empty if the service is not exactly-once, or has left the config.
	Config string `json:"config,omitempty"`
	// Sealed is Config with its secrets, encrypted, if it spells any out.
	Sealed []byte `json:"sealed,omitempty"`
	// Connection is the id of the one that it publishes on.
	Connection string `json:"connection,omitempty"`
	// Until is when it was replaced, in Unix seconds.
	Until int64 `json:"until,omitempty"`
}

// statePrefix starts the names of a target's state logs.
func (t target) statePrefix(id string) string {
	if t.Edition == 0 {
		return "service/" + id + "/"
	}
	return fmt.Sprintf("service/%s.%d/", id, t.Edition)
}

// loadTargets gives the stored targets by their services' ids.
func (e *Engine) loadTargets(ctx context.Context) (map[string]targets, error) {
	values, err := e.store.Metadata(ctx, targetsPrefix)
	all := make(map[string]targets, len(values))
	for name, data := range values {
		var t targets
		if err := json.Unmarshal(data, &t); err != nil {
			return nil, fmt.Errorf("reading the stored value %s: %w", name, err)
		}
		all[strings.TrimPrefix(name, targetsPrefix)] = t
	}
	return all, err
}

// planTargets works out the targets under a from the stored ones.
func (e *Engine) planTargets(ctx context.Context, a *assembly) (err error) {
	if a.storedTargets, err = e.loadTargets(ctx); err != nil {
		return err
	}
	a.targets = map[string]targets{}
	for i, d := range a.config.Definitions(config.Services) {
		if traits := a.config.Services[i].Value.Traits(); traits.ExactlyOnce {
			id := a.identities.id(config.Services, d.Name)
			public, whole := d.Target(a.identities.id)
			present := target{Config: public}
			if whole != public {
				present.Sealed = a.storedTargets[id].Present.Sealed
				if unseal(a.config.DataDir, present.Sealed) != whole {
					present.Sealed, err = seal(a.config.DataDir, whole)
				}
				if err != nil {
					return err
				}
			}
			if p := traits.Publishes; p != nil {
				present.Connection = a.identities.id(config.Connections, p.Connection)
			}
			a.targets[id] = targets{Present: present}
		}
	}
	for id, stored := range a.storedTargets {
		a.targets[id] = stored.changedTo(a.targets[id].Present, time.Now())
	}
	return nil
}

func (t targets) changedTo(present target, now time.Time) targets {
	present.Edition = t.Present.Edition
	// A URL with a password is hidden whole, so only Sealed may tell two databases apart.
	if reflect.DeepEqual(present, t.Present) {
		return t
	}
	former := slices.DeleteFunc(slices.Clone(t.Former), func(f target) bool {
		return now.Sub(time.Unix(f.Until, 0)) > formerAge
	})
	if last := t.Present; last.Config != "" {
		last.Until = now.Unix()
		former = slices.Insert(former, 0, last)
	}
	present.Edition++
	return targets{Present: present, Former: former[:min(len(former), formerLimit)]}
}

// saveTargets stores those that have changed, and drops the state of the formers that
// are gone. starting means that the streams have just been opened, and have not run.
func (e *Engine) saveTargets(ctx context.Context, a *assembly, starting bool) error {
	waiting, known := a.waitingServices()
	for id, t := range a.targets {
		stored := a.storedTargets[id]
		if starting && known && !waiting[id] || len(t.Former) == 0 {
			t.Former = nil
		}
		a.targets[id] = t
		if reflect.DeepEqual(t, stored) {
			continue
		}
		data, err := json.Marshal(t)
		if err == nil {
			err = e.store.SetMetadata(ctx, targetsPrefix+id, data)
		}
		for _, old := range append(slices.Clone(stored.Former), stored.Present) {
			same := func(kept target) bool { return kept.Edition == old.Edition }
			if err == nil && old.Config != "" && !same(t.Present) && !slices.ContainsFunc(t.Former, same) {
				err = e.store.Drop(ctx, old.statePrefix(id))
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// waitingServices gives the ids of the services that calls wait for. That is not known
// if any stream is in the cluster.
func (a *assembly) waitingServices() (waiting map[string]bool, known bool) {
	waiting = map[string]bool{}
	for _, s := range a.streams {
		for id, d := range s.runner.Status().Services {
			waiting[id] = waiting[id] || d.Pending > 0
		}
	}
	return waiting, a.config.Cluster == nil
}

// formers gives the means to open each former target of a service.
func (e *Engine) formers(a *assembly, id string) (open []delivery.Former) {
	name := a.identities.name(config.Services, id)
	for _, t := range a.targets[id].Former {
		open = append(open, func(ctx context.Context) (service.Service, error) {
			now := e.current.Load()
			text := cmp.Or(unseal(now.config.DataDir, t.Sealed), t.Config)
			c, err := now.config.Former(name, text, now.identities.name(config.Connections, t.Connection), now.identities.name)
			if err != nil {
				return nil, err
			}
			env := e.environment(id, name, c, t)
			if p := c.Traits().Publishes; p != nil {
				env.Publisher = publisher{e, p.Connection}
			}
			return c.Kind().Open(ctx, env)
		})
	}
	return open
}

// deliveryServices gives every service by its id, with a stand-in for each that has left
// the config. The stand-in makes dead letters of the calls that the service did not have.
func (e *Engine) deliveryServices(old, a *assembly) map[string]*delivery.Service {
	services := make(map[string]*delivery.Service, len(a.services))
	for id, known := range a.identities.sections[config.Services] {
		switch was := old.deliveries[id]; {
		case !known.Removed:
			services[id] = a.services[known.Name].Service
			if services[id] != was {
				services[id].SetFormers(e.formers(a, id))
			}
		case was != nil && old.identities.sections[config.Services][id].Removed:
			services[id] = was
		default:
			services[id] = delivery.Removed(known.Name, e.logger)
			services[id].SetFormers(e.formers(a, id))
		}
	}
	return services
}
