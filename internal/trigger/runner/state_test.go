package runner_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"sluice/internal/storage/jetstream"
	"sluice/internal/storage/log"
	"sluice/internal/storage/outbox"
	"sluice/internal/testing/natstest"
	"sluice/internal/testing/testbed"
	"sluice/internal/trigger"
	"sluice/internal/trigger/keyed"
	"sluice/internal/trigger/recompute"
	"sluice/internal/trigger/runner"
	"sluice/internal/value"
)

// cutOff is a backend whose outbox takes only so many pieces of a whole state, and not the record
// after them. The runner then stops for good, as if it had been killed.
type cutOff struct {
	log.Backend
	pieces int
}

type cutOutbox struct {
	log.Log
	pieces int
}

func (c cutOff) Log(ctx context.Context, name string) (log.Log, error) {
	l, err := c.Backend.Log(ctx, name)
	if strings.HasSuffix(name, "/outbox") {
		l = &cutOutbox{l, c.pieces}
	}
	return l, err
}

func (c *cutOutbox) Append(ctx context.Context, e log.Entry) error {
	if record, _ := outbox.Open(e.Data); c.pieces == 0 || !record.Piece {
		return log.ErrFenced
	}
	c.pieces--
	return c.Log.Append(ctx, e)
}

func TestAKillAmidAWholeStateLosesNothing(t *testing.T) {
	t.Run("sqlite", func(t *testing.T) {
		r := newRig(t)
		killAmidWholeStates(r, func() log.Backend {
			r.reopen()
			return r.store
		})
	})
	t.Run("jetstream", func(t *testing.T) {
		r := newRig(t)
		cfg := jetstream.Config{NATS: natstest.Start(t, 1).URLs, Name: "test", Replicas: 1}
		killAmidWholeStates(r, func() log.Backend {
			store, err := jetstream.Connect(&cfg, "node", slog.New(slog.DiscardHandler), func(string) {})
			check(t, err)
			t.Cleanup(store.Close)
			return store
		})
	})
}

// killAmidWholeStates counts the messages of each key. Every start stores the whole state anew.
func killAmidWholeStates(r *rig, restart func() log.Backend) {
	const keys, rounds = 100, 6
	r.backlog.History = time.Hour
	plan := runner.Plan{Services: r.services, Backlog: r.backlog, Logic: trigger.LogicOptions{Limits: keyed.Limits{Unpacked: 1, Piece: 100}}}
	plan.Config = r.config(`decode: integer
stages: [{state: {by: value, set: {n: "(state.n ?? 0) + 1"}}}, {map: state.n}]
service: a`)
	var payloads, want []string
	for key := range keys {
		payloads = append(payloads, fmt.Sprint(key))
	}
	open := func(backend log.Backend) {
		testbed.Eventually(r, "the trigger to open", func() bool {
			var err error
			r.Runner, err = runner.Open(r.Context(), runner.Options{
				Trigger: "counts", Stream: "counts", Backend: backend, Logger: slog.New(slog.DiscardHandler),
				FreeSpace: func() (int64, string) { return 1 << 40, "limits.disk" },
			})
			return err == nil
		})
		r.SetBacklog(r.backlog)
	}
	for round := range rounds {
		open(cutOff{restart(), []int{1, 3, keys}[round%3]})
		r.send(payloads...)
		if err := r.Runner.Run(r.Context(), plan); !errors.Is(err, log.ErrFenced) {
			r.Fatalf("the run ended with %v", err)
		}

		open(restart())
		ctx, cancel := context.WithCancel(r.Context())
		done := make(chan error, 1)
		go func() { done <- r.Runner.Run(ctx, plan) }()
		want = append(want, slices.Repeat([]string{fmt.Sprint(round + 1)}, keys)...)
		r.expect(&r.a, want...)
		r.settled()
		cancel()
		check(r.T, <-done)
	}

	// The history has the state before each round, among the pieces that were left behind.
	history, err := runner.History(r.Context(), r.Backend, "counts", "counts", nil, time.Hour)
	check(r.T, err)
	for round := 1; round < rounds; round++ {
		moment, err := recompute.Before(r.Context(), history, uint64(round*keys+1), func() *trigger.Logic {
			return trigger.NewLogic(plan.Config, plan.Logic)
		})
		check(r.T, err)
		found := 0
		moment.Logic.Variables(func(_ string, _, variables value.Value) bool {
			if n, _ := variables.Get("n"); n.Int() == int64(round) {
				found++
			}
			return true
		})
		if found != keys || len(moment.Notes) > 0 {
			r.Errorf("after %d rounds, the history has that count for %d keys: %q", round, found, moment.Notes)
		}
	}
}

func TestTheFirstStateOfATriggerMayComeInPieces(t *testing.T) {
	r := newRig(t)
	const count = 60_000
	const keys = `decode: json
stages: [{each: value}, {dedupe: {by: "[value, 0.1, 0.2]", within: 1h}}, {where: value % 20000 == 0}]
service: a`
	numbers := make([]int, count+1)
	for i := range numbers {
		numbers[i] = i
	}
	for round, want := range [][]string{{"0", "20000", "40000"}, {"0", "20000", "40000", "60000"}} {
		list, err := json.Marshal(numbers[:count+round])
		check(t, err)
		r.run(keys)
		r.send(string(list))
		r.expect(&r.a, want...)
		r.settled()
	}
}
