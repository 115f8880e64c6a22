package opcua_test

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"sluice/internal/plant/source"
	"sluice/internal/plant/source/opcua"
	"sluice/internal/setting"
	"sluice/internal/testing/testbed"
)

// checkServer loads the keys of a server.
func checkServer(dir, keys string) (*opcua.Server, *setting.Checker) {
	k, server := setting.NewChecker(dir), new(opcua.Server)
	setting.Decode(setting.Parse("sluice.yaml", []byte("{"+keys+"}"), k), server, k)
	server.Check(k)
	return server, k
}

// client is all that the source can do.
type client interface {
	source.Client
	source.Subscriber
	source.Writer
	source.Browser
}

func open(t *testing.T, dataDir, keys string, args ...any) client {
	t.Helper()
	server, k := checkServer(dataDir, fmt.Sprintf(keys, args...))
	must(t, k.Err())
	c := server.Open(&source.Environment{DataDir: dataDir, Logger: slog.New(slog.NewTextHandler(t.Output(), nil))})
	t.Cleanup(c.Close)
	return c.(client)
}

// addresses takes names in the press's namespace, or whole node ids.
func addresses(t *testing.T, names ...string) (all []source.Address) {
	t.Helper()
	k := setting.NewChecker("")
	k.Declare("server", "press")
	for _, name := range names {
		if !strings.Contains(name, "=") {
			name = "nsu=urn:press;s=" + name
		}
		address := &opcua.Address{Server: "press", Node: name}
		address.Check(k, nil)
		all = append(all, address)
	}
	must(t, k.Err())
	return all
}

func describe(s source.Sample) string {
	switch {
	case s.Err != nil:
		return "bad: " + s.Err.Error()
	case s.Uncertain != "":
		return fmt.Sprintf("%s stale: %s", s.Value.AppendJSON(nil), s.Uncertain)
	}
	return string(s.Value.AppendJSON(nil))
}

// read describes one node's sample, or the server's failure.
func read(t *testing.T, c client, name string) string {
	t.Helper()
	samples := make([]source.Sample, 1)
	err := c.Read(t.Context(), addresses(t, name), samples)
	if err != nil {
		return "down: " + err.Error()
	}
	return describe(samples[0])
}

// matches compares a value exactly, and looks for the words after "bad: " or "down: ".
func matches(got, want string) bool {
	kind, words, isProblem := strings.Cut(want, ": ")
	return got == want || (isProblem && strings.HasPrefix(got, kind+": ") && strings.Contains(got, words))
}

func expect(t *testing.T, what, got, want string) {
	t.Helper()
	if !matches(got, want) {
		t.Errorf("%s is %s, want %s", what, got, want)
	}
}

// watcher records what a subscription reports.
type watcher struct {
	names []string
	stop  func()

	mu      sync.Mutex
	history map[string][]string
	times   map[string]int64
	oldest  time.Duration
}

func watch(t *testing.T, c client, names ...string) *watcher {
	t.Helper()
	w := &watcher{names: names, history: map[string][]string{}, times: map[string]int64{}}
	ctx, cancel := context.WithCancel(context.Background())
	all := addresses(t, names...)
	var running sync.WaitGroup
	running.Go(func() { c.Subscribe(ctx, all, w) })
	w.stop = func() {
		cancel()
		running.Wait()
	}
	t.Cleanup(func() {
		w.stop()
		if t.Failed() {
			t.Logf("the subscription reported %q", w.history)
		}
	})
	return w
}

func (w *watcher) Update(changes []source.Change) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, change := range changes {
		name := w.names[change.Index]
		w.history[name], w.times[name] = append(w.history[name], describe(change.Sample)), change.Time
		w.oldest = max(w.oldest, change.Age)
	}
}

func (w *watcher) Health(err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, name := range w.names {
		if err != nil {
			w.history[name] = slices.Compact(append(w.history[name], "down: "+err.Error()))
		}
	}
}

// await waits until that is the latest of a node, and gives the values so far and the last one's time.
func (w *watcher) await(t *testing.T, name, want string) (values []string, time int64) {
	t.Helper()
	testbed.Eventually(t, name+" to be "+want, func() bool {
		w.mu.Lock()
		defer w.mu.Unlock()
		values, time = slices.Clone(w.history[name]), w.times[name]
		return len(values) > 0 && matches(values[len(values)-1], want)
	})
	return slices.DeleteFunc(values, func(v string) bool { return strings.HasPrefix(v, "down: ") }), time
}
