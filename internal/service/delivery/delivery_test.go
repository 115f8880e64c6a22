package delivery_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"sluice/internal/message"
	"sluice/internal/service"
	"sluice/internal/service/delivery"
	"sluice/internal/storage/log"
	"sluice/internal/storage/outbox"
	"sluice/internal/storage/sqlite"
	"sluice/internal/testing/testbed"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// scripted is a service that does what a test says.
type scripted func(ctx context.Context, calls []message.Call) message.Report

func (s scripted) Close() error { return nil }
func (s scripted) Deliver(ctx context.Context, calls []message.Call) message.Report {
	return s(ctx, calls)
}

// oneByOne is a service that tries the first call only.
func oneByOne(try func(c *message.Call) error) scripted {
	return func(_ context.Context, calls []message.Call) message.Report {
		if err := try(&calls[0]); err != nil {
			return message.Report{Err: err}
		}
		return message.Report{Done: 1}
	}
}

// mortal is a log whose process can be killed: from then on nothing commits.
type mortal struct {
	log.Log
	dead *atomic.Bool
}

func (m mortal) Append(ctx context.Context, e log.Entry) error {
	if m.dead.Load() {
		return log.ErrFenced
	}
	return m.Log.Append(ctx, e)
}

// rig is an outbox in a real store, and one delivery from it.
type rig struct {
	*testing.T
	store            *sqlite.Store
	outbox, progress log.Log
	config           delivery.Config
	traits           service.Traits

	mark     outbox.Mark
	id       message.CallID
	made     int
	age      time.Duration
	delivery *delivery.Delivery
	dead     atomic.Bool
	stop     func()
}

func newRig(t *testing.T) *rig {
	t.Parallel()
	return openRig(t)
}

func openRig(t *testing.T) *rig {
	s, err := sqlite.Open(t.Context(), t.TempDir())
	check(t, err)
	r := &rig{T: t, store: s, id: message.CallID{Run: 1}, stop: func() {}, config: delivery.Config{
		Concurrency: 1, Timeout: time.Minute, Retry: delivery.Retry{Attempts: 2, Delay: time.Microsecond, MaxDelay: time.Millisecond},
	}}
	r.outbox, err = s.Log(t.Context(), "outbox")
	check(t, err)
	r.progress, err = s.Log(t.Context(), "progress")
	check(t, err)
	t.Cleanup(func() {
		r.stop()
		check(t, s.Close())
	})
	return r
}

// add commits a record of n calls, whose values count up from 1.
func (r *rig) add(n int, at time.Time) {
	var b outbox.Builder
	for range n {
		r.made++
		r.id.N++
		b.Add(&message.Call{ID: r.id, Time: at.UnixNano(), Age: r.age, Key: fmt.Sprint(r.made % 5), Value: message.Datum{Data: fmt.Append(nil, r.made)}}, outbox.Address{Services: []string{"erp"}}, false)
	}
	check(r.T, r.outbox.Append(r.Context(), log.Entry{Data: b.Seal(&r.mark, nil, func(dst []byte) []byte { return dst })}))
}

func (r *rig) start(kind service.Service) *delivery.Service {
	var s *delivery.Service
	if kind != nil {
		s = delivery.NewService("erp", r.config, r.traits, kind, slog.New(slog.DiscardHandler))
	}
	return r.run(s)
}

func (r *rig) run(s *delivery.Service) *delivery.Service {
	r.stop()
	r.dead.Store(false)
	d, err := delivery.Open(r.Context(), delivery.Options{
		Trigger: "hot", Stream: "hot", Service: "erp", Outbox: r.outbox, Progress: mortal{r.progress, &r.dead}, Moved: func() {},
	})
	check(r.T, err)
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { _ = d.Run(ctx, s) })
	r.delivery, r.stop = d, func() {
		cancel()
		running.Wait()
	}
	return s
}

