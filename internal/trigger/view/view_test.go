package view_test

import (
	"path/filepath"
	"slices"
	"testing"
	"time"

	"sluice/internal/config"
	"sluice/internal/expression"
	"sluice/internal/message"
	"sluice/internal/plant/point"
	"sluice/internal/trigger"
	"sluice/internal/value"
)

func parse(t testing.TB, yaml string) (*config.Config, error) {
	return config.Parse(filepath.Join(t.TempDir(), "sluice.yaml"), []byte("broker: {}\n"+yaml), config.Options{})
}

// everyPoint gives the same value for all points and modules.
type everyPoint int64

func (n everyPoint) Point(string) expression.Reading {
	return expression.Reading{Value: value.Int(int64(n)), Quality: point.Good, UpdateTime: 1}
}

func (n everyPoint) Module(string, string) expression.Reading { return n.Point("") }

// rig is the first trigger of a config, and the values of its calls.
type rig struct {
	*trigger.Logic
	config *config.Config
	values []string
}

func newRig(t testing.TB, yaml string, live everyPoint) *rig {
	t.Helper()
	cfg, err := parse(t, yaml)
	if err != nil {
		t.Fatal(err)
	}
	c := &cfg.Triggers[0].Value
	o := cfg.LogicOptions(c)
	o.Stream, o.Points = "t", live
	r := &rig{Logic: trigger.NewLogic(c, o), config: cfg}
	r.at(0)
	return r
}

func (r *rig) Call(c *message.Call, _ []string) { r.values = append(r.values, string(c.Value.Data)) }
func (r *rig) Dead(_ *message.Call, err error)  { r.values = append(r.values, err.Error()) }

func (r *rig) at(d time.Duration) {
	now := int64(time.Hour + d)
	r.Advance(message.Stamp{Wall: now, Steady: now, Listening: now}, r)
}

// handle takes a message whose record has 1 for every point.
func (r *rig) handle() {
	r.ObservePoints(r.config.View(&r.config.Triggers[0].Value).Capture(everyPoint(1)))
	r.Handle(&message.Message{Topic: "a"}, r)
}

func (r *rig) expect(t *testing.T, want ...string) {
	t.Helper()
	if !slices.Equal(r.values, want) {
		t.Errorf("got %q, want %q", r.values, want)
	}
}

func TestATimerSeesTheRecordedPointsAfterARestart(t *testing.T) {
	const yaml = `
points: {p: {}}
triggers: {t: {topic: a, buffer: {wait: 10s}, map: "[points.p.value, devices.d.m1.value]", service: out}}
services: {out: {log: {}}}`
	before, after := newRig(t, yaml, 9), newRig(t, yaml, 9)
	before.handle()
	if err := after.Restore(before.AppendState(nil, true)); err != nil {
		t.Fatal(err)
	}
	after.at(time.Minute)
	after.expect(t, "[1,1]")
}

func TestARecordThatLacksAPointGetsItsPresentValue(t *testing.T) {
	r := newRig(t, "points: {p: {}}\ntriggers: {t: {topic: a, map: points.p.value, service: out}}\nservices: {out: {log: {}}}", 9)
	r.handle()
	r.ObservePoints(nil)
	r.Handle(&message.Message{Topic: "a"}, r)
	r.expect(t, "1", "9")
}

func TestAnOwnSetTurnsStaleByTheTriggersClock(t *testing.T) {
	r := newRig(t, `
points: {p: {stale_after: 10s}}
triggers: {t: {topic: a, map: "[points.p.value, points.p.quality]", service: add}}
services: {add: {point: {set: {p: points.p.value + 1}}}}`, 9)
	for _, d := range []time.Duration{0, 9 * time.Second, 20 * time.Second} {
		r.at(d)
		r.handle()
	}
	r.expect(t, `[1,"stale"]`, `[2,"good"]`, `[3,"stale"]`)
}

func TestASetThatIsRefusedIsNotApplied(t *testing.T) {
	r := newRig(t, `
points: {p: {}}
triggers: {t: {topic: a, map: points.p.value, service: add}}
services: {add: {point: {set: {p: points.p.value + 1, "none_{{ topic }}": 1}}}}`, 9)
	r.handle()
	r.handle()
	r.expect(t, "1", "1")
}

func TestABrokenConfigIsRefusedWithoutAPlan(t *testing.T) {
	for _, yaml := range []string{
		`points: {p: {}}
triggers: {t: {topic: a, buffer: {size: 2}, map: "points.q.value +", service: [add, web, none]}}
services: {add: {point: {set: {p: "1 +", "x{{": points.p.value}}}, web: {http: {url: "http://127.0.0.1:1/{{ 1 + }}"}}}`,
		`points: {p: {}, a: {compute: points.b.value + points.p.value}, b: {compute: points.a.value}, c: {compute: "1 +"}}
triggers: {t: {topic: a, map: points.a.value + points.c.value, service: add}}
services: {add: {point: {set: {p: value}}}}`,
	} {
		if _, err := parse(t, yaml); err == nil {
			t.Errorf("this is accepted:\n%s", yaml)
		}
	}
}

type discard struct{}

func (discard) Call(*message.Call, []string) {}
func (discard) Dead(*message.Call, error)    {}

func BenchmarkPoints(b *testing.B) {
	for name, service := range map[string]string{"read": "log: {}", "count": "point: {set: {p: points.p.value + 1}}"} {
		b.Run(name, func(b *testing.B) {
			r := newRig(b, "points: {p: {}}\ntriggers: {t: {topic: a, map: points.p.value, service: s}}\nservices: {s: {"+service+"}}", 1)
			recorded, m := r.config.View(&r.config.Triggers[0].Value).Capture(everyPoint(1)), &message.Message{Topic: "a"}
			b.ReportAllocs()
			for b.Loop() {
				r.ObservePoints(recorded)
				r.Handle(m, discard{})
			}
		})
	}
}
