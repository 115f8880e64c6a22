package plant_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"sluice/internal/message"
	"sluice/internal/plant"
	"sluice/internal/plant/point"
	"sluice/internal/value"
)

// bench is a simulation that writes down publications and events.
type bench struct {
	*plant.Simulation
	t    *testing.T
	now  time.Time
	seen []string
}

func simulate(t *testing.T, src string, events ...string) *bench {
	t.Helper()
	t.Parallel()
	b := &bench{t: t, now: time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)}
	b.Simulation = plant.Simulate(&load(t, src).Plant, b.now, func(_ string, p message.Publication) {
		b.seen = append(b.seen, p.Topic+" "+string(p.Payload))
	})
	b.Listen(events, func(m *message.Message) { b.seen = append(b.seen, strings.TrimPrefix(m.Topic, "points.")) })
	b.Connect()
	return b
}

// set takes NAME=JSON pairs.
func (b *bench) set(pairs ...string) *bench {
	b.t.Helper()
	var values []point.Assignment
	for _, pair := range pairs {
		name, text, _ := strings.Cut(pair, "=")
		v, err := value.ParseJSON([]byte(text))
		if err != nil {
			b.t.Fatal(err)
		}
		values = append(values, point.Assignment{Name: name, Value: v})
	}
	if err := b.Set(values); err != nil {
		b.t.Fatal(err)
	}
	return b
}

func (b *bench) pass(d time.Duration) *bench {
	b.now = b.now.Add(d)
	b.Advance(b.now)
	return b
}

func (b *bench) want(seen ...string) {
	b.t.Helper()
	if !slices.Equal(b.seen, seen) {
		b.t.Errorf("\n got %q\nwant %q", b.seen, seen)
	}
	b.seen = nil
}

func TestDeadbandAndStaleness(t *testing.T) {
	b := simulate(t, `
points: {p: {deadband: 0.1, stale_after: 30s}}
topics: {a: {topic: a, payload: points.p, on: points.p.changed}}`)
	b.want(`a {"value":null,"quality":"bad"}`)
	b.set("p=0.3").want(`a {"value":0.3,"quality":"good"}`)
	b.set("p=0.35").set("p=0.4").want()
	if got := b.Reader().Point("p").Value.Float(); got != 0.4 {
		t.Errorf("within the deadband the value is %v, want 0.4", got)
	}
	b.set("p=0.41").want(`a {"value":0.41,"quality":"good"}`)
	b.pass(20 * time.Second).set("p=0.41").pass(29 * time.Second).want()
	b.pass(time.Second).want(`a {"value":0.41,"quality":"stale"}`)
	b.pass(time.Hour).set("p=0.41").want(`a {"value":0.41,"quality":"good"}`)
	b.set(`p="off"`).want(`a {"value":"off","quality":"good"}`)
}

func TestAttributeEvents(t *testing.T) {
	b := simulate(t, "points: {p: {stale_after: 1s}}", "points.p.changed", "points.p.changed",
		"points.p.value.changed", "points.p.quality.changed", "points.p.state.changed", "points.p.update_time.changed")
	b.set("p=1").want("p.changed", "p.value.changed", "p.quality.changed", "p.state.changed", "p.update_time.changed")
	b.set("p=1").want("p.update_time.changed")
	b.set("p=2").want("p.changed", "p.value.changed", "p.update_time.changed")
	b.pass(time.Second).want("p.changed", "p.quality.changed", "p.state.changed")
}

func TestEventBody(t *testing.T) {
	b := simulate(t, "points: {p: {unit: bar}}")
	b.set("p=1").pass(time.Second)
	b.Listen([]string{"points.p.changed"}, func(m *message.Message) { b.seen = append(b.seen, string(m.Payload)) })
	b.Connect()
	b.set("p=2").want(`{"name":"p","value":2,"previous":1,"quality":"good","state":true,"error":null,"unit":"bar",` +
		`"update_time":"2027-01-01T00:00:01Z","change_time":"2027-01-01T00:00:01Z"}`)
}

func TestComputedPointsNeverMixOldAndNew(t *testing.T) {
	b := simulate(t, `
points:
  sum: {compute: points.x.value + points.twice.value + points.y.value}
  twice: {compute: points.x.value * 2}
  x: {stale_after: 1m}
  y: {}
topics:
  a: {topic: a, text: "{{ points.sum.value ?? '-' }} {{ points.sum.quality }} {{ points.sum.error ?? '' }}", on: [points.sum.changed, points.x.changed], on_connect: false}`)
	b.set("x=1").want("a - bad points.y: it has had no value yet")
	b.set("x=2", "y=100").want("a 106 good ")
	b.set("x=3").want("a 109 good ")
	b.pass(time.Minute).want("a 109 stale points.x: no update for 1m0s")
	b.set(`x=true`)
	if r := b.Reader().Point("sum"); r.Quality != point.Bad || !strings.Contains(r.Error, "points.twice") || r.Value.Int() != 109 {
		t.Errorf("after an error in its input, sum is %v %s %q", r.Value, r.Quality, r.Error)
	}
}

func TestMinIntervalSendsTheLatest(t *testing.T) {
	b := simulate(t, `
points: {p: {}}
topics: {a: {topic: a, payload: points.p.value, on: points.p.changed, min_interval: 1s, on_connect: false}}`)
	b.set("p=1").set("p=2").set("p=3").want("a 1")
	b.pass(999 * time.Millisecond).want()
	b.pass(time.Millisecond).want("a 3")
	b.pass(time.Minute).want()
	b.set("p=4").want("a 4")
}

func TestSchedulesMixAndBirthComesLast(t *testing.T) {
	b := simulate(t, `
lifetime: {state_topic: state, online: up}
topics:
  a: {topic: a, every: 1m, cron: "30 1 * * * *", on: connections.main.connected}
  b: {topic: b, text: "{{ topics.a.type }} {{ topics.a.state }}", on: topics.a.published, on_connect: false}
  never: {topic: never}`)
	b.want("a ", "state up", "b MQTT Topic true")
	b.pass(89*time.Second).want("a ", "b MQTT Topic true")
	b.pass(time.Second).want("a ", "b MQTT Topic true")
}

func TestPipelineRunsItsTasksInOrder(t *testing.T) {
	b := simulate(t, `
points: {p: {modbus: {url: plc, holding: 0}}, at: {compute: now()}}
topics:
  a: {topic: a, payload: points.p.value, on_connect: false}
  b: {topic: b, payload: points.at.value, on_connect: false}
pipelines: {scan: {every: 10s, run: [points.at.read, topics.b.publish, points.p.read, topics.a.publish]}}`)
	b.set("p=7").pass(20*time.Second).want(`b "2027-01-01T00:00:10Z"`, "a 7", `b "2027-01-01T00:00:20Z"`, "a 7")
}

func TestSetIsAllOrNothing(t *testing.T) {
	b := simulate(t, "points: {p: {}, c: {compute: 1}}", "points.p.changed")
	for name, want := range map[string]string{"q": "no such point", "c": "computed"} {
		err := b.Set([]point.Assignment{{Name: "p", Value: value.Int(1)}, {Name: name, Value: value.Int(1)}})
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("setting %s: %v, want %q", name, err, want)
		}
	}
	b.want()
}
