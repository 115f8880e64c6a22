package connection

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"sluice/internal/message"
	"sluice/internal/setting"
	"sluice/internal/sleep"
	"sluice/internal/storage/journal"
	"sluice/internal/storage/log"
	"sluice/internal/storage/sqlite"
	"sluice/internal/testing/testbed"
)

// These tests mostly wait, so more of them run at once than there are cores.
func TestMain(m *testing.M) {
	if err := flag.Set("test.parallel", "24"); err != nil {
		panic(err)
	}
	m.Run()
}

// bed is a real store, and the connections that a test runs on it in turn.
type bed struct {
	t     testing.TB
	store *sqlite.Store
	logs  lockedBuffer
	// full is the quota of every journal.
	full atomic.Bool
	// gate, if set, stands before every append, and may fail it.
	gate atomic.Pointer[func(name string) error]
}

type lockedBuffer struct {
	mu sync.Mutex
	b  bytes.Buffer
}

func (l *lockedBuffer) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.b.Write(p)
}

func (l *lockedBuffer) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.b.String()
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func newBed(t testing.TB) *bed {
	if t, ok := t.(*testing.T); ok {
		t.Parallel()
	}
	return newSerialBed(t)
}

func newSerialBed(t testing.TB) *bed {
	b := &bed{t: t, store: must(sqlite.Open(t.Context(), t.TempDir()))}
	t.Cleanup(func() {
		if err := b.store.Close(); err != nil {
			t.Error(err)
		}
		if t.Failed() {
			t.Log(b.logs.String())
		}
	})
	return b
}

func (b *bed) Full() error {
	if b.full.Load() {
		return errors.New("full")
	}
	return nil
}

type gatedLog struct {
	log.Log
	bed  *bed
	name string
}

func (g gatedLog) Append(ctx context.Context, e log.Entry) error {
	if gate := g.bed.gate.Load(); gate != nil {
		if err := (*gate)(g.name); err != nil {
			return err
		}
	}
	return g.Log.Append(ctx, e)
}

func (b *bed) log(name string) log.Log {
	return gatedLog{must(b.store.Log(context.Background(), name)), b, name}
}

// hold stops appends to one log. It gives a channel that says when one is
// waiting, and the function that lets them go on, or fail with its argument.
func (b *bed) hold(name string) (waiting <-chan struct{}, release func(error)) {
	arrived, open := make(chan struct{}, 1), make(chan struct{})
	var outcome error
	b.gate.Store(new(func(other string) error {
		if other != name {
			return nil
		}
		sleep.Wake(arrived)
		<-open
		return outcome
	}))
	var once sync.Once
	release = func(err error) {
		once.Do(func() {
			outcome = err
			close(open)
		})
	}
	b.t.Cleanup(func() { release(nil) })
	return arrived, release
}

// trigger opens a trigger's journal anew, as a restart does.
func (b *bed) trigger(name string, qos byte, filters ...string) journal.Subscription {
	j := must(journal.Open(context.Background(), b.log(name), b))
	return journal.Subscription{Trigger: name, Filters: filters, QoS: qos, Retained: "new", Journal: j}
}

func check(dir, yaml string) (*Config, error) {
	k, c := setting.NewChecker(dir), new(Config)
	setting.Decode(setting.Parse("sluice.yaml", []byte(yaml), k), c, k)
	c.Check(k)
	return c, k.Err()
}

func (b *bed) connection(yaml string, o Options) *Connection {
	o.Name, o.ClientID, o.Log = "plant", "edge", b.log("connection")
	o.Logger = slog.New(slog.NewTextHandler(&b.logs, nil))
	return New(must(check(b.t.TempDir(), yaml)), o)
}

// run starts a connection, and gives the function that stops it.
func (b *bed) run(yaml string, o Options, subs ...journal.Subscription) (*Connection, func()) {
	c := b.connection(yaml, o)
	c.Subscribe(subs)
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		if err := c.Run(ctx); err != nil {
			b.t.Error(err)
		}
	})
	stop := func() {
		cancel()
		running.Wait()
	}
	b.t.Cleanup(stop)
	return c, stop
}

