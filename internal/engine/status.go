package engine

import (
	"cmp"
	"slices"

	"sluice/internal/health"
	"sluice/internal/mqtt/broker"
	"sluice/internal/mqtt/connection"
	"sluice/internal/plant"
	"sluice/internal/plant/sparkplug"
	"sluice/internal/trigger/table"
)

// Status is every element, its state and why.
type Status struct {
	Node        string                      `json:"node"`
	Problems    []health.Problem            `json:"problems" nullable:"false" doc:"All that is wrong now."`
	Config      ConfigStatus                `json:"config"`
	Store       StoreStatus                 `json:"store"`
	Cluster     *ClusterStatus              `json:"cluster,omitempty"`
	Connections map[string]ConnectionStatus `json:"connections"`
	Triggers    map[string]TriggerStatus    `json:"triggers"`
	Services    map[string]ServiceStatus    `json:"services"`
	Tables      map[string]table.Status     `json:"tables"`
	Sparkplug   map[string]sparkplug.Status `json:"sparkplug"`
	plant.Status
}

// ConfigStatus describes the running config. Its State is false while the last reload
// was refused.
type ConfigStatus struct {
	health.Health
	Hash string `json:"hash" doc:"A digest of the running config as written. Comments, layout and variables' values do not change it."`
}

// StoreStatus describes the data directory.
type StoreStatus struct {
	health.Health
	Used          int64   `json:"used_bytes" doc:"What backlogs, dead letters, broker queues and the devices' history take."`
	History       int64   `json:"history_bytes" doc:"What the history of messages takes beside that."`
	Limit         int64   `json:"limit_bytes"`
	Free          uint64  `json:"free_bytes" doc:"The free space on its disk."`
	Commits       int64   `json:"commits"`
	CommitSeconds float64 `json:"commit_seconds" doc:"The time that all commits took together."`
}

// ConnectionStatus describes a connection, or the embedded broker.
type ConnectionStatus struct {
	connection.Status
	Broker   *broker.Status `json:"broker,omitempty" doc:"Only for the embedded broker."`
	disabled bool
}

// Fault leaves out a connection that the config disables.
func (s ConnectionStatus) Fault() health.Health {
	if s.disabled {
		return health.Of("")
	}
	return s.Health
}

// ServiceStatus describes a service, with the counts of all its triggers.
type ServiceStatus struct {
	health.Health
	Notice    string `json:"notice,omitempty" doc:"Why its latest call is a dead letter, if it is."`
	Kind      string `json:"kind"`
	Delivered uint64 `json:"delivered"`
	Pending   uint64 `json:"pending"`
	Dead      uint64 `json:"dead"`
}

// Status describes every element.
func (e *Engine) Status() Status {
	a := e.current.Load()
	s := e.flowStatus(a)
	s.Config, s.Status = e.configStatus(a), e.plant.status()
	s.Tables = a.tableStatuses()
	s.Sparkplug = a.edgeNodeStatuses()
	s.Problems = s.problems()
	return s
}

// flowStatus describes the elements on the way of a message, which are all that can block.
func (e *Engine) flowStatus(a *assembly) Status {
	s := Status{
		Node: a.config.Node, Store: e.storeStatus(a),
		Connections: map[string]ConnectionStatus{}, Triggers: map[string]TriggerStatus{}, Services: map[string]ServiceStatus{},
	}
	for name, p := range a.endpoints {
		s.Connections[name] = p.status()
	}
	for name, service := range a.services {
		s.Services[name] = service.status()
	}
	streams := e.streamStatuses()
	for name, t := range a.triggers {
		s.Triggers[name] = e.triggerStatus(a, t, streams[t.id])
	}
	s.Cluster = e.nodes.status(a)
	for _, t := range s.Triggers {
		for name, d := range t.Services {
			if service, ok := s.Services[name]; ok {
				service.Health = service.Or(d.Health)
				service.Delivered += d.Delivered
				service.Pending += d.Pending
				service.Dead += d.Dead
				s.Services[name] = service
			}
		}
	}
	return s
}

func (e *Engine) configStatus(a *assembly) ConfigStatus {
	s := ConfigStatus{Health: health.Of(""), Hash: a.config.Hash()}
	if refused := e.refused.Load(); refused != nil {
		s.Health = health.OfError(*refused)
	}
	return s
}

func (e *Engine) storeStatus(a *assembly) StoreStatus {
	commits, took := e.store.Commits()
	free, _ := e.store.Free() // 0 if the disk does not say
	_, history := a.historyUsed()
	return StoreStatus{
		Health: health.OfError(e.store.Moved()).Blocks().Or(health.OfError(e.diskFull())),
		Used:   e.used(a), History: history, Limit: int64(a.config.Limits.Disk), Free: free,
		Commits: commits, CommitSeconds: took.Seconds(),
	}
}

// problems is the one list of what is wrong, for `status --check`, /readyz and the
// metrics. Each kind of element has a line here.
func (s *Status) problems() []health.Problem {
	all := slices.Concat(
		problemsOf("config", map[string]ConfigStatus{"": s.Config}),
		problemsOf("store", map[string]StoreStatus{"": s.Store}),
		problemsOf("connection", s.Connections),
		problemsOf("trigger", s.Triggers),
		problemsOf("service", s.Services),
		problemsOf("table", s.Tables),
		problemsOf("server", s.Servers),
		problemsOf("point", s.Points),
		problemsOf("topic", s.Topics),
		problemsOf("pipeline", s.Pipelines),
		problemsOf("sparkplug", s.Sparkplug),
	)
	if s.Cluster != nil {
		all = append(all, problemsOf("cluster", map[string]health.Health{"": s.Cluster.Health})...)
		all = append(all, problemsOf("node", s.Cluster.Nodes)...)
	}
	return append([]health.Problem{}, all...)
}

func problemsOf[E interface{ Fault() health.Health }](kind string, elements map[string]E) (all []health.Problem) {
	for name, element := range elements {
		if h := element.Fault(); !h.State {
			all = append(all, health.Problem{Kind: kind, Name: name, Error: h.Error, Blocking: h.Blocking})
		}
	}
	slices.SortFunc(all, func(a, b health.Problem) int { return cmp.Compare(a.Name, b.Name) })
	return all
}

// Ready reports whether messages are taken and acknowledged work is moving.
func (s *Status) Ready() bool {
	return !slices.ContainsFunc(s.Problems, func(p health.Problem) bool { return p.Blocking })
}

// Ready is Status.Ready of the present status.
func (e *Engine) Ready() bool {
	s := e.flowStatus(e.current.Load())
	s.Problems = s.problems()
	return s.Ready()
}

func (p *endpointElement) status() ConnectionStatus {
	if p.connection != nil {
		return ConnectionStatus{Status: p.connection.Status(), disabled: !p.config.Enabled}
	}
	b := p.broker.Status()
	s := connection.Status{Health: b.Health}
	if len(b.Listen) > 0 {
		s.URL = b.Listen[0]
	}
	return ConnectionStatus{Status: s, Broker: &b}
}

func (s *serviceElement) status() ServiceStatus {
	return ServiceStatus{Health: health.Of(s.Failure()), Notice: s.Notice(), Kind: s.kind}
}
