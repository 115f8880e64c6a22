package scenario_test

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"sluice/internal/config"
	"sluice/internal/scenario"
)

const enriched = `
broker: {listen: ["mqtt://127.0.0.1:1883"]}
tables:
  limits: {sql: {url: "sqlite:none.db", query: SELECT * FROM limits}, key: id}
points: {shift: {}, total: {}, polled: {http: {url: "http://127.0.0.1:1/"}, every: 1h}}
triggers:
  parts:
    topic: plant/+
    decode: number
    state: {by: "levels[1]", set: {made: (state.made ?? 0) + value}}
    map: "[state.made, points.shift.value, tables.limits[levels[1]].max]"
    service: out
  count: {topic: burst, decode: json, each: value, service: add}
  any: {topic: set/+, decode: number, service: named}
  minutes: {topic: timed, decode: json, time: value.ts, buffer: {every: 1m, forward: count}, map: "[value, reason]", service: out}
  sorted: {topic: sorted, decode: json, time: value.ts, reorder: {within: 1m}, map: points.shift.value, service: out}
services:
  out: {log: {}}
  add: {point: {set: {total: (points.total.value ?? 0) + value}}}
  named: {point: {set: {"p{{ levels[1] }}": value}}}
topics:
  total: {topic: total, payload: {n: points.total.value}, on: points.total.changed}
`

// report runs one test, whose steps are parted by semicolons.
func report(t *testing.T, yaml, steps string) (passed bool, text string) {
	t.Helper()
	r := scenario.Run(load(t, yaml+"tests:\n- name: it\n  steps:\n  - "+strings.ReplaceAll(steps, "; ", "\n  - ")+"\n"))
	var b strings.Builder
	r.WriteText(&b)
	return r.Failed() == 0, b.String()
}

func TestWhatATestIsGiven(t *testing.T) {
	t.Parallel()
	const rows = "rows: {limits: [{id: 7, max: 90}]}; "
	const twoInAMinute = "publish: {topic: timed, payload: {ts: '2020-01-01T00:00:01Z'}}; advance: 30s; " +
		"publish: {topic: timed, payload: {ts: '2020-01-01T00:00:31Z'}}; advance: 1m; "
	for _, row := range []struct {
		name, steps string
		passes      bool
		says        string
	}{
		{"the state of one key", rows + "state: {trigger: parts, key: 7, set: {made: 10}}; set: {shift: B}; publish: {topic: plant/7, payload: 1}; " +
			"publish: {topic: plant/8, payload: 1}; expect: {service: out, value: [11, B, 90]}; expect: {service: out, value: [1, B, null]}", true, ""},
		{"the state of any key", rows + "state: {trigger: parts, set: {made: 10}}; publish: {topic: plant/8, payload: 1}; " +
			"publish: {topic: plant/8, payload: 1}; expect: {service: out, value: [11, null, null]}; expect: {service: out, value: [12, null, null]}", true, ""},
		{"an unknown variable", "state: {trigger: parts, set: {mad: 1}}; expect_none: out", false, `no state stage of the trigger sets "mad"`},
		{"a repeated key", "rows: {limits: [{id: 1}, {id: 1}]}; expect_none: out", false, "table limits: row 2 repeats the key"},
		{"no rows", "publish: {topic: plant/7, payload: 1}; expect_none: out", false, "give it rows with the step rows"},
		{"a burst of own sets", "publish: {topic: burst, payload: [1, 2, 3]}; expect: {topic: total, value: {n: 6}}", true, ""},
		{"a held message keeps its points", "set: {shift: A}; publish: {topic: sorted, payload: {ts: '2030-01-01T00:00:00Z'}}; set: {shift: B}; " +
			"advance: 1m; expect: {service: out, value: A}", true, ""},
		{"the same reset twice", "set: {total: 5}; publish: {topic: burst, payload: [1]}; set: {total: 5}; publish: {topic: burst, payload: [2]}; " +
			"expect: {topic: total, value: {n: 7}}", true, ""},
		{"a set that run refuses", "publish: {topic: set/olled, payload: 1}; expect: {dead: any, error: cannot be set}", true, ""},
		{"late messages are late", twoInAMinute + "expect: {service: out, value: [1, clock]}; expect: {service: out, value: [2, amended]}", true, ""},
		{"pasted messages are said to be taken as on time", twoInAMinute + "expect: {service: out, value: [2, clock]}", true, "write start: 2020-01-01T00:00:01Z"},
	} {
		t.Run(row.name, func(t *testing.T) {
			passed, text := report(t, enriched, row.steps)
			if passed != row.passes || row.says == "" && strings.Contains(text, "note:") {
				t.Errorf("the report is:\n%s", text)
			}
			wantParts(t, text, row.says)
		})
	}
}

