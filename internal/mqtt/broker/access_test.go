package broker_test

import (
	"fmt"
	"net"
	"strings"
	"testing"

	"golang.org/x/crypto/bcrypt"

	"sluice/internal/mqtt"
	"sluice/internal/mqtt/broker"
	"sluice/internal/storage/journal"
	"sluice/internal/testing/testbed"
)

const users = `
users:
  gateway: {password: gateway-secret, publish: "plant/#", subscribe: "cmd/+"}
  admin: {password: admin-secret}
`

func asGateway(c *mqtt.Connect) { as("gateway", "gateway-secret")(c) }
func asAdmin(c *mqtt.Connect)   { as("admin", "admin-secret")(c) }

func TestSignIn(t *testing.T) {
	t.Parallel()
	hash, err := bcrypt.GenerateFromPassword([]byte("hashed-secret"), bcrypt.MinCost)
	must(t, err)
	b := start(t, users+fmt.Sprintf("  hashed: {password: '%s'}\n  sn: {mqttsn: x}\nlimits: {failed_sign_ins: 3}", hash))
	for _, row := range []struct {
		user, password string
		want           mqtt.Reason
	}{
		{"gateway", "gateway-secret", mqtt.Success},
		{"gateway", "admin-secret", mqtt.BadCredentials},
		{"hashed", "wrong-secret", mqtt.BadCredentials},
		{"hashed", "hashed-secret", mqtt.Success},
		{"hashed", "hashed-secret", mqtt.Success},
		{"hashed", string(hash), mqtt.BadCredentials},
		{"hashed", "", mqtt.BadCredentials},
		{"hashed", "hashed-secret", mqtt.Banned},
		{"admin", "admin-secret", mqtt.Success},
		{"sn", "", mqtt.BadCredentials},
		{"typed-secret", "", mqtt.BadCredentials},
		{"", "", mqtt.NotAuthorized},
	} {
		p := b.dial()
		if same(t, row.user+" with "+row.password, p.hello("", as(row.user, row.password)), row.want); row.want.Failed() {
			p.closed()
		}
	}
	contains(t, b.logs.String(), "its password is not that of user gateway")
	if strings.Contains(b.logs.String(), "secret") {
		t.Errorf("a password is in the log:\n%s", b.logs)
	}
}

func TestRules(t *testing.T) {
	t.Parallel()
	b := start(t, users)
	admin, p := b.connect("admin", asAdmin).subscribe("#", 0), b.connect("gw", asGateway)
	for filter, want := range map[string]mqtt.Reason{
		"cmd/fan": 0, "cmd/+": 0, "$share/g/cmd/+": 0,
		"cmd/#": mqtt.NotAuthorized, "#": mqtt.NotAuthorized, "$share/g/plant/a": mqtt.NotAuthorized, "cmd/a#": mqtt.BadFilter,
	} {
		same(t, filter, p.ask(filter, 0), want)
	}
	p.publish(note("office", "no", 0))
	same(t, "QoS 1", p.publish(note("office", "no", 1)), mqtt.NotAuthorized)
	same(t, "QoS 2", p.publish(note("office", "no", 2)), mqtt.NotAuthorized)
	old := b.connect("old", asGateway, v311)
	old.send(note("office", "no", 1))
	old.closed()
	same(t, "will", b.dial().hello("w", asGateway, will("office", "no", 0)), mqtt.NotAuthorized)
	same(t, "another user's client id", b.dial().hello("admin", asGateway, resuming), mqtt.BadClientID)
	p.publish(note("plant/a", "yes", 1))
	admin.receive("yes")
}

func TestPrivateTopicsReachOnlyTriggers(t *testing.T) {
	t.Parallel()
	b := start(t, `private: "secret/#"`)
	all := b.trigger("all", nil, "#")
	b.Subscribe([]journal.Subscription{all})
	p := b.connect("p").subscribe("#", 1).subscribe("$share/g/+/a", 1)
	same(t, "SUBACK", p.ask("secret/a", 1), mqtt.UnspecifiedError)
	p.publish(retain("secret/a", "x"))
	p.subscribe("+/+", 1).ping()
	same(t, "journal", summary(journaled(t, all)), "secret/a=x")
}

