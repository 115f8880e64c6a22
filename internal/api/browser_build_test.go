package api_test

import (
	"os"
	"strings"

	"github.com/chromedp/chromedp/kb"
)

const counted = `console: {listen: "127.0.0.1:0", edit: true}
broker: {listen: ["mqtt://127.0.0.1:0"]}
triggers:
  once:
    topic: doors/+ # every door
    decode: json
    dedupe: {by: value.badge, within: 1h}
    state: {by: topic, set: {seen: (state.seen ?? 0) + 1}}
    service: out
services:
  out: {log: {}}
  spare: {log: {}}
`

func (r running) wantInFile(parts ...string) {
	r.Helper()
	saved, err := os.ReadFile(r.path)
	r.must(err)
	for _, part := range parts {
		if !strings.Contains(string(saved), part) {
			r.Errorf("%q is not in\n%s", part, saved)
		}
	}
}

func makeATriggerFromAMessage(b browser) {
	r := b.signIn(counted)
	r.expect(204, "POST /api/v1/connections/local/messages", `{"topic": "oven", "payload": "{\"temp\": 30, \"fan\": {\"rpm\": 9}}", "qos": 1, "retained": true}`)
	b.press("Explorer")
	b.press("Listen")
	b.press("oven")
	b.press("Make a trigger")
	b.press("value.fan.rpm")
	b.find(".sample tr", `{"rpm":9}`)
	b.choose("stage", "where")
	b.write("where", "value.temp >")
	b.find(".preview .notice", "where: value.temp >")
	b.write("where", "value.temp > 20")
	b.choose("stage", "each")
	b.write("each", "[{temp: value.temp, rpm: 8}]")
	b.find(".preview .notice", "After each these messages have no value.fan.rpm")
	b.press("value.rpm")
	b.find(".sample tr", `{"rpm":null,"rpm_2":8}`)
	b.press("value.rpm")
	b.click(`[aria-label="Remove each"]`)
	b.find(".fields [aria-pressed=true]", "value.fan.rpm")
	b.choose("kind", "file")
	b.write("path", "oven.jsonl")
	b.find(".sample summary", "1 call")
	b.write("name", "hot_oven")
	b.press("Explorer")
	b.find("dialog h2", "Leave without saving?")
	b.press("Cancel")
	b.press("Review and save")
	b.find(".added", "service: hot_oven_out")
	b.find(".added", "only: hot_oven")
	b.press("Save and reload")
	b.find("h1", "enabled")
	r.wantInFile("  hot_oven:\n    topic: oven\n    decode: json\n    where: value.temp > 20\n    map:\n      rpm: value.fan.rpm\n", "path: oven.jsonl")

	b.visit("#/edit/trigger?name=hot_oven")
	b.press("value.temp")
	b.press("Review and save")
	b.find("dialog p", "change what the test expects")
	b.click("dialog .actions > button")
	b.find(".lines", "temp: value.temp")
}

func changeATriggerAndReadItsHistory(b browser) {
	r := b.signIn(counted)
	for _, badge := range []string{"7", "7", "8"} {
		r.publish("doors/north", `{"badge": `+badge+`}`)
	}
	r.await("GET /metrics", `sluice_trigger_calls_total{trigger="once"} 2`)
	b.visit("#/overview/once")
	b.find("tr", `{"seen":2}`)
	b.press("Search and replay")
	b.choose("outcome", "filtered")
	b.find(".place", "1 message,")
	b.click("td a")
	b.find("h1", "once:2")
	b.click(".heading .primary")
	b.find("h2", "no call")

	b.press("History")
	b.press("Replay…")
	b.choose("to", "spare")
	b.press("Preview")
	b.press("Send 2 calls")
	b.find(".facts", "2 of 2 calls")

	b.visit("#/edit/trigger?name=once")
	b.find(".sample", "doors/north")
	b.write("by", "topic")
	b.press("Review and save")
	b.find(".removed", `out {"badge":8}`)
	b.press("Cancel")
	b.press("Open in the editor")
	b.find(".lines", "dedupe: {by: topic, within: 1h}")
	b.find(".lines", "# every door")
	b.evaluate(`String(document.execCommand("undo"))`)
	b.find(".lines", "by: value.badge")
}

func completeAKeyAndMeetAConflict(b browser) {
	r := b.signIn(counted)
	b.press("Edit")
	b.edit("decode: json", "deco")
	b.find("[role=option]", "decode:")
	b.do("completing", keys(kb.Tab), keys("cb"))
	b.find("[role=option]", "cbor")
	r.must(os.WriteFile(r.path, []byte(counted+"  third: {log: {}}\n"), 0o600))
	b.do("completing", keys(kb.Tab))
	b.find(".added", "third")
	b.press("Add it to my draft")
	b.find(".lines", "third")
	b.press("Review and save")
	b.press("Save and reload")
	b.find(".toast", "Saved")
	r.wantInFile("decode: cbor\n", "third:")
}
