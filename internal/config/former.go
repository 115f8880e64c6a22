package config

import (
	"errors"

	"sluice/internal/setting"
)

// Target gives what the store keeps of a service, so that it can be asked for its calls
// after an edit: where and how it writes, but none of delivery's settings and no secret.
// whole is the same with the secrets that the config spells out.
func (d Definition) Target(rename Renamer) (target, whole string) {
	n := without(renamed(d.node, rename), "was", "reply", "concurrency", "retry", "timeout", "rate", "max_age")
	return n.WithoutSecrets().Stored(), n.Stored()
}

// Former compiles a service from its Target. connection is the one that it published on, if any.
func (c *Config) Former(name, target, connection string, rename Renamer) (*Service, error) {
	k := newChecker(c.Files[0], Options{Env: c.env})
	if connection != "" {
		// A service that names no connection gets the only one.
		k.Declare("connection", connection)
	}
	others := *c
	others.Broker, others.Connections = nil, nil
	others.declare(k)
	n, err := setting.Restore(name, target, k)
	if err != nil {
		return nil, err
	}
	s := new(Service)
	setting.Decode(renamed(n, rename), s, k)
	s.check(k)
	if problems, ok := errors.AsType[setting.Problems](k.Err()); ok {
		return nil, errors.New(problems[0].Message)
	}
	return s, nil
}