func TestWhatEvalIsGivenGoesIntoItsTest(t *testing.T) {
	t.Parallel()
	given, err := scenario.ParseGiven(nil, []string{"made=41"}, []string{"shift=B"}, []string{`limits=[{"id":"x","max":90}]`})
	if err != nil {
		t.Fatal(err)
	}
	e, err := scenario.Eval(load(t, enriched), "parts", scenario.Input{Payload: []byte("1"), Given: given, Now: time.Now()})
	if err != nil {
		t.Fatal(err)
	}
	wantParts(t, e.Test, `value: [42,"B",90]`)
	if r := scenario.Run(load(t, enriched+"tests:\n"+e.Test)); r.Failed() > 0 {
		t.Errorf("%s\nfails: %+v", e.Test, r[0].Failure)
	}
}

func TestATableIsReadFromItsFile(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "limits.csv")
	if err := os.WriteFile(path, []byte("id,max\n7,80\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	yaml := strings.Replace(enriched, `sql: {url: "sqlite:none.db", query: SELECT * FROM limits}`, fmt.Sprintf("file: %q", path), 1)
	if passed, text := report(t, yaml, "publish: {topic: plant/7, payload: 1}; expect: {service: out, value: [1, null, 80]}"); !passed {
		t.Error(text)
	}
}

func TestATestCostsNoMoreInALargeConfig(t *testing.T) {
	const tests = 100
	allocations := func(triggers, tests int) int64 {
		var b strings.Builder
		b.WriteString("broker: {listen: ['mqtt://127.0.0.1:1883']}\nservices: {out: {log: {}}}\ntriggers:\n")
		for i := range triggers {
			fmt.Fprintf(&b, "  t%d: {topic: plant/+/%[1]d, service: out}\n", i)
		}
		b.WriteString("tests:\n" + strings.Repeat("- {name: it, steps: [publish: {topic: plant/a/0}, expect: {service: out}]}\n", tests))
		cfg := load(t, b.String())
		return countAllocations(t, cfg)
	}
	small, large := allocations(1, 1+tests)-allocations(1, 1), allocations(300, 1+tests)-allocations(300, 1)
	if large > small*3/2 {
		t.Errorf("%d tests take %d allocations with one trigger, and %d with 300", tests, small, large)
	}
}

func countAllocations(t *testing.T, cfg *config.Config) int64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	if scenario.Run(cfg).Failed() > 0 {
		t.Error("a test fails")
	}
	runtime.ReadMemStats(&after)
	return int64(after.Mallocs - before.Mallocs)
}

func TestCheckWarnsOfAJoinThroughAPoint(t *testing.T) {
	t.Parallel()
	const join = `
broker: {listen: ["mqtt://127.0.0.1:1883"]}
points: {order: {}, label: {compute: '"#" + points.order.value'}}
services: {out: {log: {}}, keep: {point: {set: {order: text}}}}
triggers:
  orders: {topic: mes/order, service: keep}
`
	for reader, warns := range map[string]bool{
		"{topic: plant/+, map: points.order.value, service: out}":           true,
		"{topic: plant/+, map: points.label.value, service: out}":           true,
		"{on: points.order.changed, map: points.label.value, service: out}": false,
	} {
		warnings := load(t, join+"  readings: "+reader).Warnings
		if len(warnings) > 0 != warns {
			t.Errorf("%s gives %v", reader, warnings)
		} else if warns {
			wantParts(t, warnings[0].Message, "trigger orders sets the point order", "topic: [mes/order, plant/+]", "read state.order")
		}
	}
}
