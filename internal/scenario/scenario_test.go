package scenario_test

import (
	"encoding/json"
	"encoding/xml"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"sluice/internal/config"
	"sluice/internal/scenario"
)

const plant = `
broker: {listen: ["mqtt://127.0.0.1:1883"]}
triggers:
  averages:
    topic: $share/g/plant/+/telemetry
    decode: json
    buffer: {wait: 10s, by: topic, of: value.temp, forward: average}
    map: {topic: key, avg: value, n: count}
    service: archive
  lenses:
    topic: parts
    decode: string
    where:
      - clean: text | trim() | lower()
      - hit: clean contains "lens"
    map: '[value, MSG_CALL_LOT]'
    service: archive
  minutes:
    topic: timed
    decode: json
    time: value.ts
    buffer: {every: 1m, size: 5, forward: count}
    map: '[value, reason]'
    service: archive
  batches: {topic: batch, buffer: {size: 100, forward: last}, service: archive}
  fifths: {topic: fifth, buffer: {size: 9, early: {nth: 5, when: [{hit: text == "x"}]}}, service: archive}
  orders: {topic: orders, decode: json, service: [out, hook]}
  temps: {topic: temp, decode: number, service: store}
  heat: {on: [points.hot.changed], map: points.boiler.value, service: screen}
  off: {topic: parts, service: archive, enabled: false}
services:
  archive: {file: {path: out.jsonl}}
  screen: {log: {}}
  out: {mqtt: {topic: "out/{{ value.line }}"}}
  hook: {http: {url: "http://me:hunter2@127.0.0.1:1/{{ value.line }}", headers: {X-Key: "sesame{{ qos }}"}}}
  store: {point: {set: {boiler: value}}}
points:
  boiler: {}
  hot: {compute: points.boiler.value > 90}
topics:
  boiler: {topic: state/boiler, payload: {temp: points.boiler.value}, every: 1m}
`

func load(t *testing.T, yaml string) *config.Config {
	t.Helper()
	path := filepath.Join(t.TempDir(), "sluice.yaml")
	if err := os.WriteFile(path, []byte(yaml), 0o600); err != nil {
		t.Fatal(err)
	}
	cfg, err := config.Load(path, config.Options{})
	if err != nil {
		t.Fatal(err)
	}
	return cfg
}

func wantParts(t *testing.T, text string, parts ...string) {
	t.Helper()
	squeezed := strings.Join(strings.Fields(text), " ")
	for _, part := range parts {
		if !strings.Contains(squeezed, part) {
			t.Errorf("%q is not in:\n%s", part, text)
		}
	}
	if strings.Contains(text, "hunter2") || strings.Contains(text, "sesame") {
		t.Errorf("a secret is in:\n%s", text)
	}
}

func TestExamplesPassTheirTests(t *testing.T) {
	t.Parallel()
	paths, _ := filepath.Glob("../../examples/*.yaml")
	if len(paths) == 0 {
		t.Fatal("there are no examples")
	}
	for _, path := range paths {
		cfg, err := config.Load(path, config.Options{})
		if err != nil {
			t.Error(err)
			continue
		}
		var text strings.Builder
		report := scenario.Run(cfg)
		if report.WriteText(&text); len(report) == 0 || report.Failed() > 0 || strings.Contains(text.String(), "note:") || len(cfg.Warnings) > 0 {
			t.Errorf("%s:\n%s%v", path, &text, cfg.Warnings)
		}
	}
}

