package api_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"

	"github.com/chromedp/chromedp"
)

// rejecting starts a Sluice whose service erp rejects every call until accepts is set.
func rejecting(b browser, accepts *atomic.Bool) running {
	erp := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if !accepts.Load() {
			w.WriteHeader(http.StatusBadRequest)
		}
	}))
	b.Cleanup(erp.Close)
	return b.signIn(fmt.Sprintf(`console: {listen: "127.0.0.1:0"}
broker: {listen: ["mqtt://127.0.0.1:0"]}
triggers:
  orders: {topic: orders, service: erp}
  parts: {topic: parts, service: erp}
  gated: {topic: gated, decode: json, where: value > points.limit.value, service: [first, second]}
services: {erp: {http: {url: %q}}, first: {log: {}}, second: {log: {}}}
points: {limit: {}}
`, erp.URL))
}

func (r running) awaitLetters(trigger string, count int) {
	r.Helper()
	r.await("GET /metrics", fmt.Sprintf("sluice_trigger_dead_letters{trigger=%q} %d\n", trigger, count))
}

func purgeWhatWasCounted(b browser) {
	r := rejecting(b, new(atomic.Bool))
	r.publish("orders", "Bolt 1")
	r.awaitLetters("orders", 1)
	b.visit("#/dead?service=erp")
	b.find("tr", "Bolt 1")
	r.publish("orders", "nut")
	r.publish("orders", "bolt 2")
	b.find("tr", "bolt 2")

	b.write("text", "BOLT\r")
	b.lacks("nut")
	b.do("reloading", chromedp.Reload())
	b.press("Purge all that match")
	b.find("h2", "Purge 2 dead letters for service erp with “BOLT”?")
	r.publish("orders", "bolt 3")
	r.awaitLetters("orders", 4)
	b.press("Purge")
	b.find(".toast", "Purged 2 dead letters")
	b.lacks("bolt 2")
	b.find("tr", "bolt 3")

	b.visit("#/dead?trigger=nobody")
	b.find(".empty", `"nobody"`)
	b.lacks("Purge all")

	r.expect(200, "POST /api/v1/dead/purge", `{"all": true}`)
	b.press("Overview")
	b.hurry()
	b.find(".problems", "limit")
	b.lacks("dead letter")
	b.lacks("rejecting")
}

func replayAndReadTheReport(b browser) {
	var accepts atomic.Bool
	r := rejecting(b, &accepts)
	for _, topic := range []string{"orders", "orders", "parts"} {
		r.publish(topic, "1")
	}
	r.awaitLetters("orders", 2)
	r.awaitLetters("parts", 1)
	b.press("Dead letters")
	b.press("Replay all")
	b.find("h2", "Replay 3 dead letters?")
	b.press("Replay")
	b.find(".badge.bad", "3 failed again")
	b.lacks("3 delivered")

	accepts.Store(true)
	r.expect(204, "POST /api/v1/triggers/parts/suspend", "")
	b.press("Replay all")
	b.find("h2", "Replay 3")
	b.press("Replay")
	b.find(".badge.good", "2 delivered")
	b.find(".notice", "parts: it is not running")

	// A letter that failed before any call goes only to the service that is chosen.
	r.expect(204, "PUT /api/v1/points/limit", `{"value": "text"}`)
	r.publish("gated", "5")
	r.awaitLetters("gated", 1)
	r.expect(200, "POST /api/v1/dead/purge", `{"trigger": "parts"}`)
	b.choose("trigger", "gated")
	b.find("tr", "gated")
	b.press("Replay all")
	choices := b.evaluate(fmt.Sprintf(`[...(%s).options].map((o) => o.value).join()`, b.find("[name=to]", "")))
	if choices != ",first,second" {
		b.Errorf("a replay may go to %q", choices)
	}
}
