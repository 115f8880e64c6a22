package broker

import (
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
	"time"

	"golang.org/x/crypto/bcrypt"

	"sluice/internal/mqtt"
	"sluice/internal/setting"
)

// Config is the `broker` section.
type Config struct {
	setting.Place
	Listen  []string          `yaml:"listen" default:"mqtt://127.0.0.1:1883" doc:"Addresses to listen on: mqtt, mqtts, ws, wss, mqttsn (UDP), and http or https for the device API."`
	TLS     *setting.TLS      `yaml:"tls" doc:"The certificate of the mqtts, wss and https listeners. With ca, their clients must show a certificate too."`
	Users   setting.Map[User] `yaml:"users" doc:"Who may sign in, by name. With none, clients with no user name are admitted on loopback listeners."`
	Private []string          `yaml:"private" doc:"Topic filters that only triggers may read: no client receives them, by wildcard or otherwise."`
	Limits  Limits            `yaml:"limits" doc:"What clients may use of the broker."`

	addresses []address
	users     map[string]*User
	// clientIDs gives the user of each MQTT-SN client id.
	clientIDs map[string]string
}

// User is an entry of `broker.users`.
type User struct {
	setting.Place
	Password    setting.Credential `yaml:"password" doc:"The password, or a bcrypt hash of it."`
	Certificate bool               `yaml:"certificate" doc:"Whether a client certificate with the user's name as its common name signs in, with no password."`
	MQTTSN      []string           `yaml:"mqttsn" doc:"MQTT-SN client ids that are admitted as this user."`
	Publish     []string           `yaml:"publish" doc:"Topic filters that the user may publish to. A user with neither this nor subscribe may use every topic."`
	Subscribe   []string           `yaml:"subscribe" doc:"Topic filters that the user may subscribe within."`

	restricted bool
}

// Limits is the `broker.limits` section.
type Limits struct {
	setting.Place
	Connections   int           `yaml:"connections" default:"20000" min:"1" doc:"Open connections, over all listeners."`
	Sessions      int           `yaml:"sessions" default:"100000" min:"1" doc:"Sessions, with or without a connection."`
	Subscriptions int           `yaml:"subscriptions" default:"1000" min:"1" doc:"Subscriptions of one session."`
	Queue         setting.Size  `yaml:"queue" default:"1GiB" doc:"Messages waiting for one session. At the limit, publishers wait for a subscriber that is reading."`
	QueueFull     string        `yaml:"queue_full" default:"drop_oldest" choice:"drop_oldest,wait" doc:"What happens at that limit if the subscriber is away or stalled: it loses its oldest messages, or publishers wait for it too."`
	StallTime     time.Duration `yaml:"stall_time" default:"1m" min:"1ms" doc:"How long a subscriber may read nothing, or a publisher pause within a large message, before it counts as stalled."`
	Retained      int           `yaml:"retained" default:"100000" min:"0" doc:"Retained messages."`
	RetainedSize  setting.Size  `yaml:"retained_size" default:"64MiB" doc:"The size of all retained messages together."`
	InFlight      int           `yaml:"in_flight" default:"4096" min:"1" max:"16384" doc:"Unacknowledged messages on one connection, each way."`
	ConnectTime   time.Duration `yaml:"connect_time" default:"10s" doc:"How long a new connection has to send CONNECT."`
	KeyTime       time.Duration `yaml:"key_time" default:"10m" min:"1ms" doc:"How long a board that gave no password has to use a device's key."`
	FailedSignIns int           `yaml:"failed_sign_ins" default:"10" min:"1" doc:"Wrong passwords from one address for one user in a minute, after which it is refused for the rest of that minute."`
	Keepalive     time.Duration `yaml:"keepalive" doc:"The longest keep-alive of an MQTT 5 client, which is told so. Default: the client's own."`
	SessionExpiry time.Duration `yaml:"session_expiry" doc:"The longest that a session and its messages wait for their client. Default: what the client asks, which is for ever before MQTT 5."`
}

// dropOldest is the default of limits.queue_full.
const dropOldest = "drop_oldest"

// Check validates the section.
func (c *Config) Check(k *setting.Checker) {
	c.TLS.Check(k)
	if len(c.Listen) == 0 {
		k.Errorf(c.At("listen"), "listen is empty; give an address such as mqtt://127.0.0.1:1883")
	}
	c.addresses = nil
	for i, text := range c.Listen {
		pos := c.AtItem("listen", i)
		a, err := parseAddress(text)
		if err != nil {
			k.Errorf(pos, "%v", err)
			continue
		}
		if a.secure && (c.TLS == nil || c.TLS.Cert == "") {
			k.Errorf(pos, "%s needs a certificate; add tls: {cert: FILE, key: FILE} to broker", a)
		}
		if a.transport != overHTTP && len(c.Users) == 0 && !isLoopback(a.host) {
			k.Warnf(pos, "%s admits only devices, because clients with no user name are admitted on loopback alone; add broker.users for other clients", a)
		}
		c.addresses = append(c.addresses, a)
	}
	c.users, c.clientIDs = map[string]*User{}, map[string]string{}
	for i := range c.Users {
		name, u := c.Users[i].Name, &c.Users[i].Value
		u.check(k, name, c.TLS)
		c.users[name] = u
		for _, id := range u.MQTTSN {
			if other, unreleased := c.clientIDs[id]; unreleased {
				k.Errorf(u.At("mqttsn"), "user %s already lists the client id %q; give each id to one user", other, id)
			}
			c.clientIDs[id] = name
		}
	}
	checkFilters(k, c.Place, "private", c.Private)
	c.Limits.check(k)
}

