package connection

import (
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"sluice/internal/mqtt"
	"sluice/internal/setting"
)

// Config is one entry of `connections`.
type Config struct {
	setting.Place
	URL            []string           `yaml:"url" required:"true" doc:"The broker, as mqtt://, mqtts://, ws:// or wss://; or a list, tried in turn."`
	Version        string             `yaml:"version" default:"auto" choice:"auto,5,3.1.1,3.1" doc:"The MQTT version; auto tries 5, and then 3.1.1."`
	ClientID       string             `yaml:"client_id" doc:"The client id for publishing; each trigger adds _ and its name. The default is made once and kept in the store."`
	Username       string             `yaml:"username" doc:"The user name, if the broker wants one."`
	Password       setting.Credential `yaml:"password" doc:"The password; best given as a ${VARIABLE}."`
	TLS            *setting.TLS       `yaml:"tls" doc:"Certificates and names for mqtts:// and wss://."`
	CleanSession   bool               `yaml:"clean_session" default:"false" doc:"Start each connect afresh, so that what was published meanwhile never arrives."`
	SessionExpiry  time.Duration      `yaml:"session_expiry" default:"365d" min:"1s" max:"36500d" doc:"How long an MQTT 5 broker keeps a session while Sluice is away."`
	KeepAlive      time.Duration      `yaml:"keepalive" default:"30s" min:"1s" max:"18h" doc:"The longest silence between Sluice and the broker."`
	SingleSession  bool               `yaml:"single_session" default:"false" doc:"Share one session among all triggers and publishing, for brokers that allow one fixed client id."`
	ReceiveMaximum int                `yaml:"receive_maximum" default:"8192" min:"1" max:"65535" doc:"How many messages an MQTT 5 broker may send before Sluice acknowledges one."`
	MaxInFlight    int                `yaml:"max_in_flight" default:"4096" min:"1" max:"32768" doc:"How many publications may await the broker's answer; a lower limit that the broker announces wins."`
	Enabled        bool               `yaml:"enabled" default:"true" doc:"With false, Sluice does not connect, and all that needs the connection waits."`

	addresses []address
}

// address is a broker's URL, taken apart.
type address struct {
	scheme, host string
	port         int
	// resource is a WebSocket's path and query, which may hold a secret.
	resource string
	user     *url.Userinfo
}

func (a address) hostPort() string { return net.JoinHostPort(a.host, strconv.Itoa(a.port)) }
func (a address) secure() bool     { return a.scheme == "mqtts" || a.scheme == "wss" }
func (a address) webSocket() bool  { return a.scheme == "ws" || a.scheme == "wss" }

// String leaves out all that could be secret.
func (a address) String() string { return a.scheme + "://" + a.hostPort() }

// parseAddress never quotes text in its errors, since it may hold a password.
func parseAddress(text string) (address, error) {
	const escape = "in a password, write / ? # % and space as %2F %3F %23 %25 %20, or use the password key"
	text = strings.TrimSpace(text)
	if !strings.Contains(text, "://") {
		return address{}, errors.New("the url has no scheme; write it as mqtt://HOST:1883, or mqtts://HOST:8883 for TLS")
	}
	u, err := url.Parse(text)
	if err != nil || u.Fragment != "" || u.User == nil && strings.Contains(u.Path+u.RawQuery, "@") && !strings.HasPrefix(u.Scheme, "ws") {
		return address{}, errors.New("the url is not of the form mqtt://USER:PASSWORD@HOST:PORT; " + escape)
	}
	a := address{host: strings.ToLower(u.Hostname()), user: u.User}
	switch u.Scheme {
	case "mqtt", "tcp":
		a.scheme, a.port = "mqtt", 1883
	case "mqtts", "ssl", "tls":
		a.scheme, a.port = "mqtts", 8883
	case "ws":
		a.scheme, a.port = "ws", 80
	case "wss":
		a.scheme, a.port = "wss", 443
	default:
		return address{}, fmt.Errorf("the url starts with %s://; use mqtt://, mqtts://, ws:// or wss://", u.Scheme)
	}
	if u.Port() != "" {
		if a.port, err = strconv.Atoi(u.Port()); err != nil || a.port < 1 || a.port > 65535 {
			return address{}, errors.New("the url's port is out of range; use one from 1 to 65535")
		}
	}
	switch {
	case a.host == "":
		return address{}, errors.New("the url names no host; write it as mqtt://HOST:PORT")
	case a.webSocket():
		if u.Path == "" {
			u.Path = "/mqtt"
		}
		a.resource = u.RequestURI()
	case strings.Trim(u.Path, "/") != "" || u.RawQuery != "":
		return address{}, errors.New("only a ws:// or wss:// url has a path; a topic belongs in a trigger's topic key")
	}
	return a, nil
}