// expect waits until all calls are finished, and checks how.
func (r *rig) expect(want delivery.Counts) (dead []int, causes []string) {
	r.Helper()
	testbed.Eventually(r, "all calls to finish", func() bool {
		_, needed := r.delivery.Needs(want.Finished())
		return !needed
	})
	r.stop()
	if got := r.delivery.Status().Counts; got != want {
		r.Errorf("counts are %+v, want %+v", got, want)
	}
	letters, err := r.store.Letters(r.Context(), log.Query{})
	check(r.T, err)
	for _, letter := range letters {
		var c message.Call
		check(r.T, c.Unmarshal(letter.Call))
		dead, causes = append(dead, number(&c)), append(causes, letter.Error)
	}
	if uint64(len(dead)) != want.Dead {
		r.Errorf("the dead letters are %v, want %d", dead, want.Dead)
	}
	return dead, causes
}

func number(c *message.Call) int {
	n, _ := strconv.Atoi(string(c.Value.Data))
	return n
}

func TestFailuresAreRetriedByTheirSeverity(t *testing.T) {
	r := newRig(t)
	r.add(5, time.Now())
	var tries []int
	r.start(oneByOne(func(c *message.Call) error {
		switch tries = append(tries, number(c)); {
		case number(c) == 1 && len(tries) < 6:
			return errors.New("outage")
		case number(c) == 2:
			return message.Fault(errors.New("fault"))
		case number(c) == 3:
			return message.Rejection(errors.New("rejection"))
		case number(c) == 4:
			panic("bug")
		}
		return nil
	}))
	_, causes := r.expect(delivery.Counts{Delivered: 2, Dead: 3})
	if want := []int{1, 1, 1, 1, 1, 1, 2, 2, 2, 3, 4, 4, 4, 5}; !slices.Equal(tries, want) {
		t.Errorf("tried %v, want %v", tries, want)
	}
	if want := []string{"fault", "rejection", "the service panicked: bug"}; !slices.Equal(causes, want) {
		t.Errorf("causes are %q", causes)
	}
}

func TestRetryAfterIsHonouredWithTheSameID(t *testing.T) {
	r := newRig(t)
	r.add(1, time.Now())
	const asked = 150 * time.Millisecond
	var times []time.Time
	var ids []message.CallID
	r.start(oneByOne(func(c *message.Call) error {
		if times, ids = append(times, time.Now()), append(ids, c.ID); len(times) == 1 {
			return &message.Failure{Err: errors.New("429"), RetryAfter: asked}
		}
		return nil
	}))
	r.expect(delivery.Counts{Delivered: 1})
	if times[1].Sub(times[0]) < asked || ids[0] != ids[1] {
		t.Errorf("tried %v at %v", ids, times)
	}
}

func TestAnOutageShowsUntilItEnds(t *testing.T) {
	r := newRig(t)
	r.add(1, time.Now())
	var up atomic.Bool
	s := r.start(oneByOne(func(*message.Call) error {
		if up.Load() {
			return nil
		}
		return errors.New("no route")
	}))
	testbed.Eventually(t, "the error", func() bool { return s.Failure() == "no route" && r.delivery.Status().Error == "no route" })
	up.Store(true)
	testbed.Eventually(t, "the error to clear", func() bool { return s.Failure() == "" && r.delivery.Status().Error == "" })
}

func TestABatchThatFailsAsAWholeLosesOnlyTheCallsToBlame(t *testing.T) {
	r := newRig(t)
	r.traits = service.Traits{Batch: 40, Whole: true}
	r.add(100, time.Now())
	var got []int
	requests := 0
	r.start(scripted(func(_ context.Context, calls []message.Call) message.Report {
		requests++
		if slices.ContainsFunc(calls, func(c message.Call) bool { return number(&c)%37 == 0 }) {
			return message.Report{Err: message.Rejection(errors.New("400"))}
		}
		for i := range calls {
			got = append(got, number(&calls[i]))
		}
		return message.Report{Done: len(calls)}
	}))
	dead, _ := r.expect(delivery.Counts{Delivered: 98, Dead: 2})
	if !slices.Equal(dead, []int{37, 74}) || len(got) != 98 || !slices.IsSorted(got) || requests > 50 {
		t.Errorf("dead %v after %d requests, delivered %v", dead, requests, got)
	}
}

