package api_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"sluice/internal/api"
	"sluice/internal/config"
	"sluice/internal/scenario"
)

const stages = `
console: {listen: "127.0.0.1:0"}
broker: {listen: ["mqtt://127.0.0.1:0"]}
triggers:
  hot:   {topic: hot, decode: json, where: [{celsius: value.temp}, {hit: celsius > 20}], service: out}
  sum:   {topic: sum, decode: json, buffer: {size: 2, wait: 1h, forward: sum}, service: out}
  full:  {topic: full, decode: json, buffer: {size: 2}, service: out}
  raw:   {topic: raw, service: out}
  text:  {topic: text, decode: string, map: {text: value, who: props.who}, service: out}
  other: {topic: hot, service: out}
  off:   {topic: hot, enabled: false, service: out}
  once:  {topic: once, where: "!retained", dedupe: {by: payload, within: 1h}, service: out}
  hooks: {topic: hooks, service: hook}
services:
  out: {log: {}}
  hook: {http: {url: "http://127.0.0.1:1/Xyzzy0123456789abcdefghi/{{ topic }}", headers: {X-Key: "Xyzzy {{ topic }}"}}}
`

func TestRecentMessagesSayWhatBecameOfThem(t *testing.T) {
	r := start(t, stages)
	r.await("GET /readyz", "ok")
	for _, m := range [][2]string{{"hot", `{"temp": 30}`}, {"hot", `{"temp": 3}`}, {"hot", "oops"}, {"sum", "1"}} {
		r.publish(m[0], m[1])
	}
	r.await("GET /api/v1/triggers/sum/recent", `"outcome":"buffered"`)
	r.await("GET /api/v1/triggers/hot/recent", "oops")
	var got []string
	for _, m := range answer[[]struct{ Outcome string }](r, "GET /api/v1/triggers/hot/recent", "") {
		got = append(got, m.Outcome)
	}
	if !slices.Equal(got, []string{"dead", "filtered", "called"}) {
		t.Errorf("got %v", got)
	}
}

func TestAVariableShowsAsItsName(t *testing.T) {
	t.Setenv("KEY", "XyzzyShort")
	erp := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		http.Error(w, "no such page: "+r.URL.Path, http.StatusBadRequest)
	}))
	defer erp.Close()
	r := serve(t, `console: {listen: "127.0.0.1:0", edit: true}
broker: {listen: ["mqtt://127.0.0.1:0"]}
triggers: {hot: {topic: hot, map: {key: '"is ${KEY}"'}, service: erp}}
services: {erp: {http: {url: "`+erp.URL+`/${KEY}/{{ topic }}"}}}
`)
	r.await("GET /readyz", "ok")
	r.publish("hot", "1")
	r.await("GET /api/v1/dead", "no such page")
	const try, trial = "POST /api/v1/triggers/hot/try", `{"message": {"topic": "hot"}}`
	text, editor := r.read("")
	text += "tests:\n" + answer[struct{ Test string }](r, try, trial).Test
	for _, got := range []string{
		r.expect(200, "GET /api/v1/history/message?id=hot:1", ""), r.expect(200, "GET /api/v1/dead/1", ""),
		r.expect(200, try, trial), editor.expect(200, "POST /api/v1/config/check", draft(text, `:"is `, `:"was `)),
	} {
		if strings.Contains(got, "Xyzzy") || !strings.Contains(got, "${KEY}") {
			t.Errorf("got %s", got)
		}
	}
	if got := r.expect(200, "GET /api/v1/status", ""); strings.Contains(got, "Xyzzy") || !strings.Contains(got, "no such page") {
		t.Errorf("got %s", got)
	}
	editor.expect(200, "PUT /api/v1/config", draft(text))
}

func TestNothingThatIsMadeFromASecretVariableShows(t *testing.T) {
	t.Setenv("SIGNING", "XyzzyIsLong")
	t.Setenv("API_KEY", "Xyzzy")
	t.Setenv("PIN", "73914")
	t.Setenv("FACTOR", "3")
	triggers := map[string]string{
		"short":     `map: {key: '"${API_KEY}"', n: 'value * ${FACTOR}'}, service: refuser`,
		"number":    `map: {pin: '${PIN}', n: 'value * ${FACTOR}'}, service: refuser`,
		"field":     `map: {key: 'upper("${SIGNING}")', n: 'value * ${FACTOR}'}, service: refuser`,
		"whole":     `map: '[lower("${SIGNING}")]', service: refuser`,
		"chain":     `where: [{key: 'upper("${SIGNING}")'}, {hit: key != ""}], service: refuser`,
		"failing":   `where: 'int(upper("${SIGNING}")) > value', service: refuser`,
		"inservice": `service: signer`,
	}
	refuser := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		http.Error(w, "no such page: "+r.URL.Path+" "+string(body), http.StatusBadRequest)
	}))
	defer refuser.Close()
	src := `console: {listen: "127.0.0.1:0"}
broker: {listen: ["mqtt://127.0.0.1:0"]}
services:
  refuser: {http: {url: "` + refuser.URL + `"}}
  signer: {http: {url: "` + refuser.URL + `/{{ upper('${SIGNING}') }}"}}
tests: [{name: wrong, steps: [{publish: {topic: a, payload: "7"}}, {expect: {service: refuser, value: 1}}]}]
triggers:
`
	for name, keys := range triggers {
		src += fmt.Sprintf("  %s: {topic: a, decode: json, %s}\n", name, keys)
	}
	r := serve(t, src)
	r.await("GET /readyz", "ok")
	r.publish("a", "7")
	r.await("GET /api/v1/dead", fmt.Sprintf(`"id":%d`, len(triggers)))
	shown := []string{r.expect(200, "GET /api/v1/config/check", ""), r.expect(200, "GET /api/v1/dead", ""), r.expect(200, "GET /api/v1/status", "")}
	for name := range triggers {
		tried := r.expect(200, "POST /api/v1/triggers/"+name+"/try", `{"message": {"topic": "a", "payload": "7"}}`)
		if strings.Contains(triggers[name], "FACTOR") && !strings.Contains(tried, `"n":21`) {
			t.Errorf("the other field is hidden too: %s", tried)
		}
		shown = append(shown, tried, r.expect(200, "GET /api/v1/history/message?id="+name+":1", ""))
	}
	for id := range len(triggers) {
		shown = append(shown, r.expect(200, fmt.Sprint("GET /api/v1/dead/", id+1), ""))
	}
	for _, text := range shown {
		if strings.Contains(strings.ToLower(text), "xyzzy") || strings.Contains(text, ":73914") || strings.Contains(text, "/* ") {
			t.Errorf("a secret is in %s", text)
		}
	}
}

