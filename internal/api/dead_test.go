package api_test

import (
	"fmt"
	"strings"
	"testing"

	"sluice/internal/api"
	"sluice/internal/device"
	"sluice/internal/engine"
	"sluice/internal/trigger/runner"
)

func TestAReplayGoesOnlyToTheChosenService(t *testing.T) {
	r := start(t, `
console: {listen: "127.0.0.1:0"}
broker: {listen: ["mqtt://127.0.0.1:0"]}
triggers: {gated: {topic: gated, decode: json, where: value > number(points.limit.value), service: [first, second]}}
services: {first: {log: {}}, second: {log: {}}}
points: {limit: {type: string}}
`)
	r.await("GET /readyz", "ok")
	r.expect(204, "PUT /api/v1/points/limit", `{"value": "none"}`)
	r.publish("gated", "5")
	r.awaitLetters("gated", 1)
	r.expect(204, "PUT /api/v1/points/limit", `{"value": "1"}`)
	got := answer[api.Replayed](r, "POST /api/v1/dead/replay", `{"all": true, "to": "second", "wait": true}`).Outcomes
	if len(got) != 1 || got[0] != (runner.Outcome{Trigger: "gated", Service: "second", Delivered: 1}) {
		t.Errorf("got %+v", got)
	}
}

func TestASearchReadsThePayloadAndNothingElseThatIsStored(t *testing.T) {
	r := start(t, plant)
	r.await("GET /readyz", "ok")
	r.publish("a", "\x00 Öltank Bolt")
	r.publish("a", "nut")
	r.awaitLetters("a", 2)
	for text, want := range map[string]int64{"bOLT": 1, "öLTANK": 1, "\x03nut": 0, "washer": 0} {
		got := answer[engine.LetterCount](r, "POST /api/v1/dead/count", asJSON(api.Selection{Text: text}))
		if got.Count != want {
			t.Errorf("%q finds %d, want %d", text, got.Count, want)
		}
	}
}

func TestABoardsTextIsNoFormulaInACSVFile(t *testing.T) {
	r := start(t, site)
	r.addUser("ann")
	a := answer[device.Access](r, "POST /api/v1/devices", `{"name": "probe", "user": "ann", "kind": "sensor"}`)
	for _, value := range []string{"-5", "@SUM(A1)"} {
		r.fetch(fmt.Sprintf("%s/write/%s?m1=%s", a.Addresses[0], a.Key, value))
	}
	rows := r.expect(200, "GET /api/v1/devices/probe/readings.csv", "")
	if !strings.Contains(rows, ",-5\n") || !strings.Contains(rows, ",'@SUM(A1)\n") {
		t.Errorf("got\n%s", rows)
	}
}