func TestSteps(t *testing.T) {
	t.Parallel()
	const reading = "publish: {topic: plant/a/telemetry, payload: {temp: 0.1}}; publish: {topic: plant/a/telemetry, payload: '{\"temp\": 0.2}'}; "
	for _, row := range []struct {
		name, steps string
		passes      bool
		says        []string
	}{
		{"time passes", reading + "expect_none: archive; advance: 10s; expect: {service: archive, value: {n: 2, avg: 0.15, topic: plant/a/telemetry}}; expect_none: archive", true, []string{"1 test passed"}},
		{"a difference", reading + "advance: 1m; expect: {service: archive, value: {avg: 0.16, n: '2', x: 1}}", false, []string{
			"sluice.yaml:", "step 4", "value.avg: want 0.16, got 0.15", `value.n: want "2", got 2`, "value.x: is missing", "value.topic: is not expected", "10s later", "1 of 1 test failed",
		}},
		{"too soon", reading + "expect: {service: archive}", false, []string{"there was none; averages still holds 2 messages"}},
		{"one too many", "publish: {topic: parts, payload: lens}; expect_none: [screen, archive]", false, []string{`had 1 call, starting with ["lens",null]`}},
		{"calls are in order", "publish: {topic: parts, payload: lens1}; publish: {topic: parts, payload: lens2}; expect: {service: archive, value: [lens2]}", false, []string{"has 2 items, want 1", `value[0]: want "lens2", got "lens1"`}},
		{"a pin", "pin: {clean: lens}; publish: {topic: parts, hex: '62 6F6C74', properties: {lot: '7'}}; expect: {service: archive, value: [bolt, '7']}; expect_none: archive", true, nil},
		{"a pin with a typo", "pin: {claen: lens}; expect_none: archive", false, []string{`did you mean "clean"?`}},
		{"a pasted time is not late", "publish: {topic: timed, payload: {ts: 1700000000}}; advance: 1m; expect: {service: archive, value: [1, clock]}", true, nil},
		{"nobody listens", "publish: {topic: prats}; expect_none: archive", true, []string{"no enabled trigger takes this message on prats"}},
		{"an unexpected letter", "publish: {topic: orders, payload: '{'}; expect_none: out", false, []string{"step 1: orders made 1 dead letter that no step expected", "expect: {dead: orders}` decode:"}},
		{"a letter explains another failure", "publish: {topic: orders, payload: '{'}; expect: {service: out}", false, []string{"step 2", "note: orders made 1 dead letter"}},
		{"a letter with another error", "publish: {topic: orders, payload: '{'}; expect: {dead: orders, error: map}", false, []string{"has another error"}},
		{"no letter", "expect: {dead: orders}", false, []string{"but there was none"}},
		{"a rejected template", "publish: {topic: orders, payload: {line: a/b}}; expect_none: out; expect: {dead: orders, error: 'service out: topic'}; expect: {service: hook}", true, nil},
		{"what is sent", `publish: {topic: orders, payload: '{"line": 4}'}; expect: {service: out, payload: '{"line": 4}', filled: {topic: out/4}}; expect: {service: hook, payload: {line: 4}}`, true, nil},
		{"another topic is filled in", "publish: {topic: orders, payload: {line: 4}}; expect: {service: out, filled: {topic: out/5}}", false, []string{`"out/4"`}},
		{"points, events and topics", "publish: {topic: temp, payload: 95}; expect: {service: screen, value: 95}; advance: 1m; expect: {topic: boiler, payload: {temp: 95}}; expect_none: boiler; set: {boiler: 20}; expect: {service: screen, value: 20}", true, nil},
		{"no publication matches", "set: {boiler: 1}; advance: 1m; expect: {topic: boiler, value: {temp: 2}}", false, []string{"none matches", "value.temp: want 2, got 1"}},
	} {
		t.Run(row.name, func(t *testing.T) {
			t.Parallel()
			report := scenario.Run(load(t, plant+"tests:\n- name: it\n  steps:\n  - "+strings.ReplaceAll(row.steps, "; ", "\n  - ")))
			var text strings.Builder
			if report.WriteText(&text); report[0].Passed != row.passes {
				t.Errorf("passed is %v:\n%s", report[0].Passed, &text)
			}
			wantParts(t, text.String(), row.says...)
		})
	}
}

func TestJUnitHasEachTestAndItsFailure(t *testing.T) {
	t.Parallel()
	report := scenario.Run(load(t, plant+`tests:
- {name: "<a> & b", steps: [{publish: {topic: parts, payload: lens}}, {expect: {service: archive}}]}
- {name: starts afresh, steps: [{expect: {service: archive}}]}`))
	var out strings.Builder
	if err := report.WriteJUnit(&out); err != nil {
		t.Fatal(err)
	}
	var got struct {
		Suite struct {
			Failures int `xml:"failures,attr"`
			Cases    []struct {
				Name    string `xml:"name,attr"`
				Failure string `xml:"failure"`
			} `xml:"testcase"`
		} `xml:"testsuite"`
	}
	err := xml.Unmarshal([]byte(out.String()), &got)
	if cases := got.Suite.Cases; err != nil || got.Suite.Failures != 1 || len(cases) != 2 || cases[0].Name != "<a> & b" || cases[0].Failure != "" || !strings.Contains(cases[1].Failure, "there was none") {
		t.Errorf("%v:\n%s", err, &out)
	}
}

