package delivery_test

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"sluice/internal/message"
	"sluice/internal/service"
	"sluice/internal/service/delivery"
	"sluice/internal/setting"
	"sluice/internal/storage/log"
	"sluice/internal/testing/testbed"
)

func forbidden() error { return &message.Failure{Err: errors.New("403"), Symptom: "HTTP 403"} }

// picky forbids each try that has a bad call, and keeps the calls that it took.
type picky struct {
	bad   func(n int) bool
	mu    sync.Mutex
	got   []int
	tries atomic.Int64
}

func (p *picky) Close() error { return nil }
func (p *picky) Deliver(_ context.Context, calls []message.Call) message.Report {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.tries.Add(1)
	if slices.ContainsFunc(calls, func(c message.Call) bool { return p.bad(number(&c)) }) {
		return message.Report{Err: forbidden()}
	}
	for i := range calls {
		p.got = append(p.got, number(&calls[i]))
	}
	return message.Report{Done: len(calls)}
}

func TestCallsThatAloneKeepFailingBecomeDeadLetters(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		batch, concurrency int
		bad                []int
	}{
		"one":               {1, 1, []int{3}},
		"all of one key":    {1, 1, []int{1, 6, 11, 16, 21, 26, 31, 36}},
		"twelve in a row":   {1, 1, []int{1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12}},
		"within a batch":    {16, 1, []int{11, 30}},
		"in several lanes":  {1, 3, []int{1, 2, 3, 17}},
		"last of their run": {1, 1, []int{19, 20}},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.traits, r.config.Concurrency = service.Traits{Batch: c.batch, Whole: c.batch > 1}, c.concurrency
			r.add(20, time.Now())
			r.id = message.CallID{Run: 2}
			r.add(20, time.Now())
			p := &picky{bad: func(n int) bool { return slices.Contains(c.bad, n) }}
			r.start(p)
			dead, causes := r.expect(delivery.Counts{Delivered: uint64(40 - len(c.bad)), Dead: uint64(len(c.bad))})
			slices.Sort(dead)
			once := slices.Compact(slices.Sorted(slices.Values(p.got)))
			if !slices.Equal(dead, c.bad) || len(once) != len(p.got) || !strings.Contains(causes[0], "a later one was delivered: 403") {
				t.Errorf("dead %v (%q), delivered %v", dead, causes[0], p.got)
			}
			last := map[int]int{}
			for _, n := range p.got {
				if n < last[n%5] && len(c.bad) < 3 {
					t.Errorf("call %d came after %d of the same key", n, last[n%5])
				}
				last[n%5] = n
			}
		})
	}
}

func TestOnlyTheFirstOfAKeysBadCallsWaitsForItsRetries(t *testing.T) {
	r := newRig(t)
	r.traits, r.config.Retry.Attempts = service.Traits{Batch: 1}, 20
	r.add(40, time.Now())
	p := &picky{bad: func(n int) bool { return n%5 == 1 }}
	r.start(p)
	r.expect(delivery.Counts{Delivered: 32, Dead: 8})
	if tries := p.tries.Load(); tries > 32+22+7*2 {
		t.Errorf("there were %d tries", tries)
	}
}

func TestAProbedCallIsNotRepeatedAfterARestart(t *testing.T) {
	r := newRig(t)
	r.add(1, time.Now())
	p := &picky{bad: func(n int) bool { return n == 1 }}
	// Once the probe is through, the first call fails in another way, and so stays.
	r.start(scripted(func(ctx context.Context, calls []message.Call) message.Report {
		if len(p.got) > 0 {
			return message.Report{Err: errors.New("no route")}
		}
		return p.Deliver(ctx, calls[:1])
	}))
	testbed.Eventually(t, "retries", func() bool { return p.tries.Load() > 5 })
	r.id = message.CallID{Run: 2}
	r.add(2, time.Now())
	testbed.Eventually(t, "the probe", func() bool { return r.delivery.Status().Delivered == 1 })
	r.stop()
	p.bad = func(int) bool { return false }
	r.start(p)
	if r.expect(delivery.Counts{Delivered: 3}); !slices.Equal(p.got, []int{2, 1, 3}) {
		t.Errorf("delivered %v", p.got)
	}
}

func TestAnOutageOfAllCallsMakesNoDeadLetter(t *testing.T) {
	r := newRig(t)
	r.traits.Batch = 1
	r.add(20, time.Now())
	p := new(picky)
	p.bad = func(int) bool { return p.tries.Load() < 100 }
	r.start(p)
	r.expect(delivery.Counts{Delivered: 20})
}

