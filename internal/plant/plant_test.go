package plant_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"sluice/internal/expression"
	"sluice/internal/message"
	"sluice/internal/plant"
	"sluice/internal/plant/point"
	"sluice/internal/plant/topic"
	pointservice "sluice/internal/service/point"
	"sluice/internal/storage/journal"
	"sluice/internal/storage/log"
	"sluice/internal/storage/sqlite"
	"sluice/internal/testing/testbed"
	"sluice/internal/value"
)

func must[T any](v T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return v
	}
}

func openStore(t testing.TB) *sqlite.Store {
	s := must(sqlite.Open(t.Context(), t.TempDir()))(t)
	t.Cleanup(func() { _ = s.Close() })
	return s
}

// running is a plant on a real store.
type running struct {
	*plant.Plant
	*file
	t    testing.TB
	stop func()
}

// open gives what a start would find on disk now, as after a crash.
func open(t testing.TB, s *sqlite.Store, src string) *running {
	f := load(t, src)
	p := must(plant.Open(t.Context(), &f.Plant, plant.Options{Backend: s, ID: "test", Logger: slog.New(slog.DiscardHandler)}))(t)
	return &running{Plant: p, file: f, t: t}
}

func run(t testing.TB, s *sqlite.Store, src string) *running {
	r := open(t, s, src)
	ctx, cancel := context.WithCancel(context.Background())
	var done sync.WaitGroup
	done.Go(func() { _ = r.Run(ctx) })
	r.stop = func() { cancel(); done.Wait() }
	t.Cleanup(r.stop)
	return r
}

func (r *running) set(name string, n int) {
	r.t.Helper()
	if err := r.SetBy(r.t.Context(), "a test", name, value.Int(int64(n))); err != nil {
		r.t.Fatal(err)
	}
}

// show gives a point as "VALUE QUALITY ERROR".
func (r *running) show(name string) string {
	s := must(r.Get(name))(r.t)
	return fmt.Sprint(s.Value, " ", s.Quality, " ", s.Error)
}

func (r *running) await(name, prefix string) {
	r.t.Helper()
	last := ""
	defer func() {
		if !strings.HasPrefix(last, prefix) {
			r.t.Logf("point %s is %s", name, last)
		}
	}()
	testbed.Eventually(r.t, name+" to be "+prefix, func() bool { last = r.show(name); return strings.HasPrefix(last, prefix) })
}

// script is a broker whose answers the test gives.
type script struct {
	batches chan string
	reports chan message.Report
}

func newScript() *script { return &script{make(chan string), make(chan message.Report)} }

func (s *script) Publish(ctx context.Context, batch []message.Publication) message.Report {
	var all []string
	for _, p := range batch {
		all = append(all, p.Topic+"="+string(p.Payload))
	}
	select {
	case s.batches <- strings.Join(all, " "):
		select {
		case report := <-s.reports:
			return report
		case <-ctx.Done():
		}
	case <-ctx.Done():
	}
	return message.Report{Err: ctx.Err()}
}

func (s *script) expect(t testing.TB, want string) {
	t.Helper()
	if got := testbed.Receive(t, want, s.batches); got != want {
		t.Fatalf("published %q, want %q", got, want)
	}
}

func (s *script) take(t testing.TB, want string) {
	t.Helper()
	s.expect(t, want)
	s.reports <- message.Report{Done: strings.Count(want, "=")}
}

const twoTopics = `
lifetime: {state_topic: state}
points: {p: {}, q: {}}
topics:
  a: {topic: a, retain: true, payload: points.p.value, on: points.p.changed}
  b: {topic: b, retain: true, payload: points.q.value, on: points.q.changed}
`