func (b *bed) ready(subs ...journal.Subscription) {
	b.t.Helper()
	for _, sub := range subs {
		testbed.Eventually(b.t, sub.Trigger+" to be subscribed", func() bool {
			source := sub.Journal.Source()
			return source.Listening && source.Error == ""
		})
	}
}

func (b *bed) up(c *Connection) {
	b.t.Helper()
	testbed.Eventually(b.t, "the connection", func() bool {
		s := c.Status()
		return s.State && s.Connected == s.Sessions
	})
}

// fails waits until the connection's error has all of words.
func (b *bed) fails(c *Connection, words ...string) {
	b.t.Helper()
	var status Status
	defer func() {
		if b.t.Failed() {
			b.t.Logf("status: %+v", status)
		}
	}()
	testbed.Eventually(b.t, fmt.Sprintf("an error with %q", words), func() bool {
		status = c.Status()
		return !status.State && !slices.ContainsFunc(words, func(w string) bool { return !strings.Contains(status.Error, w) })
	})
}

func journaled(sub journal.Subscription) (all []message.Message) {
	l := sub.Journal.Log()
	for next := uint64(1); next < l.Extent().Next; {
		for _, record := range must(l.Read(context.Background(), next, 1<<20)) {
			sealed := must(message.Open(record.Data))
			for m := (message.Message{}); sealed.Next(&m); {
				all = append(all, m)
			}
			next = record.Seq + 1
		}
	}
	return all
}

func payloads(sub journal.Subscription) (all []string) {
	for _, m := range journaled(sub) {
		all = append(all, string(m.Payload))
	}
	return all
}

// has waits for the last of want, and then tests that the journal holds just those.
func (b *bed) has(sub journal.Subscription, want ...string) {
	b.t.Helper()
	testbed.Eventually(b.t, fmt.Sprintf("%q in %s", want[len(want)-1], sub.Trigger), func() bool {
		return slices.Contains(payloads(sub), want[len(want)-1])
	})
	equal(b.t, payloads(sub), want)
}

func equal[T comparable](t testing.TB, got, want []T) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Fatalf("got %d: %.600s\nwant %d: %.600s", len(got), fmt.Sprint(got), len(want), fmt.Sprint(want))
	}
}

func says(t testing.TB, text any, words ...string) {
	t.Helper()
	for _, word := range words {
		if !strings.Contains(fmt.Sprint(text), word) {
			t.Fatalf("%q does not say %q", fmt.Sprint(text), word)
		}
	}
}

func numbers(n int) (all []string) {
	for i := range n {
		all = append(all, fmt.Sprint(i))
	}
	return all
}

// calls makes a publication of each payload, with the ids of calls from 1 on.
func calls(topic string, qos byte, payloads ...string) (pubs []message.Publication) {
	for i, payload := range payloads {
		id := message.CallID{Stream: "out/t", Run: 7, N: uint64(i + 1)}
		pubs = append(pubs, message.Publication{Topic: topic, Payload: []byte(payload), QoS: qos, Call: id})
	}
	return pubs
}

func (b *bed) publishing(c *Connection, pubs []message.Publication) <-chan message.Report {
	report := make(chan message.Report, 1)
	go func() { report <- c.Publish(b.t.Context(), pubs) }()
	return report
}

func (b *bed) publish(c *Connection, pubs []message.Publication) message.Report {
	b.t.Helper()
	return testbed.Receive(b.t, "Publish", b.publishing(c, pubs))
}

func delivered(t testing.TB, report message.Report, n int) {
	t.Helper()
	if report.Done != n || report.Err != nil || len(report.Refused) > 0 {
		t.Fatalf("got %+v, want %d delivered", report, n)
	}
}

// eachVersion runs a test on MQTT 5 and 3.1.1. It gives the line for the config.
func eachVersion(t *testing.T, test func(t *testing.T, version string)) {
	t.Parallel()
	for _, version := range []string{"5", "3.1.1"} {
		t.Run(version, func(t *testing.T) { test(t, "\nversion: "+version) })
	}
}
