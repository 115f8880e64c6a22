package delivery

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"sluice/internal/clock"
	"sluice/internal/message"
	"sluice/internal/service"
)

// slowTry is how long one trigger's try keeps the others from a service whose
// config does not state concurrency.
const slowTry = time.Second

// Service is a service with its limits and its state, which all the triggers
// that call it share.
type Service struct {
	// OnDead, if set, hears of each call that is given up.
	OnDead func(ctx context.Context, c *message.Call, cause error)
	// Announce, if set, commits the events of the responses that Replied is given.
	Announce Announcer
	// Clock, if set, keeps a change of the system clock out of a call's age.
	Clock *clock.History
	// Awaited means that commit_every delays no call: equipment, a requester or a point waits for each, or they expire soon.
	Awaited bool

	name    string
	config  Config
	traits  service.Traits
	kind    service.Service
	logger  *slog.Logger
	slots   chan struct{}
	limiter *rate.Limiter
	notices rate.Sometimes
	// formers is nil unless an edit has changed where or how the service writes.
	formers *formers
	// refusal is why the latest call was given up, or nil if it was delivered.
	refusal atomic.Pointer[string]

	mu sync.Mutex
	// failures has the last error of each stream whose calls do not get through.
	failures map[string]string
}

// NewService puts a kind of service under delivery's rules.
func NewService(name string, c Config, traits service.Traits, kind service.Service, logger *slog.Logger) *Service {
	slots := c.Concurrency
	if traits.Merging {
		slots = math.MaxInt32
	}
	s := &Service{
		name: name, config: c, traits: traits, kind: kind, logger: logger.With("service", name),
		slots: make(chan struct{}, slots), notices: rate.Sometimes{Interval: 10 * time.Second}, failures: map[string]string{},
	}
	if perSecond := float64(c.Rate); perSecond > 0 {
		// A hundredth of a second's worth at once keeps a high rate off the timer.
		s.limiter = rate.NewLimiter(rate.Limit(perSecond), max(1, int(perSecond/100)))
	}
	return s
}

// Removed stands in for a service that has left the config while calls wait
// for it. They become dead letters.
func Removed(name string, logger *slog.Logger) *Service {
	return NewService(name, Config{Concurrency: 1, Timeout: time.Minute}, service.Traits{}, removed(name), logger)
}

type removed string

func (r removed) Close() error { return nil }

func (r removed) Deliver(_ context.Context, calls []message.Call) message.Report {
	err := fmt.Errorf("service %s has left the config; put it back and replay, or replay to another service", string(r))
	report := message.Report{Done: len(calls)}
	for i := range calls {
		report.Refused = append(report.Refused, message.Refusal{Index: i, Err: err})
	}
	return report
}

// Expect passes on that calls of a run are about to be committed. A nil service ignores it.
func (s *Service) Expect(stream string, run uint64) {
	if s == nil {
		return
	}
	if expecter, ok := s.kind.(service.Expecter); ok {
		expecter.Expect(stream, run)
	}
}

// IsAwaited is Awaited, and false for a nil service.
func (s *Service) IsAwaited() bool { return s != nil && s.Awaited }

// Close closes the service, once no delivery runs with it.
func (s *Service) Close() error { return s.kind.Close() }

// Failure says why calls do not get through, or is empty.
func (s *Service) Failure() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.failures) == 0 {
		return ""
	}
	return s.failures[slices.Min(slices.Collect(maps.Keys(s.failures)))]
}

// Notice explains a service that answers, but did not take its latest call.
func (s *Service) Notice() string {
	if cause := s.refusal.Load(); cause != nil {
		return "its latest call became a dead letter: " + *cause
	}
	return ""
}

// report records how a stream's last try went, and logs only the changes.
func (s *Service) report(stream string, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	failing := len(s.failures) > 0
	if err == nil {
		delete(s.failures, stream)
	} else {
		s.failures[stream] = err.Error()
	}
	if err != nil && !failing {
		s.logger.Warn("calls are waiting", "error", err)
	} else if failing && len(s.failures) == 0 {
		s.logger.Info("calls are no longer waiting")
	}
}

// leave forgets a stream whose delivery has stopped. Its calls may still wait.
func (s *Service) leave(stream string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.failures, stream)
}

// admit waits for the rate, and says how many of n calls may go.
func (s *Service) admit(ctx context.Context, n int) (int, error) {
	switch {
	case s.limiter == nil:
		return n, ctx.Err()
	case s.traits.Whole:
		return n, s.limiter.Wait(ctx)
	}
	n = min(n, s.limiter.Burst())
	return n, s.limiter.WaitN(ctx, n)
}

// try hands calls to the service once. waiting ends the wait for a turn, and
// working the try itself.
func (s *Service) try(waiting, working context.Context, calls []message.Call) (report message.Report) {
	select {
	case s.slots <- struct{}{}:
	case <-waiting.Done():
		return message.Report{Err: waiting.Err()}
	}
	if s.formers != nil {
		s.formers.files.RLock()
		defer s.formers.files.RUnlock()
	}
	var slow *time.Timer
	if s.traits.Isolated && s.config.defaultConcurrency {
		slow = time.AfterFunc(slowTry, func() { <-s.slots })
	}
	ctx, cancel := context.WithTimeout(working, s.config.Timeout)
	defer func() {
		cancel()
		if slow == nil || slow.Stop() {
			<-s.slots
		}
		if cause := recover(); cause != nil {
			// One call must not stop the engine, and again at every restart.
			report = message.Report{Err: message.Fault(fmt.Errorf("the service panicked: %v", cause))}
		}
	}()
	report = s.kind.Deliver(ctx, calls)
	if report.Done == 0 && report.Err == nil {
		report.Err = errors.New("the service reported neither progress nor an error")
	}
	if report.Err != nil && !s.traits.Ordered && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		failure := message.Sort(report.Err)
		failure.Symptom = "time-out"
		report.Err = &failure
	}
	return report
}

func (s *Service) sync(ctx context.Context) error {
	if syncer, ok := s.kind.(service.Syncer); ok {
		return syncer.Sync(ctx)
	}
	return nil
}
