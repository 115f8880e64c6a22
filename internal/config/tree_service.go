package config

import (
	"strings"

	"sluice/internal/expression"
	"sluice/internal/format"
	"sluice/internal/mqtt"
	"sluice/internal/service"
	commandservice "sluice/internal/service/command"
	"sluice/internal/service/delivery"
	emailservice "sluice/internal/service/email"
	execservice "sluice/internal/service/exec"
	fileservice "sluice/internal/service/file"
	"sluice/internal/service/function"
	httpservice "sluice/internal/service/http"
	kafkaservice "sluice/internal/service/kafka"
	logservice "sluice/internal/service/log"
	mqttservice "sluice/internal/service/mqtt"
	pointservice "sluice/internal/service/point"
	sqlservice "sluice/internal/service/sql"
	"sluice/internal/setting"
	"sluice/internal/trigger"
	"sluice/internal/trigger/stage"
)

// ServiceKinds is the table of the kinds of service. Each is a service.Kind.
type ServiceKinds struct {
	File    *fileservice.Config    `yaml:"file" doc:"Append to a file, exactly once."`
	Log     *logservice.Config     `yaml:"log" doc:"Print a line for each call."`
	HTTP    *httpservice.Config    `yaml:"http" doc:"Send an HTTP request."`
	Exec    *execservice.Config    `yaml:"exec" doc:"Run a program."`
	SQL     *sqlservice.Config     `yaml:"sql" doc:"Write to SQLite, PostgreSQL or MySQL, exactly once."`
	MQTT    *mqttservice.Config    `yaml:"mqtt" doc:"Publish to a broker."`
	Kafka   *kafkaservice.Config   `yaml:"kafka" doc:"Produce to Kafka."`
	Email   *emailservice.Config   `yaml:"email" doc:"Send an e-mail."`
	Point   *pointservice.Config   `yaml:"point" doc:"Set data points."`
	Command *commandservice.Config `yaml:"command" doc:"Send commands to an actuator."`
	Go      *function.Config       `yaml:"go" doc:"Call the Go function that the embedding program registered under this service's name."`
}

// Service is an element of `services`: one kind, and the keys that all share.
type Service struct {
	setting.Place
	Kinds    ServiceKinds    `yaml:",inline"`
	Encoding format.Encoding `yaml:",inline"`
	Delivery delivery.Config `yaml:",inline"`
	Reply    string          `yaml:"reply" doc:"A topic filter. The response of http or exec, or an error, goes to the message's response topic if that matches."`
	Was      string          `yaml:"was" doc:"The name that the service had before. It keeps the waiting calls and dead letters of that name."`

	kind setting.Entry[service.Kind]
}

// Kind is the config of the service's kind, or nil if Check found none.
func (s *Service) Kind() service.Kind { return s.kind.Value }

// KindName is the key of the service's kind, such as "file".
func (s *Service) KindName() string { return s.kind.Name }

// Traits are those of the service's kind. A service that has no kind has none.
func (s *Service) Traits() service.Traits {
	if s.Kind() == nil {
		return service.Traits{}
	}
	return s.Kind().Traits()
}

func (s *Service) check(k *setting.Checker) {
	kinds := setting.Kinds[service.Kind](&s.Kinds)
	if len(kinds) == 0 {
		k.Errorf(s.Pos(), "this service has no kind; give it one of %s", strings.Join(setting.KindNames[ServiceKinds](), ", "))
		return
	}
	s.kind = kinds[0]
	for _, other := range kinds[1:] {
		k.Errorf(s.At(other.Name), "a service is of one kind, and this one is already %s; make a second service for %s",
			s.KindName(), other.Name)
	}
	s.Kind().Check(k)
	s.checkEncoding(k)
	s.Delivery.Check(k, &s.Place, s.Traits())
	if s.Reply == "" {
		return
	}
	if err := mqtt.ValidFilter(s.Reply); err != nil {
		k.Errorf(s.At("reply"), "%v", err)
	}
	s.checkReplies(k, s.At("reply"), "reply")
}

func (s *Service) checkEncoding(k *setting.Checker) {
	s.Encoding.CheckEncoding(k)
	switch kind, encodes := s.Kind().(service.Encodes); {
	case !s.Encoding.Encode.Given():
	case encodes:
		kind.EncodeWith(k, &s.Encoding)
	default:
		k.Errorf(s.At("encode"), "%s sends no payload; remove encode, or use the function encode() in an expression", s.KindName())
	}
}

// checkReplies refuses what, which stands at pos, if the service's calls have no response.
func (s *Service) checkReplies(k *setting.Checker, pos setting.Pos, what string) {
	switch traits := s.Traits(); {
	case traits.Replies || s.Kind() == nil:
	case traits.Whole:
		k.Errorf(pos, "a batch has one response for many messages; remove %s, or batch", what)
	default:
		k.Errorf(pos, "a %s service has no response; remove %s, or use http or exec", s.KindName(), what)
	}
}

// Callees describes the services that a trigger calls, by name.
func (c *Config) Callees(t *trigger.Config) map[string]stage.Service {
	callees := map[string]stage.Service{}
	for _, name := range t.Services() {
		if s, ok := c.Services.Get(name); ok && s.Kind() != nil {
			traits := s.Traits()
			callees[name] = stage.Service{
				Placeholders: s.Kind().Placeholders(), IgnoresNull: traits.IgnoresNull, Acts: traits.Acts || traits.HasEvents(),
			}
		}
	}
	return callees
}

// Programs lists the expressions that a trigger evaluates, its services' among them.
func (c *Config) Programs(t *trigger.Config) []*expression.Program {
	programs := t.Programs()
	for _, s := range c.Callees(t) {
		programs = append(programs, s.Placeholders...)
	}
	return programs
}
