package api_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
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

// TestTheConsoleInABrowser runs every browser test, each in a tab of the same Chromium.
func TestTheConsoleInABrowser(t *testing.T) {
	if testing.Short() {
		t.Skip("it starts a browser")
	}
	t.Parallel()
	chromium := startChromium(t)
	for _, test := range []struct {
		name  string
		steps func(browser)
	}{
		{"a walk through the pages", walkThroughThePages},
		{"mending what is broken", mendWhatIsBroken},
		{"making a trigger", makeATriggerFromAMessage},
		{"history", changeATriggerAndReadItsHistory},
		{"completion and a conflict", completeAKeyAndMeetAConflict},
		{"a purge takes what it has counted", purgeWhatWasCounted},
		{"a replay says what came of it", replayAndReadTheReport},
		{"losses and controls", seeLossesAndControlATrigger},
		{"a topic among thousands", findATopicAmongThousands},
		{"a board connects with what its page shows", connectABoard},
		{"charts", readAChart},
		{"links and sessions expire", outliveALinkAndASession},
		{"a network cut", rideOutANetworkCut},
		{"long names on a phone", fitLongNames},
	} {
		t.Run(test.name, func(t *testing.T) { browse(t, chromium, test.steps) })
	}
}

func walkThroughThePages(b browser) {
	r := b.signIn(walked)
	b.find(".problems", "It has had no value yet")
	watchMessagesArrive(b, r)
	tryAPinnedStep(b)
	editAndReload(b, r)
	replayADeadLetter(b, r)
	exploreAndSetAPoint(b)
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
	b.hurry()
	b.find("tr", "filtered by where")
	r.publish("plant/"+markup, `{"temp": "25", "note": "`+markup+`"}`)
	b.hurry()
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
	b.edit("plant/#", "door/#")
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