func TestTopicStateFollowsTheBroker(t *testing.T) {
	t.Parallel()
	r, broker := run(t, openStore(t), twoTopics), newScript()
	state := func(name, want string) {
		t.Helper()
		testbed.Eventually(t, name+" to say "+want, func() bool {
			s := r.Status().Topics[name]
			return s.Error == want && s.State == (want == "")
		})
	}
	r.Describe("main", topic.Peer{Error: "refused"})
	state("a", "connection main: refused")
	r.set("p", 1)
	r.set("p", 2)
	r.Connect("main", broker, true, topic.Peer{})
	broker.expect(t, "a=2 b=null")
	broker.reports <- message.Report{Done: 2, Refused: []message.Refusal{{Index: 1, Err: errors.New("not authorized")}}}
	broker.take(t, "state=online")
	state("a", "")
	state("b", "not authorized")
	if s := r.Status().Topics; s["a"].Published != 1 || s["b"].Published != 0 {
		t.Errorf("published %d and %d, want 1 and 0", s["a"].Published, s["b"].Published)
	}

	// Changes are not merged while the connection is up.
	r.set("q", 1)
	broker.expect(t, "b=1")
	r.set("q", 2)
	r.set("q", 3)
	broker.reports <- message.Report{Done: 1}
	broker.expect(t, "b=2 b=3")
	state("b", "")

	// The answer to an old session does not let the birth overtake the topics.
	r.Connect("main", broker, false, topic.Peer{})
	r.set("q", 4)
	r.Connect("main", broker, true, topic.Peer{})
	broker.reports <- message.Report{Err: errors.New("lost")}
	broker.take(t, "b=4 a=2")
	broker.take(t, "state=online")
}

func TestTopicThatMakesTheBrokerHangUpIsLeftOut(t *testing.T) {
	t.Parallel()
	r, broker := run(t, openStore(t), twoTopics), newScript()
	for range 3 {
		r.Connect("main", broker, true, topic.Peer{})
		broker.expect(t, "a=null b=null")
		r.Connect("main", broker, false, topic.Peer{})
		broker.reports <- message.Report{Err: message.Fault(errors.New("hung up"))}
		testbed.Eventually(t, "the answer to be taken", r.Idle)
	}
	r.Connect("main", broker, true, topic.Peer{})
	broker.take(t, "b=null")
	broker.take(t, "state=online")
	if s := r.Status().Topics["a"]; s.State || s.Error != "hung up" {
		t.Errorf("a is %v, %q", s.State, s.Error)
	}
}

func TestStopSendsWhatMinIntervalHeldBack(t *testing.T) {
	t.Parallel()
	r, broker := run(t, openStore(t), "{points: {p: {}}, topics: {a: {topic: a, payload: points.p.value, on: points.p.changed, min_interval: 1h}}}"), newScript()
	r.Connect("main", broker, true, topic.Peer{})
	broker.take(t, "a=null")
	testbed.Eventually(t, "the answer to be taken", r.Idle)
	r.set("p", 1)
	go r.stop()
	broker.expect(t, "a=1")
}

func TestReloadRestartsOnlyWhatChanged(t *testing.T) {
	t.Parallel()
	r, broker := run(t, openStore(t), twoTopics), newScript()
	r.set("p", 1)
	r.set("q", 2)
	r.Connect("main", broker, true, topic.Peer{})
	broker.take(t, "a=1 b=2")
	broker.take(t, "state=online")
	before := r.Status().Topics["b"].UUID

	edited := strings.NewReplacer("topic: b", "topic: moved", "q: {}", "q: {unit: V}, sum: {compute: points.p.value + points.q.value}")
	r.Reload(&load(t, edited.Replace(twoTopics)).Plant)
	broker.take(t, "moved=2 b=")
	r.set("p", 5)
	broker.take(t, "a=5")
	if s := r.Status(); s.Points["q"].Unit != "V" || r.show("sum") != "7 good " || s.Topics["b"].UUID != before {
		t.Errorf("after the reload: %+v", s)
	}
}

func TestValuesSurviveACrashAsStale(t *testing.T) {
	t.Parallel()
	const points, rounds = 50, 40
	src := "points:\n  first: {}\n  double: {compute: points.first.value * 2}\n"
	for i := range points {
		src += fmt.Sprintf("  p%d: {}\n", i)
	}
	s := openStore(t)
	r, random, want := run(t, s, src), rand.New(rand.NewPCG(1, 2)), map[string]string{}
	r.set("first", 21)
	for round := range rounds {
		wait := r.Change(t.Context(), func(set func([]point.Assignment) error) {
			for range points {
				name, v := fmt.Sprint("p", random.IntN(points)), value.String(strings.Repeat(fmt.Sprint(round), 500))
				if want[name] = v.String(); set([]point.Assignment{{Name: name, Value: v}}) != nil {
					t.Error("refused")
				}
			}
		})
		if err := wait(t.Context()); err != nil {
			t.Fatal(err)
		}
	}
	values := must(s.Log(t.Context(), "points/values"))(t)
	testbed.Eventually(t, "old records to be trimmed", func() bool { return values.Extent().First > 1 })
	next := values.Extent().Next
	if r.set("first", 21); values.Extent().Next != next {
		t.Error("an unchanged value was written")
	}

	after := open(t, s, src)
	want["first"], want["double"] = "21", "42"
	for name, v := range want {
		if got := after.show(name); !strings.HasPrefix(got, v+" stale ") {
			t.Errorf("%s is %.40s", name, got)
		}
	}
}

