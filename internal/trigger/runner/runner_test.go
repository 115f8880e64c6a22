package runner_test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"sluice/internal/message"
	"sluice/internal/service"
	"sluice/internal/service/delivery"
	"sluice/internal/setting"
	"sluice/internal/storage/log"
	"sluice/internal/storage/sqlite"
	"sluice/internal/testing/testbed"
	"sluice/internal/trigger"
	"sluice/internal/trigger/runner"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// recorder is a service that keeps the values it gets, unless fail objects.
type recorder struct {
	mu     sync.Mutex
	values []string
	fail   func(value string) error
}

func (r *recorder) Close() error { return nil }

func (r *recorder) Deliver(_ context.Context, calls []message.Call) (report message.Report) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for ; report.Done < len(calls); report.Done++ {
		value := string(calls[report.Done].Value.Data)
		if r.fail != nil {
			if report.Err = r.fail(value); report.Err != nil {
				break
			}
		}
		r.values = append(r.values, value)
	}
	return report
}

func (r *recorder) got() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.values)
}

func (r *recorder) failWith(fail func(value string) error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.fail = fail
}

func down(string) error { return errors.New("down") }

// rig is one trigger on a real store, with the services a and b.
type rig struct {
	*testing.T
	*runner.Runner
	dir      string
	store    *sqlite.Store
	a, b     recorder
	services map[string]*delivery.Service
	backlog  runner.Backlog
	removed  bool
	stop     func()

	stragglers time.Duration
}

func newRig(t *testing.T) *rig {
	t.Parallel()
	r := &rig{T: t, dir: t.TempDir(), stop: func() {}, services: map[string]*delivery.Service{}}
	config := delivery.Config{Concurrency: 1, Timeout: time.Minute, Retry: delivery.Retry{Delay: time.Millisecond, MaxDelay: 5 * time.Millisecond}}
	for name, kind := range map[string]*recorder{"a": &r.a, "b": &r.b} {
		r.services[name] = delivery.NewService(name, config, service.Traits{}, kind, slog.New(slog.DiscardHandler))
	}
	r.reopen()
	t.Cleanup(func() {
		r.stop()
		check(t, r.store.Close())
	})
	return r
}

func (r *rig) reopen() {
	var err error
	if r.stop(); r.store != nil {
		check(r.T, r.store.Close())
	}
	r.store, err = sqlite.Open(r.Context(), r.dir)
	check(r.T, err)
	r.Runner, err = runner.Open(r.Context(), runner.Options{
		Trigger: "hot", Stream: "hot", Backend: r.store, Logger: slog.New(slog.DiscardHandler),
		FreeSpace: func() (int64, string) { return 1 << 40, "limits.disk" },
	})
	check(r.T, err)
}

func (r *rig) config(keys string) *trigger.Config {
	k := setting.NewChecker(r.dir)
	k.Declare("connection", "plant")
	k.Declare("service", "a", "b")
	c := new(trigger.Config)
	setting.Decode(setting.Parse("test.yaml", []byte("topic: t\n"+keys), k), c, k)
	c.Check(k)
	check(r.T, k.Err())
	return c
}

// run starts the trigger with these keys, or suspended if there are none.
func (r *rig) run(keys string) {
	r.stop()
	plan := runner.Plan{Services: r.services, Backlog: r.backlog, Last: r.removed, Removed: r.removed, Stragglers: r.stragglers}
	if keys != "" {
		plan.Config = r.config(keys)
	}
	r.SetBacklog(r.backlog)
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { _ = r.Runner.Run(ctx, plan) })
	r.stop = func() {
		cancel()
		running.Wait()
	}
}

func (r *rig) send(payloads ...string) {
	var b message.Batch
	for _, p := range payloads {
		b.Add(&message.Message{Topic: "t", Payload: []byte(p)})
	}
	ctx, cancel := context.WithTimeout(r.Context(), testbed.Patience)
	defer cancel()
	check(r.T, r.Journal().Append(ctx, &b))
}

