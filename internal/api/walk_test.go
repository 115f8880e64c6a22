package api_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	paho "github.com/eclipse/paho.mqtt.golang"

	"sluice/internal/testing/testbed"
)

const (
	walked = `# Kept.
console: {listen: "127.0.0.1:0", edit: true}
broker: {listen: ["mqtt://127.0.0.1:0"]}
triggers:
  hot:
    topic: plant/#
    decode: json
    where: [{celsius: value.temp}, {hit: celsius > 20}]
    service: out
services:
  out: {log: {}}
  hook: {http: {url: "http://127.0.0.1:1/", token: Xyzzy}}
points: {note: {}}
`
	markup = `<img src=x onerror=alert(1)><b>`
)

// showsAsText waits for markup within an element, and fails if any has become one.
func (b browser) showsAsText(selector string) {
	b.Helper()
	b.find(selector, markup)
	if made := b.evaluate(`document.querySelector("b, img[src=x]")?.outerHTML ?? ""`); made != "" {
		b.Errorf("the page has %s", made)
	}
}

func TestTheConsoleInABrowser(t *testing.T) {
	if testing.Short() {
		t.Skip("it starts a browser")
	}
	r := start(t, walked)
	r.await("GET /readyz", "ok")
	browse(t, func(b browser) {
		b.do("signing in", chromedp.Navigate(r.server.API().SignInLink()))
		b.find(".problems", "It has had no value yet")
		watchMessagesArrive(b, r)
		tryAPinnedStep(b)
		editAndReload(b, r)
		replayADeadLetter(b, r)
		exploreAndSetAPoint(b)
		switchAnActuator(b, r)
		mendWhatIsBroken(b)
	})
}

func mendWhatIsBroken(b browser) {
	erp := httptest.NewServer(http.NotFoundHandler())
	defer erp.Close()
	config := fmt.Sprintf(`console: {listen: "127.0.0.1:0"}
broker: {listen: ["mqtt://127.0.0.1:0"]}
connections: {spare: {url: "mqtt://%s", password: Xyzzy, username: me}}
triggers: {hot: {connection: local, topic: plant/#, service: erp}}
services: {erp: {http: {url: %q}}}
points: {meter: {http: {url: %[2]q}, every: 1h}}
`, erp.Listener.Addr(), erp.URL)
	r := serve(b.T, config)
	r.await("GET /readyz", "ok")
	r.publish("plant/oven", "1")
	r.publish("plant/kiln", "2")
	r.await("GET /metrics", `sluice_trigger_dead_letters{trigger="hot"} 2`)
	b.do("signing in", chromedp.Navigate(r.server.API().SignInLink()))
	b.find(".box.idle", "spare")
	b.find(".box.warn", "rejecting")
	b.find(".problems li", "Its latest call became a dead letter")
	b.find(".problems li", erp.URL+": the server answers 404")
	b.press("plant/#")
	b.find(".notice", "HTTP 404")

	// A search that is typed but not entered must not leave the purge at everything.
	b.press("Dead letters")
	b.write("text", "kiln")
	b.press("Purge all")
	b.find("h2", "with “kiln”")
	b.press("Purge")
	b.find(".toast", "Purged 1 dead letter")

	r.must(os.WriteFile(r.path, []byte(config+"\tnode: a\n"), 0o600))
	b.press("Edit")
	b.find(".lines > .bad", "node: a")
	b.find(".lines", "password: <hidden-")
}

func watchMessagesArrive(b browser, r running) {
	b.press("plant/#")
	b.find("main", "No message yet")
	r.publish("plant/oven", `{"temp": 5}`)
	b.find("tr", "held back by where")
	r.publish("plant/"+markup, `{"temp": "25", "note": "`+markup+`"}`)
	b.find("tr", "dead letter")
	b.showsAsText("tr")
}

func tryAPinnedStep(b browser) {
	b.press("Try it")
	b.write("payload", `{"temp": 7}`)
	b.press("Run")
	b.find("h2", "no call")
	b.click(`[aria-label="Pin celsius"]`)
	b.write("value", "99\r")
	b.find("h2", "1 call")
	b.find("pre", "pin: {celsius: 99}")
}

