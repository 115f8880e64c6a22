package plant_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"sluice/internal/message"
	"sluice/internal/plant"
	"sluice/internal/plant/point"
	"sluice/internal/plant/source"
	"sluice/internal/plant/topic"
	"sluice/internal/testing/testbed"
	"sluice/internal/value"
)

// other puts a node's questions straight to the other one of two.
type other struct{ node *plant.Node }

func (o *other) Readings(ctx context.Context, after plant.Mark) (plant.Readings, error) {
	return o.node.AnswerReadings(ctx, after)
}
func (o *other) Set(ctx context.Context, steps []byte) error  { return o.node.AnswerSet(ctx, steps) }
func (o *other) Status(context.Context) (plant.Status, error) { return o.node.AnswerStatus() }
func (o *other) Write(ctx context.Context, q plant.WriteQuestion) (plant.Outcome, error) {
	return o.node.AnswerWrite(ctx, q)
}
func (o *other) LastWrite(ctx context.Context, q plant.LastWriteQuestion) (message.CallID, error) {
	return o.node.AnswerLastWrite(ctx, q)
}

func background(t *testing.T, run func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var done sync.WaitGroup
	done.Go(func() { _ = run(ctx) })
	stop = func() { cancel(); done.Wait() }
	t.Cleanup(stop)
	return stop
}

func TestNodesShareOnePlant(t *testing.T) {
	t.Parallel()
	config := &load(t, strings.Replace(twoTopics, "q: {}", "q: {}, twice: {compute: points.p.value * 2}, x: {}, y: {}, z: {}", 1)).Plant
	options := plant.Options{Backend: openStore(t), Logger: slog.New(slog.DiscardHandler)}
	var toA, toB other
	a, b := plant.NewNode(config, options, &toB), plant.NewNode(config, options, &toA)
	toA.node, toB.node = a, b
	background(t, a.Run)
	background(t, b.Run)
	sees := func(n *plant.Node, name, want string) {
		t.Helper()
		testbed.Eventually(t, name+" to be "+want, func() bool {
			r := n.Point(name)
			return fmt.Sprint(r.Value, " ", r.Quality) == want
		})
	}
	set := func(n *plant.Node, name string, v value.Value) {
		t.Helper()
		testbed.Eventually(t, "a holder", func() bool { return n.SetBy(t.Context(), "a test", name, v) == nil })
	}

	if err := b.SetBy(t.Context(), "a test", "p", value.Int(1)); err == nil {
		t.Error("a set succeeded with no holder")
	}
	release := background(t, a.Hold)
	set(b, "p", value.Int(21))
	sees(a, "p", "21 good")
	sees(b, "twice", "42 good")
	if err := b.SetBy(t.Context(), "a test", "twice", value.Int(1)); !errors.Is(err, point.ErrReadOnly) {
		t.Errorf("setting a computed point: %v", err)
	}
	if s := b.Status(); s.Topics["a"].Topic != "a" || !s.Points["p"].State {
		t.Errorf("the other node's status: %+v", s)
	}
	testbed.Eventually(t, "the topic's attributes to be mirrored", func() bool { return value.Equal(a.Topic("a"), b.Topic("a")) })
	large := value.String(strings.Repeat("x", point.MaxShared-100))
	for _, name := range []string{"x", "y", "z"} {
		set(a, name, large)
	}
	if err := b.SetBy(t.Context(), "a test", "x", value.String(large.Str()+large.Str())); err == nil || !strings.Contains(err.Error(), "too large") {
		t.Errorf("setting a huge value: %v", err)
	}

	release()
	sees(b, "p", "21 stale")
	broker := newScript()
	b.Connect("main", broker, true, topic.Peer{})
	background(t, b.Hold)
	broker.take(t, "a=21 b=null")
	broker.take(t, "state=online")
	set(a, "p", value.Int(22))
	broker.take(t, "a=22")
	sees(a, "twice", "44 good")
	for _, name := range []string{"x", "y", "z"} {
		if !value.Equal(a.Point(name).Value, large) {
			t.Errorf("%s did not reach the mirror", name)
		}
	}
}

func TestATakeoverNeverRepeatsAWrite(t *testing.T) {
	t.Parallel()
	var writes atomic.Int32
	url := testbed.StartModbusScript(t, func(r testbed.ModbusRequest) testbed.ModbusReply {
		if r.Write {
			writes.Add(1)
		}
		return testbed.ModbusReply{Silent: r.Write}
	})
	config := &load(t, fmt.Sprintf("points: {p: {writable: true, modbus: {url: %q, timeout: 1s, holding: 0}}}", url)).Plant
	options := plant.Options{Backend: openStore(t), Logger: slog.New(slog.DiscardHandler)}
	var toA, toB other
	a, b := plant.NewNode(config, options, &toB), plant.NewNode(config, options, &toA)
	toA.node, toB.node = a, b
	command := point.Command{
		Values: []point.Assignment{{Name: "p", Value: value.Int(1)}}, Deadline: time.Now().Add(time.Hour),
		Service: "s", Call: message.CallID{Stream: "t", Run: 1, N: 1},
	}
	for _, holder := range []*plant.Node{a, b} {
		release := background(t, holder.Hold)
		var err error
		testbed.Eventually(t, "a holder", func() bool {
			err = b.Write(t.Context(), command)
			return !errors.Is(err, source.ErrNotSent)
		})
		if !errors.Is(err, point.ErrOutcomeUnknown) || writes.Load() != 1 {
			t.Errorf("after %d writes: %v", writes.Load(), err)
		}
		release()
	}
}