func (u *User) check(k *setting.Checker, name string, t *setting.TLS) {
	password := u.Password.Secret.Reveal()
	switch {
	case name == "":
		k.Errorf(u.Pos(), "a user's name is empty; give it one")
	case !u.Password.Given() && !u.Certificate && len(u.MQTTSN) == 0:
		k.Errorf(u.At("password"), "user %s has no way to sign in; give it a password, certificate: true, or mqttsn client ids", name)
	case isHash(password):
		if _, err := bcrypt.Cost([]byte(password)); err != nil || len(password) != hashLength {
			k.Errorf(u.At("password"), "the password of user %s starts like a bcrypt hash but is not a whole one; copy all %d characters",
				name, hashLength)
		}
	case isOtherHash(password):
		k.Errorf(u.At("password"), "the password of user %s is a hash of a kind that Sluice does not read; make a bcrypt one with `htpasswd -nB %s`", name, name)
	}
	if u.Certificate && (t == nil || t.CA == "") {
		k.Errorf(u.At("certificate"), "no client certificate can be verified; set broker.tls.ca")
	}
	u.restricted = u.Has("publish") || u.Has("subscribe")
	checkFilters(k, u.Place, "publish", u.Publish)
	checkFilters(k, u.Place, "subscribe", u.Subscribe)
}

// isOtherHash reports whether password is a hash of another kind than bcrypt.
func isOtherHash(password string) bool {
	return strings.HasPrefix(password, "$6$") || strings.HasPrefix(password, "$7$") || strings.HasPrefix(password, "$argon2")
}

func checkFilters(k *setting.Checker, p setting.Place, key string, filters []string) {
	for i, filter := range filters {
		pos := p.AtItem(key, i)
		if err := mqtt.ValidFilter(filter); err != nil {
			k.Errorf(pos, "%v", err)
		} else if strings.HasPrefix(filter, "$share/") {
			k.Errorf(pos, "%q names a group; write only the filter after it, which covers shared subscriptions too", filter)
		}
	}
}

func (l *Limits) check(k *setting.Checker) {
	if l.ConnectTime <= 0 {
		k.Errorf(l.At("connect_time"), "connect_time must be above 0, such as 10s")
	}
	if l.Queue <= 0 {
		k.Errorf(l.At("queue"), "queue must be above 0, such as 1GiB")
	}
	if l.Keepalive != 0 && (l.Keepalive < time.Second || l.Keepalive > 18*time.Hour) {
		k.Errorf(l.At("keepalive"), "keepalive must be from 1s to 18h, which is what MQTT can express")
	}
	if l.SessionExpiry != 0 && l.SessionExpiry < time.Second {
		k.Errorf(l.At("session_expiry"), "session_expiry must be at least 1s; leave it out for no limit")
	}
}

type transport int

const (
	overTCP transport = iota
	overWebSocket
	overUDP
	overHTTP
)

// address is one entry of `listen`.
type address struct {
	scheme, host, port string
	transport          transport
	secure             bool
}

func (a address) hostPort() string { return net.JoinHostPort(a.host, a.port) }
func (a address) String() string   { return a.scheme + "://" + a.hostPort() }

func parseAddress(text string) (address, error) {
	const form = "write it as mqtt://127.0.0.1:1883; the schemes are mqtt, mqtts, ws, wss, mqttsn, http and https"
	u, err := url.Parse(strings.TrimSpace(text))
	if err != nil || u.Host == "" {
		return address{}, fmt.Errorf("%q is not an address to listen on; %s", setting.Redact(text), form)
	}
	a, known := map[string]address{
		"mqtt":   {port: "1883"},
		"mqtts":  {port: "8883", secure: true},
		"ws":     {port: "80", transport: overWebSocket},
		"wss":    {port: "443", transport: overWebSocket, secure: true},
		"mqttsn": {port: "1884", transport: overUDP},
		"http":   {port: "80", transport: overHTTP},
		"https":  {port: "443", transport: overHTTP, secure: true},
	}[u.Scheme]
	if !known {
		return address{}, fmt.Errorf("the broker cannot listen on %s://; %s", u.Scheme, form)
	}
	if u.User != nil {
		return address{}, fmt.Errorf("%q holds a user name; put users under broker.users", setting.Redact(text))
	}
	a.scheme, a.host = u.Scheme, u.Hostname()
	if u.Port() != "" {
		a.port = u.Port()
	}
	if _, err := strconv.ParseUint(a.port, 10, 16); err != nil {
		return address{}, fmt.Errorf("%s has no valid port; the highest is 65535", a)
	}
	return a, nil
}

func isLoopback(host string) bool {
	ip, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || err == nil && ip.IsLoopback()
}