// Check validates c and prepares it for New.
func (c *Config) Check(k *setting.Checker) {
	c.addresses = nil
	for i, text := range c.URL {
		a, err := parseAddress(text)
		if err != nil {
			k.Errorf(c.AtItem("url", i), "%v", err)
			continue
		}
		if _, has := a.user.Password(); has && c.Password.Given() || a.user != nil && c.Username != "" {
			k.Errorf(c.AtItem("url", i), "credentials are given both in the url and beside it; keep one of the two")
		}
		if c.TLS != nil && !a.secure() {
			k.Errorf(c.AtItem("url", i), "tls is set, but %s:// is not encrypted; use mqtts:// or wss://, or remove tls", a.scheme)
		}
		c.addresses = append(c.addresses, a)
	}
	if len(c.URL) == 0 && c.Has("url") {
		k.Errorf(c.At("url"), "url is empty; name a broker, as in mqtt://localhost:1883")
	}
	c.TLS.Check(k)
	if err := mqtt.ValidText(c.ClientID); err != nil {
		k.Errorf(c.At("client_id"), "client_id %v; use letters and digits", err)
	}
	c.checkCredentials(k)
}

func (c *Config) checkCredentials(k *setting.Checker) {
	if err := mqtt.ValidText(c.Username); err != nil {
		k.Errorf(c.At("username"), "username %v; look for a stray line end", err)
	}
	named := c.Username != "" || slices.ContainsFunc(c.addresses, func(a address) bool { return a.user != nil })
	if c.Password.Given() && !named && c.Version != "5" {
		k.Errorf(c.Pos(), "a password with no username needs MQTT 5; add username, or set version: 5")
	}
}

// CheckQoS reports a QoS that the connection cannot keep. pos is where a trigger,
// service or topic asks for it.
func (c *Config) CheckQoS(k *setting.Checker, qos int, pos setting.Pos) {
	if qos == 2 && c.Version == "3.1" {
		k.Errorf(pos, "MQTT 3.1 cannot report a lost session, which QoS 2 depends on; use qos: 1, or a newer version on the connection")
	}
}

// CheckFilters warns of a trigger's filters that overlap in a way which may make
// it run twice for one message. pos is where they stand.
func (c *Config) CheckFilters(k *setting.Checker, filters []string, pos setting.Pos) {
	filters = slices.Compact(slices.SortedFunc(slices.Values(filters), inOrder))
	for i, b := range filters {
		for _, a := range filters[:i] {
			if !shared(b) || mqtt.ValidFilter(a) != nil || mqtt.ValidFilter(b) != nil || !overlap(a, b) {
				continue
			}
			if first := (route{filter: a}); strings.HasPrefix(c.Version, "3") || !first.standsFor(&route{filter: b}) {
				k.Warnf(pos, "%s and %s overlap, and the broker sends a copy for each, so the trigger may run twice for one message; "+
					"write one filter that covers both, and narrow it with where", a, b)
				return
			}
		}
	}
}

// SameBroker reports whether two checked configs name a host and port in common.
func (c *Config) SameBroker(other *Config) bool {
	key := func(a address) string {
		if ip := net.ParseIP(a.host); a.host == "localhost" || ip.Equal(net.IPv4(127, 0, 0, 1)) || ip.Equal(net.IPv6loopback) {
			a.host = "localhost"
		}
		return a.hostPort()
	}
	return slices.ContainsFunc(c.addresses, func(a address) bool {
		return slices.ContainsFunc(other.addresses, func(b address) bool { return key(a) == key(b) })
	})
}

// versions lists what to try, in order.
func (c *Config) versions() []mqtt.Version {
	for _, v := range []mqtt.Version{mqtt.V5, mqtt.V311, mqtt.V31} {
		if c.Version == v.String() {
			return []mqtt.Version{v}
		}
	}
	return []mqtt.Version{mqtt.V5, mqtt.V311}
}