func TestNoProbePassesACursorOrEquipment(t *testing.T) {
	t.Parallel()
	for name, traits := range map[string]service.Traits{"cursor": {Batch: 1, ExactlyOnce: true}, "equipment": {Batch: 1, Acts: true}} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.traits = traits
			r.add(3, time.Now())
			p := new(picky)
			p.bad = func(n int) bool { return n == 1 && p.tries.Load() < 20 }
			r.start(p)
			if r.expect(delivery.Counts{Delivered: 3}); !slices.IsSorted(p.got) {
				t.Errorf("delivered %v", p.got)
			}
		})
	}
}

func TestACallThatAloneTimesOutBecomesADeadLetter(t *testing.T) {
	r := newRig(t)
	r.config.Timeout = 10 * time.Millisecond
	r.add(3, time.Now())
	r.start(scripted(func(ctx context.Context, calls []message.Call) message.Report {
		if number(&calls[0]) == 1 {
			<-ctx.Done()
			return message.Report{Err: ctx.Err()}
		}
		return message.Report{Done: 1}
	}))
	r.expect(delivery.Counts{Delivered: 2, Dead: 1})
}

// hanging is a service whose try of the first call ends only when it is cut short.
func hanging(entered chan<- struct{}) scripted {
	return func(ctx context.Context, calls []message.Call) message.Report {
		if number(&calls[0]) == 1 {
			entered <- struct{}{}
			<-ctx.Done()
			return message.Report{Err: ctx.Err()}
		}
		return message.Report{Done: 1}
	}
}

func TestSkipCutsATryShortAndCommitsItsDeadLetter(t *testing.T) {
	r := newRig(t)
	r.add(3, time.Now())
	entered := make(chan struct{}, 1)
	r.start(hanging(entered))
	<-entered
	head := r.delivery.Head()
	check(t, r.delivery.Skip(t.Context(), head.ID))
	if letters, _ := r.store.Letters(t.Context(), log.Query{}); len(letters) != 1 || !strings.Contains(letters[0].Error, "skipped") {
		t.Errorf("after the skip the letters are %v", letters)
	}
	if r.delivery.Skip(t.Context(), head.ID) == nil {
		t.Error("a second skip of the same call took another")
	}
	r.expect(delivery.Counts{Delivered: 2, Dead: 1})
}

// keeping is a service that says it has every call.
type keeping struct{ scripted }

func (keeping) Recall(_ context.Context, calls []message.Call) (service.Stretch, error) {
	return service.Stretch{Calls: len(calls), Taken: true}, nil
}

func TestSkipRefusesACallThatTheServiceMayHave(t *testing.T) {
	r := newRig(t)
	r.add(1, time.Now())
	s := r.start(keeping{oneByOne(func(*message.Call) error { return errors.New("disk full") })})
	testbed.Eventually(t, "the outage", func() bool { return s.Failure() != "" })
	if err := r.delivery.Skip(t.Context(), r.delivery.Head().ID); err == nil || !strings.Contains(err.Error(), "would double it") {
		t.Errorf("got %v", err)
	}
}

func TestOneTriggersEndlessTryLetsAnotherThrough(t *testing.T) {
	stuck := newRig(t)
	stuck.config.Timeout = time.Hour
	stuck.config.Check(setting.NewChecker(""), new(setting.Place), service.Traits{})
	entered := make(chan struct{}, 1)
	shared := delivery.NewService("erp", stuck.config, service.Traits{Isolated: true}, hanging(entered), slog.New(slog.DiscardHandler))
	stuck.add(1, time.Now())
	stuck.run(shared)
	<-entered

	other := openRig(t)
	other.made = 1
	other.add(3, time.Now())
	other.run(shared)
	other.expect(delivery.Counts{Delivered: 3})
	check(t, stuck.delivery.Skip(t.Context(), stuck.delivery.Head().ID))
}

// gated is a log whose appends wait for a signal.
type gated struct {
	log.Log
	reached, open chan struct{}
}

func (g gated) Append(ctx context.Context, e log.Entry) error {
	g.reached <- struct{}{}
	<-g.open
	return g.Log.Append(ctx, e)
}

func TestADeadLetterIsNotCountedBeforeItCanBeFound(t *testing.T) {
	r := newRig(t)
	gate := gated{r.progress, make(chan struct{}, 8), make(chan struct{})}
	r.progress = gate
	r.add(1, time.Now())
	s := r.start(oneByOne(func(*message.Call) error { return message.Rejection(errors.New("400")) }))
	<-gate.reached
	if status := r.delivery.Status(); status.Dead != 0 || s.Notice() != "" {
		t.Errorf("before the commit: %+v, %q", status, s.Notice())
	}
	close(gate.open)
	if r.expect(delivery.Counts{Dead: 1}); s.Notice() == "" {
		t.Error("no notice after the commit")
	}
}