func TestUpdateChangesOnlyWhatDiffers(t *testing.T) {
	t.Parallel()
	b := start(t, users+"  gone: {password: x}")
	b.connect("away", as("gone", "x"), resuming).subscribe("#", 1).leave()
	admin, gateway := b.connect("admin", asAdmin), b.connect("gw", asGateway).subscribe("cmd/a", 0).subscribe("cmd/b", 0)

	next := strings.NewReplacer("admin-secret", "new", "cmd/+", "cmd/b").Replace(users)
	must(t, b.Update(t.Context(), configure(t, next+"listen: ['mqtt://127.0.0.1:0', 'mqtt://127.0.0.1:0']")))
	same(t, "reason", admin.closed(), mqtt.NotAuthorized)
	b.publish("cmd/a", "no", 0, false)
	b.publish("cmd/b", "yes", 0, false)
	gateway.receive("yes")
	same(t, "sessions", b.Status().Sessions, 1)

	conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", b.address(1))
	must(t, err)
	second := over(t, conn)
	same(t, "new password on the new listener", second.hello("admin", as("admin", "new")), mqtt.Success)

	busy := start(t, "").address(0)
	err = b.Update(t.Context(), configure(t, "listen: ws://"+busy))
	contains(t, fmt.Sprint(err), "broker: cannot listen on ws://"+busy)
	second.ping()
	must(t, b.Update(t.Context(), configure(t, next)))
	same(t, "reason", second.closed(), mqtt.ServerShuttingDown)
	gateway.ping()
}

func TestABusyPortIsOneClearLine(t *testing.T) {
	t.Parallel()
	b, other := start(t, ""), start(t, "")
	_, err := broker.New(t.Context(), configure(t, "listen: mqtt://"+b.address(0)), broker.Options{Store: other.store})
	contains(t, fmt.Sprint(err), "broker: cannot listen on mqtt://"+b.address(0)+": ")
	contains(t, fmt.Sprint(err), "; stop what is using that address, or change broker.listen")

	unused, err := broker.New(t.Context(), configure(t, ""), broker.Options{Store: other.store})
	must(t, err)
	unused.Close()
	if unused.Run(t.Context()) == nil {
		t.Error("a closed broker ran")
	}
}

func TestLimits(t *testing.T) {
	t.Parallel()
	b := start(t, "limits: {sessions: 1, subscriptions: 1, retained: 1, retained_size: 100B, in_flight: 2, keepalive: 1m, session_expiry: 1m}")
	p := b.connect("p", resuming)
	same(t, "keep-alive", p.connack.Props.UintOr(mqtt.ServerKeepAlive, 0), 60)
	same(t, "session expiry", p.connack.Props.UintOr(mqtt.SessionExpiry, 0), 60)

	same(t, "sessions", b.dial().hello("second"), mqtt.QuotaExceeded)

	p.subscribe("x", 0).subscribe("x", 1)
	same(t, "subscriptions", p.ask("y", 0), mqtt.QuotaExceeded)
	same(t, "levels", p.ask(strings.Repeat("a/", 64), 0), mqtt.BadFilter)

	same(t, "first retained", p.publish(retain("a", "1")), mqtt.Success)
	same(t, "second retained", p.publish(retain("b", "1")), mqtt.QuotaExceeded)
	same(t, "larger retained", p.publish(retain("a", strings.Repeat("x", 100))), mqtt.QuotaExceeded)
	same(t, "replaced", p.publish(retain("a", "2")), mqtt.Success)

	for range 2 {
		p.send(note("c", "", 2))
		p.ack(mqtt.PUBREC)
	}
	p.send(note("c", "", 2))
	same(t, "in flight", p.closed(), mqtt.ReceiveMaximumExceeded)
}

func TestASilentConnectionIsClosed(t *testing.T) {
	t.Parallel()
	b := start(t, "limits: {connect_time: 20ms}")
	b.dial().closed()
	contains(t, b.logs.String(), "connect_time")
	testbed.Eventually(t, "it to be forgotten", func() bool { return b.Status().Connections == 0 })
}

func TestConfigMistakes(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]string{
		"listen: 127.0.0.1:1883":                       "write it as mqtt://127.0.0.1:1883",
		"listen: tcp://localhost":                      "cannot listen on tcp://",
		"listen: mqtt://localhost:70000":               "no valid port",
		"listen: mqtt://me:hunter2@localhost":          `"mqtt://me:***@localhost" holds a user name`,
		"listen: wss://localhost":                      "needs a certificate",
		"listen: []":                                   "listen is empty",
		"users: {a: {}}":                               "no way to sign in",
		"users: {a: {password: $2y$10$cut}}":           "not a whole one",
		"users: {a: {password: $7$101$x}}":             "htpasswd -nB a",
		"users: {a: {certificate: true}}":              "set broker.tls.ca",
		"users: {a: {mqttsn: x}, b: {mqttsn: x}}":      "user a already lists",
		"users: {a: {password: x, publish: a/#/b}}":    "# must be the whole last level",
		"users: {a: {mqttsn: x, publish: $share/g/a}}": "names a group",
		"limits: {keepalive: 1d}":                      "from 1s to 18h",
		"limits: {connect_time: 0s}":                   "connect_time",
	} {
		_, k := check(text)
		contains(t, fmt.Sprint(k.Err()), want)
	}
	_, k := check("listen: mqtt://0.0.0.0")
	contains(t, k.Warnings().Error(), "admits only devices")
}