func (r *rig) expect(to *recorder, want ...string) {
	r.Helper()
	testbed.Eventually(r, fmt.Sprint(len(want), " calls"), func() bool { return len(to.got()) >= len(want) })
	if got := to.got(); !slices.Equal(got, want) {
		r.Fatalf("got %.300q, want %.300q", got, want)
	}
}

// settled waits until nothing is left to do, checking all the while that the
// counts add up.
func (r *rig) settled() (s runner.Status) {
	r.Helper()
	testbed.Eventually(r, "the trigger to settle", func() bool {
		s = r.Status()
		pending := s.Backlog
		for name, d := range s.Services {
			if pending += d.Pending; d.Delivered+d.Pending+d.Dead+d.Discarded != d.Calls {
				r.Errorf("the counts of %s do not add up: %+v", name, d)
			}
		}
		return pending == 0
	})
	return s
}

func (r *rig) replay(to string) (runner.Replayed, error) {
	last, err := r.store.LastLetter(r.Context())
	check(r.T, err)
	return r.Replay(r.Context(), log.Query{Until: last}, to)
}

func noise(size int) string {
	var text strings.Builder
	for text.Len() < size {
		text.WriteString(rand.Text())
	}
	return text.String()
}

func TestEachServiceHasItsOwnPlaceAcrossARestart(t *testing.T) {
	r := newRig(t)
	const keys = "decode: integer\nwhere: value > 1\nmap: value * 10\nservice: [a, b]"
	r.b.failWith(down)
	r.run(keys)
	r.send("1", "2", "x", "3")
	r.expect(&r.a, "20", "30")

	r.reopen()
	r.b.failWith(nil)
	r.run(keys)
	r.send("4")
	r.expect(&r.b, "20", "30", "40")
	r.expect(&r.a, "20", "30", "40")
	if got, want := r.settled().Counts, (runner.Counts{Received: 5, Filtered: 1, Dead: 1, Calls: 3}); got != want {
		t.Errorf("counts are %+v, want %+v", got, want)
	}
}

func TestOpenBuffersSurviveRestartsAndTrimming(t *testing.T) {
	r := newRig(t)
	const keys = "decode: integer\nbuffer: {size: 100, forward: sum}\nservice: a"
	for i := range 199 {
		if i%40 == 0 {
			r.reopen()
			r.run(keys)
		}
		r.send("1")
	}
	if s := r.settled(); s.Buffered != 99 || len(r.OpenBuffers(5)) != 1 {
		t.Errorf("counts are %+v", s.Counts)
	}
	r.reopen()
	r.run(keys)
	r.send("2")
	r.expect(&r.a, "100", "101")
}

func TestABufferClosesWhileNoMessageComes(t *testing.T) {
	r := newRig(t)
	r.run("decode: integer\nbuffer: {wait: 30ms}\nservice: a")
	r.send("1", "2")
	r.expect(&r.a, "[1,2]")
}

func TestABacklogGivesTheBuffersOfLiveTraffic(t *testing.T) {
	r := newRig(t)
	r.run("")
	r.send("1", "2")
	time.Sleep(40 * time.Millisecond)
	r.send("3")
	if s := r.Status(); s.Backlog != 3 || len(r.a.got()) > 0 {
		t.Errorf("suspended, it has %+v", s.Counts)
	}
	r.run("decode: integer\nbuffer: {wait: 30ms}\nservice: a")
	r.expect(&r.a, "[1,2]", "[3]")
}

func TestALargeBatchIsCutIntoRecordsAndTrimmedAway(t *testing.T) {
	r := newRig(t)
	var want []string
	for range 600 {
		want = append(want, noise(10_000))
	}
	r.send(want...)
	r.run("decode: string\nservice: a")
	r.expect(&r.a, want...)
	r.send("last")
	outbox, err := r.store.Log(t.Context(), runner.Prefix("hot")+"outbox")
	check(t, err)
	testbed.Eventually(t, "the logs to be trimmed", func() bool { return r.Journal().Log().Extent().Bytes+outbox.Extent().Bytes < 1000 })
	if outbox.Extent().Next < 6 {
		t.Errorf("6 MB of calls went into %+v", outbox.Extent())
	}
}

