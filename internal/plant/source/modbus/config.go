// Package modbus is the source that reads and writes Modbus servers, over TCP,
// on a serial line (RTU), or with RTU frames over TCP.
package modbus

import (
	"cmp"
	"net"
	"net/url"
	"slices"
	"strings"
	"time"

	"sluice/internal/plant/source"
	"sluice/internal/setting"
)

// The schemes of a url.
const (
	overTCP    = "tcp"
	serialLine = "rtu"
	rtuOverTCP = "rtuovertcp"
)

// Server is a Modbus server, a gateway or a serial line.
type Server struct {
	setting.Place
	URL      string        `yaml:"url" required:"true" doc:"tcp://HOST:PORT, rtuovertcp://HOST:PORT, or a serial line as rtu:///dev/ttyUSB0. The default port is 502."`
	Baud     int           `yaml:"baud" default:"19200" doc:"The speed of the serial line."`
	Parity   string        `yaml:"parity" default:"even" choice:"even,odd,none" doc:"The parity of the serial line."`
	StopBits int           `yaml:"stop_bits" min:"1" max:"2" doc:"The stop bits of the serial line. Default: 1, or 2 with no parity."`
	Timeout  time.Duration `yaml:"timeout" default:"2s" min:"10ms" max:"5s" doc:"How long to wait for an answer."`
	Settle   time.Duration `yaml:"settle" max:"1m" doc:"A wait after connecting, before the first request. Default: found out after time-outs."`
	Pause    time.Duration `yaml:"pause" max:"10s" doc:"A wait between an answer and the next request. Default: found out after time-outs."`

	// address is HOST:PORT, or the path of the serial device.
	scheme, address string
}

// Check implements source.Server.
func (s *Server) Check(k *setting.Checker) {
	text := s.URL
	if !strings.Contains(text, "://") {
		text = overTCP + "://" + text
	}
	u, err := url.Parse(text)
	switch device, serial := strings.CutPrefix(text, serialLine+"://"); {
	case serial && (strings.HasPrefix(device, "/") || strings.HasPrefix(device, "COM")) && !strings.Contains(device, "?"):
		s.scheme, s.address = serialLine, device
	case err == nil && (u.Scheme == overTCP || u.Scheme == rtuOverTCP) && u.Hostname() != "" && u.User == nil &&
		strings.Trim(u.Path, "/") == "":
		s.scheme, s.address = u.Scheme, net.JoinHostPort(strings.ToLower(u.Hostname()), cmp.Or(u.Port(), "502"))
	default:
		k.Errorf(s.At("url"), "%q is not a Modbus server; write tcp://HOST:PORT, rtuovertcp://HOST:PORT or rtu:///dev/ttyUSB0",
			setting.Redact(s.URL))
		return
	}
	for _, key := range []string{"baud", "parity", "stop_bits"} {
		if s.Has(key) && s.scheme != serialLine {
			k.Errorf(s.At(key), "%s only applies to a serial line; remove it, and set it in the gateway", key)
		}
	}
	if !slices.Contains([]int{300, 600, 1200, 2400, 4800, 9600, 19200, 38400, 57600, 115200, 230400}, s.Baud) {
		k.Errorf(s.At("baud"), "%d is not a standard speed; use one from 300 to 230400, such as 9600, 19200 or 115200", s.Baud)
	}
}

func (s *Server) same(other *Server) bool {
	return s.scheme == other.scheme && s.address == other.address
}

// Check implements source.Address.
func (m *Address) Check(k *setting.Checker, servers source.Servers) source.Binding {
	m.checkSpan(k)
	server, name := m.findServer(k, servers)
	if server == nil {
		return source.Binding{Fits: m.fits}
	}
	if !m.Has("timeout") {
		m.Timeout = server.Timeout
	}
	if m.UnitID == 0 && server.scheme != overTCP {
		k.Errorf(m.At("unit_id"), "on a serial line unit 0 is a broadcast, which no unit answers; give the unit's own number")
	}
	binding := source.Binding{Server: server, Name: name, Key: server.scheme + server.address, Local: server.scheme == serialLine}
	if m.span.area == coils || m.span.area == holdings && m.width() <= maxWritten {
		binding.Fits = m.fits
	}
	return binding
}

// findServer gives the server that the point names, or else the one with its url. Many
// controllers accept only one connection, and a serial line has only one master.
func (m *Address) findServer(k *setting.Checker, servers source.Servers) (server *Server, name string) {
	switch {
	case m.Has("server") == m.Has("url"):
		k.Errorf(m.Pos(), "modbus needs to know its server; give either server, with a name under servers, or url")
		return nil, ""
	case m.Has("server"):
		server, _ = source.Named[*Server](k, servers, m.Server, m.At("server"))
		if server == nil || server.scheme != serialLine {
			return server, m.Server
		}
	default:
		server = &Server{Place: m.Place, URL: m.URL, Baud: 19200, Parity: "even", Timeout: m.Timeout}
		server.Check(k)
	}
	for _, e := range servers {
		first, ok := e.Value.(*Server)
		if !ok || !first.same(server) {
			continue
		}
		if m.Has("server") && first != server {
			k.Errorf(server.At("url"), "server %s has this serial line already; use that one, and tell the units apart with unit_id", e.Name)
		}
		return first, e.Name
	}
	return server, ""
}
