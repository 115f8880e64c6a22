package engine

import (
	"context"
	"fmt"

	"sluice/internal/config"
	"sluice/internal/service"
	commandservice "sluice/internal/service/command"
	"sluice/internal/service/delivery"
	execservice "sluice/internal/service/exec"
	fileservice "sluice/internal/service/file"
	httpservice "sluice/internal/service/http"
	kafkaservice "sluice/internal/service/kafka"
	logservice "sluice/internal/service/log"
	mqttservice "sluice/internal/service/mqtt"
	pointservice "sluice/internal/service/point"
	sqlservice "sluice/internal/service/sql"
)

type serviceElement struct {
	*delivery.Service
	kind        string
	fingerprint string
}

func (e *Engine) buildServices(ctx context.Context, old, next *assembly) error {
	next.services = make(map[string]*serviceElement, len(next.config.Services))
	for i, entry := range next.config.Services {
		name, c := entry.Name, &next.config.Services[i].Value
		s := &serviceElement{kind: c.KindName(), fingerprint: c.Fingerprint()}
		if c.MQTT != nil {
			// The name is filled in, and so not in the fingerprint, if there is only one.
			s.fingerprint += c.MQTT.Connection
		}
		if was := old.services[name]; was != nil && was.fingerprint == s.fingerprint {
			next.services[name] = was
			continue
		}
		var reply service.Reply
		if c.Reply != "" {
			reply = replier{e, c.Reply}.respond
		}
		kind, err := e.newService(ctx, name, c, reply)
		if err != nil {
			return fmt.Errorf("service %s: %w", name, err)
		}
		s.Service = delivery.NewService(name, c.Delivery, c.Kind().Traits(), kind, e.logger)
		if c.Reply != "" {
			s.OnDead = replier{e, c.Reply}.refuse
		}
		next.services[name] = s
	}
	return nil
}

func (e *Engine) newService(ctx context.Context, name string, c *config.Service, reply service.Reply) (service.Service, error) {
	switch kind := c.Kind().(type) {
	case *fileservice.Config:
		state, err := e.store.Log(ctx, "service/"+name+"/file")
		if err != nil {
			return nil, err
		}
		return fileservice.New(e.options.Disk, kind, state), nil
	case *logservice.Config:
		return logservice.New(kind, name, e.options.Stdout), nil
	case *httpservice.Config:
		return httpservice.New(kind, c.Delivery.Concurrency, reply), nil
	case *execservice.Config:
		return execservice.New(kind, reply), nil
	case *sqlservice.Config:
		return sqlservice.New(kind, name), nil
	case *kafkaservice.Config:
		return kafkaservice.New(kind), nil
	case *mqttservice.Config:
		return mqttservice.New(kind, name, publisher{e, kind.Connection}), nil
	case *commandservice.Config:
		return commandservice.New(kind, name, e.devices), nil
	case *pointservice.Config:
		return pointservice.New(kind, e.plant.setter()), nil
	}
	if function := e.options.Services[name]; function != nil {
		return function, nil
	}
	return nil, fmt.Errorf("%s: it is of kind go, but no function is registered under its name; run this config from the Go program that provides it", c.Pos())
}
