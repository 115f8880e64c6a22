package api_test

import (
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"strings"

	"github.com/chromedp/chromedp"

	"sluice/internal/config"
	"sluice/internal/message"
	"sluice/internal/testing/testbed"
)

func seeLossesAndControlATrigger(b browser) {
	r := b.signIn(fmt.Sprintf(`console: {listen: "127.0.0.1:0"}
broker: {listen: ["mqtt://127.0.0.1:0"]}
triggers:
  hot: {topic: hot, decode: json, where: value.temp > 20, service: out}
  flood: {topic: flood, backlog: {disk: 1MiB, when_full: drop_oldest}, service: down}
services: {out: {log: {}}, down: {http: {url: "http://127.0.0.1:%d"}}}
`, testbed.FreePort(b.T)))
	r.publish("hot", `{"tmep": 1}`)
	b.hurry()
	b.find(".problems", "value.temp")
	together(b.T, 100, func(int) error {
		return r.server.Engine().Publish(b.Context(), config.Local, message.Publication{Topic: "hot", Payload: []byte(`{"temp": 1}`), QoS: 1})
	})
	b.hurry()
	b.lacks("value.temp")

	// The second click of a double click must not press the Resume that the first has put there.
	b.visit("#/overview/hot")
	b.press("Suspend")
	b.evaluate(fmt.Sprintf(`String((%s).dispatchEvent(new MouseEvent("click", {detail: 2, bubbles: true, cancelable: true})))`, b.find("button", "Resume")))
	b.press("Disable")
	b.find(".notice", "drops the rest")
	r.await("GET /api/v1/triggers", `"mode":"suspended"`)
	b.press("Disable")
	b.find(".facts", "not subscribed")

	testbed.Eventually(b.T, "a discarded call", func() bool {
		r.publish("flood", noise(200<<10))
		return r.server.Engine().Status().Triggers["flood"].Services["down"].Discarded > 0
	})
	r.expect(204, "POST /api/v1/triggers/flood/disable", "")
	b.press("Overview")
	b.hurry()
	b.find(".problems", "it has discarded")
	b.press("Dismiss")
	b.lacks("it has discarded")
}

func findATopicAmongThousands(b browser) {
	r := b.signIn(plant)
	together(b.T, 5200, func(i int) error {
		topic := fmt.Sprintf("site%d/line%d/meter_%d", i%10, i%7, i)
		return r.server.Engine().Publish(b.Context(), config.Local, message.Publication{Topic: topic, Payload: []byte("1"), QoS: 1, Retain: true})
	})
	r.publish("site9/zone/boiler_north", strings.Repeat("x", 6000)+"the end")
	r.publish("site9/zone/register", "\x00*")
	b.press("Explorer")
	b.press("Listen")
	b.find("h2", "5,202 topics")
	b.find(".tree [aria-expanded=false]", "site9")
	b.write("search", "boiler_n")
	b.press("boiler_north")
	b.find("pre", "the end")

	b.press("Overview")
	b.press("Explorer")
	b.find("pre", "the end")
	b.write("search", "register")
	b.press("hex 00 2a")
	b.find(".payload", "2 bytes")
	loseABroker(b)
}

// fitLongNames looks for anything that is off a phone's screen, or that hides the end of a name.
func fitLongNames(b browser) {
	long := strings.Repeat("packaging_hall_", 4)
	r := b.signIn(fmt.Sprintf(`console: {listen: "127.0.0.1:0"}
broker: {listen: ["mqtt://127.0.0.1:0"]}
triggers: {%[1]s1: {topic: %[1]s/#, decode: json, service: %[1]s2}}
services: {%[1]s2: {log: {}}}
points: {%[1]s3: {}}
topics: {%[1]s4: {topic: out/%[1]s, payload: {a: 1}, every: 1h}}
`, long))
	r.addUser(long + "5")
	r.expect(200, "POST /api/v1/devices", fmt.Sprintf(`{"name": "%[1]s6", "user": "%[1]s5", "kind": "actuator"}`, long))
	r.expect(204, "PUT /api/v1/points/"+long+"3", fmt.Sprintf(`{"value": "%[1]s%[1]s, the end"}`, long))
	r.publish(long+"/a", "no JSON")
	b.do("taking a phone", chromedp.EmulateViewport(375, 700))
	for page, text := range map[string]string{
		"overview": long + "2", "overview/" + long + "1": "no JSON", "dead": "no JSON", "points": long + "4",
		"devices": long + "6", "devices/" + long + "6": "How to connect",
	} {
		b.visit("#/" + page)
		b.until(fmt.Sprintf(`document.title.startsWith(%q) || !%v`, long, strings.Contains(page, "/")))
		b.find("main", text)
		misfit := b.evaluate(`[...document.querySelectorAll("main *:not(svg *, option, .line, select)")].find((e) => e.checkVisibility() &&
			(e.getBoundingClientRect().right > innerWidth || e.clientWidth > 0 && e.scrollWidth > e.clientWidth + 1 && !e.closest(".chart")))?.outerHTML.slice(0, 300) ?? ""`)
		if misfit != "" {
			b.Errorf("on %s, this does not fit: %s", page, misfit)
		}
	}
	b.visit("#/points")
	b.press("Show all")
	b.find("pre", "the end")
	b.press("Close")
	b.press("Details")
	b.find("pre", `{"a":1}`)
}

// noise gives text that does not compress.
func noise(size int) string {
	data := make([]byte, size*3/4)
	_, _ = rand.Read(data) // it never fails
	return base64.StdEncoding.EncodeToString(data)
}

func loseABroker(b browser) {
	m := testbed.StartMosquitto(b.T)
	b.signIn(fmt.Sprintf(`console: {listen: "127.0.0.1:0"}
connections: {plant: {url: %q}}
triggers: {hot: {topic: hot, service: out}}
services: {out: {log: {}}}
`, m.URL))
	m.Pub("-t", "oven", "-m", "warm", "-r")
	b.press("Explorer")
	b.press("Listen")
	b.find(".tree", "warm")
	m.Stop()
	b.find(".notice", "Nothing is heard now")
	m.Start()
	m.RestartEmpty()
	b.press("Overview")
	b.find(".problems", "has lost its session")
	b.lacks("All is well")
}