func TestABatchThatNeverFitsTheTimeOutShrinks(t *testing.T) {
	r := newRig(t)
	r.traits = service.Traits{Batch: 40, Whole: true}
	r.add(50, time.Now())
	var sizes []int
	r.start(scripted(func(_ context.Context, calls []message.Call) message.Report {
		if sizes = append(sizes, len(calls)); len(calls) > 10 {
			return message.Report{Err: fmt.Errorf("too slow: %w", context.DeadlineExceeded)}
		}
		return message.Report{Done: len(calls)}
	}))
	r.expect(delivery.Counts{Delivered: 50})
	if !slices.Equal(sizes[:4], []int{40, 40, 20, 10}) {
		t.Errorf("tried %v", sizes)
	}
}

func TestMaxAgeGivesUpOldCallsAndSaysWhatTheyWaitedFor(t *testing.T) {
	r := newRig(t)
	r.config.MaxAge = time.Hour
	r.add(2, time.Now().Add(-2*time.Hour))
	r.add(1, time.Now().Add(-time.Hour+200*time.Millisecond))
	r.add(1, time.Now())
	tried := map[int]bool{}
	r.start(oneByOne(func(c *message.Call) error {
		if tried[number(c)] = true; number(c) == 3 {
			return errors.New("no route")
		}
		return nil
	}))
	dead, causes := r.expect(delivery.Counts{Delivered: 1, Dead: 3})
	if !slices.Equal(dead, []int{1, 2, 3}) || tried[1] || tried[2] || !strings.Contains(causes[0], "max_age") ||
		tried[3] != strings.Contains(causes[2], "no route") {
		t.Errorf("dead %v, tried %v: %q", dead, tried, causes)
	}
}

func TestMaxAgeOfEquipmentCountsFromTheCause(t *testing.T) {
	r := newRig(t)
	r.config.MaxAge, r.traits.Acts = time.Hour, true
	r.age = 2 * time.Hour
	r.add(2, time.Now())
	r.age = time.Minute
	r.add(1, time.Now())
	r.start(oneByOne(func(*message.Call) error { return nil }))
	r.expect(delivery.Counts{Delivered: 1, Dead: 2})
}

func TestRateSpacesCalls(t *testing.T) {
	r := newRig(t)
	r.config.Rate = 100
	r.add(21, time.Now())
	began := time.Now()
	r.start(scripted(func(_ context.Context, calls []message.Call) message.Report { return message.Report{Done: len(calls)} }))
	if r.expect(delivery.Counts{Delivered: 21}); time.Since(began) < 200*time.Millisecond {
		t.Errorf("21 calls at 100/s took only %s", time.Since(began))
	}
}

func TestConcurrencyRunsKeysSideBySide(t *testing.T) {
	r := newRig(t)
	r.config.Concurrency = 5
	r.add(5, time.Now())
	var all sync.WaitGroup
	all.Add(5)
	r.start(oneByOne(func(*message.Call) error {
		all.Done()
		all.Wait()
		return nil
	}))
	r.expect(delivery.Counts{Delivered: 5})
}

func TestAStopLetsTheCallInHandFinish(t *testing.T) {
	r := newRig(t)
	r.add(3, time.Now())
	entered := make(chan struct{})
	var got []int
	slow := scripted(func(ctx context.Context, calls []message.Call) message.Report {
		if got = append(got, number(&calls[0])); len(got) == 1 {
			close(entered)
			time.Sleep(50 * time.Millisecond)
		}
		return message.Report{Done: 1, Err: ctx.Err()}
	})
	r.start(slow)
	<-entered
	r.start(slow)
	if r.expect(delivery.Counts{Delivered: 3}); !slices.Equal(got, []int{1, 2, 3}) {
		t.Errorf("got %v", got)
	}
}

