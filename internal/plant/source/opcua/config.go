// Package opcua is the source that subscribes to, reads, writes and browses OPC UA
// servers. It uses gopcua for the encoding and the secure channel, and has its own
// session and subscriptions: gopcua's client hides why a server hung up, and
// cannot look up namespaces again for its subscriptions. Clause numbers such as
// "Part 4, 5.13" are those of OPC 10000, version 1.04.
package opcua

import (
	"errors"
	"net/url"
	"strings"
	"time"

	"github.com/gopcua/opcua/ua"

	"sluice/internal/plant/source"
	"sluice/internal/setting"
	"sluice/internal/value"
)

// Server is an OPC UA server.
type Server struct {
	setting.Place
	URL      string             `yaml:"url" required:"true" doc:"The server, as opc.tcp://HOST:PORT. The default port is 4840."`
	Security string             `yaml:"security" choice:"encrypt,sign,none" default:"encrypt" doc:"Whether messages are signed and encrypted, only signed, or neither."`
	Policy   string             `yaml:"policy" choice:"Aes256_Sha256_RsaPss,Aes128_Sha256_RsaOaep,Basic256Sha256,Basic256,Basic128Rsa15" doc:"The security policy. By default it is the first of these that the server offers, but never the last two, which are obsolete."`
	Trust    string             `yaml:"trust" doc:"The server's certificate: its fingerprint as sha256:HEX, or a DER or PEM file with it or with the authority that issued it."`
	Username string             `yaml:"username" doc:"The user to sign in as. With neither this nor user_cert, Sluice is anonymous."`
	Password setting.Credential `yaml:"password" doc:"The user's password."`
	UserCert string             `yaml:"user_cert" doc:"DER or PEM file of a certificate to sign in with, in place of username."`
	UserKey  string             `yaml:"user_key" doc:"DER or PEM file of the RSA key of user_cert."`
	Cert     string             `yaml:"cert" doc:"DER or PEM file of the certificate that Sluice shows as an application. By default Sluice makes one in data_dir."`
	Key      string             `yaml:"key" doc:"DER or PEM file of the RSA key of cert."`
	Sample   time.Duration      `yaml:"sample" default:"250ms" min:"0s" max:"1h" doc:"How often the server looks for changes of subscribed points. With 0s it looks as often as it can, or reports every change."`
	Queue    int                `yaml:"queue" default:"64" min:"1" max:"100000" doc:"How many changes of each point the server keeps while Sluice is busy or the link is down."`
	Timeout  time.Duration      `yaml:"timeout" default:"10s" min:"100ms" max:"10m" doc:"How long to wait for an answer."`

	trust trust
	// application and user are nil unless the config names their files.
	application, user *identity
}

// Check implements source.Server.
func (s *Server) Check(k *setting.Checker) {
	s.checkURL(k)
	s.checkTrust(k)
	s.application = s.checkIdentity(k, "cert", s.Cert, "key", s.Key)
	s.user = s.checkIdentity(k, "user_cert", s.UserCert, "user_key", s.UserKey)
	if s.application != nil && len(s.application.leaf.URIs) == 0 {
		k.Errorf(s.At("cert"), "the certificate has no application URI; issue it with a URI among its subject alternative names")
	}
	if s.Username != "" && s.UserCert != "" {
		k.Errorf(s.At("user_cert"), "a session has one user; keep either username or user_cert")
	}
	if s.Username == "" && s.Password.Given() {
		k.Errorf(s.Pos(), "there is a password but no user; add username")
	}
	if s.mode() != ua.MessageSecurityModeNone {
		return
	}
	for _, key := range []string{"policy", "trust", "cert"} {
		if s.Has(key) {
			k.Errorf(s.At(key), "%s has no effect with security: none; remove one of the two", key)
		}
	}
	if s.Password.Given() {
		k.Warnf(s.At("security"), "with security: none, others on the network can get the password; "+
			"remove that key if the server can encrypt")
	}
}

func (s *Server) checkURL(k *setting.Checker) {
	s.URL = strings.TrimSpace(s.URL)
	if !strings.Contains(s.URL, "://") {
		s.URL = "opc.tcp://" + s.URL
	}
	u, err := url.Parse(s.URL)
	switch {
	case err != nil || u.Scheme != "opc.tcp" || u.Hostname() == "":
		k.Errorf(s.At("url"), "%q is not an OPC UA server; write opc.tcp://HOST:PORT", setting.Redact(s.URL))
	case u.User != nil:
		k.Errorf(s.At("url"), "an OPC UA URL is sent unencrypted, so it must not name a user; use username and password")
	}
}

func (s *Server) mode() ua.MessageSecurityMode {
	switch s.Security {
	case "none":
		return ua.MessageSecurityModeNone
	case "sign":
		return ua.MessageSecurityModeSign
	}
	return ua.MessageSecurityModeSignAndEncrypt
}

// Open implements source.Server.
func (s *Server) Open(env *source.Environment) source.Client { return newClient(s, env) }

// Address is a variable on an OPC UA server.
type Address struct {
	setting.Place
	Server string `yaml:"server" required:"true" doc:"The server's name under servers."`
	Node   string `yaml:"node" required:"true" doc:"The variable's node id, such as nsu=urn:press;s=Force. sluice browse lists them."`

	node node
}

// Check implements source.Address.
func (a *Address) Check(k *setting.Checker, servers source.Servers) source.Binding {
	var err error
	a.node, err = parseNode(a.Node)
	if err != nil {
		k.Errorf(a.At("node"), "%q is not a node id: %v; "+
			"write it in quotes, as in \"nsu=urn:press;s=Force\" or \"ns=2;i=1001\"", a.Node, err)
	}
	server, _ := source.Named[*Server](k, servers, a.Server, a.At("server"))
	return source.Binding{Server: server, Name: a.Server, Subscribes: true, Fits: fits}
}

// fits refuses what no node can take. Only the server knows a node's type.
func fits(v value.Value) error {
	if v.IsNull() || v.Kind() == value.KindObject {
		return errors.New("an OPC UA variable cannot be set to " + v.Kind().String())
	}
	return nil
}
