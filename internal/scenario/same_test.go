package scenario_test

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"

	"sluice/internal/engine"
	"sluice/internal/message"
	"sluice/internal/service"
	"sluice/internal/testing/testbed"
	"sluice/internal/value"
)

var seeds = flag.Int("seeds", 6, "how many configs go through both run and test")

// recorder is a service that writes each call as the step of a test that expects it.
type recorder struct {
	name  string
	mu    sync.Mutex
	steps []string
}

func (r *recorder) Close() error { return nil }

func (r *recorder) Deliver(_ context.Context, calls []message.Call) message.Report {
	r.mu.Lock()
	defer r.mu.Unlock()
	for i := range calls {
		r.steps = append(r.steps, fmt.Sprintf("expect: {service: %s, value: %s}", r.name, calls[i].Value.Data))
	}
	return message.Report{Done: len(calls)}
}

// drawStages draws stages that take and give {n, k}. None depends on how fast time passes.
func drawStages(r *rand.Rand, readsPoints bool) string {
	// The messages' own times are an hour apart, so no timer is due while the test runs.
	const hourly = `state: {set: {hour: (state.hour ?? 0) + 1}}}, {time: 1600000000 + state.hour * 3600`
	stages := []string{
		`where: value.n % 5 != 0`,
		`each: "[value, {n: value.n + 1, k: value.k}]"`,
		`dedupe: {by: value.n, within: 1h}`,
		`state: {by: value.k, set: {sum: (state.sum ?? 0) + value.n}}}, {map: {n: state.sum, k: value.k}`,
		`buffer: {size: 2, by: value.k, of: value.n, forward: maximum}}, {map: {n: value, k: key}`,
		`watch: {by: value.k, raise: value.n % 7 > 4, clear: value.n % 7 < 2}}, {map: {n: message.n, k: key}`,
		hourly + `}, {watch: {by: value.k, raise: value.n % 7 > 2, for: 90m, repeat: 2h}}, {map: {n: message.n + repeats, k: key}`,
		hourly + ` + value.n % 2 * 5000}, {reorder: {within: 90m}`,
	}
	if readsPoints {
		stages = append(stages,
			`map: {n: value.n + (points.factor.value ?? 0), k: value.k}`,
			`map: {n: value.n + (points.twice.value ?? 0) % 9, k: value.k}`,
			`send: {to: add}`, `send: {to: add, when: value.k == 1}`,
			`send: {to: side, map: "[value.n, points.total.value, points.total.quality]"}`)
	}
	var drawn []string
	for range 1 + r.IntN(5) {
		drawn = append(drawn, "{"+stages[r.IntN(len(stages))]+"}")
	}
	return "[" + strings.Join(drawn, ", ") + "]"
}

func drawConfig(r *rand.Rand) string {
	return fmt.Sprintf(`
broker: {listen: ["mqtt://127.0.0.1:0"]}
points:
  factor: {}
  total: {}
  twice: {compute: points.total.value * 2}
  n: {deadband: %d}
  k: {}
triggers:
  first: {topic: in/+, qos: 2, decode: json, stages: %s, service: [first, hop, pair, add]}
  second: {topic: hop, qos: 2, decode: json, stages: %s, service: second}
  changes: {on: points.n.changed, map: "[value.value, value.previous, points.k.value]", service: changes}
services:
  add: {point: {set: {total: (points.total.value ?? 0) + value.n %% 10}}}
  pair: {point: {set: {n: value.n, k: value.k}}}
  hop: {mqtt: {topic: hop, qos: 2}}
  first: {go: {}}
  second: {go: {}}
  side: {go: {}}
  changes: {go: {}}
`, r.IntN(2)*5, drawStages(r, true), drawStages(r, false))
}

// TestRunAndTestMakeTheSameCalls turns what an engine does into a test, which must pass.
func TestRunAndTestMakeTheSameCalls(t *testing.T) {
	t.Parallel()
	for seed := range uint64(*seeds) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			r := rand.New(rand.NewPCG(seed, 0))
			yaml := drawConfig(r)
			steps := runEngine(t, r, yaml)
			if passed, text := report(t, yaml, strings.Join(steps, "; ")); !passed {
				t.Errorf("%s\n%s", yaml, text)
			}
		})
	}
}

// runEngine sends random messages and sets, partly into a backlog, and gives them and the calls as steps.
func runEngine(t *testing.T, r *rand.Rand, yaml string) (steps []string) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	recorders, services := []*recorder{{name: "first"}, {name: "second"}, {name: "side"}, {name: "changes"}}, map[string]service.Service{}
	for _, rec := range recorders {
		services[rec.name] = rec
	}
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	defer running.Wait()
	defer cancel()
	e, err := engine.New(ctx, load(t, yaml), engine.Options{Services: services})
	must(err)
	running.Go(func() { _ = e.Run(ctx) }) // an engine that has failed never becomes idle
	testbed.Eventually(t, "the engine to be ready", e.Ready)

	for range 40 {
		switch n := r.IntN(30); r.IntN(8) {
		case 0:
			must(e.Control(ctx, "first", []string{"suspend", "suspend", "resume"}[n%3]))
		case 1:
			name := []string{"factor", "total"}[n%2]
			must(e.SetPointBy(ctx, "a test", name, value.Int(int64(n))))
			steps = append(steps, fmt.Sprintf("set: {%s: %d}", name, n))
		default:
			payload := fmt.Sprintf(`{"n":%d,"k":%d}`, n, r.IntN(3))
			must(e.Publish(ctx, "local", message.Publication{Topic: "in/a", Payload: []byte(payload), QoS: 2}))
			steps = append(steps, "publish: {topic: in/a, payload: "+payload+"}")
		}
	}
	must(e.Control(ctx, "first", "resume"))
	awaitIdle(t, e)
	for _, rec := range recorders {
		rec.mu.Lock()
		steps = append(append(steps, rec.steps...), "expect_none: "+rec.name)
		rec.mu.Unlock()
	}
	return steps
}

// awaitIdle looks twice, since a status is not taken at one moment.
func awaitIdle(t *testing.T, e *engine.Engine) {
	var before uint64
	testbed.Eventually(t, "all work to be done", func() bool {
		var waiting, received uint64
		for _, trigger := range e.Status().Triggers {
			waiting, received = waiting+trigger.Backlog, received+trigger.Received
			for _, d := range trigger.Services {
				waiting += d.Pending
			}
		}
		idle := waiting == 0 && received == before
		before = received + waiting<<32
		return idle
	})
}
