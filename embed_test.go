package sluice_test

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"sluice"
	"sluice/internal/testing/testbed"
)

// embedded is an engine whose config is in memory, with a service named mine.
type embedded struct {
	*testing.T
	*sluice.Engine
	dir    string
	values chan string
}

func embed(t *testing.T, dir, text string) embedded {
	t.Helper()
	e := embedded{T: t, dir: dir, values: make(chan string, 100)}
	mine := func(_ context.Context, c sluice.Call) error {
		e.values <- string(c.Value)
		return nil
	}
	var err error
	e.Engine, err = sluice.Open(t.Context(), e.parse(text), sluice.Options{
		Services: map[string]sluice.Func{"mine": mine}, Logger: slog.New(slog.DiscardHandler),
	})
	e.must(err)
	t.Cleanup(func() { e.must(e.Close()) })
	return e
}

func (e embedded) must(err error) {
	e.Helper()
	if err != nil {
		e.Fatal(err)
	}
}

func (e embedded) parse(text string) *sluice.Config {
	e.Helper()
	cfg, err := sluice.Parse(filepath.Join(e.dir, "sluice.yaml"), []byte(text))
	e.must(err)
	return cfg
}

// run starts the engine, and gives the result of Run.
func (e embedded) run() <-chan error {
	ended := make(chan error, 1)
	go func() { ended <- e.Engine.Run(context.Background()) }()
	return ended
}

func (e embedded) expect(payload, want string) {
	e.Helper()
	e.must(e.Publish(e.Context(), "local", "a", []byte(payload)))
	if got := testbed.Receive(e, "a call", e.values); got != want {
		e.Errorf("%s gives %s, want %s", payload, got, want)
	}
}

func times(factor int) string {
	return fmt.Sprintf(`
broker: {listen: ["mqtt://127.0.0.1:0"]}
triggers: {all: {topic: a, decode: json, map: value * %d, service: mine}}
services: {mine: {go: {}}}
`, factor)
}

func TestCloseReleasesTheDataDirectoryWhetherOrNotTheEngineRan(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	idle := embed(t, dir, times(1)+`console: {listen: "127.0.0.1:0"}`)
	address := filepath.Join(dir, "sluice-data", "console.json")
	_, err := os.Stat(address)
	idle.must(err)
	idle.must(idle.Close())
	if idle.Ready() || idle.WaitReady(t.Context()) == nil || idle.Engine.Run(t.Context()) == nil {
		t.Error("a closed engine is ready, or runs")
	}

	busy := embed(t, dir, times(1))
	ended := busy.run()
	busy.must(busy.WaitReady(t.Context()))
	if _, err := os.Stat(address); err == nil {
		t.Error("a console is served, which the config does not ask for")
	}
	busy.must(busy.Close())
	embed(t, dir, times(1))
	busy.must(testbed.Receive(t, "the end of Run", ended))
}

func TestAConfigIsReloadedFromMemory(t *testing.T) {
	t.Parallel()
	e := embed(t, t.TempDir(), times(2))
	e.run()
	e.must(e.WaitReady(t.Context()))
	e.must(os.WriteFile(filepath.Join(e.dir, "sluice.yaml"), []byte(times(100)), 0o600))
	e.must(e.Reload(t.Context()))
	e.expect("1", "2")

	e.must(e.ReloadFrom(t.Context(), e.parse(times(3))))
	const test = "tests: [{name: doubles, steps: [{publish: {topic: a, payload: '1'}}, {expect: {service: mine, value: 2}}]}]"
	err := e.ReloadFrom(t.Context(), e.parse(times(4)+test))
	if problems := e.Status().Problems; err == nil || !strings.Contains(fmt.Sprint(problems), `the test "doubles" fails`) {
		t.Errorf("got %v, and the problems %v", err, problems)
	}
	e.must(e.Reload(t.Context()))
	e.expect("1", "3")
}

func TestWaitReadySaysWhatIsInTheWay(t *testing.T) {
	t.Parallel()
	e := embed(t, t.TempDir(), fmt.Sprintf(`
connections: {plant: {url: "mqtt://127.0.0.1:%d"}}
triggers: {all: {topic: a, service: mine}}
services: {mine: {go: {}}}
`, testbed.FreePort(t)))
	e.run()
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if err := e.WaitReady(ended); err == nil || !strings.Contains(err.Error(), "trigger all: ") {
		t.Errorf("got %v", err)
	}
}

func TestCallsOfPublishShareOneLinkAndOutliveTheBroker(t *testing.T) {
	t.Parallel()
	broker := testbed.StartMosquitto(t)
	e := embed(t, t.TempDir(), fmt.Sprintf("connections: {plant: {url: %q}}", broker.URL))
	e.run()
	publish := func() error { return e.Publish(t.Context(), "plant", "a", []byte("1")) }
	for range 20 {
		e.must(publish())
	}
	if links := strings.Count(broker.Log(), "New client connected"); links != 1 {
		t.Errorf("20 messages took %d links:\n%s", links, broker.Log())
	}
	broker.Stop()
	testbed.Eventually(t, "Publish to name the cause", func() bool { return strings.Contains(fmt.Sprint(publish()), "refused") })
	broker.Start()
	e.must(publish())
	e.must(e.Close())
	if publish() == nil {
		t.Error("a closed engine publishes")
	}
}
