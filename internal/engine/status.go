package engine

import (
	"cmp"

	"sluice/internal/mqtt/broker"
	"sluice/internal/mqtt/connection"
	"sluice/internal/plant"
)

// Status is every element, its state and why.
type Status struct {
	Node        string                      `json:"node"`
	Config      Health                      `json:"config" doc:"False while the last reload was refused, and the config before it still runs."`
	Store       StoreStatus                 `json:"store"`
	Cluster     *ClusterStatus              `json:"cluster,omitempty"`
	Connections map[string]ConnectionStatus `json:"connections"`
	Triggers    map[string]TriggerStatus    `json:"triggers"`
	Services    map[string]ServiceStatus    `json:"services"`
	plant.Status
}

// Health says whether something works.
type Health struct {
	State bool   `json:"state" doc:"Whether it works."`
	Error string `json:"error" doc:"Why not, and the remedy."`
}

func health(problem string) Health { return Health{State: problem == "", Error: problem} }

// StoreStatus describes the data directory.
type StoreStatus struct {
	Used          int64   `json:"used_bytes" doc:"What backlogs, dead letters, broker queues and the devices' history take."`
	Limit         int64   `json:"limit_bytes"`
	Free          uint64  `json:"free_bytes" doc:"The room left on its disk."`
	Commits       int64   `json:"commits"`
	CommitSeconds float64 `json:"commit_seconds" doc:"The time that all commits took together."`
}

// ConnectionStatus describes a connection, or the embedded broker.
type ConnectionStatus struct {
	connection.Status
	Broker *broker.Status `json:"broker,omitempty" doc:"Only for the embedded broker."`
}

// ServiceStatus describes a service, with the counts of all its triggers.
type ServiceStatus struct {
	Health
	Notice    string `json:"notice,omitempty" doc:"Why its latest call is a dead letter, if it is."`
	Kind      string `json:"kind"`
	Delivered uint64 `json:"delivered"`
	Pending   uint64 `json:"pending"`
	Dead      uint64 `json:"dead"`
}

// Status describes every element.
func (e *Engine) Status() Status {
	a := e.current.Load()
	s := Status{
		Node: a.config.Node, Config: health(""), Status: e.plant.status(), Store: StoreStatus{Used: e.used(a), Limit: int64(a.config.Limits.Disk)},
		Connections: map[string]ConnectionStatus{}, Triggers: map[string]TriggerStatus{}, Services: map[string]ServiceStatus{},
	}
	if refused := e.refused.Load(); refused != nil && *refused != nil {
		s.Config = health((*refused).Error())
	}
	commits, took := e.store.Commits()
	s.Store.Commits, s.Store.CommitSeconds = commits, took.Seconds()
	s.Store.Free, _ = e.store.Free()
	for name, p := range a.endpoints {
		s.Connections[name] = p.status()
	}
	for name, service := range a.services {
		s.Services[name] = service.status()
	}
	streams := e.streamStatuses()
	for name, t := range a.triggers {
		s.Triggers[name] = e.triggerStatus(a, t, streams[name])
	}
	if e.cluster != nil {
		s.Cluster = e.cluster.status(a)
	}
	for _, t := range s.Triggers {
		for name, d := range t.Services {
			if service, ok := s.Services[name]; ok {
				service.Health = health(cmp.Or(service.Error, d.Error))
				service.Delivered += d.Delivered
				service.Pending += d.Pending
				service.Dead += d.Dead
				s.Services[name] = service
			}
		}
	}
	return s
}

// Ready reports whether every trigger that should be subscribed is, on this
// node or another.
func (e *Engine) Ready() bool {
	a := e.current.Load()
	streams := e.streamStatuses()
	for name, t := range a.triggers {
		if t.awaited() && e.unsubscribed(t, streams[name]) != "" {
			return false
		}
	}
	return true
}

func (p *endpointElement) status() ConnectionStatus {
	if p.connection != nil {
		return ConnectionStatus{Status: p.connection.Status()}
	}
	b := p.broker.Status()
	s := connection.Status{State: b.State, Error: b.Error}
	if len(b.Listen) > 0 {
		s.URL = b.Listen[0]
	}
	return ConnectionStatus{Status: s, Broker: &b}
}

func (s *serviceElement) status() ServiceStatus {
	return ServiceStatus{Health: health(s.Failure()), Notice: s.Notice(), Kind: s.kind}
}
