package plant

import (
	"time"

	"sluice/internal/input/event"
	"sluice/internal/message"
	"sluice/internal/plant/point"
	"sluice/internal/plant/topic"
	"sluice/internal/schedule"
)

// Simulation is a plant on virtual time, for `sluice test`. Every broker takes
// what it is sent, and no server is polled: a test sets such points itself.
type Simulation struct {
	core      *core
	config    *Config
	published func(topic string, p message.Publication)
}

// Simulate starts a plant whose connections are down until Connect. It calls
// published with the name of the topic, which is empty for a birth. Callbacks
// must not call the simulation.
func Simulate(config *Config, start time.Time, published func(topic string, p message.Publication)) *Simulation {
	s := &Simulation{core: newCore(schedule.Time{Wall: start.UnixNano()}, "", nil), config: config, published: published}
	s.core.load(config, nil)
	s.finish()
	return s
}

// inboxFunc passes an event on at the end of its step, as a feed does.
type inboxFunc struct {
	core *core
	add  func(*message.Message)
}

func (f *inboxFunc) Add(m *message.Message) {
	kept := *m
	kept.Payload = append([]byte(nil), m.Payload...)
	f.core.whenSettled = append(f.core.whenSettled, func() { f.add(&kept) })
}

// Listen calls got with the message that a trigger gets for each of the events.
func (s *Simulation) Listen(events []string, got func(*message.Message)) {
	s.core.listeners = append(s.core.listeners, listener{events, &inboxFunc{s.core, got}})
}

// Connect puts the listeners to work, and brings all connections up.
func (s *Simulation) Connect() {
	s.core.link()
	for _, c := range s.config.connections {
		s.core.connect(c.Name, true, topic.Peer{})
	}
	s.finish()
}

// UseModules has expressions read devices from m.
func (s *Simulation) UseModules(m Modules) { s.core.modules = m }

// Emit fires an event of an element that is not the plant's own.
func (s *Simulation) Emit(name event.Name, body event.Body) {
	s.core.bus.Signal(name).Fire(body)
	s.finish()
}

// Reply fires the event of a response to a call.
func (s *Simulation) Reply(name event.Name, reply *event.Reply) {
	s.core.because(reply.Call.Cause(), func() { s.core.bus.Signal(name).Fire(reply) })
	s.finish()
}

// Reader is for expressions.
func (s *Simulation) Reader() *Reader { return &s.core.Reader }

// Set gives points new values, in one step. It stands in for the servers of polled points too.
func (s *Simulation) Set(values []point.Assignment) error {
	return s.set(values, point.FromSimulatedServer)
}

// SetByService is Set for a `point` service, and refuses what the plant refuses. Every
// write is confirmed at once.
func (s *Simulation) SetByService(values []point.Assignment) error {
	return s.set(values, point.FromSimulatedService)
}

func (s *Simulation) set(values []point.Assignment, origin point.Origin) error {
	_, err := s.core.set(nil, values, origin)
	s.finish()
	return err
}

// Next is when a timer is next due, if any is set.
func (s *Simulation) Next() (time.Time, bool) {
	wait, set := s.core.timers.Next()
	return time.Unix(0, s.core.timers.Now().Add(wait).Wall), set
}

// Advance lets time pass, and does all that falls due on the way.
func (s *Simulation) Advance(to time.Time) {
	for {
		now := s.core.timers.Now()
		left := max(time.Duration(to.UnixNano()-now.Wall), 0)
		wait, set := s.core.timers.Next()
		if !set || wait > left {
			s.core.advance(now.Add(left))
			return
		}
		s.core.advance(now.Add(wait))
		s.finish()
	}
}

// finish answers for the servers and brokers until nothing more is asked.
func (s *Simulation) finish() {
	for {
		s.core.settle()
		batches, polls := s.core.batches(), s.core.points.Polls()
		if len(polls)+len(batches) == 0 {
			return
		}
		for _, poll := range polls {
			_ = s.core.points.Finish(poll, false) // what has not run has not failed
		}
		for _, b := range batches {
			for i, p := range b.Publications {
				s.published(b.Topic(i), p)
			}
			_ = s.core.topics.Finish(b, message.Report{Done: len(b.Publications)}) // nothing was refused
		}
	}
}