func TestATrialIsCopiedAsATestThatPasses(t *testing.T) {
	r := start(t, stages)
	for _, c := range []struct {
		trigger string
		trial   api.Trial
		want    string
	}{
		{"hot", api.Trial{Message: api.Message{Payload: `{"temp": 30}`}}, `value: {"temp":30}`},
		{"hot", api.Trial{Message: api.Message{Payload: `{"temp": 3}`}}, "expect_none: [out]"},
		{"hot", api.Trial{Message: api.Message{Payload: `{"temp": 3}`}, Pins: []string{"celsius=99"}}, "expect: {service: out"},
		{"hot", api.Trial{Message: api.Message{Payload: "oops"}}, "dead: hot"},
		{"sum", api.Trial{Message: api.Message{Payload: "9007199254740993"}}, "advance: 1h"},
		{"full", api.Trial{Message: api.Message{Payload: "1"}}, "expect_none"},
		{"raw", api.Trial{Message: api.Message{Payload: "/wA=", Base64: true}}, "hex: 'ff00'"},
		{"text", api.Trial{Message: api.Message{Payload: "it's ${HOME} # \"x\"\n\ttwo 😀", Props: map[string]string{"who": "me"}}}, `"who":"me"`},
		{"off", api.Trial{}, "expect: {service: out"},
		{"once", api.Trial{Message: api.Message{Retained: true}}, "expect_none"},
		{"hooks", api.Trial{}, "service: hook"},
	} {
		request := fmt.Sprintf("POST /api/v1/triggers/%s/try", c.trigger)
		if text := r.expect(200, request, asJSON(c.trial)); strings.Contains(text, "Xyzzy") {
			t.Errorf("a secret is in %s", text)
		}
		entry := answer[struct{ Test string }](r, request, asJSON(c.trial)).Test
		cfg, err := config.Parse(r.path, []byte(stages+"tests:\n"+entry), config.Options{})
		if err != nil {
			t.Fatalf("%s%v", entry, err)
		}
		if report := scenario.Run(cfg); len(report) != 1 || report.Failed() > 0 || !strings.Contains(entry, c.want) {
			t.Errorf("%s%s", entry, asJSON(report))
		}
	}
	r.await("GET /metrics", `sluice_trigger_calls_total{trigger="hot"} 0`)
	r.expect(422, "POST /api/v1/triggers/hot/try", `{"message": {"topic": ""}, "pins": ["nothing=1"]}`)
}

func TestARecordedMessageIsTriedWithTheStateThatItMet(t *testing.T) {
	r := start(t, stages)
	r.await("GET /readyz", "ok")
	for _, payload := range []string{"a", "a", "b"} {
		r.publish("once", payload)
	}
	r.await("GET /metrics", `sluice_trigger_calls_total{trigger="once"} 2`)
	var calls []int
	for _, m := range answer[api.HistoryPage](r, "GET /api/v1/history?trigger=once", "").Items {
		calls = append(calls, answer[struct{ Calls int }](r, "POST /api/v1/triggers/once/try", asJSON(api.Trial{ID: m.ID, Message: m.Message})).Calls)
	}
	if !slices.Equal(calls, []int{1, 0, 1}) {
		t.Errorf("the trials make %v calls", calls)
	}
	r.expect(422, "POST /api/v1/triggers/once/try", `{"id": "once:9", "message": {"topic": "once"}}`)
}

func TestARecordedMessageIsTriedWithThePointsThatItMet(t *testing.T) {
	r := start(t, `console: {listen: "127.0.0.1:0"}
broker: {listen: ["mqtt://127.0.0.1:0"]}
triggers: {gate: {topic: gate, where: points.mode.value == "on", service: out}}
services: {out: {log: {}}}
points: {mode: {}}
`)
	r.await("GET /readyz", "ok")
	for _, mode := range []string{"on", "off"} {
		r.must(r.open("PUT /api/v1/points/mode", `{"value": "`+mode+`"}`).Body.Close())
		r.publish("gate", "1")
	}
	r.await("GET /api/v1/history?trigger=gate", `"filtered"`)
	for id, want := range map[string]int{"gate:1": 1, "gate:2": 0} {
		trial := api.Trial{ID: id, Message: api.Message{Topic: "gate", Payload: "1"}}
		if got := answer[struct{ Calls int }](r, "POST /api/v1/triggers/gate/try", asJSON(trial)).Calls; got != want {
			t.Errorf("%s makes %d calls", id, got)
		}
	}
}