type quota struct{ full atomic.Bool }

func (q *quota) Full() error {
	if q.full.Load() {
		return errors.New("full")
	}
	return nil
}

// calls makes what a trigger would hand to the service for these payloads.
func calls(t testing.TB, c *pointservice.Config, payloads ...string) []message.Call {
	all := make([]message.Call, len(payloads))
	for i, payload := range payloads {
		scope := expression.Scope{Value: must(value.ParseJSON([]byte(payload)))(t)}
		all[i].ID = message.CallID{Stream: "t", Run: 1, N: uint64(i + 1)}
		for _, placeholder := range c.Placeholders() {
			data, form, err := placeholder.AppendDatum(nil, &scope)
			all[i].Placeholders = append(all[i].Placeholders, message.Placeholder{Source: placeholder.Source(), Datum: message.Datum{Form: form, Data: must(data, err)(t)}})
		}
	}
	return all
}

func TestServiceSucceedsOnlyOnceEventsAreJournaled(t *testing.T) {
	t.Parallel()
	const src = `{points: {p1: {}, p2: {}}, service: {set: {"p{{ value.n }}": value.v}}}`
	s := openStore(t)
	r := run(t, s, src)
	var q quota
	q.full.Store(true)
	events := must(s.Log(t.Context(), "events"))(t)
	r.Subscribe([]journal.Subscription{{Trigger: "t", Filters: []string{"points.p1.changed"}, Journal: must(journal.Open(t.Context(), events, &q))(t)}})
	service := pointservice.New(r.Service, r.Plant)
	batch := calls(t, r.Service, `{"n":1,"v":10}`, `{"n":3,"v":0}`, `{"n":1,"v":11}`, `{"n":1}`, `{"n":2,"v":20}`)

	hurried, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	if report := service.Deliver(hurried, batch); report.Done != 0 || report.Err == nil {
		t.Fatalf("with a full journal: %+v", report)
	}
	if got := open(t, s, src).show("p1"); !strings.HasPrefix(got, "null bad") {
		t.Errorf("the value was saved before its events: %s", got)
	}
	q.full.Store(false)
	report := service.Deliver(t.Context(), batch)
	if report.Done != len(batch) || len(report.Refused) != 1 || !errors.Is(report.Refused[0].Err, point.ErrUnknown) {
		t.Fatalf("the retry: %+v", report)
	}
	if last := must(log.Last(t.Context(), events))(t); last.Total != 2 {
		t.Errorf("%d events are journaled, want 2", last.Total)
	}
	if after := open(t, s, src); !strings.HasPrefix(after.show("p1"), "11 ") || !strings.HasPrefix(after.show("p2"), "20 ") {
		t.Errorf("on disk: %s and %s", after.show("p1"), after.show("p2"))
	}
}

func TestConnectedEventHasNoErrorOfAnEarlierTry(t *testing.T) {
	t.Parallel()
	s := openStore(t)
	r, events := run(t, s, "{points: {p: {}}}"), must(s.Log(t.Context(), "events"))(t)
	r.Subscribe([]journal.Subscription{{Trigger: "t", Filters: []string{"connections.main.connected"}, Journal: must(journal.Open(t.Context(), events, new(quota)))(t)}})
	r.Connect("main", newScript(), true, topic.Peer{Error: "not connected yet"})
	testbed.Eventually(t, "the event", func() bool { return events.Extent().Total == 1 })
	if last := must(log.Last(t.Context(), events))(t); !strings.Contains(string(last.Data), `"state":true,"error":null`) {
		t.Errorf("got %q", last.Data)
	}
}

type counter struct{ taken atomic.Int64 }

func (c *counter) Publish(_ context.Context, batch []message.Publication) message.Report {
	c.taken.Add(int64(len(batch)))
	return message.Report{Done: len(batch)}
}

