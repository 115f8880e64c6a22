// Package modbus is the source that reads and writes Modbus servers.
package modbus

import (
	"cmp"
	"net"
	"net/url"
	"strings"

	"sluice/internal/plant/source"
	"sluice/internal/setting"
)

// Server is a Modbus server.
type Server struct {
	setting.Place
	URL string `yaml:"url" required:"true" doc:"The server, as tcp://HOST:PORT. The default port is 502."`

	address string
}

// Check implements source.Server.
func (s *Server) Check(k *setting.Checker) {
	text := s.URL
	if !strings.Contains(text, "://") {
		text = "tcp://" + text
	}
	if u, err := url.Parse(text); err != nil || u.Scheme != "tcp" || u.Hostname() == "" || u.User != nil || strings.Trim(u.Path, "/") != "" {
		k.Errorf(s.At("url"), "%q is not a Modbus TCP server; write tcp://HOST:PORT", setting.Redact(s.URL))
	} else {
		s.address = net.JoinHostPort(strings.ToLower(u.Hostname()), cmp.Or(u.Port(), "502"))
	}
}

// Open implements source.Server.
func (s *Server) Open(*source.Environment) source.Client { return &client{address: s.address} }

// Check implements source.Address.
func (m *Address) Check(k *setting.Checker, servers source.Servers) source.Binding {
	m.checkSpan(k)
	if m.Has("server") {
		server, _ := source.Named[*Server](k, servers, m.Server, m.At("server"))
		return source.Binding{Server: server, Name: m.Server}
	}
	own := &Server{Place: m.Place, URL: m.URL}
	own.Check(k)
	return source.Binding{Server: own, Key: own.address}
}
