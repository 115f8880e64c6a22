package engine_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"sluice/internal/config"
	"sluice/internal/engine"
	"sluice/internal/message"
	"sluice/internal/service"
	"sluice/internal/testing/testbed"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// collector is a service of kind go that keeps the values it gets.
type collector struct {
	mu     sync.Mutex
	values []string
	down   bool
}

func (c *collector) Close() error { return nil }

func (c *collector) Deliver(_ context.Context, calls []message.Call) message.Report {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.down {
		return message.Report{Err: errors.New("the collector is down")}
	}
	c.values = append(c.values, string(calls[0].Value.Data))
	return message.Report{Done: 1}
}

func (c *collector) setDown(down bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.down = down
}

func (c *collector) got() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.values)
}

// site is a folder with a config and a data directory, and the engine on them.
// Its configs may use ${BROKER}, and a service of kind go that is named out.
type site struct {
	*testing.T
	*engine.Engine
	dir    string
	broker string
	out    *collector
	stop   func()
	// brokerLog gives Mosquitto's log of packets. Only everywhere sets it.
	brokerLog func() string
}

func newSite(t *testing.T, broker string) *site {
	s := &site{T: t, dir: t.TempDir(), broker: broker, out: &collector{}, stop: func() {}}
	t.Cleanup(func() { s.stop() })
	return s
}

func (s *site) parse(text string) *config.Config {
	s.Helper()
	cfg, err := config.Parse(filepath.Join(s.dir, "sluice.yaml"), []byte(text), config.Options{
		Env: func(string) (string, bool) { return s.broker, true },
	})
	check(s.T, err)
	return cfg
}

// start stops the engine if it runs, and starts another on the same data.
func (s *site) start(text string) {
	s.Helper()
	s.stop()
	e, err := engine.New(s.Context(), s.parse(text), engine.Options{Services: map[string]service.Service{"out": s.out}})
	check(s.T, err)
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		if err := e.Run(ctx); err != nil {
			s.Error(err)
		}
	})
	s.Engine, s.stop = e, func() {
		cancel()
		running.Wait()
	}
}

func (s *site) ready() {
	s.Helper()
	defer func() {
		if s.Failed() {
			s.Logf("%+v", s.Status())
		}
	}()
	testbed.Eventually(s, "every trigger to be subscribed", s.Ready)
}

func (s *site) reload(text string) {
	s.Helper()
	check(s.T, s.Reload(s.Context(), s.parse(text)))
}

func (s *site) publish(connection, topic string, payloads ...string) {
	s.Helper()
	for _, payload := range payloads {
		check(s.T, s.Publish(s.Context(), connection, message.Publication{Topic: topic, Payload: []byte(payload), QoS: 2}))
	}
}

func (s *site) expect(want ...string) {
	s.Helper()
	defer func() {
		if s.Failed() {
			s.Logf("the calls are %q, and the triggers %+v", s.out.got(), s.Status().Triggers)
		}
	}()
	testbed.Eventually(s, fmt.Sprint(len(want), " calls"), func() bool { return len(s.out.got()) >= len(want) })
	if got := s.out.got(); !slices.Equal(got, want) {
		s.Fatalf("got %q, want %q", got, want)
	}
}

// await waits for a trigger's status to meet a condition.
func (s *site) await(trigger, what string, met func(engine.TriggerStatus) bool) (status engine.TriggerStatus) {
	s.Helper()
	defer func() {
		if s.Failed() {
			s.Logf("the status is %+v", status)
		}
	}()
	testbed.Eventually(s, what, func() bool {
		status = s.Status().Triggers[trigger]
		return met(status)
	})
	return status
}

func (s *site) lines(name string) []string {
	data, _ := os.ReadFile(filepath.Join(s.dir, name))
	return strings.Fields(string(data))
}
