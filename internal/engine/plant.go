package engine

import (
	"context"
	"maps"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"time"

	"sluice/internal/config"
	"sluice/internal/expression"
	"sluice/internal/input/event"
	"sluice/internal/placement"
	"sluice/internal/plant"
	"sluice/internal/plant/point"
	"sluice/internal/plant/topic"
	"sluice/internal/service"
	"sluice/internal/sleep"
	"sluice/internal/storage/journal"
	"sluice/internal/value"
)

// anyPlant is a plant.Plant, or in a cluster a plant.Node.
type anyPlant interface {
	service.Points
	Run(ctx context.Context) error
	Reload(config *plant.Config)
	Subscribe(subs []journal.Subscription)
	Connect(connection string, through plant.Publisher, up bool, peer topic.Peer)
	Describe(connection string, peer topic.Peer)
	Emit(name event.Name, body event.Body)
	Get(name string) (point.Status, error)
	SetBy(ctx context.Context, cause, name string, v value.Value) error
	SetAsked(ctx context.Context, cause string, asked time.Time, name string, v value.Value) error
	Status() plant.Status
	BetweenSteps(read func())
}

// plantSide joins the points, topics and pipelines to the rest of the engine.
type plantSide struct {
	engine *Engine
	plant  anyPlant
	// local fires the events of this node's devices for the triggers in its own
	// store. On a lone node it is plant, and in a cluster it has no elements.
	local      *plant.Plant
	reader     expression.Points
	config     *config.Config
	deadEvents deadEvents
	// changed holds a signal that the config has changed.
	changed chan struct{}

	// node is nil outside a cluster. holding is its task while it has the lease,
	// and tasks is nil unless the engine runs.
	node    *plant.Node
	mu      sync.Mutex
	leased  bool
	tasks   *tasks
	holding *task
}

func newPlantSide(ctx context.Context, e *Engine, cfg *config.Config) (*plantSide, error) {
	s := &plantSide{engine: e, config: cfg, changed: make(chan struct{}, 1)}
	elements := &cfg.Plant
	if cfg.Cluster != nil {
		elements = new(plant.Config)
	}
	var err error
	if s.local, err = plant.Open(ctx, elements,
		plant.Options{Backend: e.store, ID: e.store.ID(), DataDir: cfg.DataDir, Modules: e.devices, OnChange: e.pointChanged, Logger: e.logger}); err != nil {
		return nil, err
	}
	if cfg.Cluster != nil {
		return s, s.join()
	}
	s.plant, s.reader = s.local, s.local.Reader()
	return s, nil
}

func (s *plantSide) points() expression.Points { return s.reader }
func (s *plantSide) setter() service.Points    { return s.plant }

func (s *plantSide) status() plant.Status {
	s.describe()
	status := s.plant.Status()
	if s.node != nil {
		dropped := s.local.Status().EventsDropped
		maps.Copy(dropped, status.EventsDropped)
		status.EventsDropped = dropped
	}
	return status
}

// describe lets topics say why their connection is down.
func (s *plantSide) describe() {
	for name, p := range s.engine.current.Load().endpoints {
		s.plant.Describe(name, peer(p))
	}
}

// configure takes the config of a, and the triggers that run on events. The
// caller holds changing.
func (s *plantSide) configure(a *assembly, subs []journal.Subscription) {
	leased := s.node != nil && s.engine.nodes.holds(placement.PlantLease)
	if !leased {
		s.hold(func() { s.leased = false })
	}
	if s.config != a.config {
		s.config = a.config
		s.plant.Reload(&a.config.Plant)
	}
	if s.node != nil {
		subs = s.subscribeLocal(a, subs)
	}
	s.plant.Subscribe(subs)
	s.hold(func() { s.leased = leased })
	sleep.Wake(s.changed)
}

// connect tells of a publishing session that has come or gone.
func (s *plantSide) connect(name string, p *endpointElement, up bool) {
	s.plant.Connect(name, p.endpoint, up, peer(p))
}

func peer(p *endpointElement) topic.Peer {
	if p.connection != nil {
		c := p.connection.Status()
		return topic.Peer{Address: c.Host, Port: c.Port, ClientID: c.ClientID, Old: strings.HasPrefix(c.Version, "3"), Error: c.Error}
	}
	for _, address := range p.broker.Addresses() {
		if u, err := url.Parse(address); err == nil {
			port, _ := strconv.Atoi(u.Port()) // a bound address has one
			return topic.Peer{Address: u.Hostname(), Port: port}
		}
	}
	return topic.Peer{}
}

func (s *plantSide) run(ctx context.Context) error {
	tasks := newTasks(ctx)
	defer stop(tasks.start(s.watchStates))
	if s.node != nil {
		defer stop(tasks.start(s.local.Run))
	}
	s.hold(func() { s.tasks = tasks })
	defer s.hold(func() { s.tasks = nil })
	return s.plant.Run(ctx)
}

// Point describes one point.
func (e *Engine) Point(name string) (point.Status, error) {
	if rest, ok := strings.CutPrefix(name, "devices."); ok {
		device, module, _ := strings.Cut(rest, ".")
		return e.devices.Point(device, module)
	}
	return e.plant.plant.Get(name)
}

// SetPointBy sets a point for a person, whom cause names in the log. It returns once the
// value is on disk, or for a writable point, confirmed by its server.
func (e *Engine) SetPointBy(ctx context.Context, cause, name string, v value.Value) error {
	return e.plant.plant.SetBy(ctx, cause, name, v)
}
