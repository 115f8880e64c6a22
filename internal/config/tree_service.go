package config

import (
	"strings"

	"sluice/internal/expression"
	"sluice/internal/mqtt"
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
	"sluice/internal/setting"
	"sluice/internal/trigger"
)

// Service is an element of `services`: one kind, and the keys that all share.
type Service struct {
	setting.Place
	File    *fileservice.Config    `yaml:"file" doc:"Append to a file, exactly once."`
	Log     *logservice.Config     `yaml:"log" doc:"Print a line for each call."`
	HTTP    *httpservice.Config    `yaml:"http" doc:"Send an HTTP request."`
	Exec    *execservice.Config    `yaml:"exec" doc:"Run a program."`
	SQL     *sqlservice.Config     `yaml:"sql" doc:"Write to SQLite or PostgreSQL, exactly once."`
	MQTT    *mqttservice.Config    `yaml:"mqtt" doc:"Publish to a broker."`
	Kafka   *kafkaservice.Config   `yaml:"kafka" doc:"Produce to Kafka."`
	Point   *pointservice.Config   `yaml:"point" doc:"Set data points."`
	Command *commandservice.Config `yaml:"command" doc:"Send commands to an actuator."`
	Go      *Go                    `yaml:"go" doc:"Call the Go function that the embedding program registered under this service's name."`

	Delivery delivery.Config `yaml:",inline"`
	Reply    string          `yaml:"reply" doc:"A topic filter. The response of http or exec, or an error, goes to the message's response topic if that matches."`

	kind Kind
}

// Kind is the config of one kind of service.
type Kind interface {
	Check(k *setting.Checker)
	// Placeholders are the expressions that a trigger evaluates for each call.
	Placeholders() []*expression.Program
	Traits() service.Traits
}

// Kind is the config of the service's kind, or nil if Check found none.
func (s *Service) Kind() Kind { return s.kind }

// kinds lists every kind by its key, with the config that the service has for it.
func (s *Service) kinds() setting.Map[Kind] {
	return setting.Map[Kind]{
		given("file", s.File), given("log", s.Log), given("http", s.HTTP), given("exec", s.Exec), given("sql", s.SQL),
		given("mqtt", s.MQTT), given("kafka", s.Kafka), given("point", s.Point), given("command", s.Command), given("go", s.Go),
	}
}

func given[T any, P interface {
	*T
	Kind
}](key string, config P) setting.Entry[Kind] {
	if config == nil {
		return setting.Entry[Kind]{Name: key}
	}
	return setting.Entry[Kind]{Name: key, Value: config}
}

// KindName is the key of the service's kind, such as "file".
func (s *Service) KindName() string {
	for _, kind := range s.kinds() {
		if kind.Value != nil {
			return kind.Name
		}
	}
	return ""
}

func (s *Service) check(k *setting.Checker) {
	for _, kind := range s.kinds() {
		switch {
		case kind.Value == nil:
		case s.kind != nil:
			k.Errorf(s.At(kind.Name), "a service is of one kind, and this one is already %s; make a second service for %s", s.KindName(), kind.Name)
		default:
			s.kind = kind.Value
			s.kind.Check(k)
			s.Delivery.Check(k, &s.Place, s.kind.Traits())
		}
	}
	if s.kind == nil {
		k.Errorf(s.Pos(), "this service has no kind; give it one of %s", strings.Join(s.kinds().Names(), ", "))
	}
	if s.Reply == "" {
		return
	}
	if err := mqtt.ValidFilter(s.Reply); err != nil {
		k.Errorf(s.At("reply"), "%v", err)
	} else if s.kind != nil && s.HTTP == nil && s.Exec == nil {
		k.Errorf(s.At("reply"), "a %s service has no response; remove reply, or use http or exec", s.KindName())
	} else if s.kind != nil && s.kind.Traits().Whole {
		k.Errorf(s.At("reply"), "a batch has one response for many messages; remove reply, or batch")
	}
}

// Placeholders lists the expressions that a trigger evaluates for its services.
func (c *Config) Placeholders(t *trigger.Config) []*expression.Program {
	var placeholders []*expression.Program
	for _, name := range t.Service {
		if s, ok := c.Services.Get(name); ok && s.kind != nil {
			placeholders = append(placeholders, s.kind.Placeholders()...)
		}
	}
	return placeholders
}

// Go is the kind of service that a program embedding Sluice provides.
type Go struct{}

// Check has nothing to check: the engine looks for the function when it starts.
func (*Go) Check(*setting.Checker) {}

// Placeholders gives none.
func (*Go) Placeholders() []*expression.Program { return nil }

// Traits gives the function one call at a time, each with its own time-out.
func (*Go) Traits() service.Traits { return service.Traits{Batch: 1} }