func TestAFullBacklogWaitsAndSaysWhy(t *testing.T) {
	r := newRig(t)
	r.backlog.Disk = 50_000
	r.a.failWith(down)
	r.run("decode: string\nservice: a")
	var sent []string
	for r.Journal().Full() == nil {
		if sent = append(sent, noise(5000)); len(sent) > 50 {
			t.Fatal("the backlog does not fill")
		}
		r.send(sent[len(sent)-1])
		testbed.Eventually(t, "evaluation", func() bool { return r.Status().Backlog == 0 })
	}
	if s := r.Status(); !strings.Contains(s.Failure, "backlog.disk") {
		t.Errorf("the status is %v", s.Failure)
	}
	r.a.failWith(nil)
	r.send("after")
	r.expect(&r.a, append(sent, "after")...)
}

func TestDropOldestKeepsTheNewestAndCountsTheRest(t *testing.T) {
	for name, keys := range map[string]string{"calls": "decode: string\nservice: a", "messages": "", "dead letters": "decode: json\nservice: a"} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.backlog = runner.Backlog{Disk: 100_000, DropOldest: true}
			r.a.failWith(down)
			r.run(keys)
			var sent []string
			for range 100 {
				sent = append(sent, "x"+noise(5000))
				r.send(sent[len(sent)-1])
			}
			testbed.Eventually(t, "the backlog to shrink", func() bool { return r.Used() <= 130_000 })
			r.a.failWith(nil)
			r.run("decode: string\nservice: a")
			s, got := r.settled(), r.a.got()
			if kept := len(got) + int(s.Dead); kept < 5 || kept > 30 || kept+int(s.Discarded) != 100 || !slices.Equal(got, sent[100-len(got):]) {
				t.Errorf("%d delivered, with counts %+v", len(got), s.Counts)
			}
		})
	}
}

func TestReplayUsesTheMendedConfigAndOnlyTheServiceThatMissedIt(t *testing.T) {
	r := newRig(t)
	r.b.failWith(func(value string) error {
		if value == "2" {
			return message.Rejection(errors.New("HTTP 400"))
		}
		return nil
	})
	r.run("decode: number\nservice: [a, b]")
	r.send("1", "2", "3,5")
	if s := r.settled(); s.Services["b"].Dead != 1 {
		t.Fatalf("b has %+v", s.Services["b"])
	}
	r.run("")
	if _, err := r.replay(""); err == nil || !strings.Contains(err.Error(), "resume") {
		t.Errorf("a suspended trigger's replay gave %v", err)
	}

	r.run("decode: number\nmap: value * 10\nservice: [a, b]")
	if result, err := r.replay(""); err != nil || result != (runner.Replayed{Replayed: 1, Failed: 1}) {
		t.Fatalf("%+v, %v", result, err)
	}
	r.run("decode: number\ndecimal: ','\nservice: [a, b]")
	if result, err := r.replay(""); err != nil || result != (runner.Replayed{Replayed: 1}) {
		t.Fatalf("%+v, %v", result, err)
	}
	r.expect(&r.a, "1", "2", "3.5")
	r.expect(&r.b, "1", "20", "3.5")
	if s := r.settled(); s.Dead != 0 || s.Calls != 3 || s.Services["b"].Calls != 3 || s.Services["b"].Delivered != 3 {
		t.Errorf("counts are %+v and %+v", s.Counts, s.Services)
	}
}

func TestCallsForARemovedServiceBecomeDeadLetters(t *testing.T) {
	r := newRig(t)
	r.b.failWith(down)
	r.run("decode: string\nservice: b")
	r.send("p", "q")
	testbed.Eventually(t, "evaluation", func() bool { return r.Status().Calls == 2 })
	r.stop()
	delete(r.services, "b")
	r.run("decode: string\nservice: a")
	testbed.Eventually(t, "two dead letters", func() bool { return r.Status().Dead == 2 })
	if _, err := r.replay(""); err == nil || !strings.Contains(err.Error(), "--to") {
		t.Errorf("got %v", err)
	}
	_, err := r.replay("a")
	check(t, err)
	r.expect(&r.a, "p", "q")
}