func editAndReload(b browser, r running) {
	b.press("Edit")
	b.find(".lines", "token: <hidden-")
	b.edit("value.temp", "numbr(value.temp)")
	b.find(".lines > .bad", "numbr")
	b.edit("numbr", "number")
	b.press("Add a trigger")
	b.write("name", "door")
	b.write("topic", "door/#")
	b.write("where", "value == 'open'\r")
	b.find(".lines", "door:")
	b.press("Review and save")
	b.find(".added", "number(value.temp)")
	b.press("Save and reload")
	b.find(".toast", "Saved")
	b.find("main:focus", "")
	r.await("GET /api/v1/triggers", `"topics":["door/#"]`)
	saved, err := os.ReadFile(r.path)
	if r.must(err); !strings.HasPrefix(string(saved), "# Kept.") || !strings.Contains(string(saved), "token: Xyzzy") {
		b.Errorf("the file has\n%s", saved)
	}
}

func replayADeadLetter(b browser, r running) {
	b.press("Dead letters")
	b.showsAsText("tr")
	b.press("Inspect")
	b.showsAsText("dialog pre")
	b.press("Replay")
	b.find("main", "There are no dead letters")
	r.await("GET /metrics", `sluice_calls_delivered_total{service="out",trigger="hot"} 1`)
}

func exploreAndSetAPoint(b browser) {
	b.press("Explorer")
	b.press("Listen")
	b.showsAsText(".tree strong")
	b.write("topic", "other/new")
	b.write("payload", "fresh")
	b.press("Publish")
	b.find(".tree code", "fresh")

	b.press("Points and topics")
	b.press("Set")
	b.write("value", markup+"\r")
	b.showsAsText("td")
}

func switchAnActuator(b browser, r running) {
	r.addUser("ann")
	b.press("Sign out")
	b.write("user", "ann")
	b.write("password", password+"\r")
	b.find("main", "There are no devices yet")
	if menu := b.evaluate(`document.querySelector("nav").innerText`); menu != "Devices" {
		b.Errorf("a user's menu has %q", menu)
	}
	b.press("Add a device")
	b.write("name", "fan")
	b.do("choosing the kind", chromedp.Focus(b.find("[name=kind]", "")), chromedp.KeyEvent("a"))
	b.press("Add")
	shown := func(label string) string {
		return b.evaluate("(" + string(b.find(".handed", label)) + `).querySelector("code").innerText`)
	}
	topic, report, broker := shown("Subscribe to"), shown("Report its state to"), shown("Broker")
	b.press("Close")

	commands := make(chan string, 1)
	board := paho.NewClient(paho.NewClientOptions().AddBroker(broker).SetUsername("ann").SetClientID("board"))
	await := func(token paho.Token) {
		testbed.Receive(b, "the broker", token.Done())
		r.must(token.Error())
	}
	await(board.Connect())
	defer board.Disconnect(0)
	await(board.Subscribe(topic, 1, func(_ paho.Client, m paho.Message) { commands <- string(m.Payload()) }))

	b.press("fan")
	b.click(`[role=switch][aria-checked=false]`)
	if got := testbed.Receive(b, "the command", commands); got != "m1=1" {
		b.Errorf("the board got %q", got)
	}
	b.find("tr", "delivered")
	await(board.Publish(report, 1, false, "m1=1"))
	b.find("tr", "confirmed")
	b.find(".chart", "")
	b.find(`[role=switch][aria-checked=true]`, "")
	await(board.Publish(report, 1, false, "m2=101325.5"))
	b.find(".chart .values", "101,326.5")

	// A command that no board has taken does not move the switch.
	await(board.Unsubscribe(topic))
	b.click(`[role=switch][aria-checked=true]`)
	b.find(".handed", "0: queued")
	b.find(`[role=switch][aria-checked=true]`, "")
}
