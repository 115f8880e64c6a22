package engine

import (
	"context"
	"fmt"

	"sluice/internal/config"
	"sluice/internal/message"
	"sluice/internal/service"
	"sluice/internal/service/delivery"
	"sluice/internal/setting"
	"sluice/internal/storage/log"
)

type serviceElement struct {
	*delivery.Service
	kind        string
	fingerprint string
}

func (e *Engine) buildServices(ctx context.Context, old, next *assembly) error {
	next.services = make(map[string]*serviceElement, len(next.config.Services))
	next.serviceIDs = next.identities.renamed(config.Services)
	for i, entry := range next.config.Services {
		name, c := entry.Name, &next.config.Services[i].Value
		id := next.identities.id(config.Services, name)
		target := next.targets[id].Present
		s := &serviceElement{kind: c.KindName(), fingerprint: fmt.Sprint(id, target.Edition, c.Fingerprint())}
		traits := c.Traits()
		env := e.environment(id, name, c, target)
		if p := traits.Publishes; p != nil {
			// The name is filled in, and so not in the fingerprint, if there is only one.
			s.fingerprint += p.Connection
			env.Publisher = publisher{e, p.Connection}
		}
		heard := next.config.HearsReplies(name)
		expires := c.Delivery.MaxAge > 0 && c.Delivery.MaxAge <= 2*next.config.CommitEvery
		awaited := traits.Acts || c.Reply != "" || expires || len(traits.Points) > 0 || heard && next.anyActs()
		s.fingerprint += fmt.Sprint(heard, awaited)
		if heard || c.Reply != "" {
			env.Reply = func(ctx context.Context, call *message.Call, response []byte) error {
				s.Replied(ctx, call, response)
				return replier{e, c.Reply}.respond(ctx, call, response)
			}
		}
		if was := old.services[name]; was != nil && was.fingerprint == s.fingerprint {
			next.services[name] = was
			continue
		}
		kind, err := c.Kind().Open(ctx, env)
		if err != nil {
			return fmt.Errorf("service %s: %w", name, err)
		}
		s.Service = delivery.NewService(name, c.Delivery, traits, kind, e.logger)
		s.Clock, s.Awaited = e.clock, awaited
		if heard {
			s.Announce = e.announce
		}
		if c.Reply != "" {
			s.OnDead = replier{e, c.Reply}.refuse
		}
		next.services[name] = s
	}
	return e.followDeadLetters(ctx, next.config)
}

func (e *Engine) environment(id, name string, c *config.Service, t target) service.Environment {
	return service.Environment{
		Clock: e.clock,
		ID:    id, Name: name, Concurrency: c.Delivery.Concurrency, Points: e.plant.setter(), Devices: e.devices,
		Stdout: e.options.Stdout, Disk: e.options.Disk, Function: e.options.Services[name],
		Protected: func() *setting.Protected { return e.Config().Protected() },
		State: func(ctx context.Context, part string) (log.Log, error) {
			return e.store.Log(ctx, t.statePrefix(id)+part)
		},
	}
}
