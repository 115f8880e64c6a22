// Package webhook owns the input of a trigger that takes HTTP POST requests, and
// the one listener that serves all such triggers.
package webhook

import (
	"path"
	"slices"
	"strings"
	"time"

	"sluice/internal/input"
	"sluice/internal/message"
	"sluice/internal/mqtt"
	"sluice/internal/setting"
)

// Listener is the `webhooks` section.
type Listener struct {
	setting.Place
	Listen      string       `yaml:"listen" default:"127.0.0.1:8490" doc:"The address to listen on while a trigger has a webhook. One that is not loopback needs tls or behind_proxy."`
	TLS         *setting.TLS `yaml:"tls" doc:"The certificate to serve HTTPS with."`
	BehindProxy bool         `yaml:"behind_proxy" doc:"Says that a proxy in front of Sluice does the TLS."`
}

// Check validates the section.
func (l *Listener) Check(k *setting.Checker) {
	k.CheckHTTPListener(l.Place, l.Listen, l.TLS, l.BehindProxy)
}

// Config is a trigger's `webhook`.
type Config struct {
	setting.Place
	Path  string             `yaml:"path" required:"true" doc:"The path that takes the requests, such as /orders. It is also the messages' topic."`
	Token setting.Credential `yaml:"token" required:"true" doc:"What a request must give as Authorization: Bearer; best given as a ${VARIABLE}."`
}

// Check implements input.Kind.
func (c *Config) Check(k *setting.Checker, _ setting.Place, enabled bool) {
	const declared = "webhook path"
	switch {
	case !c.Has("path"):
	case !strings.HasPrefix(c.Path, "/") || path.Clean(c.Path) != c.Path || strings.ContainsAny(c.Path, "?%* {}") ||
		mqtt.ValidTopic(c.Path) != nil:
		k.Errorf(c.At("path"), "%q is not a plain path; write one such as /orders, with no host, query, wildcard or final /", c.Path)
	case enabled && slices.Contains(k.Names(declared), c.Path):
		k.Errorf(c.At("path"), "another trigger takes %s; give each its own path, or give one trigger several services", c.Path)
	case enabled:
		k.Declare(declared, c.Path)
	}
	if token := c.Token.Secret.Reveal(); token != strings.TrimSpace(token) || strings.HasPrefix(token, "Bearer ") {
		k.Errorf(c.At("token"), "the token has spaces around it or begins with Bearer; give the token alone")
	}
}

// Traits implements input.Kind.
func (*Config) Traits() input.Traits { return input.Traits{Format: "bytes", Posted: true} }

// Route implements input.Kind.
func (c *Config) Route() input.Route {
	return input.Route{Input: "webhook", Filters: []string{c.Path}, QoS: 1}
}

// Takes implements input.Kind.
func (c *Config) Takes(connection string, m *message.Message) bool {
	return connection == "" && m.Topic == c.Path
}

// Sample implements input.Kind.
func (c *Config) Sample(time.Time) message.Message { return message.Message{Topic: c.Path} }