func TestABufferThatAnEditClosesReachesEveryServiceOfAFullBacklog(t *testing.T) {
	r := newRig(t)
	r.a.failWith(down)
	r.b.failWith(func(string) error { return message.Rejection(errors.New("HTTP 400")) })
	r.run("decode: string\nbuffer: {size: 2, forward: last}\nservice: [a, b]")
	large := noise(600_000)
	r.send("x", large, "open")
	testbed.Eventually(t, "a dead letter", func() bool { return r.Status().Dead == 1 })
	r.reopen()
	r.b.failWith(nil)
	r.backlog.Disk = 1000
	r.run("decode: string\nservice: [a, b]")
	_, err := r.replay("")
	check(t, err)
	r.a.failWith(nil)
	r.expect(&r.a, large, "open")
}

func TestMessagesThatCauseNoCallShareCommits(t *testing.T) {
	r := newRig(t)
	const keys = "decode: integer\nbuffer: {size: 51, forward: sum}\nservice: a"
	r.run(keys)
	began := time.Now()
	for range 50 {
		r.send("1")
	}
	r.settled()
	outbox, err := r.store.Log(t.Context(), runner.Prefix("hot")+"outbox")
	check(t, err)
	if records, most := outbox.Extent().Next-1, 2+uint64(time.Since(began)/(250*time.Millisecond)); records > most {
		t.Errorf("%d records, want at most %d", records, most)
	}
	r.reopen()
	r.run(keys)
	r.send("1")
	r.expect(&r.a, "51")
}

func TestEvaluatedMessagesMakeNoBacklogDropCalls(t *testing.T) {
	r := newRig(t)
	r.backlog = runner.Backlog{Disk: 100_000, DropOldest: true}
	r.a.failWith(down)
	r.run("decode: integer\nservice: a")
	r.send("1")
	testbed.Eventually(t, "the call", func() bool { return r.Status().Calls == 1 })
	r.run("buffer: {size: 99, of: qos, forward: sum}\nservice: a")
	for i := range 20 {
		r.send(noise(30_000))
		testbed.Eventually(t, "the message to be evaluated", func() bool {
			open := r.OpenBuffers(1)
			return len(open) == 1 && open[0].Count == i+1
		})
	}
	r.a.failWith(nil)
	if s := r.settled(); s.Discarded > 0 || len(r.a.got()) != 1 {
		t.Errorf("%q delivered, with counts %+v", r.a.got(), s.Counts)
	}
}

func TestAnIdlePartitionLetsGoOfTheJournal(t *testing.T) {
	r := newRig(t)
	owner := r.Journal()
	var err error
	r.Runner, err = runner.Open(t.Context(), runner.Options{
		Trigger: "hot", Stream: "hot/1_of_2", Backend: r.store, Logger: r.Logger, FreeSpace: r.FreeSpace,
		Partition: &runner.Partition{Journal: owner.Log(), Of: 2},
	})
	check(t, err)
	r.run("service: a")
	for range 40 {
		check(t, owner.Append(t.Context(), &message.Batch{Session: []byte(noise(500))}))
	}
	testbed.Eventually(t, "the position to be committed", func() bool { return r.Position().Next > 20 })
}

func TestARemovedTriggerClosesItsBuffersAfterAWriteToItsJournal(t *testing.T) {
	r := newRig(t)
	r.send("1", "2", "4")
	_, endWrite := r.Journal().Seal(&message.Batch{})
	r.removed = true
	r.run("decode: integer\nbuffer: {size: 2, forward: sum}\nservice: a")
	r.expect(&r.a, "3")
	r.settled()
	endWrite(false)
	r.expect(&r.a, "3", "4")
}

func TestARemovedTriggerWaitsForStragglersBeforeItClosesItsBuffers(t *testing.T) {
	const sums = "decode: integer\nbuffer: {size: 9, forward: sum}\nmap: reason + string(value)\nservice: a"
	r := newRig(t)
	r.removed, r.stragglers = true, time.Hour
	r.run(sums)
	for _, payload := range []string{"1", "2"} {
		r.send(payload)
		r.settled()
	}
	r.stragglers = 50 * time.Millisecond
	r.run(sums)
	r.expect(&r.a, "edit3")
}
