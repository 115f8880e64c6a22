package api_test

import (
	"bufio"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"sluice/internal/api"
	"sluice/internal/app"
	"sluice/internal/config"
	"sluice/internal/testing/testbed"
)

const plant = `
console: {listen: "127.0.0.1:0"}
broker: {listen: ["mqtt://127.0.0.1:0"]}
triggers:
  a: {topic: a, decode: json, service: out}
  b: {topic: b, decode: json, service: out}
  c: {topic: c, decode: json, service: out}
services: {out: {log: {}}}
points: {count: {}}
`

type running struct {
	testing.TB
	server                    *app.App
	url, token, dataDir, path string
	// header is sent with each request, and so is the token unless it is empty.
	header http.Header
}

func start(t *testing.T, src string) running {
	t.Helper()
	t.Parallel()
	return serve(t, src)
}

func serve(t testing.TB, src string) running {
	t.Helper()
	r := running{TB: t, path: filepath.Join(t.TempDir(), "sluice.yaml")}
	r.must(os.WriteFile(r.path, []byte(src), 0o600))
	cfg, err := config.Load(r.path, config.Options{})
	r.must(err)
	s, err := app.Open(t.Context(), cfg, app.Options{Version: "test"})
	r.must(err)
	ended := make(chan error)
	go func() { ended <- s.Run(t.Context()) }()
	t.Cleanup(func() { r.must(<-ended) })
	r.server, r.url, r.dataDir = s, s.API().URL(), cfg.DataDir
	r.token, err = api.ReadToken(cfg.DataDir)
	r.must(err)
	return r
}

func (r running) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

// open sends a request such as "GET /healthz".
func (r running) open(request, body string) *http.Response {
	r.Helper()
	method, path, _ := strings.Cut(request, " ")
	req, err := http.NewRequestWithContext(r.Context(), method, r.url+path, strings.NewReader(body))
	r.must(err)
	maps.Copy(req.Header, r.header)
	if req.Host = r.header.Get("Host"); r.token != "" {
		req.Header.Set("Authorization", "Bearer "+r.token)
	}
	response, err := http.DefaultClient.Do(req)
	r.must(err)
	return response
}

func (r running) send(request, body string) (int, string) {
	r.Helper()
	response := r.open(request, body)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	r.must(err)
	return response.StatusCode, string(text)
}

func (r running) expect(code int, request, body string) string {
	r.Helper()
	got, text := r.send(request, body)
	if got != code {
		r.Fatalf("%s %s gives %d %s, want %d", request, body, got, text, code)
	}
	return text
}

// with gives a client that sends one more header.
func (r running) with(name, value string) running {
	header := http.Header{}
	maps.Copy(header, r.header)
	header.Set(name, value)
	r.header = header
	return r
}

// answer decodes the answer to a request that must succeed.
func answer[T any](r running, request, body string) (v T) {
	r.Helper()
	r.must(json.Unmarshal([]byte(r.expect(200, request, body)), &v))
	return v
}

func (r running) publish(topic, payload string) {
	r.Helper()
	r.expect(204, "POST /api/v1/connections/local/messages", asJSON(api.Message{Topic: topic, Payload: payload, QoS: 1, Retained: true}))
}

func asJSON(v any) string {
	text, _ := json.Marshal(v)
	return string(text)
}

func (r running) await(request, part string) {
	r.Helper()
	testbed.Eventually(r, part, func() bool {
		_, text := r.send(request, "")
		return strings.Contains(text, part)
	})
}

func TestNotReadyWhileATriggerIsNotSubscribed(t *testing.T) {
	r := start(t, fmt.Sprintf(`
console: {listen: "127.0.0.1:0"}
connections: {plant: {url: "mqtt://127.0.0.1:%d"}}
triggers: {a: {topic: a, service: out}}
services: {out: {log: {}}}
`, testbed.FreePort(t)))
	r.expect(200, "GET /healthz", "")
	r.expect(503, "GET /readyz", "")
	r.expect(204, "POST /api/v1/triggers/a/disable", "")
	r.expect(200, "GET /readyz", "")
}

func TestListingsArePaged(t *testing.T) {
	r := start(t, plant)
	for range 4 {
		r.expect(204, "POST /api/v1/connections/local/messages", `{"topic": "a", "payload": "/w==", "base64": true, "qos": 1}`)
	}
	r.await("GET /api/v1/dead", `"id":4`)
	for path, want := range map[string]string{"triggers": "[[a b] [c]]", "dead": "[[1 2] [3 4]]", "points": "[[count]]"} {
		var pages [][]any
		for after := ""; after != "" || pages == nil; {
			var page api.Page[struct{ Name, ID any }]
			r.must(json.Unmarshal([]byte(r.expect(200, "GET /api/v1/"+path+"?limit=2&after="+after, "")), &page))
			var keys []any
			for _, item := range page.Items {
				keys = append(keys, cmp.Or(item.Name, item.ID))
			}
			pages, after = append(pages, keys), page.Next
		}
		if got := fmt.Sprint(pages); got != want {
			t.Errorf("%s gives %s, want %s", path, got, want)
		}
	}
	r.await("GET /api/v1/dead/1", `"payload":"/w==","base64":true`)
}