func TestEval(t *testing.T) {
	t.Parallel()
	cfg := load(t, plant)
	for _, row := range []struct {
		name, trigger, topic, payload, pin string
		failed                             bool
		says                               []string
	}{
		{"each step", "lenses", "", " My LENS ", "", false, []string{`decode " My LENS "`, `where clean "my lens"`, "where hit true", `service archive [" My LENS ",null]`}},
		{"a pin", "lenses", "", "lens", "hit=false", false, []string{"where hit false (pinned)", "(filtered)"}},
		{"a wait", "averages", "", `{"temp":4}`, "", false, []string{"on plant/x/telemetry", "10s later", "buffer 4 (reason wait", `"avg":4`}},
		{"a size", "batches", "", "a\x1b", "", false, []string{`service archive bytes "a\x1b"`, "would wait for 100 messages"}},
		{"a chain for every fifth", "fifths", "", "x", "", false, []string{"buffer hit true", "reason early", "one message in 5"}},
		{"an old time", "minutes", "", `{"ts":1700000000}`, "", false, []string{`time "2023-11-14T22:13:20Z"`, `[1,"clock"]`}},
		{"another topic", "lenses", "else", "", "", false, []string{"does not listen to else"}},
		{"no JSON", "averages", "", "{", "", true, []string{"decode dead letter:"}},
		{"templates", "orders", "", `{"line":"a/b"}`, "", true, []string{"service out dead letter: topic:", "127.0.0.1:1/a%2Fb", "headers.X-Key …1…"}},
	} {
		t.Run(row.name, func(t *testing.T) {
			t.Parallel()
			given, _ := scenario.ParseGiven(strings.Fields(row.pin), nil, nil, nil)
			e, err := scenario.Eval(cfg, row.trigger, scenario.Input{Topic: row.topic, Payload: []byte(row.payload), Given: given, Now: time.Now()})
			if err != nil || e.Failed() != row.failed {
				t.Fatalf("%v: %+v", err, e)
			}
			var text strings.Builder
			e.WriteText(&text)
			wantParts(t, text.String(), row.says...)
			data, _ := json.Marshal(e)
			wantParts(t, string(data), `"stage":"decode"`)
		})
	}
	if _, err := scenario.Eval(cfg, "lense", scenario.Input{}); err == nil || !strings.Contains(err.Error(), `did you mean "lenses"?`) {
		t.Errorf("an unknown trigger gives %v", err)
	}
}

func TestEvalExpression(t *testing.T) {
	t.Parallel()
	for _, row := range []struct{ source, payload, want string }{
		{"value.t * 2", `{"t":4}`, "8"},
		{"upper(text) + levels[1]", "no json", `"NO JSONb"`},
		{"value.t", "no json", "decode: "},
		{"vlaue", "", "value"},
	} {
		v, err := scenario.EvalExpression(row.source, scenario.Input{Topic: "a/b", Payload: []byte(row.payload), Now: time.Now()})
		if err == nil && v.String() != row.want || err != nil && !strings.Contains(err.Error(), row.want) {
			t.Errorf("%s gives %v, %v", row.source, v, err)
		}
	}
}

func BenchmarkTestsOfALargeConfig(b *testing.B) {
	var triggers, tests strings.Builder
	for i := range 2000 {
		fmt.Fprintf(&triggers, "  t%d: {topic: plant/d%[1]d, service: out}\n", i)
		fmt.Fprintf(&tests, "  - {name: t%d, steps: [publish: {topic: plant/d%[1]d, payload: a}, expect: {service: out, payload: a}]}\n", i)
	}
	cfg, err := config.Parse("sluice.yaml", []byte("broker: {}\nservices: {out: {log: {}}}\ntriggers:\n"+triggers.String()+"tests:\n"+tests.String()), config.Options{})
	if err != nil {
		b.Fatal(err)
	}
	for b.Loop() {
		if failed := scenario.Run(cfg).Failed(); failed > 0 {
			b.Fatal(failed, "failed")
		}
	}
}
