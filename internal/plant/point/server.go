package point

import (
	"sluice/internal/health"
	"sluice/internal/plant/source"
	"sluice/internal/setting"
)

// server is a client with the work that waits for it. It has at most one poll under
// way and one more request for each point, so a slow server builds up no queue.
type server struct {
	binding source.Binding
	client  source.Client // nil until the first I/O
	// users counts its points, and running the polls, writes and subscriptions under way.
	users, running int
	health         health.Health

	polling bool
	waiting []*request
	// subscription is the one under way, and subscribed the points that the next must have.
	subscription *Subscription
	subscribed   []*Point
	resubscribe  bool
	// writing lets one write go at a time.
	writing chan struct{}
}

// notAsked is the error that a server starts with.
const notAsked = "it has not answered yet"

func (t *Table) serverOf(c *Config) *server {
	s := t.servers[c.binding.Key]
	if s == nil {
		s = &server{binding: c.binding, health: health.Of(notAsked), writing: make(chan struct{}, 1)}
		t.servers[c.binding.Key] = s
	}
	s.users++
	return s
}

// acquire gives the client for I/O outside the table. release must follow.
func (t *Table) acquire(s *server) source.Client {
	if s.client == nil {
		s.client = s.binding.Server.Open(&t.Environment)
	}
	s.running++
	return s.client
}

func (t *Table) release(s *server) {
	s.running--
	t.retireIfUnused(s)
}

func (t *Table) retireIfUnused(s *server) {
	if s.users == 0 && s.running == 0 && s.client != nil {
		t.retired = append(t.retired, s.client)
		s.client = nil
	}
}

// regroup follows a Load: it drops the servers that have lost all their points, and
// finds the subscriptions that must start again.
func (t *Table) regroup() {
	for _, s := range t.servers {
		s.subscribed = nil
	}
	for _, p := range t.order {
		if p.config.subscribed {
			p.server.subscribed = append(p.server.subscribed, p)
		}
	}
	for key, s := range t.servers {
		if s.resubscribe && s.subscription != nil {
			s.subscription.Stop()
		}
		if s.users == 0 {
			delete(t.servers, key)
			t.retireIfUnused(s)
		}
	}
	t.subscribing = true
}

// Retired gives the clients that are no longer used, for the caller to close.
func (t *Table) Retired() []source.Client {
	retired := t.retired
	t.retired = nil
	return retired
}

// RetireAll is Retired for all clients, at a stop.
func (t *Table) RetireAll() []source.Client {
	for _, s := range t.servers {
		s.users = 0
		t.retireIfUnused(s)
	}
	return t.Retired()
}

// ServerStatus describes an element of `servers`.
type ServerStatus struct {
	health.Health
	Kind   string `json:"kind"`
	Points int    `json:"points" doc:"How many points it has. Sluice does not connect to a server with none."`
}

// Fault leaves out a server that only has yet to answer.
func (s ServerStatus) Fault() health.Health {
	if s.Error == notAsked {
		return health.Of("")
	}
	return s.Health
}

// ServerStatus describes the named servers.
func (t *Table) ServerStatus(configs setting.Map[Server]) map[string]ServerStatus {
	all := make(map[string]ServerStatus, len(configs))
	for i := range configs {
		all[configs[i].Name] = ServerStatus{Health: health.Of(notAsked), Kind: configs[i].Value.kind.Name}
	}
	for _, s := range t.servers {
		if status, named := all[s.binding.Name]; named {
			status.Health, status.Points = s.health, s.users
			all[s.binding.Name] = status
		}
	}
	return all
}
