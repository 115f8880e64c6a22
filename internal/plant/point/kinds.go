package point

import (
	"strings"

	"sluice/internal/plant/source"
	"sluice/internal/plant/source/http"
	"sluice/internal/plant/source/modbus"
	"sluice/internal/plant/source/opcua"
	"sluice/internal/setting"
)

// SourceKinds is the table of the kinds of source. Each is a source.Address.
type SourceKinds struct {
	Modbus *modbus.Address `yaml:"modbus" doc:"Reads the value from a Modbus server."`
	OPCUA  *opcua.Address  `yaml:"opcua" doc:"Takes the value from an OPC UA server. The point is subscribed unless it has a schedule."`
	HTTP   *http.Address   `yaml:"http" doc:"Reads the value from an HTTP server."`
}

// ServerKinds lists the kinds whose servers can have a name. Each is a source.Server,
// under the same key as in SourceKinds.
type ServerKinds struct {
	Modbus *modbus.Server `yaml:"modbus" doc:"A Modbus server, gateway or serial line."`
	OPCUA  *opcua.Server  `yaml:"opcua" doc:"An OPC UA server."`
}

// Server is an element of `servers`.
type Server struct {
	setting.Place
	Kinds ServerKinds `yaml:",inline"`

	kind setting.Entry[source.Server]
}

// Kind is the key and the config of the server's kind.
func (s *Server) Kind() setting.Entry[source.Server] { return s.kind }

// Servers is the checked section `servers`.
type Servers struct {
	kinds        source.Servers
	fingerprints map[string]string
}

// CheckServers validates the section `servers`.
func CheckServers(k *setting.Checker, configs setting.Map[Server]) Servers {
	checked := Servers{fingerprints: map[string]string{}}
	for i := range configs {
		name, s := configs[i].Name, &configs[i].Value
		kinds := setting.Kinds[source.Server](&s.Kinds)
		if len(kinds) != 1 {
			k.Errorf(configs[i].Pos, "a server has exactly one kind; give one of %s", strings.Join(setting.KindNames[ServerKinds](), ", "))
			continue
		}
		s.kind = kinds[0]
		s.kind.Value.Check(k)
		checked.kinds = append(checked.kinds, setting.Entry[source.Server]{Name: name, Pos: configs[i].Pos, Value: s.kind.Value})
		checked.fingerprints[name] = s.Fingerprint()
	}
	return checked
}