func TestBadRequestsAreRefused(t *testing.T) {
	r := start(t, plant)
	r.expect(422, "POST /api/v1/dead/purge", "{}")
	r.expect(422, "POST /api/v1/dead/replay", `{"to": "out"}`)
	r.expect(422, "POST /api/v1/dead/purge", `{"all": true, "triger": "a"}`)
	r.expect(404, "POST /api/v1/dead/purge", `{"trigger": "z"}`)
	r.expect(422, "POST /api/v1/triggers/a/explode", "")
	r.expect(409, "POST /api/v1/triggers/a/forget", "")
	r.expect(404, "GET /api/v1/points/z", "")
	r.expect(422, "GET /api/v1/triggers?limit=1001", "")
	r.expect(422, "POST /api/v1/connections/local/messages", `{"topic": "a/+"}`)
	r.expect(422, "POST /api/v1/connections/local/messages", `{"topic": "a", "qos": 3}`)
	r.expect(404, "POST /api/v1/connections/z/messages", `{"topic": "a"}`)
	r.expect(422, "GET /api/v1/connections/local/messages?filter=a%2B", "")

	r.must(os.WriteFile(r.path, []byte(plant+"nod: a"), 0o600))
	if text := r.expect(422, "POST /api/v1/reload", ""); !strings.Contains(text, "sluice.yaml:10:1") {
		t.Errorf("got %s", text)
	}
	r.await("GET /metrics", "sluice_config_ok 0")
}

func TestPointsKeepEveryDigit(t *testing.T) {
	r := start(t, plant)
	r.expect(204, "PUT /api/v1/points/count", `{"value": 9007199254740993}`)
	r.await("GET /api/v1/points/count", `"value":9007199254740993,"quality":"good"`)
}

func TestMessagesAreStreamed(t *testing.T) {
	r := start(t, plant)
	r.expect(204, "POST /api/v1/connections/local/messages", `{"topic": "x/1", "payload": "old", "qos": 1, "retained": true}`)
	response := r.open("GET /api/v1/connections/local/messages?filter=x/%23", "")
	defer response.Body.Close()
	lines := bufio.NewScanner(response.Body)
	for _, want := range []string{`"payload":"old"`, `"payload":"two\nlines"`} {
		for lines.Scan() && lines.Text() == "" {
		}
		if !strings.Contains(lines.Text(), want) {
			t.Fatalf("got %q, want %s", lines.Text(), want)
		}
		r.expect(204, "POST /api/v1/connections/local/messages", `{"topic": "x/2", "payload": "two\nlines"}`)
	}
}

func TestASampledStreamBeatsAndKeepsALongPayloadWhole(t *testing.T) {
	r := start(t, plant)
	long := api.Message{Topic: "x", Payload: strings.Repeat("€", 2000), QoS: 1, Retained: true}
	r.expect(204, "POST /api/v1/connections/local/messages", asJSON(long))
	response := r.open("GET /api/v1/connections/local/messages?filter=x&sample=true", "")
	defer response.Body.Close()
	var whole, beaten bool
	for lines := bufio.NewScanner(response.Body); !whole || !beaten; {
		if !lines.Scan() {
			t.Fatal("the stream has ended")
		}
		beaten = beaten || lines.Text() == "event: skipped"
		whole = whole || strings.Contains(lines.Text(), `"payload":"`+long.Payload+`","qos"`)
	}
}

func TestABacklogHasAnAge(t *testing.T) {
	r := start(t, plant)
	r.expect(204, "POST /api/v1/triggers/a/suspend", "")
	r.await("GET /readyz", "ok")
	before := time.Now()
	r.publish("a", "1")
	after := time.Now()
	r.publish("a", "2")
	least := time.Since(after)
	_, text, _ := strings.Cut(r.expect(200, "GET /metrics", ""), `sluice_trigger_backlog_age_seconds{trigger="a"}`)
	var age float64
	if _, err := fmt.Sscan(text, &age); err != nil || age < least.Seconds() || age > time.Since(before).Seconds() {
		t.Errorf("got %v, %v; want at least %v", age, err, least)
	}
	r.expect(204, "POST /api/v1/triggers/a/resume", "")
	r.await("GET /metrics", `sluice_trigger_backlog_age_seconds{trigger="a"} 0`+"\n")
}

func TestMetricsCountAndAreDocumented(t *testing.T) {
	r := start(t, plant)
	r.expect(204, "POST /api/v1/connections/local/messages", `{"topic": "b", "payload": "1", "qos": 1}`)
	r.await("GET /metrics", `sluice_calls_delivered_total{service="out",trigger="b"} 1`)
	page, err := os.ReadFile("../../docs/api.md")
	r.must(err)
	parser := expfmt.NewTextParser(model.LegacyValidation)
	families, err := parser.TextToMetricFamilies(strings.NewReader(r.expect(200, "GET /metrics", "")))
	r.must(err)
	// Gatherers refuses a series that is there twice, or does not fit its family.
	checked, err := prometheus.Gatherers{prometheus.GathererFunc(func() ([]*dto.MetricFamily, error) {
		return slices.Collect(maps.Values(families)), nil
	})}.Gather()
	r.must(err)
	for _, family := range checked {
		if name := family.GetName(); strings.HasPrefix(name, "sluice_") && !strings.Contains(string(page), "`"+name+"`") {
			t.Errorf("docs/api.md lacks %s", name)
		}
	}
}