func TestStalledBrokerHoldsUpNoSetAndGetsTheLatestValue(t *testing.T) {
	t.Parallel()
	r, broker := run(t, openStore(t), "{points: {p: {}}, topics: {a: {topic: a, payload: points.p.value, on: points.p.changed}}}"), newScript()
	r.Connect("main", broker, true, topic.Peer{})
	broker.expect(t, "a=null")
	const queued, merged = 1 << 16, 1000
	r.Change(t.Context(), func(set func([]point.Assignment) error) {
		for i := range queued + merged {
			_ = set([]point.Assignment{{Name: "p", Value: value.Int(int64(i))}})
		}
	})
	r.set("p", -1)
	broker.reports <- message.Report{Done: 1}
	if got := strings.Count(testbed.Receive(t, "the full batch", broker.batches), "="); got != queued {
		t.Errorf("%d publications waited, want %d", got, queued)
	}
	broker.reports <- message.Report{Done: queued}
	broker.take(t, "a=-1")
	if got := r.Status().Topics["a"].Merged; got != merged {
		t.Errorf("merged %d, want %d", got, merged)
	}
}

func TestPublicationsLostWithTheConnectionCountAsMerged(t *testing.T) {
	t.Parallel()
	r, broker := run(t, openStore(t), "{points: {p: {}}, topics: {a: {topic: a, payload: points.p.value, on: points.p.changed}}}"), newScript()
	r.Connect("main", broker, true, topic.Peer{})
	broker.expect(t, "a=null")
	for i := range 3 {
		r.set("p", i)
	}
	r.Connect("main", broker, false, topic.Peer{})
	if got := r.Status().Topics["a"].Merged; got != 2 {
		t.Errorf("of three that waited, %d count as merged into the last", got)
	}
}

// BenchmarkChanges sets 10,000 points in turn, each with a topic, on a real disk.
func BenchmarkChanges(b *testing.B) {
	const points, batch = 10_000, 1000
	var declared, topics strings.Builder
	var payloads []string
	for i := range points {
		fmt.Fprintf(&declared, "  p%d: {}\n", i)
		fmt.Fprintf(&topics, "  p%d: {topic: out/p%[1]d, payload: points.p%[1]d.value, on: points.p%[1]d.changed, on_connect: false}\n", i)
	}
	for i := range 2 * points {
		payloads = append(payloads, fmt.Sprintf(`{"n":%d,"v":%d.5}`, i%points, i))
	}
	r := run(b, openStore(b), `service: {set: {"p{{ value.n }}": value.v}}`+"\npoints:\n"+declared.String()+"topics:\n"+topics.String())
	var broker counter
	r.Connect("main", &broker, true, topic.Peer{})
	service, all := pointservice.New(r.Service, r.Plant), calls(b, r.Service, payloads...)
	b.ReportAllocs()
	b.ResetTimer()
	for i := 0; i < b.N; i += batch {
		if report := service.Deliver(b.Context(), all[i%len(all):][:min(batch, b.N-i)]); report.Err != nil || report.Refused != nil {
			b.Fatalf("%+v", report)
		}
	}
	testbed.Eventually(b, "every change to be published", func() bool { return broker.taken.Load() == int64(b.N) })
}

func TestNoRetainedMessageOutlivesItsTopicAcrossAStop(t *testing.T) {
	t.Parallel()
	s, broker := openStore(t), newScript()
	const head = "lifetime: {state_topic: state}\npoints: {p: {}}\ntopics:\n"
	const kept = "  kept: {topic: kept, retain: true, text: k, every: 1h}\n"
	r := run(t, s, head+kept+`
  gone: {topic: gone, retain: true, text: g, every: 1h}
  broken: {topic: broken, retain: true, text: b, every: 1h}`)
	r.Connect("main", broker, true, topic.Peer{Address: "a"})
	broker.take(t, "kept=k gone=g broken=b")
	broker.take(t, "state=online")
	r.stop()

	r = run(t, s, head+kept+"  broken: {topic: broken, retain: true, text: b, every: 1h}")
	r.Connect("main", broker, true, topic.Peer{Address: "a"})
	broker.take(t, "kept=k broken=b gone=")
	broker.take(t, "state=online")
	r.stop()

	r = run(t, s, head+kept+`  broken: {topic: broken, retain: true, text: "{{ points.p.value }}", every: 1h}`)
	r.Connect("main", broker, true, topic.Peer{Address: "a"})
	broker.take(t, "kept=k broken=")
	broker.take(t, "state=online")
	r.stop()

	// Another broker's retained messages are not ours to delete.
	r = run(t, s, head+"  new: {topic: new, retain: true, text: n, every: 1h}")
	r.Connect("main", broker, true, topic.Peer{Address: "b"})
	broker.take(t, "new=n")
	broker.take(t, "state=online")
}