func TestShedDropsAndCountsTheOldest(t *testing.T) {
	r := newRig(t)
	r.config.Retry.Delay, r.config.Retry.MaxDelay = time.Hour, time.Hour
	for range 4 {
		r.add(10, time.Now())
	}
	r.start(nil)
	r.delivery.Shed(2)
	r.expect(delivery.Counts{Discarded: 10})

	s := r.start(oneByOne(func(c *message.Call) error {
		if n := number(c); n > 13 && n <= 30 {
			return errors.New("outage")
		}
		return nil
	}))
	testbed.Eventually(t, "the outage", func() bool { return s.Failure() != "" })
	r.delivery.Shed(4)
	r.expect(delivery.Counts{Delivered: 13, Discarded: 27})
}

type syncing struct {
	scripted
	sync func() error
}

func (s syncing) Sync(context.Context) error { return s.sync() }

func TestCallsAreRepeatedAfterAFailedSync(t *testing.T) {
	r := newRig(t)
	r.add(2, time.Now())
	var tries, syncs atomic.Int32
	r.start(syncing{
		scripted: func(_ context.Context, calls []message.Call) message.Report {
			tries.Add(int32(len(calls)))
			return message.Report{Done: len(calls)}
		},
		sync: func() error {
			if syncs.Add(1) == 1 {
				return errors.New("input/output error")
			}
			return nil
		},
	})
	if r.expect(delivery.Counts{Delivered: 2}); tries.Load() != 4 {
		t.Errorf("%d tries, want each call twice", tries.Load())
	}
}

// Whatever fails and whenever the process dies, each call ends as delivered or
// as one dead letter, in the order of its key; a service with a cursor has each once.
func TestEveryCallIsAccountedForAcrossCrashes(t *testing.T) {
	t.Parallel()
	for seed := range uint64(12) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			r := newRig(t)
			random, luck := rand.New(rand.NewPCG(seed, 1)), rand.New(rand.NewPCG(seed, 2))
			if r.traits.Ordered = seed%2 == 0; !r.traits.Ordered {
				r.config.Concurrency = 1 + random.IntN(4)
			}
			var mu sync.Mutex
			var cursor message.CallID
			effects, highest := map[int]int{}, map[string]int{}
			kind := oneByOne(func(c *message.Call) error {
				mu.Lock()
				defer mu.Unlock()
				n := number(c)
				switch {
				case r.dead.Load() || luck.IntN(8) == 0:
					return errors.New("outage")
				case r.traits.Ordered && cursor.Covers(c.ID):
					return nil
				case n%11 == 0:
					return message.Rejection(errors.New("rejection"))
				case effects[n] == 0 && n < highest[c.Key]:
					t.Errorf("call %d came after %d of the same key", n, highest[c.Key])
				}
				effects[n]++
				cursor, highest[c.Key] = c.ID, max(n, highest[c.Key])
				r.dead.Store(luck.IntN(25) == 0 && n < 250)
				return nil
			})
			for r.made < 300 {
				if random.IntN(4) == 0 {
					r.id = message.CallID{Run: r.id.Run + 1}
				}
				if r.add(random.IntN(30), time.Now()); random.IntN(3) == 0 {
					r.start(kind)
				}
			}
			r.start(kind)
			testbed.Eventually(t, "all calls to finish", func() bool {
				if r.dead.Load() {
					r.start(kind)
				}
				_, needed := r.delivery.Needs(uint64(r.made))
				return !needed
			})
			dead, _ := r.expect(delivery.Counts{Delivered: uint64(r.made - r.made/11), Dead: uint64(r.made / 11)})
			for n := 1; n <= r.made; n++ {
				if slices.Contains(dead, n) == (effects[n] > 0) || r.traits.Ordered && effects[n] > 1 {
					t.Errorf("call %d took effect %d times; dead: %v", n, effects[n], dead)
				}
			}
		})
	}
}
